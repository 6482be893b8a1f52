//! Reads what is live in a Team: all that the turn rules look at, and that its Node is told.
//! The first round trip says which other tables have anything, and only those are read.

use harness_proto::{
    Result,
    ids::{LinkId, MembershipId, TeamId},
};

use super::{
    Tx, delivery, helper, hold,
    integration::integration_columns,
    is_cut_off, read_if, rows,
    session::{LiveSession, session_columns},
    sql,
    turn::{self, Turn},
};
use crate::domain::{
    budget::Budget,
    integration::Integration,
    team::Team,
    turn::{Candidate, MemberState, OpenTurn, Shared, Situation},
    work::Status,
};

pub struct Live {
    /// The stream of its Node, if that is connected.
    pub link: Option<LinkId>,
    /// `None` if it has no open run.
    pub situation: Option<Situation>,
    pub integration: Option<Integration>,
    /// Those that its Node has not reported gone, removed members' included.
    pub sessions: Vec<LiveSession>,
    pub turns: Vec<Turn>,
    pub has_controls: bool,
    pub has_queries: bool,
    /// For its Node or its queue.
    pub has_jobs: bool,
    has_waits: bool,
}

/// A managed member: its session, and its part in the latest run.
struct Managed {
    session: LiveSession,
    has_ended: bool,
    state: Option<MemberState>,
}

rows! {
    Live {
        link: link_id, situation: [run_id], integration: [integration_id], sessions: (), turns: (), has_controls, has_queries,
        has_jobs: has_queue, has_waits,
    }
    Situation {
        paused, unattended, closing, has_jobs, queued, budget: _, warned: budget_warned, node_online, draining, node_is_busy, runner_is_busy, opening: is_opening,
        quiet_for: (|row| row.duration("quiet_for").map(Option::unwrap_or_default)), has_unfinished_work, has_finished_work,
        members: (), shared: (), deliveries: (), linked_waits: (), helpers: (),
    }
    Managed { session: _, has_ended, state: [run_id] }
    MemberState {
        history: _, hold, turn: (), works: (), blocked: (), uninspected: (), usage: _, away: (),
        fallback_left: (|row| row.duration("fallback_left")),
    }
    Candidate { work: _, in_progress, begun, priority, occupied, passed_on, usage: _ }
    Shared { work: _, priority, waiting, roles: eligible_roles, declined_by }
}

pub async fn load(tx: &Tx, whole: &Team) -> Result<Live> {
    let team = whole.id;
    let (live, managed, deliveries) =
        futures::try_join!(summary(tx, team), managed(tx, team), delivery::live(tx, team))?;
    let any_in_turn = managed.iter().any(|member| member.session.in_turn);
    let has_work = !managed.is_empty() && live.situation.as_ref().is_some_and(|it| it.has_unfinished_work);
    let of_work = live.situation.as_ref().map(|it| it.budget.of_work()).unwrap_or_default();
    let (helpers, turns, owned, shared, linked_waits) = futures::try_join!(
        read_if(!whole.helpers.is_empty(), helper::states(tx, team)),
        read_if(any_in_turn, turn::open(tx, team)),
        read_if(has_work, owned_work(tx, team)),
        read_if(has_work, shared_work(tx, team, of_work)),
        read_if(live.has_waits, tx.all(sql!("SELECT * FROM linked_wait WHERE team_id = $1", team))),
    )?;

    let mut live = Live {
        situation: live.situation.map(|it| Situation { shared, deliveries, linked_waits, helpers, ..it }),
        ..live
    };
    for Managed { session, has_ended, state } in managed {
        if let Some((situation, state)) = live.situation.as_mut().zip(state) {
            // Its turn may be left from the last run. It is busy all the same.
            let turn = turns.iter().find(|turn| turn.member == session.member).map(|turn| OpenTurn {
                started: turn.started,
                standing_still: turn.stalled || !turn.questions.is_empty(),
                asking: !turn.questions.is_empty() && !turn.interrupt,
                offered: turn.work.filter(|_| turn.offered && turn.charged.is_none()).map(|work| work.id),
                charged: turn.charged,
                interrupted: turn.interrupt,
                spent: turn.spent,
                share: if whole.latest_run == Some(turn.run) { turn.share } else { Default::default() },
            });
            let helper = situation.helpers.iter().find(|helper| Some(helper.team) == session.fixed.helper);
            let away = helper.and_then(|helper| helper.away(whole.bounds.absence));
            situation.members.insert(session.member, MemberState { turn, away, ..state });
        }
        live.sessions.extend((!has_ended).then_some(session));
    }
    for (owner, status, candidate) in owned {
        let state = live.situation.as_mut().and_then(|situation| situation.members.get_mut(&owner));
        match state {
            Some(state) if status == Status::Blocked => state.blocked.push(candidate.work),
            Some(state) if status == Status::Review => state.uninspected.push(candidate.work.id),
            Some(state) => state.works.push(candidate),
            None => {}
        }
    }
    Ok(Live { turns, ..live })
}

