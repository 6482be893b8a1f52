//! What the turn rules remember about each managed member within a run.

use harness_proto::{
    Result,
    ids::{MembershipId, RunId, Seq, TeamId},
};

use super::{Statement, rows, sql};
use crate::domain::turn::{Continued, Failing, Fault, History};

rows! {
    History {
        held: held_seq, last_outcome, cleared, owes_news, wait, missing, left_provider, continued: [continued_work_id],
        rested: (|row| row.duration("rested").map(Option::unwrap_or_default)),
        failing: (|row| row.get::<Option<Seq>>("failed_seq")?.map(|_| row.read()).transpose()),
    }
    Continued { work: continued_work_id, version: continued_version, times: continuations }
    Failing {
        times: failures, cause: failure, seq: failed_seq, given_up, resets_in: (|row| row.duration("resets_in")),
        fault: (|row| Ok(row.get::<Option<Fault>>("fault")?.unwrap_or(Fault::Passing))),
    }
}

pub fn save(team: TeamId, run: RunId, member: MembershipId, history: History) -> Statement {
    let (continued, failing) = (history.continued, history.failing.as_ref());
    sql!(
        "UPDATE member_run SET last_outcome = $4, cleared = $5, owes_news = $6, held_seq = $7, wait = $8,
                continued_work_id = $9, continued_version = $10, continuations = $11,
                failures = $12, failure = $13, failed_seq = $14, given_up = $15,
                last_ended_at = now() - make_interval(secs => $16), fault = $17, resets_in = $18, missing = $19,
                left_provider = $20
         WHERE team_id = $1 AND run_id = $2 AND member_id = $3",
        team,
        run,
        member,
        history.last_outcome,
        history.cleared,
        history.owes_news,
        history.held,
        history.wait.clone(),
        continued.map(|so_far| so_far.work),
        continued.map(|so_far| so_far.version),
        continued.map_or(0, |so_far| so_far.times),
        failing.map_or(0, |failing| failing.times),
        failing.map(|failing| failing.cause.clone()),
        failing.map(|failing| failing.seq),
        failing.is_some_and(|failing| failing.given_up),
        history.rested.as_secs_f64(),
        failing.map(|failing| failing.fault),
        failing.and_then(|failing| failing.resets_in).map(|delay| delay.as_secs_f64()),
        history.missing.clone(),
        history.left_provider.clone(),
    )
}

pub fn set_wait(team: TeamId, run: RunId, member: MembershipId, reason: String) -> Statement {
    sql!(
        "UPDATE member_run SET wait = $4 WHERE team_id = $1 AND run_id = $2 AND member_id = $3",
        team,
        run,
        member,
        reason
    )
}

/// For a member that has been put on another provider.
pub fn set_left_provider(team: TeamId, run: RunId, member: MembershipId, provider: String) -> Statement {
    sql!(
        "UPDATE member_run SET left_provider = $4 WHERE team_id = $1 AND run_id = $2 AND member_id = $3",
        team,
        run,
        member,
        provider
    )
}

pub fn hold_back(team: TeamId, run: RunId, member: MembershipId, seq: Seq) -> Statement {
    sql!(
        "UPDATE member_run SET held_seq = $4 WHERE team_id = $1 AND run_id = $2 AND member_id = $3",
        team,
        run,
        member,
        seq
    )
}

/// Gives `member`, or everyone, all their continuations and retries again, and ends any hold.
pub fn clear(team: TeamId, run: RunId, member: Option<MembershipId>) -> Statement {
    sql!(
        "UPDATE member_run SET cleared = true, held_seq = NULL, continuations = 0, failures = 0, failure = NULL,
                               failed_seq = NULL, given_up = false
         WHERE team_id = $1 AND run_id = $2 AND member_id = coalesce($3, member_id)",
        team,
        run,
        member,
    )
}
