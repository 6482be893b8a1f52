//! What a Work is waiting for, and who can move it on.

use harness_proto::{
    Gate,
    ids::{MembershipId, MessageHandle},
    report_form,
    text::{clip, one_line, some_of, span},
};

use super::{
    alert,
    delivery::Delivery,
    queue::outlook::{Place, Standing},
    team::{InTurn, Member, Team},
    turn::{Away, Situation},
    work::{
        ClaimMode, State, Status, Work,
        assessment::{GateStatus, Stage},
        draft::Existing,
        judging, suits,
    },
};

const MOST_DEPENDENCIES: usize = 10;

#[derive(Clone, Debug)]
pub struct Reason {
    /// It may quote a member.
    pub awaits: String,
    pub who: Vec<MembershipId>,
    pub next_step: String,
}

fn reason(awaits: impl Into<String>, who: Vec<MembershipId>, next_step: impl Into<String>) -> Reason {
    Reason { awaits: awaits.into(), who, next_step: next_step.into() }
}

/// `situation` is that of the open run, `needed` has the Work's dependencies with their owners, and `queue` its place.
pub fn explain(
    team: &Team,
    situation: Option<&Situation>,
    work: &Work,
    needed: &[Existing],
    queue: &[Place],
) -> Vec<Reason> {
    let handle = work.handle;
    let mut reasons: Vec<Reason> = Vec::new();
    match (&work.state, team.owner_of(work)) {
        (State::Done(_) | State::Cancelled(_), _) => return reasons,
        (State::Review(owner), _) => {
            let place = queue.iter().find(|place| place.work == handle);
            reasons.extend(place.map(|place| of_place(team, work, owner.id, place, queue.len())));
            reasons.extend(of_submission(team, work, owner.id));
        }
        (State::Blocked(_), _) if !work.is_ready() => {}
        (State::Blocked(owner), _) => reasons.push(reason(
            format!("It is blocked: {}", excerpt(&report_form::obstacle(&work.reason))),
            alert::judges(team, owner.id),
            format!("Remove the obstacle, then `harness work resume {handle} --reason R`."),
        )),
        _ if !work.is_ready() => {}
        (_, owner)
            if owner.is_none_or(|it| it.session().is_some() && it.turn != InTurn::About(handle))
                && let Some(gauge) = situation.and_then(|run| run.work_limit(work.usage)) =>
        {
            let next_step = "Cancel it, or raise the limit with `harness team-run budget`.";
            reasons.push(reason(format!("It has used {gauge}."), alert::people_in_charge(team), next_step))
        }
        (_, Some(owner)) => reasons.push(of_owner(team, situation, work, owner)),
        (_, None) => reasons.push(of_nobody(team, situation, work)),
    }
    for link in work.waits_for().take(MOST_DEPENDENCIES) {
        let owner = needed.iter().find(|(found, _)| found.id == link.id).and_then(|(_, owner)| *owner);
        let who = match (link.status, owner) {
            (Status::Open | Status::InProgress, Some(owner)) => vec![owner],
            _ => vec![team.host],
        };
        let next_step = match link.status {
            Status::Cancelled => format!("`harness work depend {handle} --remove {}`.", link.handle),
            _ => format!("`harness work why {}`.", link.handle),
        };
        reasons.push(reason(format!("It depends on {} ({}).", link.handle, link.status), who, next_step));
    }
    reasons.extend(of_run(team, situation));
    reasons
}

/// What keeps every managed member from having a turn.
pub fn of_run(team: &Team, situation: Option<&Situation>) -> Option<Reason> {
    let (people, node) = (alert::people_in_charge(team), &team.node_name);
    let (awaits, next_step): (&str, &str) = match situation {
        None => ("The Team has no open run.", "`harness team-run create --objective TEXT`."),
        Some(run) if run.paused => ("The run is paused.", "`harness team-run status` says why."),
        Some(run) if run.members.is_empty() && !run.node_is_busy => return None,
        Some(run) if !run.node_online => {
            (&format!("Node {node} is offline."), "On that machine, `harness up` or `harness node run`.")
        }
        Some(run) if run.draining => {
            (&format!("Node {node} is draining."), &format!("`harness node drain {node} --undo`."))
        }
        Some(run) if run.opening => ("The base is being brought in.", "Wait for its checks."),
        Some(_) => return None,
    };
    Some(reason(awaits, people, next_step))
}

