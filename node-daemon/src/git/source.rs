//! Looks at a project: its root, its base, and the settings that are committed there.

use std::path::{Path, PathBuf};

use harness_proto::{Code, Error, Result, file, identity::sha256, v1};

use super::{Git, Words};
use crate::config::{
    Landing, Project,
    settings::{self, Settings},
};

/// A git project, as it stands now.
#[derive(Clone)]
pub struct Source {
    pub project: Project,
    /// The revision that Work starts from, and its commit.
    pub base: String,
    pub commit: String,
    pub settings: Settings,
}

/// The base, as a branch of a remote.
#[derive(derive_more::Display)]
#[display("{remote}/{branch}")]
pub struct Upstream {
    pub remote: String,
    pub branch: String,
}

impl Source {
    /// The settings come from the base's commit, so that no candidate can change what it is held to.
    pub async fn read(project: &Project) -> Result<Self> {
        Self::find(project, false).await
    }

    /// With `pr` landing, the base is fetched first.
    pub async fn fresh(project: &Project) -> Result<Self> {
        Self::find(project, true).await
    }

    async fn find(project: &Project, fetch: bool) -> Result<Self> {
        let first = project.settings.base.as_ref().or(project.base.as_ref()).ok_or_else(|| {
            Code::InvalidArgument
                .because(format!("{} is not a git repository", project.path.display()), "Run `git init`.")
        })?;
        let found = Self::at(project, first, fetch).await?;
        match &found.settings.base {
            Some(named) if named != first => Self::at(project, named, fetch).await,
            _ => Ok(found),
        }
    }

    async fn at(project: &Project, base: &str, fetch: bool) -> Result<Self> {
        let (git, mut base) = (Git::at(&project.path), base.to_owned());
        if project.landing == Landing::Pr || project.follow {
            let upstream = Upstream::of(git, &base).await?;
            base = upstream.to_string();
            if (fetch && project.landing == Landing::Pr) || git.commit(&base).await?.is_none() {
                upstream.fetch(git).await?;
            }
        }
        let commit = resolve_base(git, &base).await?;
        let name = project.within(settings::FILE);
        let settings =
            Settings::parse(format!("{name} on {base}").as_ref(), read_settings(project, &commit).await?)?;
        Ok(Self { project: project.clone(), base, commit, settings: settings.of(project)? })
    }

    /// Changes with anything that could change a verdict, or the way that Work lands.
    pub fn digest(&self) -> Result<String> {
        let mut settings = self.settings.clone();
        settings.instructions = None;
        let Project { landing, writable, readable, variables, .. } = &self.project;
        let whole = serde_json::to_vec(&(landing, writable, readable, variables, settings));
        Ok(hex::encode(sha256(&whole.map_err(Error::internal)?)))
    }

    /// For other machines. A checker has no use for the instructions.
    pub fn shared_settings(&self, with_instructions: bool) -> Result<v1::ProjectSettings> {
        let mut settings = self.settings.clone();
        settings.instructions.take_if(|_| !with_instructions);
        let json = serde_json::to_string(&settings).map_err(Error::internal)?;
        Ok(v1::ProjectSettings { digest: self.digest()?, json, folder: self.project.folder.clone() })
    }

    /// Another Node's project, in this machine's clone and with its grants.
    pub fn lent(own: Project, base: String, commit: String, shared: v1::ProjectSettings) -> Result<Self> {
        let settings = serde_json::from_str(&shared.json).map_err(Error::internal)?;
        Ok(Self { project: Project { folder: shared.folder, ..own }, base, commit, settings })
    }

    pub fn git(&self) -> Git<'_> {
        Git::at(&self.project.path)
    }

    pub async fn upstream(&self) -> Result<Upstream> {
        Upstream::of(self.git(), &self.base).await
    }

    /// Fetches the base of a project that follows its remote.
    pub async fn follow(&self) -> Result<()> {
        self.upstream().await?.fetch(self.git()).await
    }

    /// The remote branch that the base is pulled from, and how many commits it is known to have that the base lacks.
    pub async fn remote_ahead(&self) -> Result<Option<(String, i64)>> {
        let (git, wanted) = (self.git(), format!("{}@{{upstream}}", self.base));
        let found =
            git.ask([&Words("rev-parse --verify --quiet --abbrev-ref --end-of-options"), &wanted]).await?;
        let Some(remote) = found else { return Ok(None) };
        git.lacks(&self.commit, &remote).await.map(|ahead| Some((remote, ahead)))
    }
}

