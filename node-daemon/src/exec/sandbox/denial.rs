//! Finds a sandbox's refusal in what a program printed, and names the setting that would have allowed it.

use std::{
    ffi::OsStr,
    path::{Path, PathBuf},
};

use super::Sandbox;
use crate::pattern::{LazyRegex, regex};

static REFUSAL: LazyRegex = regex(r"(?i-u)permission denied|operation not permitted|EACCES|EPERM");
static PATH: LazyRegex = regex(r#"['"`‘](/[^'"`’\n]+)['"`’]|(?:^|[ =])(/[^ :,'"`]+)"#);
static MADE_UP: LazyRegex = regex(r"^\..*[0-9a-f]{8}");
/// Cargo names the path this many lines before the cause.
const LINES_BEFORE: usize = 3;

impl Sandbox {
    /// `command` is the one that takes `--writable` and `--readable`.
    pub fn explain(&self, printed: &str, command: &str) -> Option<String> {
        let lines: Vec<&str> = REFUSAL.find(printed).map(|_| printed.lines().collect())?;
        let sandbox = self.resolved();
        let refusals = lines.iter().enumerate().filter(|(_, line)| REFUSAL.is_match(line));
        refusals.take(20).find_map(|(number, _)| {
            // The last path comes first, because a line starts with the program's own.
            let nearest =
                lines[number.saturating_sub(LINES_BEFORE)..=number].iter().rev().find_map(|line| {
                    PATH.captures_iter(line).filter_map(|found| found.get(1).or(found.get(2))).last()
                })?;
            let (existing, missing) = split_at_missing(Path::new(nearest.as_str()))?;
            let flag = if sandbox.may_read(&existing) { "--writable" } else { "--readable" };
            // Such as the user's home, to grant which would be to give up the sandbox.
            let mut guarded = self.hidden.iter().chain(&self.readable).filter_map(|path| split_at_missing(path));
            let is_wide = guarded.any(|(real, rest)| {
                real.starts_with(&existing) && (real != existing || rest.is_some() && flag == "--writable")
            });
            let (path, first) = match is_wide {
                true => (existing.join(missing?), "makes that, and then "),
                false => (existing.clone(), ""),
            };
            let quoted = shlex::try_quote(path.to_str()?).ok().filter(|_| !sandbox.may_write(&existing))?;
            let is_scratch = missing.is_some_and(|name| MADE_UP.is_match(&name.to_string_lossy()));
            let instead = match is_wide && is_scratch {
                true => " If that name changes each time, start the command with `HOME=$TMPDIR` instead.",
                false => "",
            };
            Some(format!(
                "harness: the sandbox keeps this from {}. An operator {first}allows it with `{command} {flag} {quoted}`.{instead}",
                path.display()
            ))
        })
    }
}

/// The real path of as much of `path` as exists, and the name that comes next.
fn split_at_missing(path: &Path) -> Option<(PathBuf, Option<&OsStr>)> {
    path.ancestors()
        .find_map(|part| Some((part.canonicalize().ok()?, path.strip_prefix(part).ok()?.iter().next())))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_usual_programs_refusals_name_a_folder_that_can_be_granted() {
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path().canonicalize().unwrap();
        ["own", "keys", "data"].iter().for_each(|name| std::fs::create_dir(root.join(name)).unwrap());
        let sandbox = Sandbox {
            writable: vec![root.join("own")],
            hidden: vec![root.join("keys")],
            ..Sandbox::default()
        };
        let advice = |printed: &str| {
            let root = root.to_str().unwrap();
            let said = sandbox.explain(&printed.replace('@', root), "grant")?;
            Some(said.split('`').nth(1).unwrap().replace(root, "@"))
        };
        for printed in [
            "/bin/sh: 1: cannot create @/data/new: Permission denied",
            "touch: cannot touch '@/data/a b': Permission denied",
            "PermissionError: [Errno 13] Permission denied: '@/data/x/y'",
            "Error: EACCES: permission denied, mkdir '@/data/x'",
            "error: failed to create directory `@/data/debug`\n\nCaused by:\n  Permission denied (os error 13)",
        ] {
            assert_eq!(advice(printed).as_deref(), Some("grant --writable @/data"), "{printed}");
        }
        assert_eq!(advice("cat: @/keys: Permission denied").as_deref(), Some("grant --readable @/keys"));
        assert_eq!(
            advice("mkdir: '@/.app/state': Permission denied").as_deref(),
            Some("grant --writable @/.app")
        );
        let scratch = format!("EACCES: mkdir '{}/.node-spawn-wrap-13-bde45038aa87'", root.display());
        assert!(sandbox.explain(&scratch, "grant").unwrap().contains("`HOME=$TMPDIR`"));
        assert_eq!(advice("cannot write in '@': Permission denied"), None);
        assert_eq!(advice("sh: 1: @/own/run.sh: Permission denied"), None);
        assert_eq!(advice("cannot open @/data/x: No such file"), None);
    }
}
