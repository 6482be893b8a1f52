//! A Team's successor on another Node: its roster, and what it is to fetch from the old one.

use harness_proto::{
    Result,
    ids::{Handle, WorkId},
};
use serde::{Deserialize, Serialize};

use super::{
    node::Node,
    roster::{self, Spec},
    team::{Member, Party, Team},
};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Succession {
    pub copied: i64,
    /// The new Node has yet to fetch what follows. The successor's turns wait for that.
    pub pending: bool,
    pub head: Option<String>,
    /// Each revision on the old Node, and the branch that it is to be.
    pub branches: Vec<(String, String)>,
    /// The old Team's done Work. Once the Node has looked, only that whose commit it lacks.
    pub landed: Vec<Landed>,
    /// Work that turns out to be missing is to be done again.
    pub reopen: bool,
    pub outcome: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Landed {
    pub work: WorkId,
    pub handle: Handle,
    pub title: String,
    pub commit: String,
    pub reopened_as: Option<Handle>,
}

impl Succession {
    pub const JOB: &str = "inherit";

    /// Whether the new Node has yet to fetch `revision` from the old.
    pub fn is_fetching(&self, revision: &str) -> bool {
        let mut wanted = self.head.iter().chain(self.branches.iter().map(|(old, _)| old));
        self.pending && wanted.any(|old| old == revision)
    }

    /// What is missing, and has not been reopened.
    pub fn lost(&self) -> Vec<WorkId> {
        self.landed.iter().filter(|it| !self.pending && it.reopened_as.is_none()).map(|it| it.work).collect()
    }
}

/// Each member's namesake, beside the member. An agent's is a new one: its session stays on the old Node, and so its
/// ticket ends with the old Team. Helpers are not carried on.
pub fn roster<'a>(old: &'a Team, sponsor: &Member, node: &Node) -> Result<Vec<(&'a Member, Member)>> {
    let namesake = |member: &'a Member| {
        let Member { name, role, owned_paths, party, notifiable, .. } = member.clone();
        let party = match party {
            _ if let Some((spec, ceiling)) = Spec::like(member) => {
                let agent = roster::agent(spec, ceiling, sponsor, node, None)?;
                return Ok((member, Member { pool: member.pool.clone(), ..agent }));
            }
            Party::External { .. } => Party::External { joined: false },
            Party::Ci { .. } => Party::Ci { joined: false },
            person => person,
        };
        Ok((member, Member { notifiable, ..roster::newcomer(name, role, party, owned_paths) }))
    };
    let goes_along = |member: &&Member| !(member.revoked || member.leaving || member.helper().is_some());
    old.members.iter().filter(|member| goes_along(member) || member.id == old.host).map(namesake).collect()
}
