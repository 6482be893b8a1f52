//! Reads the sections of a report. Both forms open with a RESULT section.

use crate::domain::words;

words! {
    /// What the submitter says came of the Work.
    pub enum Reported { Done, Blocked, Failed, Partial }
}

const HEADINGS: [&str; 11] = [
    "result",
    "summary",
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

/// The first word of the RESULT section. Free text has none.
pub fn result(summary: &str) -> Option<Reported> {
    let mut words = section(summary, "result")?.flat_map(|line| line.split(|c: char| !c.is_alphabetic()));
    match words.find(|word| !word.is_empty())?.to_lowercase().as_str() {
        "completed" => Some(Reported::Done),
        word => word.parse().ok(),
    }
}

/// Whether it states a RESULT, and has nothing under EVIDENCE.
pub fn lacks_evidence(report: &str) -> bool {
    let mut evidence = section(report, "evidence").into_iter().flatten();
    section(report, "result").is_some() && !evidence.any(|line| line.contains(char::is_alphanumeric))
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
    let (found, rest) = line.trim_start_matches(['#', '*', ' ']).split_at_checked(name.len())?;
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
    fn free_text_has_no_result() {
        for text in ["All done.", "Results: done", "The result: done", "RESULT: 42 tests pass", "## RESULT"] {
            assert_eq!(result(text), None, "{text}");
        }
    }

    proptest! {
        #[test]
        fn any_report_reads_the_same_however_it_was_saved_and_whatever_follows_its_result(
            report in r"((## |\*\*|)(Result|EVIDENCE|summary|resülts|.{0,7})(:|:\*\*|) ?(done|Failed|.{0,9})\n){0,6}",
        ) {
            let read = |report: &str| (result(report), lacks_evidence(report));
            let saved = format!("\u{feff}{}", report.to_ascii_uppercase().replace('\n', "\r\n"));
            prop_assert_eq!(read(&saved), read(&report));
            prop_assert_eq!(result(&format!("RESULT: partial\n{report}")), Some(Reported::Partial));
        }
    }
}
