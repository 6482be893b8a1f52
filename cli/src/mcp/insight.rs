//! The tools for Insights.

use harness_proto::{
    Result,
    json::{self, ToJson},
    v1,
};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    Role,
    tool::{Audience, Call, Effect, Tool, action, to_object},
};
use crate::commands::insight;

/// Record a lesson that would matter on another task. Do it rarely, and with real evidence. With supersedes it is a
/// correction, which a person decides.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(extend("required" = ["claim", "basis", "confidence", "limitations", "evidence"]))]
pub struct Record {
    claim: String,
    #[schemars(extend("enum" = ["observation", "inference"]))]
    basis: String,
    #[schemars(extend("enum" = ["low", "medium", "high"]))]
    confidence: String,
    limitations: String,
    #[schemars(skip)]
    evidence: Vec<Evidence>,
    #[schemars(skip)]
    supersedes: Option<Reference>,
    correction_reason: String,
}

#[derive(Deserialize)]
struct Evidence {
    kind: String,
    #[serde(alias = "url", alias = "uri", alias = "ref")]
    locator: Option<String>,
    #[serde(flatten)]
    record: Option<Reference>,
}

#[derive(Deserialize)]
struct Reference {
    record_type: String,
    record_id: String,
    version: i64,
}

impl Tool for Record {
    const NAME: &'static str = "teamwork_record_insight";
    const AUDIENCE: Audience = Audience::Insiders;
    const EFFECT: Effect = Effect::Creates;

    /// Not every model's API takes a reference to a definition.
    fn narrow_schema(properties: &mut Value, _: Role) {
        let reference = |types: &[&str]| json!({"record_type": {"type": "string", "enum": types}, "record_id": {"type": "string"}, "version": {"type": "integer"}});
        let mut piece = reference(&["work", "message", "request", "insight"]);
        piece["kind"] = json!({"type": "string", "enum": ["artifact", "external", "record"]});
        piece["locator"] =
            json!({"type": "string", "description": "An artifact's URL, or anything for external."});
        properties["evidence"] = json!({"type": "array", "items": {"type": "object", "properties": piece}});
        properties["supersedes"] = json!({"type": "object", "properties": reference(&["insight", "idea"])});
    }

    async fn call(self, call: Call) -> Result<Value> {
        let evidence = self.evidence.into_iter().map(|Evidence { kind, locator, record }| {
            let record = record.map(|it| format!("{}:{}@{}", it.record_type, it.record_id, it.version));
            let locator = locator.filter(|it| !it.is_empty()).or(record).unwrap_or_default();
            Ok(v1::InsightEvidence { kind: json::argument("kind", "EvidenceKind", &kind)?, locator })
        });
        let supersedes = self.supersedes.map(|it| {
            action(&it.record_type, &["insight", "idea"]).map(|_| format!("{}@{}", it.record_id, it.version))
        });
        let (scope, idempotency_key) = call.scope_and_key();
        let request = v1::RecordInsightRequest {
            scope,
            idempotency_key,
            claim: self.claim,
            basis: json::argument("basis", "Basis", &self.basis)?,
            confidence: json::argument("confidence", "Confidence", &self.confidence)?,
            limitations: self.limitations,
            evidence: evidence.collect::<Result<_>>()?,
            supersedes: supersedes.transpose()?.unwrap_or_default(),
            correction_reason: self.correction_reason,
        };
        to_object(insight::record(&call.context, request).await?)
    }
}

/// Search the lessons that others have left. Rely only on those whose status is current.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Search {
    #[serde(alias = "query")]
    text: String,
    /// Also those that are not current.
    all: bool,
    offset: u32,
}

impl Tool for Search {
    const NAME: &'static str = "teamwork_search_insights";
    const AUDIENCE: Audience = Audience::Insiders;
    const EFFECT: Effect = Effect::Reads;

    async fn call(self, call: Call) -> Result<Value> {
        let statuses = if self.all { insight::every_status() } else { Vec::new() };
        let request = v1::SearchInsightsRequest { text: self.text, statuses, offset: self.offset };
        Ok(call.read(request).await?.to_json())
    }
}
