//! What `work import` and `run --plan` share: reading a backlog, and saying what becomes of its items.

use std::path::Path;

use harness_proto::{Result, plan::Plan, v1};

use super::project;
use crate::{
    context::Context,
    input::plan,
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
        (Some(file), _) => plan::of_file(file, project::repository_root())?,
        (_, Some(label)) => plan::of_label(&project::source_here(context).await?, label).await?,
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
    context.out.hint(plan.summary(&imported.works));
    if is_dry_run {
        context.out.hint("That was a dry run: nothing has changed.");
    }
    Ok(())
}
