//! Work and its dependencies.

use harness_proto::{
    Error, Gate, Name, Result,
    ids::{Handle, MembershipId, NodeId, RunId, Seq, TeamId, WorkId},
    limits::PAGE_BYTES,
    report_form,
};
use tokio_postgres::types::Json;
use uuid::Uuid;

use super::{FromRow, Page, Row, Statement, Tx, insert, read_if, rows, sql};
use crate::domain::{
    event::Subject,
    paths::{self, OwnedPath},
    queue,
    team::{Member, Team},
    work::{
        Holder, Source, State, Status, Submission, Terms, Work, WorkRef, WorkSummary,
        assessment::{Assessment, Wait},
        draft::Existing,
        job,
        reverting::COMMIT_SOURCE,
    },
};

/// Selects Work, without its long texts if the SQL expression `$brief` is true.
macro_rules! select_work {
    ($brief:literal) => {
        concat!(
            "SELECT w.seq, w.id, w.handle, w.run_id, w.version, w.status, w.owner_id, w.session_id, w.candidate_revision,
                    w.artifact_refs, w.check_refs, w.title, w.priority, w.claim_mode, w.eligible_roles, w.paths,
                    w.parent_handle, w.creator_id, w.creator, needs.*, w.assessment, w.gates, w.confined,
                    w.pre_accepted_by, w.request_id, w.source_id, w.trace, w.plan_first, w.needs_acceptance,
                    w.source, w.source_digest, w.helper_node_id, w.reverts, w.reverted_by,
                    w.turns, w.unpriced_turns, w.tokens, w.microdollars,
                    (SELECT name FROM membership WHERE team_id = w.team_id AND id = w.owner_id) AS owner,
                    CASE WHEN ", $brief, " THEN '' ELSE w.context END AS context,
                    CASE WHEN ", $brief, " THEN '' ELSE w.completion_criteria END AS completion_criteria,
                    CASE WHEN ", $brief, " THEN '' ELSE w.result_summary END AS result_summary,
                    CASE WHEN ", $brief, " THEN w.result END AS brief_result,
                    CASE WHEN ", $brief, " THEN '{}' ELSE w.earlier_summaries END AS earlier_summaries,
                    CASE WHEN ", $brief, " THEN '' ELSE w.reason END AS reason
             FROM work w, LATERAL (
                 SELECT coalesce(array_agg(d.id), '{}') AS needed_ids,
                        coalesce(array_agg(d.handle), '{}') AS needed_handles,
                        coalesce(array_agg(d.status::text), '{}') AS needed_statuses
                 FROM work_dependency edge JOIN work d ON d.id = edge.depends_on_id
                 WHERE edge.team_id = w.team_id AND edge.work_id = w.id) needs
             WHERE w.team_id = $1 AND "
        )
    };
}
pub(super) use select_work;

rows! {
    Work {
        id, handle, run: run_id, version, state: _, binding: session_id, trace, reason, submission: _, terms: _, usage: _,
        assessment: (|row| row.get("assessment").map(Option::unwrap_or_default)), parent: parent_handle, creator: _,
        dependencies: (dependencies), request: request_id, original: source_id, source: (source),
        helper_node: helper_node_id, reverted_by,
        reverts: (|row| Ok(row.get::<Option<Json<_>>>("reverts")?.map(|json| json.0).unwrap_or_default())),
    }
    Submission { summary: result_summary, candidate: candidate_revision, artifact_refs, check_refs, earlier_summaries, brief_result }
    Terms {
        title, context, completion_criteria, priority, claim_mode, eligible_roles, confined, pre_accepted_by, plan_first,
        needs_acceptance,
        paths: (|row| OwnedPath::parse_all(row.get("paths")?)), gates: (|row| row.parse_all("gates")),
    }
    Holder { id: creator_id, name: creator }
    WorkSummary { id, handle, status }
}

impl FromRow for State {
    fn from_row(row: &Row, _: usize) -> Result<Self> {
        let (id, name): (Option<MembershipId>, Option<Name>) = (row.get("owner_id")?, row.get("owner")?);
        let owner = id.map(|id| name.map_or_else(Holder::harness, |name| Holder { id, name }));
        Self::from_parts(row.get("status")?, owner)
            .ok_or_else(|| Error::internal("started Work has no owner"))
    }
}

