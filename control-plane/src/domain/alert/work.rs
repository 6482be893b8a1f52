//! Who is needed by Work that is blocked or in review. Nobody is woken for a candidate that may yet fail its checks.

use harness_proto::{Gate, ids::MembershipId};

use super::{Alert, Kind, judges, people_in_charge};
use crate::domain::{
    team::Team,
    work::{
        Holder, State, Work,
        assessment::{GateStatus, Stage, Verdict},
        judging,
    },
};

/// The alerts that hold while `work` is as it is, one for each recipient.
pub fn of_work(team: &Team, work: &Work) -> Vec<Alert> {
    let mut alert = match &work.state {
        // What is blocked on other Work resumes by itself.
        State::Blocked(owner) if work.is_ready() => {
            let text = format!("{}'s {} is blocked.", owner.name, work.handle);
            Alert::new(Kind::Blocked, judges(team, owner.id), work.id.0, text)
                .quoting("the board", &work.reason)
        }
        State::Review(owner) if let Some(alert) = of_submission(team, work, owner) => alert,
        _ => return Vec::new(),
    };
    alert.to.sort();
    alert.to.dedup();
    alert.to.iter().map(|to| Alert { to: vec![*to], work: Some(work.into()), ..alert.clone() }).collect()
}

fn of_submission(team: &Team, work: &Work, owner: &Holder) -> Option<Alert> {
    let (name, handle, assessment) = (&*owner.name, work.handle, &work.assessment);
    let summary = &work.submission.summary;
    let alert = |kind: Kind, to: Vec<MembershipId>, text: String| Alert::new(kind, to, work.id.0, text);
    let stuck =
        assessment.unclear().filter(|verdict| verdict.status != GateStatus::Pending).map(Verdict::line);
    let stuck: Vec<String> = assessment.trouble.clone().into_iter().chain(stuck).collect();
    if !stuck.is_empty() {
        let has_strayed = assessment.with(GateStatus::Failed).all(|verdict| verdict.gate == Gate::OwnedPaths)
            && assessment.with(GateStatus::Failed).next().is_some();
        if has_strayed {
            let text =
                format!("{name}'s {handle} changes files outside its paths. Allow that, or request changes.");
            let quote = format!("{}\n\n{summary}", stuck.join("\n"));
            return Some(
                alert(Kind::GateTrouble, judges(team, owner.id), text)
                    .quoting(format!("its gates, and {name}"), quote),
            );
        }
        let text = match assessment.returns {
            returns if returns >= team.bounds.returns => {
                format!("{name}'s {handle} cannot go on, and has been returned {returns} times already.")
            }
            _ => format!("{name}'s {handle} could not be checked or landed."),
        };
        return Some(
            alert(Kind::GateTrouble, judges(team, owner.id), text).quoting("its gates", stuck.join("\n")),
        );
    }

    let pending = || assessment.with(GateStatus::Pending).map(|verdict| &verdict.gate);
    match assessment.stage {
        Stage::Inspecting => None,
        _ if assessment.wait.is_some() => None,
        Stage::Landing => {
            let text = format!("{handle} is accepted, and is done once its pull request is merged.");
            let address = assessment.pull_request.as_ref()?;
            Some(alert(Kind::Merge, people_in_charge(team), text).quoting("GitHub", address))
        }
        Stage::Judging if pending().next().is_none() => {
            let text = format!("{name} submitted {handle} for review.{}", gate_summary(team, work));
            let review = alert(Kind::Review, judges(team, owner.id), text);
            Some(match &assessment.changed_tests()[..] {
                [] => review.quoting(name, summary),
                changes => review.quoting(
                    format!("its checks, and {name}"),
                    format!("{}\n\n{summary}", changes.join("\n")),
                ),
            })
        }
        Stage::Judging if pending().any(|gate| !matches!(gate, Gate::Review(_) | Gate::PrMerged)) => None,
        Stage::Judging => {
            let reviews = pending().filter(|gate| matches!(gate, Gate::Review(_)));
            let to = reviews.flat_map(|gate| judging::reviewers(team, owner.id, gate)).collect();
            let text = format!("{name}'s {handle} needs your review.");
            Some(alert(Kind::ReviewRequested, to, text).quoting(name, summary))
        }
    }
}

/// What its gates, which are all clear, rest on.
fn gate_summary(team: &Team, work: &Work) -> String {
    let assessment = &work.assessment;
    let shown = || assessment.with(GateStatus::Passed).filter(|verdict| verdict.is_evidence());
    let verified = shown().filter(|it| assessment.is_verified(it)).count();
    let waived = assessment.with(GateStatus::Waived).count();
    let counts = [(verified, "verified"), (shown().count() - verified, "only claimed"), (waived, "waived")];
    let counts: Vec<String> =
        counts.iter().filter(|(count, _)| *count > 0).map(|(count, how)| format!("{count} {how}")).collect();
    let mut text = if counts.is_empty() { String::new() } else { format!(" Gates: {}.", counts.join(", ")) };
    if team.landing().is_some() && !work.has_commit(team) {
        text += " It has no commit, so no check has run and nothing will land.";
    }
    if work.has_commit(team) && assessment.is_unchecked() {
        text += " No check has passed on it.";
    }
    if !assessment.changed_tests().is_empty() {
        text += &format!(
            " It changes tests that were there before it, and accepting it is the ruling on that; `harness work log {}` \
             shows how they ran.",
            work.handle
        );
    }
    if let Some(Err(why)) = judging::is_pre_accepted(team, work) {
        text += &format!(" It is not accepted by itself, because {why}.");
    }
    text
}
