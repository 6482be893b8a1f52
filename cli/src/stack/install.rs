//! Has the user's service manager keep this machine's daemon, or its whole stack, running.

use std::{collections::BTreeMap, fmt, fs, path::PathBuf};

use clap::{Args, ValueEnum};
use harness_node_daemon::{config::Config, is_a_secret, matters_to_agents};
use harness_proto::{Code, Result, file, login::Login, text::some_of};
use serde::Serialize;
use serde_json::json;

use super::{POSTGRES_VARIABLE, staleness::own_variables};
use crate::{
    context::Context,
    env::program,
    home::{self, Home},
    output,
};

/// Besides those that agents need.
const CARRIED: [&str; 5] = ["PATH", "LANG", "XDG_CONFIG_HOME", "XDG_CACHE_HOME", POSTGRES_VARIABLE];

type Variables = BTreeMap<String, String>;

#[derive(Clone, Copy)]
pub enum Service {
    Node,
    Stack,
}

impl Service {
    fn name(self) -> &'static str {
        match self {
            Self::Node => "node",
            Self::Stack => "stack",
        }
    }

    fn arguments(self) -> [&'static str; 2] {
        match self {
            Self::Node => ["node", "run"],
            Self::Stack => ["up", "--watch"],
        }
    }
}

#[derive(Clone, Copy, Default, ValueEnum)]
enum Manager {
    #[cfg_attr(not(target_os = "macos"), default)]
    Systemd,
    #[cfg_attr(target_os = "macos", default)]
    Launchd,
}

#[derive(Args, Default)]
pub struct InstallService {
    /// The service manager to write for.
    #[arg(long, value_enum, default_value_t)]
    manager: Manager,
    /// Print the file instead of installing it.
    #[arg(long)]
    print: bool,
}

#[derive(Serialize)]
pub struct Installed {
    path: PathBuf,
    content: String,
    /// The command that starts it.
    start: String,
    /// The names of this shell's secrets that agents may need. None is ever written to the file.
    left_out: Vec<String>,
}

impl fmt::Display for Installed {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "Wrote {}. Start it, now and at every boot, with:\n  {}", self.path.display(), self.start)
    }
}

impl InstallService {
    pub fn run(self, context: &Context) -> Result<()> {
        let home = context.home()?;
        if Login::load(&home.node().login())?.is_none() {
            return Err(
                Code::NotFound.because("this machine is not a Node", "Run `harness node join TOKEN` first.")
            );
        }
        let installed = self.install(&home, Service::Node)?;
        let text = if self.print { installed.content.trim_end().to_owned() } else { installed.to_string() };
        match self.print && !context.out.json {
            true => output::print(text),
            false => context.out.report(&json!(installed), text),
        }
        Ok(())
    }

    pub fn install(&self, home: &Home, service: Service) -> Result<Installed> {
        let (program, config, name) =
            (program()?.display().to_string(), Config::load(&home.node())?, service.name());
        // A service starts with next to no variables.
        let needed = own_variables()
            .into_iter()
            .filter(|(name, _)| CARRIED.contains(&&**name) || matters_to_agents(name, &config));
        let (secrets, mut environment): (Variables, Variables) =
            needed.partition(|(name, value)| is_a_secret(name, value));
        environment.insert(home::VARIABLE.to_owned(), home.0.display().to_string());
        let (path, content, start) = match self.manager {
            Manager::Systemd => (
                dirs::config_dir().map(|config| config.join(format!("systemd/user/harness-{name}.service"))),
                unit(&program, service, &environment),
                format!(
                    "systemctl --user daemon-reload && systemctl --user enable --now harness-{name} && loginctl enable-linger"
                ),
            ),
            Manager::Launchd => (
                dirs::home_dir()
                    .map(|user| user.join(format!("Library/LaunchAgents/dev.harness.{name}.plist"))),
                plist(&program, service, &environment, home),
                format!("launchctl bootstrap gui/$(id -u) ~/Library/LaunchAgents/dev.harness.{name}.plist"),
            ),
        };
        let path = path.ok_or_else(|| Code::NotFound.because("there is no home folder", "Set HOME."))?;
        if !self.print {
            path.parent().map_or(Ok(()), fs::create_dir_all).map_err(file::at(&path))?;
            file::replace(&path, &content)?;
        }
        let left_out: Vec<String> = secrets.into_keys().collect();
        if !left_out.is_empty() {
            output::note(format!(
                "Warning: the service will not have {}, because no secret is written to its file. Log in with the \
                 provider's own command or `gh auth login`, or add them to the file yourself.",
                some_of(&left_out, 10)
            ));
        }
        Ok(Installed { path, content, start, left_out })
    }
}

fn unit(program: &str, service: Service, environment: &Variables) -> String {
    // systemd reads the escapes of a JSON string, and expands `%` everywhere.
    let quoted = |text: &str| json!(text).to_string().replace('%', "%%");
    let line =
        |(name, value): (&String, &String)| format!("Environment={}\n", quoted(&format!("{name}={value}")));
    let environment: String = environment.iter().map(line).collect();
    format!(
        "[Unit]\nDescription=Harness {}\nStartLimitIntervalSec=0\n\n[Service]\nExecStart={} {}\n{environment}\
         Restart=on-failure\nSuccessExitStatus=143\nRestartForceExitStatus=143\nRestartSec=5\n\
         KillMode=mixed\nTimeoutStopSec=45\nOOMPolicy=continue\n\n\
         [Install]\nWantedBy=default.target\n",
        service.name(),
        quoted(program),
        service.arguments().join(" "),
    )
}

fn plist(program: &str, service: Service, environment: &Variables, home: &Home) -> String {
    let string = |text: &str| {
        format!("<string>{}</string>", text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;"))
    };
    let log = match service {
        Service::Node => home.node().0.join("daemon.log"),
        Service::Stack => home.watcher_log(),
    };
    let (name, arguments) = (service.name(), service.arguments().map(string).concat());
    let environment: String =
        environment.iter().map(|(name, value)| format!("<key>{name}</key>{}", string(value))).collect();
    format!(
        r#"<?xml version="1.0" encoding="UTF-8"?>
<plist version="1.0">
<dict>
  <key>Label</key><string>dev.harness.{name}</string>
  <key>ProgramArguments</key><array>{}{arguments}</array>
  <key>EnvironmentVariables</key><dict>{environment}</dict>
  <key>StandardErrorPath</key>{}
  <key>RunAtLoad</key><true/>
  <key>KeepAlive</key><dict><key>SuccessfulExit</key><false/></dict>
  <key>ExitTimeOut</key><integer>45</integer>
</dict>
</plist>
"#,
        string(program),
        string(&log.to_string_lossy()),
    )
}
