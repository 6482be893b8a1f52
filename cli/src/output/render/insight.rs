//! Insights.

use harness_proto::{
    text::{clip, one_line},
    v1,
};

use super::{section, time, word};
use crate::output::{fields, table};

pub fn insight(insight: &v1::Insight) -> String {
    let facts = fields([
        ("insight", insight.id.clone()),
        ("status", word!(InsightStatus, insight.status())),
        ("version", insight.version.to_string()),
        ("superseded by", insight.superseded_by().to_owned()),
        ("corrects", insight.supersedes().to_owned()),
        ("decided by", insight.decided_by().to_owned()),
        ("corrections", insight.corrections.join(", ")),
        ("basis", word!(Basis, insight.basis())),
        ("confidence", word!(Confidence, insight.confidence())),
        ("author", insight.author.clone()),
        ("recorded", time(insight.created_at)),
    ]);
    let evidence = insight
        .evidence
        .iter()
        .map(|it| format!("{}:{}\n", word!(EvidenceKind, it.kind()), one_line(&it.locator)));
    let sections = [
        section("Claim", &insight.claim),
        section("Limitations", &insight.limitations),
        section("Evidence", &evidence.collect::<String>()),
        section("Why it is a correction", &insight.correction_reason),
    ];
    facts + &sections.concat()
}

pub fn insights(insights: &[v1::Insight]) -> String {
    let rows = insights.iter().map(|insight| {
        [
            insight.id.clone(),
            insight.version.to_string(),
            word!(InsightStatus, insight.status()),
            word!(Confidence, insight.confidence()),
            insight.author.clone(),
            clip(&insight.claim, 120).into(),
        ]
    });
    table(["INSIGHT", "VERSION", "STATUS", "CONFIDENCE", "AUTHOR", "CLAIM"], rows)
}
