//! Serving a page. Asked for as an event stream, the same address gives the page again whenever it has changed.

use std::{convert::Infallible, sync::Arc, time::Duration};

use axum::{
    response::{
        IntoResponse, Response, Sse,
        sse::{Event, KeepAlive},
    },
    routing::{MethodRouter, get},
};
use futures::{StreamExt, stream};
use harness_proto::{Result, ids::TeamId, v1};
use maud::Markup;
use tokio::time::{Instant, sleep};

use super::{
    Site,
    page_request::Visit,
    pages::{Page, layout},
};
use crate::identity::Credential;

/// What a member is doing is no event, and a page about no one Team gets no hints. Each look is one render.
const REFRESH: Duration = Duration::from_secs(2);
/// However busy a Team is, a page is drawn no more often than this.
const LEAST_PAUSE: Duration = Duration::from_millis(200);

pub trait Draw: Copy + Send + Sync + 'static {
    fn draw(self, visit: Visit, credential: Credential) -> impl Future<Output = Result<Page>> + Send;
}

impl<D, F> Draw for D
where
    D: Fn(Visit, Credential) -> F + Copy + Send + Sync + 'static,
    F: Future<Output = Result<Page>> + Send,
{
    fn draw(self, visit: Visit, credential: Credential) -> impl Future<Output = Result<Page>> + Send {
        self(visit, credential)
    }
}

pub fn page(draw: impl Draw) -> MethodRouter<Arc<Site>> {
    get(move |visit: Visit| async move {
        if visit.accepts("text/event-stream") {
            follow(visit, draw).await
        } else {
            whole(visit, draw, true).await
        }
    })
}

/// For a page that costs too much to be drawn again and again.
pub async fn once(visit: Visit, draw: impl Draw) -> Response {
    whole(visit, draw, false).await
}

async fn whole(visit: Visit, draw: impl Draw, is_live: bool) -> Response {
    match render(&visit, draw, is_live).await {
        Ok((document, _)) => document.into_response(),
        Err(error) => visit.refuse(error),
    }
}

async fn render(visit: &Visit, draw: impl Draw, is_live: bool) -> Result<(Markup, Option<TeamId>)> {
    let credential = visit.person().await?;
    let page = draw.draw(visit.clone(), credential).await?;
    let around =
        visit.service().get_global_work(credential, v1::GetGlobalWorkRequest { brief: true }).await?;
    let team = page.team.parse().ok();
    Ok((layout::document(page, &around, is_live), team))
}

/// Any failure ends the stream, and the browser asks again.
async fn follow(visit: Visit, draw: impl Draw) -> Response {
    let (first, team) = match render(&visit, draw, true).await {
        Ok((document, team)) => (document.into_string(), team),
        Err(error) => return visit.refuse(error),
    };
    let (waiter, stopping) =
        (team.map(|team| visit.service().hints.waiter(team)), visit.service().stopping.clone());
    let later =
        stream::unfold((visit, waiter, first.clone()), move |(visit, mut waiter, shown)| async move {
            loop {
                sleep(LEAST_PAUSE).await;
                match &mut waiter {
                    Some(waiter) => drop(waiter.news_before(Instant::now() + REFRESH).await),
                    None => sleep(REFRESH).await,
                }
                let document = render(&visit, draw, true).await.ok()?.0.into_string();
                if document != shown {
                    return Some((document.clone(), (visit, waiter, document)));
                }
            }
        });
    let documents = stream::iter([first]).chain(later).take_until(stopping.cancelled_owned());
    let events = documents.map(|document| Ok::<Event, Infallible>(Event::default().data(document)));
    ([("x-accel-buffering", "no")], Sse::new(events).keep_alive(KeepAlive::default())).into_response()
}
