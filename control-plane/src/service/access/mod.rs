//! How people, Nodes, external members and browsers come by a credential, and lose it.

pub mod enrolment;
pub mod login;
pub mod person;
pub mod ticket;
