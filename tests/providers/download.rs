//! Downloading PostgreSQL, on a machine whose own is hidden, from a mirror on loopback.

use std::{collections::HashMap, fs, process::Command};

use axum::{Router, http::Uri};
use harness_tests::{Machine, Outcome, binary, block_on, free_address, text};
use tokio::net::TcpListener;

/// Serves the archives that `run` has fetched, after `tamper` has seen each. Returns its URL.
fn mirror(tamper: fn(&str, &mut Vec<u8>)) -> String {
    let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/providers/.mirror");
    let archives: HashMap<String, Vec<u8>> = fs::read_dir(format!("{folder}/linux-64"))
        .unwrap()
        .map(|entry| {
            let path = format!("/linux-64/{}", entry.unwrap().file_name().display());
            let mut bytes = fs::read(format!("{folder}{path}")).unwrap();
            tamper(&path, &mut bytes);
            (path, bytes)
        })
        .collect();
    let archives = &*Box::leak(Box::new(archives));
    block_on(async {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let routes = Router::new().fallback(async |uri: Uri| archives[uri.path()].as_slice());
        tokio::spawn(axum::serve(listener, routes).into_future());
        url
    })
}

fn without_postgresql(machine: &Machine, source: &str, line: &str) -> Outcome {
    let mut shell = machine.with("HARNESS_POSTGRES_MIRROR", source);
    shell.variables.remove("HARNESS_POSTGRES_BIN");
    let mut command: Command = shell.command(which::which("bwrap").unwrap());
    command.args(["--dev-bind", "/", "/"]);
    if fs::exists("/usr/lib/postgresql").unwrap() {
        command.args(["--tmpfs", "/usr/lib/postgresql"]);
    }
    Outcome::of(command.arg(binary()).arg("--json").args(line.split(' ')))
}

#[test]
fn the_demo_downloads_postgresql_once_and_runs_on_it() {
    let machine = Machine::default();
    let demo = without_postgresql(&machine, &mirror(|_, _| ()), "demo");
    assert_eq!(demo.json()["run"]["status"], "completed", "{demo:#?}");
    assert!(demo.stderr.contains("Downloading PostgreSQL 17"), "{demo:#?}");

    let found = without_postgresql(&machine, &format!("http://{}", free_address()), "server postgres").json();
    assert!(text(&found["folder"]).starts_with(&machine.variables["HOME"]), "{found}");
}

#[test]
fn a_corrupt_archive_or_a_dead_mirror_leaves_nothing_but_the_install_command() {
    let machine = Machine::default();
    let corrupt = mirror(|path, bytes| bytes[1000] ^= u8::from(path.contains("/libpq-")));
    for (source, cause) in
        [(corrupt, "does not have its pinned checksum"), (format!("http://{}", free_address()), "refused")]
    {
        let refusal = without_postgresql(&machine, &source, "up");
        assert_eq!(refusal.status, Some(1));
        assert!(
            refusal.stderr.contains(cause) && refusal.stderr.contains(" install postgresql"),
            "{refusal:#?}"
        );
        assert_eq!(machine.sh("ls -A user/.cache/harness"), "");
    }
}
