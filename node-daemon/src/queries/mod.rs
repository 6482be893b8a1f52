//! Answers what a caller elsewhere is waiting for from this Node.

mod clearing;
mod diff;
pub mod readiness;
mod sharing;

use std::{sync::Arc, time::Duration};

use harness_proto::{
    Code, Error, Result,
    v1::{self, answer_errand_request::Answer, errand::Task},
};
use tokio::time::{Instant, sleep};
use tracing::debug;

use crate::{
    config::{Config, home::NodeHome},
    git::Source,
    jobs::Jobs,
    log::Log,
    uplink::Connection,
    workspace::Workspaces,
};

/// How long a reader that has seen all of a log waits for more.
const LOG_PATIENCE: Duration = Duration::from_secs(5);
const LOG_POLL: Duration = Duration::from_millis(200);

/// If the answer is lost, the caller asks again.
pub async fn run(workspaces: Arc<Workspaces>, jobs: Arc<Jobs>, connection: Connection, query: v1::Errand) {
    let home = &workspaces.runner.home;
    let outcome = match query.task {
        Some(Task::Log(log)) => read_log(home, log).await.map(Answer::Log),
        Some(Task::Diff(diff)) => diff::diff(&workspaces, &query.team_id, diff).await.map(Answer::Diff),
        Some(Task::Bundle(bundle)) => sharing::bundle(&workspaces, bundle).await.map(Answer::Bundle),
        Some(Task::Survey(project)) => survey(home, &project).await.map(Answer::Survey),
        Some(Task::Start(_)) => sharing::start(&workspaces, &query.team_id).await.map(Answer::Start),
        Some(Task::Check(job)) => jobs.preview(&query.team_id, job).await.map(Answer::Checked),
        Some(Task::Clear(errand)) => {
            clearing::clear(&workspaces, &jobs, &query.team_id, errand).await.map(Answer::Cleared)
        }
        None => {
            Err(Code::CapabilityUnsupported.because("this Node's Harness is too old for that", "Upgrade it."))
        }
    };
    let answer = Some(outcome.unwrap_or_else(|error| {
        Answer::Refusal(v1::Refusal {
            code: error.code.to_string(),
            message: error.message,
            next_step: error.next_step,
        })
    }));
    let answer = v1::AnswerErrandRequest { errand_id: query.id, team_id: query.team_id, answer };
    if let Err(error) = connection.call(answer).await {
        debug!(%error, "a query's answer did not get through");
    }
}

async fn survey(home: &NodeHome, project: &str) -> Result<v1::ProjectSurvey> {
    readiness::survey(&Source::read(&Config::load(home)?.project(project)?).await?).await
}

async fn read_log(home: &NodeHome, query: v1::LogErrand) -> Result<v1::ReadLogResponse> {
    let (log, deadline) = (Log::of(home, query.session_id.parse()?), Instant::now() + LOG_PATIENCE);
    loop {
        let page = log.read(query.cursor).map_err(Error::internal)?;
        if !page.text.is_empty() || query.cursor.is_none() || Instant::now() > deadline {
            return Ok(page);
        }
        sleep(LOG_POLL).await;
    }
}
