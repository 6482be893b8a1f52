//! Logging a browser in and out, and keeping other sites from using its login.
//!
//! The login is no cookie, because a browser shows those to every port of a host. The script keeps it in the origin's
//! storage, and sends it as a bearer token.

use std::sync::Arc;

use axum::{
    Json,
    extract::{Request, State},
    http::{
        HeaderValue, StatusCode,
        header::{self, ORIGIN},
    },
    middleware::Next,
    response::{IntoResponse, Response},
};
use harness_proto::Code;
use serde_json::json;

use super::{
    Site,
    page_request::{PageRequest, Refusal},
    pages,
};
use crate::service::access::login;

const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
                      form-action 'self'; base-uri 'none'; frame-ancestors 'none'";

/// Every request passes through this.
pub async fn guard(State(site): State<Arc<Site>>, request: Request, next: Next) -> Response {
    let headers = request.headers();
    // A browser sends at least one of the two with any post. Another port of the same host is another site here.
    let is_own = match headers.get("sec-fetch-site") {
        Some(relation) => relation == "same-origin",
        None => headers.get(ORIGIN).is_none_or(|origin| *origin == site.url),
    };
    let mut response = if request.method().is_safe() || is_own {
        next.run(request).await
    } else {
        let refusal =
            Code::NotAuthorized.because("that was posted from another site", "Use the console's own page.");
        Refusal(refusal).into_response()
    };
    let always = [
        (header::CONTENT_SECURITY_POLICY, POLICY),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::REFERRER_POLICY, "same-origin"),
        (header::CACHE_CONTROL, "no-store"),
    ];
    response.headers_mut().extend(always.map(|(name, value)| (name, HeaderValue::from_static(value))));
    response
}

/// Fetching a link spends nothing, so a chat's preview of it does no harm. The script posts it.
pub async fn follow_link() -> Response {
    pages::layout::loading().into_response()
}

pub async fn log_in(page_request: PageRequest) -> Response {
    let token = match login::log_in(page_request.service(), &page_request.get("code")).await {
        Ok(token) => token,
        // Following a link twice is no harm in the browser that it has logged in.
        Err(_) if page_request.by_person().await.is_ok() => page_request.token().to_owned(),
        Err(error) => return page_request.refuse(error),
    };
    Json(json!({ "token": token })).into_response()
}

pub async fn log_out(page_request: PageRequest) -> Response {
    let outcome =
        async { login::log_out(page_request.service(), page_request.by_person().await?.token()).await };
    outcome.await.map_or_else(|error| page_request.refuse(error), |()| StatusCode::NO_CONTENT.into_response())
}
