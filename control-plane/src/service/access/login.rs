//! Logging in to the console, and the bearer tokens that HTTP takes.

use std::time::Duration;

use harness_proto::{
    Code, Error, Result,
    identity::{random_secret, sha256},
    v1,
};

use crate::{
    identity::Credential,
    service::{Service, call::Call},
    store,
};

const LINK_LIFETIME: Duration = Duration::from_mins(5);
const LOGIN_LIFETIME: Duration = Duration::from_hours(7 * 24);

/// It leaves no receipt, which would hold the secret. A repeat makes another, and the first expires unused.
pub async fn create_console_link(
    call: Call,
    asked: v1::CreateConsoleLinkRequest,
) -> Result<v1::CreateConsoleLinkResponse> {
    let (tx, _) = call.connect_as_person().await?;
    let console = store::space::console_url(&tx).await?.ok_or_else(|| {
        Code::NotFound.because(
            "no replica of this control plane serves a console",
            "Start one with `harness server run --console-listen HOST:PORT`.",
        )
    })?;
    let (secret, lifetime) = (new_secret()?, if asked.token { LOGIN_LIFETIME } else { LINK_LIFETIME });
    let expires_at =
        store::console::insert(&tx, digest(&secret), !asked.token, call.credential, lifetime).await?;
    let (url, token) =
        if asked.token { (console, Some(secret)) } else { (format!("{console}/login?code={secret}"), None) };
    Ok(v1::CreateConsoleLinkResponse { url, token, expires_at: Some(expires_at.into()) })
}

/// Spends a link's code, and returns the login's token.
pub async fn log_in(service: &Service, code: &str) -> Result<String> {
    let (token, tx) = (new_secret()?, service.db.connect().await?);
    let is_spent = store::console::spend(&tx, digest(code), digest(&token), LOGIN_LIFETIME).await?;
    is_spent.then_some(token).ok_or_else(|| logged_out("that link has been used already, or has expired"))
}

pub async fn log_out(service: &Service, token: &str) -> Result<()> {
    service.db.execute(store::console::delete(digest(token))).await
}

pub async fn bearer(service: &Service, token: &str) -> Result<Credential> {
    let found =
        store::console::bearer(&service.db.connect().await?, digest(token), sha256(token.as_bytes())).await?;
    found.ok_or_else(|| logged_out("you are not logged in"))
}

fn new_secret() -> Result<String> {
    Ok(format!("harness1-console-{}", hex::encode(random_secret()?)))
}

/// What is stored for a link or a login. The label says how the secret travels: one that was stored without it has
/// been in a cookie, where any port of the host could read it, and must match nothing.
fn digest(secret: &str) -> [u8; 32] {
    sha256(format!("bearer {secret}").as_bytes())
}

fn logged_out(cause: &str) -> Error {
    Code::NotAuthorized.because(cause, "Run `harness console` in your terminal.").with("logged_out", 1)
}
