//! `harness member inbox` and `harness inbox`.

use std::time::Duration;

use clap::Args;
use harness_proto::{Result, limits::WAIT_MS, v1};
use tokio::time::Instant;

use crate::{
    context::{Context, Identity},
    home::Home,
    input::{Scope, team_scope},
    output::{self, render},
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
    let request = v1::ReadPersonalInboxRequest { idempotency_key: context.key(), all, ..Default::default() };
    let v1::ReadPersonalInboxResponse { messages, has_more, requests } = context.call(request).await?;
    let unread = messages.len() as u32;
    Ok(v1::ReadInboxResponse { unread, messages, has_more, requests, ..Default::default() })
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
        let (client, all) = (context.client().await?, self.all);
        // An agent has one Team, which needs no naming.
        let (mut teams, mut inbox) = (vec![String::new()], v1::ReadInboxResponse::default());
        if context.is_person()? {
            let listed = client.read(v1::ListInboxesRequest { all }).await?;
            listed.offline_nodes.iter().for_each(|node| output::note(offline(node)));
            teams = listed.team_ids;
            inbox = read_personal(context, all).await?;
        }
        for team in teams {
            let (scope, idempotency_key) = (team_scope(&team), context.key());
            let request = v1::ReadInboxRequest { scope, all, idempotency_key, ..Default::default() };
            match client.call(request).await {
                Ok(more) => inbox.absorb(more),
                Err(error) if inbox.unread == 0 => return Err(error),
                // What has been read counts as delivered, so it is shown even if the rest cannot be.
                Err(_) => return show(context, &v1::ReadInboxResponse { has_more: true, ..inbox }, true),
            }
        }
        show(context, &inbox, true)
    }
}

pub fn offline(node: &str) -> String {
    format!(
        "Node {node} is offline, so nothing can happen in its runs. `harness doctor` on that machine says why."
    )
}

pub fn show(context: &Context, inbox: &v1::ReadInboxResponse, name_teams: bool) -> Result<()> {
    context.out.show(inbox, |inbox| render::inbox(inbox, name_teams))?;
    if inbox.has_more {
        context.out.hint("More is waiting; read the inbox again.");
    }
    Ok(())
}
