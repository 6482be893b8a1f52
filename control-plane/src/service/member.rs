//! What a member reads about itself: its inbox and its briefing.

use harness_proto::{Result, v1};

use super::{
    Service,
    command::{About, Call, Unit, not_a_member, nothing},
    view,
};
use crate::{
    domain::{
        delivery::{Delivery, Proof, State},
        prompt,
        team::Member,
    },
    identity::Credential,
    store,
};

const INBOX_PAGE: usize = 40;
const WORKS_IN_BRIEF: i64 = 20;

impl Service {
    pub async fn read_inbox(
        &self,
        credential: Credential,
        request: v1::ReadInboxRequest,
    ) -> Result<v1::ReadInboxResponse> {
        self.command(Call::new(credential, request.scope, About::Team), nothing, async |unit, reader, ()| {
            let mut page = unit.due(reader).await?;
            page.sort_by_key(|delivery| delivery.state == State::Delivered);
            let has_more = page.get(INBOX_PAGE).is_some_and(|next| next.state != State::Delivered);
            page.truncate(INBOX_PAGE);

            let mut pulled = Vec::new();
            for delivery in page.iter_mut().filter(|delivery| delivery.state != State::Delivered) {
                (delivery.state, delivery.proof) = (State::Delivered, Some(Proof::Pull));
                pulled.push(delivery.id);
            }
            if !pulled.is_empty() {
                unit.tx.write(store::delivery::prove(unit.team.id, pulled, Proof::Pull));
            }
            if request.all {
                page.extend(
                    store::delivery::settled(&unit.tx, unit.team.id, reader.id, INBOX_PAGE as i64).await?,
                );
            }
            page.sort_by_key(|delivery| delivery.seq);
            let work_deliveries = page.into_iter().map(view::delivery).collect();
            Ok(v1::ReadInboxResponse { messages: Vec::new(), work_deliveries, has_more })
        })
        .await
    }

    pub async fn get_brief(
        &self,
        credential: Credential,
        request: v1::GetBriefRequest,
    ) -> Result<v1::GetBriefResponse> {
        let (unit, reader) = self.query(Call::new(credential, request.scope, About::Team)).await?;
        let (team, reader) = (&unit.team, reader.ok_or_else(not_a_member)?);
        let (works, due) = futures::try_join!(
            store::work::owned_by(&unit.tx, team.id, reader.id, Some(WORKS_IN_BRIEF)),
            unit.due(&reader)
        )?;
        let objective = match team.open_run() {
            Some(run) => Some(store::run::get(&unit.tx, run).await?.objective),
            None => None,
        };
        Ok(v1::GetBriefResponse {
            brief: prompt::brief(team, &reader, objective.as_deref(), &works, due.len()),
        })
    }
}

impl Unit {
    /// What `member` can act on now, oldest first.
    async fn due(&self, member: &Member) -> Result<Vec<Delivery>> {
        let mut deliveries = store::delivery::outstanding(&self.tx, self.team.id, vec![member.id]).await?;
        deliveries.retain(|delivery| delivery.is_due(member.working_on));
        Ok(deliveries)
    }
}
