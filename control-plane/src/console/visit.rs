//! One HTTP request: who makes it, what it names, and how it is refused.

use std::{collections::HashMap, convert::Infallible, sync::Arc};

use axum::{
    Json,
    extract::{FromRequestParts, Path, Query},
    http::{
        HeaderMap, HeaderName, StatusCode,
        header::{ACCEPT, AUTHORIZATION, COOKIE},
        request::Parts,
    },
    response::{IntoResponse, Response},
};
use harness_proto::{Code, Error, Result, json, v1};
use tracing::error;

use super::{Site, door, pages};
use crate::{identity::Credential, service::Service};

#[derive(Clone)]
pub struct Visit {
    pub site: Arc<Site>,
    /// With its query.
    pub path: String,
    /// Those of the path and of the query; for a form, its fields too.
    pub parameters: HashMap<String, String>,
    headers: HeaderMap,
}

impl FromRequestParts<Arc<Site>> for Visit {
    type Rejection = Infallible;

    async fn from_request_parts(parts: &mut Parts, site: &Arc<Site>) -> Result<Self, Infallible> {
        let Query(mut parameters) =
            Query::<HashMap<String, String>>::try_from_uri(&parts.uri).unwrap_or_default();
        if let Ok(Path(named)) = Path::<HashMap<String, String>>::from_request_parts(parts, site).await {
            parameters.extend(named);
        }
        let path = parts.uri.path_and_query().map(ToString::to_string).unwrap_or_default();
        Ok(Self { site: site.clone(), path, parameters, headers: parts.headers.clone() })
    }
}

impl Visit {
    pub fn service(&self) -> &Service {
        &self.site.service
    }

    /// Empty if it is not given.
    pub fn get(&self, name: &str) -> String {
        self.parameters.get(name).cloned().unwrap_or_default()
    }

    pub fn scope(&self) -> Option<v1::Scope> {
        Some(v1::Scope { team: self.get("team"), run: self.get("team_run_id"), ..Default::default() })
    }

    pub fn header(&self, name: HeaderName) -> &str {
        self.headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default()
    }

    pub fn accepts(&self, kind: &str) -> bool {
        self.header(ACCEPT).contains(kind)
    }

    pub fn cookie(&self, purpose: &str) -> Option<&str> {
        let (name, lines) = (self.site.cookie_name(purpose), self.headers.get_all(COOKIE));
        let pairs = lines.into_iter().filter_map(|line| line.to_str().ok()).flat_map(|line| line.split(';'));
        pairs
            .filter_map(|pair| pair.trim().split_once('='))
            .find(|(key, _)| *key == name)
            .map(|(_, value)| value)
    }

    pub fn token(&self) -> &str {
        let given = self
            .header(AUTHORIZATION)
            .split_once(' ')
            .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"));
        given.map(|(_, token)| token.trim()).or(self.cookie(door::LOGIN)).unwrap_or_default()
    }

    /// A console login, or a member's capability.
    pub async fn bearer(&self) -> Result<Credential> {
        self.service().bearer(self.token()).await
    }

    /// A capability opens only views.
    pub async fn person(&self) -> Result<Credential> {
        self.bearer().await.and_then(|credential| credential.person().map(|_| credential))
    }

    /// As a page for a browser that is navigating, and otherwise as JSON.
    pub fn refuse(&self, error: Error) -> Response {
        if !self.accepts("text/html") {
            return Refusal(error).into_response();
        }
        let page = (status(&error), pages::layout::refusal(&error));
        match error
            .number("logged_out")
            .filter(|_| !["/login", "/act"].iter().any(|it| self.path.starts_with(it)))
        {
            Some(_) => (door::remember(self), page).into_response(),
            None => page.into_response(),
        }
    }
}

pub struct Refusal(pub Error);

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        (status(&self.0), Json(json::error_to_json(&self.0))).into_response()
    }
}

fn status(error: &Error) -> StatusCode {
    if error.code == Code::Internal {
        error!(cause = error.message, "a console request failed");
    }
    error.code.http()
}
