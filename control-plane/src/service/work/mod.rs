//! Work: putting it on the board, moving it, reviewing it, and leasing it to runners.

pub mod board;
pub mod change;
pub mod check;
pub mod import;
pub mod lifecycle;
pub mod review;