fn source(row: &Row) -> Result<Option<Source>> {
    let both = row.get::<Option<String>>("source")?.zip(row.get("source_digest")?);
    Ok(both.map(|(name, digest)| Source { name, digest }))
}

fn dependencies(row: &Row) -> Result<Vec<WorkSummary>> {
    let (ids, handles): (Vec<WorkId>, Vec<Handle>) = (row.get("needed_ids")?, row.get("needed_handles")?);
    let all = ids.into_iter().zip(handles).zip(row.get::<Vec<Status>>("needed_statuses")?);
    let mut all: Vec<WorkSummary> =
        all.map(|((id, handle), status)| WorkSummary { id, handle, status }).collect();
    all.sort_by_key(|needed| needed.handle);
    Ok(all)
}

/// `caller` is the id of a person, a session or a membership. In a turn about a Work, their current Work is that one,
/// or none once it has been taken from them. Otherwise it is the one in progress; failing that, the one that they last
/// touched; failing that, their oldest.
pub async fn find(tx: &Tx, team: TeamId, reference: WorkRef, caller: Uuid) -> Result<Option<Work>> {
    let statement = match reference {
        WorkRef::Id(id) => sql!(concat!(select_work!("false"), "w.id = $2"), team, id),
        WorkRef::Handle(handle) => sql!(concat!(select_work!("false"), "w.handle = $2"), team, handle),
        WorkRef::Current => sql!(
            concat!(
                select_work!("false"),
                "w.id = (SELECT CASE
                             WHEN given.id IS NULL THEN (
                                 SELECT id FROM work
                                 WHERE team_id = $1 AND owner_id = m.id AND status NOT IN ('done', 'cancelled')
                                 ORDER BY status = 'in_progress' DESC,
                                          CASE WHEN status = 'open' THEN -handle ELSE seq END DESC
                                 LIMIT 1)
                             WHEN given.owner_id = m.id OR (given.owner_id IS NULL AND t.charged_id IS NULL) THEN given.id
                         END
                         FROM membership m
                         LEFT JOIN agent_session s ON s.agent_id = m.agent_id
                         LEFT JOIN turn t ON t.team_id = $1 AND t.member_id = m.id AND t.outcome IS NULL
                         LEFT JOIN work given ON given.id = coalesce(t.charged_id, t.work_id)
                         WHERE m.team_id = $1 AND m.removed_at IS NULL AND $2 IN (m.person_id, s.id, m.id)
                         LIMIT 1)"
            ),
            team,
            caller,
        ),
    };
    tx.optional(statement).await
}

pub async fn get(tx: &Tx, team: TeamId, id: WorkId) -> Result<Work> {
    tx.one(sql!(concat!(select_work!("false"), "w.id = $2"), team, id)).await
}

pub async fn team_of(tx: &Tx, id: WorkId) -> Result<Option<TeamId>> {
    tx.optional(sql!("SELECT team_id FROM work WHERE id = $1", id)).await
}

/// A member's unfinished Work, started Work first.
pub async fn owned_by(tx: &Tx, team: TeamId, member: MembershipId, limit: Option<i64>) -> Result<Vec<Work>> {
    const TEXT: &str = concat!(
        select_work!("false"),
        "w.owner_id = $2 AND w.status NOT IN ('done', 'cancelled') ORDER BY w.status = 'open', w.handle LIMIT $3"
    );
    tx.all(sql!(TEXT, team, member, limit)).await
}

pub async fn any_unfinished(tx: &Tx, team: TeamId, besides: WorkId) -> Result<bool> {
    let statement = sql!(
        "SELECT EXISTS (SELECT FROM work WHERE team_id = $1 AND status NOT IN ('done', 'cancelled') AND id <> $2
                                          AND claim_mode <> 'proposal')",
        team,
        besides,
    );
    tx.one(statement).await
}

