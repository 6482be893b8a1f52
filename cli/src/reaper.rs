//! `harness node keep`: the reaper, through which the daemon starts each provider, check and confined git. That is so
//! often that it has a parser of its own: building the whole command line's would take most of its time.

use std::{ffi::OsString, process::ExitCode};

use clap::Parser;
use harness_node_daemon::Sandbox;
use harness_proto::file;

use crate::{exit::Exit, output::Output};

#[derive(Parser)]
struct Reaper {
    #[arg(long, value_name = "JSON", value_parser = |text: &str| serde_json::from_str::<Sandbox>(text))]
    sandbox: Option<Sandbox>,
    program: OsString,
    #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
    arguments: Vec<OsString>,
}

/// `None` if this process was started for another command.
pub fn run() -> Option<ExitCode> {
    let words = || std::env::args_os().skip(1);
    let Reaper { sandbox, program, arguments } =
        words().take(2).eq(["node", "keep"]).then(|| Reaper::parse_from(words().skip(1)))?;
    Some(match harness_node_daemon::run_as_reaper(&program, &arguments, sandbox.as_ref()) {
        Ok(status) => ExitCode::from(status as u8),
        Err(error) => {
            Output { json: false }.error(&file::at(program.as_ref())(error));
            Exit::Refused.into()
        }
    })
}
