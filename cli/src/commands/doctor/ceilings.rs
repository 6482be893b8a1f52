//! The doctor's look at the caller's Teams, for members that nothing confines.

use harness_proto::{Code, Result, v1};

use super::Checks;
use crate::{client::Client, commands::all_pages};

pub(super) async fn check(client: &Client, me: &str, checks: &mut Checks) {
    let teams = match teams_of(client, me).await {
        Ok(teams) => teams,
        Err(error) => return checks.want("members", Err(error)),
    };
    for v1::Team { name: team, node, members, .. } in teams {
        for member in members.iter().filter(|member| member.permission() == v1::Permission::FullAccess) {
            let name = &member.name;
            let cause = format!("it has full_access, and can do whatever the daemon's user can on {node}");
            let fix = format!(
                "To confine it, run `harness team update-member {name} --permission workspace_write --team {team}`."
            );
            checks.want(&format!("member {team}/{name}"), Err(Code::NotReady.because(cause, fix)));
        }
    }
}

async fn teams_of(client: &Client, me: &str) -> Result<Vec<v1::Team>> {
    let first = v1::ListTeamsRequest::default();
    let mut teams =
        all_pages!(client, first, teams, |request, last| request.after.clone_from(&last.name)).teams;
    // An administrator is shown everybody's, and can change only their own.
    teams.retain(|team| {
        team.members.iter().any(|member| member.kind() == v1::MemberKind::Person && member.name == me)
    });
    Ok(teams)
}
