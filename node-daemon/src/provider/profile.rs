//! What is known of each agent program beyond its protocol: what it can do, where it keeps its state, and how a person
//! opens it.

use std::{collections::BTreeMap, ffi::OsString, path::PathBuf};

use harness_proto::v1::Capability::{self, *};

use crate::config::{Kind, Provider};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Profile {
    Claude,
    Codex,
    Kimi,
    Gemini,
    OpenCode,
    /// Any other that speaks ACP.
    Acp,
    Exec,
}

/// The name, the kind, the profile, and the argument that makes it speak its protocol.
const KNOWN: [(&str, Kind, Profile, Option<&str>); 5] = [
    ("claude", Kind::Claude, Profile::Claude, None),
    ("codex", Kind::Codex, Profile::Codex, None),
    ("kimi", Kind::Acp, Profile::Kimi, Some("acp")),
    ("gemini", Kind::Acp, Profile::Gemini, Some("--acp")),
    ("opencode", Kind::Acp, Profile::OpenCode, Some("acp")),
];
const PROTOCOL_ARGUMENTS: [&str; 4] = ["acp", "--acp", "--experimental-acp", "app-server"];

impl Profile {
    /// Each is offered when a program of its name is on the daemon's PATH.
    pub fn presets() -> impl Iterator<Item = (&'static str, Provider)> {
        KNOWN.into_iter().map(|(name, kind, _, argument)| {
            let command = [name].into_iter().chain(argument).map(str::to_owned).collect();
            (name, Provider { kind, command, env: BTreeMap::new(), writable: Vec::new() })
        })
    }

    /// An ACP agent is recognised by its program's name, or else by the provider's.
    pub fn of(name: &str, provider: &Provider) -> Self {
        // A script's own name says little, as in `@moonshot-ai/kimi-code/dist/main.mjs`.
        let near_the_end = |word: &'_ String| {
            word.rsplit('/')
                .take(if word.ends_with("js") { 3 } else { 1 })
                .map(str::to_lowercase)
                .collect::<Vec<String>>()
        };
        let programs =
            provider.command.iter().take_while(|word| !PROTOCOL_ARGUMENTS.contains(&word.as_str()));
        let mut clues = programs.flat_map(near_the_end).chain([name.to_lowercase()]);
        let named = |clue: String| {
            KNOWN.into_iter().find(|(known, kind, ..)| *kind == Kind::Acp && clue.contains(known))
        };
        match provider.kind {
            Kind::Claude => Self::Claude,
            Kind::Codex => Self::Codex,
            Kind::Acp => clues.find_map(named).map_or(Self::Acp, |(_, _, profile, _)| profile),
            Kind::Exec => Self::Exec,
        }
    }

    pub fn capabilities(self) -> &'static [Capability] {
        match self {
            Self::Claude => &[Resume, Steer, Questions, Attach, Tokens, Cost],
            Self::Codex => &[Resume, Steer, Questions, Attach, Goals, Tokens],
            Self::Kimi => &[Resume, Questions, Attach, Tokens],
            Self::Gemini => &[Resume, Attach, Tokens],
            // It reports the tokens of only the last model call in a turn.
            Self::OpenCode => &[Resume, Attach, Cost],
            Self::Acp | Self::Exec => &[],
        }
    }

    /// Variables that it gets unless they are set.
    pub fn environment(self) -> &'static [(&'static str, &'static str)] {
        match self {
            // A worktree is a new folder, which nobody can have marked as trusted. Its project was added by the owner.
            Self::Gemini => &[("GEMINI_CLI_NO_RELAUNCH", "true"), ("GEMINI_CLI_TRUST_WORKSPACE", "true")],
            _ => &[],
        }
    }

    /// The configured command, less what makes it speak a protocol.
    pub fn plain_command(provider: &Provider) -> impl Iterator<Item = &String> {
        provider.command.iter().filter(|word| !PROTOCOL_ARGUMENTS.contains(&word.as_str()))
    }

    /// The argument that opens its own interface on a session.
    pub fn attach_argument(self) -> Option<&'static str> {
        match self {
            Self::Claude | Self::Gemini => Some("--resume"),
            Self::Codex => Some("resume"),
            Self::Kimi | Self::OpenCode => Some("--session"),
            Self::Acp | Self::Exec => None,
        }
    }

    /// Where it keeps its sessions, and then whatever else it must be able to write.
    pub fn state(self, environment: &BTreeMap<OsString, OsString>) -> Vec<PathBuf> {
        let get = |name: &str| environment.get(&OsString::from(name)).map(PathBuf::from);
        let under = |variable: &str, default: &str| {
            get(variable).unwrap_or_else(|| get("HOME").unwrap_or_default().join(default))
        };
        match self {
            Self::Claude => vec![under("CLAUDE_CONFIG_DIR", ".claude")],
            Self::Codex => vec![under("CODEX_HOME", ".codex")],
            Self::Kimi => vec![under("KIMI_CODE_HOME", ".kimi-code")],
            Self::Gemini => vec![under("GEMINI_CLI_HOME", "").join(".gemini")],
            Self::OpenCode => [
                ("DATA", ".local/share"),
                ("STATE", ".local/state"),
                ("CACHE", ".cache"),
                ("CONFIG", ".config"),
            ]
            .map(|(kind, default)| under(&format!("XDG_{kind}_HOME"), default).join("opencode"))
            .into(),
            Self::Acp | Self::Exec => Vec::new(),
        }
    }
}

/// What in a provider's state would run code the next time that its user starts it.
pub const SETTINGS: [&str; 13] = [
    "settings.json",
    "settings.local.json",
    "config.toml",
    "mcp.json",
    "opencode.json",
    "opencode.jsonc",
    "hooks",
    "hooks.json",
    "plugins",
    "extensions",
    "skills",
    "agents",
    "commands",
];
