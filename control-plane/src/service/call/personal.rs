//! The commands that an agent gives from within its Team, and a person from within one or from none.

use harness_proto::{Result, ids::TeamId, v1::Scope};
use prost::Message;
use tracing::debug;

use super::{
    entry::{About, Call, Person, nothing},
    idempotency::Attempt,
    locate,
    team_tx::Unit,
};
use crate::{
    domain::{
        cross_team::{Correspondent, Post},
        event::{EventKind, Subject},
        team::{Member, Team},
    },
    identity::Credential,
    service::{Service, requests::cross_team},
    store::Tx,
};

pub struct Desk<'a> {
    pub at: At<'a>,
    /// The Teams that it has sent post to.
    posted: &'a mut Vec<TeamId>,
}

pub enum At<'a> {
    Team(&'a mut Unit, &'a Member),
    Space(&'a mut Tx, &'a Person),
}

impl Desk<'_> {
    pub fn tx(&self) -> &Tx {
        match &self.at {
            At::Team(unit, _) => &unit.tx,
            At::Space(tx, _) => tx,
        }
    }

    pub fn tx_mut(&mut self) -> &mut Tx {
        match &mut self.at {
            At::Team(unit, _) => &mut unit.tx,
            At::Space(tx, _) => tx,
        }
    }

    pub fn team(&self) -> Option<&Team> {
        if let At::Team(unit, _) = &self.at { Some(&unit.team) } else { None }
    }

    pub fn who(&self) -> Correspondent {
        match &self.at {
            At::Team(unit, member) => Correspondent::member(&unit.team, member),
            At::Space(_, person) => Correspondent::person(person.id, person.name.clone(), None),
        }
    }

    /// Outside a Team there are no events.
    pub fn record(&mut self, kind: EventKind, subject: Option<Subject>, detail: String) {
        if let At::Team(unit, member) = &mut self.at {
            unit.record(&member.name, kind, subject, detail);
        }
    }

    pub fn send(&mut self, posts: Vec<Post>) {
        self.posted.extend(posts.iter().filter_map(|post| post.to.team()));
        cross_team::send(self.tx_mut(), posts);
    }
}

impl Service {
    /// The Team that a caller means, or `None` for a person who names none and has no obvious one.
    pub(crate) async fn desk_scope(
        &self,
        credential: Credential,
        scope: Option<Scope>,
        about: About,
    ) -> Result<Option<Scope>> {
        let scope = scope.unwrap_or_default();
        if credential.person().is_err() || !scope.team.is_empty() || !scope.run.is_empty() {
            return Ok(Some(scope));
        }
        match locate::team(&self.db.connect().await?, &credential, &scope, about).await {
            Ok(team) => Ok(Some(Scope { team: team.to_string(), ..scope })),
            Err(error) if error.retryable() || matches!(about, About::Work(_)) => Err(error),
            Err(_) => Ok(None),
        }
    }

    /// By the time that it returns, what it has posted has normally arrived.
    pub(crate) async fn at_desk<R: Message + Default>(
        &self,
        credential: Credential,
        scope: Option<Scope>,
        attempt: Attempt,
        decide: impl AsyncFnOnce(&mut Desk) -> Result<R>,
    ) -> Result<R> {
        let mut posted: Vec<TeamId> = Vec::new();
        let reply = if scope.is_some() {
            let call = Call::new(credential, scope, About::Team).attempting(attempt);
            self.command(call, nothing, async |unit, member, ()| {
                decide(&mut Desk { at: At::Team(unit, member), posted: &mut posted }).await
            })
            .await?
        } else {
            self.space_command(credential, attempt, async |mut tx, person| {
                let reply =
                    decide(&mut Desk { at: At::Space(&mut tx, &person), posted: &mut posted }).await?;
                Ok((tx, reply))
            })
            .await?
        };
        posted.dedup();
        for team in posted {
            if let Err(error) = self.look_at(team).await {
                debug!(%team, %error, "post is left for the next look");
            }
        }
        Ok(reply)
    }
}
