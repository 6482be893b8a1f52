//! Black-box scenarios. They are one binary, because each further one costs a link.

mod agents;
mod board;
mod budgets;
mod controls;
mod denials;
mod faults;
mod hosting;
mod identity;
mod input;
mod launch;
mod mail;
mod mail_faults;
mod providers;
mod recovery;
mod stack;
mod teams;
mod turns;
mod worktrees;
