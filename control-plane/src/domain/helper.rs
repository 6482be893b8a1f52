//! A helper: a Team on another Node, whose agents take its home Team's Work.
//!
//! It owns their sessions, which stay on its Node. It has no board: each of its agents is on the home Team's roster too,
//! and is handed Work there, so that nothing is copied and nothing can land twice.

use harness_proto::{
    Code, Name, Result,
    ids::{NodeId, PersonId, ProjectId, TeamId},
};

use super::{
    node::Node,
    team::{InTurn, Member, Team},
    work::Work,
};

#[derive(Clone, Debug)]
pub struct Helper {
    pub team: TeamId,
    pub name: Name,
    pub node: NodeId,
    pub node_name: Name,
    /// That Node's clone.
    pub project: ProjectId,
    pub has_ended: bool,
}

impl Helper {
    /// One for `home` on `node`, if `person` may put it there.
    pub fn new(home: &Team, node: &Node, person: PersonId, name: Name) -> Result<Self> {
        node.admit_team(person)?;
        let refuse = |cause: String, next_step: &str| Err(Code::InvalidArgument.because(cause, next_step));
        if node.id == home.node {
            return refuse(format!("{} is the Team's own Node", node.name), "Name another.");
        }
        let Some(own) = home.git_project() else {
            let cause =
                format!("Team {} has no git project, and a helper's Work travels as commits", home.name);
            return refuse(cause, "Make a Team on a git repository.");
        };
        let project = node.project(&own.name)?;
        if project.base.is_none() {
            let cause = format!("the project {} of Node {} is not a git repository", project.name, node.name);
            return refuse(cause, "Add a clone there under that name.");
        }
        let (team, node_name) = (TeamId::generate(), node.name.clone());
        Ok(Self { team, name, node: node.id, node_name, project: project.id, has_ended: false })
    }
}

impl Team {
    pub fn active_helpers(&self) -> impl Iterator<Item = &Helper> {
        self.helpers.iter().filter(|helper| !helper.has_ended)
    }

    pub fn helper(&self, id: Option<TeamId>) -> Option<&Helper> {
        self.helpers.iter().find(|helper| Some(helper.team) == id)
    }

    /// The one that is there now, or else the last that was.
    pub fn helper_on(&self, node: NodeId) -> Option<&Helper> {
        self.helpers.iter().filter(|helper| helper.node == node).max_by_key(|helper| !helper.has_ended)
    }

    /// Where the sessions of that helper run, or the Team's own.
    pub fn node_of(&self, helper: Option<TeamId>) -> NodeId {
        self.helper(helper).map_or(self.node, |helper| helper.node)
    }

    pub fn node_name_of(&self, member: &Member) -> &Name {
        self.helper(member.helper()).map_or(&self.node_name, |helper| &helper.node_name)
    }

    /// A branch moves to another Node only as a turn about its Work starts there.
    pub fn require_branch_at_hand(&self, actor: &Member, work: &Work) -> Result<()> {
        let is_elsewhere = work.helper_node.unwrap_or(self.node) != self.node_of(actor.helper());
        if actor.session().is_some()
            && actor.turn != InTurn::About(work.handle)
            && work.usage.turns > 0
            && is_elsewhere
        {
            return Err(Code::NotReady.because(
                format!("{} was begun on another Node, and its branch is there", work.handle),
                "End your turn. If it is for you, it comes with a turn of its own.",
            ));
        }
        Ok(())
    }

    /// The Node that has the latest of a Work's branch. `asker` knows what it has itself.
    pub fn branch_node(&self, work: &Work, asker: NodeId) -> NodeId {
        match self.owner_of(work) {
            Some(owner) if owner.session().is_none() => self.node,
            Some(owner)
                if owner.turn == InTurn::About(work.handle) && self.node_of(owner.helper()) != asker =>
            {
                self.node_of(owner.helper())
            }
            _ => work.helper_node.unwrap_or(self.node),
        }
    }
}
