//! Shows what a Work changes to somebody who does not have the repository.

use std::sync::Arc;

use harness_proto::{Code, Result, limits::PAGE_BYTES, text::clip, v1};

use crate::{
    earlier_tests::{Change, Kind, TestFiles},
    git::{Git, Source, Words, pathspecs},
    workspace::{Wanted, Workspaces},
};

const DIFF: Words = Words("-c core.quotePath=false diff-tree -r -M");
const MOST_FILES: usize = 5000;

pub async fn diff(
    workspaces: &Arc<Workspaces>,
    team: &str,
    query: v1::DiffErrand,
) -> Result<v1::ReadDiffResponse> {
    let (team, branches) = (team.parse()?, &workspaces.branches);
    let project = branches.project(&workspaces.runner.home, team)?;
    let git = Git::at(&project.path);
    let fetched = match &query.elsewhere {
        Some(v1::Candidate { work_id: work, .. }) => {
            workspaces
                .fetch_work(&project, Wanted { team, work, revision: &query.to, with_uncommitted: false })
                .await?
        }
        None => workspaces.publish_branch(&project, &query.to).await.map(|()| None)?,
    };
    let to = git.commit(fetched.as_ref().unwrap_or(&query.to)).await?.ok_or_else(|| {
        Code::NotFound
            .because("that Work has no commits on the Team's Node", "Wait until its owner has started it.")
    })?;
    let source = Source::read(&project).await?;
    let start = query.from.or_else(|| branches.head(team)).unwrap_or_else(|| source.commit.clone());
    let from = git.run([&"merge-base", &"--end-of-options", &start, &to]).await?;
    let (form, mut bytes) = (if query.stat { "--stat=120" } else { "--patch" }, Vec::new());
    let paths = pathspecs("literal,top", &query.paths);
    let whole = git.stream([&DIFF, &form, &from, &to, &"--"], &paths, &mut bytes, PAGE_BYTES as u64).await?;
    let diff = clip(&String::from_utf8_lossy(&bytes), PAGE_BYTES).into_owned();
    let change = Change { git, from: &from, to: &to, patterns: source.settings.tests() };
    let mut files = if query.stat { Vec::new() } else { files(&change, &paths).await? };
    let files_count = files.len() as i64;
    files.truncate(MOST_FILES);
    Ok(v1::ReadDiffResponse { from, to, diff, truncated: !whole, files, files_count })
}

async fn files(change: &Change<'_>, paths: &[String]) -> Result<Vec<v1::ChangedFile>> {
    let listed = change
        .git
        .feed_with([&DIFF, &Words("--numstat -z"), &change.from, &change.to, &"--"], paths, &[])
        .await?;
    let (listed, tests) = (String::from_utf8_lossy(&listed), TestFiles::find(change, "").await?);
    let (mut fields, mut files) = (listed.split('\0').map(str::to_owned), Vec::<v1::ChangedFile>::new());
    while let Some(entry) = fields.next() {
        let [added, removed, path] = Vec::from_iter(entry.splitn(3, '\t'))[..] else { break };
        // A rename has its two names in fields of their own.
        let (old_path, path) = match path {
            "" => (fields.next(), fields.next().unwrap_or_default()),
            path => (None, path.to_owned()),
        };
        let is_test = old_path
            .iter()
            .chain([&path])
            .any(|path| matches!(tests.kind(path), Kind::Test | Kind::Configuration));
        let [added, removed] = [added, removed].map(|count| count.parse().unwrap_or_default());
        files.push(v1::ChangedFile { path, old_path, added, removed, is_test });
    }
    Ok(files)
}
