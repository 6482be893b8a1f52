//! What becomes of Work in the end: accepting, cancelling, reverting and retrying it. The first three take several.

use std::path::PathBuf;

use clap::{Args, Subcommand};
use harness_proto::{
    Code, Error, Result,
    json::{ToJson, error_to_json},
    text::some_of,
    v1::{self, GateStatus, WorkStatus},
};
use serde_json::json;

use super::{lifecycle::Target, read::settled};
use crate::{
    client::Client,
    context::Context,
    input::{self, Scope},
    output::{self, render},
};

/// An agent's tool call is commonly cut off after two minutes.
const AGENTS_WAITS: u32 = 3;

#[derive(Subcommand)]
pub enum Command {
    /// Accept submitted Work whose gates have passed, and wait for it to land on the integration branch.
    Accept {
        /// Passed on to the owner.
        #[arg(long, value_name = "TEXT")]
        feedback: Option<String>,
        /// Return without waiting for the landing.
        #[arg(long)]
        no_wait: bool,
        /// All the Work that waits only for that. What needs a ruling on changed tests, or has no verified gate, is left out.
        #[arg(long, conflicts_with_all = ["works", "work_id", "expected_version"])]
        green: bool,
        #[command(flatten)]
        targets: Targets,
    },
    /// Give up unfinished Work. A turn that is working on it is interrupted.
    Cancel {
        #[command(flatten)]
        reason: Reason,
        #[command(flatten)]
        targets: Targets,
    },
    /// Take landed Work out again. That goes through the queue, and becomes Work only if it conflicts or fails a check.
    Revert {
        /// Handles such as W12, or ids.
        #[arg(value_name = "W", required = true, value_delimiter = ',')]
        works: Vec<String>,
        #[command(flatten)]
        reason: Reason,
        /// Also revert the Work that depends on it, and cancel what is unfinished of that.
        #[arg(long)]
        with_dependents: bool,
        /// Put the task back on the board, with the reason.
        #[arg(long)]
        redo: bool,
        /// Return without waiting for the landing.
        #[arg(long)]
        no_wait: bool,
        #[command(flatten)]
        scope: Scope,
    },
    /// Put a fresh copy of cancelled or reverted Work on the board.
    Retry {
        #[command(flatten)]
        reason: Reason,
        #[command(flatten)]
        target: Target,
    },
}

#[derive(Args)]
#[group(skip)]
pub struct Reason {
    /// Why. A revert needs one.
    #[arg(long, value_name = "TEXT")]
    reason: Option<String>,
    /// The same, from a file, or `-` for standard input.
    #[arg(long, value_name = "FILE", conflicts_with = "reason")]
    reason_file: Option<PathBuf>,
}

#[derive(Args)]
pub struct Targets {
    /// Refuse if the Work is not at this version. An agent must give it, unless its turn is about that Work.
    #[arg(long, value_name = "V")]
    expected_version: Option<i64>,
    /// A handle such as W12, or an id [default: your current Work].
    #[arg(long, value_name = "W")]
    work_id: Option<String>,
    /// The same without the flag; or several.
    #[arg(value_name = "W", conflicts_with = "work_id", value_delimiter = ',')]
    works: Vec<String>,
    #[command(flatten)]
    scope: Scope,
}

impl Reason {
    fn read(self) -> Result<String> {
        input::text(self.reason, self.reason_file)
    }
}

impl Targets {
    /// One for each. If there are several and one does not exist, there are none.
    async fn commands(self, context: &Context, client: &Client) -> Result<Vec<v1::WorkCommand>> {
        let (scope, expected_version) = (self.scope.resolve(context), self.expected_version);
        let command = |work: String| v1::WorkCommand {
            scope: scope.clone(),
            work,
            expected_version,
            idempotency_key: context.key(),
        };
        if self.works.len() < 2 {
            return Ok(vec![command(self.work_id.into_iter().chain(self.works).collect())]);
        }
        if expected_version.is_some() {
            return Err(Code::InvalidArgument
                .because("a version is one Work's", "Name one Work, or leave out --expected-version."));
        }
        for work in &self.works {
            client.read(v1::GetWorkRequest { scope: scope.clone(), work: work.clone(), wait_ms: 0 }).await?;
        }
        Ok(self.works.into_iter().map(command).collect())
    }

