//! The HTTP edge: the Team Console's pages, and the views as JSON. It shows what the service says, and decides nothing.

mod act;
mod listener;
mod live;
mod login;
mod page_request;
mod pages;

use std::sync::Arc;

use axum::{
    Json, Router,
    extract::DefaultBodyLimit,
    http::header::CONTENT_TYPE,
    middleware,
    response::{IntoResponse, Response},
    routing::{MethodRouter, get, post},
};
use harness_proto::{Calls, Code, Error, Result, Rpc, json::ToJson, limits, v1};

pub use self::listener::{Console, ConsoleSettings};
use self::{
    live::{page, still_page},
    page_request::{PageRequest, Refusal},
    pages::team::Tab,
};
use crate::service::Service;

/// What every request shares.
pub struct Site {
    service: Arc<Service>,
    /// Its origin, as browsers see it.
    url: String,
}

/// Serves until the service is stopping and the requests under way have ended.
pub async fn serve(service: Arc<Service>, console: Console) -> Result<()> {
    let stopping = service.stopping.clone().cancelled_owned();
    let Console { url, listener, tls } = console;
    let site = Arc::new(Site { service, url });
    let app = routes()
        .layer(middleware::from_fn_with_state(site.clone(), login::guard))
        // Two of the longest texts, with every byte escaped.
        .layer(DefaultBodyLimit::max(8 * limits::TEXT_BYTES))
        .with_state(site);
    match tls {
        Some(tls) => axum::serve(listener::secure(listener, tls), app).with_graceful_shutdown(stopping).await,
        None => axum::serve(listener, app).with_graceful_shutdown(stopping).await,
    }
    .map_err(Error::internal)
}

fn routes() -> Router<Arc<Site>> {
    Router::new()
        .route("/", page(pages::needs::show))
        .route("/start", still_page(pages::start::show))
        .route("/teams", page(pages::teams::list))
        .route("/teams/{team}", page(pages::team::show))
        .route("/teams/{team}/report", page(|it| pages::team::show_tab(it, Tab::Report)))
        .route("/teams/{team}/work", page(|it| pages::team::show_tab(it, Tab::Work)))
        .route("/teams/{team}/work/{work}", page(pages::work::show))
        .route("/teams/{team}/work/{work}/diff", still_page(pages::diff::show))
        .route("/teams/{team}/work/{work}/log", page(pages::evidence::log))
        .route("/requests/{id}", page(pages::request::show))
        .route("/nodes", page(pages::nodes::show))
        .route("/knowledge", page(pages::knowledge::search))
        .route("/knowledge/{id}", page(pages::knowledge::show))
        .route("/act", post(act::take))
        .route("/login", get(login::follow_link).post(login::log_in))
        .route("/logout", post(login::log_out))
        .route(
            "/v1/views/member-workbench/{id}",
            view(|it| v1::GetMemberWorkbenchRequest { member_run_id: it.get("id") }),
        )
        .route(
            "/v1/views/team-workspace/{team}",
            view(|it| v1::GetTeamWorkspaceRequest { scope: it.scope(), with_graph: false }),
        )
        .route("/v1/views/host-console/{team}", view(|it| v1::GetHostConsoleRequest { scope: it.scope() }))
        .route("/v1/views/operator/{id}", view(|it| v1::GetOperatorViewRequest { node: it.get("id") }))
        .route("/v1/views/global-work", view(|_| v1::GetGlobalWorkRequest::default()))
        .route("/assets/{name}", get(asset))
        .method_not_allowed_fallback(no_page)
        .fallback(no_page)
}

async fn no_page(page_request: PageRequest) -> Response {
    page_request.refuse(Code::NotFound.because("there is no such page", "Check the address."))
}

fn view<R: Rpc<Response: ToJson>>(request: fn(&PageRequest) -> R) -> MethodRouter<Arc<Site>> {
    get(move |asked: PageRequest| async move {
        let view = async { asked.authenticated().await?.call(request(&asked)).await };
        view.await.map(|view| Json(view.to_json())).map_err(Refusal)
    })
}

async fn asset(page_request: PageRequest) -> Response {
    macro_rules! assets {
        ($($kind:literal: $($name:literal)+;)+) => {
            match &*page_request.get("name") {
                $($($name => ([(CONTENT_TYPE, $kind)], include_str!(concat!("../../assets/", $name))).into_response(),)+)+
                _ => no_page(page_request).await,
            }
        };
    }
    assets! {
        "text/css; charset=utf-8": "console.css";
        "text/javascript; charset=utf-8": "console.js" "drafts.js" "forms.js" "morph.js" "review.js" "site.js" "steady.js";
        "image/svg+xml": "icon.svg";
    }
}
