//! `harness ticket`, `join` and `leave`: members that no daemon runs.

use std::{fs, time::Duration};

use clap::{Args, Subcommand};
use harness_proto::{
    Code, Result, file,
    invitation::Invitation,
    login::Login,
    text::{inert, some_of},
    v1::{self, InvitationKind},
};
use serde::Serialize;
use serde_json::json;

use super::{inbox::watch_command, person::read_invitation};
use crate::{
    client::{self, Client},
    context::{Context, Identity},
    input::Scope,
    output::render,
};

#[derive(Subcommand)]
pub enum Command {
    /// Put an external member or a CI runner on the roster, and print the ticket that leads to it.
    Create {
        /// The member's name: up to 64 of A-Z, a-z, 0-9, `_` and `-`.
        #[arg(long)]
        name: String,
        /// What whoever joins is to be told.
        #[arg(long, value_name = "TEXT")]
        note: Option<String>,
        /// It is for `harness runner`.
        #[arg(long)]
        ci: bool,
        /// How long it works, as in 30m or 7d [default: 24h, or 90d with --ci].
        #[arg(long, value_name = "DURATION", value_parser = lifetime)]
        ttl: Option<u32>,
        /// The member's role [default: external, or ci].
        #[arg(long, conflicts_with = "renew")]
        role: Option<String>,
        /// Make another ticket for the member that already has this name.
        #[arg(long)]
        renew: bool,
        #[command(flatten)]
        scope: Scope,
    },
    /// List a Team's tickets.
    List(Scope),
    /// End a ticket, and cut off whoever has used it. A member with no other ticket is removed.
    Revoke {
        /// A ticket's id, or a member's name for all of its tickets.
        #[arg(required_unless_present = "name")]
        ticket: Option<String>,
        /// The same, as a flag.
        #[arg(long, conflicts_with = "ticket")]
        name: Option<String>,
        #[command(flatten)]
        scope: Scope,
    },
}

fn lifetime(text: &str) -> Result<u32, String> {
    let length: Duration =
        humantime::parse_duration(text).map_err(|error| format!("{error}; write 30m, 12h or 7d"))?;
    match length.as_secs() {
        0 => Err("that is less than a second".to_owned()),
        seconds => Ok(seconds.try_into().unwrap_or(u32::MAX)),
    }
}

impl Command {
    pub async fn run(self, context: &Context) -> Result<()> {
        let (client, idempotency_key) = (context.client().await?, context.key());
        match self {
            Self::Create { name, note, ci, ttl, role, renew, scope } => {
                let request = v1::CreateTicketRequest {
                    scope: scope.resolve(context),
                    idempotency_key,
                    name,
                    note: note.unwrap_or_default(),
                    ci,
                    ttl_seconds: ttl.unwrap_or(0),
                    role: role.unwrap_or_default(),
                    renew,
                };
                let ticket = client.call(request).await?.ticket.unwrap_or_default();
                context.host(&ticket.session_id)?;
                let (name, until) = (&ticket.name, render::time(ticket.expires_at));
                // A ci ticket goes into a secret store, often through a pipe.
                context.out.show(&ticket, |it| if ci { it.token() } else { it.join_prompt() }.to_owned())?;
                context.out.hint(match ci {
                    true => format!(
                        "It works until {until}. Give it to `harness runner` as HARNESS_TICKET, and put `--gate ci:{name}` on Work."
                    ),
                    false => format!("Paste that into the agent. Until {until}, anybody who has it can be {name}."),
                });
                Ok(())
            }
            Self::List(scope) => {
                let reply = client.read(v1::ListTicketsRequest { scope: scope.resolve(context) }).await?;
                context.out.show(&reply, |reply| render::tickets(&reply.tickets))
            }
            Self::Revoke { ticket, name, scope } => {
                let (scope, ticket) = (scope.resolve(context), ticket.or(name).unwrap_or_default());
                let reply = client.call(v1::RevokeTicketRequest { scope, idempotency_key, ticket }).await?;
                let fate = match reply.removed {
                    true => "is removed, and its Work is back on the board",
                    false => "stays in the Team",
                };
                context.out.show(&reply, |it| format!("{}\nIts member {fate}.", render::tickets(&it.tickets)))
            }
        }
    }
}

#[derive(Args)]
pub struct Join {
    /// The ticket, or `-` to read it from standard input.
    token: String,
    /// Reach the control plane here instead of where the ticket says.
    #[arg(long, value_name = "HOST:PORT")]
    address: Option<String>,
}

#[derive(Serialize)]
pub struct Joined {
    name: String,
    team: String,
    session_id: String,
    member_token: String,
    note: String,
    brief: String,
    watch_command: String,
}

impl Join {
    pub async fn run(self, context: &Context) -> Result<()> {
        let joined =
            join(context, &read_invitation(&self.token, InvitationKind::Member, self.address)?, "").await?;
        let Joined { name, team, member_token, note, brief, .. } = &joined;
        let quoted: String = inert(note).lines().map(|line| format!("\n> {line}")).collect();
        let note = if note.is_empty() { quoted } else { format!("\nThe Host's note:{quoted}") };
        let text =
            format!("Joined Team {team} as {name}. Your member token is {member_token}.{note}\n\n{brief}");
        context.out.report(&json!(joined), text);
        context.out.hint(format!("In a terminal: `export HARNESS_MEMBER_TOKEN={member_token}`."));
        Ok(())
    }
}

/// `team` is the one that the ticket is believed to be for, or empty.
pub async fn join(context: &Context, ticket: &Invitation, team: &str) -> Result<Joined> {
    let (home, member, patience) =
        (context.home()?, Identity::of_ticket(&ticket.secret), client::patience()?);
    let naming = v1::EnrolRequest { team: team.trim().to_owned(), ..Default::default() };
    let (login, reply) = Login::obtain(ticket, naming, patience).await?;
    home.create()?;
    file::private_folder(&home.members())?;
    let mut login = login.store(&member.folder(&home), &reply)?;
    context.session()?.join(&member)?;

    let brief = Client::with(&mut login, patience).await?.read(v1::GetBriefRequest::default()).await?.brief;
    Ok(Joined {
        watch_command: watch_command(&home, &member, reply.team())?,
        member_token: member.token().unwrap_or_default().to_owned(),
        name: reply.name,
        team: reply.team.unwrap_or_default(),
        session_id: reply.team_id.unwrap_or_default(),
        note: reply.note,
        brief,
    })
}

pub async fn run_leave(context: &Context) -> Result<()> {
    context.out.show(&leave(context).await?, |left| {
        let released = some_of(&left.released, 20);
        let released =
            if left.released.is_empty() { String::new() } else { format!(" Back on the board: {released}.") };
        format!("{} has left Team {}.{released}", left.name, left.team)
    })
}

pub async fn leave(context: &Context) -> Result<v1::LeaveTeamResponse> {
    let request = v1::LeaveTeamRequest { scope: None, idempotency_key: context.key() };
    let Some(member @ Identity::Member(_)) = context.identity()? else {
        return Err(Code::NotAuthorized.because(
            "only a member that joined with a ticket leaves by itself",
            "If you did, give your member token. Anybody else is removed by the Host.",
        ));
    };
    let outcome = context.client().await?.call(request).await;
    // A credential that is refused is of no more use either.
    if outcome.as_ref().err().is_none_or(|error| error.number("departed").is_some()) {
        let folder = member.folder(&context.home()?);
        fs::remove_dir_all(&folder).map_err(file::at(&folder))?;
    }
    outcome
}
