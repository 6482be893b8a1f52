//! Shows a Work, or where Work starts, to somebody who does not have the repository: as a git bundle.

use std::{
    fs,
    os::unix::fs::FileExt,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use harness_proto::{
    Code, Error, Result, file,
    identity::sha256,
    limits::{BUNDLE_BYTES, PAGE_BYTES},
    text::is_commit_id,
    v1,
};
use tokio::{
    io::AsyncWriteExt,
    time::{sleep, timeout},
};

use crate::{
    config::Config,
    git::{
        Git, Source, Words,
        refs::{keep_submitted, submitted_ref},
    },
    workspace::Workspaces,
};

/// How long one call waits for a bundle to be made. It is well inside a query's lifetime.
const PATIENCE: Duration = Duration::from_secs(10);
const BUNDLE_LIFETIME: Duration = Duration::from_mins(30);

/// For a helper's Node.
pub async fn start(workspaces: &Workspaces, team: &str) -> Result<v1::ReadStartResponse> {
    let (team, branches) = (team.parse()?, &workspaces.branches);
    let source = Source::fresh(&branches.project(&workspaces.runner.home, team)?).await?;
    let settings = Some(source.shared_settings(true)?);
    Ok(v1::ReadStartResponse {
        base: source.base,
        commit: source.commit,
        head: branches.head(team),
        settings,
    })
}

pub async fn bundle(
    workspaces: &Arc<Workspaces>,
    mut query: v1::BundleErrand,
) -> Result<v1::ReadBundleResponse> {
    let (project, offset) =
        (Config::load(&workspaces.runner.home)?.project(&query.project_id)?, query.offset);
    workspaces.publish_branch(&project, &query.commit).await?;
    let uncommitted = match &query.with_uncommitted {
        Some(candidate) => workspaces.uncommitted(&project, candidate).await?,
        None => None,
    };
    query.commit = Git::at(&project.path)
        .commit(uncommitted.as_ref().unwrap_or(&query.commit))
        .await?
        .ok_or_else(|| {
            Code::NotFound.because(
                "the Team's Node does not have that commit",
                "Ask its author to submit one that it has.",
            )
        })?;
    if let Some(head) = &query.within
        && !Git::at(&project.path).contains(head, &query.commit).await?
    {
        return Err(
            Code::NotFound.because("that commit is not on the Team's integration branch", "Take again.")
        );
    }
    if query.resolve {
        return Ok(v1::ReadBundleResponse { commit: query.commit, ..Default::default() });
    }
    let key = format!("{} {} {}", project.id, query.commit, query.haves.join(" "));
    let path = workspaces.runner.home.bundles().join(hex::encode(sha256(key.as_bytes())));
    // A task of its own, so that the making goes on between calls.
    let made = tokio::spawn(make(workspaces.clone(), project.path, query, path.clone()));
    let Ok(made) = timeout(PATIENCE, made).await else {
        return Ok(v1::ReadBundleResponse { has_more: true, ..Default::default() });
    };
    made.map_err(Error::internal)??;

    let file = fs::File::open(&path).map_err(file::at(&path))?;
    let length = file.metadata().map_err(file::at(&path))?.len();
    if length > BUNDLE_BYTES {
        return Err(Code::LimitExceeded.because(
            format!("the bundle would have more than {} MiB, which is the limit", BUNDLE_BYTES >> 20),
            "Run this in an up-to-date clone of the repository, so that only the new commits have to travel.",
        ));
    }
    let mut data = vec![0; length.saturating_sub(offset).min(PAGE_BYTES as u64) as usize];
    file.read_exact_at(&mut data, offset).map_err(file::at(&path))?;
    let has_more = offset.saturating_add(data.len() as u64) < length;
    Ok(v1::ReadBundleResponse { has_more, data, commit: String::new() })
}

async fn make(
    workspaces: Arc<Workspaces>,
    repository: PathBuf,
    query: v1::BundleErrand,
    path: PathBuf,
) -> Result<()> {
    let _alone = workspaces.lock(&path).await;
    if path.exists() {
        return Ok(());
    }
    file::private_folder(&workspaces.runner.home.bundles())?;
    let draft = path.with_extension("draft");
    let written = write(Git::at(&repository), query, &draft).await;
    let kept = written.and_then(|()| fs::rename(&draft, &path).map_err(file::at(&path)));
    fs::remove_file(draft).ok();
    tokio::spawn(async move {
        sleep(BUNDLE_LIFETIME).await;
        fs::remove_file(path).ok();
    });
    kept
}

/// One that is too large leaves a file that is too long, and takes no room.
async fn write(git: Git<'_>, query: v1::BundleErrand, path: &Path) -> Result<()> {
    let commit = query.commit;
    keep_submitted(git, &commit).await?;
    let haves = query.haves.iter().filter(|have| is_commit_id(have));
    let revisions: Vec<String> =
        [submitted_ref(&commit)].into_iter().chain(haves.map(|have| format!("^{have}"))).collect();
    let mut file = tokio::fs::File::create(path).await.map_err(file::at(path))?;
    let create = Words("bundle create --quiet - --ignore-missing");
    let whole = git.stream([&create], &revisions, &mut file, BUNDLE_BYTES).await?;
    let finished = async {
        file.flush().await?;
        if !whole {
            file.set_len(0).await?;
            file.set_len(BUNDLE_BYTES + 1).await?;
        }
        Ok(())
    };
    finished.await.map_err(file::at(path))
}
