//! Real agent CLIs, from the pinned npm install beside this file, against the scripted model; and all else that
//! needs more than Rust and git: a real browser, PgBouncer, other languages' toolchains, and namespaces.
//! `tests/providers/run` runs these in a network namespace that has only loopback.

mod agent;
mod browser;
mod budgets;
mod claude;
mod clicks;
mod codex;
mod conformance;
mod double_clicks;
mod download;
mod evenings;
mod false_greens;
mod interactive;
mod mixed;
mod networks;
mod pooler;
mod sandbox;
mod scripts;
mod team;
mod toolchains;
