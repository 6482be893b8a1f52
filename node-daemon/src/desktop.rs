//! Shows the notifications of this machine's operators, once one of them has asked for that here.

use std::{convert::Infallible, process::Stdio, time::Duration};

use harness_proto::{Result, text::inert, v1};
use tokio::{
    process::Command,
    time::{sleep, timeout},
};

use crate::{config::home::NodeHome, uplink::Uplink};

/// How late one can be. A machine whose desktop nobody has asked for makes no call.
const INTERVAL: Duration = Duration::from_secs(2);
const DEADLINE: Duration = Duration::from_secs(10);

pub async fn serve(home: &NodeHome, uplink: &Uplink) -> Infallible {
    let mut report = v1::TakeNotificationsRequest::default();
    loop {
        if report.shown_id.is_none() {
            sleep(INTERVAL).await;
        }
        if !home.desktop_flag().exists() {
            report = Default::default();
            continue;
        }
        // If the report is lost, that notification is shown again.
        if let Ok(v1::TakeNotificationsResponse { id: shown_id @ Some(_), text }) =
            uplink.call(std::mem::take(&mut report)).await
        {
            report = v1::TakeNotificationsRequest { shown_id, error: show(&inert(&text)).await.err() };
        }
    }
}

async fn show(text: &str) -> Result<(), String> {
    // The body of a freedesktop notification is markup, and `notify-send` reads backslash escapes in it.
    let markup = text.replace('\\', "\\\\").replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
    let script = "on run argv\ndisplay notification (item 1 of argv) with title \"Harness\"\nend run";
    let (program, arguments) = match cfg!(target_os = "macos") {
        true => ("osascript", ["-e", script, "--", text]),
        false => ("notify-send", ["--app-name=Harness", "--", "Harness", &markup]),
    };
    let mut command = Command::new(program);
    match timeout(DEADLINE, command.args(arguments).stdin(Stdio::null()).kill_on_drop(true).output()).await {
        Ok(Ok(output)) if output.status.success() => Ok(()),
        Ok(Ok(output)) => Err(format!("{program} failed: {}", String::from_utf8_lossy(&output.stderr))),
        Ok(Err(error)) => Err(format!("cannot run {program}: {error}")),
        Err(_) => Err(format!("{program} did not finish")),
    }
}
