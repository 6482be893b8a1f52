//! The end of a prompt: what only this Node knows of the project, and of the member's worktree.

use harness_proto::{
    Result,
    limits::INSTRUCTIONS_BYTES,
    text::{one_line, quoted, some_of},
    v1,
};

use super::Workspace;
use crate::{
    config::settings,
    git::{Source, Words, pathspecs, refs},
};

const CHECKS_BYTES: usize = 400;
const LANDED_BYTES: usize = 350;
const DONE_BYTES: usize = 600;
const MOST_FILES: usize = 200;

impl Workspace {
    /// Empty if there is nothing to tell. An agent that `is_new` has no session to remember its Work by.
    pub async fn describe(&self, work: Option<&v1::TurnWork>, is_new: bool) -> Result<String> {
        let Some(project) = self.repository() else { return Ok(String::new()) };
        let (source, mut parts) = (self.source(project, false).await?, Vec::<String>::new());
        if let Some(text) = &source.settings.instructions {
            let text = quoted(text, 3 * INSTRUCTIONS_BYTES);
            parts.push(format!("Its standing instructions, from {}:\n{text}", settings::FILE));
        }
        let checks: String =
            source.settings.default_checks()?.iter().map(|it| one_line(&it.run) + "\n").collect();
        if !checks.is_empty() {
            parts
                .push(format!("Harness runs these checks on every Work:\n{}", quoted(&checks, CHECKS_BYTES)));
        }
        if let Some(work) = work {
            if is_new && work.is_begun {
                parts.extend(self.done_so_far(&source, work).await?);
            }
            parts.extend(self.landed_beside(&source, work).await?);
            let latest = Words("for-each-ref --count=2 --sort=-creatordate --format=%(refname)");
            let saved = source.git().run([&latest, &refs::saved_refs(work.branch())]).await?;
            let restored = self.worktree.note()?.and_then(|note| note.restored);
            let restored = restored.map(|commit| refs::saved_ref(work.branch(), &commit));
            parts.extend(saved.lines().map(|saved| match restored.as_deref() == Some(saved) {
                true => {
                    "The files that you had left uncommitted on this Work are back in place.\n".to_owned()
                }
                false => format!("Files left uncommitted on this Work earlier are saved in {saved}.\n"),
            }));
        }
        Ok(if parts.is_empty() { String::new() } else { format!("\n# The project\n\n{}", parts.join("\n")) })
    }

    async fn done_so_far(&self, source: &Source, work: &v1::TurnWork) -> Result<Option<String>> {
        let start = self.all.branches.head(self.subject.team).unwrap_or(source.commit.clone());
        let (log, branch) = (
            Words("log --no-show-signature --max-count=8 --format=Committed:%x20%s"),
            format!("refs/heads/{}", work.branch()),
        );
        let commits = source.git().run([&log, &branch, &"--not", &start, &"--"]).await?;
        let expected = self.worktree.note()?.unwrap_or_default().expected;
        let files = self.git_folder(&source.project).await?.git().dirty_files(&expected).await?;
        let files = (!files.is_empty()).then(|| format!("Not committed: {}", some_of(files, 20)));
        let done: Vec<String> = files.into_iter().chain(commits.lines().map(str::to_owned)).collect();
        Ok((!done.is_empty()).then(|| {
            format!("What has been done on this Work so far:\n{}", quoted(&done.join("\n"), DONE_BYTES))
        }))
    }

    /// What other Work has landed in the files that this one has changed or may change, and whether its branch has that.
    async fn landed_beside(&self, source: &Source, work: &v1::TurnWork) -> Result<Vec<String>> {
        let (git, branch) = (source.git(), format!("refs/heads/{}", work.branch()));
        let Some(head) = self.all.branches.head(self.subject.team) else { return Ok(Vec::new()) };
        let Some(fork) = git.ask([&"merge-base", &head, &branch]).await? else { return Ok(Vec::new()) };
        let mut files = [
            work.paths.iter().map(|path| source.project.within(path)).collect(),
            git.changes(&fork, &branch, &[]).await?,
        ]
        .concat();
        files.truncate(MOST_FILES);
        let log = Words(
            "-c core.quotePath=false log --first-parent --diff-merges=first-parent --no-show-signature --name-only \
             --max-count=4 --format=%s --grep=^Harness-Work:",
        );
        let landed = git
            .run_with([&log, &head, &"--not", &source.commit, &"--"], &pathspecs("literal", &files))
            .await?;
        let mut parts: Vec<String> = Vec::new();
        if !landed.is_empty() {
            let place = if files.is_empty() { "" } else { " in the files of this Work" };
            parts.push(format!(
                "Other Work that has landed{place}, latest first:\n{}",
                quoted(&landed.replace("\n\n", "\n"), LANDED_BYTES)
            ));
        }
        if fork != head {
            parts.push(format!(
                "Work has landed that your branch lacks; `git merge {head:.12}` brings it in.\n"
            ));
        }
        Ok(parts)
    }
}
