//! Real agent CLIs, from the pinned npm install beside this file, against the scripted model; and a real browser.
//! `tests/providers/run` runs these in a network namespace that has only loopback.

mod agent;
mod browser;
mod budgets;
mod claude;
mod codex;
mod conformance;
mod interactive;
mod mixed;
mod sandbox;
mod scripts;
mod team;
