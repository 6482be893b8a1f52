//! `harness demo`: a scripted Team makes a sample repository's tests pass, through the commands that a user types.
//! This file plays the Host; `demo/member.sh` plays the members.

mod folder;

use std::{
    io::{IsTerminal, stdin},
    pin::pin,
    time::Duration,
};

use clap::Args;
use harness_proto::{Error, Result, text::one_line};
use serde_json::{Value, json};
use tokio::{
    sync::oneshot,
    time::{sleep, timeout},
};

use self::folder::DemoFolder;
use crate::{
    commands::console,
    context::Context,
    output::{BOLD, DIM, Output},
    stack::service,
};

const DEADLINE: Duration = Duration::from_mins(5);

#[derive(Args)]
pub struct Demo {
    /// Keep the demo's folder, with its repository and its stopped stack.
    #[arg(long)]
    keep: bool,
}

impl Demo {
    pub async fn run(self, context: &Context) -> Result<()> {
        let mut stopped = pin!(service::termination()?);
        let demo = DemoFolder::build(context.out).await?;
        let outcome = tokio::select! {
            outcome = timeout(DEADLINE, run_steps(&demo, context.out)) => outcome.unwrap_or_else(|_| Err(Error::internal("the demo stalled"))),
            () = &mut stopped => Err(Error::internal("the demo was interrupted")),
        };
        if matches!(outcome, Ok((_, true))) {
            demo.say("\nThe console stays up for you to look around. Press Enter to finish.");
            tokio::select! {
                () = enter() => {}
                () = stopped => {}
            }
        }
        let folder = demo.tear_down(self.keep).await?;
        let (mut summary, _) = outcome?;
        let farewell = match &folder {
            Some(folder) => format!("The demo's repository and stopped stack are in {}.", folder.display()),
            None => "The demo's folder is gone, and your own Harness state was not touched.".to_owned(),
        };
        summary["folder"] = json!(folder);
        let text = format!("\n{farewell}\nFor a real Team: `harness up`, in your own repository.");
        context.out.report(&summary, text);
        Ok(())
    }
}

/// Returns what came of it, and whether somebody may be looking at the console.
async fn run_steps(demo: &DemoFolder, out: Output) -> Result<(Value, bool)> {
    demo.say(format!(
        "{BOLD}A scripted Team.{BOLD:#} No model is called: the members are a shell script, and this program is their Host.\n\
         The rest is real: PostgreSQL, mTLS, a daemon, git worktrees."
    ));
    demo.heading("The sample repository's tests fail");
    let (passed_before, log) = demo.test("main").await?;
    demo.say(&log);

    demo.heading("Start Harness, and give a Team its plan");
    demo.show(&["up"]).await?;
    let link = demo.json(&["console"]).await?["url"].as_str().unwrap_or_default().to_owned();
    demo.say(format!("\nWatch it in the Team Console: {BOLD}{link}{BOLD:#}\n"));
    let is_watched = console::open(out, &link) && stdin().is_terminal();
    let script = demo.path("member.sh");
    demo.show(&["provider", "add", "scripted", "--kind", "exec", "--", "sh", &script]).await?;
    let (slugs, plurals) = ("slugs:developer:scripted@slugify.sh", "plurals:developer:scripted@pluralize.sh");
    let objective = "Make the tests pass";
    demo.show(&["team-run", "create", "--objective", objective, "--member", slugs, "--member", plurals])
        .await?;
    demo.show(&["work", "import", "../plan.toml"]).await?;

    demo.heading("The members work; Harness checks each submitted commit, and lands those that pass");
    host(demo).await?;
    demo.show(&["team-run", "complete"]).await?;

    let run = demo.json(&["team-run", "status"]).await?;
    let branch = run["integration"]["branch"].as_str().unwrap_or_default();
    demo.heading(&format!("The tests, on {branch}"));
    let (passed, log) = demo.test(branch).await?;
    demo.say(&log);
    if !passed {
        return Err(Error::internal("the demo's tests do not pass"));
    }
    let works = demo.json(&["work", "list"]).await?;
    Ok((
        json!({ "run": run, "works": works["works"], "tests_passed_before": passed_before, "tests_passed_after": passed }),
        is_watched,
    ))
}

/// On a thread that nothing waits for, because a read of a terminal cannot be called off.
async fn enter() {
    let (pressed, heard) = oneshot::channel();
    std::thread::spawn(|| pressed.send(stdin().read_line(&mut String::new())));
    heard.await.ok();
}

/// Tells of the events, and accepts the Work that was not accepted in advance, until none is left.
async fn host(demo: &DemoFolder) -> Result<()> {
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    let mut cursor = json!(0);
    loop {
        let run = demo.json(&["team-run", "status"]).await?;
        let page = demo.json(&["team-run", "events", "--after-seq", &cursor.to_string()]).await?;
        cursor = page["cursor"].clone();
        for event in page["events"].as_array().into_iter().flatten() {
            let [kind, actor, handle, detail] =
                ["kind", "actor", "work", "detail"].map(|key| text(&event[key]));
            let detail = match &*kind {
                "turn_ended" if detail != "completed" => {
                    return Err(Error::internal(format!("{actor}'s turn {detail}")));
                }
                "work_held_up" => return Err(Error::internal(detail)),
                "work_returned" => detail.lines().find(|line| line.starts_with("FAIL")).unwrap_or(&detail),
                "work_started" | "work_ready" | "work_submitted" | "gate_judged" | "work_landed" => &detail,
                _ => continue,
            };
            let (seq, detail) = (event["seq"].to_string(), one_line(detail));
            demo.say(format!("{DIM}#{seq:<3}{DIM:#} {actor:<8} {kind:<15} {handle}  {detail}"));
        }
        for alert in run["alerts"].as_array().into_iter().flatten() {
            let [kind, work, what, detail] = ["kind", "work", "text", "detail"].map(|key| text(&alert[key]));
            match &*kind {
                "board_finished" => return Ok(()),
                "review" => {
                    demo.show(&["work", "diff", &work]).await?;
                    demo.show(&["work", "accept", &work]).await?;
                }
                _ => return Err(Error::internal(format!("{what} {detail}"))),
            }
        }
        sleep(Duration::from_millis(100)).await;
    }
}
