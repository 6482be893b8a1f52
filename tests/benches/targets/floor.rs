//! The floor, run by pgbench.

use std::{path::PathBuf, process::Command, time::Duration};

use harness_tests::{Database, Outcome, Space, postgres_programs};

pub const TEAMS: usize = 64;
pub const WORKS: usize = 200;

pub struct Floor {
    url: String,
    script: PathBuf,
}

impl Floor {
    pub fn prepare(space: &Space) -> Self {
        space.database().column("CREATE DATABASE floor");
        let url = space.database_url().replace("///postgres?", "///floor?");
        let schema = include_str!("floor_schema.sql");
        Database::connect(&url)
            .column(&schema.replace(":teams", &TEAMS.to_string()).replace(":works", &WORKS.to_string()));
        space.write("floor.sql", include_str!("floor_command.sql"));
        Self { url, script: space.directory.join("floor.sql") }
    }

    /// Commands a second.
    pub fn rate(&self, clients: usize, teams: usize, spell: Duration) -> f64 {
        let flags = format!(
            "-n -M prepared -c {clients} -T {} -D teams={teams} -D works={WORKS} -f",
            spell.as_secs()
        );
        let mut pgbench = Command::new(postgres_programs().join("pgbench"));
        let report =
            Outcome::of(pgbench.args(flags.split(' ')).arg(&self.script).arg(&self.url)).expect("pgbench");
        report.lines().find_map(|line| line.strip_prefix("tps = ")?.split(' ').next()?.parse().ok()).unwrap()
    }

    /// Milliseconds for a command, with one client.
    pub fn latency(&self) -> f64 {
        1000.0 / self.rate(1, TEAMS, Duration::from_secs(2))
    }
}
