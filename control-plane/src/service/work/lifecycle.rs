//! The commands on one Work.

use std::time::Duration;

use harness_proto::{Code, Gate, Result, ids::Version, limits, v1};
use prost::Message;
use tokio::time::Instant;

use crate::{
    convert::{parse, view},
    domain::{
        event::EventKind,
        team::Member,
        work::{
            self, Change, Link, Verb, Work, WorkRef,
            assessment::Stage,
            edit::{self, Rewiring},
        },
    },
    identity::{Claim, Credential},
    service::{
        Service,
        call::{
            entry::{About, Call, nothing},
            idempotency::Attempt,
            team_tx::Unit,
        },
    },
    store,
};

/// How long an acceptance waits for the inspection of a candidate that has only just been submitted.
const INSPECTION_PATIENCE: Duration = Duration::from_secs(20);

/// A lifecycle RPC, given the [`Verb`] that its request stands for.
macro_rules! verbs {
    ($($rpc:ident($request:ident: $Request:ident) -> $Response:ident = $verb:expr;)+) => {$(
        pub async fn $rpc(&self, credential: Credential, mut $request: v1::$Request) -> Result<v1::$Response> {
            let target = Target::new(credential, $request.command.take(), &$request)?;
            Ok(v1::$Response { work: self.apply(target, $verb).await? })
        }
    )+};
}

impl Service {
    verbs! {
        assign_work(request: AssignWorkRequest) -> AssignWorkResponse = Verb::Assign { owner: request.owner };
        claim_work(request: ClaimWorkRequest) -> ClaimWorkResponse = Verb::Claim;
        start_work(request: StartWorkRequest) -> StartWorkResponse = Verb::Start;
        block_work(request: BlockWorkRequest) -> BlockWorkResponse = Verb::Block { reason: required(request.reason)? };
        resume_work(request: ResumeWorkRequest) -> ResumeWorkResponse = Verb::Resume { reason: optional(request.reason)? };
        request_changes(request: RequestChangesRequest) -> RequestChangesResponse =
            Verb::RequestChanges { reason: required(request.reason)? };
        release_work(request: ReleaseWorkRequest) -> ReleaseWorkResponse = Verb::Release { reason: optional(request.reason)? };
        rebind_work(request: RebindWorkRequest) -> RebindWorkResponse = Verb::Rebind { owner: request.owner };
        cancel_work(request: CancelWorkRequest) -> CancelWorkResponse = Verb::Cancel { reason: optional(request.reason)? };
    }

    pub async fn submit_work(
        &self,
        credential: Credential,
        mut request: v1::SubmitWorkRequest,
    ) -> Result<v1::SubmitWorkResponse> {
        let worktree = request.worktree.take().filter(|_| matches!(credential.claim, Claim::Session(..)));
        let target = Target::new(credential, request.command.take(), &request)?;
        let may_have_no_commit = worktree.is_none() && request.candidate_revision.is_empty();
        let work = self.apply(target.clone(), Verb::Submit(parse::proposal(request, worktree)?)).await?;
        match work.as_ref().filter(|work| may_have_no_commit && work.stage() == v1::Stage::Inspecting) {
            Some(work) => Ok(v1::SubmitWorkResponse {
                work: Some(
                    self.once_inspected(Call::new(credential, None, About::Work(work.id.parse()?))).await?,
                ),
            }),
            None => Ok(v1::SubmitWorkResponse { work }),
        }
    }

    /// The Work, when its Node has looked at its candidate, or is not about to.
    async fn once_inspected(&self, call: Call) -> Result<v1::Work> {
        self.look_until(Instant::now() + INSPECTION_PATIENCE, async || {
            let (mut unit, _) = self.query(call.clone()).await?;
            let work = unit.work()?;
            let is_due = work.assessment.stage == Stage::Inspecting && work.assessment.trouble.is_none();
            Ok((unit.team.id, !(is_due && unit.node_is_online().await?), view::work(&unit.team, work)))
        })
        .await
    }

    pub async fn accept_work(
        &self,
        credential: Credential,
        mut request: v1::AcceptWorkRequest,
    ) -> Result<v1::AcceptWorkResponse> {
        let target = Target::new(credential, request.command.take(), &request)?;
        let verb = Verb::Accept { feedback: limits::text("the feedback", request.feedback)? };
        match self.apply(target.clone(), verb.clone()).await {
            Err(refusal) if refusal.code == Code::GateNotPassed => {}
            outcome => return Ok(v1::AcceptWorkResponse { work: outcome? }),
        }
        self.once_inspected(target.call.clone()).await?;
        Ok(v1::AcceptWorkResponse { work: self.apply(target, verb).await? })
    }

