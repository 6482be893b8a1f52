//! Calls the control plane, over mTLS or through a managed member's gateway, and retries.

use std::{path::Path, time::Duration};

use backon::BackoffBuilder;
use harness_proto::{
    Calls, Code, Error, Result, Rpc, backoff, call_encoded,
    identity::{BY_AGENT_HEADER, CAPABILITY_HEADER},
    login::Login,
    tls, trace,
};
use prost::{Message, bytes::Bytes};
use tokio::{sync::Mutex, time::Instant};
use tonic::{Request, metadata::AsciiMetadataValue, transport::Channel};

use crate::{
    env::variable,
    home::{Home, stack},
    output,
};

const PATIENCE_VARIABLE: &str = "HARNESS_RETRY_SECONDS";
const PATIENCE: Duration = Duration::from_secs(30);
/// A person who is only looking would rather hear soon that the server is down.
const PERSON_READ_PATIENCE: Duration = Duration::from_secs(2);
/// A blip shorter than this is not worth a line.
const QUIET: Duration = Duration::from_secs(3);

pub struct Client {
    channel: Mutex<Channel>,
    /// For a new connection, whose certificate may have to be renewed first.
    login: Option<Login>,
    capability: Option<AsciiMetadataValue>,
    by_agent: bool,
    patience: Duration,
}

/// How long to keep trying while the server is unreachable.
pub fn patience() -> Result<Duration> {
    let Some(text) = variable(PATIENCE_VARIABLE) else { return Ok(PATIENCE) };
    text.parse::<u32>().map(|seconds| Duration::from_secs(seconds.into())).map_err(|_| {
        Code::InvalidArgument
            .because(format!("{PATIENCE_VARIABLE} is {text:?}"), "Set it to a whole number of seconds.")
    })
}

impl Client {
    pub async fn for_person(home: &Home) -> Result<Self> {
        let mut login = Login::load(&home.login())?.ok_or_else(|| {
            Code::Unavailable.because(
                format!("there is no control plane to call: {} holds no login", home.0.display()),
                "Start one on this machine with `harness up`, or log in to one with `harness login TOKEN`.",
            )
        })?;
        let patience = if stack::was_stopped(home)? { Duration::ZERO } else { patience()? };
        Self::with(&mut login, patience).await
    }

    pub async fn with(login: &mut Login, patience: Duration) -> Result<Self> {
        let channel = retry(patience, async || login.connect().await).await?;
        Ok(Self {
            channel: channel.into(),
            login: Some(login.clone()),
            capability: None,
            by_agent: false,
            patience,
        })
    }

    pub fn for_member(socket: &Path, capability: &str) -> Result<Self> {
        let capability = capability.parse().map_err(|_| {
            Code::NotAuthorized.because("HARNESS_CAPABILITY is not a capability", "Keep it as it was given.")
        })?;
        Ok(Self {
            channel: tls::local_channel(socket).into(),
            login: None,
            capability: Some(capability),
            by_agent: false,
            patience: patience()?,
        })
    }

    /// Its calls say that it is not the person whose login it has.
    pub fn by_agent(self) -> Self {
        Self { by_agent: true, ..self }
    }

    /// A call that changes something. Its idempotency key makes it safe to repeat.
    pub async fn call<R: Rpc>(&self, request: R) -> Result<R::Response> {
        self.send(request, self.patience).await
    }

    pub async fn read<R: Rpc>(&self, request: R) -> Result<R::Response> {
        let most = if self.capability.is_some() { self.patience } else { PERSON_READ_PATIENCE };
        self.send(request, self.patience.min(most)).await
    }

    async fn send<R: Rpc>(&self, message: R, patience: Duration) -> Result<R::Response> {
        let reply = self.send_encoded(R::PATH, message.encode_to_vec().into(), patience).await?;
        R::Response::decode(reply).map_err(Error::internal)
    }

    async fn send_encoded(&self, path: &'static str, message: Bytes, patience: Duration) -> Result<Bytes> {
        let mut is_repeat = false;
        retry(patience, async || {
            if let (true, Some(login)) = (std::mem::replace(&mut is_repeat, true), &self.login) {
                let channel = login.clone().connect().await?;
                *self.channel.lock().await = channel;
            }
            let channel = self.channel.lock().await.clone();
            let mut request = Request::new(message.clone());
            if let Some(capability) = &self.capability {
                request.metadata_mut().insert(CAPABILITY_HEADER, capability.clone());
                if let Some(turn) = variable(trace::VARIABLE).and_then(|parent| parent.parse().ok()) {
                    request.metadata_mut().insert(trace::HEADER, turn);
                }
            }
            if self.by_agent {
                request.metadata_mut().insert(BY_AGENT_HEADER, AsciiMetadataValue::from_static("1"));
            }
            call_encoded(&channel, path, request).await
        })
        .await
    }
}

impl Calls for Client {
    async fn call<R: Rpc>(&self, request: R) -> Result<R::Response> {
        self.call(request).await
    }
}

async fn retry<T>(patience: Duration, mut attempt: impl AsyncFnMut() -> Result<T>) -> Result<T> {
    let mut delays = backoff(Duration::from_secs(1)).build();
    let (mut failing_since, mut said) = (None, false);
    loop {
        let error = match attempt().await {
            Err(error) if error.retryable() => error,
            outcome => return outcome,
        };
        let waited = failing_since.get_or_insert_with(Instant::now).elapsed();
        if waited >= patience {
            return Err(error);
        }
        if waited >= QUIET && !std::mem::replace(&mut said, true) {
            output::note(format!("{}; trying for up to {} s", error.message, patience.as_secs()));
        }
        tokio::time::sleep(delays.next().unwrap_or_default()).await;
    }
}