async fn summary(tx: &Tx, team: TeamId) -> Result<Live> {
    const TEXT: &str = concat!(
        "SELECT n.link_id, coalesce(n.online_until > now(), false) AS node_online, n.draining, ",
        integration_columns!(),
        ", r.id AS run_id, r.status = 'paused' AS paused, r.budget_turns, r.budget_tokens, r.budget_microdollars,
           r.budget_work_turns, r.budget_work_microdollars,
           r.unattended, coalesce(r.until <= clock_timestamp(), false) AS closing,
           r.budget_warned, extract(epoch FROM clock_timestamp() - t.moved_at)::float8 AS quiet_for,
           r.done_count + r.cancelled_count > 0 AS has_finished_work, coalesce(i.opening, false) AS is_opening,
           i.sync_seq IS NOT NULL OR jobs.running > 0 OR (jobs.queued > 0 AND q.is_stuck IS NOT true) AS node_is_busy,
           jobs.total > jobs.waiting AS has_jobs, jobs.running + jobs.queued AS queued, jobs.total > 0 OR q.is_active IS true AS has_queue,
           EXISTS (SELECT FROM lease WHERE team_id = $1 AND expires_at > now()) AS runner_is_busy,
           EXISTS (SELECT FROM work WHERE team_id = $1 AND status NOT IN ('done', 'cancelled') AND claim_mode <> 'proposal')
               AS has_unfinished_work,
           EXISTS (SELECT FROM control WHERE team_id = $1 AND state IN ('pending', 'recovery_required')) AS has_controls,
           EXISTS (SELECT FROM errand WHERE team_id = $1) AS has_queries,
           EXISTS (SELECT FROM linked_wait WHERE team_id = $1) AS has_waits
         FROM team t JOIN node n ON n.id = t.node_id
         LEFT JOIN team_run r ON r.team_id = $1 AND r.ended_seq IS NULL
         LEFT JOIN integration i ON i.team_id = $1 AND NOT i.retired
         LEFT JOIN queue q ON q.team_id = $1,
         (SELECT count(*) AS total, count(*) FILTER (WHERE node_task = 'running') AS running,
                 count(*) FILTER (WHERE node_task = 'queued') AS queued, count(*) FILTER (WHERE node_task = 'waiting') AS waiting
          FROM work WHERE team_id = $1 AND node_task IS NOT NULL) jobs
         WHERE t.id = $1"
    );
    tx.one(sql!(TEXT, team)).await
}