    pub async fn update_work(
        &self,
        credential: Credential,
        mut request: v1::UpdateWorkRequest,
    ) -> Result<v1::UpdateWorkResponse> {
        let Target { call, expected } = Target::new(credential, request.command.take(), &request)?;
        let edit = parse::edit(request)?;
        let work = self.change_work(call, async |unit, actor, work| {
            let asked = edit.gates.iter().chain(&edit.checks).flatten();
            let added: Vec<&Gate> = asked.filter(|gate| !work.terms.gates.contains(gate)).collect();
            unit.admit_checks(actor, added).await?;
            edit::update(&unit.team, actor, work, expected, edit)
        });
        Ok(v1::UpdateWorkResponse { work: work.await? })
    }

    pub async fn depend_work(
        &self,
        credential: Credential,
        mut request: v1::DependWorkRequest,
    ) -> Result<v1::DependWorkResponse> {
        let Target { call, expected } = Target::new(credential, request.command.take(), &request)?;
        limits::at_most(
            "the request",
            request.add.len().max(request.remove.len()),
            limits::DEPENDENCIES,
            "dependencies",
        )?;
        let work = self.change_work(call, async |unit, actor, work| {
            let (add, remove) = futures::try_join!(unit.links(&request.add), unit.links(&request.remove))?;
            let reachable =
                store::work::reachable(&unit.tx, unit.team.id, add.iter().map(|link| link.id).collect())
                    .await?;
            edit::depend(&unit.team, actor, work, expected, Rewiring { add, remove, reachable })
        });
        Ok(v1::DependWorkResponse { work: work.await? })
    }

    pub async fn report_work(
        &self,
        credential: Credential,
        mut request: v1::ReportWorkRequest,
    ) -> Result<v1::ReportWorkResponse> {
        let Target { call, expected } = Target::new(credential, request.command.take(), &request)?;
        let kind = match request.kind() {
            v1::ReportKind::Progress => EventKind::WorkProgress,
            v1::ReportKind::Finding => EventKind::WorkFinding,
            v1::ReportKind::Failure => EventKind::WorkFailure,
            v1::ReportKind::Unspecified => return Err(parse::missing("kind")),
        };
        let body = limits::required_text("the body", "--body", request.body)?;
        let work = self.change_work(call, async |unit, actor, work| {
            work.check_version(expected)?;
            unit.record(&actor.name, kind, Some(work.into()), body);
            Ok(None)
        });
        Ok(v1::ReportWorkResponse { work: work.await? })
    }

    async fn apply(&self, Target { call, expected }: Target, verb: Verb) -> Result<Option<v1::Work>> {
        self.change_work(call, async |unit, actor, work| work::apply(&unit.team, actor, work, expected, verb))
            .await
    }

    pub(crate) async fn change_work(
        &self,
        call: Call,
        decide: impl AsyncFnOnce(&mut Unit, &Member, &Work) -> Result<Option<Change>>,
    ) -> Result<Option<v1::Work>> {
        let changed = self.command(call, nothing, async |unit, actor, ()| {
            let before = unit.work()?;
            // People may tidy the board between runs. An agent's part ends with its run.
            if actor.is_agent() {
                unit.team.require_open(unit.run)?;
            }
            let Some(change) = decide(unit, actor, &before).await? else {
                return Ok(view::work(&unit.team, before));
            };
            let work = unit.carry_out(actor.into(), &before, change).await?;
            Ok(view::work(&unit.team, work))
        });
        changed.await.map(Some)
    }
}

#[derive(Clone)]
pub(crate) struct Target {
    pub call: Call,
    pub expected: Option<Version>,
}

impl Target {
    /// `payload` is the request with its command taken out.
    pub fn new<M: Message + prost::Name>(
        credential: Credential,
        command: Option<v1::WorkCommand>,
        payload: &M,
    ) -> Result<Self> {
        let v1::WorkCommand { scope, work, expected_version, idempotency_key } = command.unwrap_or_default();
        let attempt =
            Attempt::new(&idempotency_key, payload)?.including(&expected_version.unwrap_or(0).to_be_bytes());
        let call = Call::new(credential, scope, About::Work(work.parse()?)).attempting(attempt);
        Ok(Self { call, expected: expected_version.map(Version) })
    }
}

fn required(reason: String) -> Result<String> {
    limits::required_text("the reason", "--reason", reason)
}

fn optional(reason: String) -> Result<String> {
    limits::text("the reason", reason)
}

impl Unit {
    async fn links(&self, texts: &[String]) -> Result<Vec<Link>> {
        let references = texts.iter().map(|text| text.parse()).collect::<Result<Vec<WorkRef>>>()?;
        let found = store::work::links(&self.tx, self.team.id, &references).await?;
        let link =
            |reference: WorkRef| found.iter().map(|(link, _)| *link).find(|link| reference.names(link));
        references.into_iter().map(|reference| link(reference).ok_or_else(|| reference.not_found())).collect()
    }
}
