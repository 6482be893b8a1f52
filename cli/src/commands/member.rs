//! `harness member`: what an agent, or a person in a Team, does as a member.

use clap::Subcommand;
use harness_proto::{Result, v1};

use super::{inbox, message, work};
use crate::{context::Context, input::Scope};

#[derive(Subcommand)]
pub enum Command {
    /// Print your briefing, your Work and what is in your inbox.
    Brief(Scope),
    /// Read what is waiting for you in one Team.
    Inbox(inbox::InTeam),
    /// Claim, start, block, report on, submit and release Work.
    #[command(subcommand)]
    Work(Box<work::Command>),
    /// Send, answer and acknowledge mail.
    #[command(subcommand)]
    Message(Box<message::Command>),
    /// Say what you are waiting for. You get no continuation until something wakes you, and nobody is told.
    Wait {
        /// What you are waiting for, and what the delay costs.
        #[arg(long, value_name = "TEXT")]
        reason: String,
        /// A Request of your Team's. The wait then lasts until its response, whatever turns come between.
        #[arg(long, value_name = "ID")]
        request_id: Option<String>,
        #[command(flatten)]
        scope: Scope,
    },
}

impl Command {
    pub async fn run(self, context: &Context) -> Result<()> {
        match self {
            Self::Work(command) => command.run(context).await,
            Self::Message(command) => command.run(context).await,
            Self::Inbox(inbox) => inbox.run(context).await,
            Self::Brief(scope) => {
                let reply = context.read(v1::GetBriefRequest { scope: scope.resolve(context) }).await?;
                context.out.show(&reply, |reply| reply.brief.clone())
            }
            Self::Wait { reason, request_id, scope } => {
                let (scope, request_id) = (scope.resolve(context), request_id.unwrap_or_default());
                let request = v1::WaitRequest { scope, idempotency_key: context.key(), reason, request_id };
                let reply = context.call(request).await?;
                context.out.show(&reply, |_| {
                    "Your wait is on record. End your turn. Work, an answer, or mail from the Host or a person will wake you.".to_owned()
                })
            }
        }
    }
}
