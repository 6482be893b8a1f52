//! `harness init`: a first `harness.toml`, from what the repository's files say about how it is tested.

use std::{fs, path::Path};

use clap::Args;
use harness_node_daemon::{Git, config::settings};
use harness_proto::{Code, Gate, Result, file, limits, text::one_line};
use serde_json::{Value, json};

use super::project;
use crate::{context::Context, input, output};

#[derive(Args)]
pub struct Init {
    /// The command that tests the project [default: what its Cargo, npm, Python or Go files suggest].
    #[arg(long, value_name = "COMMAND")]
    check: Option<String>,
    /// Replace the file if there is one.
    #[arg(long)]
    force: bool,
}

const MANIFESTS: [&str; 6] =
    ["Cargo.toml", "go.mod", "package.json", "pyproject.toml", "requirements.txt", "setup.py"];

/// How one kind of project is tested.
#[derive(Default)]
struct Recipe {
    kind: &'static str,
    setup: Option<String>,
    caches: &'static [&'static str],
    checks: Vec<(&'static str, String)>,
}

impl Init {
    pub async fn run(self, context: &Context) -> Result<()> {
        let root = project::repository_root().ok_or_else(|| {
            Code::InvalidArgument
                .because("the current folder is not in a git repository", "Run this in your repository.")
        })?;
        // In a monorepo with nothing to test at its root, it is the part that the user is in.
        let here = std::env::current_dir().map_err(file::at(&root))?;
        let is_project = |folder: &&Path| MANIFESTS.iter().any(|name| folder.join(name).exists());
        let outermost =
            here.ancestors().take_while(|folder| folder.starts_with(&root)).filter(is_project).last();
        let root = outermost.unwrap_or(&root).to_owned();
        let path = root.join(settings::FILE);
        if path.exists() && !self.force {
            let cause = format!("{} already exists", path.display());
            return Err(Code::AlreadyExists.because(cause, "Edit it, or replace it with --force."));
        }
        let has = |name: &str| root.join(name).exists();
        let mut recipes: Vec<Recipe> =
            [cargo(has), npm(&root, has)?, python(has), go(has)].into_iter().flatten().collect();
        for recipe in &mut recipes {
            let Some(tool) = recipe.setup.as_deref().and_then(|setup| setup.split(' ').next()) else {
                continue;
            };
            match (which::which(tool).is_ok(), &self.check) {
                (true, _) => {}
                (false, None) => {
                    output::note(format!("Warning: the set-up needs {tool}, which is not on your PATH."))
                }
                (false, Some(_)) => {
                    output::note(format!(
                        "{tool} is not on your PATH, so the set-up that needs it is left out."
                    ));
                    recipe.setup = None;
                }
            }
        }
        let mut checks: Vec<(String, String)> = Vec::new();
        for Recipe { kind, checks: own, .. } in &recipes {
            let name =
                |name: &str| if recipes.len() > 1 { format!("{kind}-{name}") } else { name.to_owned() };
            checks.extend(own.iter().map(|(check, command)| (name(check), command.clone())));
        }
        if let Some(command) = self.check {
            Gate::inline(&command)?;
            checks = vec![("test".to_owned(), command)];
        }
        if checks.is_empty() {
            return Err(Code::NotFound.because(
                format!(
                    "{} has no Cargo.toml, go.mod, Python project, or package.json with a test script",
                    root.display()
                ),
                "Say how it is tested: `harness init --check COMMAND`.",
            ));
        }
        let names = [".env", ".env.local"].map(str::to_owned);
        let copy = Git::at(&root)
            .list([&"ls-files", &"-z", &"--others", &"--ignored", &"--exclude-standard", &"--"], &names)
            .await?;
        fs::write(&path, text(&recipes, &checks, copy)).map_err(file::at(&path))?;

        let lines: String =
            checks.iter().map(|(name, command)| format!("\n  {name}: {}", one_line(command))).collect();
        let objects: Vec<Value> =
            checks.iter().map(|(name, run)| json!({"name": name, "run": run})).collect();
        let written = format!("Wrote {}, with these checks:{lines}", settings::FILE);
        context.out.report(&json!({"path": path, "checks": objects}), written);
        context.out.hint(
            "Next: commit it, because it is read from the base. Then `harness doctor --checks` tries them.",
        );
        Ok(())
    }
}

