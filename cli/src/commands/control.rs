//! The Host's controls over a managed member, and its log.

use std::{path::PathBuf, time::Duration};

use clap::{Args, Subcommand};
use harness_proto::{
    Code, Result, json,
    limits::WAIT_MS,
    text::inert,
    v1::{self, ControlKind, ControlState},
};
use tokio::time::Instant;

use crate::{
    client::Client,
    context::Context,
    input::{self, Scope},
    output,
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
    patience: Patience,
    #[command(flatten)]
    scope: Scope,
}

#[derive(Args)]
pub struct Patience {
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
        let body = input::text(request.body, request.body_file.as_deref())?.unwrap_or_default();
        let (client, scope, idempotency_key) =
            (context.client().await?, request.scope.resolve(context), context.key());
        let asked = client.call(v1::ControlMemberRequest {
            scope,
            idempotency_key,
            member: request.member,
            kind: kind.into(),
            body,
        });
        let control = request.patience.outcome(&client, asked.await?.control.unwrap_or_default()).await?;
        context.out.show(&control, describe)
    }
}

impl Patience {
    /// The control once it is applied, or as it is when time is up. One that ends in any other way is an error.
    pub async fn outcome(&self, client: &Client, mut control: v1::Control) -> Result<v1::Control> {
        let deadline = Instant::now() + Duration::from_secs(self.timeout.into());
        while control.state() == ControlState::Pending && Instant::now() < deadline {
            let wait_ms = (deadline - Instant::now()).as_millis().min(WAIT_MS.into()) as u32;
            let scope = Some(v1::Scope { team: control.team_id.clone(), ..Default::default() });
            control = client
                .call(v1::GetControlRequest { scope, control_id: control.id, wait_ms })
                .await?
                .control
                .unwrap_or_default();
        }
        let cause = || format!("{}: {}", describe(&control).trim_end_matches('.'), control.detail);
        match control.state() {
            ControlState::NotApplied => Err(Code::InvalidTransition
                .because(cause(), "See `harness team-run status`; mail always arrives.")),
            ControlState::RecoveryRequired => Err(Code::RecoveryRequired
                .because(cause(), "The Node's operator settles it with `harness session resolve`.")),
            _ => Ok(control),
        }
    }
}

pub fn describe(control: &v1::Control) -> String {
    let state = match control.state() {
        ControlState::Pending => "pending: its Node has not confirmed it yet".to_owned(),
        state => json::word("ControlState", state.as_str_name()),
    };
    format!(
        "The {} of {} is {state}.",
        json::word("ControlKind", control.kind().as_str_name()),
        control.member
    )
}

async fn logs(context: &Context, scope: Option<v1::Scope>, member: String, follow: bool) -> Result<()> {
    let (client, mut request) = (context.client().await?, v1::ReadLogRequest { scope, member, cursor: None });
    if !follow {
        return context.out.show(&client.call(request).await?, |log| inert(&log.text));
    }
    loop {
        let log = client.call(request.clone()).await?;
        let text = if context.out.json { output::json_line(&json::to_json(&log)?) } else { inert(&log.text) };
        if !log.text.is_empty() && !output::stream(text.trim_end_matches('\n')) {
            return Ok(());
        }
        request.cursor = Some(log.cursor);
    }
}