/// How much [`unfinished`] would have with no limit.
pub async fn count_unfinished(tx: &Tx, team: &Team) -> Result<i64> {
    let Some(run) = team.latest_run else { return Ok(0) };
    let proposals = sql!(
        "SELECT count(*) FROM work WHERE team_id = $1 AND claim_mode = 'proposal' AND status = 'open'",
        team.id
    );
    let (counts, proposals) =
        futures::try_join!(super::run::counts(tx, team, run), tx.one::<i64>(proposals))?;
    Ok(counts.open + counts.in_progress + counts.blocked + counts.review - proposals)
}

/// Unfinished Work but for proposals, without its long texts. What waits for no other Work comes first.
pub async fn unfinished(tx: &Tx, team: TeamId, limit: i64) -> Result<Page<Work>> {
    // Of the open Work that nobody owns, which may be thousands, only the first of each priority can be in it.
    const TEXT: &str = concat!(
        select_work!("w.status <> 'blocked'"),
        "w.id = ANY(ARRAY(
             SELECT id FROM (
                 SELECT id, ready, status, session_id, handle FROM work
                 WHERE team_id = $1 AND owner_id IS NOT NULL AND status NOT IN ('done', 'cancelled') AND claim_mode <> 'proposal'
                 UNION
                 SELECT first.* FROM generate_series(1, 4) rank, LATERAL (
                     SELECT id, ready, status, session_id, handle FROM work
                     WHERE team_id = $1 AND status = 'open' AND claim_mode <> 'proposal'
                       AND array_position('{urgent,high,normal,low}', priority::text) = rank
                     ORDER BY ready DESC, handle LIMIT $2) first) likely
             ORDER BY ready DESC, status = 'open' AND session_id IS NULL, handle LIMIT $2))
         ORDER BY w.ready DESC, w.status = 'open' AND w.session_id IS NULL, w.handle"
    );
    tx.page(sql!(TEXT, team, limit + 1), limit).await
}

/// All of the Team's unfinished Work, in full.
pub async fn all_unfinished(tx: &Tx, team: TeamId) -> Result<Vec<Work>> {
    const TEXT: &str =
        concat!(select_work!("false"), "w.status NOT IN ('done', 'cancelled') ORDER BY w.handle");
    tx.all(sql!(TEXT, team)).await
}

pub async fn get_all(tx: &Tx, team: TeamId, ids: Vec<WorkId>) -> Result<Vec<Work>> {
    let is_needed = !ids.is_empty();
    read_if(
        is_needed,
        tx.all(sql!(concat!(select_work!("false"), "w.id = ANY($2) ORDER BY w.handle"), team, ids)),
    )
    .await
}

/// Without their long texts.
pub async fn with_handles(tx: &Tx, team: TeamId, handles: Vec<Handle>) -> Result<Vec<Work>> {
    let is_needed = !handles.is_empty();
    read_if(
        is_needed,
        tx.all(sql!(concat!(select_work!("true"), "w.handle = ANY($2) ORDER BY w.handle"), team, handles)),
    )
    .await
}

/// The oldest, without their long texts.
pub async fn proposals(tx: &Tx, team: TeamId) -> Result<Vec<Work>> {
    const TEXT: &str = concat!(
        select_work!("true"),
        "w.claim_mode = 'proposal' AND w.status = 'open' ORDER BY w.handle LIMIT 20"
    );
    tx.all(sql!(TEXT, team)).await
}

/// The reverts, and the commits of the user's, that have yet to land. They are without their long texts.
pub async fn unfinished_corrections(tx: &Tx, team: TeamId) -> Result<Vec<Work>> {
    const TEXT: &str = concat!(
        select_work!("true"),
        "w.status NOT IN ('done', 'cancelled') AND (w.reverts IS NOT NULL OR w.source ^@ $2) ORDER BY w.handle"
    );
    tx.all(sql!(TEXT, team, COMMIT_SOURCE)).await
}

/// Whether somebody has asked something about it, and is waiting for the answer.
pub async fn awaits_answer(tx: &Tx, team: TeamId, work: WorkId) -> Result<bool> {
    let statement = sql!(
        "SELECT EXISTS (SELECT FROM delivery WHERE team_id = $1 AND awaited AND holds_id = $2)
             OR EXISTS (SELECT FROM linked_wait WHERE team_id = $1 AND work_id = $2)",
        team,
        work,
    );
    tx.one(statement).await
}

