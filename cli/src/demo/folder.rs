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
const FILES: [(&str, &str); 9] = files![
    "member.sh",
    "plan.toml",
    "repository/harness.toml",
    "repository/pluralize.sh",
    "repository/slugify.sh",
    "repository/test.sh",
    "solutions/pluralize-hasty.sh",
    "solutions/pluralize.sh",
    "solutions/slugify.sh"
];
const TOOLS: [&str; 7] = ["cat", "cp", "git", "sed", "sh", "sleep", "tr"];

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
        for name in ["bin", "repository", "solutions", "user"] {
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
        let commit = "git -c user.name=demo -c user.email=demo@harness.invalid commit -qm 'Add tests, and nothing that passes them'";
        let script =
            format!("git init -q -b main && git add . && {commit} && git worktree add -q --detach ../review");
        succeeded(demo.run("sh", &["-c", &script]).await?)?;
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

    /// Runs a `harness` command in plain sight.
    pub async fn show(&self, arguments: &[&str]) -> Result<()> {
        let quoted = |word: &&str| if word.contains(' ') { format!("{word:?}") } else { (*word).to_owned() };
        let words = arguments.iter().map(quoted).collect::<Vec<String>>().join(" ");
        self.say(format!("{DIM}${DIM:#} {BOLD}harness {words}{BOLD:#}"));
        let printed = succeeded(self.run(program()?, arguments).await?)?;
        self.say(printed.lines().map(|line| format!("  {line}\n")).collect::<String>());
        Ok(())
    }

    /// Runs one quietly, for its JSON.
    pub async fn json(&self, arguments: &[&str]) -> Result<Value> {
        let printed = succeeded(self.run(program()?, &[arguments, &["--json"]].concat()).await?)?;
        serde_json::from_str(&printed).map_err(Error::internal)
    }

    /// Whether the tests pass on a clean checkout of `revision`, and what they printed.
    pub async fn test(&self, revision: &str) -> Result<(bool, String)> {
        let script = r#"cd ../review && git checkout -q --detach "$1" && sh test.sh"#;
        let output = self.run("sh", &["-c", script, "review", revision]).await?;
        Ok((output.status.success(), String::from_utf8_lossy(&output.stdout).into_owned()))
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
