//! A Work as it is written: in flags, in a plan file, or in a tool's arguments.

use crate::{
    json::{self, words_of},
    v1,
};
use clap::Args;
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, de};

// A comment is both a flag's help and what a model reads, unless one has words of its own.
// Each field also answers to its flag's name.
#[derive(Args, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(description = "Put Work on the board. Only a Host gives it to another member.")]
pub struct WorkInput {
    #[arg(skip)]
    pub title: String,
    /// What its owner needs to know, in Markdown.
    #[arg(long, value_name = "TEXT")]
    #[schemars(
        description = "All that its owner will know. Six parts: What, Mental Model, Workspace, Boundary, Gates, Evidence."
    )]
    pub context: Option<String>,
    #[arg(long, value_name = "TEXT", help = "What the Host will check before accepting it")]
    #[serde(alias = "completion-criteria")]
    completion_criteria: Option<String>,
    /// Without one, it waits to be claimed.
    #[arg(skip)]
    pub owner: Option<String>,
    #[arg(long, value_parser = words_of("Priority"), help = "low, normal, high or urgent")]
    #[serde(default, deserialize_with = "priority")]
    #[schemars(with = "String", extend("enum" = ["low", "normal", "high", "urgent"]))]
    priority: Option<i32>,
    #[arg(long, value_name = "MODE", value_parser = words_of("ClaimMode"))]
    #[arg(help = "team_claim, or host_assign to keep members from claiming it")]
    #[serde(default, alias = "claim-mode", deserialize_with = "claim_mode")]
    #[schemars(with = "String", extend("enum" = ["team_claim", "host_assign"]))]
    claim_mode: Option<i32>,
    /// The roles that may claim it.
    #[arg(
        long = "role",
        value_name = "ROLE",
        value_delimiter = ',',
        help = "A role that may claim it [default: any]"
    )]
    #[serde(default, alias = "role", alias = "eligible_roles", deserialize_with = "list")]
    roles: Vec<String>,
    #[arg(skip)]
    pub parent: Option<String>,
    /// Work that must be done first.
    #[arg(skip)]
    #[serde(default, alias = "depends-on", deserialize_with = "list")]
    pub depends_on: Vec<String>,
    /// What it may change, instead of its owner's paths.
    #[arg(long = "path", value_name = "PATH", help = "A path that it may change, instead of its owner's")]
    #[serde(default, alias = "path", deserialize_with = "list")]
    paths: Vec<String>,
    /// A condition of acceptance: artifact-exists[:PATH], check-pass[:NAME], owned-paths, review[:MEMBER], ci:MEMBER,
    /// github-checks[:NAME] or pr-merged.
    #[arg(long = "gate", value_name = "GATE")]
    #[serde(default, alias = "gate", deserialize_with = "list")]
    #[schemars(
        description = "Such as review, review:MEMBER, ci:MEMBER, check-pass:NAME or artifact-exists:PATH."
    )]
    gates: Vec<String>,
    /// A shell command that must succeed on a clean checkout of the candidate.
    #[arg(long = "check", value_name = "COMMAND")]
    #[serde(default, alias = "check", deserialize_with = "list")]
    #[schemars(description = "Shell commands that Harness runs on the submitted commit.")]
    checks: Vec<String>,
    /// Accept it once its gates have passed, if one of them is verified. `=false` withdraws that.
    #[arg(long, num_args = 0..=1, require_equals = true, default_missing_value = "true", value_name = "BOOL")]
    #[serde(alias = "accept-when-green")]
    #[schemars(description = "Accept it once its gates have passed.")]
    accept_when_green: Option<bool>,
    /// Its owner sends the Host a plan before it changes anything [default: only under an agent Host].
    #[arg(long, num_args = 0, default_missing_value = "true")]
    #[serde(alias = "plan-first")]
    #[schemars(
        description = "Its owner sends a plan first. Default under an agent Host; false for small Work."
    )]
    plan_first: Option<bool>,
    /// Waive that.
    #[arg(long, conflicts_with = "plan_first")]
    #[serde(default, alias = "no-plan-first")]
    #[schemars(skip)]
    no_plan_first: bool,
    /// What other Work in the same plan calls it.
    #[arg(skip)]
    #[schemars(skip)]
    key: Option<String>,
}

impl WorkInput {
    fn plan_first(&self) -> Option<bool> {
        self.plan_first.or(self.no_plan_first.then_some(false))
    }

    pub fn draft(self) -> v1::WorkDraft {
        v1::WorkDraft {
            plan_first: self.plan_first(),
            needs_acceptance: self.accept_when_green == Some(false),
            key: self.key.unwrap_or_default(),
            title: self.title,
            context: self.context.unwrap_or_default(),
            completion_criteria: self.completion_criteria.unwrap_or_default(),
            owner: self.owner.unwrap_or_default(),
            priority: self.priority.unwrap_or_default(),
            claim_mode: self.claim_mode.unwrap_or_default(),
            eligible_roles: self.roles,
            parent: self.parent.unwrap_or_default(),
            depends_on: self.depends_on,
            paths: self.paths,
            gates: self.gates,
            checks: self.checks,
            accept_when_green: self.accept_when_green.unwrap_or_default(),
            ..Default::default()
        }
    }

    pub fn edit(self, command: Option<v1::WorkCommand>, title: Option<String>) -> v1::UpdateWorkRequest {
        v1::UpdateWorkRequest {
            plan_first: self.plan_first(),
            command,
            title,
            context: self.context,
            completion_criteria: self.completion_criteria,
            priority: self.priority.unwrap_or_default(),
            claim_mode: self.claim_mode.unwrap_or_default(),
            eligible_roles: replacement(self.roles),
            paths: replacement(self.paths),
            gates: replacement(self.gates),
            checks: replacement(self.checks),
            accept_when_green: self.accept_when_green,
        }
    }
}

/// The list to store, if the flag was given at all. A lone empty value clears it.
pub fn replacement(values: Vec<String>) -> Option<v1::TextList> {
    let given = !values.is_empty();
    given.then(|| v1::TextList { values: values.into_iter().filter(|value| !value.is_empty()).collect() })
}

fn priority<'de, D: Deserializer<'de>>(input: D) -> Result<Option<i32>, D::Error> {
    word("Priority", input)
}

fn claim_mode<'de, D: Deserializer<'de>>(input: D) -> Result<Option<i32>, D::Error> {
    word("ClaimMode", input)
}

/// Models write an empty one for what they mean to leave out.
fn word<'de, D: Deserializer<'de>>(enum_name: &str, input: D) -> Result<Option<i32>, D::Error> {
    let text = Some(String::deserialize(input)?).filter(|text| !text.is_empty());
    text.map(|text| json::number(enum_name, &text).map_err(de::Error::custom)).transpose()
}

fn list<'de, D: Deserializer<'de>>(input: D) -> Result<Vec<String>, D::Error> {
    #[derive(Deserialize)]
    #[serde(untagged, expecting = "expected a string, or a list of strings")]
    enum OneOrMore {
        One(String),
        More(Vec<String>),
    }
    Ok(match OneOrMore::deserialize(input)? {
        OneOrMore::One(only) => vec![only],
        OneOrMore::More(all) => all,
    })
}
