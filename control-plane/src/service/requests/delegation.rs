//! The part of a delegation that touches two Teams' leave, the other Team's board, and their repositories.

use harness_proto::{Code, Result, v1};

use crate::{
    domain::{
        cross_team::Correspondent,
        event::EventKind,
        request::{Asked, Kind, Request, Status, delegation},
        work::{self, Verb, Work, WorkRef, draft},
    },
    identity::Credential,
    service::{
        Service,
        call::{
            entry::{About, Call, not_a_member, nothing},
            locate,
            personal::{At, Desk},
        },
    },
    store::{self, Tx},
};

impl Service {
    pub async fn allow_delegation(
        &self,
        credential: Credential,
        mut asked: v1::AllowDelegationRequest,
    ) -> Result<v1::AllowDelegationResponse> {
        let call =
            Call::new(credential, asked.scope.take(), About::Team).once(&asked.idempotency_key, &asked)?;
        self.command(call, nothing, async |unit, actor, ()| {
            unit.team.require_owner(actor, "allow delegation")?;
            let other = store::team::find(&unit.tx, &asked.with)
                .await?
                .ok_or_else(|| locate::no_team(&asked.with))?;
            if other.id == unit.team.id {
                return Err(Code::InvalidArgument
                    .because("a Team does not delegate to itself", "Name another with --with."));
            }
            let kind =
                if asked.withdraw { EventKind::DelegationWithdrawn } else { EventKind::DelegationAllowed };
            unit.record(&actor.name, kind, None, &*other.name);
            unit.tx.write(store::team::allow(unit.team.id, other.id, !asked.withdraw));
            unit.tx.flush().await?;
            let theirs =
                store::team::allowed(&unit.tx, other.id).await?.iter().any(|(id, _)| *id == unit.team.id);
            Ok(v1::AllowDelegationResponse {
                team: Some(unit.show_team().await?),
                mutual: theirs && !asked.withdraw,
            })
        })
        .await
    }

    pub async fn read_request_bundle(
        &self,
        credential: Credential,
        asked: v1::ReadRequestBundleRequest,
    ) -> Result<v1::ReadRequestBundleResponse> {
        let (request, hand, _) = self.find_request(credential, &asked.request_id).await?;
        request.check_reader(&hand)?;
        let (side, commit, what) = match asked.input {
            true => (
                &request.from,
                request.asked.input_revision.as_ref().filter(|_| request.delegation.target.is_some()),
                "accepted input revision",
            ),
            false => (&request.to, request.delegation.candidate.as_ref(), "result with a commit"),
        };
        let (team, commit) = side.team().zip(commit.cloned()).ok_or_else(|| {
            Code::NotFound
                .because(format!("that Request has no {what}"), "`harness request show` says how it stands.")
        })?;
        let wanted =
            v1::BundleErrand { commit, haves: asked.haves, offset: asked.offset, ..Default::default() };
        Ok(v1::ReadRequestBundleResponse { part: Some(self.bundle_from(team, wanted).await?) })
    }
}

impl Desk<'_> {
    pub(crate) async fn delegate(
        &mut self,
        mut asked: Asked,
        work: Option<&Work>,
        to_team: &str,
    ) -> Result<Request> {
        let (At::Team(unit, actor), Some(work)) = (&self.at, work) else {
            return Err(WorkRef::Current.not_found());
        };
        let (tx, team) = (&unit.tx, &unit.team);
        team.require_host(actor, "delegate")?;
        let target = store::team::find(tx, to_team).await?.ok_or_else(|| locate::no_team(to_team))?;
        let above = store::request::above(tx, team.id, work.id).await?;
        let lineage = delegation::check(team, work, &target, above.as_ref())?;
        if asked.input_revision.is_none() {
            asked.input_revision = unit.integration().await?.and_then(|integration| integration.head);
        }
        let to = Correspondent::member(&target, target.member(target.host).ok_or_else(not_a_member)?);
        let mut request = Request::new(self.who(), to, asked, Some((work.id, work.handle)), tx.now().await?)?;
        request.delegation.lineage = lineage;
        check_leave(tx, &request).await.map(|()| request)
    }

    /// Accepting makes the Work, and cancelling cancels it. Both are given in the Team that was asked.
    pub(crate) async fn carry_out_delegation(
        &mut self,
        before: &Request,
        after: &mut Request,
        owner: Option<String>,
    ) -> Result<()> {
        let has_moved = before.kind() == Kind::Delegation && after.status != before.status;
        let (true, At::Team(unit, actor)) = (has_moved, &mut self.at) else { return Ok(()) };
        match (after.status, after.delegation.target) {
            (Status::Accepted, _) => {
                check_leave(&unit.tx, after).await?;
                for mut change in draft::create(&mut unit.team, actor, None, vec![after.draft(owner)], &[])? {
                    change.work.request = Some(after.id);
                    after.delegation.target = Some((change.work.id, change.work.handle));
                    unit.save((*actor).into(), None, &change);
                }
            }
            (Status::Cancelled, Some((id, _))) => {
                let target = store::work::get(&unit.tx, unit.team.id, id).await?;
                let cancel = Verb::Cancel { reason: after.reason.clone() };
                if let Some(mut change) =
                    work::apply(&unit.team, actor, &target, Some(target.version), cancel)?
                {
                    // This is the Request's own move, so there is nothing for it to follow.
                    change.work.request = None;
                    unit.carry_out((*actor).into(), &target, change).await?;
                }
            }
            _ => {}
        }
        Ok(())
    }
}

async fn check_leave(tx: &Tx, request: &Request) -> Result<()> {
    let (Some(from), Some(to)) = (&request.from.place, &request.to.place) else { return Err(not_a_member()) };
    let (ours, theirs) =
        futures::try_join!(store::team::allowed(tx, from.team), store::team::allowed(tx, to.team))?;
    let leaves = [ours.iter().any(|(id, _)| *id == to.team), theirs.iter().any(|(id, _)| *id == from.team)];
    delegation::check_pair([&from.team_name, &to.team_name], leaves)
}
