//! SQL, a file for each table or small group of tables. A read is an `async fn`; a write returns a
//! [`Statement`], which its transaction sends together with the others and the `COMMIT`.
//!
//! A plan is made once, perhaps while its table is still empty. `LATERAL (… OFFSET 0)` keeps it to a lookup by key.

pub mod board;
pub mod console;
pub mod control;
pub mod credential;
pub mod cross_team;
mod db;
pub mod delivery;
pub mod directory;
pub mod event;
pub mod find;
pub mod gate_log;
pub mod helper;
pub mod hint;
pub mod history;
pub mod import;
pub mod insight;
pub mod integration;
pub mod lease;
pub mod live;
pub mod message;
pub mod migrate;
pub mod node;
pub mod node_query;
pub mod notification;
pub mod person;
pub mod queue;
pub mod ranking;
pub mod receipt;
pub mod request;
pub mod restore;
pub mod result;
mod row;
pub mod run;
pub mod search;
pub mod session;
pub mod shelf;
pub mod space;
pub mod succession;
mod target;
pub mod team;
pub mod team_cache;
pub mod ticket;
pub mod turn;
pub mod usage;
pub mod work;

use harness_proto::Result;

pub use self::db::{Db, Isolation, Statement, Tx};
use self::row::rows;
pub use self::row::{FromRow, Row};

/// A [`Statement`] from its text and its parameters, `$1` first.
macro_rules! sql {
    ($text:expr $(, $parameter:expr)* $(,)?) => {{
        #[cfg(test)]
        inventory::submit!($crate::store::tests::Written(|| $text, &[$(stringify!($parameter)),*]));
        $crate::store::Statement { text: $text, parameters: vec![$(Box::new($parameter)),*] }
    }};
}
use sql;

/// A plain `INSERT` of one row, with each column beside its value. One whose type is a domain is written `column as text`.
macro_rules! insert {
    ($table:ident { $($column:ident $(as $cast:ident)?: $value:expr),+ $(,)? }) => {{
        static TEXT: std::sync::LazyLock<String> = std::sync::LazyLock::new(|| {
            let casts = [$(concat!("" $(, "::", stringify!($cast))?)),+];
            let values: Vec<String> = casts.iter().zip(1..).map(|(cast, n)| format!("${n}{cast}")).collect();
            let columns = [$(stringify!($column)),+].join(", ");
            format!("INSERT INTO {} ({columns}) VALUES ({})", stringify!($table), values.join(", "))
        });
        $crate::store::sql!(TEXT.as_str(), $($value),+)
    }};
}
use insert;

/// Why the member whose MemberRun is `r` and whose session is `s` gets no turns, as a word or NULL.
macro_rules! hold {
    () => {
        "CASE WHEN s.unsettled_turn_id IS NOT NULL THEN 'recovery_required' WHEN r.status = 'closed' THEN 'closed'
              WHEN s.stopped THEN 'stopped' WHEN s.attached THEN 'attached' END"
    };
}
use hold;

/// Whether the turn `t` of the Team `$1` is on a helper's Node that is offline.
macro_rules! is_cut_off {
    () => {
        "EXISTS (SELECT FROM agent_session far JOIN node ON node.id = far.node_id
                 WHERE far.board_id = $1 AND far.ended_at IS NULL AND far.member_id = t.member_id AND far.home_id IS NOT NULL
                   AND NOT coalesce(node.online_until > now(), false))"
    };
}
use is_cut_off;

/// What `read` gives if it `is_needed`. Otherwise nothing, and no query is made.
pub async fn read_if<T: Default>(is_needed: bool, read: impl Future<Output = Result<T>>) -> Result<T> {
    if is_needed { read.await } else { Ok(T::default()) }
}

/// Part of a list, and whether more follows.
#[derive(Debug)]
pub struct Page<T> {
    pub items: Vec<T>,
    pub has_more: bool,
}

impl<T> Page<T> {
    /// From a query that asked for one row more than `size`.
    pub fn of(mut items: Vec<T>, size: i64) -> Self {
        let has_more = items.len() as i64 > size;
        items.truncate(size as usize);
        Self { items, has_more }
    }

    pub fn map<U>(self, show: impl FnMut(T) -> U) -> Page<U> {
        Page { items: self.items.into_iter().map(show).collect(), has_more: self.has_more }
    }

    /// Ends the page before the item that would take it past `most_bytes`, unless that is its first.
    pub fn within(self, most_bytes: usize, bytes: impl Fn(&T) -> usize) -> Self {
        let totals = self.items.iter().scan(0, |total, item| {
            *total += bytes(item);
            Some(*total)
        });
        let fitting = totals.take_while(|total| *total <= most_bytes).count().max(1);
        let cut = Self::of(self.items, fitting as i64);
        Self { has_more: self.has_more || cut.has_more, ..cut }
    }
}

/// The page size of lists of people, Nodes, Teams and runs.
pub const DIRECTORY_PAGE: i64 = 50;

#[cfg(test)]
mod tests {
    use harness_tests::{Space, block_on};

    /// Each use of `sql!`: its text, and its parameters.
    pub struct Written(pub fn() -> &'static str, pub &'static [&'static str]);
    inventory::collect!(Written);

    #[test]
    fn every_statement_prepares_on_the_real_schema_and_is_given_all_its_parameters() {
        let space = Space::up();
        let db = super::Db::new(space.database_url(), 1).unwrap();
        let (client, connection) = block_on(db.dedicated()).unwrap();
        harness_tests::RUNTIME.spawn(connection);
        assert!(inventory::iter::<Written>().count() > 200);
        for Written(text, parameters) in inventory::iter::<Written> {
            let text = text();
            let prepared = block_on(client.prepare(text)).unwrap_or_else(|error| panic!("{error:?}: {text}"));
            assert_eq!(prepared.params().len(), parameters.len(), "{text}");
        }
    }
}
