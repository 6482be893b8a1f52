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
    let (kind, mut to, text, quote) = match &work.state {
        State::Blocked(owner) => {
            let text = format!("{}'s {} is blocked.", owner.name, work.handle);
            (Kind::Blocked, judges(team, owner.id), text, ("the board".to_owned(), work.reason.clone()))
        }
        State::Review(owner) if let Some(need) = need(team, work, owner) => need,
        _ => return Vec::new(),
    };
    to.sort();
    to.dedup();
    let alert = |to| Alert {
        work: Some(work.into()),
        quote: Some(quote.clone()),
        ..Alert::new(kind, vec![to], work.id.0, &text)
    };
    to.into_iter().map(alert).collect()
}

type Need = (Kind, Vec<MembershipId>, String, (String, String));

fn need(team: &Team, work: &Work, owner: &Holder) -> Option<Need> {
    let (name, handle, assessment) = (&owner.name, work.handle, &work.assessment);
    let summary = (name.to_string(), work.submission.summary.clone());
    let stuck =
        assessment.unclear().filter(|verdict| verdict.status != GateStatus::Pending).map(Verdict::line);
    let stuck: Vec<String> = assessment.trouble.clone().into_iter().chain(stuck).collect();
    if !stuck.is_empty() {
        let text = match assessment.returns {
            returns if returns >= team.bounds.returns => {
                format!("{name}'s {handle} cannot go on, and has been returned {returns} times already.")
            }
            _ => format!("{name}'s {handle} could not be checked or landed."),
        };
        return Some((
            Kind::GateTrouble,
            judges(team, owner.id),
            text,
            ("its gates".to_owned(), stuck.join("\n")),
        ));
    }

    let pending = || assessment.with(GateStatus::Pending).map(|verdict| &verdict.gate);
    match assessment.stage {
        Stage::Inspecting => None,
        Stage::Landing => {
            let text = format!("{handle} is accepted, and is done once its pull request is merged.");
            let address = ("GitHub".to_owned(), assessment.pull_request.clone()?);
            Some((Kind::Merge, people_in_charge(team), text, address))
        }
        Stage::Judging if pending().next().is_none() => {
            let text = format!("{name} submitted {handle} for review.{}", standing(team, work));
            let quote = match &assessment.changed_tests()[..] {
                [] => summary,
                changes => {
                    (format!("its checks, and {name}"), format!("{}\n\n{}", changes.join("\n"), summary.1))
                }
            };
            Some((Kind::Review, judges(team, owner.id), text, quote))
        }
        Stage::Judging if pending().any(|gate| !matches!(gate, Gate::Review(_) | Gate::PrMerged)) => None,
        Stage::Judging => {
            let reviews = pending().filter(|gate| matches!(gate, Gate::Review(_)));
            let to = reviews.flat_map(|gate| judging::reviewers(team, owner.id, gate)).collect();
            Some((Kind::ReviewRequested, to, format!("{name}'s {handle} needs your review."), summary))
        }
    }
}

/// What its gates, which are all clear, rest on.
fn standing(team: &Team, work: &Work) -> String {
    let assessment = &work.assessment;
    let shown = || assessment.with(GateStatus::Passed).filter(|verdict| verdict.is_evidence());
    let (verified, waived) = (
        shown().filter(|it| assessment.is_verified(it)).count(),
        assessment.with(GateStatus::Waived).count(),
    );
    let counts = [(verified, "verified"), (shown().count() - verified, "only claimed"), (waived, "waived")];
    let counts: Vec<String> =
        counts.iter().filter(|(count, _)| *count > 0).map(|(count, how)| format!("{count} {how}")).collect();
    let gates = (!counts.is_empty()).then(|| format!(" Gates: {}.", counts.join(", ")));
    let unapplied = judging::is_pre_accepted(team, work).and_then(Result::err);
    let ruling = (!assessment.changed_tests().is_empty()).then(|| {
        format!(
            " It changes tests that were there before it, and accepting it is the ruling on that; `harness work log {}` \
             shows how they ran.",
            work.handle
        )
    });
    let is_bare = team.landing().is_some() && !work.has_commit(team);
    gates
        .into_iter()
        .chain(is_bare.then(|| " It has no commit, so no check has run and nothing will land.".to_owned()))
        .chain(
            (work.has_commit(team) && assessment.is_unchecked())
                .then(|| " No check has passed on it.".to_owned()),
        )
        .chain(ruling)
        .chain(unapplied.map(|why| format!(" It is not accepted by itself, because {why}.")))
        .collect()
}
