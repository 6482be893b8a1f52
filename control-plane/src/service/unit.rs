//! One unit of work: a Team, as one transaction sees it and changes it.

use harness_proto::{
    Error, Result,
    ids::{RunId, Seq},
};

use crate::{
    domain::{
        alert::Alert,
        delivery::Letter,
        event::{Event, EventKind, Subject},
        pace::Pace,
        roster::HARNESS,
        team::Team,
        work::Work,
    },
    store::{self, Tx},
};

pub struct Unit {
    pub tx: Tx,
    pub team: Team,
    /// The run that the caller named, or else the latest.
    pub run: Option<RunId>,
    /// The Work that the call is about, or why there is none.
    pub(super) work: Option<Result<Work>>,
    /// Whether the caller is a person.
    pub(super) by_person: bool,
    /// The turn rules have something new to look at, though no event says so.
    pub stirred: bool,
    stored_pace: Pace,
    events: Vec<Event>,
}

impl Unit {
    pub fn new(tx: Tx, team: Team) -> Self {
        let (run, stored_pace) = (team.latest_run, team.pace);
        Self { tx, team, run, work: None, by_person: false, stirred: false, stored_pace, events: Vec::new() }
    }

    /// Takes the Work that the call is about.
    pub fn work(&mut self) -> Result<Work> {
        self.work.take().unwrap_or_else(|| Err(Error::internal("this call is not about a Work")))
    }

    pub fn run(&self) -> Result<RunId> {
        self.run.map_or_else(|| self.team.require_open(None), Ok)
    }

    pub async fn node_is_online(&self) -> Result<bool> {
        Ok(store::node::get(&self.tx, self.team.node).await?.online)
    }

    /// Numbers an event. The Team's lock is held, so the numbers have no gaps and commit in order.
    pub fn record(
        &mut self,
        actor: &str,
        kind: EventKind,
        subject: Option<Subject>,
        detail: impl Into<String>,
    ) -> Seq {
        let lapsed = self.team.pace.note(kind, self.by_person && actor != HARNESS);
        if !lapsed.is_empty() {
            self.tx.write(store::delivery::resolve(self.team.id, &lapsed, None));
        }
        self.team.seq = self.team.seq.next();
        let (seq, actor, detail) = (self.team.seq, actor.to_owned(), detail.into());
        self.events.push(Event { seq, kind, actor, subject, detail, at: None });
        seq
    }

    /// Queues a delivery of the last event.
    pub fn post(&mut self, letter: Letter) {
        self.stirred = true;
        self.tx.write(store::delivery::queue(self.team.id, letter));
    }

    /// Queues an alert about the last event.
    pub fn alert(&mut self, alert: &Alert) {
        for letter in alert.letters(self.team.seq) {
            self.post(letter);
        }
    }

    pub fn has_events(&self) -> bool {
        !self.events.is_empty()
    }

    /// Hands the transaction back, with the events and the Team's row among its writes.
    pub fn into_tx(mut self) -> Tx {
        if self.team.pace != self.stored_pace {
            self.tx.write(store::situation::save_pace(self.team.id, self.team.pace));
        }
        if self.has_events() {
            self.tx.write(store::event::append(&self.team, &self.events));
        }
        self.tx
    }
}
