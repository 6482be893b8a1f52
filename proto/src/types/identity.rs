//! The names by which callers are known: in certificates, in gRPC metadata and in an agent's envelope.

use std::{str::FromStr, time::Duration};

use aws_lc_rs::digest::{SHA256, digest};
use derive_more::Display;

use crate::{
    Code, Error, Result,
    ids::{MembershipId, NodeGeneration, NodeId, PersonId, SessionGeneration, SessionId, TeamId},
};

/// The name in every control plane's certificate. Its CA is private, so the name need not be the
/// address, and a proxy or load balancer needs no set-up.
pub const SERVER_NAME: &str = "control-plane.harness.internal";

/// A certificate is valid from this long before it is issued, for a peer whose clock is behind.
pub const CLOCK_SLACK: Duration = Duration::from_mins(10);

/// Metadata from an agent to its gateway.
pub const CAPABILITY_HEADER: &str = "harness-capability";
/// Metadata from a daemon: its [`NodeGeneration`].
pub const NODE_GENERATION_HEADER: &str = "harness-node-generation";
/// Metadata from a gateway: the [`SessionClaim`] of the agent that it speaks for.
pub const SESSION_HEADER: &str = "harness-session";
/// Metadata from `harness mcp`, and from a command in an agent's session: the caller is an agent, whoever's login it has.
pub const BY_AGENT_HEADER: &str = "harness-by-agent";

/// The variables that a provider process is started with.
pub mod envelope {
    pub const BIN: &str = "HARNESS_BIN";
    pub const CAPABILITY: &str = "HARNESS_CAPABILITY";
    pub const MEMBER_RUN_ID: &str = "HARNESS_MEMBER_RUN_ID";
    pub const PROJECT: &str = "HARNESS_PROJECT";
    pub const PROJECT_ID: &str = "HARNESS_PROJECT_ID";
    pub const SOCKET: &str = "HARNESS_SOCKET";
    pub const SPACE: &str = "HARNESS_SPACE";
    pub const TEAM_RUN_ID: &str = "HARNESS_TEAM_RUN_ID";
    pub const WORK_ID: &str = "HARNESS_WORK_ID";
    pub const WORK_VERSION: &str = "HARNESS_WORK_VERSION";
}

/// Whom a certificate names, in its URI SAN.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Display)]
pub enum Principal {
    #[display("harness://person/{_0}")]
    Person(PersonId),
    #[display("harness://node/{_0}")]
    Node(NodeId),
    /// An external or ci member.
    #[display("harness://member/{_0}/{_1}")]
    Member(TeamId, MembershipId),
}

impl FromStr for Principal {
    type Err = Error;

    fn from_str(uri: &str) -> Result<Self> {
        match uri.strip_prefix("harness://").and_then(|rest| rest.split_once('/')) {
            Some(("person", id)) => id.parse().map(Self::Person),
            Some(("node", id)) => id.parse().map(Self::Node),
            Some(("member", ids)) if let Some((team, id)) = ids.split_once('/') => {
                Ok(Self::Member(team.parse()?, id.parse()?))
            }
            _ => Err(Code::NotAuthorized.because("the certificate names nobody", "Log in again.")),
        }
    }
}

/// A Node's statement that a call comes from one of its provider processes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Display)]
#[display("{team}/{session}/{generation}")]
pub struct SessionClaim {
    pub team: TeamId,
    pub session: SessionId,
    pub generation: SessionGeneration,
}

impl FromStr for SessionClaim {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let [team, session, generation] = text.split('/').collect::<Vec<&str>>()[..] else {
            return Err(malformed(SESSION_HEADER));
        };
        let generation = SessionGeneration(generation.parse().map_err(|_| malformed(SESSION_HEADER))?);
        Ok(Self { team: team.parse()?, session: session.parse()?, generation })
    }
}

impl FromStr for NodeGeneration {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        text.parse().map(Self).map_err(|_| malformed(NODE_GENERATION_HEADER))
    }
}

fn malformed(header: &str) -> Error {
    Code::NotAuthorized
        .because(format!("the {header} metadata is malformed"), "Call through a Harness daemon.")
}

/// How keys, secrets and certificates are recognised without being stored.
pub fn sha256(bytes: &[u8]) -> [u8; 32] {
    let mut hash = [0; 32];
    hash.copy_from_slice(digest(&SHA256, bytes).as_ref());
    hash
}

pub fn random_secret() -> Result<[u8; 32]> {
    let mut secret = [0; 32];
    aws_lc_rs::rand::fill(&mut secret).map_err(|_| Error::internal("the system gave no random bytes"))?;
    Ok(secret)
}
