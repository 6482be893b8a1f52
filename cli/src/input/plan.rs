//! Reads a backlog from a file, a pipe or GitHub.

use std::path::{Path, PathBuf};

use harness_node_daemon::{Source, github_issues};
use harness_proto::{Result, limits, plan::Plan};

use super::issues;

/// A file in `repository` is known by its path from there, so that it is the same source in any clone.
pub fn of_file(path: &Path, repository: Option<PathBuf>) -> Result<Plan> {
    let text = super::read(path, limits::IMPORT_BYTES)?;
    let whole = path.canonicalize().ok().filter(|whole| path != Path::new("-") && whole.is_file());
    let within = |whole: &Path| {
        whole.strip_prefix(repository.unwrap_or_default()).unwrap_or(whole).display().to_string()
    };
    Plan::parse(path, whole.as_deref().map(within), &text)
}

/// The open issues with this label, in the repository that `source` has as its remote.
pub async fn of_label(source: &Source, label: &str) -> Result<Plan> {
    let label = limits::required_text("the label", "--github-label", label.to_owned())?;
    issues::plan(&label, github_issues(source, &label).await?)
}
