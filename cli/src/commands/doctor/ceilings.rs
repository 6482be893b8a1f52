//! The doctor's look at the caller's Teams, for members that nothing confines.

use harness_proto::{Code, v1};

use super::Checks;
use crate::client::Client;

pub(super) async fn check(client: &Client, me: &str, checks: &mut Checks) {
    let mut teams = match client.read_all(v1::ListTeamsRequest::default()).await {
        Ok(all) => all.teams,
        Err(error) => return checks.advise("members", Err(error)),
    };
    // An administrator is shown everybody's, and can change only their own.
    let is_me = |member: &v1::Membership| member.kind() == v1::MemberKind::Person && member.name == me;
    teams.retain(|team| team.members.iter().any(is_me));
    for v1::Team { name: team, node, members, .. } in teams {
        for member in members.iter().filter(|member| member.permission() == v1::Permission::FullAccess) {
            let name = &member.name;
            let cause = format!("it has full_access, and can do whatever the daemon's user can on {node}");
            let fix = format!(
                "To confine it, run `harness team update-member {name} --permission workspace_write --team {team}`."
            );
            checks.advise(&format!("member {team}/{name}"), Err(Code::NotReady.because(cause, fix)));
        }
    }
}
