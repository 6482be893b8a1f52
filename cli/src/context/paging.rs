//! Reading every page of a list.

use harness_proto::{Result, Rpc, v1};

use crate::client::Client;

/// The request for a list that comes in pages.
pub trait Paged: Rpc {
    /// The request for what follows `page`, if anything does.
    fn after(self, page: &Self::Response) -> Option<Self>;

    /// `page`, with the items of `earlier` before its own.
    fn join(earlier: Self::Response, page: Self::Response) -> Self::Response;
}

impl Client {
    /// The whole list, as one page.
    pub async fn read_all<R: Paged>(&self, first: R) -> Result<R::Response> {
        let mut all = self.read(first.clone()).await?;
        while let Some(next) = first.clone().after(&all) {
            all = R::join(all, self.read(next).await?);
        }
        Ok(all)
    }
}

/// Takes a request, its response's list, and the field of the request that says where the next page starts.
macro_rules! paged {
    ($Request:ident, $items:ident, |$page:ident| $start:ident = $next:expr) => {
        impl Paged for v1::$Request {
            fn after(mut self, $page: &Self::Response) -> Option<Self> {
                self.$start = $next;
                $page.has_more.then_some(self)
            }

            fn join(mut earlier: Self::Response, mut page: Self::Response) -> Self::Response {
                earlier.$items.append(&mut page.$items);
                page.$items = earlier.$items;
                page
            }
        }
    };
}

paged!(GetReportRequest, works, |page| after_seq = page.cursor);
paged!(GetWorkHistoryRequest, events, |page| after_seq = page.events.last()?.seq);
paged!(ListEventsRequest, events, |page| after_seq = page.events.last()?.seq);
paged!(ListMessagesRequest, messages, |page| after_seq = page.messages.last()?.seq);
paged!(ListNodesRequest, nodes, |page| after = page.nodes.last()?.name.clone());
paged!(ListPeopleRequest, people, |page| after = page.people.last()?.name.clone());
paged!(ListRequestsRequest, requests, |page| before = page.requests.last()?.id.clone());
paged!(ListRunsRequest, runs, |page| before = Some(page.runs.last()?.number));
paged!(ListSessionsRequest, sessions, |page| after = page.sessions.last()?.id.clone());
paged!(ListTeamsRequest, teams, |page| after = page.teams.last()?.id.clone());
paged!(ListWorksRequest, works, |page| since = page.cursor);
paged!(WhoRequest, matches, |page| after = page.matches.last()?.id.clone());
