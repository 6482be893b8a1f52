//! Brings the schema up to date.

use harness_proto::{Code, Error, Result};
use refinery::error::Kind;
use tokio_postgres::{Client, SimpleQueryMessage};

use super::{Db, db::failure};

mod embedded {
    refinery::embed_migrations!("migrations");
}

/// "harness" in ASCII.
const LOCK: i64 = 0x68_6172_6e65_7373;

/// Applies what is missing, in one transaction, and returns the schema's version.
/// Replicas that start together take turns.
pub async fn run(db: &Db) -> Result<i32> {
    let (mut client, connection) = db.dedicated().await?;
    let migrate = async {
        require_own_session(db, &client).await?;
        let lock = format!("SET lock_timeout = 0; SELECT pg_advisory_lock({LOCK})");
        client.batch_execute(&lock).await.map_err(failure)?;
        let encoding: String = client.query_one("SHOW server_encoding", &[]).await.map_err(failure)?.get(0);
        if encoding != "UTF8" {
            return Err(Code::InvalidArgument.because(
                format!("the database's encoding is {encoding}, which cannot hold text in every script"),
                "Create it with `createdb --encoding=UTF8 --template=template0`.",
            ));
        }
        let mut runner = embedded::migrations::runner().set_grouped(true);
        runner.set_migration_table_name("schema_history");
        runner.run_async(&mut client).await.map_err(|error| match error.kind() {
            Kind::MissingVersion(newer) => Code::CapabilityUnsupported.because(
                format!(
                    "the database has schema version {}, which this Harness does not know",
                    newer.version()
                ),
                "Upgrade Harness.",
            ),
            _ => Error::internal(format!("cannot migrate the database: {error}")),
        })?;
        Ok(runner.get_migrations().iter().map(|migration| migration.version()).max().unwrap_or_default())
    };
    while_open(connection, migrate).await
}

/// Locks, `LISTEN` and prepared statements all belong to a session. A pooler that shares sessions out by the
/// transaction gives itself away when a second client holds one: that is the first's, or the first gets another.
async fn require_own_session(db: &Db, first: &Client) -> Result<()> {
    async fn backend(client: &Client, before: &str) -> Result<Option<String>> {
        let messages =
            client.simple_query(&format!("{before} SELECT pg_backend_pid()")).await.map_err(failure)?;
        Ok(messages.iter().find_map(|message| match message {
            SimpleQueryMessage::Row(row) => row.get(0).map(str::to_owned),
            _ => None,
        }))
    }
    let (second, connection) = db.dedicated().await?;
    while_open(connection, async {
        let own = backend(first, "").await?;
        if backend(&second, "BEGIN;").await? != own && backend(first, "").await? == own {
            return second.batch_execute("ROLLBACK").await.map_err(failure);
        }
        Err(Code::CapabilityUnsupported.because(
            "the database is behind a pooler in transaction mode, and Harness needs sessions of its own",
            "Set `pool_mode = session` for this database in PgBouncer, or connect to PostgreSQL directly.",
        ))
    })
    .await
}

async fn while_open<T>(
    connection: impl Future<Output = Result<(), tokio_postgres::Error>>,
    work: impl Future<Output = Result<T>>,
) -> Result<T> {
    tokio::select! {
        done = work => done,
        lost = connection => Err(lost.map_or_else(failure, |()| Error::internal("PostgreSQL hung up"))),
    }
}
