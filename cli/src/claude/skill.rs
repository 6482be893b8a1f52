//! `harness skill`: the skills and slash commands, written where an agent finds them.

use std::{
    fs,
    path::{Path, PathBuf},
};

use clap::{Args, Subcommand};
use harness_proto::{Code, Result, file, identity::sha256, text::some_of};
use serde_json::json;

use crate::{context::Context, input};

/// Each by its place in Claude Code's folder.
const FILES: [(&str, &str); 5] = [
    ("skills/harness-member/SKILL.md", include_str!("../../skills/member.md")),
    ("skills/harness-host/SKILL.md", include_str!("../../skills/host.md")),
    ("skills/harness-external-member/SKILL.md", include_str!("../../skills/external-member.md")),
    ("commands/agent-team/new-run.md", include_str!("../../skills/new-run.md")),
    ("commands/agent-team/status.md", include_str!("../../skills/status.md")),
];
/// Begins the last line, by which a file that any version wrote is told from one that somebody has edited.
const CHECKSUM: &str = "\n<!-- From `harness skill install`: ";

#[derive(Subcommand)]
pub enum Command {
    /// Write the member, Host and external-member skills, and /agent-team:new-run and /agent-team:status.
    Install(Place),
    /// Delete them again.
    Uninstall(Place),
}

#[derive(Args)]
pub struct Place {
    /// Another agent's folder of skills, such as ~/.codex/skills [default: Claude Code's, which gets the slash
    /// commands too].
    #[arg(long, value_name = "FOLDER")]
    into: Option<PathBuf>,
    /// Also those that you have edited.
    #[arg(long)]
    force: bool,
}

impl Command {
    pub fn run(self, context: &Context) -> Result<()> {
        context.home()?;
        let (Self::Install(place) | Self::Uninstall(place)) = &self;
        let (folder, prefix) = match &place.into {
            Some(folder) => (folder.clone(), "skills/"),
            None => (super::folder()?, ""),
        };
        let wanted =
            FILES.iter().filter_map(|(path, text)| Some((folder.join(path.strip_prefix(prefix)?), *text)));
        let files: Vec<(PathBuf, &str)> = wanted.collect();
        let paths: Vec<&PathBuf> = files.iter().map(|(path, _)| path).collect();
        let edited: Vec<_> = paths.iter().filter(|path| is_edited(path)).map(|path| path.display()).collect();
        if !edited.is_empty() && !place.force {
            return Err(Code::AlreadyExists.because(
                format!("these are not as Harness wrote them: {}", some_of(edited, 5)),
                "Move them aside, or pass --force to lose what they say. Nothing has been changed.",
            ));
        }

        let installs = matches!(self, Self::Install(_));
        for (path, text) in &files {
            let folder = path.parent().unwrap_or(path);
            if installs {
                fs::create_dir_all(folder).map_err(file::at(path))?;
                fs::write(path, with_checksum(text)).map_err(file::at(path))?;
            } else {
                if path.exists() {
                    fs::remove_file(path).map_err(file::at(path))?;
                }
                fs::remove_dir(folder).ok();
            }
        }
        let verb = if installs { "Wrote" } else { "Removed" };
        let lines: Vec<String> = paths.iter().map(|path| format!("{verb} {}", path.display())).collect();
        context.out.report(&json!({ "files": paths }), lines.join("\n"));
        if installs && place.into.is_none() {
            context.out.hint("For the tools too: `claude mcp add --scope user harness -- harness mcp`.");
        }
        Ok(())
    }
}

fn with_checksum(text: &str) -> String {
    format!("{text}{CHECKSUM}{} -->\n", hex::encode(&sha256(text.as_bytes())[..8]))
}

fn is_edited(path: &Path) -> bool {
    let is_intact =
        |found: String| found.rsplit_once(CHECKSUM).is_some_and(|(text, _)| with_checksum(text) == found);
    path.exists() && !input::read(path, 1 << 20).is_ok_and(is_intact)
}