/// The Work that is in review or blocked.
pub async fn awaiting_host(tx: &Tx, team: TeamId) -> Result<Vec<Work>> {
    tx.all(sql!(concat!(select_work!("false"), "w.status IN ('review', 'blocked') ORDER BY w.handle"), team))
        .await
}

/// All that a ci member could carry out, without its long texts: the most urgent first, and then the oldest.
pub async fn for_runner(tx: &Tx, team: TeamId, member: &Member) -> Result<Vec<Work>> {
    const TEXT: &str = concat!(
        select_work!("true"),
        "w.status NOT IN ('done', 'cancelled')
         AND (w.owner_id = $2 OR (w.owner_id IS NULL AND w.eligible_roles <> '{}'))
         ORDER BY w.handle"
    );
    let mut works: Vec<Work> = tx.all(sql!(TEXT, team, member.id)).await?;
    works.sort_by_key(|work| std::cmp::Reverse(work.terms.priority));
    Ok(works)
}

/// The Work that has jobs for the Node, or is in the queue.
pub async fn with_jobs(tx: &Tx, team: TeamId) -> Result<Vec<Work>> {
    tx.all(sql!(concat!(select_work!("false"), "w.node_task IS NOT NULL"), team)).await
}

/// With their long texts, so that they can be changed.
pub async fn whole(tx: &Tx, team: TeamId, handles: Vec<Handle>) -> Result<Vec<Work>> {
    let is_needed = !handles.is_empty();
    read_if(is_needed, tx.all(sql!(concat!(select_work!("false"), "w.handle = ANY($2)"), team, handles)))
        .await
}

pub struct Filter {
    pub run: RunId,
    pub since: Seq,
    /// Empty for any.
    pub statuses: Vec<Status>,
    pub owner: Option<MembershipId>,
    pub ready: bool,
    pub brief: bool,
    pub limit: i64,
}

/// The Work that changed first after `since`, and the number of the page's last change.
pub async fn list(tx: &Tx, team: TeamId, filter: Filter) -> Result<(Page<Work>, Option<Seq>)> {
    let is_wanted = |status: &Status| {
        (filter.statuses.is_empty() || filter.statuses.contains(status))
            && (!filter.ready || *status == Status::Open)
    };
    let statuses: Vec<Status> = Status::ALL.into_iter().filter(is_wanted).collect();
    let sizes = sql!(
        "SELECT id, seq,
                    octet_length(concat(title, artifact_refs, check_refs, paths, eligible_roles, gates))
                    + coalesce(octet_length((assessment - 'changes' - 'requests')::text), 0)
                    + 64 * (SELECT count(*) FROM work_dependency WHERE team_id = $1 AND work_id = w.id)
                    + CASE WHEN $7 THEN 0 ELSE octet_length(context) + octet_length(completion_criteria)
                                               + octet_length(concat(result_summary, earlier_summaries)) + octet_length(reason) END AS bytes
             FROM (SELECT first.* FROM unnest($4::text[]) wanted, LATERAL (
                       SELECT * FROM work w WHERE team_id = $1 AND run_id = $2 AND status = wanted AND seq > $3
                         AND ($5::uuid IS NULL OR owner_id = $5) AND (ready OR NOT $6)
                       ORDER BY seq LIMIT $8) first ORDER BY seq LIMIT $8) w ORDER BY seq",
        team,
        filter.run,
        filter.since,
        statuses,
        filter.owner,
        filter.ready,
        filter.brief,
        filter.limit + 1,
    );
    let found: Page<(WorkId, Seq, i64)> = tx.page(sizes, filter.limit).await?;
    let Page { items, has_more } = found.within(PAGE_BYTES, |(.., bytes)| *bytes as usize);
    let (last, ids): (_, Vec<WorkId>) =
        (items.last().map(|(_, seq, _)| *seq), items.iter().map(|(id, ..)| *id).collect());
    let works =
        sql!(concat!(select_work!("$3"), "w.id = ANY($2) ORDER BY w.handle"), team, ids, filter.brief);
    Ok((Page { items: tx.all(works).await?, has_more }, last))
}

