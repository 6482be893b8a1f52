//! What GitHub says of a commit: its check runs and its commit statuses, together.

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
    Green(usize),
    Red { detail: String, log: String },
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
        let (mut count, mut is_pending, mut red, mut log) = (0, false, Vec::new(), String::new());
        for (name, result, words) in
            runs.chain(statuses).filter(|(name, ..)| only.is_none_or(|only| name.to_lowercase() == only))
        {
            count += 1;
            match result.as_deref() {
                None => is_pending = true,
                Some("success" | "neutral" | "skipped") => {}
                Some(result) => {
                    let words = words.into_iter().flatten().collect::<Vec<String>>().join("\n");
                    log += &format!("{name}: {result}\n{}\n", clip(&words, SUMMARY_BYTES));
                    red.push(name);
                }
            }
        }
        Ok(match count {
            0 => Checks::NoneYet,
            _ if !red.is_empty() => {
                Checks::Red { detail: format!("red on GitHub: {}", some_of(red, 10)), log }
            }
            _ if is_pending => Checks::Pending,
            count => Checks::Green(count),
        })
    }
}
