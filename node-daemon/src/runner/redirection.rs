//! Turns what the user's shell aims at their checkout towards a worktree, so that it is the worktree's code that runs.

use std::{
    env,
    ffi::{OsStr, OsString},
    path::{Path, PathBuf},
};

use harness_proto::{Error, Result, file};
use serde_json::json;

use crate::config::Environment;

/// The folder of `sitecustomize.py`, for a command that sets PYTHONPATH itself.
const HOOK_VARIABLE: &str = "HARNESS_PYTHON_HOOK";
/// How the line begins that `sitecustomize.py` prints if Python got to the checkout all the same.
const ESCAPED: &str = "harness: Python imported ";

/// `python` is the folder for [`sitecustomize`].
pub fn apply(environment: &mut Environment, checkout: &Path, worktree: &Path, python: &Path) -> Result<()> {
    file::private_folder(python)?;
    let moved = |path: PathBuf| {
        let inner = path.strip_prefix(checkout).ok().filter(|_| !path.starts_with(worktree));
        let there = inner.map(|inner| worktree.components().chain(inner.components()).collect::<PathBuf>());
        there.filter(|it| it.exists()).unwrap_or(path)
    };
    for (_, value) in environment.iter_mut().filter(|(name, _)| *name != "HOME") {
        if env::split_paths(value).any(|path| path.starts_with(checkout)) {
            *value = env::join_paths(env::split_paths(value).map(moved)).map_err(Error::internal)?;
        }
    }
    let mut search = OsString::from(python);
    search.extend(environment.get(OsStr::new("PYTHONPATH")).iter().flat_map(|rest| [OsStr::new(":"), rest]));
    environment.extend([("PYTHONPATH".into(), search), (HOOK_VARIABLE.into(), python.into())]);
    Ok(())
}

/// An editable install names the checkout in the interpreter's own files, where no variable reaches.
pub fn sitecustomize(checkout: &Path, worktree: &Path) -> String {
    let arguments = json!([checkout.to_string_lossy(), worktree.to_string_lossy(), ESCAPED]);
    format!("{}\n\n_start(*{arguments})\n", include_str!("sitecustomize.py"))
}

/// The same shell script, with that hook kept wherever it sets PYTHONPATH.
pub fn keeping_the_hook(script: &str) -> String {
    let hook = format!("PYTHONPATH=${{{HOOK_VARIABLE}:+\"${HOOK_VARIABLE}\":}}");
    script
        .split_inclusive([' ', '\n'])
        .map(|word| word.strip_prefix("PYTHONPATH=").map_or(word.to_owned(), |rest| format!("{hook}{rest}")))
        .collect()
}

/// Why a run that printed `log` says nothing about the worktree's code.
pub fn escape_in(log: &str) -> Option<&str> {
    log.lines().find(|line| line.starts_with(ESCAPED))?.strip_prefix("harness: ")
}
