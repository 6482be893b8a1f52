//! What a member reads and says about itself: its inbox, its briefing and its wait.

use harness_proto::{
    Result,
    ids::{MembershipId, TeamId},
    limits, v1,
};

use crate::{
    convert::{parse, view},
    domain::{
        delivery::{Delivery, DeliveryContent, Proof},
        event::EventKind,
        prompt::{self, Recap},
        team::Member,
    },
    service::{
        call::{About, Call, TeamTx, not_a_member},
        nodes::queries::survey_project,
        requests::{cross_team::pull_personal, request::parse_id},
    },
    store::{self, Page, read_if},
};

const INBOX_PAGE: usize = 40;
/// One longest Message's worth, because all of a page goes into an agent's context.
const INBOX_BYTES: usize = limits::TEXT_BYTES;
const ITEMS_IN_BRIEF: usize = 20;

pub async fn read_inbox(call: Call, request: v1::ReadInboxRequest) -> Result<v1::ReadInboxResponse> {
    let (call, deadline) = (call.polling(), parse::deadline(request.wait_ms));
    let look = async || {
        let mut reader: Option<(TeamId, MembershipId)> = None;
        let inbox = call.command(async |tx, member: &Member| {
            reader = Some((tx.team.id, member.id));
            tx.pull(member, &request).await
        });
        inbox.await.map(|inbox| (inbox, reader))
    };
    let (inbox, reader) = look().await?;
    let Some((team, member)) = reader.filter(|_| inbox.unread == 0 && deadline > tokio::time::Instant::now())
    else {
        return Ok(inbox);
    };
    // Waiting holds no connection, and takes the Team's lock only when there may be something to deliver.
    let mut waiter = call.service.wakeups.waiter(team);
    loop {
        if store::delivery::may_have_unread(&call.service.db.connect().await?, team, member).await? {
            let (inbox, _) = look().await?;
            if inbox.unread > 0 {
                return Ok(inbox);
            }
        }
        if !call.service.stopping.run_until_cancelled(waiter.news_before(deadline)).await.unwrap_or(false) {
            return Ok(look().await?.0);
        }
    }
}

pub async fn peek_inbox(call: Call, _: v1::PeekInboxRequest) -> Result<v1::PeekInboxResponse> {
    let (tx, reader) = call.query().await?;
    let (team, reader) = (&tx.team, reader.ok_or_else(not_a_member)?);
    let unread = store::delivery::unread(&tx.db, team.id, reader.id, reader.working_on).await?;
    let personal = match reader.person() {
        Some(person) => store::cross_team::unread(&tx.db, person, INBOX_PAGE as i64).await?,
        None => Vec::new(),
    };
    let personal = personal.iter().map(|(_, message, _)| message.id.to_string());
    Ok(v1::PeekInboxResponse {
        team_id: team.id.to_string(),
        team: team.name.to_string(),
        member: reader.name.to_string(),
        unread_ids: unread.iter().map(ToString::to_string).chain(personal).collect(),
        live: team.run_is_open && team.members.iter().any(|member| member.is_agent() && member.takes_mail()),
    })
}

pub async fn list_inboxes(call: Call, request: v1::ListInboxesRequest) -> Result<v1::ListInboxesResponse> {
    let tx = call.service.db.connect().await?;
    let person = call.person(&tx).await?.id;
    let teams = match request.all {
        true => store::team::of_person(&tx, person).await?.into_iter().map(|team| team.id).collect(),
        false => store::delivery::teams_waiting_for(&tx, person).await?,
    };
    let offline_nodes = store::node::offline_under(&tx, person).await?;
    Ok(v1::ListInboxesResponse { team_ids: teams.iter().map(TeamId::to_string).collect(), offline_nodes })
}

