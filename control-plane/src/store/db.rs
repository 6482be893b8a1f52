//! Connections to PostgreSQL, and transactions whose statements are pipelined.

use std::{
    error::Error as _,
    fmt::Display,
    sync::{
        OnceLock,
        atomic::{AtomicBool, Ordering},
    },
    task::Poll,
    time::{Duration, SystemTime},
};

use deadpool_postgres::{Hook, HookError, Manager, Object, Pool, PoolError, Runtime};
use futures::{FutureExt, TryFutureExt, future::BoxFuture};
use harness_proto::{Code, Error, Result};
use tokio_postgres::{
    Client, Config, Connection, Socket, error::SqlState, tls::MakeTlsConnect, types::ToSql,
};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::{FromRow, Page, Row, sql, target};

type Stream = <MakeRustlsConnect as MakeTlsConnect<Socket>>::Stream;

const WAIT: Duration = Duration::from_secs(10);
/// How long a statement that failed only because another had waits for that one's error to be read.
const CAUSE_WAIT: Duration = Duration::from_secs(1);

/// The timeouts keep a stopped replica from holding a Team's lock for ever. Every query here has one good
/// plan whatever its parameters, and planning it afresh would cost more than running it. That plan is by index,
/// also when it is made while a table is still small.
/// They are not start-up options, because a pooler refuses those.
const SESSION_SETTINGS: &str = "SET idle_in_transaction_session_timeout = '30s'; SET lock_timeout = '10s';
    SET plan_cache_mode = force_generic_plan; SET enable_seqscan = off; SET enable_bitmapscan = off; SET jit = off";

pub struct Statement {
    pub(super) text: &'static str,
    pub(super) parameters: Vec<Box<dyn ToSql + Send + Sync>>,
}

#[derive(Clone)]
pub struct Db {
    pool: Pool,
    config: Config,
    tls: MakeRustlsConnect,
}

impl Db {
    /// Connects on first use.
    pub fn new(url: &str, connections: usize) -> Result<Self> {
        let (config, tls) = target::parse(url)?;
        let pool = Pool::builder(Manager::new(config.clone(), tls.clone()))
            .post_create(Hook::async_fn(|client, _| {
                Box::pin(async { client.batch_execute(SESSION_SETTINGS).await.map_err(HookError::Backend) })
            }))
            .max_size(connections)
            .runtime(Runtime::Tokio1)
            .wait_timeout(Some(WAIT))
            .create_timeout(Some(WAIT))
            .build()
            .map_err(Error::internal)?;
        Ok(Self { pool, config, tls })
    }

    /// How many calls are waiting for a connection.
    pub fn waiting(&self) -> usize {
        self.pool.status().waiting
    }

    /// A pooled connection. Until [`Tx::begin`], each statement on it commits by itself.
    pub async fn connect(&self) -> Result<Tx> {
        let client = self.pool.get().boxed().await.map_err(|error| match error {
            PoolError::Backend(error) => cannot_connect(&error),
            other => unavailable(other),
        })?;
        Ok(Tx {
            client: Some(client),
            open: AtomicBool::new(false),
            aborted_by: OnceLock::new(),
            writes: Vec::new(),
            flushed: false,
        })
    }

    /// Runs one statement in a transaction of its own.
    pub async fn execute(&self, statement: Statement) -> Result<()> {
        self.connect().await?.all::<()>(statement).await.map(drop)
    }

