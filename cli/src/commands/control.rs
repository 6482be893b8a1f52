//! The Host's controls over a managed member, and its log.

use std::{path::PathBuf, time::Duration};

use clap::{Args, Subcommand};
use harness_proto::{
    Code, Result,
    limits::WAIT_MS,
    text::inert,
    v1::{self, ControlKind, ControlState},
    word,
};
use tokio::time::Instant;

use crate::{
    client::Client,
    context::Context,
    input::{self, Scope, team_scope},
};

#[derive(Subcommand)]
pub enum Command {
    /// Add input to a member's running turn.
    Steer(Request),
    /// End a member's turn and its commands. It gets no continuation until something new arrives.
    Interrupt(Request),
    /// End a member's processes, and give it no turns or mail. Its session and its Work stay.
    Close(Request),
    /// Undo a close. The agent carries on with its history.
    Reopen(Request),
    /// Take a member that owns no unfinished Work off the Team for good.
    Retire(Request),
    /// Show a member's prompts, words, commands and errors, from its Node.
    Logs {
        /// The member.
        #[arg(long, value_name = "NAME")]
        member: String,
        /// Go on printing until you press Ctrl-C.
        #[arg(long, short)]
        follow: bool,
        #[command(flatten)]
        scope: Scope,
    },
}

#[derive(Args)]
pub struct Request {
    /// The member.
    #[arg(long, value_name = "NAME")]
    member: String,
    /// The input, for a steer; for the others, a reason.
    #[arg(long, value_name = "TEXT")]
    body: Option<String>,
    /// The same, from a file, or `-` for standard input.
    #[arg(long, value_name = "FILE", conflicts_with = "body")]
    body_file: Option<PathBuf>,
    #[command(flatten)]
    confirmation: Confirmation,
    #[command(flatten)]
    scope: Scope,
}

#[derive(Args)]
pub struct Confirmation {
    /// How long to wait for the Node to confirm it. After that it is still pending, and is not withdrawn.
    #[arg(long, default_value_t = 60, value_name = "SECONDS")]
    pub timeout: u32,
}

impl Command {
    pub async fn run(self, context: &Context) -> Result<()> {
        let (kind, request) = match self {
            Self::Logs { member, follow, scope } => {
                return logs(context, scope.resolve(context), member, follow).await;
            }
            Self::Steer(request) => (ControlKind::Steer, request),
            Self::Interrupt(request) => (ControlKind::Interrupt, request),
            Self::Close(request) => (ControlKind::Close, request),
            Self::Reopen(request) => (ControlKind::Reopen, request),
            Self::Retire(request) => (ControlKind::Retire, request),
        };
        let Request { member, body, body_file, confirmation, scope } = request;
        let body = input::text(body, body_file)?;
        let control = confirmation.send(context, scope.resolve(context), member, kind, body).await?;
        context.out.show(&control, describe)
    }
}

impl Confirmation {
    /// Asks for a control, and waits for its [outcome](Self::outcome).
    pub async fn send(
        &self,
        context: &Context,
        scope: Option<v1::Scope>,
        member: String,
        kind: ControlKind,
        body: String,
    ) -> Result<v1::Control> {
        let (client, idempotency_key) = (context.client().await?, context.key());
        let request = v1::ControlMemberRequest { scope, idempotency_key, member, kind: kind.into(), body };
        self.outcome(&client, client.call(request).await?.control.unwrap_or_default()).await
    }

    /// The control once it is applied, or as it is when time is up. One that ends in any other way is an error.
    pub async fn outcome(&self, client: &Client, mut control: v1::Control) -> Result<v1::Control> {
        let deadline = Instant::now() + Duration::from_secs(self.timeout.into());
        while control.state() == ControlState::Pending && Instant::now() < deadline {
            let wait_ms = (deadline - Instant::now()).as_millis().min(WAIT_MS.into()) as u32;
            let (scope, control_id) = (team_scope(&control.team_id), control.id);
            let request = v1::GetControlRequest { scope, control_id, wait_ms };
            control = client.call(request).await?.control.unwrap_or_default();
        }
        let cause = || format!("{}: {}", describe(&control).trim_end_matches('.'), control.detail);
        match control.state() {
            ControlState::NotApplied => {
                Err(Code::InvalidTransition.because(cause(), "See `harness team-run status`."))
            }
            ControlState::RecoveryRequired => Err(Code::RecoveryRequired
                .because(cause(), "The Node's operator settles it with `harness session resolve`.")),
            _ => Ok(control),
        }
    }
}

pub fn describe(control: &v1::Control) -> String {
    let state = match control.state() {
        ControlState::Pending => "pending: its Node has not confirmed it yet".to_owned(),
        state => word!(ControlState, state),
    };
    format!("The {} of {} is {state}.", word!(ControlKind, control.kind()), control.member)
}

async fn logs(context: &Context, scope: Option<v1::Scope>, member: String, follow: bool) -> Result<()> {
    let (client, mut request) = (context.client().await?, v1::ReadLogRequest { scope, member, cursor: None });
    if !follow {
        return context.out.show(&client.call(request).await?, |log| inert(&log.text));
    }
    loop {
        let log = client.call(request.clone()).await?;
        let text = |log: &v1::ReadLogResponse| inert(&log.text).trim_end_matches('\n').to_owned();
        if !log.text.is_empty() && !context.out.stream(&log, text) {
            return Ok(());
        }
        request.cursor = Some(log.cursor);
    }
}
