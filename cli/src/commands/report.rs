//! `harness report`: what your Teams have done, and what needs you.

use std::time::SystemTime;

use clap::Args;
use harness_proto::{
    Result,
    json::ToJson,
    page::{Form, page},
    v1,
};
use serde_json::json;

use crate::{
    client::Client,
    context::Context,
    input::{self, team_scope},
    output::render,
};

#[derive(Args)]
pub struct Report {
    /// Start at this time: 18:00 for the last time that it was that here, 2027-01-31, or 2027-01-31T18:00Z [default: when
    /// a result was last taken].
    #[arg(long, value_name = "TIME", value_parser = input::past_time)]
    since: Option<SystemTime>,
    /// Print it as Markdown.
    #[arg(long)]
    markdown: bool,
    /// Only this Team [default: all of yours].
    #[arg(long, value_name = "TEAM")]
    team: Option<String>,
}

impl Report {
    pub async fn run(self, context: &Context) -> Result<()> {
        let client = context.client().await?;
        let teams = match self.team {
            None if context.is_person()? => client.read(v1::ListInboxesRequest { all: true }).await?.team_ids,
            named => vec![named.unwrap_or_default()],
        };
        let mut reports: Vec<v1::GetReportResponse> = Vec::new();
        for team in &teams {
            reports.push(read(&client, team, self.since).await?);
        }
        reports.retain(|it| {
            !(it.needs.is_empty() && it.works.is_empty() && it.left.is_empty() && it.proposals.is_empty())
        });
        let text = match (reports.is_empty(), self.since) {
            (true, None) => {
                "Nothing needs you, and nothing has been done since a result was last taken.".to_owned()
            }
            (true, Some(_)) => "Nothing needs you, and nothing has been done since then.".to_owned(),
            (false, _) => page(&reports, if self.markdown { Form::MARKDOWN } else { render::TERMINAL }),
        };
        context
            .out
            .report(&json!({ "teams": reports.iter().map(ToJson::to_json).collect::<Vec<_>>() }), text);
        for report in reports.iter().filter(|report| self.since.is_none() && has_landed(report)) {
            let integration = report.integration.iter();
            integration.for_each(|it| {
                context.out.hint(render::next_take(it, Some(&*report.team).filter(|_| teams.len() > 1)))
            });
        }
        Ok(())
    }
}

pub async fn read(client: &Client, team: &str, since: Option<SystemTime>) -> Result<v1::GetReportResponse> {
    client
        .read_all(v1::GetReportRequest {
            scope: team_scope(team),
            since: since.map(Into::into),
            ..Default::default()
        })
        .await
}

pub fn has_landed(report: &v1::GetReportResponse) -> bool {
    report.works.iter().any(|work| work.outcome() == v1::WorkOutcome::Landed)
}
