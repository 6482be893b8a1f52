//! What `harness run` does before it follows: it gives the objective to a run, unless one has it already.

use harness_proto::{
    Code, Result, limits,
    plan::Plan,
    v1::{self, RunStatus},
};

use super::{has_unfinished_work, outcome::Objective, team::Roster};
use crate::{
    client::Client,
    commands::{project, team::Placement},
    context::Context,
    input::{run_scope, spec::Staffing, team_scope},
};

pub struct Setup<'a> {
    pub context: &'a Context,
    pub client: &'a Client,
    pub me: &'a str,
    pub objective: Option<String>,
    pub host: Option<v1::MemberSpec>,
    pub members: Vec<v1::MemberSpec>,
    pub staffing: Staffing,
    pub also_on: Vec<String>,
    pub plan: Option<Plan>,
    pub budget: Option<v1::Budget>,
    /// Drop the limits that `budget` does not give.
    pub no_budget: bool,
    /// Do it even if the last run has.
    pub again: bool,
    pub checks: Vec<String>,
    /// Work that passes its checks still waits for a Host who is the user.
    pub ask_me: bool,
    pub settings: v1::RunSettings,
}

impl Setup<'_> {
    /// Returns the run to follow, the event to follow it from, and what to judge it by. All that it changes, it changes
    /// in one command.
    pub async fn carry_out(
        mut self,
        named: Option<String>,
        mut placement: Placement,
    ) -> Result<(v1::Run, i64, Objective)> {
        let required = |text: String| limits::required_text("the objective", "the first argument", text);
        self.objective = self.objective.map(required).transpose()?;
        let is_here = named.is_none() && placement.project.is_none() && placement.is_on_this_machine();
        let (found, node) = self.find_team(named, &mut placement).await?;
        let last = match &found {
            Some(team) => self.last_run(team).await?,
            None => None,
        };
        let Some(objective) = self.objective.clone().or(last.as_ref().map(|run| run.objective.clone()))
        else {
            return Err(Code::InvalidArgument
                .because("there is no run to follow", "Give an objective: `harness run \"…\"`."));
        };
        let standing = self.standing(found.as_ref()).await?;
        let is_repeat = match (&standing, &found, &last) {
            (Some(standing), ..) => !standing.has_new,
            (_, Some(team), Some(run)) => !self.again && self.was_given(team, run, &objective).await?,
            _ => false,
        };
        let (since, status) =
            last.as_ref().map_or((0, RunStatus::Unspecified), |run| (run.cursor, run.status()));
        // What a run has left unfinished is taken over, and must not be on the board twice.
        let carries_on = is_repeat && last.as_ref().is_some_and(has_unfinished_work);
        let only_looks = match (status, &standing) {
            (RunStatus::Completed | RunStatus::Cancelled, Some(standing)) => !standing.has_unfinished,
            (RunStatus::Completed, None) => !carries_on || self.objective.is_none(),
            (RunStatus::Cancelled, None) => self.objective.is_none(),
            _ => false,
        };
        let open = last.as_ref().filter(|_| found.as_ref().is_some_and(|team| team.open_run_id.is_some()));
        let goes_on = open.filter(|run| is_repeat || !self.is_finished(run));
        if !is_repeat {
            self.fill_in_roster(found.as_ref(), node.as_ref(), goes_on.is_some())?;
        }
        self.staff(found.as_ref());
        let roster = self.roster(found.as_ref(), placement.permission)?;
        standing.iter().for_each(|standing| self.context.out.hint(&standing.summary));
        let wanted = standing.map_or_else(|| self.objective_to_judge(&roster, &objective), |it| it.objective);
        if let Some(run) = last.clone().filter(|_| is_repeat && only_looks) {
            let news = if self.plan.is_some() { "There is nothing to do" } else { "That run is over" };
            self.context.out.hint(format!("{news}. `harness run --again` does it anew."));
            return Ok((run, since, wanted));
        }
        if let Some(id) = placement.project.as_ref().filter(|_| is_here && self.objective.is_some()) {
            let is_free = goes_on.is_none() && !last.as_ref().is_some_and(has_unfinished_work);
            project::follow_checkout(self.context, id, is_free).await?;
        }
        if let Some(run) = goes_on {
            let more = Some(objective).filter(|_| !is_repeat);
            return Ok((self.extend(run, roster, more).await?, since, wanted));
        }

        let accept_when_green = Some(!self.ask_me && roster.host == self.me);
        let request = v1::CreateRunRequest {
            works: if carries_on && self.plan.is_none() {
                Vec::new()
            } else {
                self.works(&roster, &objective)
            },
            objective,
            checks: self.checks.clone(),
            budget: self.budget,
            no_budget: self.no_budget,
            settings: Some(v1::RunSettings { accept_when_green, ..self.settings }),
            complete_last: open.is_some(),
            also_on: self.also_on.clone(),
            ..Default::default()
        };
        let Some(team) = found else { return Ok((self.create(placement, request).await?, 0, wanted)) };
        let Roster { newcomers: members, new_host: host, permission, .. } = roster;
        let (scope, idempotency_key) = (team_scope(&team.id), self.key());
        let request = v1::CreateRunRequest { scope, idempotency_key, members, host, permission, ..request };
        let run = self.client.call(request).await?.run.unwrap_or_default();
        if open.is_some() {
            self.context.out.hint("The last run's Work was all final, so that run is now completed.");
        }
        Ok((run, 0, wanted))
    }

    /// The Team, if there is one yet; and its Node, unless the Team was named. `placement` gets the project's id.
    pub(super) async fn find_team(
        &self,
        named: Option<String>,
        placement: &mut Placement,
    ) -> Result<(Option<v1::Team>, Option<v1::Node>)> {
        if let Some(team) = named {
            return Ok((self.client.read(v1::GetTeamRequest { scope: team_scope(&team) }).await?.team, None));
        }
        let (node, project) = self.place(placement).await?;
        placement.project = Some(project.id);
        Ok((self.team_on(&node.name, &project.name).await?, Some(node)))
    }

    async fn last_run(&self, team: &v1::Team) -> Result<Option<v1::Run>> {
        let runs =
            self.client.read(v1::ListRunsRequest { scope: team_scope(&team.id), before: None }).await?.runs;
        if runs.is_empty() { Ok(None) } else { self.status(&team.id).await.map(Some) }
    }

    /// Whether `run` already has the objective, in any form.
    async fn was_given(&self, team: &v1::Team, run: &v1::Run, objective: &str) -> Result<bool> {
        if run.objective == objective {
            return Ok(true);
        }
        let scope = team_scope(&team.id);
        let Some(draft) = self.works(&Roster::of(team), objective).pop() else {
            let mail = self.client.read_all(v1::ListMessagesRequest { scope, ..Default::default() }).await?;
            let opened = run.created_at.unwrap_or_default().seconds;
            return Ok(mail.messages.iter().any(|sent| {
                sent.from == self.me
                    && sent.body == objective
                    && sent.created_at.unwrap_or_default().seconds >= opened
            }));
        };
        let works = self.client.read_all(v1::ListWorksRequest { scope, ..Default::default() }).await?.works;
        Ok(works.iter().any(|work| (&work.title, &work.context) == (&draft.title, &draft.context)))
    }

    /// What the exit status is to answer for, when there is no plan.
    fn objective_to_judge(&self, roster: &Roster, objective: &str) -> Objective {
        match self.works(roster, objective).pop() {
            _ if self.objective.is_none() => Objective::Latest,
            None => Objective::ForHost(objective.to_owned()),
            Some(draft) => Objective::Work(draft.into()),
        }
    }

    /// Whether the control plane has told this user that there is nothing left to do.
    fn is_finished(&self, run: &v1::Run) -> bool {
        run.status() == RunStatus::Running
            && run.alerts.iter().any(|alert| alert.kind == "board_finished" && alert.to == self.me)
    }

    /// The plan; or nothing, for a managed Host to fill in; or else the objective as one Work, which is the only
    /// agent's, or the first free one's.
    fn works(&self, roster: &Roster, objective: &str) -> Vec<v1::WorkDraft> {
        let owner = match &roster.agents[..] {
            [only] if !roster.has_pool => only.clone(),
            _ => String::new(),
        };
        let whole =
            (!roster.host_is_managed()).then(|| v1::WorkDraft { owner, ..v1::WorkDraft::whole(objective) });
        self.plan.as_ref().map_or(whole.into_iter().collect(), |plan| plan.drafts.clone())
    }

    /// Gives a run that is under way whatever is new in the command, such as a further objective.
    async fn extend(&self, run: &v1::Run, roster: Roster, more: Option<String>) -> Result<v1::Run> {
        // A plan that has nothing new may still have items that were edited.
        let given = more.as_deref().or(self.plan.as_ref().map(|plan| &*plan.name));
        let mut works = given.map(|objective| self.works(&roster, objective)).unwrap_or_default();
        for work in &mut works {
            work.checks.extend(self.checks.iter().filter(|check| !run.checks.contains(check)).cloned());
            work.accept_when_green |= !self.checks.is_empty() && !self.ask_me && roster.host == self.me;
            work.needs_acceptance |= self.ask_me;
        }
        let adds_work = more.is_some() && !works.is_empty();
        let objective = more.filter(|_| works.is_empty()).unwrap_or_default();
        if !adds_work && self.has_new_check(run).await? {
            return Err(Code::InvalidTransition.because(
                "a run is under way, and its checks were set when it opened",
                "Give one Work a check with `harness work update W --check COMMAND`. Or run `harness team-run cancel`, \
                 and then this command: the next run takes up what is left.",
            ));
        }
        let accepts = run.settings.unwrap_or_default().accept_when_green();
        let accept_when_green = (accepts && self.ask_me && !adds_work).then_some(false);
        let unattended = self
            .settings
            .unattended
            .filter(|wanted| *wanted != run.settings.unwrap_or_default().unattended());
        let settings = v1::RunSettings { accept_when_green, unattended, ..self.settings };
        let change = v1::ExtendRunRequest {
            permission: if roster.newcomers.is_empty() { 0 } else { roster.permission },
            members: roster.newcomers,
            host: roster.new_host,
            budget: self.budget,
            no_budget: self.no_budget,
            works,
            objective,
            also_on: self.also_on.clone(),
            settings: Some(settings).filter(|settings| *settings != v1::RunSettings::default()),
            ..Default::default()
        };
        if change == v1::ExtendRunRequest::default() {
            return Ok(run.clone());
        }
        let (scope, idempotency_key) = (run_scope(run), self.key());
        Ok(self
            .client
            .call(v1::ExtendRunRequest { scope, idempotency_key, ..change })
            .await?
            .run
            .unwrap_or_default())
    }

    /// Whether the command has a check that neither the run nor any of its Work has.
    async fn has_new_check(&self, run: &v1::Run) -> Result<bool> {
        let mut new: Vec<&String> = self.checks.iter().filter(|check| !run.checks.contains(check)).collect();
        if !new.is_empty() {
            let all = v1::ListWorksRequest { scope: run_scope(run), brief: true, ..Default::default() };
            for gate in self.client.read_all(all).await?.works.into_iter().flat_map(|work| work.gates) {
                new.retain(|check| gate.name.strip_prefix("check:") != Some(check));
            }
        }
        Ok(!new.is_empty())
    }

    /// Following the run takes commands too.
    fn key(&self) -> String {
        format!("{} setup", self.context.key())
    }

    async fn status(&self, team: &str) -> Result<v1::Run> {
        Ok(self.client.read(v1::GetRunRequest { scope: team_scope(team) }).await?.run.unwrap_or_default())
    }
}
