//! The integration branch, and the jobs in a Team's repository that lead to it.

pub mod integration;
pub mod job;
