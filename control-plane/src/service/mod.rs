//! The use cases: each parses a request, asks the rules, and says what to store and to answer.
//! All of them take the path in [`call`].

pub mod access;
pub mod call;
pub mod landing;
pub mod mail;
pub mod nodes;
pub mod requests;
mod results;
pub mod routes;
pub mod teams;
pub mod turns;
pub mod views;
pub mod work;

pub use self::{
    call::replica::{Service, Timing},
    nodes::restore::Restored,
};
