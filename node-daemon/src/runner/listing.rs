//! What a test runner says that it ran: Cargo's, nextest's, pytest's, unittest's, Go's, Node's, Jest's, Mocha's,
//! Vitest's, and any that prints TAP or `PASS name`.

use std::{
    collections::{BTreeMap, BTreeSet},
    ffi::{OsStr, OsString},
    fs,
    path::Path,
};

use crate::{
    config::Environment,
    pattern::{LazyRegex, regex},
};

/// A test's line has its name in the one group that matches.
static PASSED: LazyRegex = regex(
    r"^(?:test (.+) \.\.\. ok|PASS +\[.*\] .* ([^ ]+)|(?:--- )?PASS(?:ED)?:? +([^\[].*)|ok +(?:[0-9]+ )?(?:- )?([^\t]+)|[✔✓] (.+))$",
);
static FAILED: LazyRegex = regex(
    r"^(?:test (.+) \.\.\. FAILED|FAIL +\[.*\] .* ([^ ]+)|FAILED ([^ (]+).*|(?:--- )?FAIL:? +([^\[].*)|not ok +(?:[0-9]+ )?(?:- )?(.+)|[✖✕✗] (.+[^:]))$",
);
/// Linters and bundlers put a tick or a cross before their sums, which differ from one commit to the next.
static TOOLS_SUM: LazyRegex = regex(
    r"^[✔✓✖✕✗] +([0-9]+ (problem|error|warning|module|file)s?( |$)|(built|Compiled( successfully)?) in [0-9]|Generating static pages)",
);
static NOT_RUN: LazyRegex = regex(r"(?i-u) # (skip|todo)");
/// A time, a line number or a test's parameters.
static TRAILER: LazyRegex = regex(r"( \((line )?[0-9.]+ ?m?s?\).*| [0-9.]+ ?ms|\[.*\])$");
static COUNT: LazyRegex = regex(
    r"([0-9]+) (?:passed|passing|failed|failing)|^Ran ([0-9]+) tests? in|(?:skipped|expected failures)=([0-9]+)",
);
static FAILURES: LazyRegex = regex(r"[1-9][0-9]* (failed|failing|errors?)");
static BEGINS: LazyRegex = regex(r"^(running [0-9]+ tests?|=+ test session starts =+)$");
static ENDS: LazyRegex = regex(r"^test result: |^=+ .* in [0-9.]+s.* =+$");
static FOUND_NONE: LazyRegex = regex(
    r"^(=+ )?(no tests ran|[0-9]+ deselected)(, [0-9]+ warnings?)? in|^No test(s| files) found|^Error: No test files found|^Ran 0 tests",
);
static LOW_COVERAGE: LazyRegex = regex(
    r"^(ERROR: )?Coverage failure: |^FAIL Required test coverage of |[Cc]overage .*(threshold .* not met|does not meet .*threshold)",
);

const MOST_LINE_BYTES: usize = 1000;
const MOST_NAMES: usize = 100_000;
/// The lines that only [`Listing::ask_for`] makes a runner print.
const ASKED_FOR: [&str; 6] = ["PASSED ", "=== RUN ", "=== PAUSE ", "=== CONT ", "=== NAME ", "--- PASS: "];

#[derive(Clone, Default)]
pub struct Listing {
    /// How often each name passed. It has no file or module in it, so that a test may move.
    passed: BTreeMap<String, usize>,
    failed: BTreeSet<String>,
    /// How many ran, by the runner's own sums.
    counted: usize,
    /// Runners that have begun, and have not summed up.
    unfinished: usize,
    found_none: bool,
    lacks_coverage: bool,
    /// By its own sums, a test failed or could not be run.
    counts_failures: bool,
    line: Vec<u8>,
}

