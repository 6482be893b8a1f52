//! What a turn leaves in its worktree. If its report says that its Work is done, that is committed, for the control
//! plane to submit.

use harness_proto::{
    Result,
    ids::WorkId,
    limits::LAST_WORDS_BYTES,
    report_form::{self, Reported},
    text::{both_ends, clip},
    v1::{self, TurnOutcome},
};
use tracing::warn;

use super::task::Session;
use crate::{
    provider::Ending,
    workspace::{Contents, Occupancy, Workspace},
};

/// Of a report, in a commit's message.
const MESSAGE_BYTES: usize = 4 << 10;

#[derive(Default)]
pub struct Leavings {
    /// The turn made a commit, or changed a file and reported on that.
    pub has_changed: bool,
    pub finding: Option<v1::WorktreeFinding>,
    pub commit_failure: Option<String>,
}

impl Session {
    /// `began_on` is the Work that the worktree was on when the turn began.
    pub(super) async fn finish(
        &mut self,
        workspace: &Workspace,
        turn: &v1::DesiredTurn,
        began_on: Option<WorkId>,
        ending: &mut Ending,
        occupancy: Occupancy,
    ) -> Leavings {
        let is_completed = ending.outcome == TurnOutcome::Completed;
        let last_words = if is_completed { ending.last_words.trim() } else { "" };
        ending.last_words = both_ends(last_words, LAST_WORDS_BYTES).replace('\0', "\u{fffd}");
        let on_work = workspace.work().unwrap_or_default();
        let given = turn.work.as_ref().filter(|work| work.id.parse().ok() == on_work);
        // A worktree stays on its last Work through turns that are about none.
        let is_on_it = on_work.is_some() && (given.is_some() || on_work != began_on);
        let result = report_form::result(&ending.last_words);
        let report = Some(&*ending.last_words).filter(|_| is_on_it && result == Some(Reported::Done));

        let mut left = Leavings::default();
        if let Some(report) = report {
            let title = given.map(|work| &*work.title).filter(|title| !title.is_empty());
            let message =
                format!("{}\n\n{}", title.unwrap_or("Finish the Work"), clip(report, MESSAGE_BYTES));
            let author = self.desired.borrow().member.clone();
            let committed =
                occupancy.evicted.run_until_cancelled(workspace.commit_rest(&author, &message)).await;
            left.commit_failure = committed.and_then(|it| it.unwrap_or_else(|error| Some(error.message)));
        }
        // Whoever is waiting for this worktree holds the repository's lock, which publishing needs.
        drop(occupancy);
        let now = contents(workspace).await;
        let before = std::mem::replace(&mut self.contents, now.clone());
        left.has_changed =
            before.zip(now.as_ref()).is_some_and(|(before, now)| before.is_behind(now, result.is_some()));
        let finding: Result<v1::WorktreeFinding> = match report {
            Some(_) => workspace.examine("").await,
            None => Ok(v1::WorktreeFinding {
                work_id: on_work.map(|id| id.to_string()).unwrap_or_default(),
                dirty_files: now.map(|now| now.dirty_files).unwrap_or_default(),
                ..Default::default()
            }),
        };
        match finding {
            Ok(finding) => left.finding = Some(finding).filter(|_| is_completed && workspace.is_git()),
            Err(error) => left.commit_failure = Some(error.message),
        }
        left
    }
}

/// It publishes them too. What cannot be published now stays where it is, for the next try.
pub async fn contents(workspace: &Workspace) -> Option<Contents> {
    workspace.contents().await.inspect_err(|error| warn!(%error, "cannot publish a Work's branch")).ok()
}
