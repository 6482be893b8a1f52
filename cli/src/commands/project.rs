//! `harness project`: the folders that Teams on this machine may work in.

use std::path::{Path, PathBuf};

use clap::{Args, Subcommand};
use harness_node_daemon::{
    Git, Grants, Source,
    config::{Config, Landing, Project},
    inspect_project, parse_github_api,
};
use harness_proto::{
    Code, Error, Name, Result,
    json::ToJson,
    text::{clip, counted, one_line, some_of},
    v1,
};
use serde_json::json;

use super::grants;
use crate::{
    context::Context,
    input,
    output::{self, table},
    stack,
};

#[derive(Subcommand)]
pub enum Command {
    /// Add a git repository or another folder, or change one that is already added. It takes effect at once.
    Add {
        path: PathBuf,
        #[command(flatten)]
        options: Box<Options>,
    },
    /// List this machine's projects.
    List,
    /// Stop offering a project. Nothing in its folder is touched.
    Remove {
        /// Its name, or its folder.
        project: String,
    },
}

#[derive(Args, Default)]
pub struct Options {
    /// Its name [default: the folder's].
    #[arg(long)]
    name: Option<String>,
    /// The revision that Work starts from [default: what harness.toml says, or the branch that is checked out].
    #[arg(long, value_name = "REF")]
    base: Option<String>,
    /// branch, or pr to push each submission and open a GitHub pull request [default: branch].
    #[arg(long, value_name = "HOW", value_parser = |text: &str| text.parse::<Landing>().or(Err("use branch or pr")))]
    landing: Option<Landing>,
    /// Start Work from the base as its remote has it, and bring in what is pushed there while a run is open.
    #[arg(long, num_args = 0..=1, require_equals = true, default_missing_value = "true", value_name = "BOOL")]
    follow: Option<bool>,
    /// Run after a branch switch and before each check, instead of what harness.toml says. Empty to undo that.
    #[arg(long, value_name = "COMMAND")]
    setup: Option<String>,
    /// Untracked files to copy into each worktree, instead of those that harness.toml names. Empty to undo that.
    #[arg(long, value_name = "GLOB")]
    copy: Vec<String>,
    /// The base URL of GitHub's REST API [default: GITHUB_API_URL, or github.com's]. Empty to undo that.
    #[arg(long, value_name = "URL")]
    github_api: Option<String>,
    #[command(flatten)]
    grants: grants::Flags,
}

impl Options {
    fn apply(&self, project: &mut Project) -> Result<()> {
        let replace = |setting: &mut Option<String>, given: &Option<String>| {
            *setting = given.clone().or(setting.take()).filter(|text| !text.is_empty());
        };
        replace(&mut project.settings.base, &self.base);
        replace(&mut project.settings.setup, &self.setup);
        replace(&mut project.github_api, &self.github_api);
        project.landing = self.landing.unwrap_or(project.landing);
        project.follow = self.follow.unwrap_or(project.follow);
        if let Some(copy) = input::replacement(self.copy.clone()) {
            project.settings.copy = Some(copy.values).filter(|globs| !globs.is_empty());
        }
        let Grants { writable, readable, variables } = self.grants.added_to(project.grants())?;
        (project.writable, project.readable, project.variables) = (writable, readable, variables);
        Ok(())
    }
}

impl Command {
    pub async fn run(self, context: &Context) -> Result<()> {
        match self {
            Self::Add { path, options } => {
                let added = add(context, &path, *options).await?;
                context.out.show(&added, describe_added)?;
                let name = added.name;
                context.out.hint(format!("Next: `harness team create NAME --project {name} --member SPEC`."));
            }
            Self::Remove { project } => remove(context, &project).await?,
            Self::List => {
                let projects = Config::load(&context.home()?.node())?.offered_projects();
                let objects = projects.iter().map(ToJson::to_json).collect::<Vec<_>>();
                let rows = projects.into_iter().map(|it| [it.name, it.base.unwrap_or_default(), it.path]);
                let text = table(["PROJECT", "BASE", "PATH"], rows);
                context.out.report(&json!({ "projects": objects, "has_more": false }), text);
            }
        }
        Ok(())
    }
}

fn describe_added(project: &v1::Project) -> String {
    let start = match &project.base {
        None => "It is not a git repository, so members will share the folder itself.".to_owned(),
        Some(base) if project.landing() == v1::Landing::Pr => {
            format!("Work starts from {base}. Submissions are pushed, and land by pull request.")
        }
        Some(base) => format!("Work starts from {base}."),
    };
    one_line(&format!("Added the project {} at {}. {start}", project.name, project.path))
}

/// A folder that is already a project keeps its id, and whatever is not given again.
pub async fn add(context: &Context, path: &Path, options: Options) -> Result<v1::Project> {
    let home = context.home()?;
    let asked = options.name.as_deref().map(|name| Name::parse("project name", name)).transpose()?;
    let found = inspect_project(path, options.base.clone().filter(|base| !base.is_empty())).await?;
    let path = found.place();
    let known = Config::load(&home.node())?.projects.into_values().find(|project| project.place() == path);
    let mut project = known.unwrap_or_else(|| found.clone());
    // The branch that it was added on may have been deleted since.
    if project.base != found.base
        && (project.base.is_none() || inspect_project(&path, project.base.clone()).await.is_err())
    {
        project.base = found.base;
    }
    options.apply(&mut project)?;
    project.github_api.as_deref().map(parse_github_api).transpose()?;
    // Outside git, this refuses the options that need it.
    let needs_git = project.base.is_some()
        || project.landing == Landing::Pr
        || project.follow
        || !project.settings.is_empty();
    let base = if needs_git { Some(Source::read(&project).await?.base) } else { None };
    let mut id = project.id;
    let offer = stack::configure_node(context, |config| {
        let known = config.projects.extract_if(.., |_, project| project.place() == path).next();
        let taken = |name: &Name| config.projects.keys().any(|other| other.matches(name));
        if let Some(name) = asked.as_ref().filter(|name| taken(name)) {
            let cause = format!("another folder is already the project {name}");
            return Err(Code::AlreadyExists.because(cause, "Choose another name with --name."));
        }
        let (old_name, old) = known.unzip();
        let name = asked.or(old_name).unwrap_or_else(|| default_name(&path).first_free(taken));
        id = old.map_or(id, |old| old.id);
        config.projects.insert(name, Project { id, ..project });
        Ok(())
    });
    let added = offer.await?.projects.into_iter().find(|project| project.id == id.to_string());
    Ok(v1::Project { base, ..added.unwrap_or_default() })
}

