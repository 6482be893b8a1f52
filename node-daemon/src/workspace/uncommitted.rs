//! What a member has not committed: looking at it, committing it, and bringing it back with its Work.

use std::{
    fs,
    path::{Path, PathBuf},
    time::Duration,
};

use harness_proto::{
    Result, file,
    ids::WorkId,
    text::{ending, megabytes, some_of},
    v1,
};
use uuid::Uuid;

use super::{
    Workspace, Workspaces, Worktree,
    git_folder::GitFolder,
    saving::{repositories_in, too_large},
    worktree::Note,
    worktrees_in,
};
use crate::{
    config::Project,
    git::{Git, Words, pathspecs},
};

/// For the repository's hooks.
const COMMIT_DEADLINE: Duration = Duration::from_mins(10);
const COMMIT_LOG_BYTES: usize = 2000;
const MOST_FILES_NAMED: usize = 100;

/// What a worktree holds.
#[derive(Clone, Default)]
pub struct Contents {
    head: Option<String>,
    /// With the uncommitted files, if there are any.
    tree: Option<String>,
    pub dirty_files: Vec<String>,
}

impl Contents {
    /// Whether `later` has a commit more, or `with_files`, any other difference.
    pub fn is_behind(&self, later: &Self, with_files: bool) -> bool {
        self.head != later.head || (with_files && self.tree != later.tree)
    }
}

impl Workspace {
    /// It publishes the Work's branch too.
    pub async fn contents(&self) -> Result<Contents> {
        let mut contents = Contents { head: self.publish().await?, ..Contents::default() };
        if let (Some(project), Some(note)) = (self.repository(), self.worktree.note()?)
            && note.work.is_some()
        {
            let own = self.git_folder(project).await?;
            contents.dirty_files = own.git().dirty_files(&note.expected).await?;
            if !contents.dirty_files.is_empty() {
                contents.tree = Some(working_tree(&own).await?);
            }
            contents.dirty_files.truncate(MOST_FILES_NAMED);
        }
        Ok(contents)
    }

    /// Commits all that is left, as the member itself would, hooks included. Returns why not, if it cannot.
    pub async fn commit_rest(&self, member: &str, message: &str) -> Result<Option<String>> {
        let (Some(project), Some(note)) = (self.repository(), self.worktree.note()?) else { return Ok(None) };
        let mut own = self.git_folder(project).await?;
        let git = own.git();
        if ["rebase-merge", "rebase-apply"].iter().any(|name| own.path().join(name).exists()) {
            return Ok(Some("a rebase is under way".to_owned()));
        }
        let is_merging = own.path().join("MERGE_HEAD").exists();
        if !is_merging && git.dirty_files(&note.expected).await?.is_empty() {
            return Ok(None);
        }
        let conflicted = unresolved(git).await?;
        if !conflicted.is_empty() {
            return Ok(Some(format!("there are still conflict markers in {}", some_of(conflicted, 20))));
        }
        if let Some((name, size)) = too_large(&own).await?.first() {
            let size = megabytes(*size);
            return Ok(Some(format!(
                "{name} has {size}. Remove it or ignore it; or if it belongs in git, commit it yourself"
            )));
        }
        let repositories = pathspecs("exclude,literal", &repositories_in(&own).await?);
        git.run_with([&Words("add --all -- .")], &repositories).await?;
        if !is_merging && git.ask([&Words("diff-index --cached --quiet HEAD --")]).await?.is_some() {
            return Ok(None);
        }
        own.launcher.set("HARNESS_COMMIT_MESSAGE", message);
        for (name, value) in self.lent_identity(member).await? {
            own.launcher.set(&name, value);
        }
        let script = r#"git commit --quiet --cleanup=whitespace --message "$HARNESS_COMMIT_MESSAGE""#;
        let ran = self.all.runner.run(&own.launcher, project, &own.worktree, script, COMMIT_DEADLINE).await?;
        Ok((!ran.succeeded)
            .then(|| format!("`git commit` {}:\n{}", ran.how, ending(&ran.log, COMMIT_LOG_BYTES))))
    }

    /// The variables that give a member a name to commit under, if the repository has none.
    pub async fn lent_identity(&self, member: &str) -> Result<Vec<(String, String)>> {
        let Some(project) = self.repository() else { return Ok(Vec::new()) };
        let author = Words("-c user.useConfigOnly=true var GIT_AUTHOR_IDENT");
        if Git::at(&project.path).ask([&author]).await?.is_some() {
            return Ok(Vec::new());
        }
        let identity = |who: &str| {
            [
                (format!("GIT_{who}_NAME"), member.to_owned()),
                (format!("GIT_{who}_EMAIL"), format!("{member}@harness.invalid")),
            ]
        };
        Ok(["AUTHOR", "COMMITTER"].map(identity).concat())
    }
}

