//! Real agent CLIs, from the pinned npm install beside this file, against the scripted model.
//! `tests/providers/run` runs these in a network namespace that has only loopback.

mod budgets;
mod claude;
mod team;

use std::{path::PathBuf, process::Command};

use harness_tests::{Machine, Outcome, model::Model};

/// Offers the pinned Claude Code as the provider `claude`, with a dummy key and `model` for its API.
fn add_claude(machine: &Machine, model: &Model) {
    let live = Outcome::of(Command::new("ip").args(["-brief", "link", "show", "up"])).expect("ip link");
    assert!(live.lines().all(|line| line.starts_with("lo ")), "run these tests with tests/providers/run");

    let processor = if cfg!(target_arch = "aarch64") { "arm64" } else { "x64" };
    let program = PathBuf::from(env!("CARGO_MANIFEST_DIR"))
        .join(format!("providers/node_modules/@anthropic-ai/claude-code-linux-{processor}/claude"));
    let variables = [
        &format!("ANTHROPIC_BASE_URL={}", model.url),
        "ANTHROPIC_API_KEY=dummy",
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC=1",
        "DISABLE_AUTOUPDATER=1",
        "DISABLE_ERROR_REPORTING=1",
        "DISABLE_TELEMETRY=1",
    ];
    let flags = variables.map(|variable| format!("--env {variable}")).join(" ");
    machine.ok(&format!("provider add claude --kind claude {flags} -- '{}'", program.display()));
}
