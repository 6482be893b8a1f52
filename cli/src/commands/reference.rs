//! `harness completions` and `harness man`: the command line, described for a shell and for `man`.

use std::{fs, path::Path};

use clap::CommandFactory;
use clap_complete::Shell;
use harness_proto::{Result, file};
use serde_json::json;

use super::Cli;
use crate::context::Context;

pub fn completions(shell: Shell, context: &Context) -> Result<()> {
    let mut script: Vec<u8> = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "harness", &mut script);
    let script = String::from_utf8_lossy(&script);
    context.out.report(&json!({ "script": script }), script.trim_end());
    Ok(())
}

pub fn man(folder: &Path, context: &Context) -> Result<()> {
    fs::create_dir_all(folder)
        .and_then(|()| clap_mangen::generate_to(Cli::command(), folder))
        .map_err(file::at(folder))?;
    context.out.report(&json!({ "folder": folder }), format!("The man pages are in {}.", folder.display()));
    Ok(())
}
