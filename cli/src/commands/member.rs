//! `harness member`: what an agent, or a person in a Team, does as a member.

use clap::Subcommand;
use harness_proto::{Result, v1};

use super::work;
use crate::{context::Context, input::Scope, output::render};

#[derive(Subcommand)]
pub enum Command {
    /// Print your briefing and your current Work.
    Brief(Scope),
    /// Read what is waiting for you.
    Inbox {
        /// Add recent history.
        #[arg(long)]
        all: bool,
        #[command(flatten)]
        scope: Scope,
    },
    /// Claim, start, block, report on, submit and release Work.
    #[command(subcommand)]
    Work(Box<work::Command>),
}

impl Command {
    pub async fn run(self, context: &Context) -> Result<()> {
        match self {
            Self::Work(command) => command.run(context).await,
            Self::Brief(scope) => {
                let reply = context
                    .client()
                    .await?
                    .read(v1::GetBriefRequest { scope: scope.resolve(context) })
                    .await?;
                context.out.show(&reply, |reply| reply.brief.clone())
            }
            Self::Inbox { all, scope } => {
                let inbox = context
                    .client()
                    .await?
                    .read(v1::ReadInboxRequest { scope: scope.resolve(context), all })
                    .await?;
                context.out.show(&inbox, render::inbox)?;
                if inbox.has_more {
                    context.out.hint("More is waiting; read the inbox again.");
                }
                Ok(())
            }
        }
    }
}
