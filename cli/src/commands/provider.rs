//! `harness provider`: the programs that may run agents on this machine.

use std::collections::BTreeMap;

use clap::Subcommand;
use harness_node_daemon::config::{Config, Kind, Provider};
use harness_proto::{Code, Name, Result, file, json::to_json, v1};
use serde_json::json;

use crate::{context::Context, output::table, stack};

#[derive(Subcommand)]
pub enum Command {
    /// Add a provider, or replace the one with this name. It takes effect at once.
    Add {
        /// What member SPECs will call it.
        name: String,
        /// The protocol that the command speaks: claude, or exec for any command.
        #[arg(long, value_parser = kind)]
        kind: Kind,
        /// A variable to set for it.
        #[arg(long, value_name = "K=V", value_parser = assignment)]
        env: Vec<(String, String)>,
        /// The command. It runs in the member's worktree, so give any files that it names by absolute path.
        #[arg(last = true, required = true)]
        command: Vec<String>,
    },
    /// List this machine's providers.
    List,
}

impl Command {
    pub async fn run(self, context: &Context) -> Result<()> {
        let home = context.home()?;
        match self {
            Self::Add { name, kind, env, mut command } => {
                let (name, env) = (Name::parse("provider name", &name)?, BTreeMap::from_iter(env));
                if let Some(program) = command.first_mut() {
                    *program = locate(program, env.get("PATH"))?;
                }
                home.create()?;
                Config::edit(&home.node(), |config| {
                    config.providers.retain(|known, _| !known.matches(&name));
                    config.providers.insert(name.clone(), Provider { kind, command, env });
                    Ok(())
                })?;
                let offer = stack::publish_offer(context, &home).await?;
                let added = offer
                    .providers
                    .into_iter()
                    .find(|provider| name.matches(&provider.name))
                    .unwrap_or_default();
                context
                    .out
                    .show(&added, |added| format!("Added the provider {} ({}).", added.name, added.kind))?;
                context
                    .out
                    .hint(format!("Next: use it in a member SPEC, as in `--member dev:developer:{name}`."));
            }
            Self::List => {
                let providers: Vec<v1::Provider> =
                    stack::offer(&home).await?.offer.unwrap_or_default().providers;
                let objects = providers.iter().map(to_json).collect::<Result<Vec<_>>>()?;
                let rows = providers.into_iter().map(|provider| [provider.name, provider.kind]);
                context.out.report(
                    &json!({ "providers": objects, "has_more": false }),
                    table(["PROVIDER", "KIND"], rows),
                );
            }
        }
        Ok(())
    }
}

/// Checks that the program exists. A relative path is made absolute, because it will be run from elsewhere.
fn locate(program: &str, path: Option<&String>) -> Result<String> {
    let here = std::env::current_dir().map_err(file::at(".".as_ref()))?;
    let search = path.map(Into::into).or_else(|| std::env::var_os("PATH"));
    let found = which::which_in(program, search, here).map_err(|_| {
        Code::NotFound.because(
            format!("there is no program {program:?} that can be run"),
            "Check its path and permissions.",
        )
    })?;
    Ok(if program.contains('/') { found.display().to_string() } else { program.to_owned() })
}

fn kind(text: &str) -> Result<Kind, String> {
    text.parse().map_err(|_| "the kinds that this Harness can run are claude and exec".to_owned())
}

fn assignment(text: &str) -> Result<(String, String), String> {
    let parts = text.split_once('=').filter(|(name, _)| !name.is_empty());
    parts
        .map(|(name, value)| (name.to_owned(), value.to_owned()))
        .ok_or_else(|| "write it as NAME=VALUE".to_owned())
}
