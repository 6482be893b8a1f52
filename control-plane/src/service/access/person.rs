//! People: inviting, describing and revoking them.

use harness_proto::{Code, Name, Result, limits, v1};

use crate::{
    convert::view,
    domain::cross_team::Correspondent,
    identity::{Caller, Credential},
    service::{
        Service,
        call::{
            entry::{self, About, Call},
            idempotency::Attempt,
        },
        requests::cross_team,
    },
    store,
};

impl Service {
    pub async fn who_am_i(&self, credential: Credential, _: v1::WhoAmIRequest) -> Result<v1::WhoAmIResponse> {
        let tx = self.db.connect().await?;
        let (caller, now) = futures::try_join!(credential.verify(&tx), tx.now())?;
        drop(tx);
        let me = v1::WhoAmIResponse {
            version: harness_proto::version::OWN.to_owned(),
            space: self.space.to_string(),
            id: credential.caller_id().to_string(),
            now: Some(now.into()),
            ..Default::default()
        };
        let (kind, name, me) = match caller {
            Caller::Person { name, admin, .. } => ("person", name, v1::WhoAmIResponse { admin, ..me }),
            Caller::Node { name } => ("node", name, me),
            Caller::Session(_) | Caller::Member(_) => {
                let (unit, member) = self.query(Call::new(credential, None, About::Team)).await?;
                let member = member.ok_or_else(entry::not_a_member)?;
                let (team, host) = (Some(unit.team.name.to_string()), unit.team.host == member.id);
                ("agent", member.name, v1::WhoAmIResponse { team, host, ..me })
            }
        };
        Ok(v1::WhoAmIResponse { kind: kind.to_owned(), name: name.to_string(), ..me })
    }

    pub async fn invite_person(
        &self,
        credential: Credential,
        request: v1::InvitePersonRequest,
    ) -> Result<v1::InvitePersonResponse> {
        let attempt = Attempt::new(&request.idempotency_key, &request)?;
        let name = Name::parse("person's name", &request.name)?;
        let invitation = self
            .space_command(credential, attempt, async |tx, inviter| {
                if request.admin || !inviter.name.matches(&name) {
                    inviter.require_admin("invite somebody else, or make an administrator")?;
                }
                let person = store::person::welcome(&tx, &name, request.admin).await?;
                let invitation = self.invite(&tx, Some(person), Some(inviter.id)).await?;
                Ok((tx, invitation))
            })
            .await?;
        Ok(v1::InvitePersonResponse { invitation: Some(self.with_token(invitation).await?) })
    }

    pub async fn list_people(
        &self,
        credential: Credential,
        request: v1::ListPeopleRequest,
    ) -> Result<v1::ListPeopleResponse> {
        let tx = self.db.connect().await?;
        credential.verify(&tx).await?;
        credential.require_insider()?;
        let page = store::person::list(&tx, &request.after).await?;
        Ok(v1::ListPeopleResponse {
            people: page.items.into_iter().map(view::person).collect(),
            has_more: page.has_more,
        })
    }

    pub async fn update_person(
        &self,
        credential: Credential,
        request: v1::UpdatePersonRequest,
    ) -> Result<v1::UpdatePersonResponse> {
        let attempt = Attempt::new(&request.idempotency_key, &request)?;
        let focus =
            request.focus.map(|focus| limits::sized("the focus", focus, limits::ENTRY_BYTES)).transpose()?;
        let topics = request
            .topic_preferences
            .map(|list| limits::list("the list of topics", list.values))
            .transpose()?;
        self.space_command(credential, attempt, async |mut tx, caller| {
            let mut person = store::person::find(&tx, &caller.id.to_string()).await?;
            (person.focus, person.topics) = (focus.unwrap_or(person.focus), topics.unwrap_or(person.topics));
            tx.write(store::person::describe(&person));
            Ok((tx, v1::UpdatePersonResponse { person: Some(view::person(person)) }))
        })
        .await
    }

    pub async fn revoke_person(
        &self,
        credential: Credential,
        request: v1::RevokePersonRequest,
    ) -> Result<v1::RevokePersonResponse> {
        let attempt = Attempt::new(&request.idempotency_key, &request)?;
        self.space_command(credential, attempt, async |mut tx, caller| {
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
            let gone = Correspondent::person(person.id, person.name.clone(), None);
            cross_team::abandon_requests(&mut tx, &gone, &format!("{gone}'s login has been revoked")).await?;
            Ok((tx, v1::RevokePersonResponse { person: Some(view::person(person)) }))
        })
        .await
    }
}
