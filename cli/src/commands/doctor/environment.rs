//! The doctor looks with the daemon's variables, so that it sees what a turn will see.

use std::{env, os::unix::process::CommandExt, process::Command};

use harness_proto::{Result, file};

use crate::{
    claude::SESSION_VARIABLE,
    env::program,
    home::Home,
    stack::{self, service, staleness},
};

/// Starts this command again with them, in place of this process. It returns if there is no daemon to ask.
pub async fn take_daemons(home: &Home) -> Result<()> {
    if service::holder(&home.daemon_pid()).is_none() {
        return Ok(());
    }
    let Some(daemon) = stack::offer(home).await.ok().filter(|it| !it.environment.is_empty()) else {
        return Ok(());
    };
    let differences = staleness::differences(home, &daemon)?.join("\n");
    // These say who is asking, and at what kind of terminal.
    let is_callers =
        |name: &str| name.starts_with("HARNESS_") || ["TERM", "NO_COLOR", SESSION_VARIABLE].contains(&name);
    let theirs = daemon.environment.into_iter().filter(|(name, _)| !is_callers(name));
    let own = staleness::own_variables().into_iter().filter(|(name, _)| is_callers(name));
    let mut again = Command::new(program()?);
    again.args(env::args_os().skip(1)).arg(format!("--shell-has={differences}"));
    again.env_clear().envs(theirs.chain(own)).env(crate::home::VARIABLE, &home.0);
    Err(file::at(&program()?)(again.exec()))
}
