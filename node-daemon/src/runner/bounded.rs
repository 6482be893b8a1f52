//! One command, run for a bounded time and with a bounded log.

use std::{
    collections::VecDeque,
    ffi::OsString,
    io::{self, Write},
    path::Path,
    process::Stdio,
    time::Duration,
};

use harness_proto::{Error, Result, file, limits::LOG_END_BYTES, text::span};
use tokio::{
    io::AsyncReadExt,
    net::unix::pipe::Receiver,
    process::{Child, Command},
    time::{Instant, timeout},
};

use super::listing::Listing;
use crate::exec::{
    launcher::Launcher,
    process::{MARK_VARIABLE, Mark},
};

/// For the last of the output, once every process that could write any is gone.
const DRAIN: Duration = Duration::from_secs(1);

pub struct Finished {
    pub succeeded: bool,
    /// Such as "exited with status 1 after 3 s".
    pub how: String,
    pub log: String,
    pub listing: Listing,
}

/// It returns once all that the command started is gone. If it is dropped, that is ended soon after.
pub async fn run(
    launcher: &Launcher,
    words: Vec<OsString>,
    folder: &Path,
    mark: Mark,
    limit: Duration,
    echo: bool,
) -> Result<Finished> {
    let mut launcher = launcher.clone();
    launcher.set("CI", "true");
    launcher.set("NO_COLOR", "1");
    Listing::ask_for(&mut launcher.environment);
    launcher.set(MARK_VARIABLE, &mark.value);
    let command = launcher.command(words, folder)?;
    let mut guard = EndOnDrop(Some(mark.clone()));

    // One pipe for both outputs keeps their order.
    let start = |mut command: Command| -> io::Result<(Child, Receiver)> {
        let (reader, writer) = io::pipe()?;
        command.stdin(Stdio::null()).stdout(writer.try_clone()?).stderr(writer);
        Ok((command.spawn()?, Receiver::from_owned_fd(reader.into())?))
    };
    let (mut child, mut output) = start(command).map_err(file::at(&launcher.reaper))?;
    let (began, mut log) = (Instant::now(), BoundedLog { echo, ..BoundedLog::default() });
    let status = timeout(limit, async {
        tokio::select! {
            status = child.wait() => status,
            () = log.read(&mut output) => child.wait().await,
        }
    });
    let status = status.await.ok().transpose().map_err(Error::internal)?;
    let took = span(began.elapsed());
    mark.end_processes().await;
    guard.0 = None;
    timeout(DRAIN, log.read(&mut output)).await.ok();

    let how = match status.map(|status| status.code()) {
        Some(Some(code)) => format!("exited with status {code} after {took}"),
        Some(None) => format!("was killed after {took}"),
        None => format!("was stopped at its timeout of {}", span(limit)),
    };
    let (succeeded, listing) =
        (status.is_some_and(|status| status.success()), std::mem::take(&mut log.listing));
    let mut log = Listing::trim(&log.text());
    if let Some(advice) = launcher.explain(&log).filter(|_| !succeeded) {
        log += &format!("\n{advice}\n");
    }
    Ok(Finished { succeeded, how, log, listing })
}

struct EndOnDrop(Option<Mark>);

impl Drop for EndOnDrop {
    fn drop(&mut self) {
        if let (Some(mark), Ok(runtime)) = (self.0.take(), tokio::runtime::Handle::try_current()) {
            runtime.spawn(mark.end_processes());
        }
    }
}

/// The start and the end of an output.
#[derive(Default)]
struct BoundedLog {
    first: Vec<u8>,
    last: VecDeque<u8>,
    dropped: usize,
    echo: bool,
    /// Of all of it.
    listing: Listing,
}

impl BoundedLog {
    /// Until the output is closed. Safe to cancel.
    async fn read(&mut self, output: &mut Receiver) {
        let mut buffer = vec![0; 64 << 10];
        while let Ok(length @ 1..) = output.read(&mut buffer).await {
            if self.echo {
                io::stderr().write_all(&buffer[..length]).ok();
            }
            self.listing.read(&buffer[..length]);
            let (first, rest) = buffer[..length].split_at(length.min(LOG_END_BYTES - self.first.len()));
            self.first.extend(first);
            self.last.extend(rest);
            let excess = self.last.len().saturating_sub(LOG_END_BYTES);
            self.last.drain(..excess);
            self.dropped += excess;
        }
    }

    fn text(mut self) -> String {
        if self.dropped > 0 {
            self.first.extend(format!("\n[{} bytes are left out here]\n", self.dropped).bytes());
        }
        self.first.extend(self.last);
        String::from_utf8_lossy(&self.first).into_owned()
    }
}
