//! An integration branch that fails one of the project's checks by itself. Nobody is blamed for that: Work waits, and
//! each is tried once on each head, in case it is the one that mends it.

use harness_proto::{Gate, Result, ids::Handle, text::ending};
use serde::{Deserialize, Serialize};

use super::{Act, Board, Check, CheckKind, Entry, Queue, Seconds};
use crate::domain::{
    paths::OwnedPath,
    team::Team,
    work::{Priority, Terms, assessment::Wait},
};

/// The cause may be outside the repository, such as a service that is down. The wait doubles up to an hour.
const FIRST_RETRY: Seconds = 60;
const LONGEST_RETRY: Seconds = 3600;
const LOG_ENDING_BYTES: usize = 4000;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Red {
    pub head: Option<String>,
    gates: Vec<Gate>,
    pub retry_at: Seconds,
    pub retries: u32,
    /// The Work that is being tried again on the same head.
    trying: Option<Handle>,
    /// If that is cancelled, no other is opened for this head.
    has_had_repair: bool,
}

impl Queue {
    /// Whether it is up to this Work to make the check pass.
    pub(super) fn is_given(&self, entry: &Entry, gate: &Gate) -> bool {
        entry.duty(gate).is_some_and(|duty| duty.is_given)
            || self.repair.as_ref().is_some_and(|(repair, _)| *repair == entry.handle)
    }

    pub(super) fn is_retrying(&self, entry: &Entry) -> bool {
        self.red.as_ref().is_some_and(|red| red.trying == Some(entry.handle))
    }

    pub(super) fn is_red(&self, gate: &Gate) -> bool {
        self.red.as_ref().is_some_and(|red| red.gates.contains(gate))
    }

    pub(super) fn wait_for_green(&mut self, board: &Board, entry: &Entry, check: Check) -> Vec<Act> {
        let wait = Act::Wait { work: entry.handle, wait: Some(Wait::RedBase { gate: check.gate.clone() }) };
        let (head, retry_at) = (board.head.map(str::to_owned), board.now + FIRST_RETRY);
        let new = Red { head, gates: Vec::new(), retry_at, retries: 0, trying: None, has_had_repair: false };
        let red = self.red.get_or_insert(new);
        red.has_had_repair |= self.repair.is_some();
        if !red.gates.contains(&check.gate) {
            red.gates.push(check.gate.clone());
            // Their failures say nothing of any Work.
            let failed = self.batches.iter_mut().filter(|batch| batch.failure.is_some() && !batch.is_landing);
            failed.for_each(|batch| batch.truncate(0));
            self.notes.values_mut().for_each(|note| note.suspect = None);
        }
        (!red.has_had_repair).then_some(Act::Repair { check }).into_iter().chain([wait]).collect()
    }

    pub fn note_repair(&mut self, work: Handle, gate: Gate) {
        self.repair = Some((work, gate));
        self.red.iter_mut().for_each(|red| red.has_had_repair = true);
    }

    /// The gates that the head is known to fail.
    pub fn red_gates(&self, board: &Board) -> &[Gate] {
        self.red.as_ref().filter(|red| red.head.as_deref() == board.head).map_or(&[], |red| &red.gates)
    }

    /// Lets Work go on when the head has moved, and one of them when it is time to try the same head again.
    pub(super) fn follow_red(&mut self, board: &Board) -> Vec<Act> {
        let waiting = || {
            board.entries.iter().filter_map(|entry| match &entry.wait {
                Some(Wait::RedBase { gate }) => Some((entry, gate)),
                _ => None,
            })
        };
        let is_free = |(entry, gate): &(&Entry, &Gate)| !self.is_red(gate) || entry.duty(gate).is_none();
        let mut freed: Vec<Handle> = waiting().filter(is_free).map(|(entry, _)| entry.handle).collect();
        if let Some(red) = self.red.as_mut().filter(|red| red.retry_at <= board.now)
            && let Some((first, _)) = waiting().next().filter(|_| freed.is_empty())
        {
            red.retries += 1;
            red.retry_at = board.now + (FIRST_RETRY << red.retries.min(10)).min(LONGEST_RETRY);
            red.trying = Some(first.handle);
            freed.push(first.handle);
        }
        freed.into_iter().map(|work| Act::Wait { work, wait: None }).collect()
    }

    /// Work that failed on this head before passes now, so the head may be green too.
    pub(super) fn note_pass_on_red(&mut self, entry: &Entry, check: &Check) {
        self.red.take_if(|red| red.trying == Some(entry.handle) && check.kind == CheckKind::OnRed);
    }

    /// For a landing of these Works, which has passed these checks.
    pub(super) fn end_repair(&mut self, landed: &[Handle], passed: &[Check]) -> Vec<Act> {
        let has_run = |check: &&Check| check.found.as_ref().is_some_and(|found| !found.verdict.vacuous);
        let ended = self.repair.take_if(|(work, gate)| {
            landed.contains(work) || passed.iter().filter(has_run).any(|check| check.gate == *gate)
        });
        Vec::from_iter(
            ended.filter(|(work, _)| !landed.contains(work)).map(|(repair, _)| Act::Mended { repair }),
        )
    }
}

/// `log` is that of the base.
pub fn repair_work(team: &Team, check: &Check, log: &str) -> Result<Terms> {
    let (gate, branch) = (&check.gate, team.integration_branch());
    Ok(Terms {
        context: format!(
            "{gate} fails on {branch} at {:.12}, with no Work's change. Other Work waits until it passes. Find the \
             cause, and put that right. If the cause is not in the repository, report that you are blocked, and on \
             what.\n\nThe end of its log:\n{}",
            check.base,
            ending(log, LOG_ENDING_BYTES)
        ),
        completion_criteria: format!("{gate} passes, and checks as much as it did."),
        priority: Priority::Urgent,
        paths: vec![OwnedPath::parse(".")?],
        gates: vec![gate.clone()],
        ..Terms::titled(format!("Make {gate} pass on the integration branch"))
    })
}
