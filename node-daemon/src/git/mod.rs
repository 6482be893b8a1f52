//! The `git` program, and what is read from a project's repository with it.

mod bundle;
pub mod command;
pub mod objects;
pub mod settings;
pub mod source;