pub async fn get_brief(call: Call, _: v1::GetBriefRequest) -> Result<v1::GetBriefResponse> {
    let (tx, reader) = call.query().await?;
    let (team, reader) = (&tx.team, reader.ok_or_else(not_a_member)?);
    let (works, inbox) = futures::try_join!(
        store::work::owned_by(&tx.db, team.id, reader.id, Some(ITEMS_IN_BRIEF as i64)),
        store::delivery::inbox(&tx.db, team.id, reader.id, reader.working_on, ITEMS_IN_BRIEF + 1),
    )?;
    let mut inbox = Page::of(inbox, ITEMS_IN_BRIEF as i64);
    store::message::enclose(&tx.db, team.id, &mut inbox.items).await?;
    let (objective, board) = match team.open_run() {
        Some(run) => (Some(store::run::get(&tx.db, run).await?.objective), tx.board_for(&reader, run).await?),
        None => (None, None),
    };
    let team = tx.team.clone();
    drop(tx);
    // The daemon adds these to a managed member's prompts. Whoever else cannot have them now can read the file.
    let survey =
        read_if(reader.is_ticketed(), survey_project(&call.service, team.id)).await.unwrap_or_default();
    let recap = Recap {
        project_instructions: &survey.instructions,
        objective: objective.as_deref(),
        board: board.as_ref(),
        works: &works,
        inbox: &inbox.items,
        inbox_has_more: inbox.has_more,
    };
    Ok(v1::GetBriefResponse { brief: prompt::brief(&team, &reader, &recap) })
}

pub async fn wait(call: Call, request: v1::WaitRequest) -> Result<v1::WaitResponse> {
    let call = call.about(About::Run);
    let reason = limits::required_text("the reason", "--reason", request.reason)?;
    let reason = limits::sized("the reason", reason, limits::ENTRY_BYTES)?;
    let linked = parse::non_empty(request.request_id).map(|id| parse_id(&id)).transpose()?;
    call.command(async |tx, actor: &Member| {
        let run = tx.team.require_open(tx.run)?;
        tx.record(&actor.name, EventKind::MemberWaiting, None, &*reason);
        // A person has no continuations to suspend, and no next turn to end the wait.
        let wait = match linked {
            Some(request) => store::request::wait(tx.team.id, tx.link_wait(actor, request, &reason).await?),
            None => store::history::set_wait(tx.team.id, run, actor.id, reason.clone()),
        };
        tx.db.write_all(actor.session().map(|_| wait));
        Ok(v1::WaitResponse { reason })
    })
    .await
}

impl TeamTx {
    /// One page of the inbox. What was unread in it is then delivered.
    async fn pull(
        &mut self,
        reader: &Member,
        request: &v1::ReadInboxRequest,
    ) -> Result<v1::ReadInboxResponse> {
        let team = self.team.id;
        let mut waiting =
            store::delivery::inbox(&self.db, team, reader.id, reader.working_on, INBOX_PAGE + 1).await?;
        let is_unread = |content: &&DeliveryContent| content.delivery.is_unread();
        let all_unread = waiting.iter().filter(is_unread).count();
        waiting.truncate(if request.unread_only { all_unread.min(INBOX_PAGE) } else { INBOX_PAGE });
        if request.all {
            waiting.extend(store::delivery::settled(&self.db, team, reader.id, INBOX_PAGE).await?);
        }
        store::message::enclose(&self.db, team, &mut waiting).await?;
        let asked = request.page_bytes as usize;
        let most_bytes = if asked == 0 { INBOX_BYTES } else { asked.min(INBOX_BYTES) };
        let mut page =
            Page { items: waiting, has_more: false }.within(most_bytes, DeliveryContent::bytes).items;

        let mut pulled = Vec::new();
        for content in page.iter_mut().filter(|content| content.delivery.is_unread()) {
            pulled.push(content.delivery.id);
            content.delivery.pull();
            content.message.iter_mut().for_each(|message| message.mark(reader.id, Delivery::pull));
        }
        let unread = pulled.len();
        self.db.write_all((unread > 0).then(|| store::delivery::prove(team, pulled, Proof::Pull)));
        page.sort_by_key(|content| content.delivery.seq);
        let mut inbox = v1::ReadInboxResponse {
            unread: unread as u32,
            has_more: all_unread > unread,
            ..view::inbox(&self.team, page)
        };
        match reader.person() {
            Some(person) if all_unread == 0 => {
                let Page { items: messages, has_more } =
                    pull_personal(&mut self.db, person, None, most_bytes).await?;
                let unread = messages.len() as u32;
                inbox.absorb(v1::ReadInboxResponse { unread, messages, has_more, ..Default::default() });
            }
            Some(person) => inbox.has_more |= store::cross_team::count_unread(&self.db, person).await? > 0,
            None => {}
        }
        Ok(inbox)
    }
}
