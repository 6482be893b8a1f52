//! Judging submitted Work: looking at it, ruling on its gates, and accepting it.

use std::path::PathBuf;

use clap::{ArgGroup, Subcommand};
use harness_proto::{
    Code, Result,
    text::inert,
    v1::{self, GateStatus, WorkStatus},
};

use super::{
    check::Check,
    checkout::Checkout,
    lifecycle::Target,
    read::{Which, settled},
};
use crate::{
    client::Client,
    context::Context,
    input,
    output::{self, render},
};

/// An agent's tool call is commonly cut off after two minutes.
const AGENTS_WAITS: u32 = 3;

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
    /// Accept submitted Work whose gates have passed, and wait for it to land on the integration branch.
    Accept {
        /// Passed on to the owner.
        #[arg(long, value_name = "TEXT")]
        feedback: Option<String>,
        /// Return without waiting for the landing.
        #[arg(long)]
        no_wait: bool,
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
                let reply = client.read(v1::ReadDiffRequest { scope, work, stat }).await?;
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
            Self::Accept { feedback, no_wait, target } => {
                let (command, feedback) = (target.command(context), feedback.unwrap_or_default());
                match client.call(v1::AcceptWorkRequest { command, feedback }).await?.work {
                    Some(work) if work.stage() == v1::Stage::Landing && !no_wait => {
                        return wait_for_landing(context, &client, &work).await;
                    }
                    work => work,
                }
            }
        };
        context.out.show(&work.unwrap_or_default(), render::work_line)
    }
}

/// Waits for accepted Work to land, as [`settled`] does. It is an error if it has been turned back.
pub async fn landed(client: &Client, accepted: &v1::Work, most_waits: u32) -> Result<v1::GetWorkResponse> {
    let (handle, reply) = (&accepted.handle, settled(client, accepted, most_waits).await?);
    let work = reply.work.clone().unwrap_or_default();
    if work.status() == WorkStatus::Done || work.stage() == v1::Stage::Landing {
        return Ok(reply);
    }
    let stuck =
        work.gates.iter().find(|gate| matches!(gate.status(), GateStatus::Failed | GateStatus::Error));
    let trouble = work.trouble.as_ref().or(stuck.map(|gate| &gate.detail));
    let why = trouble.unwrap_or(&work.reason);
    let (code, fate) = match work.status() {
        WorkStatus::Cancelled => (Code::InvalidTransition, "was cancelled"),
        WorkStatus::Review if !work.changed_tests.is_empty() && trouble.is_none() => {
            (Code::GateNotPassed, "needs a ruling on the tests that it changes once it is merged")
        }
        WorkStatus::Review => (Code::GateNotPassed, "stays in review"),
        WorkStatus::Open if work.owner.is_none() => (Code::GateNotPassed, "is back on the board"),
        WorkStatus::Open if why.is_empty() => (Code::InvalidTransition, "was given to somebody else"),
        _ => (Code::GateNotPassed, "is back with its owner, who is told"),
    };
    let cause = format!("{handle} did not land, and {fate}{}{why}", if why.is_empty() { "" } else { ": " });
    let next_step = match work.status() {
        WorkStatus::Open | WorkStatus::InProgress => {
            "Do nothing: you hear when it is submitted again.".to_owned()
        }
        _ => format!("`harness work show {handle}` has more."),
    };
    Err(code.because(cause, next_step))
}

async fn wait_for_landing(context: &Context, client: &Client, accepted: &v1::Work) -> Result<()> {
    let handle = &accepted.handle;
    if !context.has_envelope() {
        context.out.hint(format!("{handle} is accepted, and is landing. Ctrl-C stops only the waiting."));
    }
    let reply =
        landed(client, accepted, if context.has_envelope() { AGENTS_WAITS } else { u32::MAX }).await?;
    let work = reply.work.unwrap_or_default();
    context.out.show(&work, render::work_line)?;
    context.out.hint(match (work.status(), &work.pull_request, reply.integration) {
        (WorkStatus::Done, _, Some(integration)) if !context.has_envelope() => {
            render::next_merge(&integration)
        }
        (WorkStatus::Done, ..) => return Ok(()),
        (_, Some(address), _) => format!("It is done once {address} is merged."),
        _ => format!("It goes on without you; `harness work why {handle}` says what it waits for."),
    });
    Ok(())
}
