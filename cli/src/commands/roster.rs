//! The part of `harness team` that changes who is in it.

use clap::{ArgGroup, Args, Subcommand};
use harness_proto::{
    Result,
    text::some_of,
    v1::{self, add_member_request::Member},
};

use crate::{
    context::Context,
    input::{
        Scope, replacement,
        spec::{self, Staffing},
        words_of,
    },
};

#[derive(Subcommand)]
pub enum Command {
    /// Add an agent, a pool of them, or a person.
    AddMember {
        /// A managed member: name:role:provider[:model][@path1,path2].
        #[arg(required_unless_present_any = ["person", "agents"])]
        spec: Option<String>,
        /// The agent's ceiling: read_only, workspace_write or full_access [default: the Team's].
        #[arg(long, value_name = "LEVEL", value_parser = words_of("Permission"))]
        permission: Option<i32>,
        /// host_driven, or provider_driven to leave continuing to the provider's own loop.
        #[arg(long, value_parser = words_of("Driver"), conflicts_with = "person")]
        driver: Option<i32>,
        #[command(flatten)]
        staffing: Staffing,
        /// A person, instead of an agent.
        #[arg(long, value_name = "NAME", conflicts_with_all = ["spec", "permission", "agents", "fallback"])]
        person: Option<String>,
        /// The person's role [default: member].
        #[arg(long, conflicts_with_all = ["spec", "agents"])]
        role: Option<String>,
        #[command(flatten)]
        scope: Scope,
    },
    /// Change what a managed member or a pool runs on. It carries on in a new session, with its Work, mail and worktree.
    #[command(group(ArgGroup::new("change").required(true).multiple(true)))]
    UpdateMember {
        /// The member or the pool.
        name: String,
        /// Its new ceiling: read_only, workspace_write or full_access. Only an owner raises one.
        #[arg(long, value_name = "LEVEL", value_parser = words_of("Permission"), group = "change")]
        permission: Option<i32>,
        /// Its new provider.
        #[arg(long, group = "change")]
        provider: Option<String>,
        /// Its new model; empty for the provider's default.
        #[arg(long, group = "change")]
        model: Option<String>,
        /// What to carry on with at a quota or an outage. Repeat it for the next; empty for none.
        #[arg(long, value_name = "PROVIDER[:MODEL]", group = "change")]
        fallback: Vec<String>,
        #[command(flatten)]
        scope: Scope,
    },
    /// Change the size of a pool. Members that are to leave finish their Work first.
    Scale {
        /// The pool; or a managed member, which becomes one.
        name: String,
        /// How many it is to have, on each Node that it is on.
        #[arg(value_name = "N")]
        size: u32,
        /// Only on this Node: the Team's own, or a helper's.
        #[arg(long)]
        node: Option<String>,
        #[command(flatten)]
        scope: Scope,
    },
    /// Remove a member. Its unfinished Work returns to the board, and its uncommitted files are saved.
    RemoveMember(Someone),
    /// Make a person an owner, who can do whatever the Host can.
    AddOwner(Someone),
    /// Make another member the Host.
    SetHost(Someone),
}

#[derive(Args)]
pub struct Someone {
    /// The member or person.
    #[arg(required_unless_present = "member")]
    name: Option<String>,
    /// The same, as a flag.
    #[arg(long, visible_alias = "person", value_name = "NAME", conflicts_with = "name")]
    member: Option<String>,
    #[command(flatten)]
    scope: Scope,
}

impl Command {
    /// Returns the Team as it then is.
    pub async fn run(self, context: &Context) -> Result<Option<v1::Team>> {
        let idempotency_key = context.key();
        Ok(match self {
            Self::AddMember { spec, permission, driver, staffing, person, role, scope } => {
                let scope = scope.resolve(context);
                let member = match (person, spec) {
                    (Some(person), _) => Member::Person(person),
                    (_, Some(spec)) => Member::Spec(staffing.member(spec::parse(&spec)?)),
                    _ => {
                        let team = context.read(v1::GetTeamRequest { scope: scope.clone() }).await?.team;
                        let node = context
                            .read(v1::GetNodeRequest { node: team.unwrap_or_default().node })
                            .await?
                            .node;
                        Member::Spec(staffing.member(spec::default(None, node.as_ref())?))
                    }
                };
                let request = v1::AddMemberRequest {
                    scope,
                    idempotency_key,
                    member: Some(member),
                    permission: permission.unwrap_or_default(),
                    role: role.unwrap_or_default(),
                    driver: driver.unwrap_or_default(),
                };
                context.call(request).await?.team
            }
            Self::UpdateMember { name, permission, provider, model, fallback, scope } => {
                let request = v1::UpdateMemberRequest {
                    scope: scope.resolve(context),
                    idempotency_key,
                    member: name.clone(),
                    permission: permission.unwrap_or_default(),
                    provider,
                    model,
                    fallbacks: replacement(fallback),
                };
                let reply = context.call(request).await?;
                context.out.hint(match reply.changed {
                    true => format!(
                        "{name} carries on in a new session, which does not have the last one's transcript."
                    ),
                    false => format!("{name} keeps its session."),
                });
                reply.team
            }
            Self::Scale { name: pool, size, node, scope } => {
                let request =
                    v1::ScalePoolRequest { scope: scope.resolve(context), idempotency_key, pool, size, node };
                let team = context.call(request).await?.team.unwrap_or_default();
                let leaving = team.members.iter().filter(|member| member.leaving).map(|member| &member.name);
                if leaving.clone().next().is_some() {
                    context
                        .out
                        .hint(format!("These leave once their Work is done: {}.", some_of(leaving, 10)));
                }
                Some(team)
            }
            Self::RemoveMember(someone) => {
                let (scope, member) = someone.split(context);
                context.call(v1::RemoveMemberRequest { scope, idempotency_key, member }).await?.team
            }
            Self::AddOwner(someone) => {
                let (scope, person) = someone.split(context);
                context.call(v1::AddOwnerRequest { scope, idempotency_key, person }).await?.team
            }
            Self::SetHost(someone) => {
                let (scope, member) = someone.split(context);
                context.call(v1::SetHostRequest { scope, idempotency_key, member }).await?.team
            }
        })
    }
}

impl Someone {
    fn split(self, context: &Context) -> (Option<v1::Scope>, String) {
        (self.scope.resolve(context), self.name.or(self.member).unwrap_or_default())
    }
}
