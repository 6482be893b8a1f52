//! Looking at a candidate, and ruling on its gates.

use harness_proto::{
    Code, Result, limits,
    text::is_commit_id,
    v1::{self, answer_errand_request::Answer, errand::Task},
};

use super::lifecycle::change_work;
use crate::{
    convert::{desired, parse},
    domain::{
        integration,
        team::Member,
        work::judging::{self, Ruling},
    },
    service::{
        call::{About, Call, Checker, Role, TeamTx},
        nodes::queries::{another_answer, bundle_from, query_node},
    },
    store::{self, Isolation},
};

pub async fn review_work(call: Call, request: v1::ReviewWorkRequest) -> Result<v1::ReviewWorkResponse> {
    let reason = match request.approve {
        true => limits::text("the reason", request.reason)?,
        false => limits::required_text("the reason", "--reason", request.reason)?,
    };
    let ruling = Ruling::Review { approve: request.approve, reason };
    Ok(v1::ReviewWorkResponse { work: rule(&call, ruling).await? })
}

pub async fn waive_gate(call: Call, request: v1::WaiveGateRequest) -> Result<v1::WaiveGateResponse> {
    let reason = limits::required_text("the reason", "--reason", request.reason)?;
    Ok(v1::WaiveGateResponse { work: rule(&call, Ruling::Waive { gate: request.gate, reason }).await? })
}

pub async fn rerun_gates(call: Call, request: v1::RerunGatesRequest) -> Result<v1::RerunGatesResponse> {
    let ruling = Ruling::Rerun { gate: parse::non_empty(request.gate) };
    Ok(v1::RerunGatesResponse { work: rule(&call, ruling).await? })
}

async fn rule(call: &Call, ruling: Ruling) -> Result<Option<v1::Work>> {
    change_work(call, async |tx, actor, work, expected| {
        judging::rule(&tx.team, actor, work, expected, ruling).map(Some)
    })
    .await
}

pub async fn read_gate_log(call: Call, request: v1::ReadGateLogRequest) -> Result<v1::ReadGateLogResponse> {
    let (mut tx, _) = call.about(About::Work(request.work.parse()?)).query().await?;
    let work = tx.work()?;
    let named = parse::non_empty(request.gate).map(|gate| work.assessment.named(&gate)).transpose()?;
    let verdicts = &work.assessment.verdicts;
    let doubted = verdicts.iter().filter(|verdict| !verdict.changed_tests.is_empty());
    let worst = work.assessment.unclear().chain(doubted).chain(verdicts).find(|verdict| verdict.has_log);
    let verdict = named.or(worst).filter(|verdict| verdict.has_log).ok_or_else(|| {
        Code::NotFound.because(
            format!("{} has no log{}", work.handle, if named.is_some() { " for that gate" } else { "" }),
            format!("`harness work show {}` has all that its gates have said.", work.handle),
        )
    })?;
    let log = store::gate_log::get(&tx.db, tx.team.id, work.id, &verdict.gate).await?.ok_or_else(|| {
        Code::NotFound.because(
            format!("the log of {} is no longer kept", verdict.gate),
            format!("`harness work show {}` still has its verdict.", work.handle),
        )
    })?;
    Ok(v1::ReadGateLogResponse { gate: verdict.gate.to_string(), log })
}

pub async fn read_diff(call: Call, request: v1::ReadDiffRequest) -> Result<v1::ReadDiffResponse> {
    let call = call.about(About::Work(request.work.parse()?));
    let answer = query_node(&call, async |tx, _| {
        let work = tx.work()?;
        let branch = tx.team.branch(work.id, work.handle).ok_or_else(|| {
            Code::InvalidTransition.because(
                format!("Team {} has no git project, so its Work has no diff", tx.team.name),
                "`harness work show` has what was submitted.",
            )
        })?;
        let has_no_worktree = tx.team.owner_of(&work).is_some_and(|it| it.session().is_none());
        let uses_candidate = work.is_submitted() || has_no_worktree;
        let elsewhere = Some(desired::candidate(&tx.team, &work, String::new())).filter(|it| it.is_elsewhere);
        let (to, from) = match work.submission.candidate.filter(|_| uses_candidate) {
            Some(to) => (to, work.assessment.fork),
            None => (format!("refs/heads/{branch}"), None),
        };
        Ok(Task::Diff(v1::DiffErrand {
            to,
            from,
            stat: request.stat,
            elsewhere,
            paths: limits::list("the paths", request.paths)?,
        }))
    });
    let Answer::Diff(diff) = answer.await? else { return Err(another_answer()) };
    Ok(diff)
}

pub async fn read_bundle(call: Call, request: v1::ReadBundleRequest) -> Result<v1::ReadBundleResponse> {
    if !request.lease_id.is_empty() {
        let (tx, _, caller, _) = call.clone().for_checkers().enter(Isolation::Snapshot).await?;
        let checker = Checker::identify(&call, &tx.team, caller)?;
        let commit = tx.held(&checker, &request.lease_id).await?.commit.unwrap_or_default();
        let (team, haves, offset) = (tx.team.id, request.haves, request.offset);
        drop(tx);
        return bundle_from(
            &call.service,
            team,
            v1::BundleErrand { commit, haves, offset, ..Default::default() },
        )
        .await;
    }
    let call = if request.is_head { call } else { call.about(About::Work(request.work.parse()?)) };
    let (commit, haves) = (request.commit, request.haves);
    let answer = query_node(&call, async |tx, reader| {
        let mut wanted = v1::BundleErrand { commit, haves, offset: request.offset, ..Default::default() };
        if request.is_head {
            integration::require_person(&tx.team, reader, "take the result")?;
            integration::require_branch(&tx.team)?;
            // The branch may move on while the parts are read.
            let head = tx.integration_head().await?.filter(|_| is_commit_id(&wanted.commit));
            wanted.within = Some(head.ok_or_else(|| parse::missing("whole hash of a commit"))?);
        } else {
            require_candidate(tx, reader, &wanted.commit).await?;
        }
        tx.bundle_task(tx.team.node, wanted)
    });
    let Answer::Bundle(part) = answer.await? else { return Err(another_answer()) };
    Ok(part)
}

async fn require_candidate(tx: &mut TeamTx, reader: &Member, commit: &str) -> Result<()> {
    let (work, leases) = (tx.work()?, store::lease::list(&tx.db, tx.team.id).await?);
    let is_leased =
        leases.iter().any(|lease| lease.member == Some(reader.id) && lease.commit.as_deref() == Some(commit));
    if is_leased || (work.has_commit(&tx.team) && work.submission.candidate.as_deref() == Some(commit)) {
        return Ok(());
    }
    Err(Code::NotFound.because(
        format!("that commit is not the candidate of {}", work.handle),
        "Read the Work again, and ask for the one that it has.",
    ))
}
