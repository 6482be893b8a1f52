//! Frees what this Node keeps for a Team's Work once that is taken or cancelled. A ref goes only if its commits have
//! another that lasts, unless the caller insists.

use std::collections::HashSet;

use harness_proto::{Name, Result, ids::Handle, v1};

use crate::{
    config::Config,
    git::{
        Git, Source, Words,
        refs::{earlier_heads, submitted_ref},
    },
    jobs::Jobs,
    workspace::Workspaces,
};

struct Ref {
    name: String,
    commit: String,
    is_checked_out: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    /// The branch of a Work that is taken or cancelled, or what was saved from it.
    OfFinishedWork,
    /// Of the integration branch.
    EarlierHead,
    /// It does not say which Team's it is.
    Unnamed,
    Kept,
    /// Another Team's.
    Foreign,
}

pub async fn clear(
    workspaces: &Workspaces,
    jobs: &Jobs,
    team: &str,
    errand: v1::ClearErrand,
) -> Result<v1::ClearWorksResponse> {
    let (home, request) = (&workspaces.runner.home, errand.request.clone().unwrap_or_default());
    let project = Config::load(home)?.project(&errand.project_id)?;
    let mut cleared = v1::ClearWorksResponse::default();
    if !request.keep_worktrees {
        let folder = home.team_folder(&Name::parse("Team name", &errand.team)?, team.parse()?);
        let is_kept = |branch: &str| {
            kind(&errand, &format!("refs/heads/{branch}")) == Kind::Kept && errand.last_handle > 0
        };
        cleared.absorb(workspaces.clear(&project, &folder, &request, is_kept).await?);
        cleared.absorb(
            workspaces.clear_saved(&folder, request.force && errand.kept.is_empty(), request.dry_run).await?,
        );
        cleared.absorb(jobs.clear_check_worktrees(&project, &folder, request.dry_run).await?);
    }
    if errand.last_handle > 0 {
        let source = Source::read(&project).await?;
        let _alone = workspaces.lock(&project.path).await;
        cleared.absorb(clear_refs(&source, &errand, &request).await?);
    }
    Ok(cleared)
}

fn kind(errand: &v1::ClearErrand, name: &str) -> Kind {
    let named =
        ["refs/heads/harness/", "refs/harness/saved/"].iter().find_map(|start| name.strip_prefix(start));
    let mut parts = named.unwrap_or("no-work").split('/');
    let (team, branch, commit) = (parts.next(), parts.next(), parts.next());
    let handle = branch.and_then(|branch| Handle::parse(branch.split_once('-')?.0));
    match (team, handle) {
        (Some("no-work"), _) if commit.is_none() && name.starts_with("refs/harness/") => Kind::Unnamed,
        (team, _) if team != Some(&errand.team) => Kind::Foreign,
        (_, Some(Handle(number))) if number <= errand.last_handle && !errand.kept.contains(&number) => {
            Kind::OfFinishedWork
        }
        _ if branch == Some("integration") && commit.is_some() => Kind::EarlierHead,
        _ => Kind::Kept,
    }
}

async fn clear_refs(
    source: &Source,
    errand: &v1::ClearErrand,
    request: &v1::ClearWorksRequest,
) -> Result<v1::ClearWorksResponse> {
    let (git, branch) = (source.git(), format!("harness/{}/integration", errand.team));
    let refs: Vec<(Kind, Ref)> =
        list(git).await?.into_iter().map(|it| (kind(errand, &it.name), it)).collect();
    let (mut lasting, own_branch) =
        (vec![source.commit.clone()], git.commit(&format!("refs/heads/{branch}")).await?);
    lasting.extend(errand.head.clone().into_iter().chain(own_branch));
    let beyond_the_head = unreached(git, &refs, &lasting).await?;
    lasting.push(earlier_heads(&branch));
    let beyond_all_heads = unreached(git, &refs, &lasting).await?;
    lasting.push("--remotes".to_owned());
    let only_here = unreached(git, &refs, &lasting).await?;
    let landed: HashSet<&String> = errand.landed.iter().collect();
    let is_idle = errand.kept.is_empty();
    let is_alone = is_idle && refs.iter().all(|(kind, _)| *kind != Kind::Foreign);

    let (mut cleared, mut deletions) = (v1::ClearWorksResponse::default(), String::new());
    // The commits of the refs that have gone or were named as staying. Those come first in the list.
    let (mut gone, mut named) = (HashSet::<&str>::new(), HashSet::<&str>::new());
    for (kind, Ref { name, commit, is_checked_out }) in &refs {
        let is_submitted = *name == submitted_ref(commit);
        let (is_spare, may_be_forced) = match kind {
            Kind::OfFinishedWork if !is_checked_out => {
                (!only_here.contains(commit) || landed.contains(commit), true)
            }
            Kind::EarlierHead => (!beyond_the_head.contains(commit), is_idle),
            Kind::Unnamed => {
                (!beyond_all_heads.contains(commit) || (is_submitted && gone.contains(&**commit)), is_alone)
            }
            _ => continue,
        };
        if is_spare || (may_be_forced && request.force) {
            deletions += &format!("delete {name} {commit}\n");
            *(if name.starts_with("refs/heads/") { &mut cleared.branches } else { &mut cleared.refs }) += 1;
            gone.insert(commit);
        } else if may_be_forced && named.insert(commit) {
            cleared.keep(name.strip_prefix("refs/heads/").unwrap_or(name).to_owned());
        }
    }
    if !request.dry_run && !deletions.is_empty() {
        git.feed([&Words("update-ref --stdin")], deletions.as_bytes()).await?;
    }
    Ok(cleared)
}

/// Harness's branches; then what it has saved; then what was submitted.
async fn list(git: Git<'_>) -> Result<Vec<Ref>> {
    let command = Words(
        "for-each-ref --format=%(refname)%20%(objectname)%20%(if)%(worktreepath)%(then)out%(end) refs/heads/harness \
         refs/harness/saved refs/harness/submitted",
    );
    let read = |line: &str| {
        let [name, commit, out] = Vec::from_iter(line.split(' '))[..] else { return None };
        Some(Ref { name: name.to_owned(), commit: commit.to_owned(), is_checked_out: !out.is_empty() })
    };
    let mut refs: Vec<Ref> = git.run([&command]).await?.lines().filter_map(read).collect();
    refs.sort_by_key(|it| !it.name.starts_with("refs/heads/"));
    Ok(refs)
}

/// The commits that `refs` lead to, and `lasting` do not.
async fn unreached(git: Git<'_>, refs: &[(Kind, Ref)], lasting: &[String]) -> Result<HashSet<String>> {
    let tips: String = refs.iter().map(|(_, it)| format!("{}\n", it.commit)).collect();
    let listed =
        git.feed_with([&Words("rev-list --ignore-missing --stdin --not")], lasting, tips.as_bytes()).await?;
    Ok(String::from_utf8_lossy(&listed).lines().map(str::to_owned).collect())
}