impl Listing {
    /// Has pytest and Go name the tests that pass, as the other runners do.
    pub fn ask_for(environment: &mut Environment) {
        let get = |name: &str| environment.get(OsStr::new(name)).cloned();
        // The variable would hide what `go env -w` has stored.
        let stored =
            get("HOME").and_then(|home| fs::read_to_string(Path::new(&home).join(".config/go/env")).ok());
        let stored = stored
            .and_then(|text| text.lines().find_map(|line| line.strip_prefix("GOFLAGS=")).map(OsString::from));
        let own = [
            ("PYTEST_ADDOPTS", "-rpfE", get("PYTEST_ADDOPTS")),
            ("GOFLAGS", "-test.v=true", get("GOFLAGS").or(stored)),
        ];
        for (name, flag, theirs) in own {
            let flags = OsString::from_iter([flag.into(), " ".into(), theirs.unwrap_or_default()]);
            environment.insert(name.into(), flags);
        }
    }

    /// `log`, without those names.
    pub fn trim(log: &str) -> String {
        let is_noise = |line: &&str| ASKED_FOR.iter().any(|start| line.trim_start().starts_with(start));
        log.split_inclusive('\n').filter(|line| !is_noise(line)).collect()
    }

    pub fn read(&mut self, bytes: &[u8]) {
        let mut rest = bytes;
        while !rest.is_empty() {
            let end = memchr::memchr(b'\n', rest);
            let part = &rest[..end.unwrap_or(rest.len())];
            self.line.extend(&part[..part.len().min(MOST_LINE_BYTES - self.line.len())]);
            let Some(end) = end else { return };
            let line = std::mem::take(&mut self.line);
            self.note(String::from_utf8_lossy(&line).trim());
            rest = &rest[end + 1..];
        }
    }

    fn note(&mut self, line: &str) {
        let name = |pattern: &LazyRegex| {
            let groups = pattern.captures(line).filter(|_| !NOT_RUN.is_match(line))?;
            let whole = groups.iter().skip(1).flatten().next()?.as_str();
            let name = TRAILER.replace(whole, "").rsplit("::").next()?.to_owned();
            // Node counts a file that has run no test as one that passed.
            Some(name)
                .filter(|name| ![".js", ".mjs", ".cjs", ".ts"].iter().any(|ending| name.ends_with(ending)))
        };
        if LOW_COVERAGE.is_match(line) {
            self.lacks_coverage = true;
            return;
        }
        if TOOLS_SUM.is_match(line) {
            return;
        }
        let has_room = self.passed.len() + self.failed.len() < MOST_NAMES;
        if let Some(name) = name(&PASSED).filter(|_| has_room) {
            *self.passed.entry(name).or_default() += 1;
        } else if let Some(name) = name(&FAILED).filter(|_| has_room) {
            self.failed.insert(name);
        } else if !["Test Suites:", "Test Files", "Snapshots:"].iter().any(|start| line.starts_with(start)) {
            for found in COUNT.captures_iter(line) {
                let number =
                    |group: usize| found.get(group).and_then(|it| it.as_str().parse().ok()).unwrap_or(0);
                let ran = usize::saturating_add(number(1), number(2));
                self.counted = self.counted.saturating_add(ran).saturating_sub(number(3));
            }
            self.unfinished = (self.unfinished + usize::from(BEGINS.is_match(line)))
                .saturating_sub(usize::from(ENDS.is_match(line)));
            self.counts_failures |= FAILURES.is_match(line);
            self.found_none |= FOUND_NONE.is_match(line);
        }
    }

    pub fn names_tests(&self) -> bool {
        self.named() + self.counted > 0
    }

    pub fn found_none(&self) -> bool {
        self.found_none && !self.names_tests()
    }

    /// Whether every test passed, and they covered too little of the code.
    pub fn lacks_only_coverage(&self) -> bool {
        self.lacks_coverage && self.failed.is_empty() && !self.counts_failures && !self.is_unfinished()
    }

    pub fn is_unfinished(&self) -> bool {
        self.unfinished > 0
    }

    pub fn failed(&self) -> impl Iterator<Item = &String> {
        self.failed.iter()
    }

    fn named(&self) -> usize {
        self.passed.values().sum::<usize>() + self.failed.len()
    }

    pub fn ran_more_than(&self, other: &Self) -> bool {
        self.named() > other.named() || self.counted > other.counted
    }

