//! Putting Work on the board, and reading it.

use harness_proto::{
    Gate, Result,
    ids::{Seq, WorkId},
    v1,
};
use uuid::Uuid;

use crate::{
    convert::{parse, view},
    domain::{
        integration::Integration,
        queue::Entry,
        team::Member,
        turn::Situation,
        work::{
            Work, WorkRef,
            draft::{self, Draft},
            job,
        },
    },
    service::{
        call::{About, Call, TeamTx},
        nodes::queries::require_checks,
    },
    store::{self, work::Filter},
};

pub async fn create_work(call: Call, request: v1::CreateWorkRequest) -> Result<v1::CreateWorkResponse> {
    let call = call.about(About::Run);
    require_checks(&call, request.work.iter().flat_map(|work| &work.gates)).await?;
    let draft = parse::draft(request.work.ok_or_else(|| parse::missing("work"))?)?;
    call.command(async |tx, actor: &Member| {
        let created = tx.create(actor, draft).await?;
        Ok(v1::CreateWorkResponse { work: created.map(|work| view::work(&tx.team, work)) })
    })
    .await
}

pub async fn list_works(call: Call, request: v1::ListWorksRequest) -> Result<v1::ListWorksResponse> {
    let (tx, _) = call.about(About::Run).query().await?;
    let team = &tx.team;
    let Some(run) = tx.run else {
        return Ok(v1::ListWorksResponse { cursor: team.seq.0, ..Default::default() });
    };
    let filter = Filter {
        run,
        since: Seq(request.since),
        statuses: parse::each(request.statuses, parse::status)?,
        owner: parse::non_empty(request.owner).map(|name| team.named(&name).map(|it| it.id)).transpose()?,
        ready: request.ready,
        brief: request.brief,
        limit: parse::limit(request.limit),
    };
    let (page, last) = store::work::list(&tx.db, team.id, filter).await?;
    Ok(v1::ListWorksResponse {
        cursor: last.filter(|_| page.has_more).unwrap_or(team.seq).0,
        works: page.items.into_iter().map(|work| view::work(team, work)).collect(),
        has_more: page.has_more,
    })
}

pub async fn get_work(call: Call, request: v1::GetWorkRequest) -> Result<v1::GetWorkResponse> {
    let call = call.about(About::Work(request.work.parse()?));
    call.watch(parse::deadline(request.wait_ms), async |mut tx| {
        let (work, integration) = (tx.work()?, tx.integration().await?);
        let is_landing =
            work.assessment.landed.is_some() && integration.as_ref().is_some_and(Integration::is_moving);
        let has_job = match Entry::of(&tx.team, &work) {
            // As for its other gates, the wait is for no runner's verdict on a candidate.
            Some(entry)
                if entry.lands || entry.duties.iter().any(|duty| duty.is_pending && !duty.gate.is_ci()) =>
            {
                store::queue::get(&tx.db, tx.team.id).await?.queue.standing(&entry, tx.seconds()).is_moving()
            }
            _ => is_landing || job::wanted(&work).iter().any(|job| job.task == job::Task::Inspect),
        };
        let reply = v1::GetWorkResponse {
            busy: has_job && tx.node().await?.online,
            work: Some(view::work(&tx.team, work)),
            integration: integration.map(|integration| view::integration(&tx.team, integration)),
        };
        Ok((!reply.busy, reply))
    })
    .await
}

pub async fn get_work_history(
    call: Call,
    request: v1::GetWorkHistoryRequest,
) -> Result<v1::GetWorkHistoryResponse> {
    let (mut tx, _) = call.about(About::Work(request.work.parse()?)).query().await?;
    let (work, after) = (tx.work()?, Seq(request.after_seq));
    let page = store::event::of_work(&tx.db, tx.team.id, work.id, after, parse::limit(0)).await?;
    Ok(v1::GetWorkHistoryResponse {
        cursor: page.items.last().map_or(after, |event| event.seq).0,
        events: page.items.into_iter().map(view::event).collect(),
        has_more: page.has_more,
    })
}

pub async fn explain_work(call: Call, request: v1::ExplainWorkRequest) -> Result<v1::ExplainWorkResponse> {
    let (mut tx, _) = call.about(About::Work(request.work.parse()?)).query().await?;
    let (work, situation) = (tx.work()?, tx.live().await?.situation);
    Ok(v1::ExplainWorkResponse {
        handle: work.handle.to_string(),
        status: v1::WorkStatus::from(work.status()).into(),
        reasons: tx.show_reasons(situation.as_ref(), &work).await?,
    })
}

impl TeamTx {
    /// `None` also if the Team has no such Work.
    pub(crate) async fn find_work(&self, id: Option<WorkId>) -> Result<Option<Work>> {
        let Some(id) = id else { return Ok(None) };
        store::work::find(&self.db, self.team.id, WorkRef::Id(id), Uuid::nil()).await
    }

    pub(crate) async fn show_reasons(&self, run: Option<&Situation>, work: &Work) -> Result<Vec<v1::Reason>> {
        let reasons = self.explain(run, std::slice::from_ref(work)).await?;
        Ok(reasons.into_iter().flatten().map(|reason| view::reason(&self.team, reason)).collect())
    }

    /// An inline check runs on the Node, so a person who writes one must be able to run things there anyway.
    pub(crate) async fn admit_checks(&self, actor: &Member, gates: Vec<&Gate>) -> Result<()> {
        let has_check = gates.iter().any(|gate| matches!(gate, Gate::Check(_)));
        let Some(person) = actor.person().filter(|_| has_check) else { return Ok(()) };
        self.node().await?.require_operator(person, "add an inline check")
    }

    async fn create(&mut self, actor: &Member, draft: Draft) -> Result<Option<Work>> {
        self.admit_checks(actor, draft.terms.gates.iter().collect()).await?;
        let drafts = vec![draft];
        let existing = store::work::summaries(&self.db, self.team.id, &draft::references(&drafts)).await?;
        let Some(change) = draft::create(&mut self.team, actor, self.run, drafts, &existing)?.pop() else {
            return Ok(None);
        };
        self.save(actor.into(), None, &change);
        if !change.work.is_ready() {
            self.rank().await?;
        }
        Ok(Some(change.work))
    }
}
