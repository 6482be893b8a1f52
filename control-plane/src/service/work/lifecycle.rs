//! The commands on one Work.

use std::time::Duration;

use harness_proto::{Code, Gate, Result, ids::Version, limits, v1};
use tokio::time::Instant;

use crate::{
    convert::{parse, view},
    domain::{
        event::EventKind,
        team::{InTurn, Member},
        work::{
            self, Change, Verb, Work, WorkRef, WorkSummary,
            assessment::Stage,
            edit::{self, DependencyEdit},
            judging,
        },
    },
    identity::Claim,
    service::{
        call::{About, Call, TeamTx},
        nodes::queries::require_checks,
    },
    store::{self, read_if},
};

/// How long an acceptance waits for the inspection of a candidate that has only just been submitted.
const INSPECTION_PATIENCE: Duration = Duration::from_secs(20);

/// A lifecycle RPC, given the [`Verb`] that its request stands for.
macro_rules! verbs {
    ($($rpc:ident($request:ident: $Request:ident) -> $Response:ident = $verb:expr;)+) => {$(
        pub async fn $rpc(call: Call, $request: v1::$Request) -> Result<v1::$Response> {
            Ok(v1::$Response { work: apply(&call, $verb).await? })
        }
    )+};
}

verbs! {
    assign_work(request: AssignWorkRequest) -> AssignWorkResponse = Verb::Assign { owner: request.owner };
    claim_work(_request: ClaimWorkRequest) -> ClaimWorkResponse = Verb::Claim;
    start_work(_request: StartWorkRequest) -> StartWorkResponse = Verb::Start;
    resume_work(request: ResumeWorkRequest) -> ResumeWorkResponse = Verb::Resume { reason: optional(request.reason)? };
    request_changes(request: RequestChangesRequest) -> RequestChangesResponse =
        Verb::RequestChanges { reason: required(request.reason)? };
    release_work(request: ReleaseWorkRequest) -> ReleaseWorkResponse = Verb::Release { reason: optional(request.reason)? };
    rebind_work(request: RebindWorkRequest) -> RebindWorkResponse = Verb::Rebind { owner: request.owner };
    cancel_work(request: CancelWorkRequest) -> CancelWorkResponse = Verb::Cancel { reason: optional(request.reason)? };
}

pub async fn block_work(call: Call, request: v1::BlockWorkRequest) -> Result<v1::BlockWorkResponse> {
    let reason = required(request.reason)?;
    limits::at_most("the request", request.depends_on.len(), limits::DEPENDENCIES, "dependencies")?;
    let blocked = call.command(async |tx, actor: &Member| {
        let (actor, work, expected) = tx.acting_on(actor, call.expected, true).await?;
        let work = tx.block(&actor, &work, expected, reason, &request.depends_on).await?;
        Ok(view::work(&tx.team, work))
    });
    Ok(v1::BlockWorkResponse { work: Some(blocked.await?) })
}

pub async fn submit_work(call: Call, mut request: v1::SubmitWorkRequest) -> Result<v1::SubmitWorkResponse> {
    let worktree = request.worktree.take().filter(|_| matches!(call.credential.claim, Claim::Session(..)));
    let may_have_no_commit = worktree.is_none() && request.candidate_revision.is_empty();
    let mut work = apply(&call, Verb::Submit(parse::proposal(request, worktree)?)).await?;
    if let Some(work) = work.as_mut().filter(|it| may_have_no_commit && it.stage() == v1::Stage::Inspecting) {
        *work = once_inspected(&call.about(About::Work(work.id.parse()?))).await?;
    }
    Ok(v1::SubmitWorkResponse { work })
}

/// The Work, when its Node has looked at its candidate, or is not about to.
async fn once_inspected(call: &Call) -> Result<v1::Work> {
    call.watch(Instant::now() + INSPECTION_PATIENCE, async |mut tx| {
        let work = tx.work()?;
        let is_due = work.assessment.stage == Stage::Inspecting && work.assessment.trouble.is_none();
        Ok((!(is_due && tx.node().await?.online), view::work(&tx.team, work)))
    })
    .await
}

pub async fn accept_work(call: Call, request: v1::AcceptWorkRequest) -> Result<v1::AcceptWorkResponse> {
    let verb = Verb::Accept { feedback: limits::text("the feedback", request.feedback)? };
    let guard = if request.only_if_green { judging::require_green } else { |_: &Work| Ok(()) };
    match apply_if(&call, verb.clone(), guard).await {
        Err(refusal) if refusal.code == Code::GateNotPassed => {}
        outcome => return Ok(v1::AcceptWorkResponse { work: outcome? }),
    }
    once_inspected(&call).await?;
    Ok(v1::AcceptWorkResponse { work: apply_if(&call, verb, guard).await? })
}

pub async fn update_work(call: Call, request: v1::UpdateWorkRequest) -> Result<v1::UpdateWorkResponse> {
    require_checks(&call, request.gates.iter().flat_map(|gates| &gates.values)).await?;
    let edit = parse::edit(request)?;
    let work = change_work(&call, async |tx, actor, work, expected| {
        let asked = edit.gates.iter().chain(&edit.checks).flatten();
        let added: Vec<&Gate> = asked.filter(|gate| !work.terms.gates.contains(gate)).collect();
        tx.admit_checks(actor, added).await?;
        edit::update(&tx.team, actor, work, expected, edit)
    });
    Ok(v1::UpdateWorkResponse { work: work.await? })
}

pub async fn depend_work(call: Call, request: v1::DependWorkRequest) -> Result<v1::DependWorkResponse> {
    let most = request.add.len().max(request.remove.len());
    limits::at_most("the request", most, limits::DEPENDENCIES, "dependencies")?;
    let work = change_work(&call, async |tx, actor, work, expected| {
        let edit = tx.dependency_edit(&request.add, &request.remove).await?;
        edit::depend(&tx.team, actor, work, expected, edit)
    });
    Ok(v1::DependWorkResponse { work: work.await? })
}

