//! `harness server`: a control plane on the operator's own PostgreSQL.

use std::path::PathBuf;

use clap::{Args, Subcommand};
use harness_control_plane::{Bounds, ControlPlane, Database, Restored, Secret, Timing};
use harness_proto::{Name, Result};
use serde_json::json;

use super::{person::show_invitation, replica::Run};
use crate::{
    context::Context,
    env::variable,
    output::table,
    stack::{self, load_or_create_secret},
};

const DEFAULT_ADDRESS: &str = "127.0.0.1:7420";

#[derive(Subcommand)]
pub enum Command {
    /// Make the schema and the CA, and print the first administrator's invitation.
    Init {
        #[command(flatten)]
        access: Access,
        /// Where people and Nodes will reach the control plane. Invitations carry it.
        #[arg(long, value_name = "HOST:PORT", default_value = DEFAULT_ADDRESS)]
        address: String,
        /// The Execution Space's name.
        #[arg(long, default_value = "default")]
        space: String,
        /// The administrator's name [default: your user name].
        #[arg(long)]
        name: Option<String>,
    },
    /// Serve as one replica, after bringing the schema up to date.
    Run(Box<Run>),
    /// Bring the schema up to date.
    Migrate {
        #[command(flatten)]
        access: Access,
    },
    /// Make a database that was restored from a backup safe to serve, and list what to check. Run it before any
    /// replica starts.
    Restored {
        #[command(flatten)]
        access: Access,
    },
    /// Print the folder with the PostgreSQL programs that `harness up` uses, after downloading them if there are none.
    Postgres,
    /// Print an administrator's invitation. It needs the database and the secret, and no login.
    Invite {
        #[command(flatten)]
        access: Access,
        /// The administrator's name [default: your user name].
        #[arg(long)]
        name: Option<String>,
    },
}

#[derive(Args)]
pub struct Access {
    /// The PostgreSQL database.
    #[arg(long, env = "HARNESS_DATABASE_URL", hide_env_values = true, value_name = "URL")]
    pub database_url: String,
    /// The file with the secret that seals the CA's key [default: the value of HARNESS_SECRET, or else
    /// server/secret in HARNESS_HOME].
    #[arg(long, value_name = "FILE")]
    secret_file: Option<PathBuf>,
}

impl Command {
    pub async fn run(self, context: &Context) -> Result<()> {
        match self {
            Self::Init { access, address, space, name } => {
                let (space, name) = (Name::parse("space name", &space)?, administrator(name)?);
                let (database, _) = Database::migrate(&access.database_url, 2).await?;
                let fresh = database.address().await?.is_none();
                let secret = access.secret(context, fresh)?;
                database.initialize(space, &address, &secret).await?;
                let next = format!("Invitations lead to {address}. Start serving with `harness server run`.");
                context.out.hint(next);
                let control_plane = database.open(secret, Timing::default(), Bounds::DEFAULT).await?;
                show_invitation(context, &control_plane.invite_administrator(&name).await?)
            }
            Self::Run(run) => run.serve(context).await,
            Self::Migrate { access } => {
                let (_, version) = Database::migrate(&access.database_url, 1).await?;
                let text = format!("The schema is at version {version}.");
                context.out.report(&json!({ "schema_version": version }), text);
                Ok(())
            }
            Self::Restored { access } => {
                show_restored(context, access.open(context).await?.restored().await?);
                Ok(())
            }
            Self::Postgres => {
                let folder = stack::obtain_postgres(None).await?;
                context.out.report(&json!({ "folder": folder }), folder.display());
                Ok(())
            }
            Self::Invite { access, name } => {
                let control_plane = access.open(context).await?;
                show_invitation(context, &control_plane.invite_administrator(&administrator(name)?).await?)
            }
        }
    }
}

fn show_restored(context: &Context, Restored { paused, grants }: Restored) {
    let (mut objects, mut rows) = (Vec::new(), Vec::new());
    for (kind, name) in grants.into_iter().chain(paused.into_iter().map(|team| ("run".to_owned(), team))) {
        let check = match &*kind {
            "run" => "paused: compare its board with git, then `harness team-run resume`",
            "request" => "open: was it decided, or acted on, since the backup?",
            _ => "has access: revoke it again if it was revoked since the backup",
        };
        objects.push(json!({"kind": kind, "name": name, "check": check}));
        rows.push([kind, name, check.to_owned()]);
    }
    let text = format!("A new epoch has begun.\n{}", table(["KIND", "NAME", "CHECK"], rows));
    context.out.report(&json!({ "checks": objects }), text);
    context.out.hint(
        "Unspent invitations and console logins are void, and whoever enrolled since the backup must enrol again. \
         Now start the replicas.",
    );
}

impl Access {
    async fn open(&self, context: &Context) -> Result<ControlPlane> {
        let (database, _) = Database::migrate(&self.database_url, 2).await?;
        database.open(self.secret(context, false)?, Timing::default(), Bounds::DEFAULT).await
    }

    pub fn secret(&self, context: &Context, may_create: bool) -> Result<Secret> {
        let path = match (&self.secret_file, variable("HARNESS_SECRET")) {
            (Some(path), _) => path.clone(),
            (None, Some(text)) => return Secret::new(&text),
            (None, None) => context.home()?.server().join("secret"),
        };
        if may_create && !path.exists() {
            let path = path.display();
            context.out.hint(format!("The secret is in {path}. Back it up: every replica needs it."));
        }
        load_or_create_secret(&path, may_create)
    }
}

fn administrator(name: Option<String>) -> Result<Name> {
    name.map_or_else(|| Ok(stack::user_name()), |name| Name::parse("person's name", &name))
}
