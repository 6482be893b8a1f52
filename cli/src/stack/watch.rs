//! The watcher: it starts again whatever part of the stack has died.

use std::{fs, pin::pin, time::Duration};

use harness_node_daemon::{LEAST_FREE_BYTES, require_room};
use harness_proto::{Code, Result, file};
use nix::sys::wait::{WaitPidFlag, WaitStatus, waitpid};
use tokio::time::{sleep, timeout};

use super::{
    postgres::Cluster,
    service::{self, Started, Starter},
    start::{self, Stack},
};
use crate::{
    context::Context,
    env::{program, variable},
    home::{
        Home,
        stack::{self, Settings},
    },
    output,
};

const PERIOD_VARIABLE: &str = "HARNESS_RESTART_SECONDS";
const PERIOD: Duration = Duration::from_secs(2);
const ROUND: Duration = Duration::from_secs(15);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);

/// How often it looks. `None` if there is to be no watcher in the background.
fn period() -> Result<Option<Duration>> {
    let Some(text) = variable(PERIOD_VARIABLE) else { return Ok(Some(PERIOD)) };
    let seconds: u32 = text.parse().map_err(|_| {
        Code::InvalidArgument
            .because(format!("{PERIOD_VARIABLE} is {text:?}"), "Set it to a whole number of seconds.")
    })?;
    Ok((seconds > 0).then(|| Duration::from_secs(seconds.into())))
}

/// Starts one in the background, unless this home has one.
pub async fn start(home: &Home) -> Result<()> {
    if period()?.is_none() {
        return Ok(());
    }
    let mut command = start::harness(home, ["up", "--watch"], Starter::Command)?;
    let is_running = || service::holder(&home.watcher_pid()).is_some();
    let spawn = || match is_running() {
        true => Ok(None),
        false => Started::spawn("the watcher", &mut command, home.watcher_log()).map(Some),
    };
    let absent = || {
        Code::Unavailable.because("the watcher has not started", "Look at node/watcher.log in HARNESS_HOME.")
    };
    start::bring_up(spawn, async || is_running().then_some(()).ok_or_else(absent)).await
}

/// Watches until it is stopped. In the foreground it starts the stack first, and takes it down at the end.
pub async fn run(context: &Context, home: &Home, bring_up: impl Future<Output = Result<()>>) -> Result<()> {
    let (mut stop, in_background) = (pin!(service::stop_signal()?), service::detach("work-watcher"));
    let starter = if in_background { Starter::Command } else { Starter::Service };
    program()?;
    home.create()?;
    file::private_folder(&home.node().0)?;
    if !in_background {
        service::stop(&home.watcher_pid()).await?;
    }
    let _running = service::hold(&home.watcher_pid(), "this home's watcher").await?;
    let watching = async {
        if !in_background {
            bring_up.await?;
        }
        keep_up(context, home, starter).await
    };
    let signal = tokio::select! {
        outcome = watching => return outcome,
        signal = &mut stop => signal,
    };
    context.exit.set(signal.exit());
    if in_background { Ok(()) } else { super::stop_parts(home).await }
}

/// Returns only if the home has been removed.
async fn keep_up(context: &Context, home: &Home, starter: Starter) -> Result<()> {
    let period = period()?.unwrap_or(PERIOD);
    let mut pause = period;
    loop {
        sleep(pause).await;
        while waitpid(None, Some(WaitPidFlag::WNOHANG)).is_ok_and(|status| status != WaitStatus::StillAlive) {
        }
        if fs::metadata(home.watcher_pid()).is_err() {
            return Ok(());
        }
        // What it waits for may have died again, and the next round sees that.
        pause = match timeout(ROUND, revive(context, home, starter)).await.unwrap_or(Ok(())) {
            Ok(()) => period,
            Err(error) => {
                output::note(format!("{error}. {}", error.next_step));
                (pause * 2).min(LONGEST_PAUSE.max(period))
            }
        };
    }
}

async fn revive(context: &Context, home: &Home, starter: Starter) -> Result<()> {
    // An `up` or a `down` that is under way knows better. On a full disk, whatever was started would only die again.
    let Some(_alone) = stack::try_lock(home)? else { return Ok(()) };
    if require_room([&*home.0], LEAST_FREE_BYTES).is_err() {
        return Ok(());
    }
    if let Some(settings) = Settings::load(home)? {
        let has_database = settings.database_url.is_some() || Cluster::is_running(home);
        if !has_database || service::holder(&stack::server_pid(home)).is_none() {
            output::note("PostgreSQL or the control plane has ended, and is started again.");
            let stack = Stack { context, home, settings: &settings, starter };
            let (database, url) = stack.database().await?;
            stack.start_server(&url, &stack.space(database).await?).await?;
        }
    }
    // One that has been fenced or revoked leaves no such file.
    if home.daemon_pid().exists() && service::holder(&home.daemon_pid()).is_none() {
        output::note("The daemon has ended, and is started again.");
        start::start_daemon(home, starter).await?;
    }
    Ok(())
}
