//! Teams: their rosters, runs, successors and Insights.

pub mod ceiling;
pub mod helper;
pub mod insight;
pub mod pool;
pub mod run;
pub mod succession;
pub mod team;
