//! Turns requests into the rules' own types, refusing what is malformed or past a limit.

use std::time::Duration;

use harness_proto::{Code, Error, Gate, Name, Result, identity::sha256, limits, text::clip, v1};
use prost::Message;
use prost_types::Timestamp;
use tokio::time::Instant;

use crate::domain::{
    budget::{Budget, MICRODOLLARS},
    ceiling::Update,
    control, delivery,
    fallback::Fallback,
    insight,
    message::{self, Content, Urgency},
    node::{self, Landing, Offer, Project, Provider},
    paths::OwnedPath,
    request,
    roster::Spec,
    run,
    team::{self, Driver},
    work::{
        self, Source, Submission, Terms, assessment,
        candidate::{Finding, Proposal},
        draft::{Draft, locate},
        edit::Edit,
        import,
    },
};

/// An enum of the rules and its counterpart in the API: `From` the one to the other, and if it is named, a function back.
macro_rules! wire_enums {
    ($($own:ty = $wire:ident $variants:tt $(by $parse:ident)?;)+) => {$(
        wire_enums!(@from $own, $wire $variants);
        $(wire_enums!(@parse $parse, $own, $wire $variants);)?
    )+};
    (@from $own:ty, $wire:ident { $($variant:ident),+ }) => {
        impl From<$own> for v1::$wire {
            fn from(value: $own) -> Self {
                match value { $(<$own>::$variant => Self::$variant),+ }
            }
        }
    };
    (@parse $parse:ident, $own:ty, $wire:ident { $($variant:ident),+ }) => {
        /// `None` if unspecified.
        pub fn $parse(number: i32) -> Result<Option<$own>> {
            match v1::$wire::try_from(number).map_err(|_| unknown_value(stringify!($wire), number))? {
                v1::$wire::Unspecified => Ok(None),
                $(v1::$wire::$variant => Ok(Some(<$own>::$variant)),)+
                #[allow(unreachable_patterns, reason = "some have values that are only ever shown")]
                _ => Err(unknown_value(stringify!($wire), number)),
            }
        }
    };
}

wire_enums! {
    team::Permission = Permission { ReadOnly, WorkspaceWrite, FullAccess } by permission;
    Driver = Driver { HostDriven, ProviderDriven, UserDriven } by driver;
    team::Kind = MemberKind { Person, Managed, External, Ci };
    run::Status = RunStatus { Running, Paused, Completed, Cancelled };
    work::Priority = Priority { Low, Normal, High, Urgent } by priority;
    work::ClaimMode = ClaimMode { TeamClaim, HostAssign, Proposal } by claim_mode;
    work::Status = WorkStatus { Open, InProgress, Blocked, Review, Done, Cancelled } by status;
    import::Outcome = ImportOutcome { Created, Updated, Unchanged, Skipped };
    assessment::Stage = Stage { Inspecting, Judging, Landing };
    assessment::GateStatus = GateStatus { Pending, Passed, Failed, Waived, Error } by gate_status;
    message::Kind = MessageKind {
        Note, Question, Answer, Progress, Blocker, Handoff, ReviewRequest, ReviewResult, Control, Broadcast
    } by message_kind;
    Urgency = Urgency { Low, Normal, High } by urgency;
    message::DesiredResponse = DesiredResponse { Action, Context, Review } by desired_response;
    delivery::State = DeliveryState { Queued, Delivered, Acknowledged, Expired, Uncertain, Failed };
    node::Capability = Capability { Resume, Steer, Questions, Attach, Goals, Tokens, Cost } by capability;
    Landing = Landing { Branch, Pr } by landing;
    control::Kind = ControlKind { Steer, Interrupt, Close, Reopen, Retire, Stop, Answer } by control_kind;
    control::State = ControlState { Pending, Applied, NotApplied, RecoveryRequired } by control_state;
    request::Kind = RequestKind { Question, Authorization, Delegation } by request_kind;
    request::Status = RequestStatus { Requested, Accepted, InProgress, Blocked, Completed, Declined, Cancelled } by request_status;
    request::Answer = ResponseKind { Act, Defer, Context } by answer;
    insight::Status = InsightStatus { Current, Proposed, Superseded, Rejected } by insight_status;
    insight::Basis = Basis { Observation, Inference } by basis;
    insight::Confidence = Confidence { Low, Medium, High } by confidence;
    insight::EvidenceKind = EvidenceKind { Artifact, External, Record } by evidence_kind;
}

