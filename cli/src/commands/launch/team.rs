//! The Team that `harness run` uses: finding or making it, and filling its roster.

use harness_proto::{Code, Gate, Name, Result, text::some_of, v1};

use super::setup::Setup;
use crate::{
    commands::{
        project,
        team::{Placement, note_other_ceilings, warn_of_full_access},
    },
    input::spec,
};

/// A Team's roster as the command would leave it.
pub struct Roster {
    pub host: String,
    /// The managed members.
    pub agents: Vec<String>,
    pub has_pool: bool,
    /// The SPECs of those who are not on it yet or are to change, and the ceiling of the former.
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
            has_pool: team.members.iter().any(|member| member.pool.is_some()),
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

/// Whether a SPEC with this name means `member`, or its pool.
fn answers_to(member: &v1::Membership, name: &str) -> bool {
    is_same(&member.name, name) || (is_same(member.pool(), name) && !member.leaving)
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
        let is_asked =
            |member: &v1::Membership| self.members.iter().any(|spec| answers_to(member, &spec.name));
        let known =
            roster.iter().filter(|member| !is_asked(member)).filter_map(|member| member.provider.clone());
        let providers: Vec<String> =
            self.members.iter().map(|spec| spec.provider.clone()).chain(known).collect();
        let is_several = providers.len() > 1 || self.staffing.agents > Some(1) || !self.also_on.is_empty();
        let taken = |name: &Name| {
            name.matches(self.me)
                || roster.iter().any(|member| answers_to(member, name))
                || self.members.iter().any(|spec| name.matches(&spec.name))
        };
        let [dev, lead] = ["dev", "lead"].map(|stem| Name::derive(stem, stem).first_free(taken).to_string());
        let needs_host = self.host.is_none()
            && self.plan.is_none()
            && !is_under_way
            && team.is_none_or(|team| !Roster::of(team).host_is_managed());
        if providers.is_empty() {
            self.members.push(v1::MemberSpec { name: dev, ..spec::default(self.host.as_ref(), node)? });
        }
        if let Some(provider) = providers
            .first()
            .or(self.members.first().map(|spec| &spec.provider))
            .filter(|_| is_several && needs_host)
        {
            let (role, provider) = ("lead".to_owned(), provider.clone());
            self.host = Some(v1::MemberSpec { name: lead, role, provider, ..Default::default() });
        }
        Ok(())
    }

    /// Applies `--agents` and `--fallback` to the members that are named, or else to those that the Team has.
    pub(super) fn staff(&mut self, team: Option<&v1::Team>) {
        let present = team.filter(|_| self.members.is_empty() && self.staffing.is_given());
        for (team, member) in
            present.iter().flat_map(|team| team.members.iter().map(move |member| (team, member)))
        {
            let v1::Membership {
                name,
                role,
                provider: Some(provider),
                model,
                owned_paths,
                pool,
                leaving: false,
                ..
            } = member.clone()
            else {
                continue;
            };
            let spec = v1::MemberSpec {
                name: pool.unwrap_or(name),
                role,
                provider,
                model,
                owned_paths,
                ..Default::default()
            };
            if member.name == team.host {
                self.host.get_or_insert(v1::MemberSpec { name: member.name.clone(), ..spec });
            } else if self.members.iter().chain(&self.host).all(|known| !answers_to(member, &known.name)) {
                self.members.push(spec);
            }
        }
        self.host = self.host.take().map(|spec| self.staffing.host(spec));
        self.members = self.members.drain(..).map(|spec| self.staffing.member(spec)).collect();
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
            roster.has_pool |= spec.pool_size > 0 || !self.also_on.is_empty();
            match team.members.iter().find(|member| answers_to(member, &spec.name)) {
                Some(member) if is_same(member.provider(), &spec.provider) && member.model == spec.model => {
                    roster
                        .newcomers
                        .extend((spec.pool_size > 0 || !spec.fallbacks.is_empty()).then(|| spec.clone()));
                }
                Some(_) => {
                    let name = &spec.name;
                    return Err(Code::AlreadyExists.because(
                        format!(
                            "Team {} already has a member {name}, with another provider or model",
                            team.name
                        ),
                        format!("Choose another name, or change it with `harness team update-member {name} --provider P --model M`."),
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
