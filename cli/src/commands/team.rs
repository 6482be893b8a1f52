//! `harness team`: Teams, and where they run.

use std::path::PathBuf;

use clap::{Args, Subcommand};
use harness_proto::{
    Result,
    text::{inert, some_of},
    v1,
};

use super::{roster, succession::Succeed};
use crate::{
    client::Client,
    context::Context,
    input::{
        self, Scope,
        spec::{self, Staffing},
        words_of,
    },
    output::{self, render},
};

#[derive(Subcommand)]
pub enum Command {
    /// Place a new Team on a Node. You become its owner and, unless you name one, its Host.
    Create {
        name: String,
        #[command(flatten)]
        placement: Placement,
        /// A managed member: name:role:provider[:model][@path1,path2].
        #[arg(long, value_name = "SPEC")]
        member: Vec<String>,
        #[command(flatten)]
        staffing: Staffing,
        /// Have as many agents again on this Node, which you operate and which has the project. Repeatable.
        #[arg(long, value_name = "NODE")]
        also_on: Vec<String>,
    },
    /// List your Teams; for an administrator, all of them.
    List {
        /// Include archived Teams.
        #[arg(long)]
        all: bool,
    },
    /// Show a Team and its roster.
    Show(Named),
    #[command(flatten)]
    Roster(roster::Command),
    /// Set the ceiling of members that are added later, and of checks on people's commits.
    Ceiling {
        /// read_only, workspace_write or full_access.
        #[arg(value_parser = words_of("Permission"))]
        level: i32,
        #[command(flatten)]
        scope: Scope,
    },
    /// Give every member, now and later, standing instructions. They replace the last; `team show` has them.
    Instruct {
        /// At most 4 KiB; empty for none.
        #[arg(required_unless_present = "file")]
        text: Option<String>,
        /// The same, from a file, or `-` for standard input.
        #[arg(long, value_name = "FILE", conflicts_with = "text")]
        file: Option<PathBuf>,
        #[command(flatten)]
        scope: Scope,
    },
    /// Bring the project's base into the integration branch. A conflict becomes Work.
    Sync(Named),
    /// Give the Team a helper on another Node: as many agents again, who take Work from the same board.
    AlsoOn {
        /// A Node that you operate, and that has the project and the providers.
        node: String,
        /// End that helper. Its Work goes to the others.
        #[arg(long)]
        undo: bool,
        #[command(flatten)]
        scope: Scope,
    },
    /// Let another Node, or the runners of a ci member, take the Team's checks.
    CheckOn {
        /// A Node that you operate and that has the project, or a ci member.
        name: String,
        /// Take that back.
        #[arg(long)]
        undo: bool,
        #[command(flatten)]
        scope: Scope,
    },
    /// Allow delegations to and from another Team. It takes an owner of each.
    AllowDelegation {
        /// The other Team.
        #[arg(long, value_name = "TEAM")]
        with: String,
        /// Take that back. Delegations that have been accepted go on.
        #[arg(long)]
        undo: bool,
        #[command(flatten)]
        scope: Scope,
    },
    /// Carry a Team on from another Node: a new Team with its roster and its unfinished Work. The old one is archived.
    Succeed(Succeed),
    /// Make a Team read-only for good, and remove its worktrees. Its branches stay.
    Archive(Named),
}

/// Where and how a new Team runs.
#[derive(Args, Default)]
#[group(id = "placement")]
pub struct Placement {
    /// The Node that it runs on, for ever [default: this machine's].
    #[arg(long)]
    pub node: Option<String>,
    /// A project on that Node [default: the one that the current folder is in].
    #[arg(long)]
    pub project: Option<String>,
    /// A managed Host, as a member SPEC.
    #[arg(long, value_name = "SPEC")]
    pub host: Option<String>,
    /// The agents' ceiling: read_only, workspace_write or full_access [default: workspace_write].
    #[arg(long, value_name = "LEVEL", value_parser = words_of("Permission"))]
    pub permission: Option<i32>,
    /// Begin a fresh native session for each new Work, instead of carrying one on.
    #[arg(long)]
    pub fresh_sessions: bool,
}

#[derive(Args)]
pub struct Named {
    /// The Team.
    #[arg(conflicts_with = "team")]
    name: Option<String>,
    #[command(flatten)]
    scope: Scope,
}

