//! Reading the board.

use std::collections::BTreeMap;

use clap::{Args, Subcommand};
use harness_proto::{Result, ids::Handle, limits::WAIT_MS, v1};

use crate::{
    client::Client,
    context::Context,
    input::{Scope, words_of},
    output::render,
};

#[derive(Subcommand)]
pub enum Command {
    /// List a run's Work.
    List(List),
    /// Show one Work in full.
    Show {
        /// First wait for as long as its Node is checking or landing it.
        #[arg(long)]
        wait: bool,
        #[command(flatten)]
        which: Which,
    },
    /// Show everything that has happened to one Work, with its reports.
    History(Which),
    /// Say what a Work is waiting for, and who can move it on.
    Why(Which),
}

#[derive(Args)]
pub struct Which {
    /// A handle such as W12, or an id [default: your current Work].
    #[arg(long, value_name = "W")]
    work_id: Option<String>,
    /// The same, without the flag.
    #[arg(value_name = "W", conflicts_with = "work_id")]
    work: Option<String>,
    #[command(flatten)]
    scope: Scope,
}

impl Which {
    pub fn split(self, context: &Context) -> (Option<v1::Scope>, String) {
        (self.scope.resolve(context), self.work_id.or(self.work).unwrap_or_default())
    }
}

#[derive(Args)]
pub struct List {
    /// One short line for each Work.
    #[arg(long)]
    brief: bool,
    /// Only what has changed since an earlier list gave this cursor.
    #[arg(long, default_value_t = 0, value_name = "CURSOR")]
    since: i64,
    /// open, in_progress, blocked, review, done or cancelled.
    #[arg(long, value_delimiter = ',', value_parser = words_of("WorkStatus"))]
    status: Vec<i32>,
    /// Only this member's Work.
    #[arg(long, value_name = "NAME")]
    owner: Option<String>,
    /// Only open Work whose dependencies are done.
    #[arg(long)]
    ready: bool,
    /// Print one page of at most this many; its cursor leads to the next.
    #[arg(long, value_name = "N")]
    limit: Option<u32>,
    #[command(flatten)]
    scope: Scope,
}

impl Command {
    pub async fn run(self, context: &Context) -> Result<()> {
        match self {
            Self::List(list) => list.run(context).await,
            Self::Show { wait, which } => {
                let ((scope, work), client) = (which.split(context), context.client().await?);
                let mut reply = client.read(v1::GetWorkRequest { scope, work, wait_ms: 0 }).await?;
                if let Some(work) = reply.work.as_ref().filter(|_| wait && reply.busy) {
                    reply = settled(&client, work, u32::MAX).await?;
                }
                context.out.show(&reply.work.unwrap_or_default(), render::work)
            }
            Self::Why(which) => {
                let (scope, work) = which.split(context);
                context.out.show(&context.read(v1::ExplainWorkRequest { scope, work }).await?, render::why)
            }
            Self::History(which) => {
                let (scope, work) = which.split(context);
                let all = context.read_all(v1::GetWorkHistoryRequest { scope, work, after_seq: 0 }).await?;
                context.out.show(&all, |all| render::history(&all.events))
            }
        }
    }
}

impl List {
    async fn run(self, context: &Context) -> Result<()> {
        let request = v1::ListWorksRequest {
            scope: self.scope.resolve(context),
            since: self.since,
            statuses: self.status,
            owner: self.owner.unwrap_or_default(),
            ready: self.ready,
            brief: self.brief || !context.out.json,
            limit: self.limit.unwrap_or(0),
        };
        let mut list = match self.limit {
            Some(_) => context.read(request).await?,
            None => context.read_all(request).await?,
        };
        // Work that changes between pages comes again, and the later copy wins.
        let mut works: BTreeMap<Option<Handle>, v1::Work> = BTreeMap::new();
        works.extend(list.works.into_iter().map(|work| (Handle::parse(&work.handle), work)));
        list.works = works.into_values().collect();
        context.out.show(&list, |list| match self.brief {
            true => render::works_briefly(&list.works),
            false if list.works.is_empty() => "No Work matches.".to_owned(),
            false => render::works(&list.works),
        })?;
        let more = if list.has_more { " (more follows)" } else { "" };
        context.out.hint(format!("cursor: {}{more}", list.cursor));
        Ok(())
    }
}

/// The Work once its Node has no more to do for it, or after `most_waits` of the longest that a call may take.
pub async fn settled(client: &Client, work: &v1::Work, most_waits: u32) -> Result<v1::GetWorkResponse> {
    let request = v1::GetWorkRequest { scope: None, work: work.id.clone(), wait_ms: WAIT_MS };
    for _ in 1..most_waits {
        let reply = client.call(request.clone()).await?;
        if !reply.busy {
            return Ok(reply);
        }
    }
    client.call(request).await
}
