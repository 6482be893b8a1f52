//! Lays text out in columns. Every cell is made inert and put on one line.

use anstyle::{AnsiColor, Style};
use harness_proto::text::one_line;
use unicode_width::UnicodeWidthStr;

use super::DIM;

/// Rows under headings. A column headed STATUS or STATE is coloured.
pub fn table<const N: usize>(headings: [&str; N], rows: impl IntoIterator<Item = [String; N]>) -> String {
    let rows: Vec<[String; N]> = rows.into_iter().map(|row| row.map(|cell| cell_text(&cell))).collect();
    let widths: [usize; N] = std::array::from_fn(|column| {
        rows.iter().map(|row| row[column].width()).fold(headings[column].len(), usize::max)
    });
    let line = |cells: [(&str, Style); N]| -> String {
        let padded = cells.into_iter().zip(widths).map(|((cell, style), width)| {
            format!("{style}{cell}{style:#}{}", " ".repeat(width - cell.width() + 2))
        });
        padded.collect::<String>().trim_end().to_owned() + "\n"
    };
    let style = |column: usize, cell: &str| {
        if headings[column].starts_with("STAT") { colour(cell) } else { Style::new() }
    };
    let body = rows
        .iter()
        .map(|row| line(std::array::from_fn(|column| (&*row[column], style(column, &row[column])))));
    line(headings.map(|heading| (heading, DIM))) + &body.collect::<String>()
}

/// Labelled values, one to a line. Empty ones are left out.
pub fn fields<'a>(pairs: impl IntoIterator<Item = (&'a str, String)>) -> String {
    let pairs: Vec<(&str, String)> = pairs.into_iter().filter(|(_, value)| !value.is_empty()).collect();
    let width = pairs.iter().map(|(label, _)| label.len()).max().unwrap_or_default();
    pairs.iter().map(|(label, value)| format!("{DIM}{label:width$}{DIM:#}  {}\n", one_line(value))).collect()
}

fn cell_text(cell: &str) -> String {
    if cell.trim().is_empty() { "-".to_owned() } else { one_line(cell) }
}

fn colour(state: &str) -> Style {
    match state {
        "ok" | "done" | "completed" | "online" | "acknowledged" | "current" => AnsiColor::Green.on_default(),
        "in_progress" | "working" | "running" => AnsiColor::Cyan.on_default(),
        "review" | "awaiting_review" | "draining" | "waiting" | "paused" | "parked" | "attached"
        | "warning" | "requested" | "proposed" => AnsiColor::Yellow.on_default(),
        "blocked" | "failed" | "offline" | "uncertain" | "stalled" | "recovery_required" => {
            AnsiColor::Red.on_default()
        }
        "closed" | "stopped" | "cancelled" | "retired" | "revoked" | "expired" | "archived" | "declined"
        | "superseded" | "rejected" => DIM,
        _ => Style::new(),
    }
}
