//! The plain types and limits that every part shares.

pub mod backoff;
pub mod error;
pub mod gate;
pub mod identity;
pub mod ids;
pub mod limits;
pub mod name;
pub mod report_form;
pub mod tally;
pub mod text;
