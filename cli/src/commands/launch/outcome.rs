//! What became of the objective, as the status that `harness run` exits with.

use std::{collections::HashSet, time::SystemTime};

use harness_proto::{
    Result,
    v1::{self, RunStatus, WorkStatus},
};

use super::{has_unfinished_work, plan};
use crate::{client::Client, commands::run::host_is_managed, exit::Exit, input::run_scope};

/// What the command answers for. A run may have been given other objectives, before this one or after it.
pub enum Objective {
    /// This Work, which the command puts on the board.
    Work(Box<v1::WorkDraft>),
    /// The Work for these items of a backlog, in whichever run.
    Items(Vec<v1::WorkDraft>),
    /// This text, which is a managed Host's to split.
    ForHost(String),
    /// The command names none, and so means whatever the run was given last.
    Latest,
}

/// How the board shows that an objective is met.
enum Measure {
    /// All the Work with these ids is done.
    All(HashSet<String>),
    /// Some Work was done after this event. What a Host splits off is its own to cancel.
    AnyAfter(i64),
}

/// `run` is over, or has stopped for `me`.
pub async fn judge(client: &Client, run: &v1::Run, me: &str, objective: &Objective) -> Result<Exit> {
    Ok(match run.status() {
        RunStatus::Running | RunStatus::Paused => of_open_run(run, me),
        RunStatus::Completed if is_met(client, run, me, objective).await? => Exit::Success,
        _ => Exit::FailedOrCancelled,
    })
}

fn of_open_run(run: &v1::Run, me: &str) -> Exit {
    let is_alerted = |kind: &str| run.alerts.iter().any(|alert| alert.to == me && alert.kind == kind);
    match run.pause_reason.as_deref() {
        Some("budget" | "no_progress") => Exit::AtLimit,
        None if is_alerted("failure") => Exit::FailedOrCancelled,
        None if ["no_progress", "mail_loop", "work_budget"].into_iter().any(is_alerted) => Exit::AtLimit,
        None if is_out_of_time(run, me) => Exit::AtLimit,
        _ => Exit::NeedsYou,
    }
}

/// Whether its time for new Work is over, and nothing else waits for `me`.
pub fn is_out_of_time(run: &v1::Run, me: &str) -> bool {
    let until = run.settings.and_then(|settings| SystemTime::try_from(settings.until?).ok());
    until.is_some_and(|until| until <= SystemTime::now())
        && run.requests.is_empty()
        && run
            .alerts
            .iter()
            .all(|alert| alert.to != me || ["stall", "budget_warning"].contains(&&*alert.kind))
        && run.members.iter().all(|member| member.name != me || member.unacked == 0)
}

/// `run` is completed.
async fn is_met(client: &Client, run: &v1::Run, me: &str, objective: &Objective) -> Result<bool> {
    let counts = run.works.unwrap_or_default();
    let (history, has_leftovers) = (History { client, run, me }, has_unfinished_work(run));
    let measure = match objective {
        Objective::Items(drafts) => {
            let works = plan::look_up(client, &run.team_id, drafts, false).await?;
            return Ok(works.iter().all(|work| work.status() == WorkStatus::Done));
        }
        _ if counts.done == 0 => return Ok(false),
        Objective::Work(_) if counts.cancelled == 0 && !has_leftovers => return Ok(true),
        Objective::Work(draft) => match history.work_like(draft).await? {
            Some(id) => Measure::All([id].into()),
            // Somebody has edited it since.
            None => history.latest().await?,
        },
        Objective::ForHost(_) if has_leftovers => return Ok(false),
        Objective::ForHost(text) if *text == run.objective => return Ok(true),
        Objective::ForHost(text) => Measure::AnyAfter(history.last_mail(|mail| mail.body == *text).await?),
        Objective::Latest => history.latest().await?,
    };
    Ok(match measure {
        Measure::All(ids) => {
            let done = history.works(WorkStatus::Done, 0).await?;
            done.iter().filter(|work| ids.contains(&work.id)).count() == ids.len()
        }
        Measure::AnyAfter(seq) => !has_leftovers && !history.works(WorkStatus::Done, seq).await?.is_empty(),
    })
}

/// What a run was given, and what it did.
struct History<'a> {
    client: &'a Client,
    run: &'a v1::Run,
    me: &'a str,
}

impl History<'_> {
    /// The Work that came to `status` after the event `since`.
    async fn works(&self, status: WorkStatus, since: i64) -> Result<Vec<v1::Work>> {
        let (scope, statuses) = (run_scope(self.run), vec![status.into()]);
        let first = v1::ListWorksRequest { scope, statuses, since, brief: true, ..Default::default() };
        Ok(self.client.read_all(first).await?.works)
    }

    /// The id of the newest Work that has its words.
    async fn work_like(&self, draft: &v1::WorkDraft) -> Result<Option<String>> {
        let first = v1::ListWorksRequest { scope: run_scope(self.run), ..Default::default() };
        let mut works = self.client.read_all(first).await?.works;
        works.retain(|work| (&work.title, &work.context) == (&draft.title, &draft.context));
        Ok(works.into_iter().max_by_key(|work| (work.handle.len(), work.handle.clone())).map(|work| work.id))
    }

    /// Of the Work that a person last put on the board in one go, and the objective that a managed Host was last
    /// sent, whichever came later.
    async fn latest(&self) -> Result<Measure> {
        let people = self.run.members.iter().filter(|member| member.kind() == v1::MemberKind::Person);
        let is_person = |name: &str| people.clone().any(|person| person.name == name);
        let first = v1::ListEventsRequest { scope: run_scope(self.run), ..Default::default() };
        let mut created = self.client.read_all(first).await?.events;
        created.retain(|event| event.kind == "work_created" && is_person(&event.actor));
        let mailed = self.last_mail(|mail| mail.desired_response() == v1::DesiredResponse::Action).await?;
        let Some(last) = created.last().filter(|last| last.seq > mailed) else {
            return Ok(Measure::AnyAfter(mailed));
        };
        // The events of one command share their time.
        let together = created.iter().filter(|event| event.at == last.at);
        Ok(Measure::All(together.filter_map(|event| event.work_id.clone()).collect()))
    }

    /// The event with which the user last sent a managed Host such mail, or 0.
    async fn last_mail(&self, is_wanted: impl Fn(&v1::Message) -> bool) -> Result<i64> {
        let host = &self.run.host;
        if !host_is_managed(self.run) {
            return Ok(0);
        }
        let opening = v1::ListEventsRequest { scope: run_scope(self.run), limit: 1, ..Default::default() };
        let after_seq = self.client.read(opening).await?.cursor;
        let first = v1::ListMessagesRequest { scope: run_scope(self.run), after_seq, ..Default::default() };
        let mail = self.client.read_all(first).await?.messages;
        let to_host =
            |mail: &&v1::Message| mail.from == self.me && mail.deliveries.iter().any(|copy| copy.to == *host);
        Ok(mail.iter().filter(to_host).rfind(|mail| is_wanted(mail)).map_or(0, |mail| mail.seq))
    }
}
