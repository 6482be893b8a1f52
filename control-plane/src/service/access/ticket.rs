//! Making, using and revoking tickets, and leaving a Team.

use harness_proto::{
    Code, Name, Result,
    identity::{Principal, sha256},
    ids::{TeamId, TicketId},
    limits,
    text::clip,
    v1::{self, InvitationKind},
};

use super::enrolment::key_is_taken;
use crate::{
    convert::{parse, view},
    domain::{
        event::EventKind,
        prompt,
        ticket::{self, Application, Holder, Ticket},
    },
    identity::{Credential, SigningRequest},
    service::{
        Service,
        call::entry::{About, Call, nothing},
    },
    store,
};

impl Service {
    pub async fn create_ticket(
        &self,
        credential: Credential,
        mut request: v1::CreateTicketRequest,
    ) -> Result<v1::CreateTicketResponse> {
        let call = Call::new(credential, request.scope.take(), About::Team)
            .once(&request.idempotency_key, &request)?;
        let (ci, lifetime) = (request.ci, ticket::lifetime(request.ttl_seconds, request.ci)?);
        let note = limits::sized("the note", request.note, limits::ENTRY_BYTES)?;
        let application = Application {
            name: ticket::parse_name(&request.name)?,
            role: parse::non_empty(request.role).map(|role| Name::parse("role", &role)).transpose()?,
            ci,
            renew: request.renew,
        };
        // It has no token yet, so that none ends up in a receipt.
        let made = self.command(call, store::ticket::list, async |unit, actor, existing| {
            let member = match ticket::issue(&unit.team, actor, application, &existing)? {
                Holder::Existing(member) => member,
                Holder::New(member) => {
                    unit.admit(actor, member.clone())?;
                    member.id
                }
            };
            let id = TicketId::generate();
            let secret_hash = sha256(&self.secret.for_ticket(id));
            let new = store::ticket::New { id, member, secret_hash, note, lifetime, bounds_keys: ci };
            unit.tx.write(store::ticket::insert(unit.team.id, new));
            unit.record(&actor.name, EventKind::TicketCreated, None, unit.team.name_of(member).to_owned());
            unit.tx.flush().await?;
            Ok(view::ticket(&unit.team, store::ticket::get(&unit.tx, id).await?))
        });
        let made = made.await?;

        let kind = if ci { InvitationKind::Ci } else { InvitationKind::Member };
        let token = self.token(kind, self.secret.for_ticket(made.id.parse()?)).await?;
        let join_prompt =
            Some(prompt::invitation(&made.team, &made.session_id, &made.name, ci, &made.note, &token));
        Ok(v1::CreateTicketResponse { ticket: Some(v1::Ticket { token: Some(token), join_prompt, ..made }) })
    }

    pub async fn list_tickets(
        &self,
        credential: Credential,
        request: v1::ListTicketsRequest,
    ) -> Result<v1::ListTicketsResponse> {
        let (unit, reader) = self.query(Call::new(credential, request.scope, About::Team)).await?;
        reader.iter().try_for_each(|reader| unit.team.require_host(reader, "list its tickets"))?;
        let tickets = store::ticket::list(&unit.tx, unit.team.id).await?;
        Ok(v1::ListTicketsResponse {
            tickets: tickets.into_iter().map(|it| view::ticket(&unit.team, it)).collect(),
        })
    }

    pub async fn revoke_ticket(
        &self,
        credential: Credential,
        mut request: v1::RevokeTicketRequest,
    ) -> Result<v1::RevokeTicketResponse> {
        let call = Call::new(credential, request.scope.take(), About::Team)
            .once(&request.idempotency_key, &request)?;
        self.command(call, store::ticket::list, async |unit, actor, all| {
            unit.team.require_host(actor, "revoke a ticket")?;
            let (id, named) =
                (request.ticket.parse().ok(), unit.team.named(&request.ticket).ok().map(|it| it.id));
            let (ended, kept): (Vec<Ticket>, Vec<Ticket>) =
                all.into_iter().partition(|it| Some(it.id) == id || Some(it.member) == named);
            let member =
                ended.first().and_then(|first| unit.team.member(first.member)).cloned().ok_or_else(|| {
                    Code::NotFound.because(
                        format!("this Team has no ticket {:?}", clip(&request.ticket, 80)),
                        "Give a name or an id from `harness ticket list`.",
                    )
                })?;
            let team = unit.team.id;
            unit.tx.write_all(ended.iter().map(|it| store::ticket::revoke(team, member.id, Some(it.id))));
            unit.record(&actor.name, EventKind::TicketRevoked, None, &*member.name);
            let tickets = ended
                .into_iter()
                .map(|it| view::ticket(&unit.team, Ticket { revoked: true, ..it }))
                .collect();

            // A revocation is never refused, so a Host loses its keys and keeps its place.
            let removed = member.id != unit.team.host && kept.iter().all(|it| it.member != member.id);
            if removed {
                unit.remove(actor, &member).await?;
            }
            Ok(v1::RevokeTicketResponse { tickets, removed })
        })
        .await
    }

    pub async fn leave_team(
        &self,
        credential: Credential,
        mut request: v1::LeaveTeamRequest,
    ) -> Result<v1::LeaveTeamResponse> {
        let call = Call::new(credential, request.scope.take(), About::Team)
            .once(&request.idempotency_key, &request)?;
        self.command(call, nothing, async |unit, actor, ()| {
            if !actor.is_ticketed() {
                return Err(Code::NotAuthorized.because(
                    "only a member that joined with a ticket leaves by itself",
                    "If you did, give your member token. Anybody else is removed by the Host.",
                ));
            }
            let released = unit.remove(actor, actor).await?.iter().map(ToString::to_string).collect();
            Ok(v1::LeaveTeamResponse {
                name: actor.name.to_string(),
                team: unit.team.name.to_string(),
                released,
            })
        })
        .await
    }

    /// Registers one more key for the ticket's member. It takes the Team's lock, so it cannot cross a revocation.
    pub(crate) async fn join(
        &self,
        team: TeamId,
        id: TicketId,
        key: &SigningRequest,
        meant: &str,
    ) -> Result<v1::EnrolResponse> {
        let load = async |tx: &store::Tx, _| {
            futures::try_join!(
                store::ticket::get(tx, id),
                store::credential::registration(tx, key.key_hash(), None)
            )
        };
        self.own_command(team, load, async |unit, (ticket, registered)| {
            let member = ticket.admit(&unit.team, meant)?.clone();
            let principal = Principal::Member(team, member.id);
            match registered {
                None => unit.tx.write(store::credential::register(key.key_hash(), principal, Some(id))),
                Some(own) if own.principal == principal && !own.revoked => {}
                Some(_) => return Err(key_is_taken()),
            }
            if member.is_invited() {
                unit.tx.write(store::ticket::mark_joined(team, member.id));
                unit.record(&member.name, EventKind::MemberJoined, None, &*member.name);
            }
            Ok(v1::EnrolResponse {
                team_id: Some(team.to_string()),
                team: Some(unit.team.name.to_string()),
                note: ticket.note,
                ..self.certify(key, principal, &member.name)?
            })
        })
        .await
    }
}
