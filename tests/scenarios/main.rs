//! Black-box scenarios. They are one binary, because each further one costs a link.

mod agents;
mod board;
mod budgets;
mod checks;
mod controls;
mod denials;
mod faults;
mod gates;
mod hosting;
mod identity;
mod input;
mod landing;
mod landing_faults;
mod launch;
mod mail;
mod mail_faults;
mod owned_paths;
mod projects;
mod providers;
mod pull_requests;
mod recovery;
mod stack;
mod teams;
mod turns;
mod worktrees;
