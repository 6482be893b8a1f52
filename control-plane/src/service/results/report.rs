//! A Team's report, for a caller or for a notifier.

use std::time::SystemTime;

use harness_proto::{
    Code, Result,
    ids::{Seq, WorkId},
    limits,
    page::{Form, page},
    v1,
};

use crate::{
    convert::view,
    domain::{alert, request::Request, team::Member, work::Work},
    service::call::{Call, TeamTx},
    store::{self, read_if},
};

const MOST_LEFT: i64 = 20;

pub async fn get_report(call: Call, request: v1::GetReportRequest) -> Result<v1::GetReportResponse> {
    limits::at_most("the request", request.work_ids.len(), limits::IMPORT_WORKS, "Works")?;
    let ids: Vec<WorkId> = request.work_ids.iter().map(|id| id.parse()).collect::<Result<_>>()?;
    let time = request.since.map(SystemTime::try_from).transpose();
    let time =
        time.map_err(|error| Code::InvalidArgument.because(error.to_string(), "Give another time."))?;
    let (mut tx, reader) = call.query().await?;
    let since = match time {
        _ if !ids.is_empty() => store::result::seq_before_works(&tx.db, tx.team.id, ids.clone())
            .await?
            .min(tx.taken_through().await?),
        Some(time) => store::result::seq_before_time(&tx.db, tx.team.id, time, tx.team.seq).await?,
        None => tx.taken_through().await?,
    };
    tx.report(reader.as_ref(), (since, Seq(request.after_seq)), ids).await
}

impl TeamTx {
    /// Work that was final by this event has been taken. With no branch to take, that is the earlier runs' Work.
    pub(super) async fn taken_through(&self) -> Result<Seq> {
        Ok(match (self.integration().await?, self.team.latest_run) {
            (Some(integration), _) => integration.taken.through,
            (None, Some(run)) => store::run::event_range(&self.db, run).await?.0,
            (None, None) => Seq(0),
        })
    }

    async fn report(
        &mut self,
        reader: Option<&Member>,
        (since, page_start): (Seq, Seq),
        ids: Vec<WorkId>,
    ) -> Result<v1::GetReportResponse> {
        let (db, team) = (&self.db, self.team.id);
        let summary = async {
            let Some(run) = self.team.latest_run else { return Ok(None) };
            store::run::summary_after(db, run, since).await
        };
        let (finished, left, left_count, proposals, usage, summary, integration) = futures::try_join!(
            store::result::finished(db, team, since.max(page_start), ids),
            store::work::unfinished(db, team, MOST_LEFT),
            store::work::count_unfinished(db, &self.team),
            store::work::proposals(db, team),
            store::usage::of_runs_after(db, team, since),
            summary,
            self.integration(),
        )?;
        let works =
            store::work::with_handles(db, team, finished.items.iter().map(|it| it.handle).collect()).await?;
        let works = finished.items.iter().filter_map(|finished| {
            let place = works.binary_search_by_key(&finished.handle, |work| work.handle).ok()?;
            Some(view::work_report(&self.team, &works[place], finished))
        });
        Ok(v1::GetReportResponse {
            team: self.team.name.to_string(),
            team_id: team.to_string(),
            works: works.collect(),
            has_more: finished.has_more,
            cursor: finished.items.last().map_or(0, |last| last.seq.0),
            needs: match reader {
                Some(reader) => self.needs(reader, left_count > 0).await?,
                None => Vec::new(),
            },
            left: self.left(left.items).await?,
            left_count,
            proposals: proposals.into_iter().map(view::proposal).collect(),
            usage: Some(view::usage(usage)),
            summary: summary.unwrap_or_default(),
            integration: integration.map(|integration| view::integration(&self.team, integration)),
        })
    }

    async fn needs(&self, reader: &Member, has_work: bool) -> Result<Vec<v1::Need>> {
        let (db, team, person) = (&self.db, self.team.id, reader.person());
        let is_at_rest = person.is_some() && !self.team.run_is_open;
        let (mut waiting, requests, node, corrections, integration) = futures::try_join!(
            store::delivery::needing(db, team, reader.id),
            async {
                let Some(person) = person else { return Ok(Vec::new()) };
                Ok(store::request::needing(db, person).await?.items)
            },
            self.node(),
            read_if(is_at_rest, store::work::unfinished_corrections(db, team)),
            read_if(is_at_rest, self.integration()),
        )?;
        store::message::enclose(db, team, &mut waiting.items).await?;
        let is_here =
            |request: &Request| [&request.from, &request.to].iter().any(|side| side.team() == Some(team));
        let offline = (!node.online && has_work && self.team.run_is_open).then(|| view::offline_need(&node));
        let requests = requests.into_iter().filter(is_here).map(view::request_need);
        let inbox = waiting.items.into_iter().filter_map(|content| view::need(&self.team, content));
        let stuck = corrections.iter().filter(|work| !work.is_harness_own());
        let base = integration.filter(|it| it.sync_failed).map(|it| view::base_need(&self.team, &it));
        let obstacles = stuck.map(|work| view::correction_need(&self.team, work)).chain(base);
        let mut needs = Vec::from_iter(offline.into_iter().chain(requests).chain(inbox).chain(obstacles));
        // A stall only repeats the others, and what is left.
        if needs.len() > 1 {
            needs.retain(|need| need.kind != alert::Kind::Stall.word());
        }
        Ok(needs)
    }

    async fn left(&mut self, works: Vec<Work>) -> Result<Vec<v1::LeftWork>> {
        if works.is_empty() {
            return Ok(Vec::new());
        }
        let situation = self.live().await?.situation;
        let reasons = self.explain(situation.as_ref(), &works).await?;
        let left = works.into_iter().zip(reasons).map(|(work, reasons)| v1::LeftWork {
            handle: work.handle.to_string(),
            title: work.terms.title,
            awaits: reasons.into_iter().next().map(|reason| reason.awaits).unwrap_or_default(),
        });
        Ok(left.collect())
    }

    /// For those who have been promised the report, now that this transaction has done all else.
    pub(crate) async fn send_reports(&mut self) -> Result<()> {
        for (member, headline) in std::mem::take(&mut self.reports_due) {
            self.db.flush().await?;
            let (reader, since) = (self.team.member(member).cloned(), self.taken_through().await?);
            let mut report = self.report(reader.as_ref(), (since, since), Vec::new()).await?;
            report.needs.retain(|need| alert::Kind::CLOSING.iter().all(|kind| kind.word() != need.kind));
            self.notify(member, || format!("{headline}\n\n{}", page(&[report], Form::PLAIN)));
        }
        Ok(())
    }
}
