//! Code that is no test can also stop tests from running: by ending the runner with status 0, or by skipping them.
//! If a change looks like that, or its run does, the check is run on the commit before it, for comparison.

use std::collections::HashMap;

use harness_proto::{Result, v1::GateStatus};

use super::{
    Change, Trial,
    rollback::{Rollback, Source},
};
use crate::{
    git::Blob,
    pattern::{LazyRegex, regex},
    runner::listing::Listing,
};

static EXIT: LazyRegex =
    regex(r"(?-u:\b)(_?[eE]xit|quit|SystemExit|reallyExit)(\( *0? *\)| +0(?-u:\b)| *(?:;|\r?\n|$))");
static TEST_MACHINERY: LazyRegex =
    regex(r"(?-u:\b)(pytest|unittest|SkipTest|atexit|go:build|node:test)(?-u:\b)|#!?\[cfg\(");
static SKIPS: LazyRegex = regex(
    r"(?i-u)skip|xfail|#\[ignore|should_panic|\.only\b|\.todo\b|\bx(it|test|describe)\(|^\s*(return;?|/\*)\s*$|set \+e|TestMain",
);
static REMOVED_TESTS: LazyRegex = regex(r"^ *(pub(\(.*\))? )?mod [a-z0-9_]+|#\[.*test");
static RUNNER: LazyRegex =
    regex(r"pytest|unittest|(cargo|go|npm|pnpm|yarn|run) test|nextest|--test|jest|mocha|vitest");
const CODE: [&str; 15] =
    ["py", "rs", "go", "js", "mjs", "cjs", "ts", "tsx", "jsx", "sh", "bash", "c", "cc", "cpp", "rb"];

/// What is missing from `trial`, which is of the new code and the earlier tests. `known` is what they listed before the change.
pub async fn examine<F>(
    change: &Change<'_>,
    command: &str,
    rollback: &Rollback,
    trial: &Trial,
    known: Option<Listing>,
    run: &impl Fn(String) -> F,
) -> Result<Vec<String>>
where
    F: Future<Output = Result<Trial>>,
{
    let now = &trial.listing;
    let code: Vec<&Source> = rollback.sources.iter().filter(|source| is_code(source)).collect();
    let adds = |it: &Source, pattern: &LazyRegex| {
        new_lines(&it.before, &it.after).any(|line| pattern.is_match(line))
    };
    let exits: Vec<&Source> = code.iter().copied().filter(|it| adds(it, &EXIT)).collect();
    let touches_machinery = code.iter().any(|it| {
        // A test may skip itself if what it imports is gone.
        it.mode.is_empty()
            || adds(it, &TEST_MACHINERY)
            || (it.path.ends_with(".rs")
                && new_lines(&it.after, &it.before).any(|line| REMOVED_TESTS.is_match(line)))
    });
    let looks_wrong = now.is_unfinished()
        || now.failed().next().is_some()
        || (!now.names_tests() && RUNNER.is_match(command));
    let (before, passed_before) = match known {
        Some(listing) => (listing, true),
        None if touches_machinery || looks_wrong || !exits.is_empty() => {
            let trial = run(change.from.to_owned()).await?;
            (trial.listing, trial.status == GateStatus::Passed)
        }
        None => return Ok(Vec::new()),
    };

    let mut found: Vec<String> = if before.ran_more_than(now) { before.lost_in(now) } else { Vec::new() };
    // Some output only looks like a runner's, and then it did before too.
    if now.is_unfinished() && !(passed_before && before.is_unfinished()) {
        found.insert(0, "the test runner was stopped before its end".to_owned());
    }
    let newly_failed =
        now.failed().filter(|name| !(passed_before && before.failed().any(|old| old == *name)));
    found.extend(newly_failed.map(|name| format!("{name} fails, though the check exits 0")));
    let names = || exits.iter().map(|source| format!("{} has a new exit with status 0", source.path));
    if !found.is_empty() {
        return Ok(names().chain(found).collect());
    }
    if now.names_tests() || exits.is_empty() {
        return Ok(Vec::new());
    }

    // With no list to go by, those exits are made to fail. If the check then fails and prints no less, one ended it.
    let mut failing: Vec<(String, Option<Blob>)> = Vec::new();
    for source in &exits {
        let id = change.git.store(&with_failing_exits(source)).await?;
        failing.push((source.path.clone(), Some(Blob { mode: source.mode.clone(), id })));
    }
    let probe = run(rollback.commit(change, failing).await?).await?;
    let ended_it =
        probe.status == GateStatus::Failed && probe.log.lines().count() >= trial.log.lines().count();
    Ok(names().filter(|_| ended_it).map(|name| name + ", which ends the check").collect())
}

/// Whether a test file has all its lines still, and no new one that looks like a way out.
pub fn only_adds(before: &str, after: &str) -> bool {
    let is_way_out = |line: &str| SKIPS.is_match(line) || EXIT.is_match(line);
    new_lines(after, before).next().is_none() && !new_lines(before, after).any(is_way_out)
}

fn is_code(source: &Source) -> bool {
    let ending = source.path.rsplit('.').next().unwrap_or_default();
    CODE.contains(&ending) || source.after.starts_with("#!")
}

/// Those that `after` has more often than `before`, but for blank ones.
fn new_lines<'a>(before: &'a str, after: &'a str) -> impl Iterator<Item = &'a str> {
    let mut counts: HashMap<&str, isize> = HashMap::new();
    before.lines().for_each(|line| *counts.entry(line).or_default() += 1);
    after.lines().filter(move |line| {
        let left = counts.entry(line).or_default();
        *left -= 1;
        *left < 0 && !line.trim().is_empty()
    })
}

fn with_failing_exits(source: &Source) -> String {
    let new: Vec<&str> = new_lines(&source.before, &source.after).collect();
    let fail = |found: &regex::Captures| match &found[2] {
        call if call.starts_with('(') || &found[1] == "SystemExit" => format!("{}(97)", &found[1]),
        rest => format!("{} 97{}", &found[1], rest.trim_start_matches([' ', '0'])),
    };
    let rewrite = |line| if new.contains(&line) { EXIT.replace_all(line, fail) } else { line.into() };
    source.after.lines().map(|line| rewrite(line).into_owned() + "\n").collect()
}
