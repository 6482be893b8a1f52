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

#[cfg(test)]
mod tests {
    use super::*;

    /// A command that is also found by a shorter path is left out, and so are the options that all have.
    fn pages(command: &clap::Command, found: &mut Vec<(String, String)>) {
        let help = command.clone().term_width(200).render_help().to_string();
        let name = command.get_bin_name().unwrap_or("harness");
        let page = help.split("\nGlobal options:").next().unwrap().replace(name, "…");
        if !found.iter().any(|(_, earlier)| *earlier == page) {
            found.push((name.to_owned(), page));
        }
        command.get_subcommands().filter(|it| it.get_name() != "help").for_each(|it| pages(it, found));
    }

    /// Scripts depend on these spellings.
    #[test]
    fn help() {
        let (mut command, mut found) = (Cli::command(), Vec::new());
        command.build();
        pages(&command, &mut found);
        found.sort();
        insta::assert_snapshot!(
            found.iter().map(|(name, page)| format!("== {name}\n{page}\n")).collect::<String>()
        );
    }
}
