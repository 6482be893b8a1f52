//! Invitations, and the certificates that they lead to.

use std::time::Duration;

use harness_proto::{
    Code, Error, Name, Result,
    identity::{Principal, sha256},
    ids::{InvitationId, NodeId, PersonId},
    invitation::Invitation,
    v1::{self, InvitationKind},
};

use super::ticket::join;
use crate::{
    identity::{Credential, SigningRequest},
    service::Service,
    store::{self, Isolation, Tx},
};

const INVITATION_LIFETIME: Duration = Duration::from_hours(7 * 24);

pub async fn enrol(service: &Service, request: v1::EnrolRequest) -> Result<v1::EnrolResponse> {
    let key = SigningRequest::parse(&request.signing_request)?;
    let mut tx = service.db.connect().await?;
    if let Some((team, ticket)) = store::ticket::locate(&tx, sha256(&request.secret)).await? {
        drop(tx);
        return join(service, team, ticket, &key, &request.team).await;
    }
    let locked =
        tx.begin(Isolation::Command, store::credential::lock_invitation(sha256(&request.secret))).await?;
    let (row, registered) =
        futures::try_join!(locked, store::credential::registration(&tx, key.key_hash(), None))?;
    let invitation: store::credential::Invitation =
        row.ok_or_else(|| unusable("is not known here, or was withdrawn"))?.read()?;

    let (principal, name) = match (invitation.used_by, registered) {
        (Some(user), Some(own)) if user == key.key_hash() && !own.revoked => (own.principal, own.name),
        (Some(_), _) => return Err(unusable("has already been used")),
        (None, _) if invitation.expired => return Err(unusable("has expired")),
        (None, Some(_)) => return Err(key_is_taken()),
        (None, None) => {
            let (principal, name) = match invitation.person {
                Some(id) => (Principal::Person(id), store::person::find(&tx, &id.to_string()).await?.name),
                None => new_node(&mut tx, &request, invitation.inviter).await?,
            };
            tx.write(store::credential::register(key.key_hash(), principal, None));
            tx.write(store::credential::spend(invitation.id, key.key_hash()));
            (principal, name)
        }
    };
    let reply = certify(service, &key, principal, &name)?;
    tx.commit().await?;
    Ok(reply)
}

pub fn certify(
    service: &Service,
    key: &SigningRequest,
    principal: Principal,
    name: &Name,
) -> Result<v1::EnrolResponse> {
    Ok(v1::EnrolResponse {
        certificate: service.authority.certify(key, principal, service.timing.certificate_lifetime)?,
        ca_certificate: service.authority.pem.clone(),
        space: service.space.to_string(),
        id: match principal {
            Principal::Person(id) => id.to_string(),
            Principal::Node(id) => id.to_string(),
            Principal::Member(_, id) => id.to_string(),
        },
        name: name.to_string(),
        ..Default::default()
    })
}

pub async fn renew_certificate(
    service: &Service,
    request: v1::RenewCertificateRequest,
) -> Result<v1::RenewCertificateResponse> {
    let key = SigningRequest::parse(&request.signing_request)?;
    let registered =
        store::credential::registration(&service.db.connect().await?, key.key_hash(), None).await?;
    let principal = registered.filter(|own| !own.revoked).ok_or_else(Credential::revoked)?.principal;
    let certificate = service.authority.certify(&key, principal, service.timing.certificate_lifetime)?;
    Ok(v1::RenewCertificateResponse { certificate })
}

/// Stores an invitation for `person`, or for a Node. It has no token yet, so that none ends up in a receipt.
pub async fn invite(
    service: &Service,
    tx: &Tx,
    person: Option<PersonId>,
    by: Option<PersonId>,
) -> Result<v1::Invitation> {
    let id = InvitationId::generate();
    let secret_hash = sha256(&service.secret.for_invitation(id));
    let expires_at =
        store::credential::invite(tx, id, secret_hash, (person, by), INVITATION_LIFETIME).await?;
    let kind = if person.is_some() { InvitationKind::Person } else { InvitationKind::Node }.into();
    Ok(v1::Invitation { token: String::new(), kind, expires_at: Some(expires_at.into()), id: id.to_string() })
}

pub async fn with_token(service: &Service, invitation: v1::Invitation) -> Result<v1::Invitation> {
    let token =
        token(service, invitation.kind(), service.secret.for_invitation(invitation.id.parse()?)).await?;
    Ok(v1::Invitation { token, ..invitation })
}

pub async fn token(service: &Service, kind: InvitationKind, secret: [u8; 32]) -> Result<String> {
    let space = store::space::get(&service.db.connect().await?).await?;
    let address = space.ok_or_else(|| Error::internal("the Execution Space has no row"))?.address;
    Ok(Invitation { kind, address, ca_fingerprint: service.authority.fingerprint(), secret }.to_string())
}

pub(crate) fn key_is_taken() -> Error {
    Code::AlreadyExists.because("this key is already registered", "Enrol with a new key.")
}

async fn new_node(
    tx: &mut Tx,
    request: &v1::EnrolRequest,
    operator: Option<PersonId>,
) -> Result<(Principal, Name)> {
    let wanted = Name::parse("Node name", &request.node_name)?;
    let taken = store::node::names_starting(tx, &wanted).await?;
    let name = wanted.first_free(|name| taken.contains(&name.key()));
    if name != wanted && !request.number_if_taken {
        return Err(Code::AlreadyExists.because(
            format!("there is already a Node named {wanted}"),
            "Choose another with --name; the invitation is still good.",
        ));
    }
    let id = NodeId::generate();
    tx.write(store::node::insert(id, &name));
    tx.write_all(operator.map(|person| store::node::add_operator(id, person)));
    Ok((Principal::Node(id), name))
}

fn unusable(why: &str) -> Error {
    Code::NotAuthorized.because(format!("this invitation {why}"), "Ask for a new one; each works once.")
}
