//! Making, using and revoking tickets, and leaving a Team.

use harness_proto::{
    Code, Name, Result,
    identity::{Principal, sha256},
    ids::{TeamId, TicketId},
    limits,
    v1::{self, InvitationKind},
};

use super::enrolment::{certify, key_is_taken, token};
use crate::{
    convert::{parse, view},
    domain::{
        event::EventKind,
        not_found, prompt,
        team::Member,
        ticket::{self, Holder, Ticket, TicketRequest},
    },
    identity::SigningRequest,
    service::{Service, call::Call},
    store,
};

pub async fn create_ticket(call: Call, request: v1::CreateTicketRequest) -> Result<v1::CreateTicketResponse> {
    let (ci, lifetime) = (request.ci, ticket::lifetime(request.ttl_seconds, request.ci)?);
    let note = limits::sized("the note", request.note, limits::ENTRY_BYTES)?;
    let asked = TicketRequest {
        name: ticket::parse_name(&request.name)?,
        role: parse::non_empty(request.role).map(|role| Name::parse("role", &role)).transpose()?,
        ci,
        renew: request.renew,
    };
    // It has no token yet, so that none ends up in a receipt.
    let made = call.command(async |tx, actor: &Member| {
        let existing = store::ticket::list(&tx.db, tx.team.id).await?;
        let member = match ticket::issue(&tx.team, actor, asked, &existing)? {
            Holder::Existing(member) => member,
            Holder::New(member) => {
                tx.admit(actor, member.clone())?;
                member.id
            }
        };
        let id = TicketId::generate();
        let secret_hash = sha256(&call.service.secret.for_ticket(id));
        let new = store::ticket::New { id, member, secret_hash, note, lifetime, bounds_keys: ci };
        tx.db.write(store::ticket::insert(tx.team.id, new));
        tx.record(&actor.name, EventKind::TicketCreated, None, tx.team.name_of(member).to_owned());
        tx.db.flush().await?;
        Ok(view::ticket(&tx.team, store::ticket::get(&tx.db, id).await?))
    });
    let made = made.await?;

    let kind = if ci { InvitationKind::Ci } else { InvitationKind::Member };
    let token = token(&call.service, kind, call.service.secret.for_ticket(made.id.parse()?)).await?;
    let join_prompt =
        Some(prompt::invitation(&made.team, &made.session_id, &made.name, ci, &made.note, &token));
    Ok(v1::CreateTicketResponse { ticket: Some(v1::Ticket { token: Some(token), join_prompt, ..made }) })
}

pub async fn list_tickets(call: Call, _: v1::ListTicketsRequest) -> Result<v1::ListTicketsResponse> {
    let (tx, reader) = call.query().await?;
    reader.iter().try_for_each(|reader| tx.team.require_host(reader, "list its tickets"))?;
    let tickets = store::ticket::list(&tx.db, tx.team.id).await?;
    let tickets = tickets.into_iter().map(|it| view::ticket(&tx.team, it)).collect();
    Ok(v1::ListTicketsResponse { tickets })
}

pub async fn revoke_ticket(call: Call, request: v1::RevokeTicketRequest) -> Result<v1::RevokeTicketResponse> {
    call.command(async |tx, actor: &Member| {
        tx.team.require_host(actor, "revoke a ticket")?;
        let all = store::ticket::list(&tx.db, tx.team.id).await?;
        let (id, named) = (request.ticket.parse().ok(), tx.team.named(&request.ticket).ok().map(|it| it.id));
        let (ended, kept): (Vec<Ticket>, Vec<Ticket>) =
            all.into_iter().partition(|it| Some(it.id) == id || Some(it.member) == named);
        let member = ended.first().and_then(|first| tx.team.member(first.member)).cloned();
        let next_step = "Give a name or an id from `harness ticket list`.";
        let member =
            member.ok_or_else(|| not_found("this Team has no ticket", &request.ticket, next_step))?;
        let team = tx.team.id;
        tx.db.write_all(ended.iter().map(|it| store::ticket::revoke(team, member.id, Some(it.id))));
        tx.record(&actor.name, EventKind::TicketRevoked, None, &*member.name);
        let tickets =
            ended.into_iter().map(|it| view::ticket(&tx.team, Ticket { revoked: true, ..it })).collect();

        // A revocation is never refused, so a Host loses its keys and keeps its place.
        let removed = member.id != tx.team.host && kept.iter().all(|it| it.member != member.id);
        if removed {
            tx.remove(actor, &member).await?;
        }
        Ok(v1::RevokeTicketResponse { tickets, removed })
    })
    .await
}

pub async fn leave_team(call: Call, _: v1::LeaveTeamRequest) -> Result<v1::LeaveTeamResponse> {
    call.command(async |tx, actor: &Member| {
        if !actor.is_ticketed() {
            return Err(Code::NotAuthorized.because(
                "only a member that joined with a ticket leaves by itself",
                "If you did, give your member token. Anybody else is removed by the Host.",
            ));
        }
        let released = tx.remove(actor, actor).await?.iter().map(ToString::to_string).collect();
        Ok(v1::LeaveTeamResponse { name: actor.name.to_string(), team: tx.team.name.to_string(), released })
    })
    .await
}

/// Registers one more key for the ticket's member. It takes the Team's lock, so it cannot cross a revocation.
pub async fn join(
    service: &Service,
    team: TeamId,
    id: TicketId,
    key: &SigningRequest,
    meant: &str,
) -> Result<v1::EnrolResponse> {
    service
        .own_command(team, async |tx| {
            let registration = store::credential::registration(&tx.db, key.key_hash(), None);
            let (ticket, registered) = futures::try_join!(store::ticket::get(&tx.db, id), registration)?;
            let member = ticket.admit(&tx.team, meant)?.clone();
            let principal = Principal::Member(team, member.id);
            match registered {
                None => tx.db.write(store::credential::register(key.key_hash(), principal, Some(id))),
                Some(own) if own.principal == principal && !own.revoked => {}
                Some(_) => return Err(key_is_taken()),
            }
            if member.is_invited() {
                tx.db.write(store::ticket::mark_joined(team, member.id));
                tx.record(&member.name, EventKind::MemberJoined, None, &*member.name);
            }
            Ok(v1::EnrolResponse {
                team_id: Some(team.to_string()),
                team: Some(tx.team.name.to_string()),
                note: ticket.note,
                ..certify(service, key, principal, &member.name)?
            })
        })
        .await
}
