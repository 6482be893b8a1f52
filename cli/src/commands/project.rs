//! `harness project`: the folders that Teams on this machine may work in.

use std::path::{Path, PathBuf};

use clap::Subcommand;
use harness_node_daemon::{
    config::{Config, Project},
    inspect_project,
};
use harness_proto::{Code, Error, Name, Result, ids::ProjectId, json::to_json, text::one_line, v1};
use serde_json::json;

use crate::{context::Context, output::table, stack};

#[derive(Subcommand)]
pub enum Command {
    /// Add a git repository or another folder, or change one that is already added. It takes effect at once.
    Add {
        path: PathBuf,
        /// Its name [default: the folder's].
        #[arg(long)]
        name: Option<String>,
        /// The revision that Work starts from [default: the branch that is checked out].
        #[arg(long, value_name = "REF")]
        base: Option<String>,
    },
    /// List this machine's projects.
    List,
}

impl Command {
    pub async fn run(self, context: &Context) -> Result<()> {
        match self {
            Self::Add { path, name, base } => {
                let added = add(context, &path, name, base).await?;
                context.out.show(&added, |added| {
                    let start = added.base.as_ref().map_or_else(
                        || "It is not a git repository, so members will share the folder itself.".to_owned(),
                        |base| format!("Work starts from {base}."),
                    );
                    one_line(&format!("Added the project {} at {}. {start}", added.name, added.path))
                })?;
                context.out.hint(format!(
                    "Next: `harness team create NAME --project {} --member SPEC`.",
                    added.name
                ));
            }
            Self::List => {
                let projects = Config::load(&context.home()?.node())?.offer().projects;
                let objects = projects.iter().map(to_json).collect::<Result<Vec<_>>>()?;
                let rows = projects
                    .into_iter()
                    .map(|project| [project.name, project.base.unwrap_or_default(), project.path]);
                context.out.report(
                    &json!({ "projects": objects, "has_more": false }),
                    table(["PROJECT", "BASE", "PATH"], rows),
                );
            }
        }
        Ok(())
    }
}

/// A folder that is already a project keeps its id, and whatever is not given again.
pub async fn add(
    context: &Context,
    path: &Path,
    name: Option<String>,
    base: Option<String>,
) -> Result<v1::Project> {
    let (home, base_given) = (context.home()?, base.is_some());
    let asked = name.map(|name| Name::parse("project name", &name)).transpose()?;
    let (path, base) = inspect_project(path, base).await?;
    home.create()?;
    let id = Config::edit(&home.node(), |config| {
        let known = config.projects.extract_if(.., |_, project| project.path == path).next();
        let taken = |name: &Name| config.projects.keys().any(|other| other.matches(name));
        if let Some(name) = asked.as_ref().filter(|name| taken(name)) {
            return Err(Code::AlreadyExists.because(
                format!("another folder is already the project {name}"),
                "Choose another name with --name.",
            ));
        }
        let folder_name = Name::derive(&path.file_name().unwrap_or_default().to_string_lossy(), "project");
        let (old_name, old) = known.unzip();
        let name = asked.or(old_name).unwrap_or_else(|| folder_name.first_free(taken));
        let id = old.as_ref().map_or_else(ProjectId::generate, |old| old.id);
        let base = old.and_then(|old| old.base).filter(|_| !base_given).or(base);
        config.projects.insert(name, Project { id, path, base });
        Ok(id.to_string())
    })?;
    let offer = stack::publish_offer(context, &home).await?;
    Ok(offer.projects.into_iter().find(|project| project.id == id).unwrap_or_default())
}

/// The project that the current folder is in. A repository that is not one yet becomes one.
pub async fn current(context: &Context) -> Result<v1::Project> {
    if context.own_node()?.is_none() {
        return Err(Code::NotFound.because(
            "this machine is not a Node",
            "Name a Team with --team, or a Node for a new one with --node.",
        ));
    }
    if repository_root().is_some() {
        return add(context, Path::new("."), None, None).await;
    }
    let (here, projects) =
        (context.current_project(), Config::load(&context.home()?.node())?.offer().projects);
    projects.into_iter().find(|project| project.id.parse().ok() == here).ok_or_else(not_in_a_project)
}

/// The git repository that the current folder is in.
pub fn repository_root() -> Option<PathBuf> {
    std::env::current_dir().ok()?.ancestors().find(|folder| folder.join(".git").exists()).map(Path::to_owned)
}

pub fn not_in_a_project() -> Error {
    Code::InvalidArgument.because(
        "the current folder is not in a git repository or a project",
        "Run this in your repository, or name a Team with --team or a project with --project.",
    )
}
