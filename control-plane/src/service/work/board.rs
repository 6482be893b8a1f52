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
            draft::{self, Draft, Existing},
            job,
        },
    },
    identity::Credential,
    service::{
        Service,
        call::{
            entry::{About, Call},
            team_tx::Unit,
        },
    },
    store::{self, work::Filter},
};

impl Service {
    pub async fn create_work(
        &self,
        credential: Credential,
        mut request: v1::CreateWorkRequest,
    ) -> Result<v1::CreateWorkResponse> {
        let call = Call::new(credential, request.scope.take(), About::Run)
            .once(&request.idempotency_key, &request)?;
        let draft = parse::draft(request.work.ok_or_else(|| parse::missing("work"))?)?;
        self.create(call, vec![draft], |team, mut created| v1::CreateWorkResponse {
            work: created.pop().map(|change| view::work(team, change.work)),
        })
        .await
    }

    pub async fn import_works(
        &self,
        credential: Credential,
        mut request: v1::ImportWorksRequest,
    ) -> Result<v1::ImportWorksResponse> {
        let call = Call::new(credential, request.scope.take(), About::Run)
            .once(&request.idempotency_key, &request)?;
        let drafts = parse::plan(request.works)?;
        let keys: Vec<String> = drafts.iter().map(|draft| draft.key.clone()).collect();
        self.create(call, drafts, |_, created| {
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
        &self,
        call: Call,
        drafts: Vec<Draft>,
        reply: impl FnOnce(&Team, Vec<Change>) -> R,
    ) -> Result<R> {
        let references = draft::references(&drafts);
        self.command(
            call,
            async |tx, team| store::work::links(tx, team, &references).await,
            async |unit, actor, existing| {
                let created = unit.create(actor, drafts, &existing).await?;
                Ok(reply(&unit.team, created))
            },
        )
        .await
    }

    pub async fn list_works(
        &self,
        credential: Credential,
        request: v1::ListWorksRequest,
    ) -> Result<v1::ListWorksResponse> {
        let (unit, _) = self.query(Call::new(credential, request.scope, About::Run)).await?;
        let team = &unit.team;
        let Some(run) = unit.run else {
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
        let (page, last) = store::work::list(&unit.tx, team.id, filter).await?;
        Ok(v1::ListWorksResponse {
            cursor: last.filter(|_| page.has_more).unwrap_or(team.seq).0,
            works: page.items.into_iter().map(|work| view::work(team, work)).collect(),
            has_more: page.has_more,
        })
    }

    pub async fn get_work(
        &self,
        credential: Credential,
        request: v1::GetWorkRequest,
    ) -> Result<v1::GetWorkResponse> {
        let call = Call::new(credential, request.scope, About::Work(request.work.parse()?));
        self.look_until(parse::deadline(request.wait_ms), async || {
            let (mut unit, _) = self.query(call.clone()).await?;
            let (work, integration) = (unit.work()?, unit.integration().await?);
            let is_landing =
                work.assessment.landed.is_some() && integration.as_ref().is_some_and(Integration::is_moving);
            let has_job = is_landing || job::wanted(&work, None).iter().any(|job| job.task.is_local());
            let reply = v1::GetWorkResponse {
                busy: has_job && unit.node_is_online().await?,
                work: Some(view::work(&unit.team, work)),
                integration: integration.map(|integration| view::integration(&unit.team, integration)),
            };
            Ok((unit.team.id, !reply.busy, reply))
        })
        .await
    }

    pub async fn get_work_history(
        &self,
        credential: Credential,
        request: v1::GetWorkHistoryRequest,
    ) -> Result<v1::GetWorkHistoryResponse> {
        let (mut unit, _) =
            self.query(Call::new(credential, request.scope, About::Work(request.work.parse()?))).await?;
        let (work, after) = (unit.work()?, Seq(request.after_seq));
        let page = store::event::of_work(&unit.tx, unit.team.id, work.id, after, parse::limit(0)).await?;
        Ok(v1::GetWorkHistoryResponse {
            cursor: page.items.last().map_or(after, |event| event.seq).0,
            events: page.items.into_iter().map(view::event).collect(),
            has_more: page.has_more,
        })
    }

    pub async fn explain_work(
        &self,
        credential: Credential,
        request: v1::ExplainWorkRequest,
    ) -> Result<v1::ExplainWorkResponse> {
        let (mut unit, _) =
            self.query(Call::new(credential, request.scope, About::Work(request.work.parse()?))).await?;
        let (work, situation) = (unit.work()?, store::situation::load(&unit.tx, unit.team.id).await?);
        let reasons = unit.explain(situation.as_ref(), std::slice::from_ref(&work)).await?;
        Ok(v1::ExplainWorkResponse {
            handle: work.handle.to_string(),
            status: v1::WorkStatus::from(work.status()).into(),
            reasons: reasons.into_iter().flatten().map(|reason| view::reason(&unit.team, reason)).collect(),
        })
    }
}

impl Unit {
    /// An inline check runs on the Node, so a person who writes one must be able to run things there anyway.
    pub(crate) async fn admit_checks(&self, actor: &Member, gates: Vec<&Gate>) -> Result<()> {
        let has_check = gates.iter().any(|gate| matches!(gate, Gate::Check(_)));
        let Some(person) = actor.person().filter(|_| has_check) else { return Ok(()) };
        store::node::get(&self.tx, self.team.node).await?.require_operator(person, "add an inline check")
    }

    pub(crate) async fn create(
        &mut self,
        actor: &Member,
        drafts: Vec<Draft>,
        existing: &[Existing],
    ) -> Result<Vec<Change>> {
        let gates: Vec<&Gate> = drafts.iter().flat_map(|draft| &draft.terms.gates).collect();
        self.admit_checks(actor, gates).await?;
        let created = draft::create(&mut self.team, actor, self.run, drafts, existing)?;
        for change in &created {
            self.save(actor.into(), None, change);
        }
        Ok(created)
    }
}