pub async fn report_work(call: Call, request: v1::ReportWorkRequest) -> Result<v1::ReportWorkResponse> {
    let kind = match request.kind() {
        v1::ReportKind::Progress => EventKind::WorkProgress,
        v1::ReportKind::Finding => EventKind::WorkFinding,
        v1::ReportKind::Failure => EventKind::WorkFailure,
        v1::ReportKind::Unspecified => return Err(parse::missing("kind")),
    };
    let body = limits::required_text("the body", "--body", request.body)?;
    let work = change_work(&call, async |tx, actor, work, expected| {
        work.check_version(expected)?;
        tx.record(&actor.name, kind, Some(work.into()), body);
        Ok(None)
    });
    Ok(v1::ReportWorkResponse { work: work.await? })
}

async fn apply(call: &Call, verb: Verb) -> Result<Option<v1::Work>> {
    apply_if(call, verb, |_| Ok(())).await
}

/// `guard` has the last word on a change that the rules allow.
async fn apply_if(call: &Call, verb: Verb, guard: fn(&Work) -> Result<()>) -> Result<Option<v1::Work>> {
    let changed = call.command(async |tx, actor: &Member| {
        let (actor, mut work, expected) =
            tx.acting_on(actor, call.expected, matches!(verb, Verb::Submit(_))).await?;
        if let Some(change) = work::apply(&tx.team, &actor, &work, expected, verb)? {
            guard(&work)?;
            work = tx.carry_out((&actor).into(), &work, change).await?;
        }
        Ok(view::work(&tx.team, work))
    });
    changed.await.map(Some)
}

pub async fn change_work(
    call: &Call,
    decide: impl AsyncFnOnce(&mut TeamTx, &Member, &Work, Option<Version>) -> Result<Option<Change>>,
) -> Result<Option<v1::Work>> {
    let changed = call.command(async |tx, actor: &Member| {
        let (actor, mut work, expected) = tx.acting_on(actor, call.expected, false).await?;
        if let Some(change) = decide(tx, &actor, &work, expected.filter(|_| call.expected.is_some())).await? {
            work = tx.carry_out((&actor).into(), &work, change).await?;
        }
        Ok(view::work(&tx.team, work))
    });
    changed.await.map(Some)
}

fn required(reason: String) -> Result<String> {
    limits::required_text("the reason", "--reason", reason)
}

fn optional(reason: String) -> Result<String> {
    limits::text("the reason", reason)
}

impl TeamTx {
    /// The actor, the call's Work, and the version that the actor means. In its turn's own Work, a managed member need
    /// not keep count of its own acts, and if the command `needs_start`, need not have started.
    pub(crate) async fn acting_on(
        &mut self,
        actor: &Member,
        given: Option<Version>,
        needs_start: bool,
    ) -> Result<(Member, Work, Option<Version>)> {
        let mut work = self.work()?;
        // People may tidy the board between runs. An agent's part ends with its run.
        if actor.is_agent() {
            self.team.require_open(self.run)?;
        }
        let turn = read_if(
            actor.turn == InTurn::About(work.handle),
            store::turn::of_member(&self.db, self.team.id, actor.id),
        );
        let Some(mut turn) = turn.await? else { return Ok((actor.clone(), work, given)) };
        if given == Some(work.version) && turn.seen != given {
            turn.seen = given;
            self.db.write(store::turn::set_seen(self.team.id, actor.id, given));
        }
        let prompted = turn.work.filter(|it| it.id == work.id).map(|it| it.version);
        let has_seen = given.is_none() || (prompted.or(turn.seen) <= given && given <= turn.seen);
        if needs_start && has_seen {
            work = self.take_up(&mut turn, work).await?;
        }
        let actor = self.team.member(actor.id).unwrap_or(actor).clone();
        Ok((actor, work, if has_seen { turn.seen } else { given }))
    }

    /// With `on`, it resumes by itself once that Work is done.
    pub(crate) async fn block(
        &mut self,
        actor: &Member,
        work: &Work,
        expected: Option<Version>,
        reason: String,
        on: &[String],
    ) -> Result<Work> {
        let Some(mut change) = work::apply(&self.team, actor, work, expected, Verb::Block { reason })? else {
            return Ok(work.clone());
        };
        if !on.is_empty() {
            change.work = edit::with_dependencies(&change.work, self.dependency_edit(on, &[]).await?)?;
        }
        // What it names may have landed during its turn.
        if change.work.dependencies != work.dependencies && change.work.is_ready() {
            self.save(actor.into(), Some(work), &change);
            return self.unblock(change.work).await;
        }
        self.carry_out(actor.into(), work, change).await
    }

    async fn dependency_edit(&self, add: &[String], remove: &[String]) -> Result<DependencyEdit> {
        let (add, remove) = futures::try_join!(self.summaries(add), self.summaries(remove))?;
        let reachable =
            store::work::reachable(&self.db, self.team.id, add.iter().map(|link| link.id).collect()).await?;
        Ok(DependencyEdit { add, remove, reachable })
    }

    pub(crate) async fn summaries(&self, texts: &[String]) -> Result<Vec<WorkSummary>> {
        let references = texts.iter().map(|text| text.parse()).collect::<Result<Vec<WorkRef>>>()?;
        let found = store::work::summaries(&self.db, self.team.id, &references).await?;
        let link =
            |reference: WorkRef| found.iter().map(|(link, _)| *link).find(|link| reference.names(link));
        references.into_iter().map(|reference| link(reference).ok_or_else(|| reference.not_found())).collect()
    }
}
