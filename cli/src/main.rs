//! `harness`: the one binary. It is the client, and it starts the control plane and the Node daemon.

mod bundle;
mod claude;
mod client;
mod commands;
mod context;
mod demo;
mod env;
mod exit;
mod home;
mod input;
mod mcp;
mod output;
mod reaper;
mod retired;
mod stack;
mod telemetry;

use std::{iter::successors, process::ExitCode};

use clap::{ArgMatches, CommandFactory, FromArgMatches};
use harness_proto::{Code, Error, Result, trace};
use tokio::runtime::Builder;
use tracing::{Instrument, Span, info_span};

use crate::{commands::Cli, context::Context, exit::Exit, output::Output, telemetry::Part};

fn main() -> ExitCode {
    if let Some(status) = reaper::run() {
        return status;
    }
    let matches = literal_values(Cli::command()).try_get_matches();
    let parsed = matches.and_then(|matches| Ok((Cli::from_arg_matches(&matches)?, name_of(&matches))));
    let (cli, name) = match parsed {
        Ok(parsed) => parsed,
        Err(usage) => return explain_usage(&usage),
    };
    let output = Output { json: cli.json };
    match run(cli, &name, output) {
        Ok(status) => status,
        Err(error) => {
            output.error(&error);
            ExitCode::from(if error.code == Code::Unavailable { Exit::Unreachable } else { Exit::Refused })
        }
    }
}

/// The command's words, with none of its values.
fn name_of(matches: &ArgMatches) -> String {
    let words = successors(Some(("harness", matches)), |(_, matches)| matches.subcommand());
    words.map(|(word, _)| word).collect::<Vec<&str>>().join(" ")
}

fn run(cli: Cli, name: &str, output: Output) -> Result<ExitCode> {
    let context =
        Context::new(output, cli.idempotency_key, cli.member_token, env::variable(claude::SESSION_VARIABLE));
    // An agent's commands export nothing. They pass on their turn's trace.
    let is_traced = telemetry::exports("TRACES") && !context.has_envelope();
    let part = cli.command.service().or(is_traced.then_some(Part::Cli));
    // Most commands make one call and exit, and would only pay for a pool of threads.
    let mut builder =
        if part.is_some() { Builder::new_multi_thread() } else { Builder::new_current_thread() };
    let runtime = builder.enable_all().build().map_err(Error::internal)?;
    let _inside = runtime.enter();
    let _telemetry = part.map(telemetry::start).transpose()?;
    let span = match part {
        Some(Part::Cli) => trace::under(
            env::variable(trace::VARIABLE).as_deref(),
            info_span!("command", otel.name = name, otel.kind = "client"),
        ),
        _ => Span::none(),
    };
    runtime.block_on(cli.command.run(&context).instrument(span))?;
    Ok(context.exit.get().into())
}

/// Lets every flag's value start with `-`, as a Markdown list does.
fn literal_values(command: clap::Command) -> clap::Command {
    let command = command.mut_args(|arg| {
        let needs_value = arg.get_num_args().is_none_or(|count| count.min_values() > 0);
        let is_flag_with_value = !arg.is_positional() && arg.get_action().takes_values() && needs_value;
        if is_flag_with_value { arg.allow_hyphen_values(true) } else { arg }
    });
    command.mut_subcommands(literal_values)
}

fn explain_usage(usage: &clap::Error) -> ExitCode {
    let json = std::env::args_os().any(|argument| argument == "--json");
    if let Some(answer) = retired::explain(usage) {
        Output { json }.error(&answer);
        return Exit::Refused.into();
    }
    usage.print().ok();
    if !usage.use_stderr() {
        return ExitCode::SUCCESS;
    }
    if json {
        let text = usage.to_string();
        let cause = text.split("\n\n").next().unwrap_or_default().trim_start_matches("error: ");
        let error = Code::InvalidArgument.because(cause, "Add --help to see how the command is used.");
        output::print_json(&harness_proto::json::error_to_json(&error));
    }
    Exit::Usage.into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_command_line_is_consistent() {
        literal_values(Cli::command()).debug_assert();
    }
}
