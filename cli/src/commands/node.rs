//! `harness node`: adding machines, running this one's daemon, and managing them.

use clap::Subcommand;
use harness_node_daemon::config::{Ceiling, Config};
use harness_proto::{
    Code, Result, file,
    login::Login,
    v1::{self, InvitationKind},
};
use serde_json::json;

use super::{
    grants,
    person::{Join, has_credential, show_enrolled, show_invitation},
};
use crate::{
    client,
    context::Context,
    output::render,
    stack::{self, service},
};

#[derive(Subcommand)]
pub enum Command {
    /// Print an invitation for a machine. You become its operator.
    Invite,
    /// Make this machine a Node.
    Join {
        #[command(flatten)]
        join: Join,
        /// The Node's name [default: the machine's].
        #[arg(long)]
        name: Option<String>,
    },
    /// Run this machine's daemon in the foreground.
    Run,
    /// Write a systemd user unit, or on macOS a launchd agent, that keeps this machine's daemon running.
    InstallService(stack::install::InstallService),
    /// List the Nodes that you operate; for an administrator, all of them.
    List,
    /// Show a Node, and what it offers.
    Show {
        /// Its name or id [default: this machine's].
        node: Option<String>,
    },
    /// Let running turns finish, and start no new turns or Teams on a Node.
    Drain {
        node: String,
        /// End the drain.
        #[arg(long)]
        undo: bool,
    },
    /// Let another person place Teams on a Node.
    AddOperator { node: String, person: String },
    /// Set the most that any agent on this machine may do.
    Ceiling {
        /// read_only, workspace_write or full_access.
        #[arg(value_parser = grants::ceiling)]
        level: Ceiling,
    },
    /// End a Node's credential for good.
    Revoke { node: String },
}

impl Command {
    pub async fn run(self, context: &Context) -> Result<()> {
        let idempotency_key = context.key();
        let node = match self {
            Self::Join { join, name } => return join_space(context, join, name).await,
            Self::Run => return run_daemon(context).await,
            Self::InstallService(install) => return install.run(context),
            Self::Ceiling { level } => return set_ceiling(context, level).await,
            Self::Invite => {
                let reply = context.call(v1::InviteNodeRequest { idempotency_key }).await?;
                return show_invitation(context, &reply.invitation.unwrap_or_default());
            }
            Self::List => {
                let all = context.read_all(v1::ListNodesRequest::default()).await?;
                return context.out.show(&all, |all| render::nodes(&all.nodes));
            }
            Self::Show { node } => {
                context.read(v1::GetNodeRequest { node: context.node_or_own(node)? }).await?.node
            }
            Self::Drain { node, undo } => {
                context.call(v1::DrainNodeRequest { idempotency_key, node, undo }).await?.node
            }
            Self::AddOperator { node, person } => {
                context.call(v1::AddNodeOperatorRequest { idempotency_key, node, person }).await?.node
            }
            Self::Revoke { node } => {
                context.call(v1::RevokeNodeRequest { idempotency_key, node }).await?.node
            }
        };
        context.out.show(&node.unwrap_or_default(), render::node)
    }
}

async fn join_space(context: &Context, join: Join, name: Option<String>) -> Result<()> {
    let node = context.home()?.node();
    file::private_folder(&node.0)?;
    let (invitation, replace) = join.read(InvitationKind::Node)?;
    if !replace && let Some(old) = Login::load(&node.login())? {
        return Err(has_credential(&old));
    }
    context.home()?.create()?;
    let login =
        Login::enrol(&node.login(), &invitation, stack::node_naming(name), client::patience()?).await?;
    show_enrolled(context, &login, "This machine is now the Node");
    context.out.hint("Next: `harness project add PATH`, and `harness node run` to start its daemon.");
    Ok(())
}

async fn set_ceiling(context: &Context, level: Ceiling) -> Result<()> {
    let set = |config: &mut Config| {
        config.ceiling = level;
        Ok(())
    };
    stack::configure_node(context, set).await?;
    let text = format!("No agent on this machine gets more than {level}, from its next turn on.");
    context.out.report(&json!({ "ceiling": level }), text);
    Ok(())
}

async fn run_daemon(context: &Context) -> Result<()> {
    let (stop, home) = (service::stop_signal()?, context.home()?);
    service::detach("work-daemon");
    file::private_folder(&home.node().0)?;
    let _running = service::hold(&home.daemon_pid(), "this Node's daemon").await?;
    let outcome =
        harness_node_daemon::run(home.runner()?, async { context.exit.set(stop.await.exit()) }).await;
    // So that the watcher does not start it again.
    if outcome.as_ref().is_err_and(|error| matches!(error.code, Code::GenerationFenced | Code::NotAuthorized))
    {
        std::fs::remove_file(home.daemon_pid()).ok();
    }
    outcome
}
