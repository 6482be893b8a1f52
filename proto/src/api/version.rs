//! The version handshake. Every call says which Harness made it.

use semver::Version;

use crate::{Code, Result};

pub const OWN: &str = env!("CARGO_PKG_VERSION");
pub const HEADER: &str = "harness-version";

/// A control plane serves every earlier release. It refuses a later one, whose new fields it would silently drop.
pub fn admit(caller: &str) -> Result<()> {
    let release = |text: &str| Version::parse(text).ok().map(|version| (version.major, version.minor));
    if release(caller) <= release(OWN) {
        return Ok(());
    }
    Err(Code::CapabilityUnsupported.because(
        format!("this Harness is version {caller}, and the control plane only {OWN}"),
        "Upgrade the control plane first, and then its Nodes and clients.",
    ))
}
