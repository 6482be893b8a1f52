//! The commands that an agent gives from within its Team, and a person from within one or from none.

use harness_proto::{Result, ids::TeamId, v1::Scope};
use prost::Message;
use tracing::debug;

use super::cross_team;
use crate::{
    domain::{
        cross_team::{Address, CrossTeamMessage},
        event::{EventKind, Subject},
        team::{Member, Team},
    },
    service::call::{About, Call, Person, TeamTx, locate},
    store::Tx,
};

pub struct CallerTx<'a> {
    pub at: At<'a>,
    /// The Teams that it has sent messages to.
    recipients: &'a mut Vec<TeamId>,
}

pub enum At<'a> {
    Team(&'a mut TeamTx, &'a Member),
    Space(&'a mut Tx, &'a Person),
}

impl CallerTx<'_> {
    pub fn db(&self) -> &Tx {
        match &self.at {
            At::Team(tx, _) => &tx.db,
            At::Space(tx, _) => tx,
        }
    }

    pub fn db_mut(&mut self) -> &mut Tx {
        match &mut self.at {
            At::Team(tx, _) => &mut tx.db,
            At::Space(tx, _) => tx,
        }
    }

    pub fn team(&self) -> Option<&Team> {
        if let At::Team(tx, _) = &self.at { Some(&tx.team) } else { None }
    }

    pub fn who(&self) -> Address {
        match &self.at {
            At::Team(tx, member) => Address::member(&tx.team, member),
            At::Space(_, person) => Address::person(person.id, person.name.clone(), None),
        }
    }

    /// Outside a Team there are no events.
    pub fn record(&mut self, kind: EventKind, subject: Option<Subject>, detail: String) {
        if let At::Team(tx, member) = &mut self.at {
            tx.record(&member.name, kind, subject, detail);
        }
    }

    pub fn send(&mut self, messages: Vec<CrossTeamMessage>) {
        self.recipients.extend(messages.iter().filter_map(|message| message.to.team()));
        cross_team::send(self.db_mut(), messages);
    }
}

impl Call {
    /// The Team that a caller means, or `None` for a person who names none and has no obvious one.
    pub async fn own_scope(&self, about: About) -> Result<Option<Scope>> {
        let (credential, scope) = (self.credential, self.scope.clone());
        if credential.person().is_err() || !scope.team.is_empty() || !scope.run.is_empty() {
            return Ok(Some(scope));
        }
        match locate::team(&self.service.db.connect().await?, &credential, &scope, about).await {
            Ok(team) => Ok(Some(Scope { team: team.to_string(), ..scope })),
            Err(error) if error.retryable() || matches!(about, About::Work(_)) => Err(error),
            Err(_) => Ok(None),
        }
    }

    /// By the time that it returns, what it has sent has normally arrived.
    pub async fn personal_command<R: Message + Default>(
        &self,
        scope: Option<Scope>,
        decide: impl AsyncFnOnce(&mut CallerTx) -> Result<R>,
    ) -> Result<R> {
        let mut recipients: Vec<TeamId> = Vec::new();
        let reply = if let Some(scope) = scope {
            let mut call = self.clone();
            call.scope = scope;
            call.command(async |tx, member: &Member| {
                decide(&mut CallerTx { at: At::Team(tx, member), recipients: &mut recipients }).await
            })
            .await?
        } else {
            self.space_command(async |mut tx, person| {
                let reply =
                    decide(&mut CallerTx { at: At::Space(&mut tx, &person), recipients: &mut recipients })
                        .await?;
                Ok((tx, reply))
            })
            .await?
        };
        recipients.dedup();
        for team in recipients {
            if let Err(error) = self.service.supervise_team(team).await {
                debug!(%team, %error, "a message to another Team is left for the next look");
            }
        }
        Ok(reply)
    }
}
