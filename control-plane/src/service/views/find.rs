//! Searching a Team's Work, mail and events, and paging through them.

use harness_proto::{
    Result,
    ids::{Handle, MessageHandle, Seq},
    limits,
    v1::{self, FindKind},
};

use crate::{
    convert::{parse, view},
    domain::{
        team::Member,
        work::{Status, WorkRef},
    },
    service::call::{About, Call, TeamTx},
    store::{
        self, Page,
        find::{Range, Wanted, WorkFilter},
    },
};

const ROWS: i64 = 100;
const MESSAGES: i64 = 30;

pub async fn find(call: Call, asked: v1::FindRequest) -> Result<v1::FindResponse> {
    let text = limits::sized("the search", asked.text.trim().to_owned(), limits::ENTRY_BYTES)?;
    let (mut tx, reader) = call.about(About::Run).query().await?;
    tx.run = tx.run.filter(|_| !call.scope.run.is_empty());
    let (mut range, mut found) = (tx.range(ROWS), v1::FindResponse::default());
    range.oldest_first = asked.oldest_first;
    if let Some(cursor) = asked.cursor {
        range = if range.oldest_first {
            range.within(cursor, i64::MAX)
        } else {
            range.within(0, cursor.saturating_sub(1))
        };
    }
    let (last, has_more) = match asked.kind() {
        FindKind::Unspecified => return Err(parse::missing("kind")),
        FindKind::Work => {
            let page = tx.find_works(range, text, asked).await?;
            let handles = page.items.iter().copied().map(Handle).collect();
            let works = store::work::with_handles(&tx.db, range.team, handles).await?;
            found.works = range.in_order(works).map(|work| view::work(&tx.team, work)).collect();
            (page.items.last().copied(), page.has_more)
        }
        FindKind::Mail => {
            let (range, wanted) = tx.narrow(range, text).await?;
            let page = tx.mail(reader.as_ref(), range, wanted).await?;
            found.messages = range.in_order(page.items).collect();
            (found.messages.last().map(|message| message.seq), page.has_more)
        }
        FindKind::Events => {
            let (range, wanted) = tx.narrow(range, text).await?;
            let page = tx.events_in(range, wanted).await?;
            found.events = range.in_order(page.items).collect();
            (found.events.last().map(|event| event.seq), page.has_more)
        }
    };
    Ok(v1::FindResponse { cursor: last.filter(|_| has_more), ..found })
}

impl Range {
    pub(super) fn within(self, after: i64, through: i64) -> Self {
        Self { after: self.after.max(after), through: self.through.min(through), ..self }
    }

    fn only(self, number: i64) -> Self {
        self.within(number - 1, number)
    }

    /// `items` have the oldest first.
    fn in_order<T>(self, mut items: Vec<T>) -> impl Iterator<Item = T> {
        if !self.oldest_first {
            items.reverse();
        }
        items.into_iter()
    }
}

impl TeamTx {
    /// The newest of all.
    pub(super) fn range(&self, size: i64) -> Range {
        Range { team: self.team.id, after: 0, through: i64::MAX, oldest_first: false, size }
    }

    /// For mail and events: what is left of `range` in the run, and what `text` asks for.
    pub(super) async fn narrow(&self, mut range: Range, text: String) -> Result<(Range, Wanted)> {
        if let Some(run) = self.run {
            let (Seq(after), Seq(through)) = store::run::event_range(&self.db, run).await?;
            range = range.within(after, through);
        }
        Ok(match (Handle::parse(&text), MessageHandle::parse(&text)) {
            (Some(handle), _) => {
                match store::work::summaries(&self.db, range.team, &[WorkRef::Handle(handle)]).await?.pop() {
                    Some((work, _)) => (range, Wanted::About(work.id)),
                    None => (range.only(0), Wanted::All),
                }
            }
            (_, Some(MessageHandle(number))) => (range.only(number), Wanted::All),
            _ => (range, parse::non_empty(text).map_or(Wanted::All, Wanted::Words)),
        })
    }

    async fn find_works(&self, range: Range, text: String, asked: v1::FindRequest) -> Result<Page<i64>> {
        let statuses: Vec<Status> = parse::each(asked.statuses, parse::status)?;
        let filter = WorkFilter {
            run: self.run,
            statuses: if statuses.is_empty() { Status::ALL.into() } else { statuses },
            owner: parse::non_empty(asked.owner)
                .map(|name| self.team.named(&name).map(|it| it.id))
                .transpose()?,
            priority: parse::priority(asked.priority)?,
        };
        match Handle::parse(&text) {
            Some(Handle(number)) => store::find::works(&self.db, range.only(number), None, filter).await,
            None => store::find::works(&self.db, range, parse::non_empty(text), filter).await,
        }
    }

    /// A page of what `reader` may read, oldest first.
    pub(super) async fn mail(
        &self,
        reader: Option<&Member>,
        range: Range,
        wanted: Wanted,
    ) -> Result<Page<v1::Message>> {
        let (range, party) = (Range { size: MESSAGES, ..range }, self.team.mail_limited_to(reader));
        let numbers = store::find::mail(&self.db, range, wanted, party).await?;
        let page = store::message::with_numbers(&self.db, range.team, numbers).await?;
        Ok(page.map(|message| view::message(&self.team, message)))
    }

    /// Oldest first.
    pub(super) async fn events_in(&self, range: Range, wanted: Wanted) -> Result<Page<v1::Event>> {
        let Page { items, has_more } = store::find::events(&self.db, range, wanted).await?;
        let items = store::event::with_numbers(&self.db, range.team, items).await?;
        Ok(Page { items, has_more }.map(view::event))
    }
}
