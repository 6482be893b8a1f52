//! What a caller claims to be, and the check of that claim against the database.

use harness_proto::{
    Code, Error, Name, Result,
    identity::{Principal, SessionClaim, sha256},
    ids::{MembershipId, NodeGeneration, NodeId, PersonId, SessionId, TeamId},
};
use uuid::Uuid;
use x509_parser::extensions::GeneralName;

use crate::store::{self, Tx, credential::Registration};

/// A certificate that TLS has verified, with the metadata that came with it; or the one that a bearer token stands in
/// for. It may have been revoked or fenced since.
#[derive(Clone, Copy, Debug)]
pub struct Credential {
    pub key_hash: [u8; 32],
    pub claim: Claim,
    /// The caller says that it is an agent, whoever's certificate it has.
    pub by_agent: bool,
}

#[derive(Clone, Copy, Debug)]
pub enum Claim {
    Person(PersonId),
    /// A daemon, speaking for itself. It has no generation until it has said Hello.
    Node(NodeId, Option<NodeGeneration>),
    /// A daemon, speaking for one of its provider processes.
    Session(NodeId, NodeGeneration, SessionClaim),
    /// An external or ci member.
    Member(TeamId, MembershipId),
}

/// A [`Claim`] that holds now.
#[derive(Clone, Debug)]
pub enum Caller {
    Person { id: PersonId, name: Name, admin: bool },
    Node { name: Name },
    Session(SessionId),
    Member(MembershipId),
}

impl Credential {
    pub fn read(
        certificate: &[u8],
        generation: Option<NodeGeneration>,
        session: Option<SessionClaim>,
    ) -> Result<Self> {
        let (_, certificate) = x509_parser::parse_x509_certificate(certificate).map_err(Error::internal)?;
        let names = certificate.subject_alternative_name().map_err(Error::internal)?;
        let uri = names.iter().flat_map(|names| &names.value.general_names).find_map(|name| match name {
            GeneralName::URI(uri) => Some(*uri),
            _ => None,
        });
        let claim = match (uri.unwrap_or_default().parse()?, generation, session) {
            (Principal::Person(id), None, None) => Claim::Person(id),
            (Principal::Member(team, id), None, None) => Claim::Member(team, id),
            (Principal::Node(id), generation, None) => Claim::Node(id, generation),
            (Principal::Node(id), Some(generation), Some(session)) => Claim::Session(id, generation, session),
            _ => return Err(denied("only a connected daemon can speak for a session", "Call as yourself.")),
        };
        let key_hash = sha256(&certificate.public_key().subject_public_key.data);
        Ok(Self { key_hash, claim, by_agent: false })
    }

    /// The person, session, membership or Node that idempotency keys are scoped to.
    pub fn caller_id(&self) -> Uuid {
        match self.claim {
            Claim::Person(id) => id.0,
            Claim::Node(id, _) => id.0,
            Claim::Session(.., claim) => claim.session.0,
            Claim::Member(_, id) => id.0,
        }
    }

    /// The one Team that an agent can call about.
    pub fn team(&self) -> Option<TeamId> {
        match self.claim {
            Claim::Session(.., claim) => Some(claim.team),
            Claim::Member(team, _) => Some(team),
            Claim::Person(_) | Claim::Node(..) => None,
        }
    }

    pub fn person(&self) -> Result<PersonId> {
        match self.claim {
            Claim::Person(id) => Ok(id),
            _ => Err(denied("only a person can do this", "Ask an owner of the Team.")),
        }
    }

    pub fn is_in_person(&self) -> bool {
        matches!(self.claim, Claim::Person(_)) && !self.by_agent
    }

    /// For what reaches beyond one Team.
    pub fn require_insider(&self) -> Result<()> {
        match self.claim {
            Claim::Person(_) | Claim::Session(..) => Ok(()),
            _ => Err(denied("only people and managed agents see beyond their own Team", "Ask the Host.")),
        }
    }

    /// The daemon that is speaking for itself.
    pub fn node(&self) -> Result<(NodeId, Option<NodeGeneration>)> {
        match self.claim {
            Claim::Node(id, generation) => Ok((id, generation)),
            _ => Err(denied("only a Node's daemon can do this", "Run one with `harness node run`.")),
        }
    }

    /// The same, for a daemon that has said Hello.
    pub fn daemon(&self) -> Result<(NodeId, NodeGeneration)> {
        let (id, generation) = self.node()?;
        Ok((id, generation.ok_or_else(|| denied("the call has no generation", "Open the Link first."))?))
    }

    #[must_use]
    pub fn at_generation(self, node: NodeId, generation: NodeGeneration) -> Self {
        Self { claim: Claim::Node(node, Some(generation)), ..self }
    }

    pub async fn verify(&self, tx: &Tx) -> Result<Caller> {
        let session = match self.claim {
            Claim::Person(id) => {
                let (name, admin) =
                    store::credential::login(tx, self.key_hash, id).await?.ok_or_else(Self::revoked)?;
                return Ok(Caller::Person { id, name, admin });
            }
            Claim::Node(..) | Claim::Member(..) => None,
            Claim::Session(.., claim) => Some(claim.session),
        };
        let known = store::credential::registration(tx, self.key_hash, session).await?;
        let ended = || if let Claim::Member(..) = self.claim { Self::departed() } else { Self::revoked() };
        let known = known.filter(|known| !known.revoked).ok_or_else(ended)?;
        match (self.claim, known.principal) {
            (Claim::Member(_, id), Principal::Member(_, own)) if id == own => Ok(Caller::Member(id)),
            (Claim::Node(id, generation), Principal::Node(own)) if id == own => {
                generation.map_or(Ok(()), |generation| check_daemon(&known, generation))?;
                Ok(Caller::Node { name: known.name })
            }
            (Claim::Session(id, generation, claim), Principal::Node(own)) if id == own => {
                check_daemon(&known, generation)?;
                let held = known.session.filter(|held| held.team == claim.team);
                let held = held.ok_or_else(|| {
                    denied("this Node does not hold that session", "Act for its own Teams.")
                })?;
                if (held.generation, held.opened_by) != (claim.generation, generation) {
                    let cause = "a later process has taken over this session";
                    return Err(
                        Code::GenerationFenced.because(cause, "Stop; that process carries on the Work.")
                    );
                }
                Ok(Caller::Session(claim.session))
            }
            _ => Err(Self::revoked()),
        }
    }

    pub fn revoked() -> Error {
        denied(
            "this credential has been revoked, or was never registered",
            "Ask an administrator for an invitation.",
        )
    }

    pub fn departed() -> Error {
        denied(
            "you have left the Team or been removed from it, or your ticket has ended",
            "Stop; if you are still needed, the Host can make a new ticket.",
        )
        .with("departed", 1)
    }

    pub fn superseded(name: &Name, claimed: NodeGeneration, current: NodeGeneration) -> Error {
        Code::GenerationFenced
            .because(
                format!("another daemon has taken over Node {name}: it has generation {current}, and this one {claimed}"),
                "Run only one daemon for a Node.",
            )
            .with("current_generation", current.0)
    }
}

fn check_daemon(known: &Registration, claimed: NodeGeneration) -> Result<()> {
    match known.node_generation.unwrap_or_default() {
        current if current == claimed => Ok(()),
        current => Err(Credential::superseded(&known.name, claimed, current)),
    }
}

fn denied(cause: &str, next_step: &str) -> Error {
    Code::NotAuthorized.because(cause, next_step)
}
