//! The five pinned agent CLIs, each set up with a dummy key, no telemetry, and the scripted model for its API.

use std::{env::consts::ARCH, fs, path::PathBuf, process::Command};

use harness_tests::{
    Machine, Outcome, Space,
    model::{Conversation, Model, Reply},
};
use serde_json::json;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Agent {
    Claude,
    Codex,
    Kimi,
    Gemini,
    OpenCode,
}

use Agent::*;

impl Agent {
    pub fn name(self) -> String {
        format!("{self:?}").to_lowercase()
    }

    /// Its entry in one column of the manual's table of abilities.
    pub fn documented(self, column: &str) -> String {
        let rows = include_str!("../../docs/providers.md")
            .lines()
            .skip_while(|line| !line.starts_with("| Provider |"));
        let rows: Vec<Vec<&str>> = rows.map(|row| row.split('|').map(str::trim).collect()).collect();
        let place = rows[0].iter().position(|heading| heading.eq_ignore_ascii_case(column)).expect(column);
        rows.iter().find(|row| row[1] == format!("`{}`", self.name())).unwrap()[place].to_owned()
    }

    pub fn can(self, ability: &str) -> bool {
        self.documented(ability) != "no"
    }

    /// A Team in an open run, with a git project, whose member `dev` is this agent.
    pub fn team(self, script: impl Fn(&Conversation) -> Reply + Send + Sync + 'static) -> (Space, Model) {
        self.team_with("", script)
    }

    pub fn team_with(
        self,
        flags: &str,
        script: impl Fn(&Conversation) -> Reply + Send + Sync + 'static,
    ) -> (Space, Model) {
        let (space, model) = (Space::up(), Model::start(script));
        self.add(&space, &model);
        space.project("app");
        space.open_run(&format!("--project app --member dev:developer:{} {flags}", self.name()));
        (space, model)
    }

    /// Offers it as the provider of its own name. It may leave signs for the test in `~/signs`.
    pub fn add(self, machine: &Machine, model: &Model) {
        let (kind, command, variables) = self.set_up(machine, model);
        let flags: String =
            variables.split_whitespace().map(|variable| format!("--env '{variable}' ")).collect();
        machine.sh("mkdir -p ~/signs");
        machine.ok(&format!(
            "provider add {} --kind {kind} --writable user/signs {flags} -- {command}",
            self.name()
        ));
    }

