//! The one path that every call takes: who makes it, about which Team, in what transaction, and with what key.

pub mod entry;
pub mod idempotency;
pub mod locate;
pub mod replica;
pub mod team_tx;
