//! `harness member inbox` and `harness inbox`.

use std::time::Duration;

use clap::Args;
use harness_proto::{Result, limits::WAIT_MS, v1};
use tokio::time::Instant;

use crate::{
    context::{Context, session_identity::Identity},
    home::Home,
    input::Scope,
    output::render,
};

#[derive(Args)]
pub struct InTeam {
    /// Add recent history.
    #[arg(long)]
    all: bool,
    /// Only what you have not read, so that nothing comes twice.
    #[arg(long, conflicts_with = "all")]
    new: bool,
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
pub struct Everywhere {
    /// Add recent history.
    #[arg(long)]
    all: bool,
}

impl InTeam {
    pub async fn run(self, context: &Context) -> Result<()> {
        let request = v1::ReadInboxRequest {
            scope: self.scope.resolve(context),
            all: self.all,
            unread_only: self.new,
            ..Default::default()
        };
        let patience = self.timeout.or(self.wait.then_some(u32::MAX)).unwrap_or(0);
        show(context, &read(context, request, Duration::from_secs(patience.into())).await?, false)
    }
}

/// Waits up to `patience` for something to be unread.
pub async fn read(
    context: &Context,
    mut request: v1::ReadInboxRequest,
    patience: Duration,
) -> Result<v1::ReadInboxResponse> {
    let (client, deadline) = (context.client().await?, Instant::now() + patience);
    let _watching = match context.identity()?.filter(|_| !patience.is_zero()) {
        Some(identity) => {
            let place = client.call(v1::PeekInboxRequest { scope: request.scope.clone() }).await?;
            Some(identity.watch(&context.home()?, &place.team_id)?)
        }
        None => None,
    };
    request.idempotency_key = context.key();
    loop {
        request.wait_ms = (deadline - Instant::now()).as_millis().min(WAIT_MS.into()) as u32;
        let inbox = client.call(request.clone()).await?;
        if inbox.unread > 0 || request.wait_ms == 0 {
            return Ok(inbox);
        }
    }
}

/// What has come for a person outside any Team, and the Requests that are waiting for them.
pub async fn read_personal(context: &Context, all: bool) -> Result<v1::ReadInboxResponse> {
    let v1::ReadPersonalInboxResponse { messages, has_more, requests } = context
        .client()
        .await?
        .call(v1::ReadPersonalInboxRequest { idempotency_key: context.key(), all, ..Default::default() })
        .await?;
    Ok(v1::ReadInboxResponse {
        unread: messages.len() as u32,
        messages,
        has_more,
        requests,
        ..Default::default()
    })
}

/// A command line that reads `identity`'s new mail in `team`, in whatever shell it is given to.
pub fn read_command(home: &Home, identity: &Identity, team: &str) -> Result<String> {
    let whose = identity.token().map_or(["--team", team], |token| ["--member-token", token]);
    home.command_line(&[&["member", "inbox", "--new"][..], &whose].concat())
}

pub fn watch_command(home: &Home, identity: &Identity, team: &str) -> Result<String> {
    Ok(read_command(home, identity, team)? + " --wait --timeout 3600")
}

impl Everywhere {
    pub async fn run(self, context: &Context) -> Result<()> {
        let client = context.client().await?;
        // An agent has one Team, which needs no naming.
        let (teams, mut all) = match context.identity()? != Some(Identity::Person) {
            true => (vec![String::new()], v1::ReadInboxResponse::default()),
            false => (
                client.read(v1::ListInboxesRequest { all: self.all }).await?.team_ids,
                read_personal(context, self.all).await?,
            ),
        };
        let mut outcome = Ok(());
        for team in teams {
            let scope = Some(v1::Scope { team, ..Default::default() });
            match client
                .call(v1::ReadInboxRequest {
                    scope,
                    all: self.all,
                    idempotency_key: context.key(),
                    ..Default::default()
                })
                .await
            {
                Ok(inbox) => all.absorb(inbox),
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
