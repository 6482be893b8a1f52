//! Reads the sections of a report. Both forms open with a RESULT section.

use strum::{Display, EnumString};

use super::ids::Handle;

/// What its author says came of the Work.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Display, EnumString)]
#[strum(serialize_all = "snake_case")]
pub enum Reported {
    #[strum(to_string = "done", serialize = "completed")]
    Done,
    Blocked,
    Failed,
    Partial,
    /// The rest is for the Host to answer.
    #[strum(to_string = "question", serialize = "plan")]
    Question,
}

const HEADINGS: [&str; 12] = [
    "result",
    "summary",
    "assumptions",
    "coverage",
    "key decisions",
    "worktree",
    "artifacts",
    "files changed",
    "commands & tests",
    "evidence",
    "blockers",
    "suggested next",
];

/// What its RESULT line says. Free text has none.
pub fn result(report: &str) -> Option<Reported> {
    stated(report).map(|(result, _)| result)
}

/// The Work that it names as `RESULT: blocked on W2, W3`.
pub fn blocked_on(report: &str) -> Vec<Handle> {
    let words = stated(report).map_or("", |(_, line)| line).split(|c: char| !c.is_alphanumeric());
    let joins = |word: &&str| ["", "on", "by", "and"].iter().any(|join| word.eq_ignore_ascii_case(join));
    words.filter(|word| !joins(word)).skip(1).map_while(Handle::parse).collect()
}

/// What a report asks, without the line that only says that it does.
pub fn question(report: &str) -> &str {
    let asked =
        report.strip_prefix("RESULT: question").map(|rest| rest.trim_start_matches([':', '.']).trim());
    asked.filter(|asked| !asked.is_empty()).unwrap_or(report)
}

/// The result, and the text that it starts. Of several, one in capitals counts before a tool's "Result: …", and any
/// other before done.
fn stated(report: &str) -> Option<(Reported, &str)> {
    let lines: Vec<&str> = outside_code(report).collect();
    let found = lines.iter().enumerate().filter_map(|(place, line)| {
        let line = line.find(". RESULT:").map_or(*line, |start| &line[start + 1..]);
        let mut section =
            [after_heading(line, "result")?].into_iter().chain(lines[place + 1..].iter().copied());
        let text = section.find(|text| text.contains(char::is_alphabetic))?;
        let word = text.split(|c: char| !c.is_alphabetic()).find(|word| !word.is_empty())?;
        Some((line.contains("RESULT"), word.to_lowercase().parse::<Reported>().ok()?, text))
    });
    let first = found.min_by_key(|(in_capitals, result, _)| (!in_capitals, *result == Reported::Done));
    first.map(|(_, result, text)| (result, text))
}

/// The lines that are in no code block, unless one holds the whole report.
fn outside_code(report: &str) -> impl Iterator<Item = &str> {
    let is_fence = |line: &str| ["```", "~~~"].iter().any(|fence| line.trim_start().starts_with(fence));
    let report = report.trim_start_matches('\u{feff}').trim();
    let mut is_inside = is_fence(report) && report.ends_with("```") && report.matches("```").count() == 2;
    report.lines().filter(move |line| {
        is_inside ^= is_fence(line);
        !is_inside
    })
}

/// Whether it states a RESULT, and has nothing under EVIDENCE.
pub fn lacks_evidence(report: &str) -> bool {
    let mut evidence = section(report, "evidence").into_iter().flatten();
    section(report, "result").is_some() && !evidence.any(|line| line.contains(char::is_alphanumeric))
}

/// What is under SUMMARY. With no such heading, it is what comes before any other, less the stated result.
pub fn summary(report: &str) -> String {
    let is_other = |line: &str| HEADINGS[1..].iter().any(|name| after_heading(line, name).is_some());
    let opening = report.lines().take_while(|line| !is_other(line));
    let opening = opening.map(|line| match (after_heading(line, "result"), result(line)) {
        (Some(rest), Some(_)) => {
            let rest = rest.trim_start_matches(|c: char| !c.is_alphabetic());
            rest.trim_start_matches(char::is_alphabetic)
                .trim_start_matches(['.', ',', ':', ';', '-', '*', ' '])
        }
        (Some(_), None) if line.starts_with('#') => "",
        _ => line,
    });
    text_under(report, "summary").unwrap_or_else(|| Vec::from_iter(opening).join("\n").trim().to_owned())
}

/// Why Work is blocked, without the headings, if its reason is a report.
pub fn obstacle(reason: &str) -> String {
    let told = result(reason).map(|_| listed_under(reason, "blockers").unwrap_or_else(|| summary(reason)));
    told.filter(|told| !told.is_empty()).unwrap_or_else(|| reason.to_owned())
}

pub fn assumptions(report: &str) -> Option<String> {
    listed_under(report, "assumptions")
}

/// What is under a heading, unless that says that there are none.
fn listed_under(report: &str, name: &str) -> Option<String> {
    let is_none = |text: &str| {
        let words = text.trim_matches(|c: char| !c.is_alphanumeric()).to_lowercase();
        ["", "none", "n/a", "no", "nothing", &format!("no {name}"), "none made", "none needed"]
            .contains(&&*words)
    };
    text_under(report, name).filter(|text| !is_none(text))
}

fn text_under(report: &str, name: &str) -> Option<String> {
    let text = Vec::from_iter(section(report, name)?).join("\n");
    Some(text.trim_start_matches([':', '*']).trim().to_owned())
}

/// The lines under a `## NAME` or `NAME:` heading, in any letter case, starting with the rest of its own.
fn section<'a>(report: &'a str, name: &str) -> Option<impl Iterator<Item = &'a str> + use<'a>> {
    let mut lines = report.lines();
    let first = lines.by_ref().find_map(|line| after_heading(line, name))?;
    let rest = lines.take_while(|line| HEADINGS.iter().all(|next| after_heading(line, next).is_none()));
    Some([first].into_iter().chain(rest))
}

