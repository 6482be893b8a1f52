//! What the daemon must not forget in a crash: its generation, what each session was about to do, and the
//! reports that the control plane has not confirmed. Every write that matters is on disk before it returns.

use std::{
    collections::{HashMap, VecDeque},
    path::Path,
    sync::Arc,
    time::{Duration, SystemTime},
};

use harness_proto::{
    Error, Result, file,
    ids::{NodeGeneration, SessionId, TeamId},
    v1::{ReportRequest, TurnProgress, report_request::Report},
};
use prost::Message;
use redb::{Database, Durability, ReadableDatabase, ReadableTable, TableDefinition, WriteTransaction};
use tokio::sync::watch;
use uuid::Uuid;

use crate::exec::process::Mark;

const VERSION: i64 = 1;
const CACHE_BYTES: usize = 1 << 20;
/// A database that is restored from an older backup than this may give mail again that was given since.
const GIVEN_KEPT: Duration = Duration::from_hours(90 * 24);

const COUNTERS: TableDefinition<&str, i64> = TableDefinition::new("counters");
/// From a session's id to its [`Record`].
const SESSIONS: TableDefinition<u128, &[u8]> = TableDefinition::new("sessions");
/// `ReportRequest`s, in the order in which they must arrive.
const OUTBOX: TableDefinition<u64, &[u8]> = TableDefinition::new("outbox");
/// Those that the control plane would not take, by their keys.
const PARKED: TableDefinition<&str, &[u8]> = TableDefinition::new("parked");
/// The id of every turn and delivery that may have reached a provider. A restored database is checked against it.
const GIVEN: TableDefinition<&str, ()> = TableDefinition::new("given");
/// The same ids, each after the second at which it was given.
const GIVEN_AT: TableDefinition<(u64, &str), ()> = TableDefinition::new("given_at");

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
    /// The daemon was asked to stop in that turn, and saw its processes end.
    #[prost(bool, tag = "10")]
    pub was_stopped: bool,
}

/// A report that the control plane has yet to confirm.
pub struct Entry {
    /// Its key in [`OUTBOX`], unless it is only in memory.
    place: Option<u64>,
    pub request: ReportRequest,
}

impl Entry {
    pub fn progress(&self) -> Option<&TurnProgress> {
        if let Some(Report::TurnProgress(progress)) = &self.request.report { Some(progress) } else { None }
    }
}

/// One Team's.
pub type Queue = watch::Sender<VecDeque<Entry>>;

pub struct Journal {
    database: Arc<Database>,
    /// By the Team's id.
    queues: watch::Sender<HashMap<String, Queue>>,
}

