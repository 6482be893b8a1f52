//! What is known of each agent program beyond its protocol: what it can do, where it keeps its state, and how a person
//! opens it.

use std::{collections::BTreeMap, ffi::OsStr, path::PathBuf};

use harness_proto::v1::Capability::{self, *};

use super::{Environment, Grants, Kind, Provider};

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
            (name, Provider::new(kind, command, BTreeMap::new(), Grants::default()))
        })
    }

    /// An ACP agent is recognised by its program's name, or else by the provider's.
    pub fn of(name: &str, provider: &Provider) -> Self {
        // A script's own name says little, as in `@moonshot-ai/kimi-code/dist/main.mjs`.
        let near_the_end = |word: &'_ String| -> Vec<String> {
            word.rsplit('/').take(if word.ends_with("js") { 3 } else { 1 }).map(str::to_lowercase).collect()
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
            // A command in the background would outlast the turn. In the foreground, a build needs more than two minutes.
            Self::Claude => &[
                ("CLAUDE_CODE_DISABLE_BACKGROUND_TASKS", "1"),
                ("CLAUDE_CODE_DISABLE_CRON", "1"),
                ("BASH_DEFAULT_TIMEOUT_MS", "600000"),
                ("BASH_MAX_TIMEOUT_MS", "3600000"),
            ],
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

    /// The daemon's variables that it is given in a sandbox: its own settings and logins.
    pub fn variables(self) -> Vec<String> {
        let names = match self {
            Self::Claude => {
                "ANTHROPIC_* CLAUDE_* MCP_* BASH_* MAX_* CLOUD_ML_REGION VERTEX_REGION_* AWS_REGION"
            }
            Self::Codex => "OPENAI_* CODEX_*",
            Self::Kimi => "KIMI_* MOONSHOT_*",
            Self::Gemini => {
                "GEMINI_* GOOGLE_API_KEY GOOGLE_GEMINI_* GOOGLE_GENAI_* GOOGLE_CLOUD_PROJECT GOOGLE_CLOUD_LOCATION"
            }
            Self::OpenCode => {
                "OPENCODE_* ANTHROPIC_API_KEY OPENAI_API_KEY OPENROUTER_API_KEY GEMINI_API_KEY \
                 GOOGLE_GENERATIVE_AI_API_KEY DEEPSEEK_API_KEY GROQ_API_KEY MISTRAL_API_KEY MOONSHOT_API_KEY XAI_API_KEY"
            }
            Self::Acp | Self::Exec => "",
        };
        names.split_whitespace().map(str::to_owned).collect()
    }

    /// Where it keeps its sessions, and then whatever else it writes.
    pub fn places(self) -> Vec<Place> {
        let place = |variable, default, inner| Place { variable, default, inner };
        match self {
            Self::Claude => vec![place("CLAUDE_CONFIG_DIR", ".claude", None)],
            Self::Codex => vec![place("CODEX_HOME", ".codex", None)],
            Self::Kimi => vec![place("KIMI_CODE_HOME", ".kimi-code", None)],
            Self::Gemini => vec![place("GEMINI_CLI_HOME", "", Some(".gemini"))],
            Self::OpenCode => vec![
                place("XDG_DATA_HOME", ".local/share", Some("opencode")),
                place("XDG_STATE_HOME", ".local/state", Some("opencode")),
                place("XDG_CONFIG_HOME", ".config", Some("opencode")),
            ],
            Self::Acp | Self::Exec => Vec::new(),
        }
    }

    pub fn state(self, environment: &Environment) -> Vec<PathBuf> {
        self.places().iter().map(|place| place.folder(environment)).collect()
    }

    /// Of every known provider, both where it is and where it would be by default.
    pub fn all_state(environment: &Environment) -> Vec<PathBuf> {
        let plain: Environment = environment.clone().into_iter().filter(|(name, _)| name == "HOME").collect();
        let places = KNOWN.iter().flat_map(|(_, _, profile, _)| profile.places());
        places.flat_map(|place| [place.folder(environment), place.folder(&plain)]).collect()
    }
}

/// A folder of a provider's state.
pub struct Place {
    /// It moves the folder, or with `inner` the one around it.
    pub variable: &'static str,
    /// Where that is in HOME otherwise.
    default: &'static str,
    pub inner: Option<&'static str>,
}

impl Place {
    pub fn folder(&self, environment: &Environment) -> PathBuf {
        let get = |name: &str| environment.get(OsStr::new(name)).map(PathBuf::from);
        let mut folder =
            get(self.variable).unwrap_or_else(|| get("HOME").unwrap_or_default().join(self.default));
        folder.extend(self.inner);
        folder
    }
}
