//! Black-box scenarios. They are one binary, because each further one costs a link.

mod agents;
mod board;
mod denials;
mod faults;
mod identity;
mod input;
mod stack;
mod teams;
mod worktrees;