impl Journal {
    pub fn open(path: &Path) -> Result<Self> {
        let open = || -> Result<_, redb::Error> {
            let database = Database::builder().set_cache_size(CACHE_BYTES).create(path)?;
            let transaction = database.begin_write()?;
            let found = transaction.open_table(COUNTERS)?.get("version")?.map(|version| version.value());
            if found.is_none() {
                transaction.open_table(COUNTERS)?.insert("version", VERSION)?;
                transaction.open_table(SESSIONS)?;
                transaction.open_table(OUTBOX)?;
                transaction.open_table(GIVEN)?;
            }
            let mut unconfirmed: Vec<(u64, Vec<u8>)> = Vec::new();
            for entry in transaction.open_table(OUTBOX)?.iter()? {
                unconfirmed.push(entry.map(|(place, bytes)| (place.value(), bytes.value().to_vec()))?);
            }
            transaction.commit()?;
            Ok((database, found.unwrap_or(VERSION), unconfirmed))
        };
        let (database, version, unconfirmed) =
            open().map_err(|error| Error::internal(format!("cannot open {}: {error}", path.display())))?;
        if version > VERSION {
            return Err(file::too_new(path, version as u32, VERSION as u32));
        }
        let journal = Self { database: Arc::new(database), queues: Default::default() };
        for (place, bytes) in unconfirmed {
            enqueue(&journal.queues, Some(place), decode(&bytes)?);
        }
        Ok(journal)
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
            note_given(transaction, &given, SystemTime::now())?;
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

    /// For progress that a crash may take, because nothing has been spent since the last.
    pub fn report_in_memory(&self, subject: Subject, progress: TurnProgress) {
        enqueue(&self.queues, None, request(subject, Report::TurnProgress(progress)));
    }

    /// It changes when a Team has its first report.
    pub fn queues(&self) -> watch::Receiver<HashMap<String, Queue>> {
        self.queues.subscribe()
    }

    /// Takes the oldest reports off a queue. That waits for no disk: a crash only has them sent again, which does no harm.
    pub async fn settle(&self, queue: &Queue, count: usize, is_parked: bool) -> Result<()> {
        let mut stored: Vec<(u64, ReportRequest)> = Vec::new();
        queue.send_modify(|entries| {
            stored.extend(entries.drain(..count).filter_map(|it| Some((it.place?, it.request))))
        });
        if stored.is_empty() {
            return Ok(());
        }
        self.blocking(move |database| {
            let mut transaction = database.begin_write()?;
            transaction.set_durability(Durability::None)?;
            for (place, request) in stored {
                transaction.open_table(OUTBOX)?.remove(place)?;
                if is_parked {
                    transaction
                        .open_table(PARKED)?
                        .insert(&*request.idempotency_key, &*request.encode_to_vec())?;
                }
            }
            Ok(transaction.commit()?)
        })
        .await
    }

    async fn change(
        &self,
        subject: Subject,
        report: Option<Report>,
        edit: impl FnOnce(&WriteTransaction, u128) -> Result<(), redb::Error> + Send + 'static,
    ) -> Result<()> {
        // All of it is done on that thread, so that a report is queued also if its caller has given up.
        let queues = self.queues.clone();
        self.blocking(move |database| {
            let (transaction, request) =
                (database.begin_write()?, report.map(|report| request(subject, report)));
            edit(&transaction, subject.session.0.as_u128())?;
            let Some(request) = request else { return Ok(transaction.commit()?) };
            let place = transaction.open_table(OUTBOX)?.last()?.map_or(0, |(last, _)| last.value() + 1);
            transaction.open_table(OUTBOX)?.insert(place, &*request.encode_to_vec())?;
            transaction.commit()?;
            enqueue(&queues, Some(place), request);
            Ok(())
        })
        .await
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

fn enqueue(all: &watch::Sender<HashMap<String, Queue>>, place: Option<u64>, request: ReportRequest) {
    all.send_if_modified(|queues| {
        let is_new = !queues.contains_key(&request.team_id);
        let queue = queues.entry(request.team_id.clone()).or_default();
        queue.send_modify(|entries| entries.push_back(Entry { place, request }));
        is_new
    });
}

fn request(Subject { team, session }: Subject, report: Report) -> ReportRequest {
    // A running total is safe to repeat as it is, and far too frequent to keep a receipt for.
    let key = (!matches!(report, Report::TurnProgress(_))).then(|| Uuid::now_v7().to_string());
    let (team_id, session_id) = (team.to_string(), session.to_string());
    ReportRequest {
        idempotency_key: key.unwrap_or_default(),
        team_id,
        session_id,
        report: Some(report),
        more: Vec::new(),
    }
}

/// It also forgets those that were given too long before `now`.
fn note_given(transaction: &WriteTransaction, ids: &[String], now: SystemTime) -> Result<(), redb::Error> {
    let (mut all, mut by_time) = (transaction.open_table(GIVEN)?, transaction.open_table(GIVEN_AT)?);
    let now = now.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_secs();
    let too_old = ..(now.saturating_sub(GIVEN_KEPT.as_secs()), "");
    for old in by_time.range(too_old)? {
        all.remove(old?.0.value().1)?;
    }
    by_time.retain_in(too_old, |_, ()| false)?;
    for id in ids {
        if all.insert(&**id, ())?.is_none() {
            by_time.insert((now, &**id), ())?;
        }
    }
    Ok(())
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
        let queue = |journal: &Journal| journal.queues().borrow()[&subject.team.to_string()].clone();
        let before = queue(&journal).borrow()[0].request.clone();
        let generation = journal.next_generation(NodeGeneration(6)).await.unwrap();
        drop(journal);

        let journal = Journal::open(&path).unwrap();
        let after = queue(&journal).borrow()[0].request.clone();
        assert_eq!((&after, &after.report), (&before, &Some(saved("first"))));
        journal.settle(&queue(&journal), 1, false).await.unwrap();
        assert_eq!(queue(&journal).borrow()[0].request.report, Some(saved("second")));
        assert_eq!((generation.0, journal.next_generation(NodeGeneration(0)).await.unwrap().0), (7, 8));
    }

    #[tokio::test]
    async fn what_was_given_long_ago_is_forgotten() {
        let folder = tempfile::tempdir().unwrap();
        let (journal, now) = (Journal::open(&folder.path().join("journal")).unwrap(), SystemTime::now());
        let ages = [("old", 2 * GIVEN_KEPT), ("recent", GIVEN_KEPT / 2), ("new", Duration::ZERO)];
        for (id, age) in ages {
            journal
                .write(move |transaction| note_given(transaction, &[id.to_owned()], now - age))
                .await
                .unwrap();
        }
        let known = journal.given_among(ages.map(|(id, _)| id.to_owned()).into()).await.unwrap();
        assert_eq!(known, ["recent", "new"]);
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
