//! Looking at a candidate, and ruling on its gates.

use harness_proto::{
    Code, Result, limits,
    v1::{self, answer_errand_request::Answer, errand::Task},
};

use super::lifecycle::Target;
use crate::{
    convert::parse,
    domain::work::{
        Status,
        judging::{self, Ruling},
    },
    identity::Credential,
    service::{
        Service,
        call::entry::{About, Call},
        nodes::queries::another_answer,
    },
    store,
};

impl Service {
    pub async fn review_work(
        &self,
        credential: Credential,
        mut request: v1::ReviewWorkRequest,
    ) -> Result<v1::ReviewWorkResponse> {
        let target = Target::new(credential, request.command.take(), &request)?;
        let reason = match request.approve {
            true => limits::text("the reason", request.reason)?,
            false => limits::required_text("the reason", "--reason", request.reason)?,
        };
        Ok(v1::ReviewWorkResponse {
            work: self.rule(target, Ruling::Review { approve: request.approve, reason }).await?,
        })
    }

    pub async fn waive_gate(
        &self,
        credential: Credential,
        mut request: v1::WaiveGateRequest,
    ) -> Result<v1::WaiveGateResponse> {
        let target = Target::new(credential, request.command.take(), &request)?;
        let reason = limits::required_text("the reason", "--reason", request.reason)?;
        Ok(v1::WaiveGateResponse {
            work: self.rule(target, Ruling::Waive { gate: request.gate, reason }).await?,
        })
    }

    pub async fn rerun_gates(
        &self,
        credential: Credential,
        mut request: v1::RerunGatesRequest,
    ) -> Result<v1::RerunGatesResponse> {
        let target = Target::new(credential, request.command.take(), &request)?;
        Ok(v1::RerunGatesResponse {
            work: self.rule(target, Ruling::Rerun { gate: parse::non_empty(request.gate) }).await?,
        })
    }

    async fn rule(&self, Target { call, expected }: Target, ruling: Ruling) -> Result<Option<v1::Work>> {
        self.change_work(call, async |unit, actor, work| {
            judging::rule(&unit.team, actor, work, expected, ruling).map(Some)
        })
        .await
    }

    pub async fn read_gate_log(
        &self,
        credential: Credential,
        request: v1::ReadGateLogRequest,
    ) -> Result<v1::ReadGateLogResponse> {
        let (mut unit, _) =
            self.query(Call::new(credential, request.scope, About::Work(request.work.parse()?))).await?;
        let work = unit.work()?;
        let named = parse::non_empty(request.gate).map(|gate| work.assessment.named(&gate)).transpose()?;
        let doubted = work.assessment.verdicts.iter().filter(|verdict| !verdict.changed_tests.is_empty());
        let worst = work
            .assessment
            .unclear()
            .chain(doubted)
            .chain(&work.assessment.verdicts)
            .find(|verdict| verdict.has_log);
        let verdict = named.or(worst).filter(|verdict| verdict.has_log).ok_or_else(|| {
            Code::NotFound.because(
                format!("{} has no log{}", work.handle, if named.is_some() { " for that gate" } else { "" }),
                format!("`harness work show {}` has all that its gates have said.", work.handle),
            )
        })?;
        let log =
            store::gate_log::get(&unit.tx, unit.team.id, work.id, &verdict.gate).await?.ok_or_else(|| {
                Code::NotFound.because(
                    format!("the log of {} is no longer kept", verdict.gate),
                    format!("`harness work show {}` still has its verdict.", work.handle),
                )
            })?;
        Ok(v1::ReadGateLogResponse { gate: verdict.gate.to_string(), log })
    }

    pub async fn read_diff(
        &self,
        credential: Credential,
        request: v1::ReadDiffRequest,
    ) -> Result<v1::ReadDiffResponse> {
        let call = Call::new(credential, request.scope, About::Work(request.work.parse()?));
        let answer = self.errand(call, async |unit, _| {
            let work = unit.work()?;
            let branch = unit.team.branch(work.id, work.handle).ok_or_else(|| {
                Code::InvalidTransition.because(
                    format!("Team {} has no git project, so its Work has no diff", unit.team.name),
                    "`harness work show` has what was submitted.",
                )
            })?;
            let is_submitted = matches!(work.status(), Status::Review | Status::Done);
            let has_no_worktree = work
                .owner()
                .and_then(|owner| unit.team.member(owner.id))
                .is_some_and(|it| it.session().is_none());
            Ok(Task::Diff(match work.submission.candidate.filter(|_| is_submitted || has_no_worktree) {
                Some(to) => v1::DiffErrand { to, from: work.assessment.fork, stat: request.stat },
                None => v1::DiffErrand { to: format!("refs/heads/{branch}"), from: None, stat: request.stat },
            }))
        });
        let Answer::Diff(diff) = answer.await? else { return Err(another_answer()) };
        Ok(diff)
    }

    pub async fn read_bundle(
        &self,
        credential: Credential,
        request: v1::ReadBundleRequest,
    ) -> Result<v1::ReadBundleResponse> {
        let call = Call::new(credential, request.scope, About::Work(request.work.parse()?));
        let (commit, haves) = (request.commit, request.haves);
        let answer = self.errand(call, async |unit, _| {
            let work = unit.work()?;
            let leases = store::lease::list(&unit.tx, unit.team.id).await?;
            let is_leased =
                leases.iter().any(|lease| lease.work == work.id && lease.commit.as_ref() == Some(&commit));
            let is_candidate =
                work.has_commit(&unit.team) && work.submission.candidate.as_ref() == Some(&commit);
            if !(is_candidate || is_leased) {
                return Err(Code::NotFound.because(
                    format!("that commit is not the candidate of {}", work.handle),
                    "Read the Work again, and ask for the one that it has.",
                ));
            }
            unit.bundle_task(v1::BundleErrand { commit, haves, offset: request.offset, ..Default::default() })
        });
        let Answer::Bundle(part) = answer.await? else { return Err(another_answer()) };
        Ok(part)
    }
}
