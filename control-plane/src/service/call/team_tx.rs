//! A Team, as one transaction sees it and changes it.

use std::{
    mem::{replace, take},
    time::SystemTime,
};

use harness_proto::{
    Error, Result,
    ids::{MembershipId, Revision, RunId, Seq, TeamId},
};
use uuid::Uuid;

use crate::{
    domain::{
        alert::{self, Alert},
        delivery::{Class, DeliveryContent, Wakes},
        event::{Event, EventKind, Subject},
        loop_counters::LoopCounters,
        node::Node,
        roster::HARNESS,
        team::{Member, Team},
        work::Work,
    },
    store::{
        self, Tx,
        receipt::{Key, Receipt},
    },
};

/// What a transaction has changed, and so how much must be worked out again.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Dirty {
    Nothing,
    /// What the Team's Node should be doing, perhaps. Its stream takes a look after the commit.
    Node,
    /// A turn is likely due, so it is planned before the commit.
    Turns,
}

pub struct TeamTx {
    pub db: Tx,
    pub team: Team,
    /// The run that the caller named, or else the latest.
    pub run: Option<RunId>,
    /// The Team's, before this transaction.
    pub revision: Revision,
    /// The time that its rows are stamped with. A Team that is being made has none.
    pub now: Option<SystemTime>,
    /// The Work that the call is about, or why there is none.
    pub(crate) work: Option<Result<Work>>,
    /// Whether the caller is a person.
    pub(crate) by_person: bool,
    /// False for a snapshot, which cannot write.
    pub(crate) is_locked: bool,
    /// A snapshot has found something to do that it cannot even try without the lock.
    pub(crate) wants_lock: bool,
    pub(crate) dirty: Dirty,
    pub(crate) receipt: Option<(Key, Receipt)>,
    /// Those whose notifiers are to get the report before the commit, and what it is to begin with.
    pub(crate) reports_due: Vec<(MembershipId, String)>,
    stored_counters: LoopCounters,
    events: Vec<Event>,
}

impl TeamTx {
    pub fn new(db: Tx, team: Team) -> Self {
        let (run, stored_counters) = (team.latest_run, team.counters);
        Self {
            db,
            team,
            run,
            revision: Revision(0),
            now: None,
            work: None,
            by_person: false,
            is_locked: true,
            wants_lock: false,
            dirty: Dirty::Nothing,
            receipt: None,
            reports_due: Vec::new(),
            stored_counters,
            events: Vec::new(),
        }
    }

    pub fn mark(&mut self, dirty: Dirty) {
        self.dirty = self.dirty.max(dirty);
    }

    /// Takes the Work that the call is about.
    pub fn work(&mut self) -> Result<Work> {
        self.work.take().unwrap_or_else(|| Err(Error::internal("this call is not about a Work")))
    }

    pub fn run(&self) -> Result<RunId> {
        self.run.map_or_else(|| self.team.require_open(None), Ok)
    }

    pub async fn node(&self) -> Result<Node> {
        self.node_of(None).await
    }

    /// That helper's Node, or the Team's own.
    pub async fn node_of(&self, helper: Option<TeamId>) -> Result<Node> {
        store::node::get(&self.db, self.team.node_of(helper)).await
    }

    /// Ends alerts of these kinds: those about `topic`, or all of them.
    pub fn resolve(&mut self, kinds: &[alert::Kind], topic: Option<Uuid>) {
        self.db.write(store::delivery::resolve(self.team.id, kinds, topic));
    }

    /// Asks for `member`'s open turn to be stopped, or everyone's.
    pub fn interrupt(&mut self, member: Option<MembershipId>) {
        self.db.write(store::turn::interrupt(self.team.id, member, None));
    }

