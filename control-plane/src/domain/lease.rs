//! Who is running what. The queue and the board say which jobs are wanted, and a job's name holds all that its result
//! depends on. A lease only keeps two checkers off the same job.

use std::collections::{BTreeMap, BTreeSet};

use harness_proto::{
    Code, Error, Gate,
    ids::{Handle, LeaseId, MembershipId, NodeId, WorkId},
};

use super::{queue::Queue, team::Team, work::Work};

#[derive(Clone, Debug, PartialEq)]
pub struct Lease {
    pub id: LeaseId,
    pub job: String,
    /// The Work that a ci member is carrying out; or for a check, the first that has the gate.
    pub work: WorkId,
    /// Whose runner has it; or while it is on offer, the only one whose may.
    pub member: Option<MembershipId>,
    pub node: Option<NodeId>,
    /// What is checked out.
    pub commit: Option<String>,
    pub term: Term,
    /// How many leases on this job have run out.
    pub expiries: i64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Term {
    Offered,
    Running,
    /// It has run out, and that has yet to be counted.
    Over,
    /// The Team's own Node has it. Nothing can land without that, so it is not taken away.
    Lasting,
}

impl Lease {
    pub fn offer(job: String, work: WorkId, commit: Option<String>) -> Self {
        let (id, term) = (LeaseId::generate(), Term::Offered);
        Self { id, job, work, member: None, node: None, commit, term, expiries: 0 }
    }

    pub fn is_check(&self) -> bool {
        self.job.starts_with("check ")
    }
}

pub fn lost(why: &str) -> Error {
    Code::GenerationFenced.because(format!("this lease is over: {why}"), "Stop, and take the next job.")
}

/// The jobs that somebody has in hand.
pub fn taken(leases: &[Lease]) -> BTreeSet<String> {
    leases.iter().filter(|lease| lease.term != Term::Offered).map(|lease| lease.job.clone()).collect()
}

/// One lease for each check that is wanted, and for no other. The Team's Node is given as many as it has `places`
/// for, and the rest are on offer.
pub fn share_out(
    team: &Team,
    queue: &Queue,
    works: &BTreeMap<Handle, Work>,
    leases: &[Lease],
    places: usize,
) -> Vec<Lease> {
    let checks = queue.checks(&taken(leases));
    let known = |job: &str| leases.iter().find(|lease| lease.job == job);
    let is_home = |job: &str| known(job).is_some_and(|lease| lease.term == Term::Lasting);
    let mut free = places.saturating_sub(checks.iter().filter(|(_, check)| is_home(&check.job())).count());
    // What no other checker may take comes first.
    let (own, any): (Vec<_>, Vec<_>) =
        checks.into_iter().partition(|(batch, check)| !queue.may_travel(batch, check));
    let of_checks = own.into_iter().chain(any).filter_map(|(_, check)| {
        let work = works.get(&check.work)?.id;
        let offer = || Lease::offer(check.job(), work, Some(check.point.commit.clone()));
        let mut lease = known(&check.job()).cloned().unwrap_or_else(offer);
        match &check.gate {
            Gate::Ci(name) => lease.member = team.named(name).ok().map(|runner| runner.id),
            _ if lease.term == Term::Offered && free > 0 => {
                (lease.node, lease.term, free) = (Some(team.node), Term::Lasting, free - 1);
            }
            _ => {}
        }
        Some(lease)
    });
    of_checks.chain(leases.iter().filter(|lease| !lease.is_check()).cloned()).collect()
}
