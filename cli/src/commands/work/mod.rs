//! `harness work`: the board.

mod author;
mod lifecycle;
mod read;

use clap::Subcommand;
use harness_proto::Result;

use crate::context::Context;

#[derive(Subcommand)]
pub enum Command {
    #[command(flatten)]
    Author(author::Command),
    #[command(flatten)]
    Read(read::Command),
    #[command(flatten)]
    Lifecycle(lifecycle::Command),
}

impl Command {
    pub async fn run(self, context: &Context) -> Result<()> {
        match self {
            Self::Author(command) => command.run(context).await,
            Self::Read(command) => command.run(context).await,
            Self::Lifecycle(command) => command.run(context).await,
        }
    }
}
