//! A Node, what it offers, and what may be placed on it.

use std::time::SystemTime;

use harness_proto::{
    Code, Name, Result,
    ids::{NodeGeneration, NodeId, PersonId, ProjectId},
    text::{clip, some_of},
};

use super::{
    team::{Permission, Team},
    words,
};

#[derive(Clone, Debug)]
pub struct Node {
    pub id: NodeId,
    pub name: Name,
    pub generation: NodeGeneration,
    pub online: bool,
    pub last_heartbeat: Option<SystemTime>,
    pub draining: bool,
    pub revoked: bool,
    pub operators: Vec<(PersonId, Name)>,
    pub offer: Offer,
}

#[derive(Clone, Debug, Default)]
pub struct Offer {
    pub providers: Vec<Provider>,
    pub projects: Vec<Project>,
    pub checks_at_once: i64,
}

#[derive(Clone, Debug)]
pub struct Provider {
    pub name: Name,
    pub kind: String,
    /// The ceilings that the Node can enforce on it.
    pub permissions: Vec<Permission>,
    pub capabilities: Vec<Capability>,
    pub priced_models: Vec<String>,
}

words! {
    pub enum Capability { Resume, Steer, Questions, Attach, Goals, Tokens, Cost }
}

impl Provider {
    pub fn can(&self, capability: Capability) -> bool {
        self.capabilities.contains(&capability)
    }

    /// Whether what a turn costs will be known.
    pub fn has_price(&self, model: Option<&str>) -> bool {
        self.can(Capability::Cost) || self.priced_models.iter().any(|priced| Some(&**priced) == model)
    }
}

#[derive(Clone, Debug)]
pub struct Project {
    pub id: ProjectId,
    pub name: Name,
    pub path: String,
    /// `None` for a folder that is not a git repository.
    pub base: Option<String>,
    pub landing: Landing,
}

words! {
    /// Where accepted Work goes: onto the Team's integration branch, or into the base by a pull request.
    pub enum Landing { Branch, Pr }
}

impl Node {
    pub fn is_operator(&self, person: PersonId) -> bool {
        self.operators.iter().any(|(id, _)| *id == person)
    }

    /// `act` completes "only an operator can …".
    pub fn require_operator(&self, person: PersonId, act: &str) -> Result<()> {
        if self.is_operator(person) {
            return Ok(());
        }
        Err(Code::NotAuthorized.because(
            format!("only an operator of Node {} can {act}", self.name),
            "Ask one of them to run `harness node add-operator` for you.",
        ))
    }

    pub fn admit_team(&self, creator: PersonId) -> Result<()> {
        self.require_operator(creator, "place a Team on it")?;
        let (state, next_step) = match (self.revoked, self.draining) {
            (true, _) => ("revoked", "Choose another with --node.".to_owned()),
            (_, true) => {
                ("draining", format!("Run `harness node drain {} --undo`, or choose another.", self.name))
            }
            _ => return Ok(()),
        };
        Err(Code::InvalidTransition.because(format!("Node {} is {state}", self.name), next_step))
    }

    /// Whether `person` may have it take the checks of another Node's Team.
    pub fn admit_checks(&self, team: &Team, person: PersonId) -> Result<()> {
        self.require_operator(person, "let it take a Team's checks")?;
        let refuse = |cause: String| Err(Code::InvalidArgument.because(cause, "There is nothing to allow."));
        match team.git_project() {
            _ if self.id == team.node => refuse(format!("{} is the Team's own Node", self.name)),
            None => refuse(format!("Team {} has no git project, so it has no checks", team.name)),
            Some(project) => self.project(&project.name).map(drop),
        }
    }

    /// The project with this id, name or path.
    pub fn project(&self, text: &str) -> Result<&Project> {
        let projects = &self.offer.projects;
        let found =
            projects.iter().find(|p| p.name.matches(text) || p.path == text || text.parse() == Ok(p.id));
        found.ok_or_else(|| {
            let offered = some_of(projects.iter().map(|project| &project.name), 20);
            Code::NotFound.because(
                format!("Node {} has no project {:?} (it offers: {offered})", self.name, clip(text, 200)),
                self.how_to_offer("harness project add PATH"),
            )
        })
    }

    pub fn offered(&self, provider: &Name) -> Option<&Provider> {
        self.offer.providers.iter().find(|known| known.name.matches(provider))
    }

    /// The provider with this name, if the Node can hold it to `ceiling`.
    pub fn provider(&self, name: &Name, ceiling: Permission) -> Result<&Provider> {
        let providers = &self.offer.providers;
        let provider = self.offered(name).ok_or_else(|| {
            let offered = some_of(providers.iter().map(|provider| &provider.name), 20);
            Code::NotFound.because(
                format!("Node {} has no provider \"{name}\" (it offers: {offered})", self.name),
                self.how_to_offer("harness provider add NAME --kind KIND -- COMMAND"),
            )
        })?;
        if !provider.permissions.contains(&ceiling) {
            return Err(Code::CapabilityUnsupported.because(
                format!("Node {} does not allow or cannot enforce {ceiling} on provider {name}", self.name),
                format!(
                    "Use one of these with --permission: {}. `harness doctor`, on that machine, says why.",
                    some_of(&provider.permissions, 3)
                ),
            ));
        }
        Ok(provider)
    }

    pub fn require_capability(&self, provider: &Name, capability: Capability, instead: &str) -> Result<()> {
        if self.offered(provider).is_some_and(|known| known.can(capability)) {
            return Ok(());
        }
        Err(Code::CapabilityUnsupported
            .because(format!("the provider {provider} does not have the capability `{capability}`"), instead))
    }

    fn how_to_offer(&self, command: &str) -> String {
        let daemon = if self.online { "" } else { ", and start its daemon with `harness node run`" };
        format!("On that machine, run `{command}`{daemon}.")
    }
}
