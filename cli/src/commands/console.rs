//! `harness console`.

use std::io::{IsTerminal, stdout};

use clap::Args;
use harness_proto::{Result, v1};

use crate::{context::Context, output::Output};

#[derive(Args)]
pub struct Open {
    /// Only print the link.
    #[arg(long)]
    no_open: bool,
    /// Print a bearer token for the JSON views instead. It lasts seven days.
    #[arg(long)]
    token: bool,
}

impl Open {
    pub async fn run(self, context: &Context) -> Result<()> {
        let link = context.read(v1::CreateConsoleLinkRequest { token: self.token }).await?;
        context.out.show(&link, |link| link.token.clone().unwrap_or_else(|| link.url.clone()))?;
        if !self.token {
            context.out.hint("It logs one browser in, within five minutes.");
            if !self.no_open {
                open(context.out, &link.url);
            }
        }
        Ok(())
    }
}

/// Whether somebody is there to see it. If no browser opens, they have the link.
pub fn open(out: Output, url: &str) -> bool {
    let is_watched = stdout().is_terminal() && !out.json;
    if is_watched {
        open::that_detached(url).ok();
    }
    is_watched
}
