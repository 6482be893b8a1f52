//! Finding a Team's Work, mail and events. Each query gives a page of their numbers, in the order asked for.

use harness_proto::{
    Result,
    ids::{MembershipId, RunId, TeamId, WorkId},
};

use super::{
    Page, Statement, Tx,
    search::{self, query},
    sql,
};
use crate::domain::work::{Priority, Status};

/// Which numbers a page is taken from.
#[derive(Clone, Copy)]
pub struct Range {
    pub team: TeamId,
    pub after: i64,
    pub through: i64,
    pub oldest_first: bool,
    pub size: i64,
}

pub enum Wanted {
    All,
    Words(String),
    /// For mail and events.
    About(WorkId),
}

pub struct WorkFilter {
    pub run: Option<RunId>,
    pub statuses: Vec<Status>,
    pub owner: Option<MembershipId>,
    pub priority: Option<Priority>,
}

/// A statement whose first five parameters are the [`Range`]. Each direction has a branch, so that each can follow an index.
macro_rules! numbers {
    ($number:literal, $from:expr, $range:expr $(, $parameter:expr)*) => {
        sql!(
            concat!(
                "(SELECT ", $number, " FROM ", $from, " AND $4 AND ", $number, " > $2 AND ", $number, " <= $3 ORDER BY 1 LIMIT $5)
                 UNION ALL
                 (SELECT ", $number, " FROM ", $from, " AND NOT $4 AND ", $number, " > $2 AND ", $number, " <= $3 ORDER BY 1 DESC LIMIT $5)"
            ),
            $range.team, $range.after, $range.through, $range.oldest_first, $range.size + 1 $(, $parameter)*
        )
    };
}

/// The Team's events that have the words `$6`, each with whether it is about mail and whether its own text has them.
macro_rules! found {
    () => {
        concat!(
            "(SELECT seq, work_handle, kind IN ('message_sent', 'message_received') AS is_mail,
                     ts_filter(words, '{a}') @@ wanted AS is_in_text
              FROM (SELECT ", query!("websearch_to_tsquery", "$6"), " AS wanted OFFSET 0) asked, LATERAL (
                  SELECT * FROM event WHERE words @@ (wanted && quote_literal($1::uuid)::tsquery) OFFSET 0) e
              WHERE team_id = $1 AND numnode(wanted) > 0 OFFSET 0) found"
        )
    };
}

pub async fn works(tx: &Tx, range: Range, words: Option<String>, filter: WorkFilter) -> Result<Page<i64>> {
    macro_rules! filtered {
        ($source:expr, $text:expr) => {
            numbers!(
                "handle",
                concat!($source, " AND ($7::uuid IS NULL OR run_id = $7) AND status::text = ANY($8)
                        AND ($9::uuid IS NULL OR owner_id = $9) AND ($10::text IS NULL OR priority::text = $10)"),
                range, $text, filter.run, filter.statuses, filter.owner, filter.priority
            )
        };
    }
    let statement = match &words {
        None if !filter.statuses.iter().any(|status| status.is_final()) => filtered!(
            "(SELECT * FROM work WHERE team_id = $1 AND status NOT IN ('done', 'cancelled') OFFSET 0) unfinished WHERE $6 = ''",
            ""
        ),
        None => filtered!("work WHERE team_id = $1 AND $6 = ''", ""),
        Some(words) => filtered!(
            concat!(
                "(SELECT DISTINCT work_handle FROM ", found!(), " WHERE is_in_text AND NOT is_mail) named,
                 LATERAL (SELECT * FROM work WHERE team_id = $1 AND handle = work_handle OFFSET 0) w WHERE true"
            ),
            search::words(words)
        ),
    };
    read(tx, statement, range, words.is_some()).await
}

/// With a `party`, only what that member sent or was sent.
pub async fn mail(tx: &Tx, range: Range, wanted: Wanted, party: Option<MembershipId>) -> Result<Page<i64>> {
    macro_rules! readable {
        ($source:expr, $parameter:expr) => {
            numbers!(
                "m.seq",
                concat!($source, " AND ($7::uuid IS NULL OR sender_id = $7 OR EXISTS (
                        SELECT FROM delivery WHERE team_id = $1 AND class = 'mail' AND topic = m.id AND member_id = $7 OFFSET 0))"),
                range, $parameter, party
            )
        };
    }
    let statement = match &wanted {
        Wanted::All => readable!("message m WHERE team_id = $1 AND $6 = ''", ""),
        Wanted::About(work) => readable!("message m WHERE team_id = $1 AND correlation_id = $6", work.0),
        Wanted::Words(words) => readable!(
            concat!(
                found!(),
                ", LATERAL (SELECT * FROM message WHERE team_id = $1 AND seq = found.seq OFFSET 0) m WHERE is_in_text"
            ),
            search::words(words)
        ),
    };
    read(tx, statement, range, wanted.has_words()).await
}

/// The words of an event about mail have that mail's body, which is not for every member to search.
pub async fn events(tx: &Tx, range: Range, wanted: Wanted) -> Result<Page<i64>> {
    let statement = match &wanted {
        Wanted::All => numbers!("seq", "event WHERE team_id = $1", range),
        Wanted::About(work) => numbers!("seq", "event WHERE team_id = $1 AND work_id = $6", range, *work),
        Wanted::Words(words) => {
            numbers!("seq", concat!(found!(), " WHERE NOT is_mail"), range, search::words(words))
        }
    };
    read(tx, statement, range, wanted.has_words()).await
}

impl Wanted {
    fn has_words(&self) -> bool {
        matches!(self, Self::Words(_))
    }
}

async fn read(tx: &Tx, statement: Statement, range: Range, has_words: bool) -> Result<Page<i64>> {
    if has_words {
        search::page(tx, statement, range.size).await
    } else {
        tx.page(statement, range.size).await
    }
}
