//! People: inviting, describing and revoking them.

use harness_proto::{Code, Name, Result, limits, v1};

use super::enrolment::{invite, with_token};
use crate::{
    convert::view,
    domain::cross_team::Address,
    identity::Caller,
    service::{
        call::{Call, not_a_member},
        requests::cross_team,
    },
    store::{self, Page},
};

pub async fn who_am_i(call: Call, _: v1::WhoAmIRequest) -> Result<v1::WhoAmIResponse> {
    let tx = call.service.db.connect().await?;
    let (caller, now) = futures::try_join!(call.credential.verify(&tx), tx.now())?;
    drop(tx);
    let me = v1::WhoAmIResponse {
        version: harness_proto::version::OWN.to_owned(),
        space: call.service.space.to_string(),
        id: call.credential.caller_id().to_string(),
        now: Some(now.into()),
        ..Default::default()
    };
    let (kind, name, me) = match caller {
        Caller::Person { name, admin, .. } => ("person", name, v1::WhoAmIResponse { admin, ..me }),
        Caller::Node { name } => ("node", name, me),
        Caller::Session(_) | Caller::Member(_) => {
            let (tx, member) = call.query().await?;
            let member = member.ok_or_else(not_a_member)?;
            let (team, host) = (Some(tx.team.name.to_string()), tx.team.host == member.id);
            ("agent", member.name, v1::WhoAmIResponse { team, host, ..me })
        }
    };
    Ok(v1::WhoAmIResponse { kind: kind.to_owned(), name: name.to_string(), ..me })
}

pub async fn invite_person(call: Call, request: v1::InvitePersonRequest) -> Result<v1::InvitePersonResponse> {
    let name = Name::parse("person's name", &request.name)?;
    let invited = call.space_command(async |tx, inviter| {
        if request.admin || !inviter.name.matches(&name) {
            inviter.require_admin("invite somebody else, or make an administrator")?;
        }
        let person = store::person::upsert(&tx, &name, request.admin).await?;
        invite(&call.service, &tx, Some(person), Some(inviter.id)).await.map(|invitation| (tx, invitation))
    });
    Ok(v1::InvitePersonResponse { invitation: Some(with_token(&call.service, invited.await?).await?) })
}

pub async fn list_people(call: Call, request: v1::ListPeopleRequest) -> Result<v1::ListPeopleResponse> {
    let tx = call.service.db.connect().await?;
    call.credential.verify(&tx).await?;
    call.credential.require_insider()?;
    let Page { items, has_more } = store::person::list(&tx, &request.after).await?.map(view::person);
    Ok(v1::ListPeopleResponse { people: items, has_more })
}

pub async fn update_person(call: Call, request: v1::UpdatePersonRequest) -> Result<v1::UpdatePersonResponse> {
    let focus =
        request.focus.map(|focus| limits::sized("the focus", focus, limits::ENTRY_BYTES)).transpose()?;
    let topics =
        request.topic_preferences.map(|list| limits::list("the list of topics", list.values)).transpose()?;
    call.space_command(async |mut tx, caller| {
        let mut person = store::person::find(&tx, &caller.id.to_string()).await?;
        (person.focus, person.topics) = (focus.unwrap_or(person.focus), topics.unwrap_or(person.topics));
        tx.write(store::person::describe(&person));
        Ok((tx, v1::UpdatePersonResponse { person: Some(view::person(person)) }))
    })
    .await
}

pub async fn revoke_person(call: Call, request: v1::RevokePersonRequest) -> Result<v1::RevokePersonResponse> {
    call.space_command(async |mut tx, caller| {
        caller.require_admin("revoke a person")?;
        let mut person = store::person::find(&tx, &request.person).await?;
        if person.id == caller.id {
            return Err(
                Code::InvalidArgument.because("you cannot revoke yourself", "Ask another administrator.")
            );
        }
        person.revoked = true;
        tx.write(store::person::revoke(person.id));
        tx.write(store::team::touch_rosters(person.id));
        tx.write_all(store::credential::revoke_person(person.id));
        tx.write(store::notification::remove(person.id, None));
        // The rosters first: a Team's row is always locked before a Request's.
        tx.flush().await?;
        let gone = Address::person(person.id, person.name.clone(), None);
        cross_team::abandon_requests(&mut tx, &gone, &format!("{gone}'s login has been revoked")).await?;
        Ok((tx, v1::RevokePersonResponse { person: Some(view::person(person)) }))
    })
    .await
}
