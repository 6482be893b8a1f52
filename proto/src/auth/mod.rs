//! Credentials: being invited, keeping a login, and connecting with it.

pub mod invitation;
pub mod login;
pub mod tls;
