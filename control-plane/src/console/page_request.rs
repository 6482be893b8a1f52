//! One HTTP request: who makes it, what it names, and how it is refused.

use std::{collections::HashMap, convert::Infallible, str::FromStr, sync::Arc};

use axum::{
    Json,
    extract::{FromRequestParts, Path, Query},
    http::{
        HeaderMap, HeaderName, StatusCode,
        header::{ACCEPT, AUTHORIZATION},
        request::Parts,
    },
    response::{IntoResponse, Response},
};
use harness_proto::{Calls, Code, Error, Result, Rpc, json, text::clip, v1};
use prost::Message;
use tracing::error;

use super::{Site, pages};
use crate::{
    identity::Credential,
    service::{Service, access::login, routes::ROUTES},
};

const ASKED_BY: HeaderName = HeaderName::from_static("x-requested-with");

#[derive(Clone)]
pub struct PageRequest {
    pub site: Arc<Site>,
    /// Those of the path and of the query; for a form, its fields too.
    pub parameters: HashMap<String, String>,
    /// For a page: what is around it, such as what needs its reader.
    pub around: Arc<v1::GetGlobalWorkResponse>,
    headers: HeaderMap,
    /// Whose calls it makes, once that has been looked up.
    credential: Option<Credential>,
}

impl FromRequestParts<Arc<Site>> for PageRequest {
    type Rejection = Infallible;

    async fn from_request_parts(parts: &mut Parts, site: &Arc<Site>) -> Result<Self, Infallible> {
        let Query(mut parameters) =
            Query::<HashMap<String, String>>::try_from_uri(&parts.uri).unwrap_or_default();
        if let Ok(Path(named)) = Path::<HashMap<String, String>>::from_request_parts(parts, site).await {
            parameters.extend(named);
        }
        Ok(Self {
            site: site.clone(),
            parameters,
            around: Arc::default(),
            headers: parts.headers.clone(),
            credential: None,
        })
    }
}

impl PageRequest {
    pub fn service(&self) -> &Arc<Service> {
        &self.site.service
    }

    /// Empty if it is not given.
    pub fn get(&self, name: &str) -> String {
        self.parameters.get(name).cloned().unwrap_or_default()
    }

    /// Trimmed, and `None` if it is blank.
    pub fn filled(&self, name: &str) -> Option<String> {
        Some(self.get(name).trim().to_owned()).filter(|text| !text.is_empty())
    }

    pub fn number<N: FromStr>(&self, name: &str) -> Result<Option<N>> {
        let not_one = |text: &str| {
            Code::InvalidArgument.because(format!("{name} is {:?}", clip(text, 80)), "Give a number.")
        };
        self.filled(name).map(|text| text.parse().map_err(|_| not_one(&text))).transpose()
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

    pub fn token(&self) -> &str {
        let (scheme, token) = self.header(AUTHORIZATION).split_once(' ').unwrap_or_default();
        if scheme.eq_ignore_ascii_case("bearer") { token.trim() } else { "" }
    }

    /// With its console login, or its member's capability.
    pub async fn authenticated(&self) -> Result<Self> {
        Ok(Self { credential: Some(login::bearer(self.service(), self.token()).await?), ..self.clone() })
    }

    /// A capability opens only views.
    pub async fn by_person(&self) -> Result<Self> {
        let request = self.authenticated().await?;
        request.credential.iter().try_for_each(|credential| credential.person().map(drop)).map(|()| request)
    }

    /// As a page for a browser, and otherwise as JSON.
    pub fn refuse(&self, error: Error) -> Response {
        let error = without_commands(error);
        if !self.accepts("text/html") {
            return Refusal(error).into_response();
        }
        // A navigation cannot carry the login, so the script asks again, with it. What the script asks has a header.
        let is_navigation = self.header(ASKED_BY).is_empty() && self.token().is_empty();
        let page = if is_navigation { pages::layout::loading() } else { pages::layout::refusal(&error) };
        (status(&error), page).into_response()
    }
}

impl Calls for PageRequest {
    async fn call<R: Rpc>(&self, request: R) -> Result<R::Response> {
        let found = ROUTES.get(R::PATH).zip(self.credential);
        let (route, credential) =
            found.ok_or_else(|| Error::internal("the console cannot make that call"))?;
        let reply =
            (route.handle)(self.service().clone(), credential, request.encode_to_vec().into()).await?;
        R::Response::decode(reply).map_err(Error::internal)
    }
}

pub struct Refusal(pub Error);

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        (status(&self.0), Json(json::error_to_json(&self.0))).into_response()
    }
}

/// A next step that names a flag or a command is for a terminal. Only a login has to begin there.
fn without_commands(mut error: Error) -> Error {
    if error.number("logged_out").is_some() {
        return error;
    }
    let is_for_a_browser = |sentence: &&str| !sentence.contains("--") && !sentence.contains('`');
    error.next_step =
        error.next_step.split_inclusive(". ").filter(is_for_a_browser).collect::<String>().trim().to_owned();
    error
}

fn status(error: &Error) -> StatusCode {
    if error.code == Code::Internal {
        error!(cause = error.message, "a console request failed");
    }
    error.code.http()
}
