//! The floor, run by pgbench.

use std::{fs, path::PathBuf, process::Command, time::Duration};

use harness_tests::{Database, Outcome, Space};

use crate::{CLIENTS, TEAMS, WORKS};

pub struct Floor {
    pgbench: PathBuf,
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

        // PostgreSQL notes there the program that it was started from, and pgbench sits beside that.
        let options = fs::read_to_string(space.home().join("postgres/data/postmaster.opts")).unwrap();
        let pgbench = PathBuf::from(options.split(" \"").next().unwrap()).with_file_name("pgbench");
        Self { pgbench, url, script: space.directory.join("floor.sql") }
    }

    /// Commands a second.
    pub fn rate(&self, spell: Duration) -> f64 {
        let flags = format!(
            "-n -M prepared -c {CLIENTS} -T {} -D teams={TEAMS} -D works={WORKS} -f",
            spell.as_secs()
        );
        let mut pgbench = Command::new(&self.pgbench);
        let report =
            Outcome::of(pgbench.args(flags.split(' ')).arg(&self.script).arg(&self.url)).expect("pgbench");
        report.lines().find_map(|line| line.strip_prefix("tps = ")?.split(' ').next()?.parse().ok()).unwrap()
    }
}
