//! What `work import` and `run --plan` share: reading a backlog, and saying what becomes of its items.

use std::path::Path;

use harness_proto::{Result, v1};

use super::project;
use crate::{
    context::Context,
    input::plan::Plan,
    output::{self, render},
};

/// `None` if neither is given. With `again`, items whose Work is final are to be done anew.
pub async fn read(
    context: &Context,
    file: Option<&Path>,
    label: Option<&str>,
    again: bool,
) -> Result<Option<Plan>> {
    let mut plan = match (file, label) {
        (Some(file), _) => Plan::read(file, project::repository_root())?,
        (_, Some(label)) => Plan::of_label(&project::source_here(context).await?, label).await?,
        _ => return Ok(None),
    };
    plan.notes.iter().for_each(output::note);
    plan.drafts.iter_mut().for_each(|draft| draft.again = again);
    Ok(Some(plan))
}

pub fn show(
    context: &Context,
    plan: &Plan,
    imported: &v1::ImportWorksResponse,
    is_dry_run: bool,
) -> Result<()> {
    context.out.show(imported, |all| render::imported(&all.works))?;
    context.out.hint(summary(plan, &imported.works));
    if is_dry_run {
        context.out.hint("That was a dry run: nothing has changed.");
    }
    Ok(())
}

pub fn summary(plan: &Plan, works: &[v1::ImportedWork]) -> String {
    let count = |outcome: v1::ImportOutcome| works.iter().filter(|work| work.outcome() == outcome).count();
    let (done, cancelled) = (v1::WorkStatus::Done, v1::WorkStatus::Cancelled);
    let [done, cancelled] =
        [done, cancelled].map(|status| works.iter().filter(|it| it.status() == status).count());
    let others = [
        (count(v1::ImportOutcome::Updated), "updated"),
        (count(v1::ImportOutcome::Unchanged), "on the board already"),
        (count(v1::ImportOutcome::Skipped) - done - cancelled, "skipped as under way"),
        (done, "skipped as done"),
        (cancelled, "skipped as cancelled"),
        (plan.finished, "skipped as ticked off"),
    ];
    let others: String = others
        .iter()
        .filter(|(count, _)| *count > 0)
        .map(|(count, what)| format!(", {count} {what}"))
        .collect();
    format!("From {}: {} new{others}.", plan.name, count(v1::ImportOutcome::Created))
}
