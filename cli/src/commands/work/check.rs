//! `harness work check`.

use std::time::{Duration, Instant};

use clap::Args;
use harness_proto::{
    Result,
    v1::{self, GateStatus},
};

use super::{read::Which, resolve_revision};
use crate::{client::Client, context::Context, exit::Exit, output::render};

#[derive(Args)]
#[command(after_help = "Exit status: 1 if a gate has failed, or could not be run.")]
pub struct Check {
    /// The commit to check [default: the Work's branch, with what a managed member has not committed].
    #[arg(long, value_name = "REV")]
    candidate_revision: Option<String>,
    #[command(flatten)]
    which: Which,
}

impl Check {
    pub async fn run(self, context: &Context, client: &Client) -> Result<()> {
        let candidate_revision = resolve_revision(context, self.candidate_revision.unwrap_or_default()).await;
        let (scope, work) = self.which.split(context);
        let checked =
            verdicts(client, v1::CheckWorkRequest { scope, work, candidate_revision }, Duration::MAX).await?;
        if checked.gates.iter().any(|gate| matches!(gate.status(), GateStatus::Failed | GateStatus::Error)) {
            context.exit.set(Exit::Refused);
        }
        context.out.show(&checked, render::checked)
    }
}

/// Asks until the checks have ended, or `patience` has.
pub async fn verdicts(
    client: &Client,
    mut request: v1::CheckWorkRequest,
    patience: Duration,
) -> Result<v1::CheckWorkResponse> {
    let began = Instant::now();
    loop {
        let checked = client.call(request.clone()).await?;
        if !checked.busy || began.elapsed() > patience {
            return Ok(checked);
        }
        (request.work, request.candidate_revision) = (checked.work, checked.commit);
    }
}