/// The values of a list of enums, less those that are unspecified.
pub fn each<T>(numbers: Vec<i32>, parse: fn(i32) -> Result<Option<T>>) -> Result<Vec<T>> {
    numbers.into_iter().filter_map(|number| parse(number).transpose()).collect()
}

pub fn unknown_value(kind: &str, number: i32) -> Error {
    Code::InvalidArgument
        .because(format!("{number} is not a {kind}"), "Use one of the values in the protobuf files.")
}

pub fn missing(field: &str) -> Error {
    Code::InvalidArgument.because(format!("the request has no {field}"), "Fill it in.")
}

/// A page's size, from a caller's `limit`.
pub fn limit(asked: u32) -> i64 {
    let most = limits::PAGE_ROWS as i64;
    if asked == 0 { most } else { most.min(asked.into()) }
}

/// When a call that waits for news must answer.
pub fn deadline(wait_ms: u32) -> Instant {
    Instant::now() + Duration::from_millis(wait_ms.min(limits::WAIT_MS).into())
}

pub fn budget(budget: Option<v1::Budget>) -> Result<Budget> {
    let v1::Budget { usd, tokens, turns, work_usd, work_turns } = budget.unwrap_or_default();
    let [microdollars, work_microdollars] = [usd, work_usd]
        .map(|usd| usd.map(|usd| if usd.is_finite() { (usd * MICRODOLLARS).round() as i64 } else { 0 }));
    let given = [
        ("dollars", microdollars),
        ("tokens", tokens),
        ("turns", turns),
        ("dollars for each Work", work_microdollars),
        ("turns for each Work", work_turns),
    ];
    match given.iter().find(|(_, limit)| limit.is_some_and(|limit| limit <= 0)) {
        None => Ok(Budget { turns, tokens, microdollars, work_turns, work_microdollars }),
        Some((unit, _)) => Err(Code::InvalidArgument.because(
            format!("the budget in {unit} is not a number above zero"),
            "Give one that is, or leave it out for no limit. `harness team-run pause` stops all spending.",
        )),
    }
}

/// Takes the texts out of `request`.
pub fn content(request: &mut v1::SendMessageRequest) -> Result<Content> {
    Ok(Content {
        body: limits::required_text("the body", "--body", std::mem::take(&mut request.body))?,
        urgency: urgency(request.urgency)?.unwrap_or(Urgency::Normal),
        desired_response: desired_response(request.desired_response)?,
        response_required: request.response_required,
        options: limits::list("the list of options", std::mem::take(&mut request.options))?,
        recommended: non_empty(std::mem::take(&mut request.recommended)),
    })
}

/// A provider's output can hold anything, and a daemon's report must never be refused for it.
pub fn storable(text: &str, most_bytes: usize) -> String {
    clip(text, most_bytes).replace('\0', "\u{fffd}")
}

pub fn non_empty(text: String) -> Option<String> {
    (!text.is_empty()).then_some(text)
}

pub fn objective(text: String) -> Result<String> {
    limits::required_text("the objective", "--objective", text)
}

pub fn specs(specs: Vec<v1::MemberSpec>) -> Result<Vec<Spec>> {
    limits::at_most("the Team", specs.len(), limits::TEAM_MEMBERS, "members")?;
    specs.into_iter().map(spec).collect()
}

