//! What a reader can do to what a view shows, found by asking the rules and storing nothing.

use harness_proto::{Result, v1};

use crate::{
    domain::{
        integration,
        node::{Capability, Node},
        team::Member,
        work::{
            self, Status, Submission, Verb, Work,
            assessment::Stage,
            candidate::Proposal,
            judging::{self, Ruling},
            reverting,
        },
    },
    service::call::{TeamTx, not_a_member},
};

pub fn action(name: &str, target: &str, outcome: Result<()>) -> v1::Action {
    let refusal = outcome.err().map(|error| error.message);
    v1::Action { name: name.to_owned(), target: target.to_owned(), refusal }
}

impl TeamTx {
    /// An administrator reads a Team without being able to act in it.
    fn actor<'a>(&self, reader: Option<&'a Member>) -> Result<&'a Member> {
        self.team.require_active().and(reader.ok_or_else(not_a_member))
    }

    pub(crate) fn team_actions(&self, reader: Option<&Member>) -> Vec<v1::Action> {
        let as_host = |act: &str| self.team.require_host(self.actor(reader)?, act);
        let mut actions = vec![action("roster", "", as_host("change the roster"))];
        actions.extend((!self.team.run_is_open).then(|| action("create_run", "", as_host("open a run"))));
        actions
    }

    pub(crate) fn run_actions(&self, reader: Option<&Member>, run: &v1::Run, node: &Node) -> Vec<v1::Action> {
        if !matches!(run.status(), v1::RunStatus::Running | v1::RunStatus::Paused) {
            return Vec::new();
        }
        let as_member = || self.actor(reader).map(drop);
        let as_host = |act: &str| self.team.require_host(self.actor(reader)?, act);
        let v1::WorkCounts { open, in_progress, blocked, review, done, cancelled } =
            run.works.unwrap_or_default();
        let mut actions = vec![
            action("create_work", "", as_member()),
            action("send", "", as_member()),
            action("budget", "", as_host("change a budget")),
            action("cancel_run", "", as_host("cancel a run")),
        ];
        actions.push(match run.pause_reason {
            Some(_) => action("resume_run", "", as_host("resume a run")),
            None => action("pause", "", as_host("pause a run")),
        });
        if open + in_progress + blocked + review == 0 && done + cancelled > 0 {
            actions.push(action("complete", "", as_host("complete a run")));
        }

        for line in run.members.iter().filter(|line| line.in_turn) {
            let Some(session) = self.team.named(&line.name).ok().and_then(Member::session) else { continue };
            let steer = as_host("steer a member")
                .and_then(|()| node.require_capability(&session.provider, Capability::Steer, ""));
            actions.push(action("steer", &line.name, steer));
            actions.push(action("interrupt", &line.name, as_host("interrupt a member")));
        }
        actions
    }

    pub(crate) fn work_actions(&self, reader: Option<&Member>, work: &Work) -> Vec<v1::Action> {
        let (team, seen, why) = (&self.team, Some(work.version), || "?".to_owned());
        let can = |verb: Verb| work::apply(team, self.actor(reader)?, work, seen, verb).map(drop);
        let can_rule =
            |ruling: Ruling| judging::rule(team, self.actor(reader)?, work, seen, ruling).map(drop);
        let someone = || reader.map(|reader| reader.name.to_string()).unwrap_or_default();

        let mut actions: Vec<v1::Action> = Vec::new();
        let as_host = |act: &str| team.require_host(self.actor(reader)?, act);
        // These are shown only to those who can take them.
        let mut offer = |name: &str, target: &str, outcome: Result<()>| {
            actions.extend(outcome.is_ok().then(|| action(name, target, outcome)));
        };
        let is_own = reader.is_some_and(|reader| work.is_owned_by(reader));
        let submission = Submission { summary: why(), ..Submission::default() };
        match work.status() {
            Status::Open if is_own => offer("start", "", can(Verb::Start)),
            Status::Open => offer("claim", "", can(Verb::Claim)),
            Status::InProgress => {
                offer("submit", "", can(Verb::Submit(Proposal { submission, worktree: None })));
                offer("block", "", can(Verb::Block { reason: why() }));
                offer("release", "", can(Verb::Release { reason: why() }));
            }
            _ if !reverting::stands(work) && work.reverts.is_empty() => {
                offer("retry", "", as_host("retry Work"))
            }
            Status::Done
                if integration::require_branch(team).is_ok() && reverting::landed(work, &[]).is_ok() =>
            {
                offer(
                    "revert",
                    "",
                    self.actor(reader).and_then(|it| integration::require_person(team, it, "revert Work")),
                );
            }
            _ => {}
        }
        for needed in
            work.dependencies.iter().filter(|it| it.status == Status::Cancelled && !work.status().is_final())
        {
            offer("depend", &needed.handle.to_string(), as_host("change dependencies"));
        }
        match work.status() {
            Status::Done | Status::Cancelled => return actions,
            Status::Open => actions.push(action("assign", "", can(Verb::Assign { owner: someone() }))),
            Status::InProgress => actions.push(action("rebind", "", can(Verb::Rebind { owner: someone() }))),
            Status::Blocked => actions.extend([
                action("resume", "", can(Verb::Resume { reason: why() })),
                action("rebind", "", can(Verb::Rebind { owner: someone() })),
            ]),
            Status::Review => {
                if work.assessment.stage != Stage::Landing {
                    actions.push(action("accept", "", can(Verb::Accept { feedback: why() })));
                }
                actions.push(action("request_changes", "", can(Verb::RequestChanges { reason: why() })));
                // The rest are shown only to somebody who has something to rule on.
                let review = can_rule(Ruling::Review { approve: true, reason: why() });
                actions.extend(review.is_ok().then(|| action("review", "", review)));
                for gate in work.assessment.unclear().map(|verdict| verdict.gate.to_string()) {
                    let waive = can_rule(Ruling::Waive { gate: gate.clone(), reason: why() });
                    actions.extend(waive.is_ok().then(|| action("waive", &gate, waive)));
                    let rerun = can_rule(Ruling::Rerun { gate: Some(gate.clone()) });
                    actions.extend(rerun.is_ok().then(|| action("rerun", &gate, rerun)));
                }
            }
        }
        actions.push(action("cancel", "", can(Verb::Cancel { reason: why() })));
        actions.push(action("send", "", self.actor(reader).map(drop)));
        actions
    }
}
