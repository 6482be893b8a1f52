//! `harness work`: the board.

mod action;
mod author;
pub mod check;
mod checkout;
mod deciding;
mod lifecycle;
mod read;
mod review;

use clap::Subcommand;
use harness_proto::Result;

pub use self::{
    deciding::{landed, tell_of_revert},
    lifecycle::resolve_revision,
    read::settled,
};
use crate::context::Context;

#[derive(Subcommand)]
pub enum Command {
    #[command(flatten)]
    Author(Box<author::Command>),
    #[command(flatten)]
    Read(read::Command),
    #[command(flatten)]
    Action(action::Command),
    #[command(flatten)]
    Lifecycle(lifecycle::Command),
    #[command(flatten)]
    Review(review::Command),
    #[command(flatten)]
    Deciding(deciding::Command),
}

impl Command {
    pub async fn run(self, context: &Context) -> Result<()> {
        match self {
            Self::Author(command) => command.run(context).await,
            Self::Read(command) => command.run(context).await,
            Self::Action(command) => command.run(context).await,
            Self::Lifecycle(command) => command.run(context).await,
            Self::Review(command) => command.run(context).await,
            Self::Deciding(command) => command.run(context).await,
        }
    }
}
