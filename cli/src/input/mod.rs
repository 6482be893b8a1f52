//! What users type and write: scopes, long text, member SPECs and plan files.

mod issues;
pub mod plan;
pub mod spec;

use std::{
    fs::File,
    io::{self, Read},
    path::{Path, PathBuf},
    time::SystemTime,
};

use clap::Args;
use harness_proto::{Code, Result, file, identity::envelope, limits, v1};
pub use harness_proto::{json::words_of, plan::replacement};
use jiff::{
    Timestamp, Zoned,
    civil::{Date, Time},
    tz::TimeZone,
};

use crate::{context::Context, env::variable};

/// Which Team and run a command is about.
#[derive(Args, Default)]
#[command(next_help_heading = "Which Team")]
pub struct Scope {
    /// The Team's name or id. May be left out if you have only one, or one on the current folder's project.
    #[arg(long, value_name = "TEAM")]
    pub team: Option<String>,
    /// A run's id, or a Team's name for its latest run.
    #[arg(long, visible_alias = "id", value_name = "RUN")]
    team_run_id: Option<String>,
    /// Who you believe you are. It is only checked against your credential.
    #[arg(long, alias = "from", value_name = "SELF")]
    as_member_run_id: Option<String>,
}

impl Scope {
    pub fn of_team(team: Option<String>) -> Self {
        Self { team, ..Self::default() }
    }

    pub fn resolve(&self, context: &Context) -> Option<v1::Scope> {
        let given = |flag: &Option<String>| flag.clone().filter(|text| !text.is_empty());
        let (team, named_run) = (given(&self.team), given(&self.team_run_id));
        let inherited_run =
            variable(envelope::TEAM_RUN_ID).filter(|_| team.is_none() || context.has_envelope());
        let run = named_run.or(inherited_run);
        let project = (team.is_none() && run.is_none()).then(|| context.current_project()).flatten();
        Some(v1::Scope {
            team: team.unwrap_or_default(),
            run: run.unwrap_or_default(),
            acting_as: given(&self.as_member_run_id)
                .into_iter()
                .chain(variable(envelope::MEMBER_RUN_ID))
                .collect(),
            project_id: project.map(|id| id.to_string()).unwrap_or_default(),
        })
    }
}

/// Exactly this Team, wherever the process is.
pub fn team_scope(team: &str) -> Option<v1::Scope> {
    Some(v1::Scope { team: team.to_owned(), ..Default::default() })
}

/// Exactly this run, even if its Team has opened another.
pub fn run_scope(run: &v1::Run) -> Option<v1::Scope> {
    Some(v1::Scope { team: run.team_id.clone(), run: run.id.clone(), ..Default::default() })
}

/// A run's limits.
#[derive(Args, Default)]
#[group(id = "limits")]
#[command(next_help_heading = "Budget")]
pub struct Budget {
    /// Stop at this many dollars.
    #[arg(long, alias = "usd", value_name = "N")]
    pub budget_usd: Option<f64>,
    /// Stop at this many tokens.
    #[arg(long, alias = "tokens", value_name = "N")]
    pub budget_tokens: Option<i64>,
    /// Stop after this many turns.
    #[arg(long, alias = "turns", value_name = "N")]
    pub budget_turns: Option<i64>,
    /// Set a Work aside once it has cost this many dollars.
    #[arg(long, value_name = "N")]
    pub work_budget_usd: Option<f64>,
    /// Set a Work aside once it has had this many turns.
    #[arg(long, value_name = "N")]
    pub work_budget_turns: Option<i64>,
}

impl Budget {
    /// `None` if no limit was given.
    pub fn given(&self) -> Option<v1::Budget> {
        let budget = v1::Budget {
            usd: self.budget_usd,
            tokens: self.budget_tokens,
            turns: self.budget_turns,
            work_usd: self.work_budget_usd,
            work_turns: self.work_budget_turns,
        };
        (budget != v1::Budget::default()).then_some(budget)
    }
}

/// The limits of a run that is about to open. Those that are not given are the last run's.
#[derive(Args)]
pub struct NextBudget {
    #[command(flatten)]
    pub limits: Budget,
    /// Drop the Team's last limits, which otherwise hold wherever you give no other.
    #[arg(long, help_heading = "Budget")]
    pub no_budget: bool,
}

#[derive(Args)]
pub struct Body {
    /// The text.
    #[arg(long, value_name = "TEXT", required_unless_present = "body_file")]
    body: Option<String>,
    /// The same, from a file, or `-` for standard input.
    #[arg(long, value_name = "FILE", conflicts_with = "body")]
    body_file: Option<PathBuf>,
}

impl Body {
    pub fn read(self) -> Result<String> {
        text(self.body, self.body_file)
    }
}

/// Text from a flag, or from the file that its `-file` twin names.
pub fn optional_text(literal: Option<String>, path: Option<PathBuf>) -> Result<Option<String>> {
    path.map_or(Ok(literal), |path| read(&path, limits::TEXT_BYTES).map(Some))
}

/// The same, and empty if neither was given.
pub fn text(literal: Option<String>, path: Option<PathBuf>) -> Result<String> {
    optional_text(literal, path).map(Option::unwrap_or_default)
}

/// A text file, or standard input for `-`, as the same text however it was saved. It stops reading at the limit.
pub fn read(path: &Path, most_bytes: usize) -> Result<String> {
    let source: Box<dyn Read> = if path == Path::new("-") {
        Box::new(io::stdin())
    } else {
        Box::new(File::open(path).map_err(file::at(path))?)
    };
    let mut bytes = Vec::new();
    source.take(most_bytes as u64 + 1).read_to_end(&mut bytes).map_err(file::at(path))?;
    if bytes.len() > most_bytes {
        let cause = format!("{} has more than {most_bytes} bytes, which is the limit", path.display());
        return Err(Code::LimitExceeded.because(cause, "Cut it down, or split it."));
    }
    let text = String::from_utf8(bytes).map_err(|error| {
        Code::InvalidArgument
            .because(format!("{} is not UTF-8 text: {error}", path.display()), "Save it as UTF-8.")
    })?;
    Ok(text.trim_start_matches('\u{feff}').replace("\r\n", "\n"))
}

/// A time of day, for the next time that it is that here; or a moment with its offset.
pub fn time(text: &str) -> Result<SystemTime, String> {
    let next = |at: Time| {
        let now = Zoned::now();
        let today = now.with().time(at).build()?;
        if today > now { Ok(today) } else { now.tomorrow()?.with().time(at).build() }
            .map(|then| then.timestamp())
    };
    let moment = Time::strptime("%k:%M", text).and_then(next).or_else(|_| text.parse::<Timestamp>());
    moment.map(SystemTime::from).map_err(|_| "expected a time such as 07:00, or 2027-01-31T07:00Z".to_owned())
}

/// A time of day, for the last time that it was that here; a moment with its offset; or the start of a day here.
pub fn past_time(text: &str) -> Result<SystemTime, String> {
    let last = |at: Time| {
        let now = Zoned::now();
        let today = now.with().time(at).build()?;
        if today <= now { Ok(today) } else { now.yesterday()?.with().time(at).build() }
            .map(|then| then.timestamp())
    };
    let day = |_| Date::strptime("%F", text)?.to_zoned(TimeZone::system()).map(|start| start.timestamp());
    let moment =
        Time::strptime("%k:%M", text).and_then(last).or_else(|_| text.parse::<Timestamp>()).or_else(day);
    moment
        .map(SystemTime::from)
        .map_err(|_| "expected a time such as 18:00, 2027-01-31 or 2027-01-31T18:00Z".to_owned())
}
