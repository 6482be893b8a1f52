//! What `harness run` does before it follows: it finds or makes the Team, fills its roster, and gives it the objective.

use harness_proto::{
    Code, Name, Result, limits,
    text::{clip, one_line, some_of},
    v1::{self, add_member_request::Member},
};

use crate::{
    client::Client,
    commands::{
        all_pages, project,
        team::{Placement, warn_of_full_access},
    },
    context::Context,
};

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
}

impl Setup<'_> {
    /// Returns the open run, and the last event before this command's own.
    pub async fn carry_out(
        mut self,
        named: Option<String>,
        mut placement: Placement,
    ) -> Result<(v1::Run, i64)> {
        self.objective = self
            .objective
            .map(|text| limits::required_text("the objective", "the first argument", text))
            .transpose()?;
        let (found, node) = match named {
            Some(team) => (
                Some(
                    self.client
                        .read(v1::GetTeamRequest { scope: scope(&team) })
                        .await?
                        .team
                        .unwrap_or_default(),
                ),
                None,
            ),
            None => {
                let (node, project) = self.place(&placement).await?;
                placement.project = Some(project.id);
                (self.team_on(&node.name, &project.name).await?, Some(node))
            }
        };
        let open = match &found {
            Some(team) if team.open_run_id.is_some() => Some(self.status(&team.id).await?),
            _ => None,
        };
        let Some(objective) = self.objective.clone().or(open.as_ref().map(|run| run.objective.clone()))
        else {
            return Err(Code::InvalidArgument
                .because("there is no open run to follow", "Give an objective: `harness run \"…\"`."));
        };

        let is_new = open.as_ref().is_none_or(|run| run.objective != objective);
        if is_new {
            self.fill_in_roster(found.as_ref(), node.as_ref())?;
        }
        let team = match found {
            Some(team) => self.extend(team, placement.permission).await?,
            None => self.create(placement).await?,
        };
        let since = open.as_ref().map_or(0, |run| run.cursor);
        match open {
            Some(run) if !is_new => self.set_budget(&run).await?,
            Some(run) if has_unfinished_work(&run) => {
                self.set_budget(&run).await?;
                self.add_to_run(&team, objective).await?;
            }
            finished => {
                if finished.is_some() {
                    self.client
                        .call(v1::CompleteRunRequest {
                            scope: scope(&team.id),
                            idempotency_key: self.key("complete"),
                        })
                        .await?;
                }
                let request = v1::CreateRunRequest {
                    scope: scope(&team.id),
                    idempotency_key: self.key("run"),
                    works: self.works(&team, &objective),
                    objective,
                    members: Vec::new(),
                    budget: self.budget,
                };
                self.client.call(request).await?;
            }
        }
        Ok((self.status(&team.id).await?, since))
    }

    /// The Node, and its project for this repository. Another machine's is found by the folder's name.
    async fn place(&self, placement: &Placement) -> Result<(v1::Node, v1::Project)> {
        let own = self.context.own_node()?;
        let node = placement.node.clone().or(own.clone()).ok_or_else(|| {
            Code::NotFound
                .because("this machine is not a Node", "Name a Node with --node, or a Team with --team.")
        })?;
        let node = self.client.read(v1::GetNodeRequest { node }).await?.node.unwrap_or_default();
        let wanted = match (&placement.project, project::repository_root()) {
            (Some(named), _) => named.clone(),
            (None, _) if own.as_ref() == Some(&node.id) => {
                return Ok((node, project::current(self.context).await?));
            }
            (None, root) => Name::derive(
                &root.unwrap_or_default().file_name().unwrap_or_default().to_string_lossy(),
                "project",
            )
            .to_string(),
        };
        let path = std::fs::canonicalize(&wanted).unwrap_or_default();
        let matches = |known: &&v1::Project| {
            known.name.to_lowercase() == wanted.to_lowercase() || known.id == wanted || path == *known.path
        };
        let project = node.projects.iter().find(matches).cloned().ok_or_else(|| {
            let offered = some_of(node.projects.iter().map(|project| &project.name), 20);
            Code::NotFound.because(
                format!("Node {} has no project {wanted:?} (it offers: {offered})", node.name),
                "Name one with --project, or run `harness project add PATH` on that machine.",
            )
        })?;
        Ok((node, project))
    }

    /// The user's Team on that project; of several, the one that is running.
    async fn team_on(&self, node: &str, project: &str) -> Result<Option<v1::Team>> {
        let first = v1::ListTeamsRequest::default();
        let mut teams =
            all_pages!(self.client, first, teams, |request, last| request.after.clone_from(&last.name)).teams;
        teams.retain(|team| {
            team.node == node
                && team.project() == project
                && team.owners.iter().chain([&team.host]).any(|name| name == self.me)
        });
        if teams.iter().any(|team| team.open_run_id.is_some()) {
            teams.retain(|team| team.open_run_id.is_some());
        }
        if teams.len() > 1 {
            let names = some_of(teams.iter().map(|team| &team.name), 20);
            return Err(Code::InvalidArgument
                .because(format!("this project has several Teams: {names}"), "Say which with --team."));
        }
        Ok(teams.pop())
    }

    /// A Team needs one agent; and several, with no plan, need a Host to split the objective.
    fn fill_in_roster(&mut self, team: Option<&v1::Team>, node: Option<&v1::Node>) -> Result<()> {
        let roster: Vec<&v1::Membership> = team.iter().flat_map(|team| &team.members).collect();
        let known =
            roster.iter().filter_map(|member| Some((member.name.to_lowercase(), member.provider.clone()?)));
        let asked = self.members.iter().map(|spec| (spec.name.to_lowercase(), spec.provider.clone()));
        let mut agents: Vec<(String, String)> = asked.collect();
        agents.extend(
            known.filter(|(name, _)| self.members.iter().all(|spec| spec.name.to_lowercase() != *name)),
        );
        let newcomer = |stem: &'static str, role: &str, provider: &str| {
            let taken = |name: &Name| {
                roster.iter().map(|m| &m.name).chain(agents.iter().map(|a| &a.0)).any(|n| name.matches(n))
                    || name.matches(self.me)
            };
            let name = Name::derive(stem, stem).first_free(taken).to_string();
            v1::MemberSpec {
                name,
                role: role.to_owned(),
                provider: provider.to_owned(),
                ..Default::default()
            }
        };
        let needs_host =
            self.host.is_none() && self.plan.is_none() && team.is_none_or(|team| !host_is_managed(team));
        match &agents[..] {
            [] => {
                let offered = node.and_then(|node| node.providers.first()).map(|provider| &provider.name);
                let provider = self.host.as_ref().map(|host| &host.provider).or(offered).ok_or_else(|| {
                    Code::NotFound.because(
                        "there is no provider to run an agent with",
                        "Install Claude Code, or add one with `harness provider add`; then name it with --member.",
                    )
                })?;
                self.members.push(newcomer("dev", "developer", provider));
            }
            [(_, provider), _, ..] if needs_host => self.host = Some(newcomer("lead", "lead", provider)),
            _ => {}
        }
        Ok(())
    }

    async fn create(&self, placement: Placement) -> Result<v1::Team> {
        let request = v1::CreateTeamRequest {
            idempotency_key: self.key("team"),
            host: self.host.clone(),
            members: self.members.clone(),
            ..placement.request(self.context, &[])?
        };
        let team = self.client.call(request).await?.team.unwrap_or_default();
        warn_of_full_access(&team);
        Ok(team)
    }

    /// Adds those who are not on the roster yet. Nobody is ever taken off it here.
    async fn extend(&self, mut team: v1::Team, permission: Option<i32>) -> Result<v1::Team> {
        for (number, spec) in self.host.iter().chain(&self.members).enumerate() {
            match team.members.iter().find(|member| member.name.to_lowercase() == spec.name.to_lowercase()) {
                Some(member)
                    if member.provider().to_lowercase() == spec.provider.to_lowercase()
                        && member.model == spec.model =>
                {
                    continue;
                }
                Some(member) => {
                    return Err(Code::AlreadyExists.because(
                        format!(
                            "Team {} already has a member {}, with another provider or model",
                            team.name, member.name
                        ),
                        format!(
                            "Choose another name, or run `harness team remove-member {}` first.",
                            member.name
                        ),
                    ));
                }
                None => {}
            }
            let request = v1::AddMemberRequest {
                scope: scope(&team.id),
                idempotency_key: self.key(&format!("member {number}")),
                member: Some(Member::Spec(spec.clone())),
                permission: permission.unwrap_or_default(),
                role: String::new(),
            };
            team = self.client.call(request).await?.team.unwrap_or_default();
        }
        let Some(host) = &self.host else { return Ok(team) };
        let request = v1::SetHostRequest {
            scope: scope(&team.id),
            idempotency_key: self.key("host"),
            member: host.name.clone(),
        };
        Ok(self.client.call(request).await?.team.unwrap_or_default())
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
        self.plan.clone().unwrap_or(whole.into_iter().collect())
    }

    /// A further objective for a run that is under way. It is not given twice if the command is repeated.
    async fn add_to_run(&self, team: &v1::Team, objective: String) -> Result<()> {
        let (scope, works) = (scope(&team.id), self.works(team, &objective));
        let digest =
            hex::encode(harness_proto::identity::sha256(format!("{objective} {works:?}").as_bytes()));
        let idempotency_key = format!("run {} {digest}", team.open_run_id());
        if works.is_empty() {
            let (to, desired_response) = (vec![team.host.clone()], v1::DesiredResponse::Action.into());
            let request = v1::SendMessageRequest {
                scope,
                idempotency_key,
                to,
                body: objective,
                desired_response,
                ..Default::default()
            };
            return self.client.call(request).await.map(drop);
        }
        self.client.call(v1::ImportWorksRequest { scope, idempotency_key, works }).await.map(drop)
    }

    async fn set_budget(&self, run: &v1::Run) -> Result<()> {
        if self.budget.is_some() {
            let (scope, idempotency_key) = (scope(&run.team_id), self.key("budget"));
            self.client
                .call(v1::SetBudgetRequest { scope, idempotency_key, budget: self.budget, clear: false })
                .await?;
        }
        Ok(())
    }

    async fn status(&self, team: &str) -> Result<v1::Run> {
        Ok(self.client.read(v1::GetRunRequest { scope: scope(team) }).await?.run.unwrap_or_default())
    }

    /// Each step is a command of its own, so each needs a key of its own.
    fn key(&self, step: &str) -> String {
        format!("{} {step}", self.context.key())
    }
}

fn scope(team: &str) -> Option<v1::Scope> {
    Some(v1::Scope { team: team.to_owned(), ..Default::default() })
}

fn host_is_managed(team: &v1::Team) -> bool {
    team.members.iter().any(|member| member.name == team.host && member.provider.is_some())
}

/// A Host that is still in a turn may be about to add some.
fn has_unfinished_work(run: &v1::Run) -> bool {
    let v1::WorkCounts { open, in_progress, blocked, review, .. } = run.works.unwrap_or_default();
    open + in_progress + blocked + review > 0
        || run.members.iter().any(|member| member.state() == v1::MemberState::Working)
}
