//! What `harness run` does before it follows: it gives the objective to a run, unless one has it already.

use std::collections::HashSet;

use harness_proto::{
    Code, Result, limits,
    text::{clip, one_line},
    v1::{self, RunStatus},
};

use super::outcome::Objective;
use crate::{client::Client, commands::team::Placement, context::Context, input::team_scope};

/// How much of an objective's first line becomes the title of its Work.
const TITLE_BYTES: usize = 120;

pub struct Setup<'a> {
    pub context: &'a Context,
    pub client: &'a Client,
    pub me: &'a str,
    pub objective: Option<String>,
    pub host: Option<v1::MemberSpec>,
    pub members: Vec<v1::MemberSpec>,
    pub plan: Option<Vec<v1::WorkDraft>>,
    pub budget: Option<v1::Budget>,
    /// Drop the limits that `budget` does not give.
    pub no_budget: bool,
    /// Do it even if the last run has.
    pub again: bool,
    pub checks: Vec<String>,
    /// Work that passes them needs no more of a Host who is the user.
    pub accepts: bool,
}

impl Setup<'_> {
    /// Returns the run to follow, the event to follow it from, and what to judge it by.
    pub async fn carry_out(
        mut self,
        named: Option<String>,
        mut placement: Placement,
    ) -> Result<(v1::Run, i64, Objective)> {
        let required = |text: String| limits::required_text("the objective", "the first argument", text);
        self.objective = self.objective.map(required).transpose()?;
        let (found, node) = match named {
            Some(team) => {
                let reply = self.client.read(v1::GetTeamRequest { scope: team_scope(&team) }).await?;
                (Some(reply.team.unwrap_or_default()), None)
            }
            None => {
                let (node, project) = self.place(&placement).await?;
                placement.project = Some(project.id);
                (self.team_on(&node.name, &project.name).await?, Some(node))
            }
        };
        let last = match &found {
            Some(team) => self.last_run(team).await?,
            None => None,
        };
        let Some(objective) = self.objective.clone().or(last.as_ref().map(|run| run.objective.clone()))
        else {
            return Err(Code::InvalidArgument
                .because("there is no run to follow", "Give an objective: `harness run \"…\"`."));
        };
        let is_repeat = match (&found, &last) {
            (Some(team), Some(run)) => !self.again && self.was_given(team, run, &objective).await?,
            _ => false,
        };
        let (since, status) =
            last.as_ref().map_or((0, RunStatus::Unspecified), |run| (run.cursor, run.status()));
        let only_looks =
            status == RunStatus::Completed || (status == RunStatus::Cancelled && self.objective.is_none());
        if let Some((team, run)) = found.as_ref().zip(last.clone()).filter(|_| is_repeat && only_looks) {
            self.context.out.hint("That run is over. `harness run --again` does it anew.");
            return Ok((run, since, self.objective_to_judge(team, &objective)));
        }

        if !is_repeat {
            self.fill_in_roster(found.as_ref(), node.as_ref())?;
        }
        let team = match found {
            Some(team) => self.extend(team, placement.permission).await?,
            None => self.create(placement).await?,
        };
        let wanted = self.objective_to_judge(&team, &objective);
        let open = last.as_ref().filter(|_| team.open_run_id.is_some());
        if let Some(run) = open.filter(|run| is_repeat || !self.is_finished(run)) {
            self.set_budget(run).await?;
            if !is_repeat {
                self.add_to_run(&team, objective).await?;
            }
            return Ok((self.status(&team.id).await?, since, wanted));
        }
        if open.is_some() {
            let (scope, idempotency_key) = (team_scope(&team.id), self.key("complete"));
            self.client.call(v1::CompleteRunRequest { scope, idempotency_key }).await?;
            self.context.out.hint("The last run's Work was all final, so that run is now completed.");
        }
        // What a cancelled run left unfinished is taken over, and must not be on the board twice.
        let carries_on = is_repeat && last.as_ref().is_some_and(has_unfinished_work);
        let request = v1::CreateRunRequest {
            scope: team_scope(&team.id),
            idempotency_key: self.key("run"),
            works: if carries_on { Vec::new() } else { self.works(&team, &objective) },
            objective,
            members: Vec::new(),
            checks: if host_is_managed(&team) { self.checks.clone() } else { Vec::new() },
            budget: self.budget,
            no_budget: self.no_budget,
        };
        Ok((self.client.call(request).await?.run.unwrap_or_default(), 0, wanted))
    }

    async fn last_run(&self, team: &v1::Team) -> Result<Option<v1::Run>> {
        let runs =
            self.client.read(v1::ListRunsRequest { scope: team_scope(&team.id), before: None }).await?.runs;
        if runs.is_empty() { Ok(None) } else { self.status(&team.id).await.map(Some) }
    }

    /// Whether `run` already has what this command would give it: the plan, or else the objective in any form.
    async fn was_given(&self, team: &v1::Team, run: &v1::Run, objective: &str) -> Result<bool> {
        if self.plan.is_none() && run.objective == objective {
            return Ok(true);
        }
        let (drafts, scope) = (self.works(team, objective), team_scope(&team.id));
        if drafts.is_empty() {
            let mail = self.client.read_all(v1::ListMessagesRequest { scope, ..Default::default() }).await?;
            let opened = run.created_at.unwrap_or_default().seconds;
            return Ok(mail.messages.iter().any(|sent| {
                sent.from == self.me
                    && sent.body == objective
                    && sent.created_at.unwrap_or_default().seconds >= opened
            }));
        }
        let works = self.client.read_all(v1::ListWorksRequest { scope, ..Default::default() }).await?.works;
        let given: HashSet<(&str, &str)> = works.iter().map(|work| (&*work.title, &*work.context)).collect();
        Ok(drafts.iter().all(|draft| given.contains(&(&*draft.title, &*draft.context))))
    }

    /// What the exit status is to answer for.
    fn objective_to_judge(&self, team: &v1::Team, objective: &str) -> Objective {
        match self.works(team, objective) {
            _ if self.objective.is_none() && self.plan.is_none() => Objective::Latest,
            drafts if drafts.is_empty() => Objective::ForHost(objective.to_owned()),
            drafts => Objective::Works(drafts),
        }
    }

    /// Whether the control plane has told this user that there is nothing left to do.
    fn is_finished(&self, run: &v1::Run) -> bool {
        run.status() == RunStatus::Running
            && run.alerts.iter().any(|alert| alert.kind == "board_finished" && alert.to == self.me)
    }

    /// The plan; or nothing, for a managed Host to fill in; or else the objective as the one agent's Work.
    fn works(&self, team: &v1::Team, objective: &str) -> Vec<v1::WorkDraft> {
        let agent =
            team.members.iter().find(|member| member.provider.is_some()).filter(|_| !host_is_managed(team));
        let whole = agent.map(|agent| {
            let title = clip(&one_line(objective.trim().lines().next().unwrap_or_default()), TITLE_BYTES)
                .into_owned();
            let context = if title == objective.trim() { String::new() } else { objective.to_owned() };
            v1::WorkDraft { title, context, owner: agent.name.clone(), ..Default::default() }
        });
        let mut works = self.plan.clone().unwrap_or(whole.into_iter().collect());
        for work in &mut works {
            work.checks.extend(self.checks.clone());
            work.accept_when_green |= self.accepts && team.host == self.me;
        }
        works
    }

    /// A further objective for a run that is under way.
    async fn add_to_run(&self, team: &v1::Team, objective: String) -> Result<()> {
        let (scope, idempotency_key, works) =
            (team_scope(&team.id), self.key("more"), self.works(team, &objective));
        if !works.is_empty() {
            let request = v1::ImportWorksRequest { scope, idempotency_key, works };
            return self.client.call(request).await.map(drop);
        }
        if !self.checks.is_empty() {
            return Err(Code::InvalidTransition.because(
                "a run is under way, and the checks for its Host's Work were set when it opened",
                "Leave out --check, or end that run first with `harness team-run cancel`.",
            ));
        }
        let request = v1::SendMessageRequest {
            scope,
            idempotency_key,
            to: vec![team.host.clone()],
            body: objective,
            desired_response: v1::DesiredResponse::Action.into(),
            ..Default::default()
        };
        self.client.call(request).await.map(drop)
    }

    async fn set_budget(&self, run: &v1::Run) -> Result<()> {
        let (budget, clear) = (self.budget, self.no_budget);
        if budget.is_some() || clear {
            let (scope, idempotency_key) = (team_scope(&run.team_id), self.key("budget"));
            self.client.call(v1::SetBudgetRequest { scope, idempotency_key, budget, clear }).await?;
        }
        Ok(())
    }

    async fn status(&self, team: &str) -> Result<v1::Run> {
        Ok(self.client.read(v1::GetRunRequest { scope: team_scope(team) }).await?.run.unwrap_or_default())
    }

    /// Each step is a command of its own, so each needs a key of its own.
    pub(super) fn key(&self, step: &str) -> String {
        format!("{} {step}", self.context.key())
    }
}

pub(super) fn host_is_managed(team: &v1::Team) -> bool {
    team.members.iter().any(|member| member.name == team.host && member.provider.is_some())
}

fn has_unfinished_work(run: &v1::Run) -> bool {
    let v1::WorkCounts { open, in_progress, blocked, review, .. } = run.works.unwrap_or_default();
    open + in_progress + blocked + review > 0
}
