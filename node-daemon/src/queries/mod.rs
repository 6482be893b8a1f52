//! Answers what a caller elsewhere is waiting for from this Node.

pub mod readiness;
mod sharing;

use std::{sync::Arc, time::Duration};

use harness_proto::{
    Code, Error, Result,
    v1::{self, answer_errand_request::Answer, errand::Task},
};
use tokio::time::{Instant, sleep};
use tracing::debug;

use crate::{Daemon, config::Config, git::source::Source};

/// How long a reader that has seen all of a log waits for more.
const LOG_PATIENCE: Duration = Duration::from_secs(5);
const LOG_POLL: Duration = Duration::from_millis(200);

/// If the answer is lost, the caller asks again.
pub async fn run(daemon: Arc<Daemon>, errand: v1::Errand) {
    let outcome = match errand.task {
        Some(Task::Log(log)) => read_log(&daemon, log).await.map(Answer::Log),
        Some(Task::Diff(diff)) => sharing::diff(&daemon, &errand.team_id, diff).await.map(Answer::Diff),
        Some(Task::Bundle(bundle)) => sharing::bundle(&daemon, bundle).await.map(Answer::Bundle),
        Some(Task::Survey(project)) => survey(&daemon, &project).await.map(Answer::Survey),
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
    let sent = async {
        let connection = daemon.uplink.current()?;
        connection
            .within(connection.client().answer_errand(v1::AnswerErrandRequest {
                errand_id: errand.id,
                team_id: errand.team_id,
                answer,
            }))
            .await
    };
    if let Err(error) = sent.await {
        debug!(%error, "an errand's answer did not get through");
    }
}

async fn survey(daemon: &Daemon, project: &str) -> Result<v1::ProjectSurvey> {
    readiness::survey(&Source::read(&Config::load(&daemon.home)?.project(project)?).await?).await
}

async fn read_log(daemon: &Daemon, errand: v1::LogErrand) -> Result<v1::ReadLogResponse> {
    let (log, deadline) = (daemon.home.log(errand.session_id.parse()?), Instant::now() + LOG_PATIENCE);
    loop {
        let page = log.read(errand.cursor).map_err(Error::internal)?;
        if !page.text.is_empty() || errand.cursor.is_none() || Instant::now() > deadline {
            return Ok(page);
        }
        sleep(LOG_POLL).await;
    }
}
