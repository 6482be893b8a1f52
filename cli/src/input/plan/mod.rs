//! A plan: a backlog in any of the forms that people have it in, read into drafts that know their sources.

mod csv;
mod github;
mod item;
mod markdown;
mod toml;

use std::path::{Path, PathBuf};

use harness_proto::{Result, limits, v1::WorkDraft};

use self::item::Place;

#[derive(Default)]
pub struct Plan {
    /// What to call it in a sentence.
    pub name: String,
    pub drafts: Vec<WorkDraft>,
    /// How many items it says are done, and so have no draft.
    pub finished: usize,
    /// What else was left out, or could not be read.
    pub notes: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Format {
    Toml,
    Markdown,
    Csv,
}

impl Plan {
    /// A file in `repository` is known by its path from there, so that it is the same source in any clone.
    pub fn read(path: &Path, repository: Option<PathBuf>) -> Result<Self> {
        let text = super::read(path, limits::IMPORT_BYTES)?;
        let whole = path.canonicalize().ok().filter(|whole| path != Path::new("-") && whole.is_file());
        let within = |whole: &Path| {
            whole.strip_prefix(repository.unwrap_or_default()).unwrap_or(whole).display().to_string()
        };
        Self::parse(path, whole.as_deref().map(within), &text)
    }

    /// `file` is `None` for a pipe.
    fn parse(path: &Path, file: Option<String>, text: &str) -> Result<Self> {
        let place = Place { name: path.display().to_string(), file };
        let lines = || text.replace('\r', "\n");
        match Format::of(path, text) {
            Format::Toml => toml::read(path, text, &place),
            Format::Markdown => place.plan(markdown::items(&lines(), &place)?),
            Format::Csv => place.plan(csv::items(&lines(), &place)?),
        }
    }

    /// The open issues with this label, in the repository that `source` has as its remote.
    pub async fn of_label(source: &harness_node_daemon::Source, label: &str) -> Result<Self> {
        let label = limits::required_text("the label", "--github-label", label.to_owned())?;
        github::plan(&label, harness_node_daemon::github_issues(source, &label).await?)
    }
}

impl Format {
    /// By the file's name; and for a pipe or any other name, by how its lines begin.
    fn of(path: &Path, text: &str) -> Self {
        let mut lines = text.lines().map(str::trim_start);
        match &*path.extension().unwrap_or_default().to_string_lossy().to_lowercase() {
            "toml" => Self::Toml,
            "md" | "markdown" => Self::Markdown,
            "csv" | "tsv" => Self::Csv,
            _ if text.trim().is_empty()
                || lines.any(|line| line.starts_with("[["))
                || ::toml::from_str::<::toml::Table>(text).is_ok_and(|it| !it.is_empty()) =>
            {
                Self::Toml
            }
            _ if csv::has_header(text) => Self::Csv,
            _ => Self::Markdown,
        }
    }
}

#[cfg(test)]
mod tests;
