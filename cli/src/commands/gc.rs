//! `harness gc`: frees what is kept for Work that was taken or cancelled.

use clap::Args;
use harness_proto::{
    Code, Result,
    text::{counted, megabytes, one_line},
    v1,
};

use crate::{context::Context, input::team_scope, output};

#[derive(Args)]
pub struct Gc {
    /// Only say what would be freed.
    #[arg(long)]
    dry_run: bool,
    /// Also remove what is the only copy of something, such as the commits of cancelled Work.
    #[arg(long)]
    force: bool,
    /// Only this Team [default: all that you host or own, archived ones too].
    #[arg(long, value_name = "TEAM")]
    team: Option<String>,
}

impl Gc {
    pub async fn run(self, context: &Context) -> Result<()> {
        let (client, Self { dry_run, force, team: named }) = (context.client().await?, self);
        let teams = match &named {
            Some(team) => {
                Vec::from_iter(client.read(v1::GetTeamRequest { scope: team_scope(team) }).await?.team)
            }
            None => {
                client.read_all(v1::ListTeamsRequest { archived: true, ..Default::default() }).await?.teams
            }
        };
        let mut all = v1::ClearWorksResponse::default();
        for team in teams {
            let request =
                v1::ClearWorksRequest { scope: team_scope(&team.id), dry_run, force, keep_worktrees: false };
            match client.call(request).await {
                Ok(cleared) => {
                    all.absorb(cleared);
                    let note = || format!("Team {} has an open run, so its worktrees stay.", team.name);
                    all.notes
                        .extend(team.open_run_id.as_ref().filter(|_| team.project.is_some()).map(|_| note()));
                }
                Err(error) if named.is_some() => return Err(error),
                Err(error)
                    if error.code == Code::NotAuthorized
                        || (team.archived && error.code == Code::NotFound) => {}
                Err(error) => {
                    all.notes.push(format!("Nothing was freed for Team {}: {}.", team.name, error.message))
                }
            }
        }
        context.out.show(&all, |all| describe(all, dry_run))?;
        all.notes.iter().filter(|_| !context.out.json).for_each(output::note);
        Ok(())
    }
}

fn describe(cleared: &v1::ClearWorksResponse, dry_run: bool) -> String {
    let mut text = format!(
        "{} {}, {} and {}: {}.\n",
        if dry_run { "It would free" } else { "Freed" },
        counted(cleared.worktrees, "worktree"),
        counted(cleared.branches, "branch"),
        counted(cleared.refs, "other ref"),
        megabytes(cleared.bytes.unsigned_abs()),
    );
    if cleared.only_copies_count > 0 {
        text += "These stay, because each is the only copy of something. `harness gc --force` removes them too.\n";
        text.extend(cleared.only_copies.iter().map(|name| format!("  {}\n", one_line(name))));
    }
    if let rest @ 1.. = cleared.only_copies_count - cleared.only_copies.len() as i64 {
        text += &format!("  and {rest} more\n");
    }
    text
}
