//! Taking landed Work out again, keeping what a person has committed, and having final Work done afresh.

use harness_proto::{Result, ids::WorkId, limits, text::is_commit_id, v1};

use crate::{
    convert::{parse, view},
    domain::{
        event::EventKind,
        integration,
        roster::HARNESS,
        team::{Actor, Member},
        work::{
            self, Landed, Verb, Work, WorkSummary, retrying,
            reverting::{self, Submitted},
        },
    },
    service::{
        call::{Call, Dirty, TeamTx},
        landing::job::lines,
    },
    store,
};

pub async fn revert_works(call: Call, request: v1::RevertWorksRequest) -> Result<v1::RevertWorksResponse> {
    let reason = limits::required_text("the reason", "--reason", request.reason)?;
    limits::at_most("the request", request.works.len(), limits::DEPENDENCIES, "Works")?;
    call.command(async |tx, actor: &Member| {
        integration::require_person(&tx.team, actor, "revert Work")?;
        integration::require_branch(&tx.team)?;
        let named: Vec<WorkId> = tx.summaries(&request.works).await?.iter().map(|it| it.id).collect();
        if named.is_empty() {
            return Err(parse::missing("Work"));
        }
        let all = tx.with_dependents(named.clone()).await?;
        let unfinished = store::work::unfinished_corrections(&tx.db, tx.team.id).await?;
        let (mut targets, mut reverts, mut cancelled, mut built_on) =
            (Vec::new(), Vec::new(), Vec::new(), Vec::new());
        for work in &all {
            match reverting::landed(work, &unfinished) {
                Err(refusal) if named.contains(&work.id) => return Err(refusal),
                Ok(landed) if named.contains(&work.id) || request.with_dependents => {
                    targets.push(work);
                    reverts.push(landed);
                }
                Err(_) if work.status().is_final() => {}
                Err(_) if request.with_dependents => cancelled.push(work),
                _ => built_on.push(work),
            }
        }

        let submitted = reverting::revert(&mut tx.team, actor, &targets, reverts, &reason)?;
        let revert = tx.submit_own(actor.into(), submitted).await?;
        tx.ask_for_sync(tx.integration().await?.unwrap_or_default(), tx.team.seq);
        for work in &cancelled {
            let reason = format!("{} reverts what it depends on", revert.handle);
            if let Some(change) = work::apply(&tx.team, actor, work, None, Verb::Cancel { reason })? {
                tx.carry_out(actor.into(), work, change).await?;
                tx.db.flush().await?;
            }
        }
        let mut originals = if request.redo { [&targets[..], &cancelled].concat() } else { Vec::new() };
        originals.sort_by_key(|work| work.handle);
        let copies = tx.copy_afresh(actor, &originals, (&reason, Some(revert.summary()))).await?;
        Ok(v1::RevertWorksResponse {
            work: Some(view::work(&tx.team, revert)),
            built_on: handles(built_on),
            cancelled: handles(cancelled),
            copies: handles(&copies),
        })
    })
    .await
}

fn handles<'a>(works: impl IntoIterator<Item = &'a Work>) -> Vec<String> {
    let mut handles = Vec::from_iter(works.into_iter().map(|work| work.handle));
    handles.sort();
    handles.iter().map(ToString::to_string).collect()
}

pub async fn retry_work(call: Call, request: v1::RetryWorkRequest) -> Result<v1::RetryWorkResponse> {
    let reason = limits::text("the reason", request.reason)?;
    call.command(async |tx, actor: &Member| {
        tx.team.require_host(actor, "retry Work")?;
        let (actor, work, expected) = tx.acting_on(actor, call.expected, false).await?;
        work.check_version(expected)?;
        retrying::check(&work, &store::result::copies(&tx.db, tx.team.id, vec![work.id]).await?)?;
        let copy = tx.copy_afresh(&actor, &[&work], (&reason, None)).await?.pop();
        Ok(v1::RetryWorkResponse { work: copy.map(|copy| view::work(&tx.team, copy)) })
    })
    .await
}

impl TeamTx {
    /// These Works and all that depend on them: the last to have changed first.
    async fn with_dependents(&self, ids: Vec<WorkId>) -> Result<Vec<Work>> {
        let order = store::result::with_dependents(&self.db, self.team.id, ids).await?;
        let mut works = store::work::get_all(&self.db, self.team.id, order.clone()).await?;
        works.sort_by_cached_key(|work| order.iter().position(|id| *id == work.id));
        Ok(works)
    }

    async fn submit_own(&mut self, actor: Actor<'_>, (created, submitted): Submitted) -> Result<Work> {
        self.save(actor, None, &created);
        self.carry_out(Actor::Harness, &created.work, submitted).await
    }

    async fn copy_afresh(
        &mut self,
        actor: &Member,
        originals: &[&Work],
        terms: (&str, Option<WorkSummary>),
    ) -> Result<Vec<Work>> {
        if originals.is_empty() {
            return Ok(Vec::new());
        }
        let needed = originals.iter().flat_map(|work| &work.dependencies).map(|link| link.id).collect();
        let mut copies = store::result::copies(&self.db, self.team.id, needed).await?;
        let changes = retrying::copy(&mut self.team, actor, originals, terms, &mut copies)?;
        changes.iter().for_each(|change| self.save(actor.into(), None, change));
        self.db.flush().await?;
        for work in self.with_dependents(originals.iter().map(|work| work.id).collect()).await? {
            if let Some(change) = retrying::follow_copies(&self.team, actor, &work, &copies)? {
                self.carry_out(actor.into(), &work, change).await?;
            }
        }
        self.rank().await?;
        self.mark(Dirty::Turns);
        Ok(changes.into_iter().map(|change| change.work).collect())
    }

    /// Puts what a person has committed to the integration branch in the queue, once.
    pub(crate) async fn keep_commits(&mut self, own: &v1::OwnCommits) -> Result<()> {
        let (db, team, key) = (&self.db, self.team.id, reverting::source_of(&own.commit).key());
        if !is_commit_id(&own.commit)
            || !store::import::by_source(db, team, vec![Some(key)]).await?.is_empty()
        {
            return Ok(());
        }
        let ids = own.reverts.iter().take(limits::DEPENDENCIES).filter_map(|id| id.parse().ok()).collect();
        let (works, unfinished) = futures::try_join!(
            store::work::get_all(db, team, ids),
            store::work::unfinished_corrections(db, team)
        )?;
        let reverts: Vec<Landed> =
            works.iter().filter_map(|work| reverting::landed(work, &unfinished).ok()).collect();
        let submitted = reverting::adopt(&mut self.team, &own.commit, &lines(&own.subjects), reverts)?;
        self.submit_own(Actor::Harness, submitted).await.map(drop)
    }

    /// For Work that has just become done. An agent that has landed nothing has reverted nothing.
    pub(crate) async fn note_reverted(&mut self, revert: &Work) -> Result<()> {
        let is_out = revert.assessment.landed.is_some() || revert.is_harness_own();
        let ids = revert.reverts.iter().filter(|_| is_out).map(|it| it.id).collect();
        for work in store::work::get_all(&self.db, self.team.id, ids).await? {
            let seq = self.record(
                HARNESS,
                EventKind::WorkReverted,
                Some((&work).into()),
                format!("by {}", revert.handle),
            );
            self.db.write(store::result::set_reverted(work.id, revert.handle, seq));
        }
        Ok(())
    }
}
