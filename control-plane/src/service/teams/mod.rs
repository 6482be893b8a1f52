//! Teams: their rosters, runs, successors and Insights.

mod ceiling;
mod insight;
mod run;
mod succession;
pub mod team;
