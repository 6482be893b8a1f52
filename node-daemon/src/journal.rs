//! What the daemon must not forget in a crash: its generation, what each session was about to do, and the
//! reports that the control plane has not confirmed. Every write is on disk before it returns.

use std::{path::Path, sync::Arc};

use harness_proto::{
    Error, Result, file,
    ids::{NodeGeneration, SessionId, TeamId},
    v1::{ReportRequest, report_request::Report},
};
use prost::Message;
use redb::{Database, ReadableDatabase, ReadableTable, TableDefinition, WriteTransaction};
use tokio::sync::Notify;
use uuid::Uuid;

use crate::exec::process::Mark;

const VERSION: i64 = 1;
const CACHE_BYTES: usize = 1 << 20;

const COUNTERS: TableDefinition<&str, i64> = TableDefinition::new("counters");
/// From a session's id to its [`Record`].
const SESSIONS: TableDefinition<u128, &[u8]> = TableDefinition::new("sessions");
/// `ReportRequest`s, in the order in which they must arrive.
const OUTBOX: TableDefinition<u64, &[u8]> = TableDefinition::new("outbox");
/// The id of every turn and delivery that may have reached a provider. A restored database is checked against it.
const GIVEN: TableDefinition<&str, ()> = TableDefinition::new("given");

/// A session, and the Team that its reports go to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Subject {
    pub team: TeamId,
    pub session: SessionId,
}

#[derive(Clone, PartialEq, Message)]
pub struct Record {
    #[prost(string, tag = "1")]
    pub team_id: String,
    /// The last turn that this Node took on. It is never taken on again.
    #[prost(string, tag = "2")]
    pub last_turn_id: String,
    /// Its end has not been reported.
    #[prost(bool, tag = "3")]
    pub turn_is_open: bool,
    /// Identifies the processes that may be running for the session.
    #[prost(message, optional, tag = "4")]
    pub processes: Option<Mark>,
    /// The ids of the prompt and the steers that may have reached the provider in that turn, the prompt first.
    #[prost(string, repeated, tag = "5")]
    pub given: Vec<String>,
    /// The native session that they were given to, which the control plane may not have heard of.
    #[prost(string, optional, tag = "6")]
    pub native_session_id: Option<String>,
    /// An operator has the keyboard.
    #[prost(bool, tag = "7")]
    pub attached: bool,
    /// The deliveries that the prompt in `given` carries.
    #[prost(string, repeated, tag = "8")]
    pub deliveries: Vec<String>,
    /// The agent has called a tool in that turn.
    #[prost(bool, tag = "9")]
    pub acted: bool,
}

pub struct Journal {
    database: Arc<Database>,
    queued: Notify,
}

impl Journal {
    pub fn open(path: &Path) -> Result<Self> {
        let open = || -> Result<(Database, i64), redb::Error> {
            let database = Database::builder().set_cache_size(CACHE_BYTES).create(path)?;
            let transaction = database.begin_write()?;
            let found = transaction.open_table(COUNTERS)?.get("version")?.map(|version| version.value());
            if found.is_none() {
                transaction.open_table(COUNTERS)?.insert("version", VERSION)?;
                transaction.open_table(SESSIONS)?;
                transaction.open_table(OUTBOX)?;
                transaction.open_table(GIVEN)?;
            }
            transaction.commit()?;
            Ok((database, found.unwrap_or(VERSION)))
        };
        let (database, version) =
            open().map_err(|error| Error::internal(format!("cannot open {}: {error}", path.display())))?;
        if version > VERSION {
            return Err(file::too_new(path, version as u32, VERSION as u32));
        }
        Ok(Self { database: Arc::new(database), queued: Notify::new() })
    }

    /// A generation above every one that this journal has given out, and above `floor`.
    pub async fn next_generation(&self, floor: NodeGeneration) -> Result<NodeGeneration> {
        self.write(move |transaction| {
            let mut counters = transaction.open_table(COUNTERS)?;
            let last = counters.get("generation")?.map(|last| NodeGeneration(last.value()));
            let next = last.unwrap_or_default().max(floor).next();
            counters.insert("generation", next.0)?;
            Ok(next)
        })
        .await
    }

    pub async fn records(&self) -> Result<Vec<(SessionId, Record)>> {
        let stored = self.blocking(|database| {
            let table = database.begin_read()?.open_table(SESSIONS)?;
            table
                .iter()?
                .map(|entry| Ok(entry.map(|(id, record)| (id.value(), record.value().to_vec()))?))
                .collect()
        });
        let stored: Vec<(u128, Vec<u8>)> = stored.await?;
        stored.into_iter().map(|(id, bytes)| Ok((SessionId(Uuid::from_u128(id)), decode(&bytes)?))).collect()
    }

    /// Stores a session's record and queues a report, both or neither.
    pub async fn save(&self, subject: Subject, record: &Record, report: Option<Report>) -> Result<()> {
        let bytes = record.encode_to_vec();
        let given = [&*record.given, &record.deliveries].concat();
        self.change(subject, report, move |transaction, id| {
            let mut all = transaction.open_table(GIVEN)?;
            given.iter().try_for_each(|id| all.insert(&**id, ()).map(drop))?;
            Ok(transaction.open_table(SESSIONS)?.insert(id, &*bytes).map(drop)?)
        })
        .await
    }

