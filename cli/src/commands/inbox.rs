//! `harness member inbox` and `harness inbox`.

use std::time::Duration;

use clap::Args;
use harness_proto::{Result, limits::WAIT_MS, v1};
use tokio::time::Instant;

use crate::{context::Context, input::Scope, output::render};

#[derive(Args)]
pub struct InTeam {
    /// Add recent history.
    #[arg(long)]
    all: bool,
    /// If nothing is unread, block until mail, Work or an alert arrives.
    #[arg(long)]
    wait: bool,
    /// Wait no longer than this, and then show the inbox as it is.
    #[arg(long, value_name = "SECONDS")]
    timeout: Option<u32>,
    #[command(flatten)]
    scope: Scope,
}

#[derive(Args)]
pub struct Everywhere {}

impl InTeam {
    pub async fn run(self, context: &Context) -> Result<()> {
        let client = context.client().await?;
        let deadline = self.timeout.map(|seconds| Instant::now() + Duration::from_secs(seconds.into()));
        loop {
            let wait_ms = match deadline {
                Some(deadline) => (deadline - Instant::now()).as_millis().min(WAIT_MS.into()) as u32,
                None if self.wait => WAIT_MS,
                None => 0,
            };
            let (scope, idempotency_key) = (self.scope.resolve(context), context.key());
            let inbox =
                client.call(v1::ReadInboxRequest { scope, all: self.all, wait_ms, idempotency_key }).await?;
            if inbox.unread > 0 || wait_ms == 0 {
                return show(context, &inbox, false);
            }
        }
    }
}

impl Everywhere {
    pub async fn run(self, context: &Context) -> Result<()> {
        let client = context.client().await?;
        // An agent has one Team, which needs no naming.
        let teams = match context.has_envelope() {
            true => vec![String::new()],
            false => client.read(v1::ListInboxesRequest {}).await?.team_ids,
        };
        let (mut all, mut outcome) = (v1::ReadInboxResponse::default(), Ok(()));
        for team in teams {
            let scope = Some(v1::Scope { team, ..Default::default() });
            match client
                .call(v1::ReadInboxRequest { scope, idempotency_key: context.key(), ..Default::default() })
                .await
            {
                Ok(inbox) => {
                    all.messages.extend(inbox.messages);
                    all.work_deliveries.extend(inbox.work_deliveries);
                    all.alerts.extend(inbox.alerts);
                    (all.unread, all.has_more) = (all.unread + inbox.unread, all.has_more || inbox.has_more);
                }
                Err(error) => {
                    outcome = Err(error);
                    break;
                }
            }
        }
        // What has been read counts as delivered, so it is shown even if the rest cannot be.
        if outcome.is_ok() || all.unread > 0 {
            all.has_more |= outcome.is_err();
            return show(context, &all, true);
        }
        outcome
    }
}

pub fn show(context: &Context, inbox: &v1::ReadInboxResponse, name_teams: bool) -> Result<()> {
    context.out.show(inbox, |inbox| render::inbox(inbox, name_teams))?;
    if inbox.has_more {
        context.out.hint("More is waiting; read the inbox again.");
    }
    Ok(())
}
