//! Managed agents' sessions and turns: starting them, hearing of them, and holding them back.

mod control;
mod progress;
mod reconcile;
mod session;
mod steering;
mod supervise;
