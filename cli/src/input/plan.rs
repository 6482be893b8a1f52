//! A plan file: TOML with a `[[work]]` table for each Work.

use std::path::Path;

use harness_proto::{Result, file, limits, v1::WorkDraft};
use serde::{Deserialize, Deserializer, de};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Plan {
    /// The format's version. Plans are written by hand, so it may be left out.
    #[serde(default, rename = "version", deserialize_with = "known_version")]
    _version: (),
    #[serde(default)]
    work: Vec<Entry>,
}

/// Each field also answers to the name of its flag in `work create`.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Entry {
    title: String,
    #[serde(default)]
    key: String,
    #[serde(default)]
    context: String,
    #[serde(default, alias = "completion-criteria")]
    completion_criteria: String,
    #[serde(default, deserialize_with = "priority")]
    priority: i32,
    #[serde(default)]
    owner: String,
    #[serde(default, alias = "claim-mode", deserialize_with = "claim_mode")]
    claim_mode: i32,
    #[serde(default, alias = "role", alias = "eligible_roles", deserialize_with = "list")]
    roles: Vec<String>,
    #[serde(default)]
    parent: String,
    #[serde(default, alias = "depends-on", deserialize_with = "list")]
    depends_on: Vec<String>,
    #[serde(default, alias = "path", deserialize_with = "list")]
    paths: Vec<String>,
    #[serde(default, alias = "gate", deserialize_with = "list")]
    gates: Vec<String>,
    #[serde(default, alias = "check", deserialize_with = "list")]
    checks: Vec<String>,
    #[serde(default, alias = "accept-when-green")]
    accept_when_green: bool,
}

pub fn read(path: &Path) -> Result<Vec<WorkDraft>> {
    let plan: Plan = file::parse_toml(path, &super::read(path, limits::IMPORT_BYTES)?)?;
    let drafts = plan.work.into_iter().map(|entry| WorkDraft {
        title: entry.title,
        context: entry.context,
        completion_criteria: entry.completion_criteria,
        priority: entry.priority,
        owner: entry.owner,
        claim_mode: entry.claim_mode,
        eligible_roles: entry.roles,
        parent: entry.parent,
        depends_on: entry.depends_on,
        paths: entry.paths,
        key: entry.key,
        gates: entry.gates,
        checks: entry.checks,
        accept_when_green: entry.accept_when_green,
    });
    Ok(drafts.collect())
}

fn known_version<'de, D: Deserializer<'de>>(input: D) -> Result<(), D::Error> {
    match u32::deserialize(input)? {
        1 => Ok(()),
        other => Err(de::Error::custom(format!("this Harness reads plans of version 1, not {other}"))),
    }
}

fn priority<'de, D: Deserializer<'de>>(input: D) -> Result<i32, D::Error> {
    super::word("Priority", &String::deserialize(input)?).map_err(de::Error::custom)
}

fn claim_mode<'de, D: Deserializer<'de>>(input: D) -> Result<i32, D::Error> {
    super::word("ClaimMode", &String::deserialize(input)?).map_err(de::Error::custom)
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