fn text(recipes: &[Recipe], checks: &[(String, String)], copy: Vec<String>) -> String {
    let setup = Vec::from_iter(recipes.iter().filter_map(|recipe| recipe.setup.as_deref())).join(" && ");
    let caches: Vec<&str> = recipes.iter().flat_map(|recipe| recipe.caches).copied().collect();
    let settings: [(&str, &str, toml::Value); 3] = [
        ("Run in a worktree after a branch switch, and before each check.", "setup", setup.into()),
        ("Untracked files to copy from your checkout into each worktree.", "copy", copy.into()),
        ("What a check's worktree keeps from one candidate to the next.", "caches", caches.into()),
    ];
    let settings = settings.iter().map(|(comment, key, value)| format!("\n# {comment}\n{key} = {value}\n"));
    let checks =
        checks.iter().map(|(name, run)| format!("\n[checks.{name}]\nrun = {}\n", toml::Value::from(&**run)));
    format!(
        "# Every submission must pass each check below, and again when it is merged. Harness reads this file from the\n\
         # project's base, so no submission can change what it is held to.\nversion = 1\n{}",
        settings.chain(checks).collect::<String>()
    )
}

fn cargo(has: impl Fn(&str) -> bool) -> Option<Recipe> {
    let checks = vec![("test", "cargo test --workspace".to_owned())];
    has("Cargo.toml").then_some(Recipe { kind: "cargo", setup: None, caches: &["target/"], checks })
}

fn go(has: impl Fn(&str) -> bool) -> Option<Recipe> {
    let checks = vec![("test", "go test ./...".to_owned())];
    has("go.mod").then(|| Recipe { kind: "go", checks, ..Recipe::default() })
}

fn npm(root: &Path, has: impl Fn(&str) -> bool) -> Result<Option<Recipe>> {
    if !has("package.json") {
        return Ok(None);
    }
    let package = input::read(&root.join("package.json"), limits::IMPORT_BYTES)?;
    let package: Value = serde_json::from_str(&package).map_err(|error| {
        Code::InvalidArgument.because(format!("package.json is not JSON: {error}"), "Correct it.")
    })?;
    let managers = [
        ("pnpm-lock.yaml", "pnpm", "install --frozen-lockfile"),
        ("yarn.lock", "yarn", "install --frozen-lockfile"),
        ("bun.lock", "bun", "install --frozen-lockfile"),
        ("package-lock.json", "npm", "ci"),
    ];
    let (_, tool, install) =
        managers.into_iter().find(|(lock, ..)| has(lock)).unwrap_or(("", "npm", "install --no-package-lock"));
    // `npm init` writes a test script that only fails.
    let is_real = |name: &&str| {
        package["scripts"][*name].as_str().is_some_and(|script| !script.contains("no test specified"))
    };
    let scripts = ["test", "lint", "typecheck"].into_iter().filter(is_real);
    let checks = scripts.map(|name| (name, format!("{tool} run {name}"))).collect();
    Ok(Some(Recipe {
        kind: "npm",
        setup: Some(format!("{tool} {install}")),
        caches: &["node_modules/"],
        checks,
    }))
}

fn python(has: impl Fn(&str) -> bool) -> Option<Recipe> {
    let lists = ["requirements.txt", "requirements-dev.txt"].into_iter().filter(|list| has(list));
    let package = (has("pyproject.toml") || has("setup.py")).then(|| " -e .".to_owned());
    let wanted: String = lists.map(|list| format!(" -r {list}")).chain(package).collect();
    let (setup, test) = match () {
        () if has("uv.lock") => ("uv sync --all-extras".to_owned(), "uv run --with pytest pytest"),
        () if has("poetry.lock") => ("poetry install".to_owned(), "poetry run pytest"),
        () if wanted.is_empty() => return None,
        () => (
            format!("python3 -m venv .venv && .venv/bin/pip install -q pytest{wanted}"),
            ".venv/bin/python -m pytest",
        ),
    };
    let checks = vec![("test", test.to_owned())];
    Some(Recipe { kind: "python", setup: Some(setup), caches: &[".venv/", "*.egg-info/"], checks })
}
