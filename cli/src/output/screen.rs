//! A terminal's alternate screen, redrawn in place.

use std::io::{Write, stdout};

use terminal_size::{Height, terminal_size};

use super::DIM;

/// The alternate screen, with no cursor and no wrapping of long lines; and the way back.
const ENTER: &str = "\x1b[?1049h\x1b[?25l\x1b[?7l";
const LEAVE: &str = "\x1b[?7h\x1b[?25h\x1b[?1049l";
const HOME: &str = "\x1b[H";
const CLEAR_LINE: &str = "\x1b[2K";
const CLEAR_BELOW: &str = "\x1b[J";

/// The terminal is as it was when this is dropped.
pub struct Screen(());

impl Screen {
    pub fn open() -> Self {
        write(ENTER);
        Self(())
    }

    /// Shows `top`, and under it as much of the end of `log` as fits. False if the terminal has gone.
    pub fn draw(&self, top: &str, log: impl DoubleEndedIterator<Item = String>) -> bool {
        let rows = terminal_size().map_or(24, |(_, Height(rows))| usize::from(rows)).saturating_sub(2);
        let mut lines: Vec<String> = top.lines().chain([""]).take(rows).map(str::to_owned).collect();
        let newest_first: Vec<String> = log.rev().take(rows - lines.len()).collect();
        lines.extend(newest_first.into_iter().rev());
        lines.push(format!("{DIM}Ctrl-C stops watching. The Team goes on.{DIM:#}"));

        let plain = anstream::AutoStream::choice(&stdout()) == anstream::ColorChoice::Never;
        let styled =
            |line: &String| if plain { anstream::adapter::strip_str(line).to_string() } else { line.clone() };
        let body: String = lines.iter().map(|line| format!("{CLEAR_LINE}{}\n", styled(line))).collect();
        write(&format!("{HOME}{body}{CLEAR_BELOW}"))
    }
}

impl Drop for Screen {
    fn drop(&mut self) {
        write(LEAVE);
    }
}

fn write(text: &str) -> bool {
    stdout().write_all(text.as_bytes()).and_then(|()| stdout().flush()).is_ok()
}
