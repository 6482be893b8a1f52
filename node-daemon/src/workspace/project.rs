//! Looks at a folder that is about to become a project.

use std::path::{Path, PathBuf};

use harness_proto::{Code, Result, file};

use super::git::Git;

/// The project's root and, for a git repository, its base: `base`, or else the branch that is checked out.
pub async fn inspect_project(path: &Path, base: Option<String>) -> Result<(PathBuf, Option<String>)> {
    let path = path.canonicalize().map_err(file::at(path))?;
    if !path.is_dir() {
        return Err(Code::InvalidArgument
            .because(format!("{} is not a folder", path.display()), "Name the project's folder."));
    }
    if !path.ancestors().any(|folder| folder.join(".git").exists()) {
        return match base {
            None => Ok((path, None)),
            Some(_) => Err(Code::InvalidArgument.because(
                format!("{} is not a git repository", path.display()),
                "Leave out --base, or run `git init`.",
            )),
        };
    }

    let root = PathBuf::from(Git(&path).run([&"rev-parse", &"--show-toplevel"]).await?);
    let git = Git(&root);
    let head = git.commit("HEAD").await?.ok_or_else(|| {
        Code::InvalidArgument.because(
            format!("the repository {} has no commits", root.display()),
            "Make a first commit for Work to start from.",
        )
    })?;
    let base = match base {
        Some(base) => base,
        None => git.ask([&"symbolic-ref", &"--quiet", &"--short", &"HEAD"]).await?.unwrap_or(head),
    };
    resolve_base(git, &base).await?;
    Ok((root, Some(base)))
}

pub(super) async fn resolve_base(repository: Git<'_>, base: &str) -> Result<String> {
    repository.commit(base).await?.ok_or_else(|| {
        Code::NotFound.because(
            format!(
                "the repository {} has no revision {base:?} for Work to start from",
                repository.0.display()
            ),
            "Name one that it has, with `harness project add PATH --base REF`.",
        )
    })
}
