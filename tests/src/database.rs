//! A look behind the API, for showing that something was not stored, and for causing faults.

use std::collections::BTreeMap;

use tokio_postgres::{Client, NoTls, SimpleQueryMessage};

use crate::{RUNTIME, block_on};

pub struct Database(Client);

impl Database {
    pub fn connect(url: &str) -> Self {
        let (client, connection) = block_on(tokio_postgres::connect(url, NoTls)).unwrap();
        RUNTIME.spawn(connection);
        Self(client)
    }

    /// The first column of every row, as text.
    #[track_caller]
    pub fn column(&self, sql: &str) -> Vec<String> {
        self.attempt(sql).unwrap()
    }

    /// The same, or PostgreSQL's refusal.
    pub fn attempt(&self, sql: &str) -> Result<Vec<String>, String> {
        let messages = block_on(self.0.simple_query(sql)).map_err(|error| format!("{error:?}"))?;
        let first = |message: SimpleQueryMessage| match message {
            SimpleQueryMessage::Row(row) => Some(row.get(0).unwrap_or_default().to_owned()),
            _ => None,
        };
        Ok(messages.into_iter().filter_map(first).collect())
    }

    /// Every row of every table, less what heartbeats and the Teams' timers change.
    pub fn contents(&self) -> BTreeMap<String, Vec<String>> {
        let rows = |table: &str| {
            self.column(&format!(
                "SELECT to_jsonb(t) - 'last_heartbeat' - 'online_until' - 'due_at' - 'revision' FROM {table} t ORDER BY 1"
            ))
        };
        let tables = self.column("SELECT tablename FROM pg_tables WHERE schemaname = 'public'");
        tables.into_iter().map(|table| (table.clone(), rows(&table))).collect()
    }

    /// Asserts that `act` leaves the database as it found it.
    #[track_caller]
    pub fn unchanged_by<T>(&self, act: impl FnOnce() -> T) -> T {
        let (before, outcome) = (self.contents(), act());
        for (table, rows) in self.contents() {
            assert_eq!(rows, before[&table], "the table {table} changed");
        }
        outcome
    }
}
