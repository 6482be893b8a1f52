//! `work check`: a Work's gates, run before it is submitted. Nothing of it is on record.

use harness_proto::{
    Code, Result, limits,
    text::ending,
    v1::{self, answer_errand_request::Answer, errand::Task},
};

use crate::{
    convert::{desired, view},
    domain::{
        team::{InTurn, Team},
        work::{
            Work,
            assessment::{Assessment, GateStatus, Verdict},
        },
    },
    service::{
        call::{About, Call},
        landing::job::finding,
        nodes::queries::{another_answer, query_node},
    },
    store,
};

const LOG_BYTES: usize = 6 << 10;

pub async fn check_work(call: Call, request: v1::CheckWorkRequest) -> Result<v1::CheckWorkResponse> {
    let call = call.about(About::Work(request.work.parse()?));
    let revision = limits::sized("the candidate revision", request.candidate_revision, 256)?;
    let mut checked: Option<(Team, Work)> = None;
    let answer = query_node(&call, async |tx, actor| {
        let mut work = tx.work()?;
        // To check the Work that it is offered is to have begun on it.
        if work.owner().is_none()
            && actor.turn == InTurn::About(work.handle)
            && let Some(mut turn) = store::turn::of_member(&tx.db, tx.team.id, actor.id).await?
        {
            work = tx.take_up(&mut turn, work).await?;
        }
        if !work.is_owned_by(actor) {
            tx.team.require_host(actor, "check another member's Work")?;
        }
        let branch = tx.team.branch(work.id, work.handle).ok_or_else(|| {
            Code::InvalidTransition.because(
                format!("Team {} has no git project, so it has no checks to run", tx.team.name),
                "Submit the Work for review.",
            )
        })?;
        let candidate = work.submission.candidate.clone().filter(|_| work.is_submitted());
        let revision = Some(revision)
            .filter(|it| !it.is_empty())
            .or(candidate)
            .unwrap_or(format!("refs/heads/{branch}"));
        work.assessment.defaults.clear();
        let job = desired::check_job(&tx.team, &work, work.gates(&tx.team, true), revision);
        checked = Some((tx.team.clone(), work));
        Ok(Task::Check(job))
    });
    let (Answer::Checked(found), Some((team, mut work))) = (answer.await?, checked) else {
        return Err(another_answer());
    };

    let defaults = found.default_gates.iter().map(|gate| gate.parse()).collect::<Result<_>>()?;
    let findings = found
        .verdicts
        .iter()
        .map(|verdict| finding(&team, verdict))
        .collect::<Result<Vec<(Verdict, String)>>>()?;
    work.assessment = Assessment { defaults, ..Assessment::default() };
    let verdict = |gate| match findings.iter().find(|(verdict, _)| verdict.gate == gate) {
        Some((verdict, _)) => verdict.clone(),
        None => {
            Verdict { detail: "it is judged after the submission".to_owned(), ..Verdict::pending(gate, 0) }
        }
    };
    let assessment = Assessment {
        verdicts: work.gates(&team, true).into_iter().map(verdict).collect(),
        ..work.assessment
    };
    let telling = findings
        .iter()
        .filter(|(it, log)| !log.is_empty() && (!it.is_clear() || !it.changed_tests.is_empty()));
    let worst = telling.min_by_key(|(verdict, _)| verdict.is_clear());
    Ok(v1::CheckWorkResponse {
        work: work.handle.to_string(),
        commit: found.commit,
        busy: findings.iter().any(|(verdict, _)| verdict.status == GateStatus::Pending),
        log: worst.map(|(_, log)| ending(log, LOG_BYTES).to_owned()).unwrap_or_default(),
        changed_tests: assessment.changed_tests(),
        gates: assessment.verdicts.iter().map(|verdict| view::gate(&assessment, verdict.clone())).collect(),
    })
}
