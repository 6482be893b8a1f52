//! What GitHub says of a commit: its workflow runs, check runs and commit statuses, together.

use harness_proto::{
    Code, Result,
    text::{clip, some_of},
};
use serde::Deserialize;

use super::api::Api;

/// Of one check's own words.
const SUMMARY_BYTES: usize = 1500;

pub enum Checks {
    NoneYet,
    Pending,
    /// With how many really ran.
    Green(usize),
    Red {
        detail: String,
        log: String,
    },
}

#[derive(Deserialize)]
struct Run {
    name: String,
    /// Null until it has completed.
    conclusion: Option<String>,
    html_url: Option<String>,
    output: Option<Output>,
}

#[derive(Deserialize)]
struct Workflow {
    name: Option<String>,
    /// Null until it has completed.
    conclusion: Option<String>,
    html_url: Option<String>,
}

#[derive(Deserialize)]
struct Output {
    title: Option<String>,
    summary: Option<String>,
}

#[derive(Deserialize)]
struct Status {
    context: String,
    state: String,
    description: Option<String>,
    target_url: Option<String>,
}

impl Api {
    /// All of them, or those whose name in lower case is `only`.
    pub async fn checks(&mut self, commit: &str, only: Option<&str>) -> Result<Checks> {
        // A job that waits for another has no check run yet. These are read first, so that none can come between.
        let workflows: Vec<Workflow> = match only {
            Some(_) => Vec::new(),
            None => match self.all("actions/runs", &[("head_sha", commit)], "/workflow_runs").await {
                // That server has no Actions.
                Err(error) if error.code == Code::NotFound => Vec::new(),
                workflows => workflows?,
            },
        };
        let runs: Vec<Run> = match self.all(&format!("commits/{commit}/check-runs"), &[], "/check_runs").await
        {
            // It answers 422 for a commit that has not been pushed.
            Err(error) if error.code == Code::InvalidArgument => return Ok(Checks::NoneYet),
            runs => runs?,
        };
        // The combined state is of no use: it is `pending` also when there are no statuses.
        let statuses: Vec<Status> = self.all(&format!("commits/{commit}/status"), &[], "/statuses").await?;

        let runs = runs.into_iter().map(|run| {
            let (title, summary) =
                run.output.map(|output| (output.title, output.summary)).unwrap_or_default();
            (run.name, run.conclusion, [run.html_url, title, summary])
        });
        let statuses = statuses.into_iter().map(|status| {
            (
                status.context,
                Some(status.state).filter(|state| state != "pending"),
                [status.target_url, status.description, None],
            )
        });
        let mut is_pending = workflows.iter().any(|workflow| workflow.conclusion.is_none());
        // One that could not even start has no check run to show for it.
        let broken = workflows.into_iter().filter(|it| it.conclusion.as_deref() == Some("startup_failure"));
        let broken = broken.map(|it| (it.name.unwrap_or_default(), it.conclusion, [it.html_url, None, None]));
        let (mut count, mut skipped, mut red, mut log) = (0, 0, Vec::new(), String::new());
        for (name, result, words) in runs
            .chain(statuses)
            .chain(broken)
            .filter(|(name, ..)| only.is_none_or(|only| name.to_lowercase() == only))
        {
            match result.as_deref() {
                None => is_pending = true,
                Some("success" | "neutral") => count += 1,
                Some("skipped") => skipped += 1,
                Some(result) => {
                    let words = words.into_iter().flatten().collect::<Vec<String>>().join("\n");
                    log += &format!("{name}: {result}\n{}\n", clip(&words, SUMMARY_BYTES));
                    red.push(name);
                }
            }
        }
        Ok(match count {
            _ if !red.is_empty() => {
                Checks::Red { detail: format!("red on GitHub: {}", some_of(red, 10)), log }
            }
            _ if is_pending => Checks::Pending,
            0 if skipped == 0 => Checks::NoneYet,
            count => Checks::Green(count),
        })
    }
}
