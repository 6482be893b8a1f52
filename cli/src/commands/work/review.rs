//! Judging submitted Work: looking at it, and ruling on its gates.

use std::path::PathBuf;

use clap::{ArgGroup, Subcommand};
use harness_proto::{Result, text::inert, v1};

use super::{check::Check, checkout::Checkout, lifecycle::Target, read::Which};
use crate::{
    context::Context,
    input,
    output::{self, render},
};

#[derive(Subcommand)]
pub enum Command {
    /// Show a Work's own changes.
    Diff {
        /// Only a line for each file.
        #[arg(long)]
        stat: bool,
        #[command(flatten)]
        which: Which,
    },
    /// Run a Work's gates now, as Harness will. A submission of the same files reuses the verdicts.
    Check(Check),
    /// Check a Work's candidate out, fetching it from the Team's Node if need be.
    Checkout(Checkout),
    /// Print the log of a gate's verdict.
    Log {
        /// The gate [default: one that did not pass].
        #[arg(long)]
        gate: Option<String>,
        #[command(flatten)]
        which: Which,
    },
    /// Approve or reject a candidate, for its `review` gate.
    #[command(group(ArgGroup::new("ruling").required(true)))]
    Review {
        #[arg(long, group = "ruling")]
        approve: bool,
        /// Return it to its owner. It needs a reason.
        #[arg(long, visible_alias = "request-changes", group = "ruling")]
        reject: bool,
        /// What you found.
        #[arg(long, alias = "body", value_name = "TEXT")]
        reason: Option<String>,
        /// The same, from a file, or `-` for standard input.
        #[arg(long, value_name = "FILE", conflicts_with = "reason")]
        reason_file: Option<PathBuf>,
        #[command(flatten)]
        target: Target,
    },
    /// Set a gate aside, for this submission.
    Waive {
        /// Its name, or the part before or after the colon if only one has that.
        #[arg(long)]
        gate: String,
        #[arg(long, value_name = "TEXT")]
        reason: String,
        #[command(flatten)]
        target: Target,
    },
    /// Have gates evaluated again, on the same candidate.
    Rerun {
        /// Only this one [default: all but the reviews and the waived].
        #[arg(long)]
        gate: Option<String>,
        #[command(flatten)]
        target: Target,
    },
}

impl Command {
    pub async fn run(self, context: &Context) -> Result<()> {
        let client = context.client().await?;
        let work = match self {
            Self::Check(check) => return check.run(context, &client).await,
            Self::Checkout(checkout) => return checkout.run(context, &client).await,
            Self::Diff { stat, which } => {
                let (scope, work) = which.split(context);
                let reply = client.read(v1::ReadDiffRequest { scope, work, stat, paths: Vec::new() }).await?;
                context.out.show(&reply, |reply| inert(&reply.diff))?;
                if reply.truncated {
                    output::note("That is only the first 2 MiB. `harness work checkout` gets all of it.");
                } else if reply.diff.is_empty() {
                    context.out.hint("It changes nothing.");
                }
                return Ok(());
            }
            Self::Log { gate, which } => {
                let ((scope, work), gate) = (which.split(context), gate.unwrap_or_default());
                let reply = client.read(v1::ReadGateLogRequest { scope, work, gate }).await?;
                return context.out.show(&reply, |reply| inert(&reply.log));
            }
            Self::Review { approve, reason, reason_file, target, .. } => {
                let (command, reason) = (target.command(context), input::text(reason, reason_file)?);
                client.call(v1::ReviewWorkRequest { command, approve, reason }).await?.work
            }
            Self::Waive { gate, reason, target } => {
                let command = target.command(context);
                client.call(v1::WaiveGateRequest { command, gate, reason }).await?.work
            }
            Self::Rerun { gate, target } => {
                let (command, gate) = (target.command(context), gate.unwrap_or_default());
                client.call(v1::RerunGatesRequest { command, gate }).await?.work
            }
        };
        context.out.show(&work.unwrap_or_default(), render::work_line)
    }
}
