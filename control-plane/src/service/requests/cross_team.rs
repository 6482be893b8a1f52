//! Sending messages across Teams, and taking them into one.

use harness_proto::{
    Result,
    ids::{MessageId, PersonId, WorkId},
    v1,
};

use crate::{
    convert::view,
    domain::{
        cross_team::{Address, CrossTeamMessage, Reader},
        delivery::DeliveryContent,
        event::{EventKind, Subject},
        request::{Change, Kind},
        team::{Actor, Member},
        work::Work,
    },
    service::call::{Dirty, TeamTx},
    store::{self, Page, Tx},
};

const PERSONAL_PAGE: i64 = 40;

pub fn send(tx: &mut Tx, messages: Vec<CrossTeamMessage>) {
    for message in messages {
        if let Some(person) = message.to.person.filter(|_| message.lasts) {
            let text = format!("From {}. {}\n{}", message.origin.from, message.origin.notice, message.body);
            tx.write(store::notification::queue(person, &text));
        }
        if message.to.place.is_some() || message.reader != Reader::Nobody {
            tx.write(store::cross_team::send(message));
        }
    }
}

pub fn save(tx: &mut Tx, (request, messages): Change) {
    tx.write_all(store::request::save(&request));
    send(tx, messages);
}

/// A page of what is unread for a person outside any Team, or `only` that. It is then delivered.
pub async fn pull_personal(
    tx: &mut Tx,
    person: PersonId,
    only: Option<MessageId>,
    most_bytes: usize,
) -> Result<Page<v1::Message>> {
    let mut unread = store::cross_team::unread(tx, person, PERSONAL_PAGE + 1).await?;
    unread.retain(|(_, message, _)| only.is_none_or(|id| id == message.id));
    let Page { items, has_more } =
        Page::of(unread, PERSONAL_PAGE).within(most_bytes, |(_, message, _)| message.body.len());
    let numbers: Vec<i64> = items.iter().map(|(number, ..)| *number).collect();
    tx.write_all((!numbers.is_empty()).then(|| store::cross_team::mark_read(numbers)));
    Ok(Page { items, has_more }.map(|it| view::personal_message(it, v1::DeliveryState::Delivered)))
}

/// Cancels the open Requests of a person or an agent that is gone. A delegation is its Team's, and goes on.
pub async fn abandon_requests(tx: &mut Tx, gone: &Address, reason: &str) -> Result<()> {
    for request in store::request::lock_open(tx, gone.id()).await? {
        if request.kind() != Kind::Delegation {
            save(tx, request.abandoned(gone, reason));
        }
    }
    Ok(())
}

impl TeamTx {
    /// For a Team that is being archived. What is between people goes on.
    pub(crate) async fn abandon_requests(&mut self, actor: &Member) -> Result<()> {
        self.db.flush().await?;
        let (by, reason) =
            (Address::member(&self.team, actor), format!("Team {} has been archived", self.team.name));
        for request in store::request::lock_open(&self.db, self.team.id.0).await? {
            let goes_with_it = |party: &Address| party.person.is_none() && party.team() == Some(self.team.id);
            if request.kind() == Kind::Delegation || goes_with_it(&request.from) || goes_with_it(&request.to)
            {
                save(&mut self.db, request.abandoned(&by, &reason));
            }
        }
        Ok(())
    }

    /// Cancels the undecided authorizations that the Team's agents have asked for: about `work`, or all of them.
    pub(crate) async fn withdraw_authorizations(
        &mut self,
        actor: Actor<'_>,
        work: Option<WorkId>,
        reason: &str,
    ) -> Result<()> {
        let by = actor.id().and_then(|id| self.team.member(id)).map(|it| Address::member(&self.team, it));
        for request in store::request::lock_waiting(&self.db, self.team.id, work).await? {
            if request.kind() == Kind::Authorization && request.from.person.is_none() && request.is_awaited()
            {
                self.db.write(store::delivery::settle_request(self.team.id, request.id));
                save(&mut self.db, request.lapsed(by.as_ref().unwrap_or(&request.from), reason));
                self.mark(Dirty::Node);
            }
        }
        Ok(())
    }

    /// Keeps a delegation's status in step with the Work that was made for it.
    pub(crate) async fn follow_delegation(&mut self, work: &Work) -> Result<()> {
        let Some(id) = work.request else { return Ok(()) };
        self.db.flush().await?;
        let speaker = self.team.owner_of(work).or(self.team.member(self.team.host));
        let request = store::request::lock(&self.db, id).await?;
        let by = speaker.map(|speaker| Address::member(&self.team, speaker));
        let Some((after, messages)) = by.and_then(|by| request.follow(&by, work)) else { return Ok(()) };
        self.db.write_all(after.status.is_final().then(|| store::delivery::settle_request(self.team.id, id)));
        save(&mut self.db, (after, messages));
        Ok(())
    }

    pub(crate) async fn receive_from_other_teams(&mut self) -> Result<()> {
        let team = self.team.id;
        for message in store::cross_team::take(&self.db, team).await? {
            self.mark(Dirty::Node);
            let work = self.find_work(message.work).await?;
            let (subject, owner) =
                (work.as_ref().map(Subject::from), work.as_ref().and_then(Work::owner).map(|it| it.id));
            let recipient = message.recipient(&self.team, owner).filter(|_| !self.team.archived).cloned();
            let mut waiters = Vec::new();
            if let Some(request) = message.origin.request {
                self.db.write(store::delivery::settle_request(team, request));
                if message.ends_waits {
                    waiters = store::request::end_waits(&self.db, team, request).await?;
                }
            }

            // A wait that ended in silence would leave its member guessing.
            let (told, sender) = (recipient.as_ref().map(|it| it.id), message.origin.from.id());
            waiters.retain(|id| Some(*id) != told && id.0 != sender);
            for waiter in waiters {
                let Some(waiter) = self.team.member(waiter).cloned() else { continue };
                let copy = CrossTeamMessage { id: MessageId::generate(), ..message.clone() };
                self.receive(copy, &waiter, subject);
            }
            match recipient {
                Some(recipient) => self.receive(message, &recipient, subject),
                // A person is still there after their place in the Team has gone.
                None if message.reader == Reader::Itself && message.to.person.is_some() => {
                    let to = Address { place: None, ..message.to };
                    self.db.write(store::cross_team::send(CrossTeamMessage { to, ..message }));
                }
                None => {}
            }
        }
        Ok(())
    }

    pub(crate) fn receive(&mut self, message: CrossTeamMessage, recipient: &Member, work: Option<Subject>) {
        let from = message.origin.from.to_string();
        self.by_person = message.origin.from.person.is_some();
        let detail = format!("{} to {}", message.kind, recipient.name);
        self.record(&from, EventKind::MessageReceived, work, detail);
        self.index(&[&message.body]);
        self.by_person = false;
        let received = message.into_message(&self.team, recipient, work);
        self.db.write(store::message::insert(self.team.id, &received));
        for copy in received.copies {
            self.queue(DeliveryContent::blank(copy.delivery, &from, work));
        }
    }
}
