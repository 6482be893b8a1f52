//! What a replica does apart from any call.

pub mod measuring;
pub mod probes;
pub mod upkeep;
pub mod webhooks;
