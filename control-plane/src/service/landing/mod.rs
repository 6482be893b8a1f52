//! The integration branch, and the jobs in a Team's repository that lead to it.

mod integration;
pub mod job;
