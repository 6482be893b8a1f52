//! The invitation string: where to connect, whom to trust there, and a secret. A ticket's token is one too.

use std::{fmt, str::FromStr};

use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};

use crate::{Code, Error, Result, identity::sha256, v1::InvitationKind};

/// The digit is the format's version.
const PREFIXES: [(InvitationKind, &str); 4] = [
    (InvitationKind::Person, "harness1-person-"),
    (InvitationKind::Node, "harness1-node-"),
    (InvitationKind::Member, "harness1-member-"),
    (InvitationKind::Ci, "harness1-ci-"),
];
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

impl Invitation {
    /// Refuses one that is for some other command than the caller's.
    pub fn require(self, kind: InvitationKind) -> Result<Self> {
        if self.kind == kind {
            return Ok(self);
        }
        let (what, command) = Self::purpose(self.kind);
        Err(Code::InvalidArgument.because(format!("this {what}"), format!("Use it with `{command}`.")))
    }

    /// What one of this kind is, and the command that takes it.
    pub fn purpose(kind: InvitationKind) -> (&'static str, &'static str) {
        match kind {
            InvitationKind::Node => ("invitation is for a Node", "harness node join"),
            InvitationKind::Member => ("ticket is for an external member", "harness join"),
            InvitationKind::Ci => ("ticket is for a CI runner", "harness runner"),
            InvitationKind::Person | InvitationKind::Unspecified => {
                ("invitation is for a person", "harness login")
            }
        }
    }
}

impl fmt::Display for Invitation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (_, prefix) = PREFIXES.into_iter().find(|(kind, _)| *kind == self.kind).unwrap_or(PREFIXES[0]);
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
                "this is not a whole Harness invitation or ticket",
                "Copy all of it; it starts with `harness1-`. `harness person invite`, `node invite` and `ticket create` make them.",
            )
        })
    }
}

fn decode(token: &str) -> Option<Invitation> {
    let (kind, encoded) =
        PREFIXES.into_iter().find_map(|(kind, prefix)| Some((kind, token.strip_prefix(prefix)?)))?;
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
    use proptest::prelude::*;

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

    proptest! {
        #[test]
        fn any_invitation_reads_back_and_no_edit_of_its_token_reads_as_another(
            address in any::<String>(),
            (ca_fingerprint, secret) in any::<([u8; 32], [u8; 32])>(),
            (place, removed, inserted) in (any::<prop::sample::Index>(), 0..4usize, r"(?s)[\w-]{0,3}|.{0,3}"),
        ) {
            let invitation = Invitation { address, ca_fingerprint, secret, ..invitation() };
            let mut token = invitation.to_string();
            prop_assert!(token.parse::<Invitation>().is_ok_and(|read| read == invitation));
            let start = place.index(token.len());
            token.replace_range(start..token.len().min(start + removed), &inserted);
            prop_assert!(token.parse::<Invitation>().ok().is_none_or(|read| read == invitation));
        }

        #[test]
        fn other_text_is_refused(text in r"(?s)(harness1-node-)?([\w-]{0,200}|.{0,200})") {
            prop_assert!(text.parse::<Invitation>().is_err());
        }
    }
}
