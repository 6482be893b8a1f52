//! What crosses from one Team to another: Requests, delegations and direct messages.

pub mod cross_team;
mod delegation;
mod directory;
pub mod request;
