//! Putting Work on the board, and reading it.

use harness_proto::{Gate, Result, ids::Seq, v1};
use prost::Message;

use crate::{
    convert::{parse, view},
    domain::{
        integration::Integration,
        team::{Member, Team},
        work::{
            Change,
            draft::{self, Draft},
            job,
        },
    },
    service::call::{About, Call, TeamTx},
    store::{self, work::Filter},
};

pub async fn create_work(call: Call, request: v1::CreateWorkRequest) -> Result<v1::CreateWorkResponse> {
    let call = call.about(About::Run);
    let draft = parse::draft(request.work.ok_or_else(|| parse::missing("work"))?)?;
    create(&call, vec![draft], |team, mut created| v1::CreateWorkResponse {
        work: created.pop().map(|change| view::work(team, change.work)),
    })
    .await
}

pub async fn import_works(call: Call, request: v1::ImportWorksRequest) -> Result<v1::ImportWorksResponse> {
    let call = call.about(About::Run);
    let drafts = parse::plan(request.works)?;
    let keys: Vec<String> = drafts.iter().map(|draft| draft.key.clone()).collect();
    create(&call, drafts, |_, created| {
        let imported = created.into_iter().zip(keys).map(|(Change { work, .. }, key)| v1::ImportedWork {
            key,
            id: work.id.to_string(),
            handle: work.handle.to_string(),
            title: work.terms.title,
        });
        v1::ImportWorksResponse { works: imported.collect() }
    })
    .await
}

async fn create<R: Message + Default>(
    call: &Call,
    drafts: Vec<Draft>,
    reply: impl FnOnce(&Team, Vec<Change>) -> R,
) -> Result<R> {
    call.command(async |tx, actor: &Member| {
        let created = tx.create(actor, drafts).await?;
        Ok(reply(&tx.team, created))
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
        statuses: request
            .statuses
            .into_iter()
            .filter_map(|n| parse::status(n).transpose())
            .collect::<Result<_>>()?,
        owner: parse::non_empty(request.owner)
            .map(|name| team.named(&name).map(|owner| owner.id))
            .transpose()?,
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
    call.service
        .wait_until(parse::deadline(request.wait_ms), async || {
            let (mut tx, _) = call.query().await?;
            let (work, integration) = (tx.work()?, tx.integration().await?);
            let is_landing =
                work.assessment.landed.is_some() && integration.as_ref().is_some_and(Integration::is_moving);
            let has_job = is_landing || job::wanted(&work, None).iter().any(|job| job.task.is_local());
            let reply = v1::GetWorkResponse {
                busy: has_job && tx.node_is_online().await?,
                work: Some(view::work(&tx.team, work)),
                integration: integration.map(|integration| view::integration(&tx.team, integration)),
            };
            Ok((tx.team.id, !reply.busy, reply))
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
    let reasons = tx.explain(situation.as_ref(), std::slice::from_ref(&work)).await?;
    Ok(v1::ExplainWorkResponse {
        handle: work.handle.to_string(),
        status: v1::WorkStatus::from(work.status()).into(),
        reasons: reasons.into_iter().flatten().map(|reason| view::reason(&tx.team, reason)).collect(),
    })
}

impl TeamTx {
    /// An inline check runs on the Node, so a person who writes one must be able to run things there anyway.
    pub(crate) async fn admit_checks(&self, actor: &Member, gates: Vec<&Gate>) -> Result<()> {
        let has_check = gates.iter().any(|gate| matches!(gate, Gate::Check(_)));
        let Some(person) = actor.person().filter(|_| has_check) else { return Ok(()) };
        store::node::get(&self.db, self.team.node).await?.require_operator(person, "add an inline check")
    }

    pub(crate) async fn create(&mut self, actor: &Member, drafts: Vec<Draft>) -> Result<Vec<Change>> {
        let gates: Vec<&Gate> = drafts.iter().flat_map(|draft| &draft.terms.gates).collect();
        self.admit_checks(actor, gates).await?;
        let existing = store::work::links(&self.db, self.team.id, &draft::references(&drafts)).await?;
        let created = draft::create(&mut self.team, actor, self.run, drafts, &existing)?;
        for change in &created {
            self.save(actor.into(), None, change);
        }
        Ok(created)
    }
}