    /// The Work whose gates are clear, and that waits for its acceptance.
    async fn waiting(self, context: &Context, client: &Client) -> Result<Vec<v1::WorkCommand>> {
        let (scope, statuses) = (self.scope.resolve(context), vec![WorkStatus::Review.into()]);
        let all = client
            .read_all(v1::ListWorksRequest { scope, statuses, brief: true, ..Default::default() })
            .await?;
        let waits = all.works.into_iter().filter(|work| {
            let is_clear = |gate: &v1::Gate| {
                matches!(gate.status(), GateStatus::Passed | GateStatus::Skipped | GateStatus::Waived)
            };
            work.stage() == v1::Stage::Judging
                && work.waits_for.is_none()
                && work.trouble.is_none()
                && work.gates.iter().all(is_clear)
        });
        let command = |work: v1::Work| v1::WorkCommand {
            scope: None,
            work: work.id,
            expected_version: Some(work.version),
            idempotency_key: context.key(),
        };
        Ok(waits.map(command).collect())
    }
}

impl Command {
    pub async fn run(self, context: &Context) -> Result<()> {
        let client = &context.client().await?;
        match self {
            Self::Accept { feedback, no_wait, green, targets } => {
                let commands = if green {
                    targets.waiting(context, client).await?
                } else {
                    targets.commands(context, client).await?
                };
                let (mut accepted, mut left_out) = (Vec::<Result<v1::Work>>::new(), Vec::<Error>::new());
                for command in commands {
                    let (command, feedback) = (Some(command), feedback.clone().unwrap_or_default());
                    match client.call(v1::AcceptWorkRequest { command, feedback, only_if_green: green }).await
                    {
                        Err(refusal) if green && refusal.code == Code::GateNotPassed => {
                            left_out.push(refusal)
                        }
                        reply => accepted.push(reply.map(|reply| reply.work.unwrap_or_default())),
                    }
                }
                let next_step =
                    if no_wait { None } else { wait_for_landings(context, client, &mut accepted).await };
                show(context, accepted, green.then_some(left_out))?;
                next_step.inspect(|next_step| context.out.hint(next_step));
                Ok(())
            }
            Self::Cancel { reason, targets } => {
                let (reason, mut cancelled) = (reason.read()?, Vec::<Result<v1::Work>>::new());
                for command in targets.commands(context, client).await? {
                    let reply = client
                        .call(v1::CancelWorkRequest { command: Some(command), reason: reason.clone() })
                        .await;
                    cancelled.push(reply.map(|reply| reply.work.unwrap_or_default()));
                }
                show(context, cancelled, None)
            }
            Self::Revert { works, reason, with_dependents, redo, no_wait, scope } => {
                let (scope, idempotency_key, reason) =
                    (scope.resolve(context), context.key(), reason.read()?);
                let mut reply = client
                    .call(v1::RevertWorksRequest {
                        scope,
                        idempotency_key,
                        works,
                        reason,
                        with_dependents,
                        redo,
                    })
                    .await?;
                tell_of_revert(context, &reply);
                if let Some(revert) = reply.work.as_ref().filter(|_| !no_wait) {
                    reply.work = landed(client, revert, u32::MAX).await?.work;
                }
                context
                    .out
                    .show(&reply, |reply| reply.work.as_ref().map(render::work_line).unwrap_or_default())
            }
            Self::Retry { reason, target } => {
                let reply = client
                    .call(v1::RetryWorkRequest { command: target.command(context), reason: reason.read()? })
                    .await?;
                context.out.show(&reply.work.unwrap_or_default(), render::work_line)
            }
        }
    }
}

/// One Work is shown as any command shows it. Of several, a refusal keeps no other from its turn. `left_out` is for a
/// command that has chosen the Works itself.
fn show(context: &Context, mut outcomes: Vec<Result<v1::Work>>, left_out: Option<Vec<Error>>) -> Result<()> {
    if outcomes.len() == 1
        && left_out.is_none()
        && let Some(only) = outcomes.pop()
    {
        return context.out.show(&only?, render::work_line);
    }
    let (works, refused): (Vec<&v1::Work>, Vec<&Error>) =
        (outcomes.iter().flatten().collect(), outcomes.iter().filter_map(|it| it.as_ref().err()).collect());
    let (left_out, lines) =
        (left_out.unwrap_or_default(), works.iter().copied().map(render::work_line).collect::<String>());
    let all = json!({
        "works": works.iter().copied().map(ToJson::to_json).collect::<Vec<_>>(),
        "refused": Vec::from_iter(refused.iter().copied().chain(&left_out).map(|it| error_to_json(it)["error"].take())),
    });
    context.out.report(&all, if outcomes.is_empty() { "No Work waits only to be accepted." } else { &lines });
    for error in refused.iter().copied().chain(&left_out) {
        output::note(format!("{}. {}", error.message.trim_end_matches('.'), error.next_step));
    }
    context.fail_if(!refused.is_empty());
    Ok(())
}

