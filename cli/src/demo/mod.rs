//! `harness demo`: an evening, a night and a morning in a sample repository, through the commands that a user types.
//! This file plays the user; `demo/member.sh` plays the agents.

mod folder;

use std::{
    io::{IsTerminal, stdin},
    pin::pin,
    time::Duration,
};

use anstyle::Style;
use clap::Args;
use harness_proto::{Error, Result, report_form, text::one_line};
use serde_json::{Value, json};
use tokio::{
    sync::oneshot,
    time::{sleep, timeout},
};

use self::folder::DemoFolder;
use crate::{
    commands::console,
    context::Context,
    output::{ALARM, BOLD, DIM, Output},
    stack::service,
};

const DEADLINE: Duration = Duration::from_mins(5);
const PAUSE: Duration = Duration::from_millis(100);
const NIGHT: &str = "run --plan ../backlog.md --member dev:developer:scripted --agents 3 --unattended";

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
        let text = format!("\n{farewell}\nFor a real Team: `harness run`, in your own repository.");
        context.out.report(&summary, text);
        Ok(())
    }
}

/// Returns what came of it, and whether somebody may be looking at the console.
async fn run_steps(demo: &DemoFolder, out: Output) -> Result<(Value, bool)> {
    demo.say(format!(
        "{BOLD}A scripted night.{BOLD:#} No model is called: the agents are a shell script.\n\
         The rest is real: PostgreSQL, mTLS, a daemon, git worktrees."
    ));
    demo.heading("In the evening, hand over a backlog");
    demo.show("up").await?;
    let link = demo.json(&["console"]).await?["url"].as_str().unwrap_or_default().to_owned();
    demo.say(format!("\nWatch it in the Team Console: {BOLD}{link}{BOLD:#}\n"));
    let is_watched = console::open(out, &link) && stdin().is_terminal();
    demo.json(&["provider", "add", "scripted", "--kind", "exec", "--", "sh", &demo.path("member.sh")])
        .await?;
    demo.shell("cat ../backlog.md").await?;
    demo.prompt(&format!("harness {NIGHT}"));

    demo.heading("In the night, Harness checks each submission itself, and lands those that pass");
    let night = Vec::from_iter(NIGHT.split(' '));
    let (run, ()) = tokio::try_join!(demo.json(&night), narrate(demo))?;
    let report = loop {
        let report = demo.json(&["report"]).await?["teams"][0].take();
        if items(&report["works"]).all(|work| work["new_tests_untried"] == false) {
            break report;
        }
        sleep(PAUSE).await;
    };

    demo.heading("In the morning, read one page");
    demo.show("report").await?;
    demo.heading("Leave out what you dislike, and take the rest");
    demo.show("take night --without W3").await?;
    demo.shell("git switch -q night && git log --stat --format=%n%s main..").await?;
    demo.shell("sh test.sh").await?;
    let works = demo.json(&["work", "list"]).await?["works"].take();
    Ok((json!({ "run": run, "report": report, "works": works }), is_watched))
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

/// On a thread that nothing waits for, because a read of a terminal cannot be called off.
async fn enter() {
    let (pressed, heard) = oneshot::channel();
    std::thread::spawn(|| pressed.send(stdin().read_line(&mut String::new())));
    heard.await.ok();
}

/// Tells of the run's events, from when there is one until it is over.
async fn narrate(demo: &DemoFolder) -> Result<()> {
    while items(&demo.json(&["team", "list"]).await?["teams"]).next().is_none() {
        sleep(PAUSE).await;
    }
    let mut cursor = json!(0);
    loop {
        let page = demo.json(&["team-run", "events", "--after-seq", &cursor.to_string()]).await?;
        cursor = page["cursor"].clone();
        for event in items(&page["events"]) {
            let [kind, actor, handle, detail] =
                ["kind", "actor", "work", "detail"].map(|key| event[key].as_str().unwrap_or_default());
            let (style, words) = match kind {
                "run_completed" => return Ok(()),
                "turn_ended" if detail != "completed" => {
                    return Err(Error::internal(format!("{actor}'s turn {detail}")));
                }
                "work_held_up" => return Err(Error::internal(detail)),
                "work_submitted" => (Style::new(), format!("submits: {}", report_form::summary(detail))),
                "work_returned" => {
                    (ALARM, format!("sends it back: {}", detail.lines().next().unwrap_or_default()))
                }
                "work_landed" => (Style::new(), "lands it".to_owned()),
                _ => continue,
            };
            demo.say(format!("  {handle}  {DIM}{actor:<7}{DIM:#} {style}{}{style:#}", one_line(&words)));
        }
        sleep(PAUSE).await;
    }
}
