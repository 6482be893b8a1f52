//! `harness session` and `harness attach`: the agents on a Node, as its operator governs them.

use clap::{ArgGroup, Args, Subcommand};
use futures::FutureExt;
use harness_proto::{
    Code, Error, Result,
    text::some_of,
    tls,
    v1::{self, daemon_service_client::DaemonServiceClient},
};
use tokio::signal::unix::{SignalKind, signal};

use super::control;
use crate::{client::Client, context::Context, output::render};

/// What belongs to the operator's terminal, and not to the daemon's environment.
const TERMINAL_VARIABLES: [&str; 4] = ["TERM", "COLORTERM", "TERM_PROGRAM", "LANG"];

#[derive(Subcommand)]
pub enum Command {
    /// List the sessions on the Nodes that you operate.
    List,
    /// End a session's processes, and give it no more turns. Refused while it has started Work.
    Stop {
        #[command(flatten)]
        which: Which,
        #[command(flatten)]
        confirmation: control::Confirmation,
    },
    /// Undo a stop.
    Start(Which),
    /// Make the next turn begin a fresh native session, for when the old one is lost or too long.
    Reset(Which),
    /// Say whether the prompt that a crash left in doubt reached the agent. `harness team-run logs` may show.
    #[command(group(ArgGroup::new("verdict").required(true)))]
    Resolve {
        #[command(flatten)]
        which: Which,
        /// It did.
        #[arg(long, group = "verdict")]
        applied: bool,
        /// It did not; what it carried is given again.
        #[arg(long, group = "verdict")]
        not_applied: bool,
    },
}

#[derive(Args)]
pub struct Which {
    /// The session's id, or its member's name [default for an agent: its own].
    #[arg(value_name = "ID")]
    session: Option<String>,
    /// The member's Team, if the name is not enough.
    #[arg(long)]
    team: Option<String>,
}

impl Command {
    pub async fn run(self, context: &Context) -> Result<()> {
        let (client, idempotency_key) = (context.client().await?, context.key());
        let id = async |which: Which| which.id(context, &client).await;
        let session = match self {
            Self::List => {
                let all = client.read_all(v1::ListSessionsRequest::default()).await?;
                return context.out.show(&all, |all| render::sessions(&all.sessions));
            }
            Self::Stop { which, confirmation } => {
                let session_id = id(which).await?;
                let stopped = client.call(v1::StopSessionRequest { idempotency_key, session_id }).await?;
                // An agent that stops itself is not there to hear how it went.
                if let Some(control) = stopped.control.filter(|_| !context.has_envelope()) {
                    context.out.hint(control::describe(&confirmation.outcome(&client, control).await?));
                }
                stopped.session
            }
            Self::Start(which) => {
                let session_id = id(which).await?;
                client.call(v1::StartSessionRequest { idempotency_key, session_id }).await?.session
            }
            Self::Reset(which) => {
                let session_id = id(which).await?;
                client.call(v1::ResetSessionRequest { idempotency_key, session_id }).await?.session
            }
            Self::Resolve { which, applied, .. } => {
                let session_id = id(which).await?;
                client
                    .call(v1::ResolveSessionRequest { idempotency_key, session_id, applied, turn_id: None })
                    .await?
                    .session
            }
        };
        context.out.show(&session.unwrap_or_default(), |it| render::sessions(std::slice::from_ref(it)))
    }
}

impl Which {
    async fn id(self, context: &Context, client: &Client) -> Result<String> {
        match &self.session {
            Some(id) if id.parse::<uuid::Uuid>().is_ok() => Ok(id.clone()),
            named if context.has_envelope() => Ok(named.clone().unwrap_or_default()),
            _ => Ok(self.find(client).await?.id),
        }
    }

    async fn find(self, client: &Client) -> Result<v1::Session> {
        let named = self.session.unwrap_or_default().to_lowercase();
        let mut found = client.read_all(v1::ListSessionsRequest::default()).await?.sessions;
        found.retain(|session| {
            let is_in_team =
                self.team.as_ref().is_none_or(|team| session.team.to_lowercase() == team.to_lowercase());
            is_in_team && (session.id == named || session.member.to_lowercase() == named)
        });
        if found.len() > 1 {
            let teams = some_of(found.iter().map(|session| &session.team), 20);
            return Err(Code::InvalidArgument
                .because(format!("several Teams have a member {named}: {teams}"), "Say which with --team."));
        }
        found.pop().ok_or_else(|| {
            let cause = format!("no Node that you operate has a session for {named:?}");
            Code::NotFound.because(cause, "Name one from `harness session list`.")
        })
    }

    /// Opens the provider's own interface on this terminal, and holds the session's turns until that exits.
    pub async fn attach(self, context: &Context) -> Result<()> {
        let (home, client) = (context.home()?, context.client().await?);
        let session = self.find(&client).await?;
        let (member, node) = (&session.member, &session.node);
        if context.own_node()?.as_ref() != Some(&session.node_id) {
            let cause = format!("{member} runs on Node {node}, and that is not this machine");
            return Err(Code::InvalidArgument.because(cause, "Log in to that machine, and run this there."));
        }
        if session.state() == v1::SessionState::InTurn {
            context.out.hint(format!(
                "Waiting for its turn to end. `harness team-run interrupt --member {member}` ends it."
            ));
        }
        let mut daemon = DaemonServiceClient::new(tls::local_channel(&home.node().control_socket()?));
        let request = home.node().control_request(v1::AttachRequest { session_id: session.id })?;
        let mut hold = daemon.attach(request).await?.into_inner();
        let opened =
            hold.message().await?.ok_or_else(|| Error::unavailable("this machine's daemon stopped"))?;
        let (program, arguments) =
            opened.command.split_first().ok_or_else(|| Error::internal("the daemon named no program"))?;

        context.out.hint(format!("You have {member}'s keyboard. Its turns wait until you exit."));
        // Ctrl-C is for the provider, which shares this terminal.
        let _interrupts = signal(SignalKind::interrupt()).map_err(Error::internal)?;
        let mut command = tokio::process::Command::new(program);
        command.args(arguments).current_dir(&opened.directory).env_clear().envs(&opened.environment);
        command
            .envs(std::env::vars_os().filter(|(name, _)| TERMINAL_VARIABLES.iter().any(|ours| name == ours)));
        let status = command.status().await;
        let status = status.map_err(|error| Error::internal(format!("cannot run {program}: {error}")))?;
        // The daemon has a last word only if it was the daemon that ended the session.
        if let Some(Err(reason)) = hold.message().now_or_never() {
            return Err(reason.into());
        }
        drop(hold);
        let object = serde_json::json!({ "member": member, "exit_status": status.code() });
        context.out.report(&object, format!("{member} has its session back."));
        Ok(())
    }
}