    /// A connection of its own, for what outlasts a transaction: `LISTEN`, or a session's lock.
    pub(super) async fn dedicated(&self) -> Result<(Client, Connection<Socket, Stream>)> {
        self.config.connect(self.tls.clone()).await.map_err(|error| cannot_connect(&error))
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Isolation {
    /// Each statement sees what was committed before it, so what follows a lock sees what the lock waited for.
    Command,
    /// Every statement sees the same moment.
    Snapshot,
}

/// A connection and the writes that it has yet to send. Dropping it rolls back.
pub struct Tx {
    /// Taken only by `drop`.
    client: Option<Object>,
    open: AtomicBool,
    aborted_by: OnceLock<Error>,
    writes: Vec<Statement>,
    /// Whether any write has been sent.
    flushed: bool,
}

impl Tx {
    fn client(&self) -> Result<&Object> {
        self.client.as_ref().ok_or_else(|| Error::internal("a transaction was used after its end"))
    }

    /// Sends `BEGIN` and `first` without waiting. Reads joined with the returned future, which gives the
    /// row of `first`, share their round trip.
    pub async fn begin(
        &self,
        isolation: Isolation,
        first: Statement,
    ) -> Result<impl Future<Output = Result<Option<Row>>>> {
        let begin = match isolation {
            Isolation::Command => sql!("BEGIN ISOLATION LEVEL READ COMMITTED"),
            Isolation::Snapshot => sql!("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY"),
        };
        self.open.store(true, Ordering::Relaxed);
        let last_rows = self.send_in_order(vec![begin, first]).await?;
        Ok(async { Ok(last_rows.await?.pop()) })
    }

    pub async fn all<T: FromRow>(&self, statement: Statement) -> Result<Vec<T>> {
        self.send_in_order(vec![statement]).await?.await?.iter().map(Row::read).collect()
    }

    pub async fn optional<T: FromRow>(&self, statement: Statement) -> Result<Option<T>> {
        Ok(self.all(statement).await?.pop())
    }

    pub async fn one<T: FromRow>(&self, statement: Statement) -> Result<T> {
        let text = statement.text;
        self.optional(statement).await?.ok_or_else(|| Error::internal(format!("no row from: {text}")))
    }

    /// For a statement that asks for one row more than `size`.
    pub async fn page<T: FromRow>(&self, statement: Statement, size: i64) -> Result<Page<T>> {
        Ok(Page::of(self.all(statement).await?, size))
    }

    /// The time that this transaction's rows are stamped with.
    pub async fn now(&self) -> Result<SystemTime> {
        self.one(sql!("SELECT now()")).await
    }

    pub fn write(&mut self, statement: Statement) {
        self.writes.push(statement);
    }

    pub fn write_all(&mut self, statements: impl IntoIterator<Item = Statement>) {
        self.writes.extend(statements);
    }

    pub fn has_writes(&self) -> bool {
        self.flushed || !self.writes.is_empty()
    }

    /// Sends the writes so far, for a later read to see.
    pub async fn flush(&mut self) -> Result<()> {
        let writes = std::mem::take(&mut self.writes);
        self.flushed |= !writes.is_empty();
        self.send_in_order(writes).await?.await.map(drop)
    }

    /// Sends the writes and the `COMMIT` in one round trip. If a write fails, PostgreSQL rolls back instead.
    pub async fn commit(mut self) -> Result<()> {
        self.write(sql!("COMMIT"));
        self.flush().await?;
        *self.open.get_mut() = false;
        Ok(())
    }

    /// Once one statement has failed, PostgreSQL refuses the rest without saying why. They are joined, so any of their
    /// errors may be the one that is passed on, and each must be the cause.
    async fn refusal<T>(&self, error: tokio_postgres::Error) -> Result<T> {
        let error = match error.code() {
            Some(&SqlState::IN_FAILED_SQL_TRANSACTION) => {
                if self.aborted_by.get().is_none() {
                    tokio::time::sleep(CAUSE_WAIT).await;
                }
                return Err(self.aborted_by.get().cloned().unwrap_or_else(|| failure(error)));
            }
            // A later release's migration has changed a table under this prepared statement.
            Some(&SqlState::FEATURE_NOT_SUPPORTED) => {
                self.client()?.statement_cache.clear();
                unavailable("its schema has just changed")
            }
            _ => failure(error),
        };
        if self.open.load(Ordering::Relaxed) {
            self.aborted_by.get_or_init(|| error.clone());
        }
        Err(error)
    }

    /// tokio-postgres sends a prepared statement when its future is first polled. So everything is prepared
    /// first, and then each is polled once, in order; one that cannot be encoded stops the rest from going.
    async fn send_in_order(&self, statements: Vec<Statement>) -> Result<BoxFuture<'_, Result<Vec<Row>>>> {
        let client = self.client()?;
        let mut queries = Vec::with_capacity(statements.len());
        for Statement { text, parameters } in statements {
            let prepared = client.prepare_cached(text).or_else(|error| self.refusal(error)).boxed().await?;
            queries.push(FutureExt::boxed(async move {
                let parameters: Vec<&(dyn ToSql + Sync)> =
                    parameters.iter().map(|value| &**value as _).collect();
                client.query(&prepared, &parameters).or_else(|error| self.refusal(error)).await
            }));
        }
        let mut sent = Vec::with_capacity(queries.len());
        for mut query in queries {
            let early = match futures::poll!(&mut query) {
                Poll::Ready(rows) => Some(rows?),
                Poll::Pending => None,
            };
            sent.push((early, query));
        }
        Ok(Box::pin(async move {
            let mut last = Vec::new();
            for (early, query) in sent {
                last = match early {
                    Some(rows) => rows,
                    None => query.await?,
                };
            }
            Ok(last.into_iter().map(Row).collect())
        }))
    }
}

impl Drop for Tx {
    fn drop(&mut self) {
        let (true, Some(client)) = (*self.open.get_mut(), self.client.take()) else { return };
        let Ok(runtime) = tokio::runtime::Handle::try_current() else { return };
        runtime.spawn(async move {
            if !matches!(tokio::time::timeout(WAIT, client.batch_execute("ROLLBACK")).await, Ok(Ok(()))) {
                drop(Object::take(client));
            }
        });
    }
}

pub(super) fn failure(error: tokio_postgres::Error) -> Error {
    let Some(refusal) = error.as_db_error() else {
        let lost = error.is_closed() || error.source().is_some_and(|source| source.is::<std::io::Error>());
        return if lost { unavailable(cause(&error)) } else { Error::internal(cause(&error)) };
    };
    let state = refusal.code();
    if let Some(noun) = refusal.constraint().and_then(|name| name.strip_suffix("_name_taken")) {
        Code::AlreadyExists.because(
            format!("that {noun} name is taken"),
            "Choose another; letter case does not tell names apart.",
        )
    } else if *state == SqlState::CHARACTER_NOT_IN_REPERTOIRE {
        Code::InvalidArgument
            .because("the request contains a NUL character", "Remove it; text cannot hold NUL.")
    } else if *state == SqlState::LOCK_NOT_AVAILABLE
        || *state == SqlState::IDLE_IN_TRANSACTION_SESSION_TIMEOUT
        || *state == SqlState::READ_ONLY_SQL_TRANSACTION
        // Lost connections, deadlocks, exhausted resources and shutdowns.
        || ["08", "40", "53", "57"].iter().any(|class| state.code().starts_with(class))
    {
        unavailable(refusal.message())
    } else {
        // Without its detail, which can quote a row.
        Error::internal(refusal.message())
    }
}

fn cannot_connect(error: &tokio_postgres::Error) -> Error {
    Code::Unavailable.because(
        format!("cannot connect to PostgreSQL: {}", cause(error)),
        match error.to_string().contains("TLS") {
            true => "Name its CA with `sslrootcert=FILE` in the URL; or, on a network that you trust, add `sslmode=disable`.",
            false => "Check that PostgreSQL is running, and that the control plane's database URL is right.",
        },
    )
}

fn unavailable(cause: impl Display) -> Error {
    Code::Unavailable
        .because(format!("PostgreSQL did not answer: {cause}"), "Check that it is running, then try again.")
}

fn cause(error: &tokio_postgres::Error) -> String {
    error.source().map_or_else(|| error.to_string(), |source| format!("{error}: {source}"))
}

#[cfg(test)]
mod tests {
    use harness_tests::{Space, block_on};

    use super::*;

    #[test]
    fn joined_statements_fail_with_the_cause_even_if_a_later_one_is_looked_at_first() {
        let space = Space::up();
        let [db, other] = [(); 2].map(|()| Db::new(space.database_url(), 1).unwrap());
        // The first time, the later statement has yet to be prepared.
        for _ in 0..2 {
            block_on(async {
                let tx = db.connect().await.unwrap();
                // It must not have failed by the time that `begin` looks.
                other.execute(sql!("SELECT pg_advisory_lock(1)")).await.unwrap();
                let failing =
                    sql!("DO 'BEGIN PERFORM pg_advisory_xact_lock(1); RAISE lock_not_available; END'");
                let first = tx.begin(Isolation::Command, failing).await.unwrap();
                other.execute(sql!("SELECT pg_advisory_unlock(1)")).await.unwrap();
                let first = tokio::time::sleep(CAUSE_WAIT / 10).then(|()| first);
                assert_eq!(futures::join!(first, tx.now()).1.unwrap_err().code, Code::Unavailable);
                drop(tx);
                db.connect().await.unwrap().now().await.unwrap();
            });
        }
    }
}
