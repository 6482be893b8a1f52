//! The commands that are made from the list of [`WorkAction`]s: those that take no more than a reason or an owner.

use std::path::PathBuf;

use clap::{ArgAction, ArgMatches, Args, FromArgMatches, Subcommand, arg, error::ErrorKind, value_parser};
use harness_proto::{Result, WorkAction, WorkUpdate, v1};
use strum::{EnumMessage, EnumProperty, IntoEnumIterator};

use super::lifecycle::Target;
use crate::{context::Context, input, output::render};

pub struct Command(String, ArgMatches, Target);

fn all() -> impl Iterator<Item = clap::Command> {
    WorkAction::iter().filter_map(|action| {
        let flags = action.get_str("flags")?.split_whitespace().flat_map(|flag| match flag {
            "owner" => vec![arg!(--owner <NAME> "The member").required(true)],
            "on" => vec![
                arg!(--on <W> "Work that it needs. It resumes by itself when that is done")
                    .alias("depends-on")
                    .value_delimiter(',')
                    .action(ArgAction::Append),
            ],
            _ => vec![
                arg!(--reason <TEXT> "Why. Blocking and requesting changes need one"),
                arg!(--"reason-file" <FILE> "The same, from a file, or `-` for standard input")
                    .value_parser(value_parser!(PathBuf))
                    .conflicts_with("reason"),
            ],
        });
        let command =
            Target::augment_args(clap::Command::new(action.to_string().replace('_', "-")).args(flags));
        Some(command.about(action.get_documentation()?.trim_end_matches('.')))
    })
}

impl Subcommand for Command {
    fn augment_subcommands(parent: clap::Command) -> clap::Command {
        parent.subcommands(all())
    }

    fn augment_subcommands_for_update(parent: clap::Command) -> clap::Command {
        parent.subcommands(all())
    }

    fn has_subcommand(name: &str) -> bool {
        name.replace('-', "_").parse().is_ok_and(|action: WorkAction| action.get_str("flags").is_some())
    }
}

impl FromArgMatches for Command {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let (name, own) =
            matches.subcommand().ok_or_else(|| clap::Error::new(ErrorKind::MissingSubcommand))?;
        Ok(Self(name.to_owned(), own.clone(), Target::from_arg_matches(own)?))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|new| *self = new)
    }
}

impl Command {
    pub async fn run(self, context: &Context) -> Result<()> {
        let Self(action, given, target) = self;
        let text = |flag: &str| given.try_get_one::<String>(flag).ok().flatten().cloned();
        let file = given.try_get_one::<PathBuf>("reason-file").ok().flatten().cloned();
        let reason = input::text(text("reason"), file)?;
        let v1::WorkCommand { scope, work: work_id, expected_version, idempotency_key } =
            target.command(context).unwrap_or_default();
        let owner = text("owner").unwrap_or_default();
        let depends_on =
            given.try_get_many::<String>("on").ok().flatten().into_iter().flatten().cloned().collect();
        let update =
            WorkUpdate { action, work_id, expected_version, reason, owner, depends_on, ..Default::default() };
        let work = update.send(&context.client().await?, scope, idempotency_key).await?;
        context.out.show(&work, render::work_line)
    }
}