pub fn spec(spec: v1::MemberSpec) -> Result<Spec> {
    Ok(Spec {
        name: Name::parse("member name", &spec.name)?,
        role: Name::parse("role", &spec.role)?,
        provider: Name::parse("provider name", &spec.provider)?,
        model: model(spec.model.unwrap_or_default())?,
        fallbacks: fallbacks(spec.fallbacks)?,
        pool_size: (spec.pool_size > 0).then(|| pool_size(spec.pool_size)).transpose()?,
        driver: Driver::HostDriven,
        owned_paths: OwnedPath::parse_new(spec.owned_paths)?,
    })
}

pub fn pool_size(size: u32) -> Result<usize> {
    limits::at_most("the pool", size as usize, limits::TEAM_MEMBERS, "members").map(|()| size as usize)
}

fn model(name: String) -> Result<Option<String>> {
    limits::sized("the model", name, limits::MODEL_BYTES).map(non_empty)
}

fn fallbacks(texts: Vec<String>) -> Result<Vec<Fallback>> {
    limits::at_most("the member", texts.len(), limits::FALLBACKS, "fallbacks")?;
    texts.iter().map(|text| text.parse()).collect()
}

pub fn member_update(request: v1::UpdateMemberRequest) -> Result<Update> {
    let update = Update {
        permission: permission(request.permission)?,
        provider: request.provider.map(|name| Name::parse("provider name", &name)).transpose()?,
        model: request.model.map(model).transpose()?,
        fallbacks: request.fallbacks.map(|list| fallbacks(list.values)).transpose()?,
    };
    Some(update)
        .filter(|it| *it != Update::default())
        .ok_or_else(|| missing("permission, provider, model or fallbacks"))
}

pub fn offer(offer: Option<v1::Offer>) -> Result<Offer> {
    let v1::Offer { providers, projects, checks_at_once } = offer.unwrap_or_default();
    limits::at_most("the offer", providers.len() + projects.len(), 1000, "providers and projects")?;
    let providers = providers.into_iter().map(|provider| {
        let v1::Provider { name, kind, permissions, capabilities, priced_models } = provider;
        Ok(Provider {
            name: Name::parse("provider name", &name)?,
            kind: limits::sized("a provider's kind", kind, limits::NAME_CHARS)?,
            // A newer daemon may know ceilings and capabilities that this control plane does not.
            permissions: permissions.into_iter().filter_map(|number| permission(number).ok()?).collect(),
            capabilities: capabilities.into_iter().filter_map(|number| capability(number).ok()?).collect(),
            priced_models: priced_models.iter().take(1000).map(|model| storable(model, 256)).collect(),
        })
    });
    let entry = |what: &str, text: String| limits::sized(what, text, limits::ENTRY_BYTES);
    let projects = projects.into_iter().map(|project| {
        Ok(Project {
            id: project.id.parse()?,
            name: Name::parse("project name", &project.name)?,
            path: entry("a project's path", project.path)?,
            base: project.base.map(|base| entry("a project's base", base)).transpose()?,
            landing: landing(project.landing)?.unwrap_or(Landing::Branch),
        })
    });
    Ok(Offer {
        providers: providers.collect::<Result<_>>()?,
        projects: projects.collect::<Result<_>>()?,
        checks_at_once: checks_at_once.clamp(1, 1024).into(),
    })
}

pub fn plan(works: Vec<v1::WorkDraft>) -> Result<Vec<Draft>> {
    let size = works.len();
    limits::at_most("the plan", size, limits::IMPORT_WORKS, "Works")?;
    // Sources are not the user's own text.
    let bytes = works.iter().map(|work| work.encoded_len() - work.source.len() - work.source_version.len());
    limits::at_most("the plan", bytes.sum(), limits::IMPORT_BYTES, "bytes")?;
    let numbered = works.into_iter().enumerate().map(|(index, work)| {
        let key = work.key.clone();
        draft(work).map_err(|error| locate(error, index, &key, size))
    });
    numbered.collect()
}

