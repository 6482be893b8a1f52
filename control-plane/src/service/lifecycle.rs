//! The commands on one Work, and how a change to it is stored.

use harness_proto::{Result, ids::Version, limits, v1};
use prost::Message;

use super::{
    Service,
    attempt::Attempt,
    command::{About, Call, nothing},
    parse,
    unit::Unit,
    view,
};
use crate::{
    domain::{
        alert,
        event::EventKind,
        team::Member,
        work::{
            self, Change, Link, Status, Verb, Work, WorkRef,
            edit::{self, Rewiring},
        },
    },
    identity::{Claim, Credential},
    store,
};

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
        accept_work(request: AcceptWorkRequest) -> AcceptWorkResponse =
            Verb::Accept { feedback: limits::text("the feedback", request.feedback)? };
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
        Ok(v1::SubmitWorkResponse {
            work: self.apply(target, Verb::Submit(parse::proposal(request, worktree)?)).await?,
        })
    }

    pub async fn update_work(
        &self,
        credential: Credential,
        mut request: v1::UpdateWorkRequest,
    ) -> Result<v1::UpdateWorkResponse> {
        let Target { call, expected } = Target::new(credential, request.command.take(), &request)?;
        let edit = parse::edit(request)?;
        let work = self.change_work(call, async |unit, actor, work| {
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

    async fn change_work(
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
            unit.save(actor, Some(&before), &change);
            if change.work.status().is_final() && !unit.finish(actor, &change.work).await? {
                unit.look_now().await?;
            }
            Ok(view::work(&unit.team, change.work))
        });
        changed.await.map(Some)
    }
}

struct Target {
    call: Call,
    expected: Option<Version>,
}

impl Target {
    /// `payload` is the request with its command taken out.
    fn new<M: Message + prost::Name>(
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
    /// Writes a change: its event, the Work, the deliveries and the interrupt. `before` is `None` for new Work.
    pub(super) fn save(&mut self, actor: &Member, before: Option<&Work>, change: &Change) {
        let (team, work) = (self.team.id, &change.work);
        let seq = self.record(&actor.name, change.event, Some(work.into()), &*change.detail);
        let tx = &mut self.tx;
        tx.write(if before.is_some() {
            store::work::save_state(work, seq)
        } else {
            store::work::insert(team, work, seq)
        });
        if before.is_some_and(|before| before.terms != work.terms) {
            tx.write(store::work::save_terms(work));
        }
        if before.map_or(&[][..], |before| &before.dependencies) != work.dependencies {
            tx.write(store::work::save_dependencies(team, work));
        }
        tx.write_all(change.settles.map(|state| store::delivery::settle(team, work.id, state)));
        if before.is_some_and(Work::is_stranded) && !work.is_stranded() {
            tx.write(store::delivery::resolve(team, &[alert::Kind::DependencyCancelled], Some(work.id.0)));
        }
        if before.is_some() && change.notices.iter().any(|notice| notice.kind.gives_work()) {
            tx.write(store::delivery::release_hold(team, work.id));
        }
        if matches!(change.event, EventKind::WorkUpdated | EventKind::WorkDependenciesChanged) {
            tx.write(store::delivery::resolve(team, &[alert::Kind::NoProgress], Some(work.id.0)));
        }
        let last_owner = before.and_then(Work::owner).and_then(|owner| self.team.member(owner.id));
        let let_go = last_owner.filter(|owner| owner.session().is_some() && work.owner().is_none());
        tx.write_all(let_go.map(|owner| store::work::decline(work.id, owner.id)));
        if work.status() == Status::InProgress && work.is_owned_by(actor) && actor.session().is_some() {
            tx.write(store::usage::charge_to(team, actor.id, work.id));
        }
        if let Some(owner) = change.interrupts {
            // Any turn of its owner is about Work in progress. Otherwise, only a turn that was started for it is.
            let started = before.is_some_and(|before| before.status() == Status::InProgress);
            tx.write(store::turn::interrupt(team, Some(owner), (!started).then_some(work.id)));
        }
        for notice in &change.notices {
            self.post(notice.letter(seq, actor, work));
        }
        if let Some(alert) = alert::of_change(&self.team, actor, change) {
            self.alert(&alert);
        }
    }

    /// Counts final Work, and records what it means for the Work that depends on it. True if any other is left.
    async fn finish(&mut self, actor: &Member, work: &Work) -> Result<bool> {
        self.tx.write(store::run::count_finished(work.run, work.status()));
        let (dependents, any_left) = futures::try_join!(
            store::work::dependents(&self.tx, self.team.id, work.id),
            store::work::any_unfinished(&self.tx, self.team.id, work.id),
        )?;
        for (dependent, otherwise_ready) in dependents {
            let kind = match work.status() {
                Status::Cancelled => EventKind::WorkDependencyCancelled,
                _ if otherwise_ready => EventKind::WorkReady,
                _ => continue,
            };
            let seq = self.record(
                &actor.name,
                kind,
                Some(dependent),
                format!("{} is {}", work.handle, work.status()),
            );
            self.tx.write(store::work::touch(dependent.id, seq));
            if kind == EventKind::WorkDependencyCancelled {
                self.alert(&alert::dependency_cancelled(&self.team, actor, dependent, work.link()));
            }
        }
        Ok(any_left)
    }

    async fn links(&self, texts: &[String]) -> Result<Vec<Link>> {
        let references = texts.iter().map(|text| text.parse()).collect::<Result<Vec<WorkRef>>>()?;
        let found = store::work::links(&self.tx, self.team.id, &references).await?;
        let link =
            |reference: WorkRef| found.iter().map(|(link, _)| *link).find(|link| reference.names(link));
        references.into_iter().map(|reference| link(reference).ok_or_else(|| reference.not_found())).collect()
    }
}
