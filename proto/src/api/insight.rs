//! What an Insight must have. A client checks this before it sends one, and the control plane again.

use crate::{
    Code, Error, Result,
    ids::{InsightId, Version},
    limits,
    text::{clip, web_address},
    v1::{self, EvidenceKind},
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display, strum::EnumString)]
#[strum(serialize_all = "snake_case", ascii_case_insensitive)]
pub enum RecordType {
    Work,
    Message,
    Request,
    #[strum(to_string = "insight", serialize = "idea")]
    Insight,
}

/// The locator of a `record`: `TYPE:ID@VERSION`.
pub struct Record<'a> {
    pub kind: RecordType,
    pub id: &'a str,
    pub version: Version,
}

impl<'a> Record<'a> {
    pub fn parse(locator: &'a str) -> Result<Self> {
        let parts = || {
            let (kind, rest) = locator.split_once([':', '/'])?;
            let (id, version) = versioned(rest)?;
            Some(Self { kind: kind.parse().ok()?, id, version })
        };
        parts().ok_or_else(|| {
            invalid(
                format!("the record {:?} is not TYPE:ID@VERSION", clip(locator, 200)),
                "Write it as in record:work:W3@4. The types are work, message, request and insight.",
            )
        })
    }
}

fn versioned(text: &str) -> Option<(&str, Version)> {
    let (id, version) = text.rsplit_once('@')?;
    Some((id, Version(version.parse().ok()?))).filter(|_| !id.is_empty())
}

fn invalid(cause: impl Into<String>, next_step: &str) -> Error {
    Code::InvalidArgument.because(cause, next_step)
}

/// Returns what it supersedes.
pub fn check(insight: &v1::RecordInsightRequest) -> Result<Option<(InsightId, Version)>> {
    let required = |what: &str, flag: &str, text: &str| {
        limits::sized(what, limits::required_text(what, flag, text.to_owned())?, limits::ENTRY_BYTES)
    };
    required("the claim", "--claim", &insight.claim)?;
    required("the statement of limitations", "--limitations", &insight.limitations)?;
    if insight.basis() == v1::Basis::Unspecified || insight.confidence() == v1::Confidence::Unspecified {
        return Err(invalid("an Insight needs a basis and a confidence", "Give --basis and --confidence."));
    }
    if insight.evidence.is_empty() {
        return Err(Code::EvidenceMissing.because(
            "an Insight needs at least one piece of evidence",
            "Give --evidence artifact:URL, external:LOCATOR or record:TYPE:ID@VERSION.",
        ));
    }
    limits::at_most("the Insight", insight.evidence.len(), 20, "pieces of evidence")?;
    for piece in &insight.evidence {
        required("a locator", "--evidence KIND:LOCATOR", &piece.locator)?;
        match piece.kind() {
            EvidenceKind::Artifact if web_address(&piece.locator).is_none() => {
                let cause = format!("the artifact {:?} is not an HTTP(S) URL", clip(&piece.locator, 200));
                return Err(invalid(cause, "Give a URL, or make its kind `external`."));
            }
            EvidenceKind::Record => Record::parse(&piece.locator).map(|_| ())?,
            EvidenceKind::Artifact | EvidenceKind::External => {}
            EvidenceKind::Unspecified => {
                return Err(invalid("a piece of evidence has no kind", "Use artifact, external or record."));
            }
        }
    }

    if insight.supersedes.is_empty() && insight.correction_reason.is_empty() {
        return Ok(None);
    }
    required("the reason for the correction", "--correction-reason", &insight.correction_reason)?;
    let (id, version) = versioned(&insight.supersedes).ok_or_else(|| {
        invalid(
            "a correction names the Insight and the version that it supersedes",
            "Give --supersedes ID@VERSION.",
        )
    })?;
    Ok(Some((id.parse()?, version)))
}
