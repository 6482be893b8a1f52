//! What crosses from one Team to another: Requests, delegations and direct messages.

pub mod cross_team;
pub mod delegation;
pub mod directory;
pub mod personal;
pub mod request;
