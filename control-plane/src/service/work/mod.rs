//! Work: putting it on the board, moving it, reviewing it, and leasing it to runners.

mod board;
mod change;
mod lease;
mod lifecycle;
mod review;
