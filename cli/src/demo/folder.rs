//! The demo's own folder, with its own HOME and PATH, so that it can neither see the user's state nor start their agents.

use std::{
    ffi::OsStr,
    fmt::Display,
    fs::{self, Permissions},
    os::unix::fs::{PermissionsExt, symlink},
    path::PathBuf,
    process::{Output, Stdio},
};

use harness_proto::{Code, Error, Result, file};
use serde_json::Value;
use tempfile::TempDir;
use tokio::process::Command;

use crate::{
    env::program,
    home::{self, Home},
    output::{self, BOLD, DIM},
    stack,
};

macro_rules! files {
    ($($path:literal),+) => { [$(($path, include_str!(concat!("../../demo/", $path)))),+] };
}
const FILES: [(&str, &str); 8] = files![
    "backlog.md",
    "member.sh",
    "repository/harness.toml",
    "repository/pluralize.sh",
    "repository/slugify.sh",
    "repository/test.sh",
    "repository/tests/pluralize.sh",
    "repository/tests/slugify.sh"
];
const TOOLS: [&str; 6] = ["cat", "git", "sed", "sh", "sleep", "tr"];

pub struct DemoFolder {
    folder: TempDir,
    out: output::Output,
    postgres: PathBuf,
}

impl DemoFolder {
    pub async fn build(out: output::Output) -> Result<Self> {
        let postgres = stack::obtain_postgres(None).await?;
        // Open to all, so that root's PostgreSQL, which runs as another user, can reach its own folder inside.
        let folder = tempfile::Builder::new()
            .prefix("harness-demo-")
            .permissions(Permissions::from_mode(0o755))
            .tempdir();
        let demo = Self { folder: folder.map_err(file::at(&std::env::temp_dir()))?, out, postgres };
        let root = demo.folder.path();
        for name in ["bin", "repository/tests", "user"] {
            file::private_folder(&root.join(name))?;
        }
        for (path, content) in FILES {
            fs::write(root.join(path), content).map_err(file::at(root))?;
        }
        for tool in TOOLS {
            let found = which::which(tool)
                .map_err(|_| Code::NotFound.because(format!("the demo needs {tool}"), "Install it."))?;
            symlink(found, root.join("bin").join(tool)).map_err(file::at(root))?;
        }
        let script = "git config --global user.name you && git config --global user.email you@harness.invalid
                      git init -q -b main && git add . && git commit -qm 'Add slugify and pluralize'";
        succeeded(demo.run("sh", &["-ec", script]).await?)?;
        Ok(demo)
    }

    /// Stops the stack, and removes the folder unless it is to be kept.
    pub async fn tear_down(self, keep: bool) -> Result<Option<PathBuf>> {
        self.json(&["down"]).await?;
        if keep {
            return Ok(Some(self.folder.keep()));
        }
        // As root, the cluster may be behind a link.
        Home(self.folder.path().join("harness")).postgres().canonicalize().and_then(fs::remove_dir_all).ok();
        Ok(None)
    }

    pub fn path(&self, name: &str) -> String {
        self.folder.path().join(name).display().to_string()
    }

    pub fn say(&self, text: impl Display) {
        self.out.say(text);
    }

    pub fn heading(&self, text: &str) {
        self.say(format!("\n{BOLD}── {text}{BOLD:#}"));
    }

    /// Shows a command as if it were typed.
    pub fn prompt(&self, line: &str) {
        self.say(format!("{DIM}${DIM:#} {BOLD}{line}{BOLD:#}"));
    }

    /// Runs a `harness` command in plain sight. No word of it has a space.
    pub async fn show(&self, line: &str) -> Result<()> {
        self.prompt(&format!("harness {line}"));
        self.indent(self.run(program()?, &Vec::from_iter(line.split(' '))).await?)
    }

    /// The same, for a line of shell.
    pub async fn shell(&self, line: &str) -> Result<()> {
        self.prompt(line);
        self.indent(self.run("sh", &["-ec", line]).await?)
    }

    fn indent(&self, output: Output) -> Result<()> {
        self.say(succeeded(output)?.lines().map(|line| format!("  {line}\n")).collect::<String>());
        Ok(())
    }

    /// Runs one quietly, for its JSON.
    pub async fn json(&self, arguments: &[&str]) -> Result<Value> {
        let printed = succeeded(self.run(program()?, &[&["--json"], arguments].concat()).await?)?;
        serde_json::from_str(&printed).map_err(Error::internal)
    }

    async fn run(&self, program: impl AsRef<OsStr>, arguments: &[&str]) -> Result<Output> {
        let root = self.folder.path();
        let mut command = Command::new(program);
        command.args(arguments).current_dir(root.join("repository")).stdin(Stdio::null()).env_clear();
        command.env("PATH", root.join("bin")).env("HOME", root.join("user")).env("USER", "you");
        command.env(home::VARIABLE, root.join("harness")).env(stack::POSTGRES_VARIABLE, &self.postgres);
        // Out of reach of Ctrl-C, so that `up` is never cut off halfway and `down` finds all that it started.
        command.process_group(0).output().await.map_err(Error::internal)
    }
}

fn succeeded(output: Output) -> Result<String> {
    if !output.status.success() {
        let said = String::from_utf8_lossy(&output.stderr);
        return Err(Error::internal(format!("a step of the demo failed: {}", said.trim())));
    }
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}
