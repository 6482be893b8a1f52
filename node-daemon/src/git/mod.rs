//! The `git` program, and what is read from a project's repository with it.

mod bundle;
mod command;
mod landings;
mod merging;
mod objects;
pub mod refs;
mod settings;
mod source;

pub use self::{
    command::{Git, REPOSITORY_VARIABLES, Words, pathspecs},
    landings::Landing,
    objects::{Blob, Difference},
    settings::GitSettings,
    source::{Source, Upstream, inspect_project},
};
