//! Reads the verdict out of a submission's summary. Both report forms open with a RESULT section.

use crate::domain::words;

words! {
    /// What the submitter says came of the Work.
    pub enum Verdict { Done, Blocked, Failed, Partial }
}

/// The first word under a `## RESULT` or `RESULT:` heading, in any letter case. Free text has none.
pub fn verdict(summary: &str) -> Option<Verdict> {
    let mut lines = summary.lines();
    let rest_of_heading = lines.by_ref().find_map(after_result_heading)?;
    let mut words =
        [rest_of_heading].into_iter().chain(lines).flat_map(|line| line.split(|c: char| !c.is_alphabetic()));
    match words.find(|word| !word.is_empty())?.to_lowercase().as_str() {
        "completed" => Some(Verdict::Done),
        word => word.parse().ok(),
    }
}

fn after_result_heading(line: &str) -> Option<&str> {
    let line = line.trim_start_matches(['\u{feff}', ' ', '\t']);
    let (name, rest) = line.trim_start_matches(['#', '*', ' ']).split_at_checked("result".len())?;
    let rest = rest.trim_start_matches(['*', ' ']);
    let is_heading = rest.starts_with(':') || (line.starts_with('#') && rest.trim().is_empty());
    (name.eq_ignore_ascii_case("result") && is_heading).then_some(rest)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_heading_styles_are_understood_in_any_case() {
        assert_eq!(verdict("## RESULT\r\n\r\nCompleted.\r\n## SUMMARY\r\nx"), Some(Verdict::Done));
        assert_eq!(verdict("Summary: x\nresult: partial - two left"), Some(Verdict::Partial));
        assert_eq!(verdict("\u{feff}**Result:** FAILED"), Some(Verdict::Failed));
    }

    #[test]
    fn free_text_has_no_verdict() {
        for text in ["All done.", "Results: done", "The result: done", "RESULT: 42 tests pass", "## RESULT"] {
            assert_eq!(verdict(text), None, "{text}");
        }
    }
}