pub async fn summaries(tx: &Tx, team: TeamId, references: &[WorkRef]) -> Result<Vec<Existing>> {
    let (mut ids, mut handles) = (Vec::new(), Vec::new());
    for reference in references {
        match *reference {
            WorkRef::Id(id) => ids.push(id),
            WorkRef::Handle(handle) => handles.push(handle),
            WorkRef::Current => {}
        }
    }
    let is_needed = !(ids.is_empty() && handles.is_empty());
    let statement = sql!(
        "SELECT id, owner_id, handle, status FROM work WHERE team_id = $1 AND id = ANY($2)
         UNION SELECT id, owner_id, handle, status FROM work WHERE team_id = $1 AND handle = ANY($3)",
        team,
        ids,
        handles,
    );
    read_if(is_needed, tx.all(statement)).await
}

/// Every dependency that can be reached from `starts`. Done Work leads only to done Work, so the walk stops there.
pub async fn reachable(tx: &Tx, team: TeamId, starts: Vec<WorkId>) -> Result<Vec<(Handle, Handle)>> {
    let statement = sql!(
        "WITH RECURSIVE reached (id, handle) AS (
             SELECT id, handle FROM work WHERE team_id = $1 AND id = ANY($2)
             UNION
             SELECT w.id, w.handle FROM reached
             JOIN work_dependency edge ON edge.team_id = $1 AND edge.work_id = reached.id
             JOIN work w ON w.id = edge.depends_on_id AND w.status <> 'done')
         SELECT reached.handle, w.handle AS needed FROM reached
         JOIN work_dependency edge ON edge.team_id = $1 AND edge.work_id = reached.id
         JOIN work w ON w.id = edge.depends_on_id",
        team,
        starts,
    );
    tx.all(statement).await
}

/// The unfinished Work that depends on `work`, each with whether it waits for nothing else, and whether it is blocked.
pub async fn dependents(tx: &Tx, team: TeamId, work: WorkId) -> Result<Vec<(Subject, bool, bool)>> {
    let statement = sql!(
        "SELECT w.id AS work_id,
                NOT EXISTS (SELECT FROM work_dependency other JOIN work needed ON needed.id = other.depends_on_id
                            WHERE other.team_id = $1 AND other.work_id = w.id AND needed.id <> $2
                              AND needed.status <> 'done'),
                w.status = 'blocked', w.handle AS work_handle, w.version
         FROM work_dependency edge JOIN work w ON w.id = edge.work_id
         WHERE edge.team_id = $1 AND edge.depends_on_id = $2 AND w.status NOT IN ('done', 'cancelled')
         ORDER BY w.handle",
        team,
        work,
    );
    tx.all(statement).await
}

pub(super) fn names(gates: &[Gate]) -> Vec<String> {
    gates.iter().map(Gate::to_string).collect()
}

pub fn insert(team: TeamId, work: &Work, seq: Seq) -> Statement {
    let (terms, source) = (work.terms.clone(), work.source.as_ref());
    insert! { work {
        team_id: team, id: work.id, handle: work.handle, run_id: work.run, version: work.version, seq: seq,
        status as text: work.status(), owner_id: work.owner().map(|owner| owner.id), parent_handle: work.parent,
        creator_id: work.creator.id, creator: work.creator.name.clone(),
        title: terms.title, context: terms.context, completion_criteria: terms.completion_criteria,
        priority as text: terms.priority, claim_mode: terms.claim_mode, eligible_roles: terms.eligible_roles,
        paths: paths::strings(&terms.paths), gates: names(&terms.gates), confined: terms.confined,
        plan_first: terms.plan_first, needs_acceptance: terms.needs_acceptance,
        pre_accepted_by: terms.pre_accepted_by, request_id: work.request, source_id: work.original,
        source: source.map(|it| it.name.clone()), source_key: source.map(Source::key), source_digest: source.map(|it| it.digest.clone()),
        reason: work.reason.clone(), trace: harness_proto::trace::current(), ready: work.is_ready(),
        reverts: (!work.reverts.is_empty()).then(|| Json(work.reverts.clone())),
    } }
}

