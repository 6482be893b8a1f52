//! What GitHub says of a commit: its workflow runs, check runs and commit statuses, together.

use std::collections::BTreeMap;

use harness_proto::{
    Code, Result,
    text::{clip, some_of},
    v1::GateStatus,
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
        /// An error if all that is wrong is that some did not run to their end, which is not the author's doing.
        status: GateStatus,
        detail: String,
        log: String,
    },
}

/// Of a check, or of a whole workflow.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Run {
    /// A later one has a higher one.
    id: u64,
    app: Option<Reference>,
    check_suite: Option<Reference>,
    /// These two are a workflow's.
    check_suite_id: Option<u64>,
    workflow_id: Option<u64>,
    name: Option<String>,
    /// Null until it has completed.
    conclusion: Option<String>,
    html_url: Option<String>,
    output: Option<Output>,
}

#[derive(Clone, Copy, Deserialize)]
struct Reference {
    id: u64,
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
            ..Run::default()
        });
        // Two workflows may each have a job of one name, and neither supersedes the other.
        let workflow_of = |run: &Run| {
            let suite = run.check_suite?.id;
            workflows.iter().find(|workflow| workflow.check_suite_id == Some(suite))?.workflow_id
        };
        let runs = newest(runs, |run| (run.app.map(|app| app.id), workflow_of(run)));
        let workflows = newest(workflows, |workflow| (None, workflow.workflow_id));
        let mut is_pending = workflows.iter().any(|workflow| workflow.conclusion.is_none());
        // One that could not even start has no check run to show for it.
        let broken = workflows.into_iter().filter(|it| it.conclusion.as_deref() == Some("startup_failure"));
        let (mut count, mut skipped, mut red, mut cancelled, mut log) =
            (0, 0, Vec::new(), Vec::new(), String::new());
        for run in runs.into_iter().chain(statuses).chain(broken) {
            let name = run.name.unwrap_or_default();
            match run.conclusion.as_deref() {
                _ if only.is_some_and(|only| name.to_lowercase() != only) => {}
                None => is_pending = true,
                Some("success" | "neutral") => count += 1,
                Some("skipped") => skipped += 1,
                Some("cancelled" | "stale" | "action_required") => cancelled.push(name),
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
            _ if !red.is_empty() => Checks::Red {
                status: GateStatus::Failed,
                detail: format!("red on GitHub: {}", some_of(red, 10)),
                log,
            },
            _ if is_pending => Checks::Pending,
            _ if !cancelled.is_empty() => {
                let detail = format!(
                    "cancelled or held on GitHub: {}. Run that again there first",
                    some_of(cancelled, 10)
                );
                Checks::Red { status: GateStatus::Error, detail, log }
            }
            0 if skipped == 0 => Checks::NoneYet,
            count => Checks::Green(count),
        })
    }
}

/// The newest of each name from each source.
fn newest(mut runs: Vec<Run>, source: impl Fn(&Run) -> (Option<u64>, Option<u64>)) -> Vec<Run> {
    runs.sort_by_key(|run| run.id);
    BTreeMap::from_iter(runs.into_iter().map(|run| ((run.name.clone(), source(&run)), run)))
        .into_values()
        .collect()
}
