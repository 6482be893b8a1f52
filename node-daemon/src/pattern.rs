//! Patterns: the regular expressions in this crate, and the globs that users write.

use std::{ops::Deref, path::Path, sync::OnceLock};

use harness_proto::{Code, Result};
use ignore::gitignore::{Gitignore, GitignoreBuilder};
use regex::Regex;

/// It is compiled when it is first used.
pub struct LazyRegex(&'static str, OnceLock<Regex>);

pub const fn regex(literal: &'static str) -> LazyRegex {
    LazyRegex(literal, OnceLock::new())
}

impl Deref for LazyRegex {
    type Target = Regex;

    #[expect(clippy::expect_used, reason = "it is only given literals, which the tests compile")]
    fn deref(&self) -> &Regex {
        self.1.get_or_init(|| Regex::new(self.0).expect("a regular expression in the source is valid"))
    }
}

/// Lines as in a `.gitignore`, in which `{a,b}` also stands for either.
pub struct Globs(Gitignore);

impl Globs {
    pub fn new<T: AsRef<str>>(lines: impl IntoIterator<Item = T>) -> Result<Self> {
        let invalid = |error: ignore::Error| {
            Code::InvalidArgument
                .because(error.to_string(), "Write it as in a .gitignore, with `{a,b}` for either.")
        };
        let mut builder = GitignoreBuilder::new(".");
        for line in lines {
            let line = line.as_ref();
            let (not, glob) = line.strip_prefix('!').map_or(("", line), |rest| ("!", rest));
            let glob = glob.strip_prefix('.').filter(|rest| rest.starts_with('/')).unwrap_or(glob);
            builder
                .add_line(None, &format!("{not}{}", if matches!(glob, "." | "/") { "*" } else { glob }))
                .map_err(invalid)?;
        }
        builder.build().map(Self).map_err(invalid)
    }

    /// `file` is relative to the project's root.
    pub fn matches(&self, file: &str) -> bool {
        self.says(file) == Some(true)
    }

    /// Whether the line that decides for `file` takes it in or, with `!`, leaves it out.
    pub fn says(&self, file: &str) -> Option<bool> {
        let found = self.0.matched_path_or_any_parents(Path::new(file), false);
        (!found.is_none()).then(|| found.is_ignore())
    }
}

/// A line of a `.gitignore` in `folder`, as one at the root would put it.
pub fn under(folder: &str, line: &str) -> String {
    let (not, glob) = line.strip_prefix('!').map_or(("", line), |rest| ("!", rest));
    let is_anchored = glob.trim_end_matches('/').contains('/') || matches!(glob, "." | "/");
    let glob = if glob == "." { "" } else { glob.trim_start_matches("./").trim_start_matches('/') };
    format!("{not}{}/{}{glob}", literal(folder), if is_anchored { "" } else { "**/" })
}

/// The line that matches just this path.
pub fn literal(path: &str) -> String {
    path.chars().fold("/".to_owned(), |line, letter| {
        format!("{line}{}{letter}", if r"\*?[{} ".contains(letter) { r"\" } else { "" })
    })
}

/// Those that match none of `files`.
pub fn unmatched_globs<'a>(globs: &'a [String], files: &[String]) -> Result<Vec<&'a String>> {
    let mut idle: Vec<&String> = Vec::new();
    for glob in globs {
        let one = Globs::new([glob.trim_start_matches('!')])?;
        idle.extend(Some(glob).filter(|_| !files.iter().any(|file| one.matches(file))));
    }
    Ok(idle)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn globs_mean_what_they_do_in_a_gitignore_with_braces() {
        let cases = [
            ("*.py", "a.py src/a.py", "a.pyc"),
            ("src/**/*.{ts,tsx}", "src/a.ts src/b/c.tsx", "lib/src/a.ts src/a.js"),
            ("docs", "docs docs/a.md web/docs/a.md", "docs.md"),
            ("docs/", "docs/a/b.md", "docs"),
            ("/a.txt ./b.txt", "a.txt b.txt", "src/a.txt src/b.txt"),
            ("src/** !*.md", "src/a.c", "src/a.md"),
            (".", "a src/b", ""),
        ];
        for (lines, taken, left) in cases {
            let globs = Globs::new(lines.split(' ')).unwrap();
            taken.split_whitespace().for_each(|file| assert!(globs.matches(file), "{lines}: {file}"));
            left.split_whitespace().for_each(|file| assert!(!globs.matches(file), "{lines}: {file}"));
        }
        assert!(Globs::new(["*.{ts"]).is_err());
    }
}
