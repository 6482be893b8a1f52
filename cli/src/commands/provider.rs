//! `harness provider`: the programs that may run agents on this machine.

use std::collections::BTreeMap;

use clap::Subcommand;
use harness_node_daemon::{
    config::{Config, Kind, Price, Provider},
    provider_version,
};
use harness_proto::{Code, Name, Result, file, json::ToJson, text::clip, v1};
use serde::Deserialize;
use serde_json::json;

use super::{grants, project};
use crate::{context::Context, home::Home, output::table, stack};

#[derive(Subcommand)]
pub enum Command {
    /// Add a provider, or replace the one with this name. It takes effect at once.
    Add {
        /// What member SPECs will call it.
        name: String,
        /// The protocol that the command speaks: claude, codex, acp, or exec for any command.
        #[arg(long, value_parser = kind)]
        kind: Kind,
        /// A variable to set for it.
        #[arg(long, value_name = "K=V", value_parser = assignment)]
        env: Vec<(String, String)>,
        /// The command. It runs in the member's worktree, so give any files that it names by absolute path.
        #[arg(last = true, required = true)]
        command: Vec<String>,
        #[command(flatten)]
        grants: grants::Flags,
    },
    /// List this machine's providers, with their versions and what each can do.
    List,
    /// Remove a provider that was added.
    Remove { name: String },
    /// Say what a model costs, for a provider that reports only tokens.
    Price {
        /// A model, or a provider for whatever model it uses.
        model: String,
        /// Dollars for a million input tokens.
        #[arg(long, value_name = "USD")]
        input: f64,
        /// The same, for cached input [default: as other input].
        #[arg(long, value_name = "USD")]
        cached_input: Option<f64>,
        /// The same, for output.
        #[arg(long, value_name = "USD")]
        output: f64,
    },
}

impl Command {
    pub async fn run(self, context: &Context) -> Result<()> {
        let (home, out) = (context.home()?, context.out);
        match self {
            Self::Add { name, kind, env, grants, mut command } => {
                let grants = grants.added_to(Default::default())?;
                let (name, env) = (Name::parse("provider name", &name)?, BTreeMap::from_iter(env));
                if let Some(program) = command.first_mut() {
                    *program = locate(program, env.get("PATH"))?;
                }
                let offer = stack::configure_node(context, |config| {
                    config.providers.retain(|known, _| !known.matches(&name));
                    config.providers.insert(name.clone(), Provider::new(kind, command, env, grants));
                    Ok(())
                });
                let added = offer.await?.providers.into_iter().find(|provider| name.matches(&provider.name));
                let added = added.unwrap_or_default();
                out.show(&added, |added| format!("Added the provider {} ({}).", added.name, added.kind))?;
                out.hint(format!("Next: use it in a member SPEC, as in `--member dev:developer:{name}`."));
            }
            Self::Price { model, input, cached_input, output } => {
                let price = Price { input, cached_input, output }.check(&model)?;
                let set_price = |config: &mut Config| {
                    config.prices.insert(model.clone(), price);
                    Ok(())
                };
                stack::configure_node(context, set_price).await?;
                let object = json!({ "model": model, "price": price });
                out.report(&object, "The price counts from the next turn on.");
            }
            Self::List => list(context, &home).await?,
            Self::Remove { name } => remove(context, &home, &name).await?,
        }
        Ok(())
    }
}

async fn remove(context: &Context, home: &Home, named: &str) -> Result<()> {
    let name =
        Config::load(&home.node())?.providers.into_keys().find(|name| name.matches(named)).ok_or_else(
            || {
                Code::NotFound.because(
                    format!("no provider {:?} has been added to this machine", clip(named, 200)),
                    "See `harness provider list`. One that is found on PATH goes when its program does.",
                )
            },
        )?;
    let is_on_it = |member: &v1::Membership| {
        let fallbacks = member.fallbacks.iter().filter_map(|fallback| fallback.split(':').next());
        fallbacks.chain([member.provider()]).any(|provider| name.matches(provider))
    };
    project::require_unused(context, &format!("the provider {name}"), |team, node| {
        team.members
            .iter()
            .any(|member| is_on_it(member) && member.node.as_ref().unwrap_or(&team.node) == node)
    })
    .await?;
    let forget = |config: &mut Config| {
        config.providers.retain(|other, _| *other != name);
        Ok(())
    };
    stack::configure_node(context, forget).await?;
    context.out.report(&json!({ "removed": name }), format!("Removed the provider {name}."));
    Ok(())
}

/// Each provider that this machine offers, and its version or what is wrong with it.
pub async fn survey(home: &Home) -> Result<Vec<(v1::Provider, Result<Option<String>>)>> {
    let offered = stack::offer(home).await?.offer.unwrap_or_default().providers;
    let known = Config::load(&home.node())?.available();
    let ask = async |offered: v1::Provider| {
        // The daemon may have found it on a PATH that is not this process's.
        let version = match known.iter().find(|(name, _)| name.matches(&offered.name)) {
            Some((_, provider)) => provider_version(provider).await,
            None => Ok(None),
        };
        (offered, version)
    };
    Ok(futures::future::join_all(offered.into_iter().map(ask)).await)
}

async fn list(context: &Context, home: &Home) -> Result<()> {
    let (mut objects, mut rows) = (Vec::new(), Vec::new());
    for (provider, version) in survey(home).await? {
        let mut object = provider.to_json();
        object["version"] = json!(version.as_ref().ok());
        object["error"] = json!(version.as_ref().err().map(|error| &error.message));
        let words = |key: &str| Vec::<String>::deserialize(&object[key]).unwrap_or_default().join(", ");
        let version = version.map_or_else(|_| "does not run".to_owned(), Option::unwrap_or_default);
        rows.push([provider.name, provider.kind, version, words("capabilities"), words("permissions")]);
        objects.push(object);
    }
    let text = table(["PROVIDER", "KIND", "VERSION", "CAPABILITIES", "CEILINGS"], rows);
    context.out.report(&json!({ "providers": objects, "has_more": false }), text);
    Ok(())
}

/// Checks that the program exists. A relative path is made absolute, because it will be run from elsewhere.
fn locate(program: &str, path: Option<&String>) -> Result<String> {
    let here = std::env::current_dir().map_err(file::at(".".as_ref()))?;
    let search = path.map(Into::into).or_else(|| std::env::var_os("PATH"));
    let found = which::which_in(program, search, here).map_err(|_| {
        let cause = format!("there is no program {program:?} that can be run");
        Code::NotFound.because(cause, "Check its path and permissions.")
    })?;
    Ok(if program.contains('/') { found.display().to_string() } else { program.to_owned() })
}

fn kind(text: &str) -> Result<Kind, String> {
    text.parse().map_err(|_| "the kinds that this Harness can run are claude, codex, acp and exec".to_owned())
}

fn assignment(text: &str) -> Result<(String, String), String> {
    let (name, value) =
        text.split_once('=').filter(|(name, _)| !name.is_empty()).ok_or("write it as NAME=VALUE")?;
    Ok((name.to_owned(), value.to_owned()))
}