async fn managed(tx: &Tx, team: TeamId) -> Result<Vec<Managed>> {
    const TEXT: &str = concat!(
        "SELECT ",
        session_columns!(),
        ", s.ended_at IS NOT NULL AS has_ended, r.*, ",
        hold!(),
        " AS hold, extract(epoch FROM clock_timestamp() - r.last_ended_at)::float8 AS rested,
           extract(epoch FROM s.fallback_until - clock_timestamp())::float8 AS fallback_left
         FROM membership m JOIN agent_session s ON s.agent_id = m.agent_id
         LEFT JOIN member_run r ON r.team_id = $1 AND r.member_id = m.id
                               AND r.run_id = (SELECT latest_run_id FROM team WHERE id = $1)
         WHERE m.team_id = $1 AND (s.ended_at IS NULL OR r.id IS NOT NULL) ORDER BY m.id"
    );
    tx.all(sql!(TEXT, team)).await
}

/// What is ready and not submitted; and of a helper's agents, also what is submitted and has not been fetched.
async fn owned_work(tx: &Tx, team: TeamId) -> Result<Vec<(MembershipId, Status, Candidate)>> {
    const TEXT: &str = concat!(
        "SELECT w.owner_id, w.status::text, w.id AS work_id, w.handle AS work_handle, w.version, w.priority,
                w.status = 'in_progress' AS in_progress, w.session_id IS NOT NULL AS begun, w.declined_by <> '{}' AS passed_on,
                w.turns, w.unpriced_turns, w.tokens, w.microdollars,
                w.id IN (SELECT charged_id FROM turn t WHERE team_id = $1 AND outcome IS NULL AND interrupt
                                                         AND charged_id IS NOT NULL AND NOT ",
        is_cut_off!(),
        ") AS occupied
         FROM agent_session s JOIN work w ON w.team_id = $1 AND w.owner_id = s.member_id
         WHERE s.board_id = $1 AND s.ended_at IS NULL AND w.status NOT IN ('done', 'cancelled') AND w.ready
           AND (w.status <> 'review' OR (s.home_id IS NOT NULL AND w.node_task = 'running' AND w.assessment ->> 'fork' IS NULL))"
    );
    tx.all(sql!(TEXT, team)).await
}

/// For each managed member that may be free, and each set of roles that Work asks for, the best eight that are not on offer.
/// If other members take all of those, their turns bring another look. `asked` hops along the index `work_to_offer` from
/// one set of roles to the next, so this does not grow with the board.
async fn shared_work(tx: &Tx, team: TeamId, limit: Budget) -> Result<Vec<Shared>> {
    const TEXT: &str = "WITH RECURSIVE
         unowned AS NOT MATERIALIZED (
             SELECT * FROM work
             WHERE team_id = $1 AND status = 'open' AND owner_id IS NULL AND claim_mode = 'team_claim' AND ready),
         asked (roles) AS (
             (SELECT eligible_roles FROM unowned ORDER BY 1 LIMIT 1)
             UNION ALL SELECT (SELECT eligible_roles FROM unowned WHERE eligible_roles > roles ORDER BY 1 LIMIT 1)
                       FROM asked WHERE roles IS NOT NULL)
         SELECT DISTINCT best.* FROM asked, agent_session s, LATERAL (
             SELECT id AS work_id, handle AS work_handle, version, priority, waiting, eligible_roles,
                    declined_by || creator_id AS declined_by
             FROM unowned WHERE eligible_roles = roles AND s.member_id <> ALL(declined_by || creator_id)
               AND coalesce(turns < $2, true) AND coalesce(microdollars < $3, true)
               AND id <> ALL(ARRAY(SELECT work_id FROM turn
                                   WHERE team_id = $1 AND outcome IS NULL AND offered AND charged_id IS NULL))
             ORDER BY array_position('{urgent,high,normal,low}', priority::text), waiting DESC, handle LIMIT 8) best
         WHERE s.board_id = $1 AND s.ended_at IS NULL AND roles IS NOT NULL
           AND NOT EXISTS (SELECT FROM turn WHERE team_id = $1 AND member_id = s.member_id AND outcome IS NULL
                                              AND question_ids = '{}')";
    tx.all(sql!(TEXT, team, limit.turns, limit.microdollars)).await
}
