//! Serving a page. Asked for as an event stream, the same address gives the page again whenever it has changed.

use std::{convert::Infallible, sync::Arc, time::Duration};

use axum::{
    response::{
        IntoResponse, Response, Sse,
        sse::{Event, KeepAlive},
    },
    routing::{MethodRouter, get},
};
use futures::{Stream, StreamExt, stream};
use harness_proto::{Calls, Result, ids::TeamId, v1};
use maud::Markup;
use tokio::time::{Instant, sleep};

use super::{
    Site,
    page_request::PageRequest,
    pages::{Page, layout},
};

/// What a member is doing is no event, and a page about no one Team gets no hints. Each look is one render.
const REFRESH: Duration = Duration::from_secs(2);
/// However busy a Team is, a page is drawn no more often than this.
const LEAST_PAUSE: Duration = Duration::from_millis(200);

/// A function that draws a page.
pub trait Draw: Fn(PageRequest) -> Self::Drawing + Copy + Send + Sync + 'static {
    type Drawing: Future<Output = Result<Page>> + Send;
}

impl<D, F> Draw for D
where
    D: Fn(PageRequest) -> F + Copy + Send + Sync + 'static,
    F: Future<Output = Result<Page>> + Send,
{
    type Drawing = F;
}

pub fn page(draw: impl Draw) -> MethodRouter<Arc<Site>> {
    get(move |page_request: PageRequest| async move {
        if page_request.accepts("text/event-stream") {
            follow(page_request, draw).await
        } else {
            whole(page_request, draw).await
        }
    })
}

/// For a page that costs too much to be drawn again and again. Its stream has nothing, and ends with its login.
pub fn still_page(draw: impl Draw) -> MethodRouter<Arc<Site>> {
    get(move |page_request: PageRequest| async move {
        if !page_request.accepts("text/event-stream") {
            return whole(page_request, draw).await;
        }
        if let Err(error) = page_request.by_person().await {
            return page_request.refuse(error);
        }
        let looks = stream::unfold(page_request.clone(), |page_request| async move {
            sleep(REFRESH).await;
            page_request
                .by_person()
                .await
                .ok()
                .map(|page_request| (Event::default().comment(""), page_request))
        });
        serve(&page_request, looks)
    })
}

async fn whole(page_request: PageRequest, draw: impl Draw) -> Response {
    match render(&page_request, draw).await {
        Ok((document, _)) => document.into_response(),
        Err(error) => page_request.refuse(error),
    }
}

async fn render(page_request: &PageRequest, draw: impl Draw) -> Result<(Markup, Option<TeamId>)> {
    let mut page_request = page_request.by_person().await?;
    let around = Arc::new(page_request.call(v1::GetGlobalWorkRequest { brief: true }).await?);
    page_request.around = around.clone();
    let page = draw(page_request).await?;
    let team = page.team.parse().ok();
    Ok((layout::document(page, &around), team))
}

/// Any failure ends the stream, and the browser asks again.
async fn follow(page_request: PageRequest, draw: impl Draw) -> Response {
    let (first, team) = match render(&page_request, draw).await {
        Ok((document, team)) => (document.into_string(), team),
        Err(error) => return page_request.refuse(error),
    };
    let start =
        (team.map(|team| page_request.service().wakeups.waiter(team)), page_request.clone(), first.clone());
    let later = stream::unfold(start, move |(mut waiter, page_request, shown)| async move {
        loop {
            sleep(LEAST_PAUSE).await;
            match &mut waiter {
                Some(waiter) => drop(waiter.news_before(Instant::now() + REFRESH).await),
                None => sleep(REFRESH).await,
            }
            let document = render(&page_request, draw).await.ok()?.0.into_string();
            if document != shown {
                return Some((document.clone(), (waiter, page_request, document)));
            }
        }
    });
    serve(&page_request, stream::iter([first]).chain(later).map(|document| Event::default().data(document)))
}

fn serve(page_request: &PageRequest, events: impl Stream<Item = Event> + Send + 'static) -> Response {
    let events = events
        .take_until(page_request.service().stopping.clone().cancelled_owned())
        .map(Ok::<Event, Infallible>);
    ([("x-accel-buffering", "no")], Sse::new(events).keep_alive(KeepAlive::default())).into_response()
}