fn of_place(team: &Team, work: &Work, author: MembershipId, place: &Place, length: usize) -> Reason {
    let (Place { number, standing, wait, .. }, handle) = (place, work.handle);
    let accepted = if work.assessment.stage == Stage::Landing { "accepted, and " } else { "" };
    let wait = wait.map(|wait| format!(" That should take about {}.", span(wait))).unwrap_or_default();
    let cause =
        work.assessment.wait.as_ref().map(|wait| format!(" {}", wait.describe(team))).unwrap_or_default();
    let next_step = match standing {
        Standing::Runner(name) => format!("Start `harness runner` with {name}'s ticket, if none is running."),
        Standing::Behind(first) => format!("`harness work why {first}`."),
        Standing::Red(_) => "`harness team-run status` names the Work that is to mend it.".to_owned(),
        _ => format!("`harness work show {handle} --wait`."),
    };
    let awaits = format!(
        "It is {accepted}number {number} of {length} in the queue, where it {standing}.{wait}{cause}"
    );
    let who = if standing.is_moving() { alert::judges(team, author) } else { alert::people_in_charge(team) };
    reason(awaits, who, next_step)
}

fn of_submission(team: &Team, work: &Work, author: MembershipId) -> Vec<Reason> {
    let (handle, assessment, node) = (work.handle, &work.assessment, &team.node_name);
    let (judges, people) = (|| alert::judges(team, author), || alert::people_in_charge(team));
    let wait = format!("`harness work show {handle} --wait`.");
    let gates = assessment.unclear().map(|verdict| {
        let rule = format!(
            "`harness work log {handle}`; then `work rerun`, `work request-changes` or `work waive`."
        );
        let (who, next_step) = match (verdict.status, &verdict.gate) {
            (GateStatus::Pending, gate @ Gate::Review(_)) => (
                judging::reviewers(team, author, gate),
                format!("`harness work review {handle} --approve`, or `--reject --reason R`."),
            ),
            (GateStatus::Pending, Gate::Ci(name)) => {
                (people(), format!("Start `harness runner` with {name}'s ticket, if none is running."))
            }
            (GateStatus::Pending, gate) if gate.is_check() => (judges(), wait.clone()),
            (GateStatus::Pending, _) => {
                (judges(), format!("Wait, or `harness work waive {handle} --gate G --reason R`."))
            }
            _ => (judges(), rule),
        };
        reason(format!("Its gate {}", excerpt(&verdict.line())), who, next_step)
    });
    let decide =
        format!("`harness work accept {handle}`, or `harness work request-changes {handle} --reason R`.");
    let changes = assessment.changed_tests();
    let stage = match (&assessment.trouble, assessment.stage, &assessment.pull_request) {
        (Some(trouble), ..) => {
            let next_step =
                format!("Put that right, then `harness work rerun {handle}`; or request changes.");
            reason(format!("It is held up: {}", excerpt(trouble)), judges(), next_step)
        }
        (_, Stage::Inspecting, _) => reason(format!("Node {node} has yet to inspect it."), people(), &wait),
        (_, Stage::Landing, Some(address)) => reason(
            format!("It is accepted, and waits for {}", excerpt(address)),
            people(),
            "Merge that on GitHub.",
        ),
        (_, Stage::Landing, None) => return Vec::new(),
        _ if assessment.wait.is_some() => return Vec::new(),
        (_, Stage::Judging, _) if assessment.unclear().next().is_some() => return gates.collect(),
        (_, Stage::Judging, _) if changes.is_empty() => {
            reason("It is waiting to be reviewed.", judges(), decide)
        }
        (_, Stage::Judging, _) => reason(
            format!(
                "It is waiting for a ruling on the tests that it changes: {}",
                excerpt(&some_of(changes, 10))
            ),
            judges(),
            format!(
                "Read `harness work log {handle}` and `harness work diff {handle}`. Then {decide} A file that is no \
                 test can be listed in harness.toml, as in `tests = [\"!PATH\"]`."
            ),
        ),
    };
    [stage].into_iter().chain(gates).collect()
}