pub fn tell_of_revert(context: &Context, reply: &v1::RevertWorksResponse) {
    let (revert, all) = (reply.work.clone().unwrap_or_default(), |handles: &[String]| some_of(handles, 50));
    context.out.hint(format!(
        "{} reverts {}, once that has passed the checks.",
        revert.handle,
        all(&revert.reverts)
    ));
    let news = [
        (&reply.built_on, "Built on that, and left as it is: "),
        (&reply.cancelled, "Cancelled, because it depends on that: "),
        (&reply.copies, "Back on the board, as: "),
    ];
    for (handles, words) in news.into_iter().filter(|(handles, _)| !handles.is_empty()) {
        context.out.hint(format!("{words}{}.", all(handles)));
    }
}

/// Waits for accepted Work to land, as [`settled`] does. It is an error if it has been turned back.
pub async fn landed(client: &Client, accepted: &v1::Work, most_waits: u32) -> Result<v1::GetWorkResponse> {
    let (handle, reply) = (&accepted.handle, settled(client, accepted, most_waits).await?);
    let work = reply.work.clone().unwrap_or_default();
    let goes_on = work.stage() == v1::Stage::Landing
        || (work.stage() == v1::Stage::Inspecting && work.trouble.is_none());
    if work.status() == WorkStatus::Done || goes_on {
        return Ok(reply);
    }
    let stuck =
        work.gates.iter().find(|gate| matches!(gate.status(), GateStatus::Failed | GateStatus::Error));
    let trouble = work.trouble.as_ref().or(stuck.map(|gate| &gate.detail));
    let (why, more) = (trouble.unwrap_or(&work.reason), format!("`harness work show {handle}` has more."));
    let (code, fate, next_step) = match work.status() {
        WorkStatus::Cancelled => (Code::InvalidTransition, "was cancelled", &*more),
        WorkStatus::Review if !work.changed_tests.is_empty() && trouble.is_none() => {
            (Code::GateNotPassed, "needs a ruling on the tests that it changes once it is merged", &*more)
        }
        WorkStatus::Review => (Code::GateNotPassed, "stays in review", &*more),
        _ if work.owner.is_none() || accepted.owner.as_deref() == Some("harness") => (
            Code::GateNotPassed,
            "is now Work on the board",
            "An agent takes it up, in this run or the next.",
        ),
        WorkStatus::Open if why.is_empty() => (Code::InvalidTransition, "was given to somebody else", &*more),
        _ => (
            Code::GateNotPassed,
            "is back with its owner, who is told",
            "Do nothing: you hear when it is submitted again.",
        ),
    };
    Err(code.because(
        format!("{handle} did not land, and {fate}{}{why}", if why.is_empty() { "" } else { ": " }),
        next_step,
    ))
}

/// Brings each up to date, and returns what to do next.
async fn wait_for_landings(
    context: &Context,
    client: &Client,
    accepted: &mut [Result<v1::Work>],
) -> Option<String> {
    let (is_agent, mut next_step) = (context.has_envelope(), None);
    for outcome in accepted {
        let Some(work) = outcome.as_ref().ok().filter(|work| work.stage() == v1::Stage::Landing) else {
            continue;
        };
        let handle = work.handle.clone();
        if !is_agent {
            context.out.hint(format!("{handle} is accepted, and is landing. Ctrl-C stops only the waiting."));
        }
        *outcome = landed(client, work, if is_agent { AGENTS_WAITS } else { u32::MAX }).await.map(|reply| {
            let work = reply.work.unwrap_or_default();
            next_step = match (work.status(), &work.pull_request) {
                (WorkStatus::Done, _) => {
                    reply.integration.filter(|_| !is_agent).map(|it| render::next_take(&it, None))
                }
                (_, Some(address)) => Some(format!("It is done once {address} is merged.")),
                _ => Some(format!(
                    "It goes on without you; `harness work why {handle}` says what it waits for."
                )),
            };
            work
        });
    }
    next_step
}