    /// The tests that ran here, and that `later` does not show as passed.
    pub fn lost_in(&self, later: &Self) -> Vec<String> {
        let passed = self.passed.iter().map(|(name, times)| (name, *times));
        let ran = passed.chain(self.failed.iter().map(|name| (name, 1)));
        let lost = ran.filter(|(name, times)| later.passed.get(*name).is_none_or(|now| now < times));
        let names: Vec<String> = lost.map(|(name, _)| format!("{name} is gone or skipped")).collect();
        match names.is_empty() && later.counted < self.counted {
            true => vec![format!("{} tests ran before, and {} do now", self.counted, later.counted)],
            false => names,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn listing(output: &str) -> Listing {
        let mut listing = Listing::default();
        output.as_bytes().chunks(7).for_each(|part| listing.read(part));
        listing
    }

    #[test]
    fn each_runner_shows_a_test_that_is_no_longer_run() {
        let outputs = [
            ("test a::adds ... ok\n", "test a::adds ... ignored\n"),
            ("test src/a.rs - m::adds (line 3) ... ok\n", ""),
            ("        PASS [   0.01s] app a::adds\n", "        SKIP [   0.01s] app a::adds\n"),
            ("PASSED tests/test_a.py::Sums::adds[1-2]\r\n", "1 skipped in 0.1s\n"),
            ("--- PASS: adds (0.00s)\nok  \tapp\t0.1s\n", "--- SKIP: adds (0.00s)\nok  \tapp\t0.1s\n"),
            ("    ok 1 - adds\n", "ok 1 - adds # SKIP\nok 2 - /app/test/a.js\n"),
            ("✔ adds (0.5ms)\n", "✔ adds (0.1ms) # SKIP\n"),
        ];
        for (before, after) in outputs {
            assert_eq!(listing(before).lost_in(&listing(after)), ["adds is gone or skipped"], "{before}");
            assert!(!listing(after).names_tests() && listing(before).lost_in(&listing(before)).is_empty());
        }
        let sums = [
            ("Ran 3 tests in 0.1s\nOK\n", "Ran 3 tests in 0.1s\nOK (skipped=1)\n"),
            (
                "Test Suites: 1 passed\nTests: 3 passed, 3 total\n",
                "Test Suites: 2 passed\nTests: 1 skipped, 2 passed\n",
            ),
        ];
        for (before, after) in sums {
            assert_eq!(listing(before).lost_in(&listing(after)), ["3 tests ran before, and 2 do now"]);
        }
    }

    #[test]
    fn a_failure_is_put_down_to_coverage_only_if_the_runner_says_so_and_nothing_else() {
        let low = "FAIL Required test coverage of 90% not reached. Total coverage: 80.00%\n";
        assert!(listing(&format!("{low}2 passed in 0.1s\n")).lacks_only_coverage());
        assert!(
            listing("Jest: \"global\" coverage threshold for lines (90%) not met: 80%\n")
                .lacks_only_coverage()
        );
        assert!(!listing(&format!("{low}1 passed, 1 error in 0.1s\n")).lacks_only_coverage());
        assert!(!listing("✔ zero\n1) adds\n1 failing\n").lacks_only_coverage());
    }

    #[test]
    fn what_a_linter_or_a_bundler_sums_up_is_no_test() {
        let sums = "✖ 53 problems (0 errors, 53 warnings)\n✓ 34 modules transformed.\n✓ built in 1.2s\n✓ Compiled in 3s\n";
        assert!(!listing(sums).names_tests() && listing("✔ 2 filters agree\n").names_tests());
    }

    #[test]
    fn a_filter_may_match_none_of_the_tests() {
        assert!(listing("517 deselected in 0.58s\n").found_none());
        assert!(!listing("1 failed, 517 deselected in 0.58s\n").found_none());
    }

    #[test]
    fn a_test_may_move_and_a_runner_must_finish() {
        assert!(listing("PASSED a.py::adds\n").lost_in(&listing("PASSED b.py::adds\n")).is_empty());
        assert!(listing("running 2 tests\ntest a ... ok\n").is_unfinished());
        assert!(
            !listing("running 1 test\ntest a ... ok\ntest result: ok. 1 passed; 0 failed\n").is_unfinished()
        );
    }
}
