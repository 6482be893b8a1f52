//! A plan file: TOML with a `[[work]]` table for each Work.

use std::path::Path;

use harness_proto::{Result, file, limits, v1::WorkDraft};
use serde::{Deserialize, Deserializer, de};

use super::work::WorkInput;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Plan {
    /// The format's version. Plans are written by hand, so it may be left out.
    #[serde(default, rename = "version", deserialize_with = "known_version")]
    _version: (),
    #[serde(default)]
    work: Vec<WorkInput>,
}

pub fn read(path: &Path) -> Result<Vec<WorkDraft>> {
    let plan: Plan = file::parse_toml(path, &super::read(path, limits::IMPORT_BYTES)?)?;
    Ok(plan.work.into_iter().map(WorkInput::draft).collect())
}

fn known_version<'de, D: Deserializer<'de>>(input: D) -> Result<(), D::Error> {
    match u32::deserialize(input)? {
        1 => Ok(()),
        other => Err(de::Error::custom(format!("this Harness reads plans of version 1, not {other}"))),
    }
}
