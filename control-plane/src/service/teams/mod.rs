//! Teams: their rosters, runs, successors and Insights.

pub mod ceiling;
pub mod insight;
pub mod run;
pub mod succession;
pub mod team;
