//! `harness take`: a branch in the user's own repository with what has landed, a commit for each Work.

use std::{collections::HashMap, path::Path};

use clap::Args;
use harness_node_daemon::{Git, Landing, Source, TakePull, replay};
use harness_proto::{
    Code, Result,
    page::{Form, page},
    text::{clip, counted, one_line, some_of},
    v1::{self, ConcernKind, WorkOutcome, WorkStatus},
};
use jiff::Zoned;
use serde_json::json;

use super::{project, team, work};
use crate::{
    bundle,
    client::Client,
    context::Context,
    input::{Scope, team_scope},
    output,
};

/// GitHub takes 65,536 characters for a pull request's description.
const BODY_BYTES: usize = 60_000;

#[derive(Args)]
pub struct Take {
    /// The new branch's name [default: the Team's name, and the date].
    branch: Option<String>,
    /// Revert this Work first. Repeatable.
    #[arg(long, value_name = "W", value_delimiter = ',')]
    without: Vec<String>,
    /// Push it, and open a pull request with the report as its body; or update the one that an earlier take opened.
    #[arg(long)]
    pr: bool,
    #[command(flatten)]
    scope: Scope,
}

/// One take, under way.
struct Taking<'a> {
    context: &'a Context,
    client: Client,
    team: v1::Team,
    git: Git<'a>,
}

impl Take {
    pub async fn run(self, context: &Context) -> Result<()> {
        let (home, root) = (context.home()?, project::repository_root());
        let root = root.ok_or_else(|| {
            Code::InvalidArgument.because(
                "the current folder is not in a git repository",
                "Run this in a clone of the project.",
            )
        })?;
        let (git, client) = (Git::at(&root), context.client().await?);
        if let Some(name) = &self.branch {
            require_usable(git, name, self.pr).await?;
        }
        let team = client
            .read(v1::GetTeamRequest { scope: self.scope.resolve(context) })
            .await?
            .team
            .unwrap_or_default();
        let taking = Taking { context, client, team, git };
        taking.leave_out(&self.without).await?;
        let (board, cursor) = taking.settle().await?;
        taking.fetch(&board, &root).await?;
        let (head, base) = (board.head(), &board.base);
        if board.remote_ahead > 0 {
            output::note(&board.last_sync);
        }
        if git.tree(head).await? == git.tree(&board.base_commit).await? {
            if let Some(branch) = board.takes.iter().rev().find_map(|take| take.pushed_to.as_ref()) {
                output::note(format!(
                    "{branch} still has what an earlier take pushed. Close any pull request of it."
                ));
            }
            let nothing =
                json!({ "branch": null, "commit": null, "commits": 0, "works": [], "pull_request": null });
            context.out.report(
                &nothing,
                one_line(&format!("There is nothing to take: {base} has all that has landed.")),
            );
            return Ok(());
        }
        let known: Vec<String> = board.merged_head.iter().chain([&board.base_commit]).cloned().collect();
        let landings = git.landings(head, &known).await?;

        // Two at once would each open a pull request.
        let _alone = home.lock_runs()?;
        let report = taking.report(&landings).await?;
        let earlier = report.integration.clone().unwrap_or_default().takes;
        let source = match self.pr {
            true => Some(Source { base: base.clone(), ..project::source_here(context).await? }),
            false => None,
        };
        let pull = match &source {
            Some(source) => Some(TakePull::find(source, &board.base_commit, &earlier).await?),
            None => None,
        };
        let mut take = taking.make_branch(self.branch, &board, &landings, &report).await?;
        take.pushed_to = pull.as_ref().map(|pull| pull.branch().unwrap_or(&take.branch).to_owned());
        let mut address = None;
        if let Some(pull) = pull {
            // What is pushed has to be on record, and the report has to stay until the pull request has it.
            taking.record(&take, 0).await?;
            address = Some(pull.publish(&take, &earlier, &title(&report), &body(&report)).await?);
        }
        taking.record(&take, cursor).await?;
        let clear =
            v1::ClearWorksRequest { scope: taking.scope(), keep_worktrees: true, ..Default::default() };
        if let Err(error) = taking.client.read(clear).await {
            output::note(format!("The branches of that Work are left for `harness gc`: {}.", error.message));
        }
        taking.tell(&take, base, &landings, &report, address).await
    }
}