    /// Numbers an event. The Team's lock is held, so the numbers have no gaps and commit in order.
    pub fn record(
        &mut self,
        actor: &str,
        kind: EventKind,
        subject: Option<Subject>,
        detail: impl Into<String>,
    ) -> Seq {
        let lapsed = self.team.counters.note(kind, self.by_person && actor != HARNESS);
        let matters = !kind.is_inert() || !lapsed.is_empty() || self.team.counters != self.stored_counters;
        if kind.changes_roster() || (matters && self.team.members.iter().any(Member::is_agent)) {
            self.mark(Dirty::Node);
        }
        if !lapsed.is_empty() {
            self.resolve(&lapsed, None);
        }
        self.team.seq = self.team.seq.next();
        let (seq, actor, detail) = (self.team.seq, actor.to_owned(), detail.into());
        self.events.push(Event { seq, kind, actor, subject, detail, searched: String::new(), at: None });
        seq
    }

    /// Has a search find the last event by these texts too.
    pub fn index(&mut self, texts: &[&str]) {
        self.events.last_mut().into_iter().for_each(|event| event.searched = texts.join("\n"));
    }

    /// Queues a delivery of the last event.
    pub fn queue(&mut self, content: DeliveryContent) {
        let (to, wakes) = (content.delivery.to, content.delivery.wakes != Wakes::Never);
        let is_managed = self.team.member(to).is_some_and(|member| member.session().is_some());
        self.mark(if is_managed && wakes { Dirty::Turns } else { Dirty::Node });
        let text = || [&*content.text, &content.quote].join("\n");
        match content.delivery.class {
            Class::Alert(kind) if wakes && alert::Kind::CLOSING.contains(&kind) => {
                self.notify_with_report(to, text())
            }
            Class::Alert(kind) if wakes || kind == alert::Kind::BudgetWarning => self.notify(to, text),
            _ => {}
        }
        self.db.write(store::delivery::queue(self.team.id, content));
    }

    /// Tells a person who has a notifier that something needs them.
    pub fn notify(&mut self, member: MembershipId, text: impl FnOnce() -> String) {
        let person = self.team.member(member).filter(|member| member.notifiable).and_then(Member::person);
        self.db.write_all(person.map(|id| {
            store::notification::queue(id, &format!("[{}] {}", self.team.name, text().trim_end()))
        }));
    }

    /// The same, with the Team's report after `headline`.
    pub fn notify_with_report(&mut self, member: MembershipId, headline: String) {
        let is_notifiable = self.team.member(member).is_some_and(|member| member.notifiable);
        self.reports_due.extend(is_notifiable.then(|| (member, headline.trim_end().to_owned())));
    }

    /// Queues an alert about the last event.
    pub fn alert(&mut self, alert: &Alert) {
        for content in alert.deliveries(self.team.seq) {
            self.queue(content);
        }
    }

    pub fn has_events(&self) -> bool {
        !self.events.is_empty()
    }

    pub fn changes_roster(&self) -> bool {
        self.events.iter().any(|event| event.kind.changes_roster())
    }

    /// Whether there is anything to commit.
    pub fn is_changed(&self) -> bool {
        self.has_events()
            || self.wants_lock
            || self.db.has_writes()
            || self.receipt.is_some()
            || self.team.counters != self.stored_counters
    }

    /// Makes another Team in the same transaction. Nobody else can see it yet, so it needs no lock.
    pub async fn in_new_team<T>(
        &mut self,
        team: Team,
        fill: impl AsyncFnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        self.db.write(store::team::insert(&team));
        let counters = replace(&mut self.stored_counters, team.counters);
        let own = (replace(&mut self.team, team), take(&mut self.events), self.run.take(), counters);
        let filled = fill(self).await?;
        self.seal();
        (self.team, self.events, self.run, self.stored_counters) = own;
        Ok(filled)
    }

    /// Hands the transaction back, with the events and the Team's row among its writes.
    pub fn into_tx(mut self) -> Tx {
        self.seal();
        self.db
    }

    fn seal(&mut self) {
        if self.is_changed() {
            self.db.write(store::event::append(&self.team, &self.events, self.receipt.take()));
        }
    }
}
