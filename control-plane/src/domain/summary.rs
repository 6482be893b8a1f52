//! What each member of a run is doing, and the board in a few lines.

use harness_proto::{
    Name,
    ids::{Handle, MemberRunId},
    limits::BOARD_SUMMARY_CHARS,
    text::some_of,
};

use super::{budget::Usage, run::Counts, work::Status};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MemberState {
    Idle,
    Working,
    AwaitingReview,
    Blocked,
    Waiting,
    Failed,
    Retired,
}

/// A member's part in a run.
#[derive(Clone, Debug)]
pub struct MemberRun {
    pub id: MemberRunId,
    pub name: Name,
    pub role: Name,
    /// `None` for a person.
    pub provider: Option<Name>,
    pub native_session_id: Option<String>,
    pub retired: bool,
    pub turn: Option<OpenTurn>,
    /// Its Work in progress; failing that, one that is blocked; failing that, one in review.
    pub started_work: Option<(Handle, Status)>,
    pub failure: Option<String>,
    /// What it said that it is waiting for, or else whose answer it needs.
    pub wait: Option<String>,
    pub asked: Option<Name>,
    pub unacknowledged: i64,
    pub unread: i64,
    pub usage: Usage,
}

#[derive(Clone, Debug)]
pub struct OpenTurn {
    pub started: bool,
    pub action: String,
    pub work: Option<Handle>,
}

impl MemberRun {
    /// What it is doing, and to which Work.
    pub fn state(&self) -> (MemberState, Option<Handle>) {
        let handle = self.started_work.map(|(handle, _)| handle);
        match (&self.turn, self.started_work.map(|(_, status)| status)) {
            _ if self.retired => (MemberState::Retired, None),
            (None, _) if self.failure.is_some() => (MemberState::Failed, handle),
            (None, None | Some(Status::InProgress)) if self.wait.is_some() || self.asked.is_some() => {
                (MemberState::Waiting, handle)
            }
            (_, Some(Status::InProgress)) => (MemberState::Working, handle),
            // A turn that is only winding up, after blocking or submitting, is not more Work.
            (Some(turn), _) if turn.work != handle => (MemberState::Working, turn.work),
            (_, Some(Status::Blocked)) => (MemberState::Blocked, handle),
            (_, Some(_)) => (MemberState::AwaitingReview, handle),
            (Some(_), None) => (MemberState::Working, None),
            (None, None) => (MemberState::Idle, None),
        }
    }

    pub fn action(&self) -> Option<String> {
        match (&self.turn, &self.wait) {
            (Some(turn), _) if !turn.started => Some("starting a turn".to_owned()),
            (Some(turn), _) if turn.action.is_empty() => Some("in a turn".to_owned()),
            (Some(turn), _) => Some(turn.action.clone()),
            (None, Some(wait)) => Some(format!("waiting: {wait}")),
            (None, None) => self.asked.as_ref().map(|name| format!("waiting for {name}'s answer")),
        }
    }
}

/// Counts by status, then members by state. It names as many members as fit, and counts the rest.
pub fn board(counts: Counts, members: &[MemberRun]) -> String {
    let Counts { open, in_progress, blocked, review, done, cancelled } = counts;
    let headline = format!(
        "open {open}, in_progress {in_progress}, blocked {blocked}, review {review}, done {done}, cancelled {cancelled}"
    );
    let groups = [
        ("working", MemberState::Working),
        ("awaiting-review", MemberState::AwaitingReview),
        ("blocked", MemberState::Blocked),
        ("waiting", MemberState::Waiting),
        ("failed", MemberState::Failed),
        ("idle", MemberState::Idle),
    ]
    .map(|(label, state)| (label, names_in(state, members)));

    let render = |most: usize| -> String {
        let filled = groups.iter().filter(|(_, names)| !names.is_empty());
        filled.fold(headline.clone(), |text, (label, names)| {
            format!("{text}\n{label}: {}", some_of(names, most))
        })
    };
    // Shorter than the limit, so that it still holds once printed with a line end.
    (1..=40)
        .rev()
        .map(render)
        .find(|text| text.chars().count() < BOARD_SUMMARY_CHARS)
        .unwrap_or_else(|| render(0))
}

fn names_in(state: MemberState, members: &[MemberRun]) -> Vec<String> {
    let label = |member: &MemberRun| match member.state() {
        (found, _) if found != state => None,
        (_, Some(work)) => Some(format!("{} ({work})", member.name)),
        (_, None) => Some(member.name.to_string()),
    };
    members.iter().filter_map(label).collect()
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
            provider: None,
            native_session_id: None,
            retired: false,
            turn: None,
            started_work,
            failure: None,
            wait: None,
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