impl Workspaces {
    /// A commit on top of the candidate's branch, with what its member has left uncommitted. `None` if that is nothing.
    pub async fn uncommitted(&self, project: &Project, candidate: &v1::Candidate) -> Result<Option<String>> {
        let (work, name) = (candidate.work_id.parse()?, format!("refs/heads/{}", candidate.branch));
        let teams = file::entries(&self.runner.home.workspaces());
        let all: Vec<(Worktree, Note)> = teams.flat_map(|team| worktrees_in(&team.path())).collect();
        let Some((worktree, note)) = all.iter().find(|(_, note)| note.work == Some(work) && note.arrived)
        else {
            for (worktree, _) in &all {
                if let Some(saved) = worktree.left_uncommitted(work, Git::at(&project.path), &name).await? {
                    return Ok(Some(saved));
                }
            }
            return Ok(None);
        };
        let own = self.git_folder_of(project, worktree, note).await?;
        let git = own.git();
        let parents = Vec::from_iter(
            [git.commit("HEAD").await?, git.commit("MERGE_HEAD").await?].into_iter().flatten(),
        );
        if parents.len() == 1 && git.dirty_files(&note.expected).await?.is_empty() {
            return Ok(None);
        }
        let parents: Vec<&str> = parents.iter().map(String::as_str).collect();
        let commit = git.commit_tree(&working_tree(&own).await?, &parents, &candidate.title).await?;
        own.export(&commit).await.map(|()| Some(commit))
    }
}

impl Worktree {
    fn uncommitted_note(&self, work: WorkId) -> PathBuf {
        self.0.join(format!("uncommitted-{work}"))
    }

    /// `commit` has the files that were uncommitted when it moved on from `work`.
    pub(super) fn note_uncommitted(&self, work: WorkId, commit: &str) -> Result<()> {
        let path = self.uncommitted_note(work);
        fs::write(&path, commit).map_err(file::at(&path))
    }

    /// That commit, unless the Work's branch, whose full name is `name`, has moved since.
    pub(super) async fn left_uncommitted(
        &self,
        work: WorkId,
        git: Git<'_>,
        name: &str,
    ) -> Result<Option<String>> {
        let Ok(saved) = fs::read_to_string(self.uncommitted_note(work)) else { return Ok(None) };
        let (parent, tip) = (git.commit(&format!("{saved}^")).await?, git.commit(name).await?);
        Ok((tip.is_some() && parent == tip).then_some(saved))
    }

    /// For when it is back on `work`, with what [`Self::left_uncommitted`] gave. If it can, it moves on to `head`.
    pub(super) async fn restore(
        &self,
        own: &GitFolder,
        work: WorkId,
        saved: Option<String>,
        head: &str,
    ) -> Result<()> {
        if let Some(saved) = saved {
            own.git().run([&Words("read-tree -u --reset"), &saved]).await?;
            own.git().run([&Words("reset --quiet")]).await?;
            own.git().ask([&Words("merge --quiet --ff-only"), &head]).await?;
        }
        file::remove(&self.uncommitted_note(work)).map_err(file::at(&self.0))
    }
}

/// The tree that committing everything would give. It leaves the worktree's own index alone.
async fn working_tree(own: &GitFolder) -> Result<String> {
    let (changed, mut new, large) = tokio::try_join!(
        own.git().list([&Words("diff-index -z --name-only --no-renames HEAD --")], &[]),
        own.git().list([&Words("ls-files -z --others --exclude-standard")], &[]),
        too_large(own),
    )?;
    new.retain(|name| !large.iter().any(|(large, _)| Path::new(name).starts_with(large)));
    let files: String =
        changed.iter().chain(&new).filter(|it| !it.ends_with('/')).map(|it| format!("{it}\0")).collect();
    let index = own.path().join(format!("index-{}", Uuid::now_v7()));
    let git = Git { index: Some(Path::new(&index)), ..own.git() };
    let tree = async {
        git.run([&Words("-c core.sparseCheckout=false -c core.splitIndex=false read-tree HEAD")]).await?;
        let update = Words("-c core.splitIndex=false update-index -z --add --remove --replace --stdin");
        git.feed([&update], files.as_bytes()).await?;
        git.run([&"write-tree"]).await
    };
    let tree = tree.await;
    fs::remove_file(&index).ok();
    tree
}

/// The files that a merge left in conflict, and that still have its markers.
async fn unresolved(git: Git<'_>) -> Result<Vec<String>> {
    let unmerged = git.list([&Words("diff-files -z --name-only --diff-filter=U")], &[]).await?;
    let mut marked: Vec<String> = Vec::new();
    for file in unmerged {
        let (search, path) = (Words("grep --quiet -E -e"), format!(":(literal){file}"));
        if git.ask([&search, &"^(<{7}|>{7}) ", &"--", &path]).await?.is_some() && !marked.contains(&file) {
            marked.push(file);
        }
    }
    Ok(marked)
}
