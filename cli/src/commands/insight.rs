//! `harness insight`: lessons with evidence, and their corrections.

use clap::{Args, Subcommand};
use harness_proto::{Result, insight, json, v1};

use crate::{
    context::Context,
    input::{Scope, words_of},
    output::render,
};

#[derive(Subcommand)]
pub enum Command {
    /// Record a lesson that would matter on another task, or propose a correction of one.
    Record(Box<Record>),
    /// Search the current Insights.
    Search {
        /// Words that must all occur, "a phrase", `or`, and -excluded [default: the newest].
        text: Vec<String>,
        /// Instead: proposed, superseded or rejected ones.
        #[arg(long, value_delimiter = ',', value_parser = words_of("InsightStatus"))]
        status: Vec<i32>,
        /// Whatever their status.
        #[arg(long, conflicts_with = "status")]
        all: bool,
        /// Skip this many.
        #[arg(long, default_value_t = 0, value_name = "N")]
        offset: u32,
    },
    /// Show one in full, whatever its status.
    Show { id: String },
    /// Accept a correction. The original becomes superseded, and stays readable.
    Accept(Correction),
    /// Reject a correction. It stays readable.
    Reject(Correction),
}

#[derive(Args)]
pub struct Record {
    /// The lesson.
    #[arg(long, value_name = "TEXT")]
    claim: String,
    /// observation or inference.
    #[arg(long, value_parser = words_of("Basis"))]
    basis: i32,
    /// low, medium or high.
    #[arg(long, value_parser = words_of("Confidence"))]
    confidence: i32,
    /// Where it may not hold.
    #[arg(long, value_name = "TEXT")]
    limitations: String,
    /// At least one of artifact:URL, external:LOCATOR and record:TYPE:ID@VERSION, as in record:work:W3@4.
    #[arg(long, value_name = "KIND:LOCATOR", value_parser = evidence)]
    evidence: Vec<v1::InsightEvidence>,
    /// The Insight that it corrects, and the version that you read.
    #[arg(long, value_name = "ID@VERSION")]
    supersedes: Option<String>,
    /// Why that needs correcting.
    #[arg(long, value_name = "TEXT")]
    correction_reason: Option<String>,
    #[command(flatten)]
    scope: Scope,
}

#[derive(Args)]
pub struct Correction {
    /// The correction.
    id: String,
    /// Refuse if it is at another version.
    #[arg(long, value_name = "V")]
    expected_version: Option<i64>,
}

fn evidence(text: &str) -> Result<v1::InsightEvidence, String> {
    let (kind, locator) = text.split_once(':').unwrap_or((text, ""));
    Ok(v1::InsightEvidence { kind: json::number("EvidenceKind", kind)?, locator: locator.to_owned() })
}

impl Command {
    pub async fn run(self, context: &Context) -> Result<()> {
        let decide = async |Correction { id: insight_id, expected_version }: Correction, accept: bool| {
            let idempotency_key = context.key();
            let request = v1::DecideInsightRequest { idempotency_key, insight_id, accept, expected_version };
            context.call(request).await.map(|reply| reply.insight)
        };
        let insight = match self {
            Self::Record(given) => {
                let request = v1::RecordInsightRequest {
                    scope: given.scope.resolve(context),
                    idempotency_key: context.key(),
                    claim: given.claim,
                    basis: given.basis,
                    confidence: given.confidence,
                    limitations: given.limitations,
                    evidence: given.evidence,
                    supersedes: given.supersedes.unwrap_or_default(),
                    correction_reason: given.correction_reason.unwrap_or_default(),
                };
                record(context, request).await?
            }
            Self::Search { text, status, all, offset } => {
                let statuses = if all { every_status() } else { status };
                let request = v1::SearchInsightsRequest { text: text.join(" "), statuses, offset };
                let page = context.read(request).await?;
                context.out.show(&page, |page| render::insights(&page.insights))?;
                if page.has_more {
                    let shown = offset as usize + page.insights.len();
                    context.out.hint(format!("For more, add --offset {shown}."));
                }
                return Ok(());
            }
            Self::Show { id } => context.read(v1::GetInsightRequest { insight_id: id }).await?.insight,
            Self::Accept(correction) => decide(correction, true).await?,
            Self::Reject(correction) => decide(correction, false).await?,
        };
        let insight = insight.unwrap_or_default();
        context.out.show(&insight, render::insight)?;
        if insight.status() == v1::InsightStatus::Proposed {
            context.out.hint("The original's author, an owner of its Team or an administrator decides, with `harness insight accept`.");
        }
        Ok(())
    }
}

/// One that is not whole is refused before anything is sent.
pub async fn record(context: &Context, request: v1::RecordInsightRequest) -> Result<Option<v1::Insight>> {
    insight::check(&request)?;
    Ok(context.call(request).await?.insight)
}

pub fn every_status() -> Vec<i32> {
    use v1::InsightStatus::*;
    [Current, Proposed, Superseded, Rejected].map(i32::from).into()
}
