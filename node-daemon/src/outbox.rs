//! Sends the journal's reports, and keeps each until the control plane has it. Each Team's go in order, and no Team
//! waits for another. A Team's sessions share a queue, because one's spending is why the others' turns stop.

use std::{
    collections::{HashSet, VecDeque},
    sync::Arc,
    time::Duration,
};

use backon::BackoffBuilder;
use harness_proto::{
    Code, Error, Result, backoff,
    v1::{self, report_request::Report},
};
use tokio::{
    task::JoinSet,
    time::{Instant, sleep, timeout_at},
};
use tracing::{error, warn};

use crate::{
    journal::{Entry, Journal, Queue},
    uplink::{LONGEST_BACKOFF, Uplink},
};

/// How late news of a turn's progress can be. Each report of it takes the Team's lock.
const PROGRESS_INTERVAL: Duration = Duration::from_millis(500);
/// The most reports in one call, which holds the Team's lock for all of them.
const BATCH: usize = 32;
/// A report that has been refused this often is parked, so that those behind it can go.
const REFUSALS: u32 = 5;

/// An error is the journal's.
pub async fn send_all(journal: &Arc<Journal>, uplink: &Arc<Uplink>) -> Result<()> {
    let (mut queues, mut known, mut tasks) = (journal.queues(), HashSet::<String>::new(), JoinSet::new());
    loop {
        for (team, queue) in queues.borrow_and_update().iter() {
            if known.insert(team.clone()) {
                let (journal, uplink, queue) = (journal.clone(), uplink.clone(), queue.clone());
                tasks.spawn(
                    async move { send_in_order(&journal, &queue, |report| uplink.call(report)).await },
                );
            }
        }
        tokio::select! {
            changed = queues.changed() => changed.map_err(Error::internal)?,
            Some(ended) = tasks.join_next() => return ended.map_err(Error::internal)?,
        }
    }
}

async fn send_in_order<F>(
    journal: &Journal,
    queue: &Queue,
    send: impl Fn(v1::ReportRequest) -> F,
) -> Result<()>
where
    F: Future<Output = Result<v1::ReportResponse>>,
{
    let (mut waiting, mut progress_due) = (queue.subscribe(), Instant::now());
    let (mut delays, mut refusals) = (backoff(LONGEST_BACKOFF).build(), 0);
    loop {
        waiting.wait_for(|entries| !entries.is_empty()).await.map_err(Error::internal)?;
        let is_urgent = waiting.wait_for(|entries| entries.iter().any(|entry| entry.progress().is_none()));
        timeout_at(progress_due, is_urgent).await.ok();
        // After a refusal they go one at a time, to find whose it is.
        let (mut request, places) = batch(&queue.borrow(), if refusals == 0 { BATCH } else { 1 });
        let (mut settled, mut is_parked) = (places[0] + 1, false);
        match send(request.clone()).await {
            Ok(reply) => {
                settled = places.get(reply.more_taken as usize).map_or(settled, |last| last + 1);
                if queue.borrow()[settled - 1].progress().is_some() {
                    progress_due = Instant::now() + PROGRESS_INTERVAL;
                }
            }
            Err(error) if !error.retryable() && !std::mem::take(&mut request.more).is_empty() => {
                refusals = 1;
                continue;
            }
            Err(error) if matches!(error.code, Code::NotFound | Code::InvalidArgument) => {
                warn!(%error, session = request.session_id, "the control plane has no use for this report");
            }
            Err(error) => {
                refusals += u32::from(!error.retryable());
                // If the control plane can take this notice, the fault is in the report and not in its database.
                is_parked = refusals >= REFUSALS && send(notice_of(&request, &error)).await.is_ok();
                if !is_parked {
                    warn!(%error, "a report did not get through; trying again");
                    sleep(delays.next().unwrap_or_default()).await;
                    continue;
                }
                error!(%error, ?request, "a report keeps being refused, and has been parked");
            }
        }
        (delays, refusals) = (backoff(LONGEST_BACKOFF).build(), 0);
        journal.settle(queue, settled, is_parked).await?;
    }
}

/// The oldest report, with up to `most` in all that can share its call, and their places in the queue. Progress is left
/// out where later progress of the same turn follows it.
fn batch(entries: &VecDeque<Entry>, most: usize) -> (v1::ReportRequest, Vec<usize>) {
    let repeatable = entries.iter().take_while(|entry| entry.request.is_repeatable()).count().max(1);
    let is_latest = |place: &usize| {
        let mut turns = entries.range(place..).map_while(|entry| Some(&entry.progress()?.turn_id));
        turns.next().is_none_or(|own| turns.all(|later| later != own))
    };
    let places: Vec<usize> = (0..repeatable).filter(is_latest).take(most).collect();
    let more = places[1..].iter().map(|place| entries[*place].request.clone()).collect();
    (v1::ReportRequest { more, ..entries[places[0]].request.clone() }, places)
}