    /// Those of `ids` that may have reached a provider.
    pub async fn given_among(&self, ids: Vec<String>) -> Result<Vec<String>> {
        self.blocking(|database| {
            let all = database.begin_read()?.open_table(GIVEN)?;
            ids.into_iter()
                .filter_map(|id| all.get(&*id).map(|found| found.map(|_| id)).transpose())
                .map(|id| Ok(id?))
                .collect()
        })
        .await
    }

    /// For deliveries that turn out not to have arrived.
    pub async fn take_back(&self, ids: Vec<String>) -> Result<()> {
        self.write(move |transaction| {
            let mut all = transaction.open_table(GIVEN)?;
            Ok(ids.iter().try_for_each(|id| all.remove(&**id).map(drop))?)
        })
        .await
    }

    pub async fn report(&self, subject: Subject, report: Report) -> Result<()> {
        self.change(subject, Some(report), |_, _| Ok(())).await
    }

    /// Drops a session's record, with its last report.
    pub async fn forget(&self, subject: Subject, report: Report) -> Result<()> {
        self.change(subject, Some(report), |transaction, id| {
            Ok(transaction.open_table(SESSIONS)?.remove(id).map(drop)?)
        })
        .await
    }

    /// The oldest unconfirmed report, once there is one.
    pub async fn next_report(&self) -> Result<(u64, ReportRequest)> {
        loop {
            let first = self.blocking(|database| {
                let outbox = database.begin_read()?.open_table(OUTBOX)?;
                Ok(outbox.first()?.map(|(place, bytes)| (place.value(), bytes.value().to_vec())))
            });
            match first.await? {
                Some((place, bytes)) => return Ok((place, decode(&bytes)?)),
                None => self.queued.notified().await,
            }
        }
    }

    pub async fn confirm(&self, place: u64) -> Result<()> {
        self.write(move |transaction| Ok(transaction.open_table(OUTBOX)?.remove(place).map(drop)?)).await
    }

    async fn change(
        &self,
        Subject { team, session }: Subject,
        report: Option<Report>,
        edit: impl FnOnce(&WriteTransaction, u128) -> Result<(), redb::Error> + Send + 'static,
    ) -> Result<()> {
        let request = report.map(|report| ReportRequest {
            // A running total is safe to repeat as it is, and far too frequent to keep a receipt for.
            idempotency_key: if matches!(report, Report::TurnProgress(_)) {
                String::new()
            } else {
                Uuid::now_v7().to_string()
            },
            team_id: team.to_string(),
            session_id: session.to_string(),
            report: Some(report),
        });
        self.write(move |transaction| {
            edit(transaction, session.0.as_u128())?;
            if let Some(request) = request {
                let mut outbox = transaction.open_table(OUTBOX)?;
                let place = outbox.last()?.map_or(0, |(last, _)| last.value() + 1);
                outbox.insert(place, &*request.encode_to_vec())?;
            }
            Ok(())
        })
        .await?;
        self.queued.notify_one();
        Ok(())
    }

    async fn write<T: Send + 'static>(
        &self,
        change: impl FnOnce(&WriteTransaction) -> Result<T, redb::Error> + Send + 'static,
    ) -> Result<T> {
        self.blocking(|database| {
            let transaction = database.begin_write()?;
            let outcome = change(&transaction)?;
            transaction.commit()?;
            Ok(outcome)
        })
        .await
    }

    async fn blocking<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Database) -> Result<T, redb::Error> + Send + 'static,
    ) -> Result<T> {
        let database = self.database.clone();
        let outcome = tokio::task::spawn_blocking(move || work(&database)).await.map_err(Error::internal)?;
        outcome.map_err(|error| Error::internal(format!("the Node's journal failed: {error}")))
    }
}

fn decode<M: Message + Default>(bytes: &[u8]) -> Result<M> {
    M::decode(bytes).map_err(|error| Error::internal(format!("the Node's journal is damaged: {error}")))
}

#[cfg(test)]
mod tests {
    use harness_proto::{Code, v1::FilesSaved};

    use super::*;

    fn saved(git_ref: &str) -> Report {
        Report::FilesSaved(FilesSaved { git_ref: git_ref.to_owned(), ..FilesSaved::default() })
    }

    #[tokio::test]
    async fn reports_outlast_a_restart_in_order_until_they_are_confirmed() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("journal");
        let subject = Subject { team: TeamId::generate(), session: SessionId::generate() };
        let journal = Journal::open(&path).unwrap();
        journal.report(subject, saved("first")).await.unwrap();
        journal.report(subject, saved("second")).await.unwrap();
        let (_, before) = journal.next_report().await.unwrap();
        let generation = journal.next_generation(NodeGeneration(6)).await.unwrap();
        drop(journal);

        let journal = Journal::open(&path).unwrap();
        let (place, after) = journal.next_report().await.unwrap();
        assert_eq!((&after, &after.report), (&before, &Some(saved("first"))));
        journal.confirm(place).await.unwrap();
        assert_eq!(journal.next_report().await.unwrap().1.report, Some(saved("second")));
        assert_eq!((generation.0, journal.next_generation(NodeGeneration(0)).await.unwrap().0), (7, 8));
    }

    #[tokio::test]
    async fn a_journal_from_a_later_release_is_refused() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("journal");
        let journal = Journal::open(&path).unwrap();
        journal
            .write(|t| Ok(t.open_table(COUNTERS)?.insert("version", VERSION + 1).map(drop)?))
            .await
            .unwrap();
        drop(journal);
        assert_eq!(Journal::open(&path).err().unwrap().code, Code::CapabilityUnsupported);
    }
}