/// With `may_exist`, another name is found if it does.
async fn require_usable(git: Git<'_>, name: &str, may_exist: bool) -> Result<()> {
    let is_valid = git.ask([&"check-ref-format", &format!("refs/heads/{name}")]).await?.is_some();
    let is_reserved = ["HEAD", "@", "harness", "refs"].contains(&name.split('/').next().unwrap_or_default());
    let branches = git.run([&"for-each-ref", &"--format=%(refname:lstrip=2)", &"refs/heads"]).await?;
    let is_under = |inner: &str, outer: &str| inner.starts_with(&format!("{outer}/"));
    let clashes = branches.lines().any(|other| is_under(name, other) || is_under(other, name));
    if !is_valid || is_reserved || clashes || name.starts_with('-') {
        let cause = format!("{:?} cannot be the name of a branch of yours", clip(name, 100));
        return Err(Code::InvalidArgument.because(
            cause,
            "Choose one that git allows beside your other branches, and that is not under harness/.",
        ));
    }
    if !may_exist && tip(git, name).await?.is_some() {
        let cause = format!("there is a branch {name} already, and none is ever overwritten");
        return Err(Code::AlreadyExists.because(cause, "Choose another name, or leave the name out."));
    }
    Ok(())
}

async fn tip(git: Git<'_>, branch: &str) -> Result<Option<String>> {
    git.commit(&format!("refs/heads/{branch}")).await
}

impl Taking<'_> {
    fn scope(&self) -> Option<v1::Scope> {
        team_scope(&self.team.id)
    }

    async fn work(&self, handle: &str) -> Result<v1::Work> {
        let request = v1::GetWorkRequest { scope: self.scope(), work: handle.to_owned(), wait_ms: 0 };
        Ok(self.client.read(request).await?.work.unwrap_or_default())
    }

    async fn leave_out(&self, handles: &[String]) -> Result<()> {
        let mut works: Vec<String> = Vec::new();
        for handle in handles {
            works.extend(
                Some(self.work(handle).await?).filter(|work| work.reverted_by.is_none()).map(|work| work.id),
            );
        }
        if !works.is_empty() {
            let (scope, idempotency_key, reason) =
                (self.scope(), self.context.key(), "It was left out of a take.".to_owned());
            let request =
                v1::RevertWorksRequest { scope, idempotency_key, works, reason, ..Default::default() };
            work::tell_of_revert(self.context, &self.client.call(request).await?);
        }
        Ok(())
    }

    /// The branch and the Team's last event, once that has the base and every revert, and has passed its checks with them.
    async fn settle(&self) -> Result<(v1::Integration, i64)> {
        let (mut key, mut failed_on) = (self.context.key(), None::<Option<String>>);
        loop {
            key += "+";
            let reply = team::synced(self.context, &self.client, self.scope(), key.clone()).await?;
            let board = reply.integration.unwrap_or_default();
            if board.syncing {
                let cause = format!("Node {} is offline, and only it has what has landed", self.team.node);
                return Err(Code::NotReady.because(cause, "Start its daemon, and try again."));
            }
            if board.sync_failed && reply.awaited.is_empty() {
                // Work that mends that may have landed since, which leaves the branch with all of the base.
                if board.behind == 0 && failed_on.replace(board.head.clone()).as_ref() != Some(&board.head) {
                    continue;
                }
                let cause = format!(
                    "what has landed is not fit to take on {} as it is now. {}",
                    board.base, board.last_sync
                );
                return Err(Code::GateNotPassed.because(cause, "Have a run put that right, and take again."));
            }
            let Some(handle) = reply.awaited.first() else { return Ok((board, reply.cursor)) };
            let work = work::settled(&self.client, &self.work(handle).await?, u32::MAX)
                .await?
                .work
                .unwrap_or_default();
            if !matches!(work.status(), WorkStatus::Done | WorkStatus::Cancelled) {
                let why = [work.trouble(), work.waits_for(), &work.reason].concat();
                return Err(Code::GateNotPassed.because(
                    format!("{handle} ({}) has yet to land. {why}", clip(&work.title, 100)),
                    format!("Have a run finish it, or give it up with `harness work cancel {handle}`."),
                ));
            }
        }
    }

    async fn fetch(&self, board: &v1::Integration, root: &Path) -> Result<()> {
        let wanted = v1::ReadBundleRequest {
            scope: self.scope(),
            commit: board.head().to_owned(),
            is_head: true,
            ..Default::default()
        };
        bundle::fetch(&self.client, root, None, wanted).await?;
        let (git, base) = (self.git, &board.base_commit);
        let (all, new) =
            tokio::try_join!(async { git.run([&"rev-list", &"--count", base, &"--"]).await }, async {
                git.run([&"rev-list", &"--count", base, &"--not", &"--all", &"--"]).await
            },)?;
        if all == new && git.commit("HEAD").await?.is_some() {
            let cause =
                format!("this repository shares no history with the project of Team {}", self.team.name);
            return Err(Code::InvalidArgument
                .because(cause, "Run this in a clone of that, or name another Team with --team."));
        }
        Ok(())
    }

    async fn report(&self, landings: &[Landing]) -> Result<v1::GetReportResponse> {
        let work_ids = landings.iter().map(|landing| landing.work.clone()).collect();
        self.client
            .read_all(v1::GetReportRequest { scope: self.scope(), work_ids, ..Default::default() })
            .await
    }

    /// An earlier take of just the same is used again.
    async fn make_branch(
        &self,
        asked: Option<String>,
        board: &v1::Integration,
        landings: &[Landing],
        report: &v1::GetReportResponse,
    ) -> Result<v1::Take> {
        let (git, head, base_commit) = (self.git, board.head().to_owned(), board.base_commit.clone());
        let earlier = report.integration.iter().flat_map(|now| &now.takes).rev();
        for same in earlier.filter(|it| (&it.head, &it.base_commit) == (&head, &base_commit)) {
            let is_meant = asked.as_ref().is_none_or(|name| is_numbered_from(&same.branch, name));
            if is_meant && tip(git, &same.branch).await?.as_ref() == Some(&same.commit) {
                return Ok(same.clone());
            }
        }
        let works: HashMap<&str, &v1::WorkReport> =
            report.works.iter().map(|work| (&*work.id, work)).collect();
        let commit = replay(git, (&base_commit, &head), landings, &works).await?;
        let stem = asked.unwrap_or_else(|| format!("{}-{}", self.team.name, Zoned::now().date()));
        let (mut branch, mut number) = (stem.clone(), 1);
        while tip(git, &branch).await?.is_some() {
            number += 1;
            branch = format!("{stem}-{number}");
        }
        git.run([&"update-ref", &"-m", &"harness: take", &format!("refs/heads/{branch}"), &commit, &""])
            .await?;
        Ok(v1::Take { head, base_commit, branch, commit, pushed_to: None })
    }

    /// The next report starts after the event `cursor`.
    async fn record(&self, take: &v1::Take, cursor: i64) -> Result<()> {
        let (scope, idempotency_key) = (self.scope(), format!("{} take {cursor}", self.context.key()));
        self.client
            .call(v1::RecordTakeRequest { scope, idempotency_key, take: Some(take.clone()), cursor })
            .await
            .map(drop)
    }

    async fn tell(
        &self,
        take: &v1::Take,
        base: &str,
        landings: &[Landing],
        report: &v1::GetReportResponse,
        address: Option<String>,
    ) -> Result<()> {
        let (v1::Take { branch, commit, base_commit, .. }, out) = (take, self.context.out);
        let (commits, works) = (self.git.lacks(base_commit, commit).await?, Landing::standing(landings));
        let works: Vec<&String> = works.into_iter().map(|landing| &landing.handle).collect();
        let is_unchecked =
            |work: &&v1::WorkReport| work.concerns.iter().any(|it| it.kind() == ConcernKind::Unchecked);
        let unchecked: Vec<&String> =
            report.works.iter().filter(is_unchecked).map(|work| &work.handle).collect();
        let text = one_line(&format!(
            "{branch} has {} on top of {base}: {}.",
            counted(commits, "commit"),
            some_of(&works, 20)
        ));
        let pull = address.as_ref().map(|address| format!("\n{}", one_line(address))).unwrap_or_default();
        out.report(&json!({ "branch": branch, "commit": commit, "commits": commits, "works": works, "pull_request": address }), text + &pull);
        if !unchecked.is_empty() {
            output::note(format!("No check has passed on {}.", some_of(unchecked, 20)));
        }
        if address.is_none() {
            out.hint(format!("Next: merge it as you like, as with `git merge {branch}`."));
        }
        Ok(())
    }
}

