//! What each member of a run is doing, and the board in a few lines.

use harness_proto::{
    Name,
    ids::{Handle, MemberRunId},
    limits::BOARD_SUMMARY_CHARS,
    text::{clip, some_of, span},
};

use super::{
    bounds::Bounds,
    budget::Usage,
    run::{self, Counts},
    session::Hold,
    team::{Kind, Session},
    turn::{Fault, History},
    work::Status,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MemberState {
    Idle,
    Working,
    AwaitingReview,
    Blocked,
    Waiting,
    Failed,
    Parked,
    Stalled,
    Held(Hold),
    Invited,
    Offline,
}

/// A member's part in a run.
#[derive(Clone, Debug)]
pub struct MemberRun {
    pub id: MemberRunId,
    pub name: Name,
    pub role: Name,
    pub kind: Kind,
    /// Nobody has used its ticket yet.
    pub invited: bool,
    /// The Work that its runners hold leases on.
    pub leased: Vec<Handle>,
    /// `None` unless it is managed.
    pub session: Option<Session>,
    /// The place of the fallback that it is on, or 0.
    pub fallback: i64,
    pub native_session_id: Option<String>,
    pub hold: Option<Hold>,
    pub retired: bool,
    /// It is managed, and its Node is offline.
    pub is_offline: bool,
    pub run_status: run::Status,
    pub turn: Option<OpenTurn>,
    /// Its Work in progress; failing that, one that is blocked; failing that, one in review.
    pub started_work: Option<(Handle, Status)>,
    pub history: History,
    /// The member whose answer it needs.
    pub asked: Option<Name>,
    pub unacknowledged: i64,
    pub unread: i64,
    pub usage: Usage,
}

#[derive(Clone, Debug)]
pub struct OpenTurn {
    pub started: bool,
    pub action: String,
    pub stalled: bool,
    /// Its provider is waiting for an answer.
    pub asking: bool,
    pub work: Option<Handle>,
}

impl MemberRun {
    /// What it is doing, and to which Work.
    pub fn state(&self) -> (MemberState, Option<Handle>) {
        match self.last_known() {
            (MemberState::Working | MemberState::Stalled, work) if self.is_offline => {
                (MemberState::Offline, work)
            }
            (MemberState::Working, work) if self.waits_for_run() => (MemberState::Waiting, work),
            known => known,
        }
    }

    /// It has Work in progress, and gets no turn for it.
    fn waits_for_run(&self) -> bool {
        let has_work = matches!(self.started_work, Some((_, Status::InProgress)));
        has_work && self.session.is_some() && self.turn.is_none() && self.run_status != run::Status::Running
    }

    fn last_known(&self) -> (MemberState, Option<Handle>) {
        let handle = self.started_work.map(|(handle, _)| handle);
        let fault = self.history.failing.as_ref().map(|failing| failing.fault);
        let waiting = self.history.wait.is_some() || self.history.held.is_some() || self.asked.is_some();
        match (&self.turn, self.started_work.map(|(_, status)| status)) {
            _ if self.invited => (MemberState::Invited, None),
            _ if let Some(first) = self.leased.first() => (MemberState::Working, Some(*first)),
            _ if let Some(hold) = self.hold => (MemberState::Held(hold), handle),
            (Some(turn), _) if turn.stalled => (MemberState::Stalled, handle.or(turn.work)),
            (Some(turn), _) if turn.asking => (MemberState::Waiting, handle.or(turn.work)),
            (None, _) if fault == Some(Fault::Limit) => (MemberState::Parked, handle),
            (None, _) if fault.is_some() => (MemberState::Failed, handle),
            (None, None | Some(Status::InProgress)) if waiting => (MemberState::Waiting, handle),
            (_, Some(Status::InProgress)) => (MemberState::Working, handle),
            // A turn that is only winding up, after blocking or submitting, is not more Work.
            (Some(turn), _) if turn.work != handle => (MemberState::Working, turn.work),
            (_, Some(Status::Blocked)) => (MemberState::Blocked, handle),
            (_, Some(_)) => (MemberState::AwaitingReview, handle),
            (Some(_), None) => (MemberState::Working, None),
            (None, None) => (MemberState::Idle, None),
        }
    }

    pub fn action(&self, bounds: Bounds) -> Option<String> {
        let for_answer = || self.asked.as_ref().map(|name| format!("waiting for {name}'s answer"));
        if let Some((hold, session)) = self.hold.zip(self.session.as_ref()) {
            return Some(hold.explain(&self.name, session.id).1);
        }
        match (&self.turn, &self.history.wait) {
            _ if !self.leased.is_empty() => {
                Some(format!("running its command for {}", some_of(&self.leased, 10)))
            }
            (Some(turn), _) if turn.asking => for_answer(),
            (Some(turn), _) if !turn.started => Some("starting a turn".to_owned()),
            (Some(turn), _) if turn.action.is_empty() => Some("in a turn".to_owned()),
            (Some(turn), _) => Some(turn.action.clone()),
            _ if let Some(left) = self.history.parked_for(bounds) => {
                Some(format!("tries again in {}", span(left)))
            }
            _ if self.history.held.is_some() => Some("interrupted".to_owned()),
            (None, Some(wait)) => Some(format!("waiting: {}", clip(wait, 200))),
            (None, None) => {
                for_answer().or(self.waits_for_run().then(|| format!("the run is {}", self.run_status)))
            }
        }
    }
}

/// Counts by status, then members by state. It names as many members as fit, and counts the rest.
pub fn board(counts: Counts, members: &[MemberRun]) -> String {
    let Counts { open, in_progress, blocked, review, done, cancelled } = counts;
    let headline = format!(
        "open {open}, in_progress {in_progress}, blocked {blocked}, review {review}, done {done}, cancelled {cancelled}"
    );
    let label = |member: &MemberRun| match member.state().0 {
        MemberState::Working => "working",
        MemberState::AwaitingReview => "awaiting-review",
        MemberState::Blocked => "blocked",
        MemberState::Waiting | MemberState::Parked => "waiting",
        MemberState::Failed | MemberState::Stalled | MemberState::Held(Hold::RecoveryRequired) => "failed",
        MemberState::Held(_) => "held",
        MemberState::Idle => "idle",
        MemberState::Invited => "invited",
        MemberState::Offline => "offline",
    };
    let names_in = |group: &str| -> Vec<String> {
        members.iter().filter(|member| !member.retired && label(member) == group).map(name_and_work).collect()
    };
    let groups =
        ["working", "awaiting-review", "blocked", "waiting", "failed", "offline", "held", "idle", "invited"];
    let groups = groups.map(|group| (group, names_in(group)));
    let render = |most: usize| -> String {
        let filled = groups.iter().filter(|(_, names)| !names.is_empty());
        filled.fold(headline.clone(), |text, (label, names)| {
            format!("{text}\n{label}: {}", some_of(names, most))
        })
    };
    // Shorter than the limit, so that it still holds once printed with a line end.
    let fits = |text: &String| text.chars().count() < BOARD_SUMMARY_CHARS;
    (1..=40).rev().map(render).find(fits).unwrap_or_else(|| render(0))
}

fn name_and_work(member: &MemberRun) -> String {
    member.state().1.map_or_else(|| member.name.to_string(), |work| format!("{} ({work})", member.name))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::domain::examples::name;

    fn member(called: &str, started_work: Option<(Handle, Status)>) -> MemberRun {
        MemberRun {
            id: MemberRunId::generate(),
            name: name(called),
            role: name("dev"),
            kind: Kind::Person,
            invited: false,
            leased: vec![],
            fallback: 0,
            session: None,
            native_session_id: None,
            hold: None,
            retired: false,
            is_offline: false,
            run_status: run::Status::Running,
            turn: None,
            started_work,
            history: History::default(),
            asked: None,
            unacknowledged: 0,
            unread: 0,
            usage: Usage::default(),
        }
    }

    #[test]
    fn a_small_team_is_named_in_full() {
        let members = [member("dev", Some((Handle(2), Status::Review))), member("qa", None)];
        assert_eq!(
            board(Counts { review: 1, ..Counts::default() }, &members),
            "open 0, in_progress 0, blocked 0, review 1, done 0, cancelled 0\nawaiting-review: dev (W2)\nidle: qa"
        );
    }

    #[test]
    fn the_largest_team_with_the_longest_names_still_fits() {
        let statuses = [None, Some(Status::InProgress), Some(Status::Blocked), Some(Status::Review)];
        let members: Vec<_> = (0..256)
            .map(|n| member(&format!("{n:m>64}"), statuses[n % 4].map(|s| (Handle(99_999), s))))
            .collect();
        let text = board(Counts::default(), &members);
        assert!(text.chars().count() < BOARD_SUMMARY_CHARS && text.ends_with("and 63 more"), "{text}");
    }
}
