//! `harness hook`: installing the Stop hook, and saying whom it speaks for.

use std::path::{self, PathBuf};

use clap::{Args, Subcommand, ValueEnum};
use harness_proto::{Result, file};
use serde_json::{Value, json};

use super::{settings, wake};
use crate::{
    context::{Context, Identity, SessionIdentity},
    home::{self, Home},
};

#[derive(Subcommand)]
pub enum Command {
    /// Add the hook to Claude Code's settings. Everything else in them stays, and a second run changes nothing.
    Install(Hook),
    /// Take it out again.
    Uninstall(Hook),
    /// What Claude Code runs.
    #[command(hide = true)]
    Run { kind: Kind },
}

#[derive(Args)]
pub struct Hook {
    pub kind: Kind,
    /// The settings file [default: settings.json in ~/.claude, or in CLAUDE_CONFIG_DIR].
    #[arg(long, value_name = "FILE")]
    pub settings: Option<PathBuf>,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Kind {
    /// For a session that hosts Teams on your login.
    LeadWake,
    /// For a session that has joined a Team with a ticket.
    MemberWake,
}

impl Kind {
    pub(super) fn name(self) -> &'static str {
        if self == Self::LeadWake { "lead-wake" } else { "member-wake" }
    }

    /// Who a session that has no identity of its own is taken for. Only installing from a terminal fills it.
    pub(super) fn fallback_session(self, home: &Home) -> Result<SessionIdentity> {
        SessionIdentity::of(home.clone(), Some(self.name()))
    }
}

impl Command {
    pub async fn run(self, context: &Context) -> Result<()> {
        match self {
            Self::Run { kind } => wake::run(context, kind).await,
            Self::Install(hook) => {
                let (done, name) = (hook.install(context)?, hook.kind.name());
                let verb = if done["changed"] == true { "is now" } else { "was already" };
                let [path, speaks] = ["settings", "speaks"].map(|key| done[key].as_str().unwrap_or_default());
                context.out.report(&done, format!("The {name} hook {verb} in {path}.\n{speaks}"));
                context.out.hint(format!("`harness hook uninstall {name}` undoes this."));
            }
            Self::Uninstall(hook) => {
                let done = hook.uninstall(context)?;
                let verb = if done["changed"] == true { "is no longer" } else { "was not" };
                let path = done["settings"].as_str().unwrap_or_default();
                context.out.report(&done, format!("The {} hook {verb} in {path}.", hook.kind.name()));
            }
        }
        Ok(())
    }
}

impl Hook {
    pub fn uninstall(&self, context: &Context) -> Result<Value> {
        let home = context.home()?;
        let (path, changed) = self.set(&home, None)?;
        self.kind.fallback_session(&home)?.change(|state| *state = Default::default())?;
        Ok(json!({"hook": self.kind.name(), "settings": path, "changed": changed}))
    }

    /// The settings name only the home. Whom the hook speaks for is in the sessions' files there.
    pub fn install(&self, context: &Context) -> Result<Value> {
        let (home, mut session, name) = (context.home()?, context.session()?, self.kind.name());
        let identity = match (self.kind, context.identity()?, &session.stored()[..]) {
            (Kind::LeadWake, ..) => Some(Identity::Person),
            (_, Some(member @ Identity::Member(_)), _) => Some(member),
            (.., [only]) if !session.is_agent() => Some(only.clone()),
            _ => None,
        };
        let login = identity.as_ref().map(|identity| identity.login(&home)).transpose()?;
        let (path, changed) = self.set(&home, Some(&home.command_line(&["hook", "run", name])?))?;

        let lead = self.kind == Kind::LeadWake;
        let mut speaks =
            format!("It speaks in each session that has {} a Team", if lead { "hosted" } else { "joined" });
        match (identity, login) {
            (Some(Identity::Person), _) if session.is_agent() => session.host(None)?,
            (Some(identity), Some(login)) if !session.is_agent() => {
                self.kind.fallback_session(&home)?.change(|state| {
                    (state.hosting, state.members) =
                        (lead, Vec::from_iter(identity.token().map(str::to_owned)));
                })?;
                speaks += &format!(", and for {} in any other", login.profile.name);
            }
            _ => {}
        }
        Ok(json!({"hook": name, "settings": path, "changed": changed, "speaks": speaks + "."}))
    }

    /// There is one of each kind for each home, wherever the binary was when it was installed.
    fn set(&self, home: &Home, command: Option<&str>) -> Result<(PathBuf, bool)> {
        let path =
            self.settings.clone().map_or_else(|| super::folder().map(|it| it.join("settings.json")), Ok)?;
        let path = path::absolute(&path).map_err(file::at(&path))?;
        let own = format!("{}={}", home::VARIABLE, home.0.display());
        let is_ours = |line: &str| {
            shlex::split(line).is_some_and(|words| {
                words.first() == Some(&own)
                    && words.get(2..).is_some_and(|rest| rest == ["hook", "run", self.kind.name()])
            })
        };
        let changed = settings::set_stop_hook(&path, command, is_ours)?;
        Ok((path, changed))
    }
}
