//! Sending, acknowledging and reading Messages.

use harness_proto::{
    Code, Result,
    ids::{MembershipId, MessageHandle, MessageId, Seq},
    limits,
    text::{clip, some_of},
    v1,
};
use uuid::Uuid;

use crate::{
    convert::{parse, view},
    domain::{
        control::{self, Control},
        delivery::{DeliveryContent, Proof, State},
        event::EventKind,
        message::{self, Draft, Message, Sending},
        team::Member,
        work::{Work, WorkRef},
    },
    identity::Credential,
    service::call::{About, Call, TeamTx, locate},
    store::{self, read_if},
};

pub async fn send_message(
    call: Call,
    mut request: v1::SendMessageRequest,
) -> Result<v1::SendMessageResponse> {
    let cause = read_if(!request.causation_id.is_empty(), async {
        message_id(&call, &request.causation_id).await.map(Some)
    })
    .await?;
    let work = request.work.as_deref().map(str::parse::<WorkRef>).transpose()?;
    let named_work = work.filter(|named| *named != WorkRef::Current).map(About::Work);
    let call = call.about(cause.map(About::Message).or(named_work).unwrap_or(About::Team));
    let (kind, content) = (parse::message_kind(request.kind)?, parse::content(&mut request)?);
    limits::at_most("the Message", request.to.len(), limits::TEAM_MEMBERS, "recipients")?;

    call.command(async |tx, sender: &Member| {
        let (mut questions, cause, work, current, correlation) = futures::try_join!(
            store::delivery::awaited(&tx.db, tx.team.id),
            tx.message_if(cause),
            tx.work_if(work, call.credential),
            tx.work_if(sender.session().map(|_| WorkRef::Current), call.credential),
            tx.conversation(&request.correlation_id),
        )?;
        questions.retain(|question| question.to == sender.id);
        let own_work =
            work.as_ref().filter(|work| work.is_owned_by(sender)).or(current.as_ref()).map(|work| work.id);
        // What an agent asks is about its Work, and is shown again with that.
        let asks = content.response_required || kind == Some(message::Kind::Question);
        let work = work.or(current.filter(|_| asks && cause.is_none()));
        let (id, work) = (MessageId::generate(), work.as_ref().map(Into::into));
        let draft = Draft { id, to: request.to, kind, content, work, correlation, cause, own_work };
        let sending = message::send(&tx.team, sender, draft, &questions)?;
        let recipients = sending.message.copies.iter().map(|copy| copy.delivery.to).collect();
        tx.check_queues(recipients).await?;
        tx.send(sender, &sending).await?;
        let message = Message { created_at: tx.now, ..sending.message };
        Ok(v1::SendMessageResponse { message: Some(view::message(&tx.team, message)) })
    })
    .await
}

pub async fn acknowledge_message(
    call: Call,
    request: v1::AcknowledgeMessageRequest,
) -> Result<v1::AcknowledgeMessageResponse> {
    let id = message_id(&call, &request.message_id).await?;
    let call = call.about(About::Message(id));
    call.command(async |tx, actor: &Member| {
        let mut message = tx.message(id).await?;
        if let Some(copy) = message::acknowledge(actor, &message)? {
            tx.db.write_all(store::delivery::acknowledge(tx.team.id, copy));
            tx.record(
                &actor.name,
                EventKind::MessageAcknowledged,
                message.work,
                message.handle().to_string(),
            );
            message.mark(actor.id, |delivery| delivery.state = State::Acknowledged);
        }
        Ok(v1::AcknowledgeMessageResponse { message: Some(view::message(&tx.team, message)) })
    })
    .await
}

pub async fn get_message(call: Call, request: v1::GetMessageRequest) -> Result<v1::GetMessageResponse> {
    let id = message_id(&call, &request.message_id).await?;
    let call = call.about(About::Message(id));
    let (tx, reader) = call.query().await?;
    let message = tx.message(id).await?;
    reader.iter().try_for_each(|reader| message.check_reader(&tx.team, reader))?;
    let own_copy = reader.and_then(|reader| message.copy_for(reader.id));
    if tx.team.archived || own_copy.is_none_or(|copy| !copy.delivery.is_unread()) {
        return Ok(v1::GetMessageResponse { message: Some(view::message(&tx.team, message)) });
    }
    drop(tx);
    call.command(async |tx, reader: &Member| {
        let pulled = message.copy_for(reader.id).map(|copy| copy.delivery.id);
        tx.db.write(store::delivery::prove(tx.team.id, pulled.into_iter().collect(), Proof::Pull));
        tx.db.flush().await?;
        Ok(v1::GetMessageResponse { message: Some(view::message(&tx.team, tx.message(id).await?)) })
    })
    .await
}

pub async fn list_messages(call: Call, request: v1::ListMessagesRequest) -> Result<v1::ListMessagesResponse> {
    let (tx, reader) = call.query().await?;
    let party = tx.team.mail_limited_to(reader.as_ref());
    let (correlation, after) = (tx.conversation(&request.correlation_id).await?, Seq(request.after_seq));
    let page = store::message::list(&tx.db, tx.team.id, correlation, party, after).await?;
    Ok(v1::ListMessagesResponse {
        cursor: page.items.last().map_or(after, |message| message.seq).0,
        messages: page.items.into_iter().map(|message| view::message(&tx.team, message)).collect(),
        has_more: page.has_more,
    })
}