fn notice_of(request: &v1::ReportRequest, refusal: &Error) -> v1::ReportRequest {
    let about = match &request.report {
        Some(Report::TurnStarted(_)) => "the start of a turn".to_owned(),
        Some(Report::TurnEnded(_)) => "the end of a turn".to_owned(),
        Some(Report::TurnProgress(_)) => "the progress of a turn".to_owned(),
        Some(Report::QuestionAsked(asked)) => format!("the question {:.300}", asked.text),
        Some(Report::FilesSaved(saved)) => format!("files that are saved in {}", saved.git_ref),
        _ => "its session".to_owned(),
    };
    // Progress has no key of its own, and needs to be told of only once for each turn.
    let key = match &request.report {
        Some(Report::TurnProgress(progress)) => &progress.turn_id,
        _ => &request.idempotency_key,
    };
    v1::ReportRequest {
        idempotency_key: format!("{key} parked"),
        report: Some(Report::ReportParked(v1::ReportParked { about, refusal: refusal.message.clone() })),
        ..request.clone()
    }
}

#[cfg(test)]
mod tests {
    use harness_proto::ids::{SessionId, TeamId};
    use tokio::sync::mpsc;

    use super::*;
    use crate::journal::Subject;

    /// What a control plane that answers with `answer` takes of these, up to the last.
    async fn taken(reports: Vec<Report>, answer: impl Fn(&Report) -> Result<()>) -> Vec<Report> {
        let folder = tempfile::tempdir().unwrap();
        let journal = Journal::open(&folder.path().join("journal")).unwrap();
        let subject = Subject { team: TeamId::generate(), session: SessionId::generate() };
        for report in reports.clone() {
            journal.report(subject, report).await.unwrap();
        }
        let queue = journal.queues().borrow().values().next().unwrap().clone();
        let ((heard, mut all), mut taken) = (mpsc::channel(16), Vec::new());
        let send = |request: v1::ReportRequest| {
            let more_taken = request.more.len() as u32;
            let reports: Vec<Report> =
                request.report.into_iter().chain(request.more.into_iter().flat_map(|it| it.report)).collect();
            std::future::ready(reports.iter().try_for_each(&answer).map(|()| {
                reports.into_iter().for_each(|report| heard.try_send(report).unwrap());
                v1::ReportResponse { more_taken }
            }))
        };
        let listen = async {
            while taken.last() != reports.last() {
                taken.push(all.recv().await.unwrap());
            }
        };
        tokio::select! {
            end = send_in_order(&journal, &queue, send) => panic!("{end:?}"),
            () = listen => taken,
        }
    }

    fn saved(git_ref: &str) -> Report {
        Report::FilesSaved(v1::FilesSaved { git_ref: git_ref.to_owned(), work_id: None, has_commits: false })
    }

    #[tokio::test]
    async fn only_the_latest_progress_of_each_turn_is_sent_and_it_passes_no_other_report() {
        let progress = |turn: &str, action: &str| {
            Report::TurnProgress(v1::TurnProgress {
                turn_id: turn.to_owned(),
                action: action.to_owned(),
                ..Default::default()
            })
        };
        let all = vec![
            progress("a", "1"),
            progress("b", "1"),
            progress("a", "2"),
            saved("x"),
            progress("a", "3"),
            saved("y"),
        ];
        assert_eq!(taken(all.clone(), |_| Ok(())).await, all[1..]);
    }

    #[tokio::test]
    async fn a_refused_batch_loses_only_the_report_that_is_at_fault() {
        let ended =
            |turn: &str| Report::TurnEnded(v1::TurnEnded { turn_id: turn.to_owned(), ..Default::default() });
        let is_gone = |report: &Report| {
            if *report == ended("b") { Err(Code::NotFound.because("gone", "")) } else { Ok(()) }
        };
        assert_eq!(taken(["a", "b", "c"].map(ended).into(), is_gone).await, ["a", "c"].map(ended));
    }

    #[tokio::test]
    async fn a_report_is_parked_only_while_the_control_plane_takes_others() {
        let refuses_one =
            |report: &Report| if *report == saved("bad") { Err(Error::internal("no")) } else { Ok(()) };
        let found = taken(vec![saved("bad"), saved("good")], refuses_one).await;
        assert!(
            matches!(&found[..], [Report::ReportParked(notice), _] if notice.about.ends_with("bad")),
            "{found:?}"
        );

        let calls = std::cell::Cell::new(0);
        let is_down = |_: &Report| {
            if calls.replace(calls.get() + 1) <= REFUSALS { Err(Error::internal("full")) } else { Ok(()) }
        };
        assert_eq!(taken(vec![saved("one")], is_down).await, [saved("one")]);
    }
}