impl Upstream {
    /// `base` is `REMOTE/BRANCH`, or a branch, which is looked for where it is pulled from or else on `origin`.
    async fn of(git: Git<'_>, base: &str) -> Result<Self> {
        let remotes = git.run([&"remote"]).await?;
        let is_remote = |name: &str| remotes.lines().any(|remote| remote == name);
        if let Some((remote, branch)) = base.split_once('/').filter(|(remote, _)| is_remote(remote)) {
            return Ok(Self { remote: remote.to_owned(), branch: branch.to_owned() });
        }
        let pulled_from = git.ask([&"config", &"--get", &format!("branch.{base}.remote")]).await?;
        let remote = pulled_from.into_iter().chain(["origin".to_owned()]).find(|name| is_remote(name));
        let remote = remote.ok_or_else(|| {
            Code::NotFound.because(
                format!("the repository {} has no remote for {base}", git.folder.display()),
                "Add one with `git remote add origin URL`, or name one with `harness project add PATH --base REMOTE/BRANCH`.",
            )
        })?;
        Ok(Self { remote, branch: base.to_owned() })
    }

    pub async fn fetch(&self, git: Git<'_>) -> Result<()> {
        let refspec = format!("+refs/heads/{}:refs/remotes/{self}", self.branch);
        let flags = Words("fetch --quiet --no-tags --no-write-fetch-head --no-recurse-submodules --");
        git.run_retrying([&flags, &self.remote, &refspec]).await.map(drop)
    }
}

/// Empty if there is no such file. It may be a link to another in the commit.
async fn read_settings(project: &Project, commit: &str) -> Result<Vec<u8>> {
    let (git, wanted) = (Git::at(&project.path), project.within(settings::FILE));
    let folder = project.folder.iter().map(|folder| format!("{folder}/")).collect::<Vec<String>>();
    let entries = git.list([&Words("--literal-pathspecs ls-tree -z"), &commit, &"--"], &folder).await?;
    let mut entries = entries.iter().filter_map(|entry| entry.split_once('\t'));
    let Some((entry, name)) = entries.rfind(|(_, name)| name.eq_ignore_ascii_case(&wanted)) else {
        return Ok(Vec::new());
    };
    let (mut blob, mut bytes) = (format!("{commit}:{name}"), Vec::new());
    if entry.starts_with("120000") {
        let found = git
            .feed([&Words("cat-file --batch-check --follow-symlinks")], format!("{blob}\n").as_bytes())
            .await?;
        blob = String::from_utf8_lossy(&found).split_once(" blob ").map(|(id, _)| id.to_owned()).ok_or_else(
            || {
                Code::InvalidArgument.because(
                    format!("{name} is a link to something that is not a file of the same commit"),
                    "Commit the file that it leads to, or put the settings in its place.",
                )
            },
        )?;
    }
    git.stream([&"cat-file", &"blob", &blob], &[], &mut bytes, settings::MOST_BYTES as u64).await?;
    Ok(bytes)
}

/// The project that `path` is in: its repository, or the nearest folder of that with settings of its own. Its base is
/// `base`, or else the branch that is checked out.
pub async fn inspect_project(path: &Path, base: Option<String>) -> Result<Project> {
    let path = path.canonicalize().map_err(file::at(path))?;
    if !path.is_dir() {
        return Err(Code::InvalidArgument
            .because(format!("{} is not a folder", path.display()), "Name the project's folder."));
    }
    if !path.ancestors().any(|folder| folder.join(".git").exists()) {
        return match base {
            None => Ok(Project::new(path, None)),
            Some(_) => Err(Code::InvalidArgument.because(
                format!("{} is not a git repository", path.display()),
                "Leave out --base, or run `git init`.",
            )),
        };
    }

    let root = PathBuf::from(Git::at(&path).run([&"rev-parse", &"--show-toplevel"]).await?);
    let git = Git::at(&root);
    let head = git.commit("HEAD").await?.ok_or_else(|| {
        Code::InvalidArgument.because(
            format!("the repository {} has no commits", root.display()),
            "Make a first commit for Work to start from.",
        )
    })?;
    if git.commit("refs/heads/harness").await?.is_some() {
        return Err(Code::AlreadyExists.because(
            format!(
                "the branch harness of {} leaves git no room for branches under harness/",
                root.display()
            ),
            "Rename it with `git branch -m harness NAME`.",
        ));
    }
    let base = match base {
        Some(base) => base,
        None => git.ask([&Words("symbolic-ref --quiet --short HEAD")]).await?.unwrap_or(head),
    };
    resolve_base(git, &base).await?;
    let inside =
        path.ancestors().take_while(|folder| *folder != root).find(|it| it.join(settings::FILE).exists());
    let folder = inside.and_then(|folder| folder.strip_prefix(&root).ok()?.to_str()).map(str::to_owned);
    Ok(Project { folder, ..Project::new(root, Some(base)) })
}

async fn resolve_base(git: Git<'_>, base: &str) -> Result<String> {
    git.commit(base).await?.ok_or_else(|| {
        Code::NotFound.because(
            format!(
                "the repository {} has no revision {base:?} for Work to start from",
                git.folder.display()
            ),
            "Name one that it has, with `harness project add PATH --base REF`.",
        )
    })
}