pub fn draft(draft: v1::WorkDraft) -> Result<Draft> {
    limits::at_most("the Work", draft.depends_on.len(), limits::DEPENDENCIES, "dependencies")?;
    let source = non_empty(limits::sized("the source", draft.source, 2 * limits::ENTRY_BYTES)?);
    Ok(Draft {
        source: source.map(|name| Source { name, digest: sha256(draft.source_version.as_bytes()).into() }),
        again: draft.again,
        key: limits::sized("the key", draft.key, 256)?,
        terms: Terms {
            context: limits::text("the context", draft.context)?,
            completion_criteria: criteria(draft.completion_criteria)?,
            priority: priority(draft.priority)?.unwrap_or_default(),
            claim_mode: claim_mode(draft.claim_mode)?.unwrap_or_default(),
            eligible_roles: roles(draft.eligible_roles)?,
            paths: OwnedPath::parse_new(draft.paths)?,
            gates: [gates(draft.gates)?, checks(draft.checks)?].concat(),
            needs_acceptance: draft.needs_acceptance,
            ..Terms::titled(limits::title(draft.title)?)
        },
        accept_when_green: draft.accept_when_green,
        plan_first: draft.plan_first,
        owner: non_empty(draft.owner),
        parent: non_empty(draft.parent),
        depends_on: draft.depends_on,
    })
}

pub fn edit(request: v1::UpdateWorkRequest) -> Result<Edit> {
    Ok(Edit {
        title: request.title.map(limits::title).transpose()?,
        context: request.context.map(|context| limits::text("the context", context)).transpose()?,
        completion_criteria: request.completion_criteria.map(criteria).transpose()?,
        priority: priority(request.priority)?,
        claim_mode: claim_mode(request.claim_mode)?,
        eligible_roles: request.eligible_roles.map(|list| roles(list.values)).transpose()?,
        paths: request.paths.map(|list| OwnedPath::parse_new(list.values)).transpose()?,
        gates: request.gates.map(|list| gates(list.values)).transpose()?,
        checks: request.checks.map(|list| checks(list.values)).transpose()?,
        accept_when_green: request.accept_when_green,
        plan_first: request.plan_first,
    })
}

pub fn proposal(request: v1::SubmitWorkRequest, worktree: Option<v1::WorktreeFinding>) -> Result<Proposal> {
    let revision = limits::sized("the candidate revision", request.candidate_revision, 256)?;
    let submission = Submission {
        summary: limits::required_text("the result summary", "--result-summary", request.result_summary)?,
        candidate: non_empty(revision),
        artifact_refs: limits::list("the list of artifact refs", request.artifact_refs)?,
        check_refs: limits::list("the list of check refs", request.check_refs)?,
        ..Submission::default()
    };
    Ok(Proposal { submission, worktree: worktree.map(finding) })
}

pub fn finding(found: v1::WorktreeFinding) -> Finding {
    Finding {
        on_work: found.work_id.parse().ok(),
        commit: non_empty(found.commit),
        dirty_files: found.dirty_files,
    }
}

pub fn settings(settings: Option<v1::RunSettings>) -> Result<run::Settings> {
    let v1::RunSettings { accept_when_green, unattended, until } = settings.unwrap_or_default();
    let is_sane = |time: &Timestamp| (0..1 << 36).contains(&time.seconds);
    let until = until.map(|time| {
        Some(time).filter(is_sane).and_then(|it| it.try_into().ok()).ok_or_else(|| missing("valid time"))
    });
    Ok(run::Settings { accept_when_green, unattended, until: until.transpose()? })
}

fn gates(names: Vec<String>) -> Result<Vec<Gate>> {
    limits::list("the list of gates", names)?.iter().map(|name| Gate::parse_wanted(name)).collect()
}

pub fn checks(commands: Vec<String>) -> Result<Vec<Gate>> {
    limits::at_most("the list of checks", commands.len(), limits::GATES, "entries")?;
    commands.iter().map(|command| Gate::inline(command)).collect()
}

fn criteria(text: String) -> Result<String> {
    limits::text("the text of the completion criteria", text)
}

fn roles(roles: Vec<String>) -> Result<Vec<Name>> {
    limits::list("the list of roles", roles)?.iter().map(|role| Name::parse("role", role)).collect()
}
