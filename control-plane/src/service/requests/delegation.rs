//! The part of a delegation that touches two Teams' consent, the other Team's board, and their repositories.

use harness_proto::{Code, Result, ids::TeamId, v1};

use super::{
    personal::{At, CallerTx},
    request::find_request,
};
use crate::{
    domain::{
        cross_team::Address,
        event::EventKind,
        request::{Asked, Kind, Request, Status, delegation},
        team::Member,
        work::{self, Verb, Work, WorkRef, draft},
    },
    service::{
        call::{Call, locate, not_a_member},
        nodes::queries::bundle_from,
    },
    store::{self, Tx},
};

pub async fn allow_delegation(
    call: Call,
    asked: v1::AllowDelegationRequest,
) -> Result<v1::AllowDelegationResponse> {
    call.command(async |tx, actor: &Member| {
        tx.team.require_owner(actor, "allow delegation")?;
        let other =
            store::team::find(&tx.db, &asked.with).await?.ok_or_else(|| locate::no_team(&asked.with))?;
        if other.id == tx.team.id {
            return Err(Code::InvalidArgument
                .because("a Team does not delegate to itself", "Name another with --with."));
        }
        let kind = if asked.withdraw { EventKind::DelegationWithdrawn } else { EventKind::DelegationAllowed };
        tx.record(&actor.name, kind, None, &*other.name);
        tx.db.write(store::team::allow(tx.team.id, other.id, !asked.withdraw));
        tx.db.flush().await?;
        let mutual = allows(&tx.db, other.id, tx.team.id).await? && !asked.withdraw;
        Ok(v1::AllowDelegationResponse { team: Some(tx.show_team().await?), mutual })
    })
    .await
}

pub async fn read_request_bundle(
    call: Call,
    asked: v1::ReadRequestBundleRequest,
) -> Result<v1::ReadRequestBundleResponse> {
    let (request, reader, _) = find_request(&call, &asked.request_id).await?;
    request.check_reader(&reader)?;
    let input = request.asked.input_revision.as_ref().filter(|_| request.delegation.target.is_some());
    let (side, commit, what) = match asked.input {
        true => (&request.from, input, "accepted input revision"),
        false => (&request.to, request.delegation.candidate.as_ref(), "result with a commit"),
    };
    let (team, commit) = side.team().zip(commit.cloned()).ok_or_else(|| {
        Code::NotFound
            .because(format!("that Request has no {what}"), "`harness request show` says how it stands.")
    })?;
    let wanted = v1::BundleErrand { commit, haves: asked.haves, offset: asked.offset, ..Default::default() };
    Ok(v1::ReadRequestBundleResponse { part: Some(bundle_from(&call.service, team, wanted).await?) })
}

impl CallerTx<'_> {
    pub(crate) async fn delegate(
        &mut self,
        mut asked: Asked,
        work: Option<&Work>,
        to_team: &str,
    ) -> Result<Request> {
        let (At::Team(tx, actor), Some(work)) = (&self.at, work) else {
            return Err(WorkRef::Current.not_found());
        };
        let (db, team) = (&tx.db, &tx.team);
        team.require_host(actor, "delegate")?;
        let target = store::team::find(db, to_team).await?.ok_or_else(|| locate::no_team(to_team))?;
        let above = store::request::above(db, team.id, work.id).await?;
        let lineage = delegation::check(team, work, &target, above.as_ref())?;
        if asked.input_revision.is_none() {
            asked.input_revision = tx.integration_head().await?;
        }
        let to = Address::member(&target, target.member(target.host).ok_or_else(not_a_member)?);
        let mut request = Request::new(self.who(), to, asked, Some((work.id, work.handle)), db.now().await?)?;
        request.delegation.lineage = lineage;
        check_allowed(db, &request).await.map(|()| request)
    }

    /// Accepting makes the Work, and cancelling cancels it. Both are given in the Team that was asked.
    pub(crate) async fn carry_out_delegation(
        &mut self,
        before: &Request,
        after: &mut Request,
        owner: Option<String>,
    ) -> Result<()> {
        let has_moved = before.kind() == Kind::Delegation && after.status != before.status;
        let (true, At::Team(tx, actor)) = (has_moved, &mut self.at) else { return Ok(()) };
        match (after.status, after.delegation.target) {
            (Status::Accepted, _) => {
                check_allowed(&tx.db, after).await?;
                for mut change in draft::create(&mut tx.team, actor, None, vec![after.draft(owner)], &[])? {
                    change.work.request = Some(after.id);
                    after.delegation.target = Some((change.work.id, change.work.handle));
                    tx.save((*actor).into(), None, &change);
                }
            }
            (Status::Cancelled, Some((id, _))) => {
                let target = store::work::get(&tx.db, tx.team.id, id).await?;
                let cancel = Verb::Cancel { reason: after.reason.clone() };
                if let Some(mut change) = work::apply(&tx.team, actor, &target, Some(target.version), cancel)?
                {
                    // This is the Request's own move, so there is nothing for it to follow.
                    change.work.request = None;
                    tx.carry_out((*actor).into(), &target, change).await?;
                }
            }
            _ => {}
        }
        Ok(())
    }
}

async fn check_allowed(tx: &Tx, request: &Request) -> Result<()> {
    let (Some(from), Some(to)) = (&request.from.place, &request.to.place) else { return Err(not_a_member()) };
    let (ours, theirs) = futures::try_join!(allows(tx, from.team, to.team), allows(tx, to.team, from.team))?;
    delegation::check_pair([&from.team_name, &to.team_name], [ours, theirs])
}

async fn allows(tx: &Tx, team: TeamId, other: TeamId) -> Result<bool> {
    Ok(store::team::allowed(tx, team).await?.iter().any(|(id, _)| *id == other))
}
