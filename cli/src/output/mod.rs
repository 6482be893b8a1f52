//! Prints for people or, with `--json`, for programs. A closed pipe is not an error.

pub mod render;
mod screen;
pub mod table;

use std::{fmt::Display, io::Write};

use anstyle::{AnsiColor, Style};
use harness_proto::{
    Error, Result,
    json::{self, ToJson},
    text::inert,
};
use serde_json::Value;

pub use self::{
    screen::Screen,
    table::{fields, table},
};

pub const BOLD: Style = Style::new().bold();
pub const DIM: Style = Style::new().dimmed();
pub const ALARM: Style = AnsiColor::Red.on_default().bold();

#[derive(Clone, Copy)]
pub struct Output {
    pub json: bool,
}

impl Output {
    /// Prints the object, or what `text` makes of it. `text` is to neutralise other parties' words itself.
    pub fn show<M: ToJson>(self, object: &M, text: impl FnOnce(&M) -> String) -> Result<()> {
        if self.json {
            print_json(&object.to_json());
        } else {
            print(text(object));
        }
        Ok(())
    }

    /// The same, for what is not an API message.
    pub fn report(self, object: &Value, text: impl Display) {
        if self.json { print_json(object) } else { print(text) }
    }

    /// [`Self::show`] for one of many, a line each. False once nobody is reading them.
    pub fn stream<M: ToJson>(self, object: &M, text: impl FnOnce(&M) -> String) -> bool {
        stream(&if self.json { json_line(&object.to_json()) } else { text(object) })
    }

    /// Text that only people get.
    pub fn say(self, text: impl Display) {
        if !self.json {
            print(text);
        }
    }

    /// Progress, or a next step. It goes to standard error, so that what a script captures is only the result.
    pub fn hint(self, text: impl Display) {
        if !self.json {
            note(text);
        }
    }

    pub fn error(self, error: &Error) {
        let (code, cause, next_step) = (error.code, inert(&error.message), inert(&error.next_step));
        writeln!(anstream::stderr(), "{ALARM}{code}:{ALARM:#} {cause}\n{next_step}").ok();
        if self.json {
            print_json(&json::error_to_json(error));
        }
    }
}

pub fn print(text: impl Display) {
    let text = text.to_string();
    if !text.is_empty() {
        writeln!(anstream::stdout(), "{}", text.trim_end_matches('\n')).ok();
    }
}

pub fn note(text: impl Display) {
    writeln!(anstream::stderr(), "{DIM}{}{DIM:#}", inert(&text.to_string())).ok();
}

/// Prints one of many lines. False once nobody is reading them.
pub fn stream(line: &str) -> bool {
    writeln!(anstream::stdout(), "{line}").is_ok()
}

pub fn print_json(document: &Value) {
    writeln!(std::io::stdout(), "{}", escape_controls(&format!("{document:#}"))).ok();
}

pub fn json_line(document: &Value) -> String {
    escape_controls(&document.to_string())
}

/// JSON lets these control characters stand unescaped in a string, and some terminals obey them.
fn escape_controls(json: &str) -> String {
    let mut text = String::with_capacity(json.len());
    for c in json.chars() {
        match c {
            '\u{7f}'..='\u{9f}' => text += &format!("\\u{:04x}", u32::from(c)),
            _ => text.push(c),
        }
    }
    text
}
