//! `harness node install-service`: has the user's service manager keep this machine's daemon running.

use std::{fs, path::PathBuf};

use clap::{Args, ValueEnum};
use harness_proto::{Code, Result, file, login::Login};
use serde_json::json;

use crate::{
    context::Context,
    env::{program, variable},
    home, output,
};

const LABEL: &str = "dev.harness.node";

#[derive(Clone, Copy, ValueEnum)]
enum Manager {
    Systemd,
    Launchd,
}

#[derive(Args)]
pub struct InstallService {
    /// The service manager to write for.
    #[arg(long, value_enum, default_value = if cfg!(target_os = "macos") { "launchd" } else { "systemd" })]
    manager: Manager,
    /// Print the file instead of installing it.
    #[arg(long)]
    print: bool,
}

impl InstallService {
    pub fn run(self, context: &Context) -> Result<()> {
        let home = context.home()?;
        if Login::load(&home.node().login())?.is_none() {
            return Err(
                Code::NotFound.because("this machine is not a Node", "Run `harness node join TOKEN` first.")
            );
        }
        let text = |path: PathBuf| path.display().to_string();
        let program = text(program()?);
        // The agents are found on today's PATH. A service would get a bare one.
        let environment =
            [(home::VARIABLE, text(home.0.clone())), ("PATH", variable("PATH").unwrap_or_default())];
        let (folder, name, content, start) = match self.manager {
            Manager::Systemd => (
                dirs::config_dir().map(|config| config.join("systemd/user")),
                "harness-node.service".to_owned(),
                unit(&program, &environment),
                "systemctl --user daemon-reload && systemctl --user enable --now harness-node && loginctl enable-linger"
                    .to_owned(),
            ),
            Manager::Launchd => (
                dirs::home_dir().map(|user| user.join("Library/LaunchAgents")),
                format!("{LABEL}.plist"),
                plist(&program, &environment, &text(home.node().0.join("daemon.log"))),
                format!("launchctl bootstrap gui/$(id -u) ~/Library/LaunchAgents/{LABEL}.plist"),
            ),
        };
        if self.print && !context.out.json {
            output::print(content.trim_end());
            return Ok(());
        }
        let folder = folder.ok_or_else(|| Code::NotFound.because("there is no home folder", "Set HOME."))?;
        let path = folder.join(name);
        if !self.print {
            fs::create_dir_all(&folder).map_err(file::at(&folder))?;
            file::replace(&path, &content)?;
        }
        let wrote = format!("Wrote {}. Start it, now and at every boot, with:\n  {start}", path.display());
        context.out.report(&json!({ "path": path, "content": content, "start": start }), wrote);
        Ok(())
    }
}

fn unit(program: &str, environment: &[(&str, String)]) -> String {
    // systemd reads the escapes of a JSON string, and expands `%` everywhere.
    let quoted = |text: &str| json!(text).to_string().replace('%', "%%");
    let line =
        |(name, value): &(&str, String)| format!("Environment={}\n", quoted(&format!("{name}={value}")));
    let environment: String = environment.iter().map(line).collect();
    format!(
        "[Unit]\nDescription=Harness Node daemon\n\n[Service]\nExecStart={} node run\n{environment}\
         Restart=on-failure\nRestartSec=5\nKillMode=mixed\nTimeoutStopSec=45\nOOMPolicy=continue\n\n\
         [Install]\nWantedBy=default.target\n",
        quoted(program)
    )
}

fn plist(program: &str, environment: &[(&str, String)], log: &str) -> String {
    let string = |text: &str| {
        format!("<string>{}</string>", text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;"))
    };
    let environment: String =
        environment.iter().map(|(name, value)| format!("<key>{name}</key>{}", string(value))).collect();
    format!(
        r#"<?xml version="1.0" encoding="UTF-8"?>
<plist version="1.0">
<dict>
  <key>Label</key><string>{LABEL}</string>
  <key>ProgramArguments</key><array>{}<string>node</string><string>run</string></array>
  <key>EnvironmentVariables</key><dict>{environment}</dict>
  <key>StandardErrorPath</key>{}
  <key>RunAtLoad</key><true/>
  <key>KeepAlive</key><dict><key>SuccessfulExit</key><false/></dict>
  <key>ExitTimeOut</key><integer>45</integer>
</dict>
</plist>
"#,
        string(program),
        string(log),
    )
}
