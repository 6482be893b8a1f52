//! Who is calling: the CA, the secret that guards it, and what a certificate and its metadata claim.

mod authority;
mod credential;
mod secret;

pub use authority::{Authority, SigningRequest};
pub use credential::{Caller, Claim, Credential};
pub use secret::Secret;
