//! What Harness puts into a user's own Claude Code: a Stop hook, skills and slash commands.

pub mod hook;
mod settings;
pub mod skill;
mod wake;

use std::path::PathBuf;

use harness_proto::{Code, Result};

use crate::env::variable;

/// Claude Code gives it to its shell commands, its hooks and its MCP servers.
pub const SESSION_VARIABLE: &str = "CLAUDE_CODE_SESSION_ID";

/// The session of the Claude Code that started this very process as a server. Only those and hooks get the second
/// variable; a server that some script in its shell has started is another agent's.
pub fn own_session() -> Option<String> {
    variable(SESSION_VARIABLE).filter(|_| variable("CLAUDE_PROJECT_DIR").is_some())
}

fn folder() -> Result<PathBuf> {
    let chosen = variable("CLAUDE_CONFIG_DIR").map(PathBuf::from);
    chosen
        .or_else(|| Some(dirs::home_dir()?.join(".claude")))
        .ok_or_else(|| Code::NotFound.because("there is no home folder", "Set HOME or CLAUDE_CONFIG_DIR."))
}
