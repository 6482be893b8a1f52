//! `harness demo`: a scripted Team makes a sample repository's tests pass, through the commands that a user types.
//! This file plays the Host; `demo/member.sh` plays the members.

mod stage;

use std::time::Duration;

use clap::Args;
use harness_proto::{Error, Result, text::one_line};
use serde_json::{Value, json};
use tokio::time::{sleep, timeout};

use self::stage::Stage;
use crate::{
    context::Context,
    output::{BOLD, DIM},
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
        let stopped = service::termination()?;
        let stage = Stage::build(context.out).await?;
        let outcome = tokio::select! {
            outcome = timeout(DEADLINE, play(&stage)) => outcome.unwrap_or_else(|_| Err(Error::internal("the demo stalled"))),
            () = stopped => Err(Error::internal("the demo was interrupted")),
        };
        let folder = stage.strike(self.keep).await?;
        let mut summary = outcome?;
        let farewell = match &folder {
            Some(folder) => format!("The demo's repository and stopped stack are in {}.", folder.display()),
            None => "The demo's folder is gone, and your own Harness state was not touched.".to_owned(),
        };
        summary["folder"] = json!(folder);
        context.out.report(
            &summary,
            format!("\n{farewell}\nFor a real Team: `harness up`, in your own repository."),
        );
        Ok(())
    }
}

async fn play(stage: &Stage) -> Result<Value> {
    stage.say(format!(
        "{BOLD}A scripted Team.{BOLD:#} No model is called: the members are a shell script, and this program is their Host.\n\
         The rest is real: PostgreSQL, mTLS, a daemon, git worktrees."
    ));
    stage.heading("The sample repository's tests fail");
    let (passed_before, log) = stage.test("main", "sh test.sh").await?;
    stage.say(&log);

    stage.heading("Start Harness, and give a Team its plan");
    stage.show(&["up"]).await?;
    stage
        .show(&["provider", "add", "scripted", "--kind", "exec", "--", "sh", &stage.path("member.sh")])
        .await?;
    let members = [
        "--member",
        "slugs:developer:scripted@slugify.sh",
        "--member",
        "plurals:developer:scripted@pluralize.sh",
    ];
    stage
        .show(&[&["team-run", "create", "--objective", "Make the tests pass"], &members[..]].concat())
        .await?;
    stage.show(&["work", "import", "../plan.toml"]).await?;

    stage.heading("The members work; the Host tests each submitted commit itself");
    let last_candidate = host(stage).await?;
    stage.show(&["team-run", "complete"]).await?;

    stage.heading("The tests, on the last accepted commit");
    let (passed, log) = stage.test(&last_candidate, "sh test.sh").await?;
    stage.say(&log);
    if !passed {
        return Err(Error::internal("the demo's tests do not pass"));
    }
    let (run, works) = (stage.ask(&["team-run", "status"]).await?, stage.ask(&["work", "list"]).await?);
    Ok(
        json!({ "run": run, "works": works["works"], "tests_passed_before": passed_before, "tests_passed_after": passed }),
    )
}

/// Follows the events and reviews each submission, until no Work is left. Returns the last accepted commit.
async fn host(stage: &Stage) -> Result<String> {
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    let (mut cursor, mut accepted, mut unfinished) = (json!(0), String::new(), 0);
    loop {
        let page = stage.ask(&["team-run", "events", "--after-seq", &cursor.to_string()]).await?;
        cursor = page["cursor"].clone();
        for event in page["events"].as_array().into_iter().flatten() {
            let [kind, actor, handle, detail] =
                ["kind", "actor", "work", "detail"].map(|key| text(&event[key]));
            match &*kind {
                "work_created" => unfinished += 1,
                "work_accepted" => unfinished -= 1,
                "turn_ended" if detail != "completed" => {
                    return Err(Error::internal(format!("{actor}'s turn {detail}")));
                }
                "work_started" | "work_ready" | "work_submitted" => {
                    stage.say(format!(
                        "{DIM}#{:<3}{DIM:#} {actor:<8} {kind:<15} {handle}  {}",
                        event["seq"].to_string(),
                        one_line(&detail)
                    ));
                }
                _ => {}
            }
            if kind == "work_submitted" {
                let work = stage.ask(&["work", "show", "--work-id", &handle]).await?;
                let candidate = text(&work["candidate_revision"]);
                match stage.test(&candidate, &text(&work["completion_criteria"])).await? {
                    (true, _) => stage.show(&["work", "accept", "--work-id", &handle]).await?,
                    (false, log) => {
                        let failure = log.lines().find(|line| line.starts_with("FAIL")).unwrap_or(&log);
                        stage
                            .show(&["work", "request-changes", "--work-id", &handle, "--reason", failure])
                            .await?;
                    }
                }
                accepted = candidate;
            }
        }
        if unfinished == 0 {
            return Ok(accepted);
        }
        sleep(Duration::from_millis(100)).await;
    }
}
