//! Insights and their corrections. What one says never changes; only whether it can be relied on does.

use std::time::SystemTime;

use harness_proto::{
    Code, Result,
    ids::{InsightId, Version},
};
use serde::{Deserialize, Serialize};

use super::{
    check_version,
    cross_team::{Address, CrossTeamMessage, Origin},
    team::Team,
    words,
};

words! {
    pub enum Status { Current, Proposed, Superseded, Rejected }
    pub enum Basis { Observation, Inference }
    pub enum Confidence { Low, Medium, High }
    pub enum EvidenceKind { Artifact, External, Record }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct InsightContent {
    pub claim: String,
    pub basis: Basis,
    pub confidence: Confidence,
    pub limitations: String,
    pub evidence: Vec<(EvidenceKind, String)>,
    pub author: Address,
    /// The Insight that it corrects, as its author saw that.
    pub supersedes: Option<(InsightId, Version)>,
    pub correction_reason: String,
}

#[derive(Clone, Debug)]
pub struct Insight {
    pub id: InsightId,
    pub status: Status,
    pub version: Version,
    pub lesson: InsightContent,
    pub decided_by: Option<String>,
    pub superseded_by: Option<InsightId>,
    pub corrections: Vec<InsightId>,
    pub created_at: SystemTime,
}

impl Insight {
    pub fn check_version(&self, expected: Option<Version>) -> Result<()> {
        check_version(format_args!("the Insight {}", self.id), self.version, expected, || {
            match self.superseded_by {
                Some(id) => format!("It has been superseded by {id}. Read that, and correct it if need be."),
                None => format!("Reread it with `harness insight show {}`.", self.id),
            }
        })
    }

    /// Whether a correction that was written against `seen` can take its place.
    pub fn check_correctable(&self, seen: Version) -> Result<()> {
        self.check_version(Some(seen))?;
        self.require(Status::Current, "Only a current Insight can be corrected.")
    }

    pub fn require(&self, status: Status, next_step: &str) -> Result<()> {
        if self.status == status {
            return Ok(());
        }
        Err(Code::InvalidTransition.because(format!("the Insight {} is {}", self.id, self.status), next_step))
    }

    /// Tells those who are to decide on the correction `id`. `team` is that of this one's author.
    pub fn announce_correction(
        &self,
        id: InsightId,
        by: &Address,
        claim: &str,
        team: Option<&Team>,
    ) -> Vec<CrossTeamMessage> {
        let author = &self.lesson.author;
        let owners = team.iter().flat_map(|team| team.owners().map(|owner| Address::member(team, owner)));
        let deciders: Vec<Address> =
            if author.person.is_some() { vec![author.clone()] } else { owners.collect() };
        let notice = format!(
            "A correction of an Insight, for you to decide: `harness insight show {id}`, then `insight accept` or `insight reject`."
        );
        let tell = |decider: Address| {
            let origin = Origin { from: by.clone(), request: None, notice: notice.clone() };
            let note = CrossTeamMessage::note(origin, Address { place: None, ..decider }, claim.to_owned());
            CrossTeamMessage { lasts: true, ..note }
        };
        deciders.into_iter().filter(|decider| decider.id() != by.id()).map(tell).collect()
    }

    /// Whether `decider`, who is no administrator, may rule on its corrections. `team` is that of its author.
    pub fn check_decider(&self, decider: &Address, team: Option<&Team>) -> Result<()> {
        let author = &self.lesson.author;
        let owns_its_team = || {
            team.zip(decider.person).and_then(|(team, id)| team.person(id)).is_some_and(|it| it.is_owner())
        };
        if author.id() == decider.id() || (author.person.is_none() && owns_its_team()) {
            return Ok(());
        }
        let whom = if author.person.is_some() { "" } else { "an owner of the Team of " };
        Err(Code::NotAuthorized.because(
            format!("that correction is for {whom}{author} to decide, or an administrator"),
            "Ask them.",
        ))
    }
}
