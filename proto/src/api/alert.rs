//! What to do about each kind of alert.

use crate::{report_form, v1::Alert};

impl Alert {
    /// Its detail, for a place that has room only for the start of that.
    pub fn gist(&self) -> String {
        if self.kind == "blocked" { report_form::obstacle(&self.detail) } else { self.detail.clone() }
    }

    /// The command to begin with, and words that follow it.
    pub fn next_step(&self) -> (String, &'static str) {
        let (work, once_mended) = (self.work(), ", once the cause is put right");
        let (command, then) = match &*self.kind {
            "review" => (format!("work show {work}"), ", then `work accept` or `work request-changes`"),
            "review_requested" => {
                (format!("work diff {work}"), ", then `work review --approve` or `--reject`")
            }
            "sync_failed" => ("team sync".to_owned(), once_mended),
            "blocked" | "no_progress" | "dependency_cancelled" | "gate_trouble" | "merge" => {
                (format!("work why {work}"), "")
            }
            "board_finished" => ("team-run complete".to_owned(), ""),
            "budget_warning" | "work_budget" => ("team-run budget".to_owned(), ""),
            "paused" if self.text.contains("budget") => {
                ("team-run budget".to_owned(), ", with a higher limit")
            }
            "paused" => ("team-run resume".to_owned(), ""),
            "turn_stalled" | "recovery_required" => {
                ("team-run logs --member NAME".to_owned(), " shows what it last did")
            }
            "failure" | "mail_loop" => ("team-run resume".to_owned(), once_mended),
            _ => ("team-run status".to_owned(), ""),
        };
        (format!("harness {command} --team {}", self.team), then)
    }
}
