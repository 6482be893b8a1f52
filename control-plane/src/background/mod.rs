//! What a replica does apart from any call.

pub mod probes;
pub mod webhooks;
