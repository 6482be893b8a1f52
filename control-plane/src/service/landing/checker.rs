//! Letting other Nodes and runners take a Team's checks.

use harness_proto::{Code, Error, Name, Result, v1};
use uuid::Uuid;

use crate::{
    domain::{event::EventKind, lease::Lease, node::Node, team::Member},
    identity::Caller,
    service::call::{Call, Role, TeamTx},
    store,
};

/// Who may say what another machine does for a Team.
pub(crate) enum Consenting {
    Owner(Member),
    /// One who takes their own Node away, and need not be in the Team.
    Operator(Name),
}

impl Consenting {
    /// `taken_away` is what the call takes away, if it does.
    pub async fn identify(
        call: &Call,
        tx: &TeamTx,
        caller: &Caller,
        taken_away: Option<&str>,
    ) -> Result<Self> {
        let is_operator = |node: Node| call.credential.person().is_ok_and(|id| node.is_operator(id));
        let consenting = match (caller, taken_away) {
            (Caller::Person { name, .. }, Some(node))
                if store::node::find(&tx.db, node).await.is_ok_and(is_operator) =>
            {
                Self::Operator(name.clone())
            }
            _ => {
                let member = Member::identify(call, &tx.team, caller.clone())?;
                member.check_may_act(&tx.team)?;
                tx.team
                    .require_owner(&member, "say which machines work for it")
                    .map(|()| Self::Owner(member))?
            }
        };
        require_in_person(call).map(|()| consenting)
    }

    pub fn name(&self) -> &Name {
        match self {
            Self::Owner(Member { name, .. }) | Self::Operator(name) => name,
        }
    }
}

pub(crate) fn require_in_person(call: &Call) -> Result<()> {
    if call.credential.is_in_person() {
        return Ok(());
    }
    Err(Code::NotAuthorized.because(
        "an agent cannot choose which machines work for its Team, even with an owner's login",
        "Ask your user to run this in a terminal of their own.",
    ))
}

pub async fn set_checker(call: Call, request: v1::SetCheckerRequest) -> Result<v1::SetCheckerResponse> {
    call.command(async |tx, caller: &Caller| {
        let actor = Consenting::identify(&call, tx, caller, request.remove.then_some(&request.name)).await?;
        let runner = tx
            .team
            .named(&request.name)
            .ok()
            .filter(|it| it.is_ci() && matches!(actor, Consenting::Owner(_)));
        let (id, name, is_runner) = match runner {
            Some(runner) => (runner.id.0, runner.name.clone(), true),
            None => {
                let node = store::node::find(&tx.db, &request.name).await.map_err(|error| Error {
                    next_step: "Name one from `harness node list`, or a ci member from `harness team show`."
                        .to_owned(),
                    ..error
                })?;
                if !request.remove {
                    node.admit_checks(&tx.team, call.credential.person()?)?;
                }
                (node.id.0, node.name, false)
            }
        };
        if request.remove && !store::queue::is_checker(&tx.db, tx.team.id, id).await? {
            let cause = format!("{name} does not take that Team's checks");
            return Err(Code::NotFound.because(cause, "There is nothing to undo."));
        }
        let event = if request.remove { EventKind::CheckerRemoved } else { EventKind::CheckerAdded };
        tx.record(actor.name(), event, None, &*name);
        match request.remove {
            true => tx.remove_checker(id, &name).await?,
            false => tx.db.write(store::queue::set_checker(tx.team.id, id, true)),
        }
        Ok(v1::SetCheckerResponse { team: tx.show_team_to(&call, caller).await?, is_runner })
    })
    .await
}

impl TeamTx {
    /// What it has in hand goes to another.
    pub(crate) async fn remove_checker(&mut self, id: Uuid, name: &Name) -> Result<()> {
        self.db.write(store::queue::set_checker(self.team.id, id, false));
        let mut live = self.live_queue().await?;
        live.queue.checkers.forget(name);
        let holder = |lease: &Lease| lease.node.map(|node| node.0).or(lease.member.map(|member| member.0));
        let is_general = |job: &str| live.check(job).is_some_and(|(_, check)| !check.gate.is_ci());
        let kept = live.leases.iter().filter(|lease| holder(lease) != Some(id) || !is_general(&lease.job));
        live.leases = kept.cloned().collect();
        self.advance(&mut live).await.map(drop)
    }

    /// With this transaction's writes. `None` unless the caller is in it.
    pub(crate) async fn show_team_to(&mut self, call: &Call, caller: &Caller) -> Result<Option<v1::Team>> {
        self.db.flush().await?;
        Ok(Some(self.show_team().await?)
            .filter(|_| Member::identify(call, &self.team, caller.clone()).is_ok()))
    }
}
