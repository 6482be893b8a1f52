//! A plan: a backlog in any of the forms that people have it in, read into drafts that know their sources.

mod csv;
mod item;
mod markdown;
mod toml;
mod work;

use std::path::Path;

pub use self::{
    item::{Item, Place},
    markdown::read_fields,
    work::{WorkInput, replacement},
};
use crate::{
    Result,
    text::{clip, one_line},
    v1::{self, WorkDraft},
};

/// How much of an objective's first line becomes the title of its Work.
const TITLE_BYTES: usize = 120;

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
    /// `file` is what its items' sources call it, and `None` for a pipe or for pasted text.
    pub fn parse(path: &Path, file: Option<String>, text: &str) -> Result<Self> {
        let place = Place { name: path.display().to_string(), file };
        let lines = || text.replace('\r', "\n");
        match Format::of(path, text) {
            Format::Toml => toml::read(path, text, &place),
            Format::Markdown => place.plan(markdown::items(&lines(), &place)?),
            Format::Csv => place.plan(csv::items(&lines(), &place)?),
        }
    }

    /// `works` is what becomes of its drafts.
    pub fn summary(&self, works: &[v1::ImportedWork]) -> String {
        let count =
            |outcome: v1::ImportOutcome| works.iter().filter(|work| work.outcome() == outcome).count();
        let (done, cancelled) = (v1::WorkStatus::Done, v1::WorkStatus::Cancelled);
        let [done, cancelled] =
            [done, cancelled].map(|status| works.iter().filter(|it| it.status() == status).count());
        let others = [
            (count(v1::ImportOutcome::Updated), "updated"),
            (count(v1::ImportOutcome::Unchanged), "on the board already"),
            (count(v1::ImportOutcome::Skipped) - done - cancelled, "skipped as under way"),
            (done, "skipped as done"),
            (cancelled, "skipped as cancelled"),
            (self.finished, "skipped as ticked off"),
        ];
        let others: String = others
            .iter()
            .filter(|(count, _)| *count > 0)
            .map(|(count, what)| format!(", {count} {what}"))
            .collect();
        format!("From {}: {} new{others}.", self.name, count(v1::ImportOutcome::Created))
    }
}

impl WorkDraft {
    /// An objective, as one Work.
    pub fn whole(objective: &str) -> Self {
        let title =
            clip(&one_line(objective.trim().lines().next().unwrap_or_default()), TITLE_BYTES).into_owned();
        let context = if title == objective.trim() { String::new() } else { objective.to_owned() };
        Self { title, context, ..Self::default() }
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
