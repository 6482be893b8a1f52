//! Work that Harness submits itself: a revert, or what a person has committed to the integration branch. It goes through
//! the queue with no turn. If it conflicts or fails, it is left on the board like any other.

use harness_proto::{
    Code, Result,
    ids::Handle,
    limits::{self, TITLE_CHARS},
    text::{clip, one_line, some_of},
};

use super::{Change, Holder, Landed, Priority, Source, State, Status, Step, Terms, Work, draft};
use crate::domain::{
    event::EventKind,
    paths::OwnedPath,
    team::{Actor, Member, Team},
};

/// What the source of a person's commit begins with.
pub const COMMIT_SOURCE: &str = "commit:";

/// The new Work, and then its submission.
pub type Submitted = (Change, Change);

/// `unfinished` are the Team's other reverts.
pub fn landed(work: &Work, unfinished: &[Work]) -> Result<Landed> {
    let (id, handle) = (work.id, work.handle);
    let under_way = unfinished.iter().find(|revert| revert.reverts.iter().any(|it| it.id == id));
    let (code, cause, next_step) = match (&work.assessment.landed, work.reverted_by, under_way) {
        (_, Some(by), _) => {
            (Code::AlreadyExists, format!("{by} has reverted it"), "Leave it out.".to_owned())
        }
        (.., Some(Work { handle: by, .. })) => (
            Code::AlreadyExists,
            format!("{by} is to do that"),
            format!("Wait for it; or, to revert in another way, first run `harness work cancel {by}`."),
        ),
        _ if !work.status().is_final() => (
            Code::InvalidTransition,
            format!("it is {}, and has not landed", work.status()),
            format!("Give it up with `harness work cancel {handle}`."),
        ),
        (None, ..) => {
            (Code::InvalidTransition, "nothing of it has landed".to_owned(), "Leave it out.".to_owned())
        }
        _ if let [first, ..] = &work.reverts[..] => (
            Code::InvalidTransition,
            "it is a revert itself".to_owned(),
            format!("Have that done again with `harness work retry {}`.", first.handle),
        ),
        (Some(commit), ..) => return Ok(Landed { id, handle, commit: commit.clone() }),
    };
    Err(code.because(format!("cannot revert {handle}: {cause}"), next_step))
}

/// `works` have the last to have landed first.
pub fn revert(
    team: &mut Team,
    actor: &Member,
    works: &[&Work],
    reverts: Vec<Landed>,
    reason: &str,
) -> Result<Submitted> {
    limits::at_most("the revert", reverts.len(), limits::DEPENDENCIES, "Works")?;
    let handles: Vec<Handle> = reverts.iter().rev().map(|it| it.handle).collect();
    let title = match works {
        [only] => format!("Revert {}: {}", only.handle, only.terms.title),
        _ => format!("Revert {}", some_of(&handles, 10)),
    };
    let commits: Vec<&str> = reverts.iter().map(|it| it.commit.get(..12).unwrap_or(&it.commit)).collect();
    let context = format!(
        "{} wants {} taken out of {}, and Harness could not do that alone. Unless this Work's branch has the revert \
         already, run `git revert -m 1 {}`. Put right what stands in the way, and keep what other Work has done.\n\n\
         The reason: {}",
        actor.name,
        some_of(&handles, 100),
        team.integration_branch(),
        commits.join(" "),
        clip(reason, limits::ENTRY_BYTES),
    );
    let mut created = draft::add(team, terms(&title, context)?, actor.into())?;
    created.work.reverts = reverts;
    let branch = team.branch(created.work.id, created.work.handle).unwrap_or_default();
    Ok(submit(team, created, format!("refs/heads/{branch}"), reason))
}

pub fn source_of(commit: &str) -> Source {
    Source { name: format!("{COMMIT_SOURCE}{commit}"), digest: Vec::new() }
}

/// For commits that were found on the integration branch, up to `commit`.
pub fn adopt(team: &mut Team, commit: &str, subjects: &[String], reverts: Vec<Landed>) -> Result<Submitted> {
    let context = format!(
        "Somebody has committed {commit:.12} to {}, and it could not land as it is. It is on this Work's branch. Put right \
         what stands in the way, and keep what they meant.",
        team.integration_branch()
    );
    let title = subjects.first().map_or("A commit to the integration branch", |subject| subject);
    let mut created = draft::add(team, terms(title, context)?, Holder::harness())?;
    (created.work.source, created.work.reverts) = (Some(source_of(commit)), reverts);
    let summary = format!("Committed by hand: {}", some_of(subjects, 20));
    Ok(submit(team, created, commit.to_owned(), &summary))
}

fn terms(title: &str, context: String) -> Result<Terms> {
    let title = clip(&one_line(title), TITLE_CHARS).into_owned();
    Ok(Terms {
        context,
        priority: Priority::High,
        paths: vec![OwnedPath::parse(".")?],
        ..Terms::titled(title)
    })
}

fn submit(team: &Team, created: Change, revision: String, summary: &str) -> Submitted {
    let step = Step { team, actor: Actor::Harness, before: &created.work };
    let mut change = step.to(State::Review(Holder::harness()), EventKind::WorkSubmitted, String::new(), None);
    let work = &mut change.work;
    // Under its heading, so that no word of it is read as a result.
    (work.submission.summary, work.submission.candidate) =
        (format!("SUMMARY: {}", one_line(summary)), Some(revision));
    work.assessment.place = team.seq.next().0;
    work.reassess(team);
    change.detail = summary.to_owned();
    (created, change)
}

/// Whether it is still part of what the Team has done, or is to do.
pub fn stands(work: &Work) -> bool {
    work.status() != Status::Cancelled && work.reverted_by.is_none()
}
