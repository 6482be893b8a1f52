//! Following a run as it goes: `team-run events --follow` and `team-run watch`.

use std::{
    collections::VecDeque,
    io::{IsTerminal, stdout},
};

use harness_proto::{Result, limits::WAIT_MS, v1};

use crate::{
    client::Client,
    context::Context,
    input::run_scope,
    output::{self, Screen, render},
    stack::service,
};

/// Actions and heartbeats are no events, so a watcher looks this often even when nothing has happened.
const REFRESH_MS: u32 = 1000;
const EVENTS_ON_SCREEN: usize = 12;

/// One run, held on to even if its Team opens another.
pub struct Follower<'a> {
    client: &'a Client,
    scope: Option<v1::Scope>,
    pub cursor: i64,
}

impl<'a> Follower<'a> {
    pub fn new(client: &'a Client, run: &v1::Run, cursor: i64) -> Self {
        Self { client, scope: run_scope(run), cursor }
    }

    /// The next events, and whether they are the last. It rides out a restart of the control plane.
    pub async fn events(&mut self, wait_ms: u32) -> Result<(Vec<v1::Event>, bool)> {
        let request =
            v1::ListEventsRequest { scope: self.scope.clone(), after_seq: self.cursor, limit: 0, wait_ms };
        let page = self.client.call(request).await?;
        self.cursor = page.cursor;
        Ok((page.events, page.ended && !page.has_more))
    }

    pub async fn run(&self) -> Result<v1::Run> {
        Ok(self.client.call(v1::GetRunRequest { scope: self.scope.clone() }).await?.run.unwrap_or_default())
    }
}

/// Prints a line for each event until the run is over: with `--json`, a document on each.
pub async fn events(context: &Context, scope: Option<v1::Scope>, after_seq: i64) -> Result<()> {
    let client = context.client().await?;
    let run = client.read(v1::GetRunRequest { scope }).await?.run.unwrap_or_default();
    let mut follower = Follower::new(&client, &run, after_seq);
    loop {
        let (events, over) = follower.events(WAIT_MS).await?;
        for event in &events {
            if !context.out.stream(event, render::event_line) {
                return Ok(());
            }
        }
        if over {
            return Ok(());
        }
    }
}

/// Keeps the run's status on the screen until it is over. Without a terminal, prints it whenever it changes.
pub async fn watch(context: &Context, scope: Option<v1::Scope>) -> Result<()> {
    let (client, stopped) = (context.client().await?, service::termination()?);
    let mut run = client.read(v1::GetRunRequest { scope }).await?.run.unwrap_or_default();
    let mut follower = Follower::new(&client, &run, (run.cursor - EVENTS_ON_SCREEN as i64).max(0));
    let screen = (stdout().is_terminal() && !context.out.json).then(Screen::open);
    let (mut recent, mut shown): (VecDeque<v1::Event>, v1::Run) = Default::default();

    let watching = async {
        loop {
            let (events, over) = follower.events(if shown.id.is_empty() { 0 } else { REFRESH_MS }).await?;
            recent.extend(events);
            recent.drain(..recent.len().saturating_sub(EVENTS_ON_SCREEN));
            run = follower.run().await?;

            let mut steady = run.clone();
            steady.members.iter_mut().for_each(|member| member.last_heartbeat = None);
            let changed = std::mem::replace(&mut shown, steady) != shown;
            let still_read = match &screen {
                Some(screen) => screen.draw(&render::run(&run), recent.iter().map(render::event_line)),
                None if !changed => true,
                None => context.out.stream(&run, render::run),
            };
            if over || !still_read {
                return Ok(());
            }
        }
    };
    let outcome = tokio::select! {
        outcome = watching => outcome,
        () = stopped => Ok(()),
    };
    if screen.map(drop).is_some() {
        output::print(render::run(&run));
    }
    outcome
}
