//! Letting other Nodes and runners take a Team's checks.

use harness_proto::{Code, Error, Result, v1};

use crate::{
    domain::{event::EventKind, lease::Lease, node::Node, team::Member},
    identity::Caller,
    service::call::{Call, Role},
    store,
};

pub async fn set_checker(call: Call, request: v1::SetCheckerRequest) -> Result<v1::SetCheckerResponse> {
    call.command(async |tx, caller: &Caller| {
        let is_operator =
            |node: Node| call.credential.person().and_then(|id| node.require_operator(id, "")).is_ok();
        let takes_own_away =
            request.remove && store::node::find(&tx.db, &request.name).await.is_ok_and(is_operator);
        let actor = match caller {
            Caller::Person { name, .. } if takes_own_away => name.clone(),
            _ => {
                let member = Member::identify(&call, &tx.team, caller.clone())?;
                member.check_may_act(&tx.team)?;
                tx.team.require_owner(&member, "say who may take its checks").map(|()| member.name)?
            }
        };
        if !call.credential.is_in_person() {
            return Err(Code::NotAuthorized.because(
                "an agent cannot choose who checks its Team's Work, even with an owner's login",
                "Ask your user to run this in a terminal of their own.",
            ));
        }
        let runner = tx.team.named(&request.name).ok().filter(|member| member.is_ci() && !takes_own_away);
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
        if request.remove
            && store::queue::checkers(&tx.db, tx.team.id).await?.iter().all(|(other, _)| *other != id)
        {
            let cause = format!("{name} does not take that Team's checks");
            return Err(Code::NotFound.because(cause, "There is nothing to undo."));
        }
        tx.db.write(store::queue::set_checker(tx.team.id, id, !request.remove));
        tx.record(
            &actor,
            if request.remove { EventKind::CheckerRemoved } else { EventKind::CheckerAdded },
            None,
            &*name,
        );
        if request.remove {
            let mut live = tx.live_queue().await?;
            live.queue.checkers.forget(&name);
            let holder =
                |lease: &Lease| lease.node.map(|node| node.0).or(lease.member.map(|member| member.0));
            let is_general = |job: &str| live.check(job).is_some_and(|(_, check)| !check.gate.is_ci());
            let kept =
                live.leases.iter().filter(|lease| holder(lease) != Some(id) || !is_general(&lease.job));
            live.leases = kept.cloned().collect();
            tx.advance(&mut live).await?;
        }
        tx.db.flush().await?;
        let is_member = Member::identify(&call, &tx.team, caller.clone()).is_ok();
        Ok(v1::SetCheckerResponse { team: Some(tx.show_team().await?).filter(|_| is_member), is_runner })
    })
    .await
}
