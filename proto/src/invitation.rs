//! The invitation string: where to connect, whom to trust there, and a one-time secret.

use std::{fmt, str::FromStr};

use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};

use crate::{Code, Error, Result, identity::sha256, v1::InvitationKind};

/// The digit is the format's version.
const PERSON_PREFIX: &str = "harness1-person-";
const NODE_PREFIX: &str = "harness1-node-";
/// Catches a token that was cut short or mistyped before anything is sent anywhere.
const CHECKSUM_BYTES: usize = 4;

#[derive(Clone, PartialEq, Eq)]
pub struct Invitation {
    pub kind: InvitationKind,
    /// `host:port`.
    pub address: String,
    /// The SHA-256 of the CA's certificate.
    pub ca_fingerprint: [u8; 32],
    pub secret: [u8; 32],
}

impl fmt::Display for Invitation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let prefix = if self.kind == InvitationKind::Node { NODE_PREFIX } else { PERSON_PREFIX };
        let mut bytes = [&self.ca_fingerprint, &self.secret, self.address.as_bytes()].concat();
        bytes.extend_from_slice(&sha256(&bytes)[..CHECKSUM_BYTES]);
        write!(f, "{prefix}{}", URL_SAFE_NO_PAD.encode(bytes))
    }
}

impl FromStr for Invitation {
    type Err = Error;

    fn from_str(token: &str) -> Result<Self> {
        // Mail and chat programs wrap long lines.
        decode(&token.split_whitespace().collect::<String>()).ok_or_else(|| {
            Code::InvalidArgument.because(
                "this is not a whole Harness invitation",
                "Copy all of it; it starts with `harness1-`. `harness person invite` and `harness node invite` make one.",
            )
        })
    }
}

fn decode(token: &str) -> Option<Invitation> {
    let (kind, encoded) = match token.strip_prefix(NODE_PREFIX) {
        Some(rest) => (InvitationKind::Node, rest),
        None => (InvitationKind::Person, token.strip_prefix(PERSON_PREFIX)?),
    };
    let bytes = URL_SAFE_NO_PAD.decode(encoded).ok()?;
    let (body, checksum) = bytes.split_last_chunk::<CHECKSUM_BYTES>()?;
    let (ca_fingerprint, rest) = body.split_first_chunk::<32>()?;
    let (secret, address) = rest.split_first_chunk::<32>()?;
    let address = String::from_utf8(address.to_vec()).ok()?;
    sha256(body).starts_with(checksum).then_some(Invitation {
        kind,
        address,
        ca_fingerprint: *ca_fingerprint,
        secret: *secret,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn invitation() -> Invitation {
        let address = "harness.example:7420".to_owned();
        Invitation { kind: InvitationKind::Node, address, ca_fingerprint: [1; 32], secret: [2; 32] }
    }

    #[test]
    fn a_token_survives_line_wrapping() {
        let mut token = invitation().to_string();
        token.insert_str(72, "\r\n  ");
        assert!(token.parse::<Invitation>().unwrap() == invitation());
    }

    #[test]
    fn a_token_cut_short_anywhere_is_refused() {
        let token = invitation().to_string();
        assert!((0..token.len()).all(|end| token[..end].parse::<Invitation>().is_err()));
    }
}