/// Stores where the Work stands. Its terms, which may be long, are left as they are.
pub fn save_state(work: &Work, seq: Seq, by_runner: bool) -> Statement {
    let (submission, jobs) = (work.submission.clone(), job::wanted(work));
    let result = report_form::result(&submission.summary).map(|result| result.to_string());
    let node_task = match (queue::has_entry(work), &work.assessment.wait) {
        _ if jobs.iter().any(|job| job.task == job::Task::Inspect) => Some("running"),
        (true, Some(Wait::RedBase { .. })) => Some("waiting"),
        (true, _) => Some("queued"),
        (false, _) => (!jobs.is_empty()).then_some("watching"),
    };
    sql!(
        "UPDATE work SET version = $2, seq = $3, status = $4::text, owner_id = $5, session_id = $6, reason = $7,
                         result_summary = $8, candidate_revision = $9, artifact_refs = $10, check_refs = $11,
                         assessment = $12, node_task = $13, by_runner = $14, earlier_summaries = $15, result = $16
         WHERE id = $1",
        work.id,
        work.version,
        seq,
        work.status(),
        work.owner().map(|owner| owner.id),
        work.binding,
        work.reason.clone(),
        submission.summary,
        submission.candidate,
        submission.artifact_refs,
        submission.check_refs,
        (work.assessment != Assessment::default()).then(|| work.assessment.clone()),
        node_task,
        by_runner,
        submission.earlier_summaries,
        result,
    )
}

/// For Work that is left over from a run which accepted nothing in advance.
pub fn keep_for_the_host(team: TeamId) -> Statement {
    sql!(
        "UPDATE work SET needs_acceptance = true
         WHERE team_id = $1 AND status NOT IN ('done', 'cancelled') AND NOT needs_acceptance AND pre_accepted_by IS NULL",
        team
    )
}

pub fn save_terms(work: &Work) -> Statement {
    let terms = work.terms.clone();
    sql!(
        "UPDATE work SET title = $2, context = $3, completion_criteria = $4, priority = $5::text, claim_mode = $6,
                         eligible_roles = $7, paths = $8, gates = $9, confined = $10, pre_accepted_by = $11,
                         plan_first = $12, needs_acceptance = $13
         WHERE id = $1",
        work.id,
        terms.title,
        terms.context,
        terms.completion_criteria,
        terms.priority,
        terms.claim_mode,
        terms.eligible_roles,
        paths::strings(&terms.paths),
        names(&terms.gates),
        terms.confined,
        terms.pre_accepted_by,
        terms.plan_first,
        terms.needs_acceptance,
    )
}

pub fn save_dependencies(team: TeamId, work: &Work) -> Statement {
    sql!(
        "WITH dropped AS (DELETE FROM work_dependency WHERE team_id = $1 AND work_id = $2 AND depends_on_id <> ALL($3)),
              noted AS (UPDATE work SET ready = $4 WHERE id = $2 AND ready <> $4)
         INSERT INTO work_dependency SELECT $1, $2, unnest($3::uuid[]) ON CONFLICT DO NOTHING",
        team,
        work.id,
        work.dependencies.iter().map(|link| link.id).collect::<Vec<WorkId>>(),
        work.is_ready(),
    )
}

/// For when a dependency has ended. `list --since` then shows the Work, though it keeps its version.
pub fn set_ready(work: WorkId, ready: bool, seq: Seq) -> Statement {
    sql!("UPDATE work SET ready = $2, seq = $3 WHERE id = $1", work, ready, seq)
}

/// Its branch is now worked on on that helper's Node, or on the Team's own.
pub fn set_helper_node(work: WorkId, node: Option<NodeId>) -> Statement {
    sql!(
        "UPDATE work SET helper_node_id = $2 WHERE id = $1 AND helper_node_id IS DISTINCT FROM $2",
        work,
        node
    )
}

/// `member` is not to be offered `work` again in this run.
pub fn decline(work: WorkId, member: MembershipId) -> Statement {
    sql!(
        "UPDATE work SET declined_by = declined_by || $2::uuid WHERE id = $1 AND $2 <> ALL(declined_by)",
        work,
        member
    )
}
