//! How much of a backlog a Team has already, which tells `harness run` whether there is anything to do.

use harness_control_plane::first_import;
use harness_proto::{
    Result,
    v1::{self, ImportOutcome, WorkStatus},
};

use super::{outcome::Objective, setup::Setup};
use crate::{
    client::Client,
    commands::{backlog, team::Placement},
    input::team_scope,
};

/// How the Work for a backlog's items stands, before the command has changed anything.
pub struct Standing {
    pub has_new: bool,
    /// Some of it is neither done nor cancelled.
    pub has_unfinished: bool,
    pub objective: Objective,
    pub summary: String,
}

/// The Work that each draft stands for. Only what it is known by is sent, because the rest may name members who have yet
/// to be added, or have left.
pub async fn look_up(
    client: &Client,
    team: &str,
    drafts: &[v1::WorkDraft],
    again: bool,
) -> Result<Vec<v1::ImportedWork>> {
    let bare = |v1::WorkDraft { title, context, source, source_version, .. }| v1::WorkDraft {
        title,
        context,
        source,
        source_version,
        again,
        ..Default::default()
    };
    Ok(dry_run(client, team, drafts.iter().cloned().map(bare).collect()).await?.works)
}

async fn dry_run(client: &Client, team: &str, works: Vec<v1::WorkDraft>) -> Result<v1::ImportWorksResponse> {
    client
        .call(v1::ImportWorksRequest { scope: team_scope(team), works, dry_run: true, ..Default::default() })
        .await
}

impl Setup<'_> {
    /// `None` if the command has no backlog.
    pub(super) async fn standing(&self, team: Option<&v1::Team>) -> Result<Option<Standing>> {
        let Some(plan) = &self.plan else { return Ok(None) };
        let works = match team {
            Some(team) => look_up(self.client, &team.id, &plan.drafts, self.again).await?,
            None => first_import(&plan.drafts)?.works,
        };
        let has_unfinished =
            works.iter().any(|work| !matches!(work.status(), WorkStatus::Done | WorkStatus::Cancelled));
        // What was cancelled on an earlier night is not this one's failure.
        let judged = plan
            .drafts
            .iter()
            .zip(&works)
            .filter(|(_, work)| !has_unfinished || work.status() != WorkStatus::Cancelled);
        Ok(Some(Standing {
            has_new: works.iter().any(|work| work.outcome() == ImportOutcome::Created),
            has_unfinished,
            objective: Objective::Items(judged.map(|(draft, _)| draft.clone()).collect()),
            summary: plan.summary(&works),
        }))
    }

    /// `--dry-run`.
    pub async fn rehearse(mut self, named: Option<String>, mut placement: Placement) -> Result<()> {
        if placement.project.is_none() && placement.is_on_this_machine() {
            placement.project = self.context.current_project().map(|id| id.to_string());
        }
        let ((team, _), plan) =
            (self.find_team(named, &mut placement).await?, self.plan.take().unwrap_or_default());
        // An owner may be a member that the command would add.
        let unowned = plan.drafts.iter().map(|draft| v1::WorkDraft { owner: String::new(), ..draft.clone() });
        let imported = match team {
            Some(team) => dry_run(self.client, &team.id, unowned.collect()).await?,
            None => first_import(&plan.drafts)?,
        };
        backlog::show(self.context, &plan, &imported, true)
    }
}
