//! The Team that `harness run` uses: finding or making it, and filling its roster.

use harness_proto::{Code, Gate, Name, Result, text::some_of, v1};

use super::setup::Setup;
use crate::commands::{
    project,
    team::{Placement, note_other_ceilings, warn_of_full_access},
};

/// A Team's roster as the command would leave it.
pub struct Roster {
    pub host: String,
    /// The managed members.
    pub agents: Vec<String>,
    /// Those of them who are not on it yet, and their ceiling.
    pub newcomers: Vec<v1::MemberSpec>,
    pub permission: i32,
    /// Empty if the Host stays.
    pub new_host: String,
}

impl Roster {
    pub fn of(team: &v1::Team) -> Self {
        let agents =
            team.members.iter().filter(|member| member.provider.is_some()).map(|member| member.name.clone());
        Self {
            host: team.host.clone(),
            agents: agents.collect(),
            newcomers: Vec::new(),
            permission: 0,
            new_host: String::new(),
        }
    }

    pub fn host_is_managed(&self) -> bool {
        self.agents.iter().any(|agent| is_same(agent, &self.host))
    }
}

fn is_same(one: &str, other: &str) -> bool {
    one.to_lowercase() == other.to_lowercase()
}

impl Setup<'_> {
    /// The Node, and its project for this repository. Another machine's is found by the folder's name.
    pub(super) async fn place(&self, placement: &Placement) -> Result<(v1::Node, v1::Project)> {
        let own = self.context.own_node()?;
        let node = placement.node.clone().or(own.clone()).ok_or_else(|| {
            Code::NotFound.because(
                "this machine is not a Node of the current space",
                "Name a Node with --node, or a Team with --team.",
            )
        })?;
        let node = self.client.read(v1::GetNodeRequest { node }).await?.node.unwrap_or_default();
        let wanted = match (&placement.project, project::repository_root()) {
            (Some(named), _) => named.clone(),
            (None, _) if own.as_ref() == Some(&node.id) => {
                return Ok((node, project::current(self.context).await?));
            }
            (None, root) => project::default_name(&root.unwrap_or_default()).to_string(),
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
    pub(super) async fn team_on(&self, node: &str, project: &str) -> Result<Option<v1::Team>> {
        let mut teams = self.client.read_all(v1::ListTeamsRequest::default()).await?.teams;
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

    /// A Team needs one agent; and several, with no plan, need a Host to split the objective of a new run.
    pub(super) fn fill_in_roster(
        &mut self,
        team: Option<&v1::Team>,
        node: Option<&v1::Node>,
        is_under_way: bool,
    ) -> Result<()> {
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
            v1::MemberSpec { name, role: role.into(), provider: provider.into(), ..Default::default() }
        };
        let needs_host = self.host.is_none()
            && self.plan.is_none()
            && !is_under_way
            && team.is_none_or(|team| !Roster::of(team).host_is_managed());
        match &agents[..] {
            [] => {
                let offered = node.and_then(|node| node.providers.first()).map(|provider| &provider.name);
                let provider = self.host.as_ref().map(|host| &host.provider).or(offered).ok_or_else(|| {
                    Code::NotFound.because(
                        "there is no provider to run an agent with",
                        "Install Claude Code, Codex, Kimi, Gemini CLI or OpenCode, or add one with `harness provider add`; then name it with --member.",
                    )
                })?;
                self.members.push(newcomer("dev", "developer", provider));
            }
            [(_, provider), _, ..] if needs_host => self.host = Some(newcomer("lead", "lead", provider)),
            _ => {}
        }
        Ok(())
    }

    /// Makes the Team, with `run` as its first.
    pub(super) async fn create(&self, placement: Placement, run: v1::CreateRunRequest) -> Result<v1::Run> {
        // The control plane can ask a Node about a project's checks only for a Team that exists.
        if let Some(source) =
            project::source(self.context, placement.project.as_deref().unwrap_or_default()).await?
        {
            let gates = run.works.iter().flat_map(|work| &work.gates).filter_map(|gate| gate.parse().ok());
            gates.filter(Gate::names_a_check).try_for_each(|gate| source.settings.check(&gate).map(drop))?;
        }
        let (host, members) = (self.host.clone(), self.members.clone());
        let request =
            v1::CreateTeamRequest { host, members, run: Some(run), ..placement.request(self.context, &[])? };
        let created = self.client.call(request).await?;
        warn_of_full_access(&created.team.unwrap_or_default());
        Ok(created.run.unwrap_or_default())
    }

    /// With those who are not on it yet. Nobody is ever taken off it here.
    pub(super) fn roster(&self, team: Option<&v1::Team>, permission: Option<i32>) -> Result<Roster> {
        let new = v1::Team { host: self.me.to_owned(), ..Default::default() };
        let team = team.unwrap_or(&new);
        permission.inspect(|ceiling| note_other_ceilings(team, *ceiling));
        let mut roster = Roster { permission: permission.unwrap_or_default(), ..Roster::of(team) };
        for spec in self.host.iter().chain(&self.members) {
            match team.members.iter().find(|member| is_same(&member.name, &spec.name)) {
                Some(member) if is_same(member.provider(), &spec.provider) && member.model == spec.model => {}
                Some(v1::Membership { name, .. }) => {
                    return Err(Code::AlreadyExists.because(
                        format!(
                            "Team {} already has a member {name}, with another provider or model",
                            team.name
                        ),
                        format!("Choose another name, or run `harness team remove-member {name}` first."),
                    ));
                }
                None => {
                    roster.agents.push(spec.name.clone());
                    roster.newcomers.push(spec.clone());
                }
            }
        }
        if let Some(host) = self.host.as_ref().filter(|host| !is_same(&host.name, &team.host)) {
            (roster.host, roster.new_host) = (host.name.clone(), host.name.clone());
        }
        Ok(roster)
    }
}
