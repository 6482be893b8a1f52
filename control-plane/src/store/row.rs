//! From rows to the rules' types, which know nothing of PostgreSQL themselves.

use std::{
    error::Error as StdError,
    str::FromStr,
    time::{Duration, SystemTime},
};

use harness_proto::{Error, Name, Result, ids};
use tokio_postgres::types::{
    FromSql, FromSqlOwned, IsNull, Json, ToSql, Type, private::BytesMut, to_sql_checked,
};
use uuid::Uuid;

use crate::domain::{
    alert, control, cross_team, delivery, event, insight, integration, loop_counters, message, node, queue,
    request, run, session, succession, team, turn, work,
};

type SqlResult<T> = Result<T, Box<dyn StdError + Send + Sync>>;

pub struct Row(pub(super) tokio_postgres::Row);

/// A struct reads its columns by name. A single value reads the column at its `place` in the tuple that is wanted.
pub trait FromRow: Sized {
    fn from_row(row: &Row, place: usize) -> Result<Self>;
}

impl Row {
    pub fn read<T: FromRow>(&self) -> Result<T> {
        T::from_row(self, 0)
    }

    pub fn get<'a, T: FromSql<'a>>(&'a self, column: &str) -> Result<T> {
        self.0.try_get(column).map_err(|error| Error::internal(format!("column {column}: {error:?}")))
    }

    /// `None` if the id in `column` is NULL, as after an outer join that found nothing.
    pub fn read_if<T: FromRow>(&self, column: &str) -> Result<Option<T>> {
        self.get::<Option<Uuid>>(column)?.map(|_| self.read()).transpose()
    }

    /// A column of `float8` seconds. A clock that was set back gives zero.
    pub fn duration(&self, column: &str) -> Result<Option<Duration>> {
        let seconds: Option<f64> = self.get(column)?;
        Ok(seconds.map(|seconds| Duration::try_from_secs_f64(seconds).unwrap_or_default()))
    }

    pub fn parse_all<T: FromStr<Err = Error>>(&self, column: &str) -> Result<Vec<T>> {
        self.get::<Vec<&str>>(column)?.into_iter().map(str::parse).collect()
    }
}

/// Derives [`FromRow`]. A field is read from the column of its own name, unless something follows it:
/// - `run: run_id`, another column;
/// - `usage: _`, a struct from the same row;
/// - `work: [work_id]`, the same, or `None` if that id is NULL;
/// - `members: ()`, its default;
/// - `age: (|row| …)`, whatever that gives.
macro_rules! rows {
    ($($Type:ty { $($field:ident $(: $source:tt)?),+ $(,)? })+) => {$(
        impl $crate::store::FromRow for $Type {
            fn from_row(row: &$crate::store::Row, _: usize) -> Result<Self> {
                Ok(Self { $($field: rows!(@read row, $field $(, $source)?)),+ })
            }
        }
    )+};
    (@read $row:ident, $field:ident) => { $row.get(stringify!($field))? };
    (@read $row:ident, $field:ident, _) => { $row.read()? };
    (@read $row:ident, $field:ident, ()) => { Default::default() };
    (@read $row:ident, $field:ident, [$id:ident]) => { $row.read_if(stringify!($id))? };
    (@read $row:ident, $field:ident, ($read:expr)) => { ($read as fn(&$crate::store::Row) -> Result<_>)($row)? };
    (@read $row:ident, $field:ident, $column:ident) => { $row.get(stringify!($column))? };
}
pub(super) use rows;

fn value<T: FromSqlOwned>(row: &Row, place: usize) -> Result<T> {
    row.0.try_get(place).map_err(|error| Error::internal(format!("{error:?}")))
}

macro_rules! values {
    ($($Type:ty),+) => {$(
        impl FromRow for $Type {
            fn from_row(row: &Row, place: usize) -> Result<Self> {
                value(row, place)
            }
        }
    )+};
}
values! {
    bool, i64, f32, String, Vec<u8>, Vec<ids::DeliveryId>, Option<String>, Option<ids::Seq>, Option<ids::MembershipId>,
    Name, SystemTime, Uuid, ids::DeliveryId, ids::Handle, ids::LinkId, ids::MembershipId, ids::NodeId, ids::PersonId,
    ids::Seq, ids::TeamId, ids::TicketId, ids::Version, ids::WorkId, cross_team::CrossTeamMessage, queue::Found, request::Request,
    succession::Succession, work::Status, Option<ids::NodeId>
}

impl FromRow for () {
    fn from_row(_: &Row, _: usize) -> Result<Self> {
        Ok(())
    }
}

impl<A: FromRow, B: FromRow> FromRow for (A, B) {
    fn from_row(row: &Row, _: usize) -> Result<Self> {
        Ok((A::from_row(row, 0)?, B::from_row(row, 1)?))
    }
}

impl<A: FromRow, B: FromRow, C: FromRow> FromRow for (A, B, C) {
    fn from_row(row: &Row, _: usize) -> Result<Self> {
        Ok((A::from_row(row, 0)?, B::from_row(row, 1)?, C::from_row(row, 2)?))
    }
}

/// Stores each type as `$Stored` is stored.
macro_rules! stored_as {
    ($Stored:ty, $encode:expr, $decode:expr; $($Type:ty),+) => {$(
        impl<'a> FromSql<'a> for $Type {
            fn from_sql(kind: &Type, raw: &'a [u8]) -> SqlResult<Self> {
                ($decode as fn($Stored) -> SqlResult<Self>)(FromSql::from_sql(kind, raw)?)
            }

            fn accepts(kind: &Type) -> bool {
                <$Stored as FromSql>::accepts(kind)
            }
        }

        impl ToSql for $Type {
            fn to_sql(&self, kind: &Type, out: &mut BytesMut) -> SqlResult<IsNull> {
                $encode(self).to_sql(kind, out)
            }

            fn accepts(kind: &Type) -> bool {
                <$Stored as ToSql>::accepts(kind)
            }

            to_sql_checked!();
        }
    )+};
}
stored_as! {
    &str, <&str>::from, |word| Ok(word.parse()?);
    alert::Kind, control::Kind, control::State, delivery::Kind, delivery::Proof, delivery::Reminder, delivery::State,
    delivery::Wakes, event::EventKind, insight::Status, loop_counters::Told, message::DesiredResponse, message::Kind,
    message::Urgency, node::Capability, node::Landing, request::Status, run::PauseReason, run::Status, session::Hold,
    team::Driver, team::Kind, team::Permission, turn::Cause, turn::Fault, turn::Outcome, work::ClaimMode, work::Priority,
    work::Status
}
stored_as! {
    Json<Self>, Json, |json| Ok(json.0);
    cross_team::CrossTeamMessage, cross_team::Origin, insight::InsightContent, request::Request, succession::Succession,
    queue::Found, queue::Queue, work::assessment::Assessment, integration::Taken
}
