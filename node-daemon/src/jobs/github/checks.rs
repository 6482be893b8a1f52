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

/// Of a check, or of a whole workflow.
#[derive(Deserialize)]
struct Run {
    name: Option<String>,
    /// Null until it has completed.
    conclusion: Option<String>,
    html_url: Option<String>,
    output: Option<Output>,
}

#[derive(Default, Deserialize)]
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
        let workflows: Vec<Run> = match only {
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

        let statuses = statuses.into_iter().map(|status| Run {
            name: Some(status.context),
            conclusion: Some(status.state).filter(|state| state != "pending"),
            html_url: status.target_url,
            output: Some(Output { title: status.description, summary: None }),
        });
        let mut is_pending = workflows.iter().any(|workflow| workflow.conclusion.is_none());
        // One that could not even start has no check run to show for it.
        let broken = workflows.into_iter().filter(|it| it.conclusion.as_deref() == Some("startup_failure"));
        let (mut count, mut skipped, mut red, mut log) = (0, 0, Vec::new(), String::new());
        for run in runs.into_iter().chain(statuses).chain(broken) {
            let name = run.name.unwrap_or_default();
            match run.conclusion.as_deref() {
                _ if only.is_some_and(|only| name.to_lowercase() != only) => {}
                None => is_pending = true,
                Some("success" | "neutral") => count += 1,
                Some("skipped") => skipped += 1,
                Some(result) => {
                    let Output { title, summary } = run.output.unwrap_or_default();
                    let words =
                        Vec::from_iter([run.html_url, title, summary].into_iter().flatten()).join("\n");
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
