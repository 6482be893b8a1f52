//! A plan in TOML: a `[[work]]` table for each Work.

use std::path::Path;

use crate::{Code, Result, file, v1::WorkDraft};
use prost::Message;
use serde::{Deserialize, Deserializer, de};

use super::{
    Plan, WorkInput,
    item::{Place, Titles, version},
};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Tables {
    /// The format's version. Plans are written by hand, so it may be left out.
    #[serde(default, rename = "version", deserialize_with = "known_version")]
    _version: (),
    #[serde(default)]
    work: Vec<WorkInput>,
}

pub fn read(path: &Path, text: &str, place: &Place) -> Result<Plan> {
    let (tables, mut titles): (Tables, _) = (file::parse_toml(path, text)?, Titles::default());
    if tables.work.is_empty() {
        return Err(
            Code::InvalidArgument.because("the plan has no Work", "Start each Work with a [[work]] line.")
        );
    }
    let drafts = tables.work.into_iter().map(WorkInput::draft).map(|draft| WorkDraft {
        source: place.source(&draft.key, &titles.name(&draft.title)),
        source_version: version(&draft.encode_to_vec()),
        ..draft
    });
    Ok(Plan { name: place.name.clone(), drafts: drafts.collect(), ..Plan::default() })
}

fn known_version<'de, D: Deserializer<'de>>(input: D) -> Result<(), D::Error> {
    match u32::deserialize(input)? {
        1 => Ok(()),
        other => Err(de::Error::custom(format!("this Harness reads plans of version 1, not {other}"))),
    }
}
