//! The integration branch: asking for the base to be brought in, and hearing how the branch stands.

use harness_proto::{Result, ids::Seq, limits, v1};

use crate::{
    convert::{parse, view},
    domain::{
        alert,
        event::EventKind,
        integration::{self, BranchStatus, Integration},
        node::Landing,
        roster::HARNESS,
        team::{Actor, Member},
        work::{draft, job::Outcome},
    },
    identity::Caller,
    service::call::{Call, Dirty, TeamTx},
    store::{self, read_if},
};

pub async fn sync_team(call: Call, _: v1::SyncTeamRequest) -> Result<v1::SyncTeamResponse> {
    let asked = call.command(async |tx, actor: &Member| {
        tx.team.require_host(actor, "bring the base in")?;
        integration::require_branch(&tx.team)?;
        let seq = tx.record(&actor.name, EventKind::SyncRequested, None, "");
        tx.ask_for_sync(tx.integration().await?.unwrap_or_default(), seq);
        Ok(v1::SyncTeamResponse::default())
    });
    asked.await?;
    call.watch(parse::deadline(limits::WAIT_MS), async |tx| {
        let integration = tx.integration().await?.unwrap_or_default();
        let busy = (integration.sync.is_some() || integration.is_moving()) && tx.node().await?.online;
        let integration = Some(view::integration(&tx.team, integration));
        let awaited = read_if(!busy, store::work::unfinished_corrections(&tx.db, tx.team.id)).await?;
        let awaited = awaited.iter().map(|work| work.handle.to_string()).collect();
        Ok((!busy, v1::SyncTeamResponse { integration, busy, cursor: tx.team.seq.0, awaited }))
    })
    .await
}

pub async fn report_repository(
    call: Call,
    request: v1::ReportRepositoryRequest,
) -> Result<v1::ReportRepositoryResponse> {
    let text = |text: &str| parse::storable(text, limits::ENTRY_BYTES);
    call.by_daemon(&request.team_id)?
        .command(async |tx, _: &Caller| {
            let Some(integration) = store::integration::get(&tx.db, tx.team.id).await? else {
                return Ok(v1::ReportRepositoryResponse::default());
            };
            if request.missing {
                let deleted = integration.may_be_deleted(&tx.team);
                // There is no branch left to move, or to have trouble with.
                let seen =
                    BranchStatus { tip: integration.head.clone(), trouble: None, ..integration.seen.clone() };
                if deleted && seen != integration.seen {
                    tx.save_integration(Integration { seen, ..integration });
                }
                return Ok(v1::ReportRepositoryResponse { deleted });
            }
            // A branch that the board has never seen is not this Team's own.
            let is_own = !integration.seen.base.is_empty() && !tx.team.archived;
            if is_own && !request.own_commits.is_empty() {
                for own in request.own_commits.iter().take(limits::DEPENDENCIES) {
                    tx.keep_commits(own).await?;
                }
            } else if let Some(saved) = &request.saved_ref {
                let detail = format!("it had commits that Harness did not land; they are in {}", text(saved));
                tx.record(HARNESS, EventKind::IntegrationRestored, None, detail);
            }
            let seen = BranchStatus {
                tip: request.tip.as_deref().map(text),
                base: text(&request.base),
                behind: request.behind,
                remote_ahead: request.remote_ahead,
                trouble: request.trouble.as_deref().map(text),
            };
            // The sync that has replaced that head has dealt with what was wrong with it.
            let is_current = request.head.is_none() || request.head == integration.head;
            let may_sync =
                is_current && integration.sync.is_none() && !integration.sync_failed && !tx.team.archived;
            if request.retired && tx.team.archived {
                tx.db.write(store::integration::retire(tx.team.id));
            } else if request.rewritten && may_sync {
                let seq = tx.record(HARNESS, EventKind::SyncRequested, None, "the base has been rewritten");
                tx.ask_for_sync(Integration { seen, ..integration }, seq);
            } else if let Some(commit) = &request.followed_to
                && *commit != integration.base_commit
                && tx.team.run_is_open
                && integration.sync.is_none()
                && integration.sync_work.is_none()
            {
                let seq =
                    tx.record(HARNESS, EventKind::SyncRequested, None, format!("{} has moved", seen.base));
                tx.ask_for_sync(Integration { seen, base_commit: text(commit), ..integration }, seq);
            } else if seen != integration.seen {
                tx.save_integration(Integration { seen, ..integration });
            }
            Ok(v1::ReportRepositoryResponse::default())
        })
        .await
}