fn after_heading<'a>(line: &'a str, name: &str) -> Option<&'a str> {
    let line = line.trim_start_matches(['\u{feff}', ' ', '\t']);
    let bare = line.trim_start_matches(['#', '*', '-', ' ']);
    // A sentence that starts with `RESULT: done` in backticks is only talking about it.
    let inner = bare.trim_end().strip_prefix('`').and_then(|rest| rest.strip_suffix('`'));
    let bare = inner.filter(|inner| !inner.contains('`')).unwrap_or(bare);
    let (found, rest) = bare.split_at_checked(name.len())?;
    let rest = rest.trim_start_matches(['*', ' ']);
    let is_heading = rest.starts_with(':') || (line.starts_with('#') && rest.trim().is_empty());
    (found.eq_ignore_ascii_case(name) && is_heading).then_some(rest)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn both_heading_styles_are_understood_in_any_case() {
        assert_eq!(result("## RESULT\r\n\r\nCompleted.\r\n## SUMMARY\r\nx"), Some(Reported::Done));
        assert_eq!(result("Summary: x\nresult: partial - two left"), Some(Reported::Partial));
        assert_eq!(result("\u{feff}**Result:** FAILED"), Some(Reported::Failed));
    }

    #[test]
    fn a_result_needs_something_under_evidence() {
        assert!(lacks_evidence("RESULT: done\nSUMMARY: the evidence is good"));
        assert!(lacks_evidence("## Result\r\ndone\r\n## Evidence\r\n-\r\n## Blockers\r\nnone"));
        assert!(!lacks_evidence("result: done\nevidence:\n12 tests pass") && !lacks_evidence("Over to you."));
    }

    #[test]
    fn an_obstacle_is_a_reports_blockers_or_else_its_summary_and_any_other_reason_whole() {
        for reason in [
            "RESULT: blocked\nSUMMARY: Wrote half.\nBLOCKERS: No key.\nEVIDENCE: x",
            "RESULT: blocked\nSUMMARY: No key.\nBLOCKERS: None.",
            "RESULT: failed\nNo key.",
            "No key.",
        ] {
            assert_eq!(obstacle(reason), "No key.");
        }
        for reason in ["RESULT: blocked", "No key.\nEvidence: x"] {
            assert_eq!(obstacle(reason), reason);
        }
    }

    #[test]
    fn a_summary_and_assumptions_are_found_with_or_without_headings() {
        let read = |report| (summary(report), assumptions(report));
        let whole = "RESULT: done\r\n**Summary:** Adds a.\r\nAnd b.\r\nASSUMPTIONS: UTC.\r\nEVIDENCE: x";
        assert_eq!(read(whole), ("Adds a.\nAnd b.".to_owned(), Some("UTC.".to_owned())));
        assert_eq!(read("RESULT: done. Adds a.\n## Assumptions\n- None."), ("Adds a.".to_owned(), None));
        assert_eq!([summary("RESULT: done"), summary("Result: 5 pass")], ["", "Result: 5 pass"]);
    }

    #[test]
    fn free_text_has_no_result() {
        for text in ["All done.", "Results: done", "The result: done", "RESULT: 42 tests pass", "## RESULT"] {
            assert_eq!(result(text), None, "{text}");
        }
    }

    #[test]
    fn a_result_is_read_as_models_write_it_and_not_where_they_quote_one() {
        use Reported::{Blocked, Done, Question};
        let cases = [
            ("All set.\n\n`RESULT: done`\nSUMMARY: x", Some(Done)),
            ("- RESULT: done", Some(Done)),
            ("All implemented. RESULT: done.", Some(Done)),
            ("```text\nRESULT: done\nSUMMARY: x\n```", Some(Done)),
            ("Result: 5 tests pass\nresult: failed at first\nRESULT: done", Some(Done)),
            ("RESULT: done\nIt was:\n```\nRESULT: FAILED (3 errors)\n```", Some(Done)),
            ("Result: done with step 1.\nResult: blocked", Some(Blocked)),
            ("RESULT: done\nRESULT: plan", Some(Question)),
            ("RESULT: blocked\n```\nresult: done\n```", Some(Blocked)),
            ("I will write:\n```\nRESULT: done\n```\nBut first: which database?", None),
            ("`RESULT: done` would be wrong, since `half` is missing.", None),
            ("- `RESULT: done` submits it.\n> RESULT: done", None),
        ];
        for (report, expected) in cases {
            assert_eq!(result(report), expected, "{report}");
        }
    }

    #[test]
    fn only_handles_right_after_blocked_are_waited_for() {
        assert_eq!(blocked_on("RESULT: Blocked on W2, w3 and W4: see W5\nW6"), [2, 3, 4].map(Handle));
        assert_eq!(blocked_on("RESULT: blocked, because W2 broke it"), []);
    }

    proptest! {
        #[test]
        fn any_report_reads_the_same_however_it_was_saved_and_whatever_follows_its_result(
            report in r"((## |\*\*|)(Result|EVIDENCE|summary|resülts|.{0,7})(:|:\*\*|) ?(done|Failed|.{0,9})\n){0,6}",
        ) {
            let read = |report: &str| (result(report), lacks_evidence(report));
            let saved = format!("\u{feff}{}", report.replace('\n', "\r\n"));
            prop_assert_eq!(read(&saved), read(&report));
            prop_assert_eq!(result(&format!("RESULT: partial\n{report}")), Some(Reported::Partial));
        }
    }
}
