//! How people, Nodes, external members and browsers come by a credential, and lose it.

mod enrolment;
mod login;
mod person;
mod ticket;