fn of_nobody(team: &Team, situation: Option<&Situation>, work: &Work) -> Reason {
    let (assign, roles) =
        (format!("`harness work assign {} --owner NAME`.", work.handle), &work.terms.eligible_roles);
    let may_claim = |member: &&Member| suits(roles, member) && !(member.is_ci() && roles.is_empty());
    let eligible: Vec<MembershipId> = team.members.iter().filter(may_claim).map(|member| member.id).collect();
    let agents = situation
        .into_iter()
        .flat_map(|run| eligible.iter().filter_map(move |id| occupation(team, run, *id, work)));
    let agents: Vec<String> = agents.collect();
    let is_offered = |member: &&Member| member.turn == InTurn::About(work.handle);
    if work.terms.claim_mode == ClaimMode::Proposal {
        let awaits = format!("It is a proposal of {}'s, and no run waits for it.", work.creator.name);
        reason(awaits, vec![team.host], format!("Cancel it, or {assign}"))
    } else if work.terms.claim_mode == ClaimMode::HostAssign {
        reason("It is waiting to be assigned.", vec![team.host], assign)
    } else if eligible.is_empty() {
        let awaits = format!("No member has a role that may claim it ({}).", some_of(roles, 5));
        reason(awaits, vec![team.host], assign)
    } else if let Some(member) = team.members.iter().find(is_offered) {
        let next_step = "`harness team-run watch` shows what it is doing.";
        reason(format!("It is on offer to {}, who is in a turn.", member.name), vec![member.id], next_step)
    } else if situation.is_some_and(|run| run.closing) {
        past_the_time(team)
    } else if agents.is_empty() {
        reason("Nobody has claimed it.", eligible, format!("Claim it, or {assign}"))
    } else {
        reason(
            format!("No agent is free for it: {}.", some_of(agents, 8)),
            eligible,
            format!("Wait, claim it, or {assign}"),
        )
    }
}

/// Why a managed member has not been given `work`. `None` for anybody else, and if nothing of its own is in the way.
fn occupation(team: &Team, situation: &Situation, id: MembershipId, work: &Work) -> Option<String> {
    let (member, state) = (team.member(id)?, situation.members.get(&id)?);
    let waits = state.works.iter().find(|own| own.in_progress && situation.is_waiting(id, own.work.id));
    let what = match (member.working_on, member.turn) {
        _ if id == team.host && work.terms.eligible_roles.is_empty() => return None,
        _ if state.hold.is_some() => "is on hold".to_owned(),
        _ if state.away.is_some() => "is on a Node that is offline or draining".to_owned(),
        _ if member.leaving => "is leaving".to_owned(),
        (_, InTurn::No) if state.history.failing.is_some() => "has failed, or met a limit".to_owned(),
        _ if let Some(own) = waits => format!("is waiting, on {}", own.work.handle),
        (Some(other), _) | (_, InTurn::About(other)) => format!("is busy with {other}"),
        (_, InTurn::WithoutWork) => "is in a turn".to_owned(),
        _ if of_run(team, Some(situation)).is_some() => return None,
        _ => "has passed it over".to_owned(),
    };
    Some(format!("{} {what}", member.name))
}

fn past_the_time(team: &Team) -> Reason {
    let next_step = "`harness run --until TIME` moves that, and the next run takes up what is left.";
    reason("The run's time for new Work is over.", alert::people_in_charge(team), next_step)
}

/// What has been asked about it, by its owner or by Harness, and has had no answer.
fn of_question(team: &Team, situation: &Situation, work: &Work, owner: &Member) -> Option<Reason> {
    let name = &owner.name;
    if let Some(Delivery { to, seq, .. }) = situation.question_about(owner.id, work.id) {
        let (question, asked) = (MessageHandle(seq.0), team.name_of(*to));
        let next_step = format!("`harness member message reply --message-id {question} --body TEXT`.");
        return Some(reason(
            format!("{name} is waiting for {asked}'s answer to {question}."),
            vec![*to],
            next_step,
        ));
    }
    if situation.is_given_up(work.id) {
        let handle = work.handle;
        let next_step = format!(
            "If it is finished, `harness work submit {handle} --result-summary TEXT`. If not, `harness team-run resume`, \
             or `harness work rebind {handle} --owner NAME`."
        );
        let awaits = format!("{name} has used up its continuations without progress.");
        return Some(reason(awaits, alert::above(team, owner.id), next_step));
    }
    let wait = situation.linked_wait(owner.id, work.id)?;
    let next_step = format!("`harness request show {}`.", wait.request);
    Some(reason(
        format!("{name} is waiting: {}", excerpt(&wait.reason)),
        alert::above(team, owner.id),
        next_step,
    ))
}