fn is_numbered_from(name: &str, stem: &str) -> bool {
    name == stem
        || name.rsplit_once('-').is_some_and(|(start, number)| start == stem && number.parse::<u32>().is_ok())
}

fn landed(report: &v1::GetReportResponse) -> impl Iterator<Item = &v1::WorkReport> {
    let is_revert =
        |work: &v1::WorkReport| report.works.iter().any(|other| other.reverted_by() == work.handle);
    report.works.iter().filter(move |work| work.outcome() == WorkOutcome::Landed && !is_revert(work))
}

fn title(report: &v1::GetReportResponse) -> String {
    match Vec::from_iter(landed(report))[..] {
        [only] => clip(&one_line(&only.title), 250).into_owned(),
        ref all => format!("{} from Team {}", counted(all.len(), "Work"), report.team),
    }
}

/// A squash keeps no commit's message for certain, so the issues are named here too. What needs its taker is private.
fn body(report: &v1::GetReportResponse) -> String {
    let closing: String =
        landed(report).filter_map(|work| Some(format!("\nCloses {}", work.closes.as_ref()?))).collect();
    let whole = page(&[v1::GetReportResponse { needs: Vec::new(), ..report.clone() }], Form::MARKDOWN);
    let room = BODY_BYTES.saturating_sub(closing.len());
    match whole.len() <= room {
        true => whole + &closing,
        false => {
            let start = whole[..whole.floor_char_boundary(room)].rsplit_once('\n').unwrap_or_default().0;
            format!("{start}\n\nThe rest is too long for this page; each commit has its own part.\n{closing}")
        }
    }
}
