//! `harness notify`: how a person hears of what needs them.

use std::path::Path;

use clap::Subcommand;
use harness_proto::{Code, Result, file, limits, v1};

use crate::{context::Context, input, output::render};

#[derive(Subcommand)]
pub enum Command {
    /// Be told of authorizations, questions, reviews and alerts.
    Add {
        /// `desktop` for this machine's; or a webhook that takes what Slack's does, or `-` to read its URL from
        /// standard input.
        #[arg(value_name = "desktop|URL")]
        target: String,
    },
    /// List your notifiers, and what has not got through to each.
    List,
    /// Remove one, with what it has yet to send.
    Remove {
        /// Its id or URL, or `desktop`.
        notifier: String,
    },
    /// Try again, now, whatever has not got through.
    Retry,
    /// Send a test to each.
    Test,
}

impl Command {
    pub async fn run(self, context: &Context) -> Result<()> {
        let (client, idempotency_key) = (context.client().await?, context.key());
        let notifiers = match self {
            Self::Add { target } => return add(context, target).await,
            Self::List => client.read(v1::ListNotifiersRequest {}).await?.notifiers,
            Self::Remove { notifier } => {
                client.call(v1::RemoveNotifierRequest { idempotency_key, notifier }).await?.notifiers
            }
            Self::Retry | Self::Test => {
                let test = matches!(self, Self::Test);
                let notifiers =
                    client.call(v1::ResendNotificationsRequest { idempotency_key, test }).await?.notifiers;
                context.out.hint("`harness notify list` shows whether it gets through.");
                notifiers
            }
        };
        context.out.show(&v1::ListNotifiersResponse { notifiers }, |all| render::notifiers(&all.notifiers))
    }
}

async fn add(context: &Context, target: String) -> Result<()> {
    let mut request = v1::AddNotifierRequest { idempotency_key: context.key(), ..Default::default() };
    match &*target.to_lowercase() {
        "desktop" => {
            request.node = context.own_node()?.ok_or_else(|| {
                Code::NotFound.because(
                    "it is a machine's daemon that shows notifications, and this machine is not a Node",
                    "Make it one with `harness node invite` and `harness node join`, or add a webhook.",
                )
            })?;
            file::replace(&context.home()?.node().desktop_flag(), "")?;
        }
        "-" => request.url = input::read(Path::new("-"), limits::ENTRY_BYTES)?.trim().to_owned(),
        _ => request.url = target,
    }
    let added = context.call(request).await?.notifier.unwrap_or_default();
    context.out.show(&added, |added| render::notifiers(std::slice::from_ref(added)))?;
    context.out.hint("Next: `harness notify test`.");
    Ok(())
}
