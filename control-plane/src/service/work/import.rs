//! Importing a plan, and working out how much waits for each Work.

use std::collections::HashMap;

use harness_proto::{
    Code, Result,
    ids::{Handle, RunId, WorkId},
    v1,
};

use crate::{
    convert::parse,
    domain::{
        team::Member,
        work::{
            Source, WorkSummary,
            draft::{self, Draft},
            graph,
            import::{self, Board, Import, Known, Outcome},
        },
    },
    service::{
        call::{About, Call, TeamTx, not_a_member},
        nodes::queries::require_checks,
    },
    store::{self, read_if},
};

pub async fn import_works(call: Call, request: v1::ImportWorksRequest) -> Result<v1::ImportWorksResponse> {
    let call = call.about(About::Run);
    require_checks(&call, request.works.iter().flat_map(|work| &work.gates)).await?;
    let drafts = parse::plan(request.works)?;
    let reply = |outcomes: Vec<(Outcome, WorkSummary)>| {
        let imported = outcomes.into_iter().zip(&drafts).map(|((outcome, work), draft)| v1::ImportedWork {
            key: draft.key.clone(),
            id: if request.dry_run && outcome == Outcome::Created {
                String::new()
            } else {
                work.id.to_string()
            },
            handle: work.handle.to_string(),
            title: draft.terms.title.clone(),
            outcome: v1::ImportOutcome::from(outcome).into(),
            status: v1::WorkStatus::from(work.status).into(),
        });
        v1::ImportWorksResponse { works: imported.collect() }
    };
    if !request.dry_run {
        return call.command(async |tx, actor: &Member| tx.import(actor, &drafts).await.map(reply)).await;
    }
    let (mut tx, reader) = call.query().await?;
    tx.team.require_active()?;
    // As if there were a run to put it in.
    tx.run = tx.team.open_run().or(Some(RunId::generate()));
    (tx.team.latest_run, tx.team.run_is_open) = (tx.run, true);
    Ok(reply(tx.work_out_import(&reader.ok_or_else(not_a_member)?, &drafts).await?.outcomes))
}

/// What becomes of a backlog in a Team that does not exist yet.
pub fn first_import(drafts: &[v1::WorkDraft]) -> Result<v1::ImportWorksResponse> {
    let mut places: HashMap<String, usize> = HashMap::new();
    for (place, draft) in drafts.iter().enumerate().filter(|(_, draft)| !draft.key.is_empty()) {
        if places.insert(draft.key.to_lowercase(), place).is_some() {
            let cause = format!("two items have the key {:?}", draft.key);
            return Err(Code::InvalidArgument.because(cause, "Give each a key of its own."));
        }
    }
    let mut needed = drafts.iter().flat_map(|draft| &draft.depends_on);
    if let Some(unknown) = needed.find(|key| !places.contains_key(&key.to_lowercase())) {
        return Err(draft::unknown(unknown));
    }
    let needs = |draft: &v1::WorkDraft| {
        draft.depends_on.iter().filter_map(|key| places.get(&key.to_lowercase()).copied()).collect()
    };
    let edges: HashMap<usize, Vec<usize>> = drafts.iter().map(needs).enumerate().collect();
    if let Some(cycle) = graph::cycle(0..edges.len(), &edges) {
        let keys: Vec<&str> = cycle.into_iter().map(|place| &*drafts[place].key).collect();
        return Err(Code::DependencyCycle
            .because(format!("this makes a cycle: {}", keys.join(" depends on ")), "Drop one of those."));
    }
    let works = drafts.iter().zip(1..).map(|(draft, number): (_, u32)| v1::ImportedWork {
        key: draft.key.clone(),
        id: String::new(),
        handle: format!("W{number}"),
        title: draft.title.clone(),
        outcome: v1::ImportOutcome::Created.into(),
        status: v1::WorkStatus::Open.into(),
    });
    Ok(v1::ImportWorksResponse { works: works.collect() })
}

impl TeamTx {
    /// Returns what became of each draft.
    pub(crate) async fn import(
        &mut self,
        actor: &Member,
        drafts: &[Draft],
    ) -> Result<Vec<(Outcome, WorkSummary)>> {
        if drafts.is_empty() {
            return Ok(Vec::new());
        }
        let Import { outcomes, changes, read } = self.work_out_import(actor, drafts).await?;
        for (before, change) in &changes {
            self.save(actor.into(), before.as_ref(), change);
        }
        self.db.write_all(read.into_iter().map(|(work, source)| store::import::set_source(work, source)));
        if changes.iter().any(|(before, change)| before.is_some() || !change.work.is_ready()) {
            self.rank().await?;
        }
        Ok(outcomes)
    }

    async fn work_out_import(&mut self, actor: &Member, drafts: &[Draft]) -> Result<Import> {
        self.admit_checks(actor, drafts.iter().flat_map(|draft| &draft.terms.gates).collect()).await?;
        let (tx, team, known) = (&self.db, self.team.id, self.known(drafts).await?);
        let outdated = known
            .iter()
            .zip(drafts)
            .filter_map(|(known, draft)| known.as_ref().filter(|it| it.is_outdated(draft)));
        let (outdated, references): (Vec<WorkId>, _) =
            (outdated.map(|it| it.work.0.id).collect(), draft::references(drafts));
        let (edges, outdated, existing) = futures::try_join!(
            read_if(!outdated.is_empty(), store::ranking::edges(tx, team)),
            store::work::get_all(tx, team, outdated),
            store::work::summaries(tx, team, &references),
        )?;
        let outdated = outdated.into_iter().map(|work| (work.id, work)).collect();
        import::import(&mut self.team, actor, self.run, drafts, Board { known, outdated, existing, edges })
    }

    /// The Work from each draft's source; failing that, Work of the latest run that was typed in with the same words.
    async fn known(&self, drafts: &[Draft]) -> Result<Vec<Option<Known>>> {
        let keys = drafts.iter().map(|draft| draft.source.as_ref().map(Source::key)).collect();
        let titles =
            drafts.iter().filter(|it| it.source.is_some()).map(|it| it.terms.title.clone()).collect();
        let (by_source, by_title) = futures::try_join!(
            store::import::by_source(&self.db, self.team.id, keys),
            store::import::by_title(&self.db, self.team.id, titles),
        )?;
        let mut by_source: HashMap<i64, Known> = by_source.into_iter().collect();
        let mut alike: HashMap<(String, String), Vec<Known>> = HashMap::new();
        by_title
            .into_iter()
            .for_each(|(title, context, known)| alike.entry((title, context)).or_default().push(known));
        let find = |(draft, place): (&Draft, i64)| {
            let words =
                draft.source.as_ref().map(|_| (draft.terms.title.clone(), draft.terms.context.clone()));
            by_source.remove(&place).or_else(|| alike.get_mut(&words?)?.pop())
        };
        Ok(drafts.iter().zip(1..).map(find).collect())
    }

    /// For when what waits for what has changed.
    pub(crate) async fn rank(&mut self) -> Result<()> {
        self.db.flush().await?;
        let team = self.team.id;
        let (edges, stored) = futures::try_join!(
            store::ranking::edges(&self.db, team),
            store::ranking::stored(&self.db, team)
        )?;
        let mut changed: HashMap<Handle, i64> = graph::waiting(&edges);
        for (work, before) in stored {
            if *changed.entry(work).or_default() == before {
                changed.remove(&work);
            }
        }
        self.db
            .write_all(changed.into_iter().map(|(work, waiting)| store::ranking::save(team, work, waiting)));
        Ok(())
    }
}
