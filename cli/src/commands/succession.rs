//! `harness team succeed`.

use clap::Args;
use harness_proto::{Result, text::inert, v1};

use crate::{
    context::Context,
    input::Scope,
    output::{render, table},
};

#[derive(Args)]
pub struct Succeed {
    /// The successor's Node [default: this machine's].
    #[arg(long)]
    node: Option<String>,
    /// A project there [default: the one with the same name].
    #[arg(long)]
    project: Option<String>,
    /// The successor's name [default: the old one, with a number].
    #[arg(long)]
    name: Option<String>,
    /// Have done Work whose commits are missing done again. You can add this later, by repeating the command.
    #[arg(long)]
    reopen: bool,
    #[command(flatten)]
    scope: Scope,
}

impl Succeed {
    pub async fn run(self, context: &Context) -> Result<()> {
        let mut request = v1::SucceedTeamRequest {
            scope: self.scope.resolve(context),
            idempotency_key: context.key(),
            node: context.node_or_own(self.node)?,
            project: self.project.unwrap_or_default(),
            name: self.name.unwrap_or_default(),
            reopen: self.reopen,
        };
        let client = context.client().await?;
        let outcome = loop {
            let outcome = client.call(request.clone()).await?;
            if !outcome.busy {
                break outcome;
            }
            request.scope = Scope::of_team(Some(outcome.predecessor)).resolve(context);
            context.out.hint("The branches are still being fetched…");
        };
        context.out.show(&outcome, describe)?;

        let (old, team) = (&outcome.predecessor, outcome.team.unwrap_or_default());
        if outcome.missing.iter().any(|it| it.reopened_as.is_none()) {
            context.out.hint(format!(
                "To have that Work done again: `harness team succeed --team {old} --node {} --reopen`.",
                team.node
            ));
        }
        let (name, ticketed) = (&team.name, [v1::MemberKind::External, v1::MemberKind::Ci]);
        for member in team.members.iter().filter(|it| ticketed.contains(&it.kind())).map(|it| &it.name) {
            context.out.hint(format!(
                "{member} needs a new ticket: `harness ticket create --team {name} --name {member} --renew`."
            ));
        }
        if outcome.paused {
            context.out.hint(format!("Its run is paused until `harness team-run resume --team {name}`."));
        }
        Ok(())
    }
}

fn describe(outcome: &v1::SucceedTeamResponse) -> String {
    let v1::SucceedTeamResponse { predecessor, copied, branches, .. } = outcome;
    let (team, branches) = (render::team(&outcome.team.clone().unwrap_or_default()), inert(branches));
    let rows = outcome.missing.iter().map(|it| {
        [it.work.clone(), format!("{:.12}", it.commit), it.reopened_as().to_owned(), it.title.clone()]
    });
    let mut text =
        format!("{team}\nIt succeeds {predecessor}, with copies of {copied} unfinished Work. {branches}\n");
    if !outcome.missing.is_empty() {
        text += "\nThese accepted commits are missing:\n";
        text += &table(["WORK", "COMMIT", "REOPENED AS", "TITLE"], rows);
    }
    text
}