fn of_owner(team: &Team, situation: Option<&Situation>, work: &Work, owner: &Member) -> Reason {
    let (name, handle, above) = (&owner.name, work.handle, alert::above(team, owner.id));
    let people = alert::people_in_charge(team);
    let nudge = format!(
        "`harness team-run send --to {name} --body TEXT`, or `harness work rebind {handle} --owner NAME`."
    );
    let question = situation.and_then(|run| of_question(team, run, work, owner));
    if work.status() == Status::Open && owner.turn != InTurn::About(handle) {
        let is_too_late =
            situation.is_some_and(|run| run.closing) && work.binding.is_none() && owner.session().is_some();
        if let Some(reason) = question.clone().or(is_too_late.then(|| past_the_time(team))) {
            return reason;
        }
    }
    if let Some(other) = owner.working_on.filter(|other| *other != handle) {
        let next_step = format!("`harness work why {other}`.");
        return reason(format!("{name} is busy with {other}."), vec![owner.id], next_step);
    }
    if owner.is_ci() {
        let next_step = format!("Start `harness runner` with {name}'s ticket, if none is running.");
        return reason(format!("A runner of {name} has yet to finish it."), people, next_step);
    }
    if owner.is_invited() {
        let next_step = format!("Pass its ticket on, or `harness work rebind {handle} --owner NAME`.");
        return reason(format!("{name} has not joined yet."), above, next_step);
    }
    let verb = if work.status() == Status::Open { "start" } else { "submit" };
    let its_move = reason(format!("{name} has yet to {verb} it."), vec![owner.id], nudge.clone());
    let Some((situation, state)) = situation.and_then(|run| Some((run, run.members.get(&owner.id)?))) else {
        return its_move;
    };
    let history = &state.history;
    let is_still = state.turn.map(|turn| turn.standing_still);
    if let Some((hold, session)) = state.hold.zip(owner.session()) {
        let (awaits, next_step) = hold.explain(name, session.id);
        reason(awaits, people, next_step + ".")
    } else if state.away == Some(Away::Offline) {
        let (node, absence) = (team.node_name_of(owner), span(team.bounds.absence));
        let next_step = format!("Start its daemon, or wait: after {absence}, the Work is given to another.");
        reason(format!("{name}'s Node, {node}, is offline."), people, next_step)
    } else if is_still == Some(true) && situation.questions(owner.id).next().is_none() {
        let next_step = format!("`harness team-run interrupt --member {name}`.");
        reason(format!("{name}'s turn has stalled."), above, next_step)
    } else if let Some(left) = history.parked_for(team.bounds).filter(|_| state.turn.is_none()) {
        let awaits = format!("{name} has met a rate or quota limit, and tries again in {}.", span(left));
        reason(awaits, people, "Wait, or try at once with `harness team-run resume`.")
    } else if is_still == Some(false) {
        let next_step = "`harness team-run watch` shows what it is doing.";
        reason(format!("{name} is in a turn."), vec![owner.id], next_step)
    } else if let Some(failing) = &history.failing {
        let next_step = "Put that right, then `harness team-run resume`.";
        reason(format!("{name}'s last turn failed: {}", excerpt(&failing.cause)), people, next_step)
    } else if let Some(question) = question {
        question
    } else if let Some(wait) = &history.wait {
        reason(format!("{name} is waiting: {}", excerpt(wait)), above, nudge)
    } else if history.held.is_some() {
        reason(format!("{name} was interrupted."), above, nudge)
    } else {
        its_move
    }
}

fn excerpt(text: &str) -> String {
    one_line(&clip(text, 300))
}
