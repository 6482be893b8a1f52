//! `harness doctor`: everything that Harness needs on this machine, each with its fix.

mod ceilings;
mod environment;
mod project;

use std::{
    path::{Path, PathBuf},
    time::{Duration, SystemTime},
};

use clap::Args;
use harness_node_daemon::{LEAST_FREE_BYTES, check_sandbox, config::Config, require_room};
use harness_proto::{
    Code, Error, Result, file,
    login::Login,
    text::{inert, megabytes, one_line, span},
    v1, version,
};
use serde::Serialize;
use serde_json::json;

use super::provider;
use crate::{
    context::Context,
    home::Home,
    output::{DIM, table},
    stack::{self, service, staleness},
};

/// The first with `merge-tree --write-tree`.
const OLDEST_GIT: (u32, u32) = (2, 38);
/// Certificates allow for ten minutes. Well before that, times in status and in logs mislead.
const MOST_CLOCK_SKEW: Duration = Duration::from_mins(1);

#[derive(Args)]
pub struct Doctor {
    /// Also run the checks of this repository's harness.toml on its base; elsewhere, those of every project.
    #[arg(long)]
    checks: bool,
    /// It already runs with the daemon's variables. This is what the user's shell has besides, a line each.
    #[arg(long, hide = true)]
    shell_has: Option<String>,
}

#[derive(Serialize)]
struct Check {
    name: String,
    /// `ok`, `warning` or `failed`.
    status: &'static str,
    detail: String,
    fix: Option<String>,
    /// The end of what a project's check printed.
    log: String,
}

#[derive(Default)]
struct Checks(Vec<Check>);

impl Checks {
    fn require(&mut self, name: &str, outcome: Result<String>) {
        self.add(name, outcome, "failed");
    }

    /// For what some users do without.
    fn advise(&mut self, name: &str, outcome: Result<String>) {
        self.add(name, outcome, "warning");
    }

    fn add(&mut self, name: &str, outcome: Result<String>, otherwise: &'static str) {
        let (status, detail, fix) = match outcome {
            Ok(detail) => ("ok", detail, None),
            Err(error) => (otherwise, error.message, Some(error.next_step)),
        };
        self.0.push(Check { name: name.to_owned(), status, detail, fix, log: String::new() });
    }
}

impl Doctor {
    pub async fn run(self, context: &Context) -> Result<()> {
        let (home, mut checks) = (context.home()?, Checks::default());
        match self.shell_has.as_deref() {
            None => environment::take_daemons(&home).await?,
            Some("") => checks.require(
                "environment",
                Ok("the daemon's, which has all that this shell has for agents".to_owned()),
            ),
            Some(more) => checks.advise(
                "environment",
                Err(staleness::complaint(&Vec::from_iter(more.lines().map(str::to_owned)))),
            ),
        }
        checks.require("disk", disk(&home));
        if let Some(outcome) = stack::check_postgres(&home).transpose() {
            checks.require("postgresql", outcome);
        }
        checks.require("git", git().await);
        check_space(context, &home, &mut checks).await;
        check_node(&home, &mut checks).await;
        project::check_all(context, &home, self.checks, &mut checks).await;

        let Checks(checks) = checks;
        let failed = checks.iter().any(|check| check.status == "failed");
        let rows =
            checks.iter().map(|check| [check.name.clone(), check.status.to_owned(), check.detail.clone()]);
        let fixes = checks.iter().filter_map(|check| {
            let log: String = inert(&check.log).lines().map(|line| format!("\n  {line}")).collect();
            Some(format!("\n{DIM}{}:{DIM:#} {}{log}", check.name, one_line(check.fix.as_ref()?)))
        });
        let text = table(["CHECK", "STATUS", "FOUND"], rows) + &fixes.collect::<String>();
        context.out.report(&json!({ "ok": !failed, "checks": checks }), text);
        context.fail_if(failed);
        Ok(())
    }
}

fn disk(home: &Home) -> Result<String> {
    let projects =
        Config::load(&home.node()).unwrap_or_default().projects.into_values().map(|project| project.path);
    let places: Vec<PathBuf> =
        projects.chain([home.0.clone(), home.postgres(), home.node().builds()]).collect();
    require_room(places.iter().map(PathBuf::as_path), LEAST_FREE_BYTES)?;
    let (node, database) = (home.node(), home.postgres().canonicalize().unwrap_or_default());
    let parts = [
        ("worktrees", node.workspaces()),
        ("package caches", node.builds().join("caches")),
        ("agents' logs", node.logs()),
        ("the database", database),
    ];
    let sizes = parts.map(|(part, folder)| format!("{} for {part}", megabytes(file::size(&folder))));
    Ok(format!("there is room. In use: {}. `harness gc` frees worktrees", sizes.join(", ")))
}

async fn git() -> Result<String> {
    let fix = format!("Install git {}.{} or later, and put it on PATH.", OLDEST_GIT.0, OLDEST_GIT.1);
    let output = tokio::process::Command::new("git").arg("--version").output().await;
    let output = output.map_err(|error| Code::NotFound.because(format!("cannot run git: {error}"), &fix))?;
    let printed = one_line(&String::from_utf8_lossy(&output.stdout));
    let mut numbers = printed.split([' ', '.']).filter_map(|part| part.parse::<u32>().ok());
    match numbers.next().zip(numbers.next()) {
        Some(version) if version >= OLDEST_GIT => Ok(printed),
        _ => Err(Code::CapabilityUnsupported.because(format!("{printed:?} is too old"), fix)),
    }
}