impl TeamTx {
    /// `None` unless the Team's Work lands on one.
    pub(crate) async fn integration(&self) -> Result<Option<Integration>> {
        match self.team.landing() {
            Some(Landing::Branch) => store::integration::get(&self.db, self.team.id).await,
            _ => Ok(None),
        }
    }

    pub(crate) async fn integration_head(&self) -> Result<Option<String>> {
        Ok(self.integration().await?.and_then(|integration| integration.head))
    }

    /// Whether the branch lacks something that has landed, which its Node is about to put there.
    pub(crate) async fn is_branch_moving(&self) -> Result<bool> {
        let is_behind = !self.team.archived && self.integration().await?.is_some_and(|it| it.is_moving());
        Ok(is_behind && self.node().await?.online)
    }

    pub(crate) fn save_integration(&mut self, integration: Integration) {
        self.db.write(store::integration::save(&self.team, integration));
        self.mark(Dirty::Node);
    }

    /// For a run that has just opened.
    pub(crate) async fn open_integration(&mut self) -> Result<()> {
        let Some(landing) = self.team.landing() else { return Ok(()) };
        let integration = store::integration::get(&self.db, self.team.id).await?.unwrap_or_default();
        match landing {
            Landing::Branch => self.ask_for_sync(Integration { opening: true, ..integration }, self.team.seq),
            Landing::Pr => self.save_integration(integration),
        }
        Ok(())
    }

    pub(crate) fn ask_for_sync(&mut self, integration: Integration, seq: Seq) {
        self.resolve(&[alert::Kind::SyncFailed], None);
        self.save_integration(Integration { sync: Some(seq), ..integration });
    }

    pub(crate) fn end_sync(&mut self, before: Integration, outcome: Outcome) -> Result<()> {
        let mut after = Integration { sync: None, opening: false, sync_failed: true, ..before.clone() };
        match outcome {
            Outcome::Merged { commit, detail, warning, base } => {
                warning.inspect(|warning| self.raise(&integration::loss_alert(&self.team, warning)));
                (after.head, after.last_sync, after.sync_failed) = (commit.or(after.head), detail, false);
                (after.seen.behind, after.seen.remote_ahead, after.base_commit) =
                    (0, base.remote_ahead, base.commit);
                base.merged_head.into_iter().for_each(|head| after.taken.note_merged(head));
                // However the user has come by it, the base has all that the earlier runs have landed.
                if before.opening && after.head.as_ref() == Some(&after.base_commit) {
                    after.taken.through = before.sync.unwrap_or_default();
                }
            }
            Outcome::Obstructed { commit, detail } if self.team.run_is_open && before.sync_work.is_none() => {
                let terms = integration::merging_work(&self.team, &commit, &detail)?;
                let change = draft::create_unowned(&mut self.team, terms)?;
                self.save(Actor::Harness, None, &change);
                after.sync_work = Some(change.work.id);
                after.last_sync = format!("{} is on the board to merge it. {detail}", change.work.handle);
            }
            Outcome::Obstructed { detail, .. } if before.sync_work.is_some() => {
                after.last_sync = format!("Work to merge it is on the board. {detail}");
            }
            Outcome::Obstructed { detail, .. } => {
                after.last_sync = format!("The next run makes Work of it. {detail}")
            }
            Outcome::Trouble(cause) => {
                self.raise(&integration::sync_alert(&self.team, &cause));
                after.last_sync = cause;
            }
            Outcome::Inspected(_) | Outcome::Judged { .. } | Outcome::Outdated => return Ok(()),
        }
        // Nobody was watching the branch, so it may be gone, or have commits of the user's.
        after.seen.tip = after.seen.tip.filter(|_| self.team.run_is_open);
        // That a run begins with nothing to bring in is no news.
        let is_routine =
            before.opening && !after.sync_failed && (before.head.is_none() || before.head == after.head);
        if !is_routine {
            self.record(HARNESS, EventKind::SyncEnded, None, &*after.last_sync);
        }
        self.save_integration(after);
        Ok(())
    }
}
