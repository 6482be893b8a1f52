//! Teams' reports as one page: for a terminal, a notifier or a pull request.

use std::{collections::BTreeMap, time::Duration};

use crate::{
    text::{clip, counted, one_line, some_of, span},
    v1::{ConcernKind, GetReportResponse as Report, WorkOutcome, WorkReport},
};

/// More would push what there is to look at off the first screen, so the rest follow that.
const NEEDS_AT_THE_TOP: usize = 4;
const TITLE_BYTES: usize = 100;
const LINE_BYTES: usize = 240;

/// How a page is marked up.
#[derive(Clone, Copy)]
pub struct Form {
    /// What comes before a heading, and after it.
    pub heading: [&'static str; 2],
    /// What an item begins with, and a line under one.
    pub bullets: [&'static str; 2],
    /// Keeps anybody's words, which are on one line, from being taken for markup.
    pub escape: fn(&str) -> String,
}

impl Form {
    pub const MARKDOWN: Self = Self { heading: ["### ", "\n"], bullets: ["- ", "  - "], escape: markdown };
    pub const PLAIN: Self = Self { heading: ["", ""], bullets: ["  ", "      "], escape: str::to_owned };
}

fn markdown(text: &str) -> String {
    let mut escaped = String::with_capacity(text.len());
    for c in text.chars() {
        escaped.extend(r"\`*_[]<>&~|$#@!".contains(c).then_some('\\').into_iter().chain([c]));
        // GitHub finds mentions and references in the text itself, whatever the escapes.
        escaped += if "#@".contains(c) { "&#8288;" } else { "" };
    }
    // What a line begins with could make a list or a rule.
    let digits = escaped.bytes().take_while(u8::is_ascii_digit).count();
    if escaped[digits..].starts_with(if digits == 0 { &['-', '+', '='][..] } else { &['.', ')'] }) {
        escaped.insert(digits, '\\');
    }
    escaped
}

/// Reports' Work, in the order in which it is best read.
pub struct Sorted<'a> {
    /// The weightiest concerns first.
    pub doubted: Vec<(&'a Report, &'a WorkReport)>,
    /// Reverted or cancelled.
    pub out: Vec<(&'a Report, &'a WorkReport)>,
    pub plain: Vec<(&'a Report, &'a WorkReport)>,
}

impl<'a> Sorted<'a> {
    pub fn of(reports: &'a [Report]) -> Self {
        let works = reports.iter().flat_map(|team| team.works.iter().map(move |work| (team, work)));
        let (stay, out): (Vec<_>, Vec<_>) =
            works.partition(|(_, work)| matches!(work.outcome(), WorkOutcome::Landed | WorkOutcome::Done));
        let (plain, mut doubted): (Vec<_>, Vec<_>) =
            stay.into_iter().partition(|(_, work)| work.concerns.is_empty());
        doubted.sort_by_key(|(_, work)| work.concerns[0].kind);
        Self { doubted, out, plain }
    }
}

/// What needs the reader comes first, and then where to look.
pub fn page(reports: &[Report], form: Form) -> String {
    let mut page = Page { form, names_teams: reports.len() > 1, heading: None, text: String::new() };
    let Sorted { doubted, out, plain } = Sorted::of(reports);
    page.needs(reports, "Needs you", 0, NEEDS_AT_THE_TOP);
    page.index(&doubted);
    page.needs(reports, "Also needs you", NEEDS_AT_THE_TOP, usize::MAX);
    page.heading = Some("Work to look at");
    doubted.iter().for_each(|(team, work)| page.in_full(team, work));
    page.heading = Some("Taken out or given up");
    for (team, work) in out {
        let fate = work.reverted_by.as_ref().map_or("cancelled".to_owned(), |by| format!("reverted by {by}"));
        let why = if work.reverted_by.is_some() { "" } else { &work.summary };
        page.work(team, &work.handle, &work.title, &format!("{fate}{}", after(": ", &line(why))));
    }
    page.heading = Some("Work with nothing to flag");
    for (team, work) in plain {
        let summary = clip(&one_line(&work.summary), TITLE_BYTES).into_owned();
        page.work(team, &work.handle, &work.title, &format!("{}{}", work.facts(), after(". ", &summary)));
    }
    page.what_is_left(reports);
    page.heading = Some("Totals");
    reports.iter().for_each(|team| page.totals(team));
    page.text.trim_start().to_owned()
}

struct Page {
    form: Form,
    names_teams: bool,
    /// It is written with the first item under it.
    heading: Option<&'static str>,
    text: String,
}

impl Page {
    fn item(&mut self, words: &str) {
        if let (Some(heading), [open, close]) = (self.heading.take(), self.form.heading) {
            self.text += &format!("\n{open}{heading}{close}\n");
        }
        self.text += &format!("{}{}\n", self.form.bullets[0], (self.form.escape)(words));
    }

    fn detail(&mut self, words: &str) {
        if !words.is_empty() {
            self.text += &format!("{}{}\n", self.form.bullets[1], (self.form.escape)(&line(words)));
        }
    }

    fn name(&self, team: &Report, handle: &str) -> String {
        if self.names_teams { format!("{}/{handle}", team.team) } else { handle.to_owned() }
    }

    fn work(&mut self, team: &Report, handle: &str, title: &str, more: &str) {
        let (name, title) = (self.name(team, handle), one_line(title));
        self.item(&format!("{name} {}{}", clip(&title, TITLE_BYTES), after(" — ", more)));
    }

