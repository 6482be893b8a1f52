//! SQL, a file for each table or small group of tables. A read is an `async fn`; a write returns a
//! [`Statement`], which its transaction sends together with the others and the `COMMIT`.
//!
//! A plan is made once, perhaps while its table is still empty. `LATERAL (… OFFSET 0)` keeps it to a lookup by key.

pub mod console;
pub mod control;
pub mod credential;
pub mod cross_team;
mod db;
pub mod delivery;
pub mod directory;
pub mod event;
pub mod gate_log;
pub mod hint;
pub mod insight;
pub mod integration;
pub mod lease;
pub mod message;
pub mod migrate;
pub mod node;
pub mod node_query;
pub mod notification;
pub mod person;
pub mod receipt;
pub mod request;
pub mod restore;
pub mod roster;
pub mod run;
mod search;
pub mod session;
pub mod situation;
pub mod space;
pub mod succession;
mod target;
pub mod team;
pub mod ticket;
pub mod turn;
pub mod usage;
pub mod work;

pub use db::{Db, Isolation, Row, Statement, Tx};

/// A [`Statement`] from its text and its parameters, `$1` first.
macro_rules! sql {
    ($text:expr $(, $parameter:expr)* $(,)?) => {
        $crate::store::Statement { text: $text, parameters: vec![$(Box::new($parameter)),*] }
    };
}
use sql;

/// Why the member whose MemberRun is `r` and whose session is `s` gets no turns, as a word or NULL.
macro_rules! hold {
    () => {
        "CASE WHEN s.unsettled_turn_id IS NOT NULL THEN 'recovery_required' WHEN r.status = 'closed' THEN 'closed'
              WHEN s.stopped THEN 'stopped' WHEN s.attached THEN 'attached' END"
    };
}
use hold;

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
const DIRECTORY_PAGE: i64 = 50;