async fn remove(context: &Context, named: &str) -> Result<()> {
    let (projects, place) =
        (Config::load(&context.home()?.node())?.projects, Path::new(named).canonicalize().ok());
    let by_name = projects.keys().find(|name| name.matches(named));
    let by_place = projects.iter().find(|(_, project)| Some(project.place()) == place).map(|(name, _)| name);
    let name = by_name.or(by_place).ok_or_else(|| {
        Code::NotFound.because(
            format!("this machine has no project {:?}", clip(named, 200)),
            "See `harness project list`.",
        )
    })?;
    require_unused(context, &format!("the project {name}"), |team, node| {
        name.matches(team.project())
            && (team.node == node || team.also_on.iter().any(|helper| helper == node))
    })
    .await?;
    let forget = |config: &mut Config| {
        config.projects.retain(|other, _| other != name);
        Ok(())
    };
    stack::configure_node(context, forget).await?;
    context.out.report(&json!({ "removed": name }), format!("Removed the project {name}."));
    Ok(())
}

/// Refuses while any Team that is not archived `uses` something on the Node of that name, which is this machine.
pub async fn require_unused(
    context: &Context,
    what: &str,
    uses: impl Fn(&v1::Team, &str) -> bool,
) -> Result<()> {
    let (home, Some(id)) = (context.home()?, context.own_node()?) else { return Ok(()) };
    // A Node that nobody is logged in on cannot ask.
    if !home.login().exists() {
        return Ok(());
    }
    let client = context.client().await?;
    let node = client.read(v1::GetNodeRequest { node: id }).await?.node.unwrap_or_default().name;
    let teams = client.read_all(v1::ListTeamsRequest::default()).await?.teams;
    match Vec::from_iter(teams.iter().filter(|team| uses(team, &node)).map(|team| &team.name))[..] {
        [] => Ok(()),
        ref users => Err(Code::InvalidTransition.because(
            format!("{what} is in use, by {}: {}", counted(users.len(), "Team"), some_of(users, 10)),
            "Archive each with `harness team archive`, and free what it has left with `harness gc`.",
        )),
    }
}

/// One of this machine's git projects, as it is now.
pub async fn source(context: &Context, id: &str) -> Result<Option<Source>> {
    let mut projects = Config::load(&context.home()?.node())?.projects.into_values();
    match projects.find(|project| project.id.to_string() == id && project.base.is_some()) {
        Some(project) => Source::read(&project).await.map(Some),
        None => Ok(None),
    }
}

/// The same for the current folder's, which need not have been added.
pub async fn source_here(context: &Context) -> Result<Source> {
    let id = context.current_project().map(|id| id.to_string()).unwrap_or_default();
    match source(context, &id).await? {
        Some(source) => Ok(source),
        None => Source::read(&inspect_project(Path::new("."), None).await?).await,
    }
}

/// Unless it has been given a base, a project follows the branch that is checked out, whenever it `is_free` of Work.
pub async fn follow_checkout(context: &Context, id: &str, is_free: bool) -> Result<()> {
    let Some(Source { project, base: old, settings, .. }) = source(context, id).await? else { return Ok(()) };
    let branch = Git::at(&project.path).ask([&"symbolic-ref", &"--quiet", &"--short", &"HEAD"]).await?;
    let follows = settings.base.is_none() && project.landing == Landing::Branch && !project.follow;
    let Some(new) = branch.filter(|new| follows && *new != old && !new.starts_with("harness/")) else {
        return Ok(());
    };
    if !is_free {
        output::note(format!(
            "{new} is checked out, but the Team has unfinished Work, and goes on building on {old}."
        ));
        return Ok(());
    }
    let change = |config: &mut Config| {
        config
            .projects
            .values_mut()
            .filter(|it| it.id == project.id)
            .for_each(|it| it.base = Some(new.clone()));
        Ok(())
    };
    stack::configure_node(context, change).await?;
    output::note(format!("Work now starts from {new}, which is checked out, and no longer from {old}."));
    Ok(())
}

pub fn default_name(folder: &Path) -> Name {
    Name::derive(&folder.file_name().unwrap_or_default().to_string_lossy(), "project")
}

/// The project that the current folder is in. A repository that is not one yet becomes one.
pub async fn current(context: &Context) -> Result<v1::Project> {
    if context.own_node()?.is_none() {
        return Err(Code::NotFound.because(
            "this machine is not a Node of the current space",
            "Name a Team with --team, or a Node for a new one with --node.",
        ));
    }
    if repository_root().is_some() {
        return add(context, Path::new("."), Options::default()).await;
    }
    let (here, projects) =
        (context.current_project(), Config::load(&context.home()?.node())?.offered_projects());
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