impl TeamTx {
    async fn check_queues(&self, recipients: Vec<MembershipId>) -> Result<()> {
        let most = limits::QUEUED_DELIVERIES;
        let full = store::delivery::full(&self.db, self.team.id, recipients, most).await?;
        if full.is_empty() {
            return Ok(());
        }
        let names = some_of(full.iter().map(|id| self.team.name_of(*id)), 10);
        Err(Code::LimitExceeded.because(
            format!("{most} deliveries are queued for {names} already, which is the limit"),
            "Wait until they have read some, or leave them out.",
        ))
    }

    pub(crate) async fn send(
        &mut self,
        sender: &Member,
        Sending { message, answers, acknowledges }: &Sending,
    ) -> Result<()> {
        let team = self.team.id;
        // The body stays out of the event, which every member can read.
        let to = some_of(message.copies.iter().map(|copy| &copy.to), 10);
        self.record(&sender.name, EventKind::MessageSent, message.work, format!("{} to {to}", message.kind));
        self.index(&[&message.content.body]);
        self.db.write(store::message::insert(team, message));
        for copy in &message.copies {
            self.queue(DeliveryContent::blank(copy.delivery.clone(), &sender.name, message.work));
            if copy.delivery.lasts && copy.delivery.to != sender.id {
                self.notify(copy.delivery.to, || {
                    format!("A {} from {}:\n{}", message.kind, sender.name, message.content.body)
                });
            }
        }
        self.db.write_all(acknowledges.iter().flat_map(|copy| store::delivery::acknowledge(team, *copy)));
        if !answers.is_empty() {
            self.db.write(store::delivery::answer(team, answers.clone()));
            self.answer_waiting_turns(message, answers).await?;
        }
        Ok(())
    }

    /// The one kind of mail that enters a running turn is the answer that its provider has stopped to wait for.
    async fn answer_waiting_turns(&mut self, reply: &Message, answered: &[Uuid]) -> Result<()> {
        for turn in store::turn::open(&self.db, self.team.id).await? {
            let (closed, open): (Vec<MessageId>, Vec<MessageId>) =
                turn.questions.iter().partition(|id| answered.contains(&id.0));
            let Some(copy) = reply.copy_for(turn.member).filter(|_| !closed.is_empty()) else { continue };
            for question in closed {
                let (text, answers) = (reply.content.body.clone(), Some((question, copy.delivery.id)));
                let pending = Control::pending(turn.member, control::Kind::Answer, Some(turn.id));
                self.db.write(store::control::insert(self.team.id, &Control { text, answers, ..pending }));
            }
            self.db.write(store::turn::set_questions(self.team.id, turn.id, open));
        }
        Ok(())
    }

    async fn message(&self, id: MessageId) -> Result<Message> {
        let found = store::message::find(&self.db, self.team.id, id).await?;
        found.ok_or_else(|| locate::no_message(&id.to_string()))
    }

    async fn message_if(&self, id: Option<MessageId>) -> Result<Option<Message>> {
        let Some(id) = id else { return Ok(None) };
        self.message(id).await.map(Some)
    }

    /// To have no current Work is no error.
    async fn work_if(&self, work: Option<WorkRef>, credential: Credential) -> Result<Option<Work>> {
        let Some(reference) = work else { return Ok(None) };
        match store::work::find(&self.db, self.team.id, reference, credential.caller_id()).await? {
            None if reference != WorkRef::Current => Err(reference.not_found()),
            found => Ok(found),
        }
    }

    /// The correlation id that `text` stands for: one of the Team's Works, or the conversation of one of its Messages.
    async fn conversation(&self, text: &str) -> Result<Option<Uuid>> {
        if text.is_empty() {
            return Ok(None);
        }
        let works =
            store::work::summaries(&self.db, self.team.id, &Vec::from_iter(text.parse().ok())).await?;
        let found = match (works.first(), text.parse()) {
            (Some((work, _)), _) => Some(work.id.0),
            (None, Ok(id)) => {
                store::message::find(&self.db, self.team.id, id).await?.map(|found| found.correlation)
            }
            (None, Err(_)) => None,
        };
        found.map(Some).ok_or_else(|| {
            Code::NotFound.because(
                format!("this Team has no Work or Message {:?} to correlate with", clip(text, 80)),
                "Give the correlation id of one of its Messages, or leave it out.",
            )
        })
    }
}

async fn message_id(call: &Call, text: &str) -> Result<MessageId> {
    let Some(handle) = MessageHandle::parse(text) else {
        return text.parse().map_err(|_| locate::no_message(text));
    };
    let (tx, _) = call.query().await?;
    store::message::with_handle(&tx.db, tx.team.id, handle).await?.ok_or_else(|| locate::no_message(text))
}
