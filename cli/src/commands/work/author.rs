//! Creating and editing Work.

use std::path::PathBuf;

use clap::{ArgGroup, Args, Subcommand};
use harness_proto::{Result, plan::WorkInput, v1};

use super::lifecycle::Target;
use crate::{
    commands::backlog,
    context::Context,
    input::{self, Scope},
    output::render,
};

#[derive(Subcommand)]
pub enum Command {
    /// Put Work on the board.
    #[command(
        after_help = "A good context has six parts: What, Mental Model, Workspace, Boundary, Gates and Evidence."
    )]
    Create {
        /// One line that says what is wanted.
        #[arg(long)]
        title: String,
        #[command(flatten)]
        terms: Terms,
        /// The member to give it to. Without one, it waits to be claimed or assigned.
        #[arg(long, value_name = "NAME")]
        owner: Option<String>,
        /// The Work that it is part of.
        #[arg(long, value_name = "W")]
        parent: Option<String>,
        /// Work that must be done first.
        #[arg(long, value_name = "W", value_delimiter = ',')]
        depends_on: Vec<String>,
        #[command(flatten)]
        scope: Scope,
    },
    /// Put a backlog on the board, all of it or none. Given again, it adds what is new and updates what is still open.
    Import {
        /// A Markdown list, CSV, or TOML with a [[work]] table for each Work; `-` for standard input.
        #[arg(required_unless_present = "github_label")]
        file: Option<PathBuf>,
        /// Instead, the open issues that have this label, in the current repository's GitHub remote.
        #[arg(long, value_name = "LABEL", conflicts_with = "file")]
        github_label: Option<String>,
        /// Only show what would become of each item.
        #[arg(long)]
        dry_run: bool,
        /// Make new Work also for items whose Work is done or cancelled.
        #[arg(long)]
        again: bool,
        #[command(flatten)]
        scope: Scope,
    },
    /// Edit unfinished Work. A list that is given replaces the old one, and an empty value clears it.
    Update {
        #[arg(long)]
        title: Option<String>,
        #[command(flatten)]
        terms: Terms,
        #[command(flatten)]
        target: Target,
    },
    /// Add or drop dependencies.
    #[command(group(ArgGroup::new("change").required(true).multiple(true)))]
    Depend {
        /// Work to wait for.
        #[arg(long, visible_aliases = ["on", "add"], value_name = "W", value_delimiter = ',', group = "change")]
        depends_on: Vec<String>,
        /// Work to stop waiting for.
        #[arg(long, value_name = "W", value_delimiter = ',', group = "change")]
        remove: Vec<String>,
        #[command(flatten)]
        target: Target,
    },
}

#[derive(Args)]
pub struct Terms {
    #[command(flatten)]
    input: WorkInput,
    /// The context from a file, or `-` for standard input.
    #[arg(long, value_name = "FILE", conflicts_with = "context")]
    context_file: Option<PathBuf>,
}

impl Terms {
    fn read(mut self) -> Result<WorkInput> {
        self.input.context = input::optional_text(self.input.context, self.context_file)?;
        Ok(self.input)
    }
}

impl Command {
    pub async fn run(self, context: &Context) -> Result<()> {
        let idempotency_key = context.key();
        let work = match self {
            Self::Create { title, terms, owner, parent, depends_on, scope } => {
                let mut input = terms.read()?;
                (input.title, input.owner, input.parent, input.depends_on) =
                    (title, owner, parent, depends_on);
                let work = Some(input.draft());
                let request = v1::CreateWorkRequest { scope: scope.resolve(context), idempotency_key, work };
                let work = context.call(request).await?.work.unwrap_or_default();
                context.out.show(&work, render::work_line)?;
                let hint = match work.owner {
                    Some(_) => "Next: `harness team-run status` shows how it is going.".to_owned(),
                    None => format!(
                        "Next: claim it, or `harness work assign --work-id {} --owner NAME`.",
                        work.handle
                    ),
                };
                // An agent is woken, and must not poll.
                if !context.has_envelope() {
                    context.out.hint(hint);
                }
                return Ok(());
            }
            Self::Import { file, github_label, dry_run, again, scope } => {
                let plan = backlog::read(context, file.as_deref(), github_label.as_deref(), again)
                    .await?
                    .unwrap_or_default();
                let (scope, works) = (scope.resolve(context), plan.drafts.clone());
                let imported =
                    context.call(v1::ImportWorksRequest { scope, idempotency_key, works, dry_run }).await?;
                return backlog::show(context, &plan, &imported, dry_run);
            }
            Self::Update { title, terms, target } => {
                context.call(terms.read()?.edit(target.command(context), title)).await?.work
            }
            Self::Depend { depends_on: add, remove, target } => {
                let request = v1::DependWorkRequest { command: target.command(context), add, remove };
                context.call(request).await?.work
            }
        };
        context.out.show(&work.unwrap_or_default(), render::work_line)
    }
}