    fn needs(&mut self, reports: &[Report], heading: &'static str, skipped: usize, most: usize) {
        self.heading = Some(heading);
        let mut needs = reports.iter().flat_map(|team| &team.needs).skip(skipped);
        for need in needs.by_ref().take(most) {
            self.item(&line(&need.text));
            self.text += &format!("{}`{}`\n", self.form.bullets[1], one_line(&need.command).replace('`', ""));
        }
        if let rest @ 1.. = needs.count() {
            self.item(&format!("And {rest} more, below."));
        }
    }

    fn index(&mut self, doubted: &[(&Report, &WorkReport)]) {
        let mut names: BTreeMap<ConcernKind, Vec<String>> = BTreeMap::new();
        for (team, work) in doubted {
            for concern in &work.concerns {
                names.entry(concern.kind()).or_default().push(self.name(team, &work.handle));
            }
        }
        self.heading = Some("Where to look");
        for (kind, names) in names {
            self.item(&format!("{}: {}", kind.label(), some_of(names, 8)));
        }
    }

    fn in_full(&mut self, team: &Report, work: &WorkReport) {
        self.work(team, &work.handle, &work.title, &work.facts());
        self.detail(&work.summary);
        for concern in &work.concerns {
            self.detail(&format!("{}{}", concern.kind().label(), after(": ", &concern.detail)));
        }
    }

    fn what_is_left(&mut self, reports: &[Report]) {
        self.heading = Some("Left");
        for team in reports {
            team.left.iter().for_each(|work| self.work(team, &work.handle, &work.title, &line(&work.awaits)));
            if let rest @ 1.. = team.left_count - team.left.len() as i64 {
                self.item(&format!("And {rest} more in Team {}.", team.team));
            }
        }
        self.heading = Some("Proposed follow-ups");
        for team in reports {
            team.proposals
                .iter()
                .for_each(|it| self.work(team, &it.handle, &it.title, &format!("by {}", it.by)));
        }
    }

    fn totals(&mut self, team: &Report) {
        self.item(&format!("Team {}: {}", team.team, team.totals()));
        let untried: Vec<&String> =
            team.works.iter().filter(|it| it.new_tests_untried).map(|it| &it.handle).collect();
        if !untried.is_empty() {
            self.detail(&format!(
                "Its Node has yet to try the new tests of {} without their code.",
                some_of(untried, 8)
            ));
        }
        for words in team.summary.lines().filter(|words| !words.trim().is_empty()).take(20) {
            self.detail(&format!("Its Host: {words}"));
        }
    }
}

fn line(words: &str) -> String {
    clip(&one_line(words), LINE_BYTES).into_owned()
}

fn after(separator: &str, words: &str) -> String {
    if words.is_empty() { String::new() } else { format!("{separator}{words}") }
}

impl Report {
    pub fn totals(&self) -> String {
        use WorkOutcome::*;
        let with =
            |outcome: WorkOutcome| self.works.iter().filter(|work| work.outcome() == outcome).count() as i64;
        let counts = [
            (with(Done), "done with nothing to land"),
            (with(Reverted), "reverted"),
            (with(Cancelled), "cancelled"),
            (self.left_count, "left"),
        ];
        let counts =
            counts.iter().filter(|(count, _)| *count > 0).map(|(count, what)| format!(", {count} {what}"));
        let (landed, usage) = (with(Landed), self.usage.unwrap_or_default().describe());
        format!("{landed} landed{}; {usage}", counts.collect::<String>())
    }
}

impl WorkReport {
    /// Its size, checks, returns, cost and time.
    pub fn facts(&self) -> String {
        let facts = [
            (self.outcome() == WorkOutcome::Done).then(|| "nothing to land".to_owned()),
            (self.files > 0)
                .then(|| format!("{} +{} -{}", counted(self.files, "file"), self.added, self.removed)),
            (!self.checks.is_empty()).then(|| format!("passed {}", some_of(self.check_names(40), 3))),
            self.new_tests_fail_without_code().then(|| "its tests fail without it".to_owned()),
            (self.returns > 0).then(|| counted(self.returns, "return")),
            self.usage.filter(|used| used.turns > 0).map(|used| match used.known_cost_usd > 0.0 {
                true => used.cost(),
                false => counted(used.turns, "turn"),
            }),
            self.seconds.map(|seconds| span(Duration::from_secs(seconds.unsigned_abs()))),
        ];
        facts.into_iter().flatten().collect::<Vec<String>>().join("; ")
    }

    /// The names of its checks, or the commands of those that have none.
    pub fn check_names(&self, most_bytes: usize) -> impl Iterator<Item = String> {
        self.checks.iter().map(move |gate| {
            let name = gate.strip_prefix("check-pass:").or(gate.strip_prefix("check:")).unwrap_or(gate);
            clip(&one_line(name), most_bytes).into_owned()
        })
    }
}

impl ConcernKind {
    pub fn label(self) -> &'static str {
        match self {
            Self::ChangedTests => "Changed or removed tests",
            Self::WaivedGate => "Waived gates",
            Self::Unchecked => "No check passed",
            Self::NotDone => "Not done, says its author",
            Self::IdleTests => "New tests pass without the code",
            Self::Permissions => "Permissions",
            Self::Ci => "CI",
            Self::Dependencies => "Dependencies",
            Self::FlakyCheck => "Flaky checks",
            Self::Large => "Large diff",
            Self::Assumptions => "Assumptions",
            Self::SkippedGate => "Skipped checks",
            Self::Unspecified => "Something else",
        }
    }
}