impl Command {
    pub async fn run(self, context: &Context) -> Result<()> {
        let idempotency_key = context.key();
        let team = match self {
            Self::Create { name, placement, member, staffing, also_on } => {
                let mut request =
                    v1::CreateTeamRequest { name, also_on, ..placement.request(context, &member)? };
                let is_wanted = staffing.agents.is_some()
                    || !request.also_on.is_empty()
                    || (staffing.is_given() && request.host.is_none());
                if request.members.is_empty() && is_wanted {
                    let node = context.read(v1::GetNodeRequest { node: request.node.clone() }).await?.node;
                    request.members.push(spec::default(request.host.as_ref(), node.as_ref())?);
                }
                request.host = request.host.map(|spec| staffing.host(spec));
                request.members = request.members.into_iter().map(|spec| staffing.member(spec)).collect();
                let team = context.call(request).await?.team.unwrap_or_default();
                context.out.show(&team, render::team)?;
                warn_of_full_access(&team);
                let name = team.name;
                context.out.hint(format!("Next: `harness team-run create --team {name} --objective TEXT`."));
                return Ok(());
            }
            Self::List { all } => {
                let first = v1::ListTeamsRequest { archived: all, ..Default::default() };
                return context.out.show(&context.read_all(first).await?, |all| render::teams(&all.teams));
            }
            Self::Show(named) => context.read(v1::GetTeamRequest { scope: named.scope(context) }).await?.team,
            Self::Roster(command) => command.run(context).await?,
            Self::Ceiling { level: permission, scope } => {
                let request =
                    v1::SetTeamCeilingRequest { scope: scope.resolve(context), idempotency_key, permission };
                let team = context.call(request).await?.team.unwrap_or_default();
                note_other_ceilings(&team, permission);
                Some(team)
            }
            Self::Instruct { text, file, scope } => {
                let (scope, instructions) = (scope.resolve(context), input::text(text, file)?);
                context.call(v1::InstructTeamRequest { scope, idempotency_key, instructions }).await?.team
            }
            Self::AlsoOn { node, undo: remove, scope } => {
                let request =
                    v1::SetHelperRequest { scope: scope.resolve(context), idempotency_key, node, remove };
                let Some(team) = context.call(request).await?.team else {
                    context.out.report(&serde_json::json!({}), "It takes no more of that Team's Work.");
                    return Ok(());
                };
                Some(team)
            }
            Self::CheckOn { name, undo: remove, scope } => {
                let request =
                    v1::SetCheckerRequest { scope: scope.resolve(context), idempotency_key, name, remove };
                let reply = context.call(request).await?;
                if reply.team.is_none() {
                    context.out.report(&serde_json::json!({}), "It takes no more of that Team's checks.");
                    return Ok(());
                }
                if reply.is_runner && !remove {
                    context.out.hint("Next: start `harness runner --checks` with its ticket, once for each check at a time.");
                }
                reply.team
            }
            Self::AllowDelegation { with, undo: withdraw, scope } => {
                let scope = scope.resolve(context);
                let request =
                    v1::AllowDelegationRequest { scope, idempotency_key, with: with.clone(), withdraw };
                let reply = context.call(request).await?;
                if let Some(team) = reply.team.as_ref().filter(|_| !withdraw && !reply.mutual) {
                    context.out.hint(format!(
                        "Next: an owner of {with} runs `harness team allow-delegation --team {with} --with {}`.", team.name
                    ));
                }
                reply.team
            }
            Self::Succeed(succeed) => return succeed.run(context).await,
            Self::Sync(named) => return sync(context, named.scope(context)).await,
            Self::Archive(named) => {
                let scope = named.scope(context);
                context.call(v1::ArchiveTeamRequest { scope, idempotency_key }).await?.team
            }
        };
        context.out.show(&team.unwrap_or_default(), render::team)
    }
}

/// Brings the base in, and waits for that unless the Team's Node is offline.
pub async fn synced(
    context: &Context,
    client: &Client,
    scope: Option<v1::Scope>,
    idempotency_key: String,
) -> Result<v1::SyncTeamResponse> {
    let request = v1::SyncTeamRequest { scope, idempotency_key };
    loop {
        match client.call(request.clone()).await? {
            v1::SyncTeamResponse { busy: true, .. } => context.out.hint("The merge is still being checked…"),
            reply => return Ok(reply),
        }
    }
}

async fn sync(context: &Context, scope: Option<v1::Scope>) -> Result<()> {
    let integration = synced(context, &context.client().await?, scope, context.key())
        .await?
        .integration
        .unwrap_or_default();
    context.fail_if(integration.sync_failed && !integration.syncing);
    context.out.show(&integration, |integration| match integration.syncing {
        true => "The Team's Node is offline. It brings the base in when it is back.".to_owned(),
        false => format!("{}\n{}", render::integration(integration), inert(&integration.last_sync)),
    })
}

impl Placement {
    pub fn is_on_this_machine(&self) -> bool {
        self.node.is_none()
    }

    pub fn request(self, context: &Context, members: &[String]) -> Result<v1::CreateTeamRequest> {
        let here = self.is_on_this_machine().then(|| context.current_project()).flatten();
        // `.` or `../app` means a folder on this machine, which the Node knows by its absolute path.
        let absolute = |project: String| match std::fs::canonicalize(&project) {
            Ok(path) if project.starts_with(['.', '/']) => path.display().to_string(),
            _ => project,
        };
        Ok(v1::CreateTeamRequest {
            idempotency_key: context.key(),
            host: self.host.as_deref().map(spec::parse).transpose()?,
            members: spec::parse_all(members)?,
            node: context.node_or_own(self.node)?,
            project: self.project.map(absolute).or(here.map(|id| id.to_string())).unwrap_or_default(),
            permission: self.permission.unwrap_or_default(),
            fresh_sessions: self.fresh_sessions,
            ..Default::default()
        })
    }
}

pub fn warn_of_full_access(team: &v1::Team) {
    if team.permission() == v1::Permission::FullAccess {
        output::note(format!(
            "This Team's agents have full_access: they can do whatever the daemon's user can on {}, including read \
             that user's login, so Harness's rules on who may do what are only advisory for them.",
            team.node
        ));
    }
}

/// Names the managed members that `ceiling`, which is for new ones, does not apply to.
pub fn note_other_ceilings(team: &v1::Team, ceiling: i32) {
    let differs = |member: &&v1::Membership| member.permission.is_some_and(|own| own != ceiling);
    let others: Vec<&String> = team.members.iter().filter(differs).map(|member| &member.name).collect();
    if !others.is_empty() {
        output::note(format!(
            "Members that Team {} has already keep another ceiling: {}. `harness team update-member NAME --permission \
             LEVEL` changes it.",
            team.name,
            some_of(others, 10)
        ));
    }
}

impl Named {
    fn scope(mut self, context: &Context) -> Option<v1::Scope> {
        self.scope.team = self.name.or(self.scope.team);
        self.scope.resolve(context)
    }
}