    /// Adds to the user's settings, in its own way, that a person must approve each `git push`.
    pub fn ask_before_git_push(self, machine: &Machine) {
        let (file, rule) = match self {
            Claude => (".claude/settings.json", r#"{"permissions": {"ask": ["Bash(git push *)"]}}"#),
            Codex => {
                (".codex/rules/default.rules", r#"prefix_rule(pattern=["git", "push"], decision="prompt")"#)
            }
            Kimi => (
                ".kimi-code/config.toml",
                "[[permission.rules]]\ndecision = 'ask'\npattern = 'Bash(git push *)'",
            ),
            Gemini => (
                ".gemini/policies/push.toml",
                "[[rule]]\ntoolName = 'run_shell_command'\ncommandPrefix = 'git push'\ndecision = 'ask_user'\npriority = 100",
            ),
            OpenCode => {
                (".config/opencode/opencode.json", r#"{"permission": {"bash": {"git push *": "ask"}}}"#)
            }
        };
        configure(machine, file, rule);
    }

    /// The line of shell by which a user would start it.
    pub fn command_line(self, machine: &Machine, model: &Model) -> String {
        let (_, command, variables) = self.set_up(machine, model);
        format!("{} {command}", variables.split_whitespace().collect::<Vec<&str>>().join(" "))
    }

    /// Its kind, its command and its variables. Each is told not to retry a failed request.
    fn set_up(self, machine: &Machine, model: &Model) -> (&'static str, String, String) {
        let live = Outcome::of(Command::new("ip").args(["-brief", "link", "show", "up"])).expect("ip link");
        assert!(live.lines().all(|line| line.starts_with("lo ")), "run these tests with tests/providers/run");
        let (url, processor) = (&model.url, if ARCH == "aarch64" { "arm64" } else { "x64" });
        match self {
            Claude => (
                "claude",
                installed(&format!("@anthropic-ai/claude-code-linux-{processor}/claude")),
                format!(
                    "ANTHROPIC_BASE_URL={url} ANTHROPIC_API_KEY=dummy CLAUDE_CODE_MAX_RETRIES=0 DISABLE_AUTOUPDATER=1
                     CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC=1 DISABLE_ERROR_REPORTING=1 DISABLE_TELEMETRY=1"
                ),
            ),
            Codex => {
                configure(machine, ".codex/config.toml", &include_str!("codex.toml").replace("URL", url));
                let program = format!("@openai/codex-linux-{processor}/vendor/{ARCH}-unknown-linux-musl/bin/codex");
                ("codex", installed(&program), "SCRIPTED_KEY=dummy".to_owned())
            }
            Kimi => (
                "acp",
                format!("{} acp", on_node("@moonshot-ai/kimi-code/dist/main.mjs")),
                format!(
                    "KIMI_MODEL_NAME=scripted KIMI_MODEL_PROVIDER_TYPE=openai KIMI_MODEL_BASE_URL={url}/v1
                     KIMI_MODEL_API_KEY=dummy KIMI_DISABLE_TELEMETRY=1 KIMI_CODE_NO_AUTO_UPDATE=1
                     KIMI_LOOP_MAX_ATTEMPTS_PER_STEP=1"
                ),
            ),
            Gemini => {
                let settings = json!({
                    "security": {"auth": {"selectedType": "gemini-api-key"}},
                    "privacy": {"usageStatisticsEnabled": false},
                    "telemetry": {"enabled": false},
                    "general": {"enableAutoUpdate": false, "enableAutoUpdateNotification": false, "maxAttempts": 1},
                });
                configure(machine, ".gemini/settings.json", &settings.to_string());
                (
                    "acp",
                    format!("{} --acp", on_node("@google/gemini-cli/bundle/gemini.js")),
                    format!("GEMINI_API_KEY=dummy GOOGLE_GEMINI_BASE_URL={url} GEMINI_MODEL=gemini-2.5-flash"),
                )
            }
            OpenCode => {
                let scripted = json!({
                    "npm": "@ai-sdk/openai-compatible",
                    "options": {"baseURL": format!("{url}/v1"), "apiKey": "dummy"},
                    "models": {"m": {"cost": {"input": 1, "output": 2}, "limit": {"context": 200_000, "output": 8000}}},
                });
                let settings = json!({
                    "model": "scripted/m", "share": "disabled", "enabled_providers": ["scripted"],
                    "provider": {"scripted": scripted},
                });
                (
                    "acp",
                    format!("{} acp", installed(&format!("opencode-linux-{processor}/bin/opencode"))),
                    format!(
                        "OPENCODE_CONFIG_CONTENT={settings} OPENCODE_DISABLE_MODELS_FETCH=1 OPENCODE_DISABLE_AUTOUPDATE=1
                         OPENCODE_DISABLE_DEFAULT_PLUGINS=1 OPENCODE_DISABLE_LSP_DOWNLOAD=1"
                    ),
                )
            }
        }
    }
}

/// A file of the pinned install, quoted for a command line.
fn installed(path: &str) -> String {
    format!(
        "'{}'",
        PathBuf::from(env!("CARGO_MANIFEST_DIR")).join("providers/node_modules").join(path).display()
    )
}

fn on_node(script: &str) -> String {
    format!("'{}' {}", which::which("node").unwrap().display(), installed(script))
}

fn configure(machine: &Machine, file: &str, content: &str) {
    let path = machine.directory.join("user").join(file);
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, content).unwrap();
}
