//! The flags with which an operator widens a sandbox.

use std::path::PathBuf;

use clap::Args;
use harness_node_daemon::{Grants, config::Ceiling};
use harness_proto::{Result, file};

#[derive(Args, Clone, Default)]
#[command(next_help_heading = "Sandbox")]
#[group(id = "sandbox")]
pub struct Flags {
    /// Something more that may be written, or a unix socket that may be used. Empty to drop those given before.
    #[arg(long, value_name = "PATH")]
    writable: Vec<String>,
    /// Something hidden that may be read, such as a login. Empty to drop those given before.
    #[arg(long, value_name = "PATH")]
    readable: Vec<String>,
    /// A variable to pass on; a final `*` stands for anything. Empty to drop those given before.
    #[arg(long, value_name = "NAME")]
    variable: Vec<String>,
}

impl Flags {
    /// These, besides `before`.
    pub fn added_to(&self, before: Grants) -> Result<Grants> {
        let real = |text: &String| std::fs::canonicalize(text).map_err(file::at(text.as_ref()));
        Ok(Grants {
            writable: extended::<PathBuf>(before.writable, &self.writable, real)?,
            readable: extended(before.readable, &self.readable, real)?,
            variables: extended(before.variables, &self.variable, |name| Ok(name.clone()))?,
        })
    }
}

fn extended<T: PartialEq>(
    mut list: Vec<T>,
    given: &[String],
    read: impl Fn(&String) -> Result<T>,
) -> Result<Vec<T>> {
    for text in given {
        match text.is_empty() {
            true => list.clear(),
            false => list.extend(Some(read(text)?).filter(|entry| !list.contains(entry))),
        }
    }
    Ok(list)
}

pub fn ceiling(text: &str) -> Result<Ceiling, &'static str> {
    text.replace('-', "_").parse().or(Err("use read_only, workspace_write or full_access"))
}