/// The login, the control plane, and what only that knows.
async fn check_space(context: &Context, home: &Home, checks: &mut Checks) {
    let Some(login) = Login::load(&home.login()).transpose() else {
        let absent =
            Code::NotFound.because("this home has none", "Run `harness up`, or `harness login TOKEN`.");
        return checks.advise("login", Err(absent));
    };
    let asked = async {
        let client = context.client().await?;
        let me = client.read(v1::WhoAmIRequest {}).await?;
        Ok((client, me))
    };
    // First, because connecting renews a certificate that is due.
    let answer = asked.await;
    checks.require("login", certificate(&home.login()));
    let ((client, me), login) = match (answer, login) {
        (Ok(answer), Ok(login)) => (answer, login),
        (Err(error), _) | (_, Err(error)) => return checks.require("connection", Err(error)),
    };
    let found = format!("{} in the space {}, at {}", me.name, me.space, login.profile.address);
    checks.require("connection", Ok(found));
    checks.advise("version", same_version("the control plane", &me.version, "Upgrade this Harness."));
    let now = me.now.and_then(|now| now.try_into().ok()).unwrap_or_else(SystemTime::now);
    checks.require("clock", clock(now));
    ceilings::check(&client, &me.name, checks).await;
    let sessions = client.read_all(v1::ListSessionsRequest::default()).await.unwrap_or_default().sessions;
    for stuck in sessions.iter().filter(|session| session.state() == v1::SessionState::RecoveryRequired) {
        let cause =
            format!("a crash has left the last prompt of {} in Team {} in doubt", stuck.member, stuck.team);
        let fix = format!("Run `harness session resolve {} --applied`, or `--not-applied`.", stuck.id);
        checks.require("session", Err(Code::RecoveryRequired.because(cause, fix)));
    }
}

fn certificate(folder: &Path) -> Result<String> {
    let damaged = |error: Error| Error {
        next_step: "Get a new invitation, and spend it with --replace.".to_owned(),
        ..error
    };
    let login = Login::load(folder).map_err(damaged)?.ok_or_else(|| Error::internal("it has gone"))?;
    let (begins, ends) = login.validity().map_err(damaged)?;
    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs() as i64;
    if now < begins {
        let cause = "its certificate is not valid yet";
        return Err(Code::NotAuthorized.because(cause, "Set this machine's clock."));
    }
    let name = login.profile.name;
    Ok(match u64::try_from(ends - now) {
        Ok(left) => format!("{name}, with a certificate for {} more", span(Duration::from_secs(left))),
        Err(_) => format!("{name}, whose certificate will be renewed at the next connection"),
    })
}

fn same_version(part: &str, theirs: &str, fix: &str) -> Result<String> {
    if theirs == version::OWN {
        return Ok(format!("{theirs}, as is {part}"));
    }
    Err(Code::CapabilityUnsupported.because(format!("this is {}, and {part} is {theirs}", version::OWN), fix))
}

fn clock(theirs: SystemTime) -> Result<String> {
    let skew = theirs.elapsed().unwrap_or_else(|ahead| ahead.duration());
    if skew <= MOST_CLOCK_SKEW {
        return Ok(format!("within {} of the database's", span(skew + Duration::from_secs(1))));
    }
    let cause = format!("it is {} off the database's", span(skew));
    Err(Code::InvalidArgument.because(cause, "Turn on time synchronisation, on both machines."))
}

async fn check_node(home: &Home, checks: &mut Checks) {
    if let Err(error) = Config::load(&home.node()) {
        return checks.require("configuration", Err(error));
    }
    if home.node().login().exists() {
        checks.require("node", certificate(&home.node().login()));
        let answer = stack::offer(home).await;
        checks.require("daemon", daemon(home, answer.clone()));
        if let Some(running) = answer.ok().filter(|it| !it.version.is_empty()) {
            checks.advise("daemon version", same_version("the daemon", &running.version, "Restart it."));
        }
    }
    let confines = |name| format!("{name} has refused a write and a read, so it confines members");
    checks.advise("sandbox", check_sandbox().map(confines));

    let providers = provider::survey(home).await.unwrap_or_default();
    if providers.is_empty() {
        let fix = "Install Claude Code, Codex, Kimi, Gemini CLI or OpenCode, or run `harness provider add`.";
        checks.advise("providers", Err(Code::NotFound.because("there are none", fix)));
    }
    for (provider, version) in providers {
        let found = version.map(|version| format!("{} {}", provider.kind, version.unwrap_or_default()));
        checks.require(&format!("provider {}", provider.name), found);
    }
}

fn daemon(home: &Home, answer: Result<v1::RefreshResponse>) -> Result<String> {
    let pid = service::holder(&home.daemon_pid()).ok_or_else(|| {
        Code::Unavailable.because("it is not running", "Run `harness up`, or `harness node run`.")
    })?;
    match answer?.published {
        true => Ok(format!("connected, as process {pid}")),
        false => Err(Code::Unavailable.because(
            "it is not connected to the control plane",
            "Its log says why: node/daemon.log in HARNESS_HOME.",
        )),
    }
}
