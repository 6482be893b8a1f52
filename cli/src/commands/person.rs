//! `harness person` and `whoami`, and invitations.

use std::path::Path;

use clap::{Args, Subcommand};
use harness_proto::{
    Code, Error, Result,
    invitation::Invitation,
    login::{Login, Profile},
    tls,
    v1::{self, InvitationKind},
};
use serde_json::json;

use crate::{context::Context, input, output::render};

#[derive(Subcommand)]
pub enum Command {
    /// Print an invitation for a person. Invite yourself to log in on another machine.
    Invite {
        name: String,
        /// Let them invite, revoke, and read every Team.
        #[arg(long)]
        admin: bool,
    },
    /// List everyone.
    List,
    /// Say what you are working on, and what you like to be asked about.
    Update {
        #[arg(long, value_name = "TEXT")]
        focus: Option<String>,
        /// Replaces your topics; an empty one clears them.
        #[arg(long)]
        topic: Vec<String>,
    },
    /// End all of a person's logins at once.
    Revoke { name: String },
}

impl Command {
    pub async fn run(self, context: &Context) -> Result<()> {
        let (client, idempotency_key) = (context.client().await?, context.key());
        let person = match self {
            Self::Invite { name, admin } => {
                let reply = client.call(v1::InvitePersonRequest { idempotency_key, name, admin }).await?;
                return show_invitation(context, &reply.invitation.unwrap_or_default());
            }
            Self::List => {
                let all = client.read_all(v1::ListPeopleRequest::default()).await?;
                return context.out.show(&all, |all| render::people(&all.people));
            }
            Self::Update { focus, topic } => {
                let topic_preferences = input::replacement(topic);
                let request = v1::UpdatePersonRequest { idempotency_key, focus, topic_preferences };
                client.call(request).await?.person
            }
            Self::Revoke { name } => {
                client.call(v1::RevokePersonRequest { idempotency_key, person: name }).await?.person
            }
        };
        context.out.show(&person.unwrap_or_default(), |person| render::people(std::slice::from_ref(person)))
    }
}

pub fn show_invitation(context: &Context, invitation: &v1::Invitation) -> Result<()> {
    context.out.show(invitation, |invitation| invitation.token.clone())?;
    let (until, (_, command)) = (render::time(invitation.expires_at), Invitation::purpose(invitation.kind()));
    context.out.hint(format!("It works once, until {until}. Spend it with `{command} TOKEN`."));
    Ok(())
}

/// `token` may be `-`, for standard input.
pub fn read_invitation(token: &str, kind: InvitationKind, address: Option<String>) -> Result<Invitation> {
    let invitation: Invitation =
        if token == "-" { input::read(Path::new("-"), 4096)?.parse()? } else { token.parse()? };
    address.as_deref().map(tls::check_address).transpose()?;
    Invitation { address: address.unwrap_or(invitation.address), ..invitation }.require(kind)
}

#[derive(Args)]
#[group(id = "invitation")]
pub struct Join {
    /// The invitation, or `-` to read it from standard input.
    token: String,
    /// Reach the control plane here instead of where the invitation says.
    #[arg(long, value_name = "HOST:PORT")]
    address: Option<String>,
    /// Discard the credential that this home already has.
    #[arg(long)]
    replace: bool,
}

impl Join {
    /// The invitation, and whether it is to replace a credential.
    pub fn read(self, kind: InvitationKind) -> Result<(Invitation, bool)> {
        Ok((read_invitation(&self.token, kind, self.address)?, self.replace))
    }
}

pub fn has_credential(Login { profile, .. }: &Login) -> Error {
    Code::AlreadyExists.because(
        format!("this home already has the credential of {} in the space {}", profile.name, profile.space),
        "Set HARNESS_HOME to another folder, or pass --replace to discard that credential.",
    )
}

pub fn show_enrolled(context: &Context, login: &Login, as_what: &str) {
    let Profile { id, name, space, address, .. } = &login.profile;
    let object = json!({ "id": id, "name": name, "space": space, "address": address });
    context.out.report(&object, format!("{as_what} {name}, in the space {space} at {address}."));
}

pub async fn whoami(context: &Context) -> Result<()> {
    context.out.show(&context.read(v1::WhoAmIRequest {}).await?, |me| {
        let (rank, team) = (if me.admin { "administrator" } else { &me.kind }, me.team.as_ref());
        let place = team.map(|team| format!(" of Team {team},")).unwrap_or_default();
        format!("{} ({rank}){place} in the space {}", me.name, me.space)
    })
}
