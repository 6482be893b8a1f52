//! Logging a browser in and out, and keeping other sites from using its login.

use std::{sync::Arc, time::Duration};

use axum::{
    extract::{Request, State},
    http::{
        HeaderName, HeaderValue,
        header::{self, ORIGIN, SET_COOKIE},
    },
    middleware::Next,
    response::{AppendHeaders, IntoResponse, Redirect, Response},
};
use harness_proto::Code;
use percent_encoding::{NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};

use super::{
    Site,
    visit::{Refusal, Visit},
};
use crate::service::LOGIN_LIFETIME;

pub const LOGIN: &str = "login";
/// The page that a browser wanted before it was logged in.
const WANTED: &str = "wanted";

const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
                      form-action 'self'; base-uri 'none'; frame-ancestors 'none'";

impl Site {
    /// Cookies take no notice of ports, so two spaces on one machine need two names.
    pub(super) fn cookie_name(&self, purpose: &str) -> String {
        let prefix = if self.is_secure() { "__Host-" } else { "" };
        format!("{prefix}harness-{}-{purpose}", hex::encode(&self.service.authority.fingerprint()[..4]))
    }

    fn is_secure(&self) -> bool {
        self.url.starts_with("https:")
    }

    fn set_cookie(&self, purpose: &str, value: &str, lifetime: Duration) -> (HeaderName, String) {
        let (name, secure) = (self.cookie_name(purpose), if self.is_secure() { "; Secure" } else { "" });
        (
            SET_COOKIE,
            format!("{name}={value}; Path=/; Max-Age={}; HttpOnly; SameSite=Lax{secure}", lifetime.as_secs()),
        )
    }
}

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
        Refusal(
            Code::NotAuthorized.because("that was posted from another site", "Use the console's own page."),
        )
        .into_response()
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

pub fn remember(visit: &Visit) -> [(HeaderName, String); 1] {
    let path = utf8_percent_encode(&visit.path, NON_ALPHANUMERIC).to_string();
    [visit.site.set_cookie(WANTED, &path, Duration::from_mins(15))]
}

pub async fn log_in(visit: Visit) -> Response {
    let token = match visit.service().log_in(&visit.get("code")).await {
        Ok(token) => token,
        // Following a link twice is no harm in the browser that it has logged in.
        Err(_) if visit.person().await.is_ok() => return Redirect::to("/").into_response(),
        Err(error) => return visit.refuse(error),
    };
    let wanted = percent_decode_str(visit.cookie(WANTED).unwrap_or_default()).decode_utf8_lossy();
    let is_ours = wanted
        .strip_prefix('/')
        .is_some_and(|rest| !rest.starts_with(['/', '\\']) && rest.bytes().all(|it| it.is_ascii_graphic()));
    let cookies = [
        visit.site.set_cookie(LOGIN, &token, LOGIN_LIFETIME),
        visit.site.set_cookie(WANTED, "", Duration::ZERO),
    ];
    (AppendHeaders(cookies), Redirect::to(if is_ours { &wanted } else { "/" })).into_response()
}

pub async fn log_out(visit: Visit) -> Response {
    match async { visit.person().await.and(visit.service().log_out(visit.token()).await) }.await {
        Ok(()) => ([visit.site.set_cookie(LOGIN, "", Duration::ZERO)], Redirect::to("/")).into_response(),
        Err(error) => visit.refuse(error),
    }
}
