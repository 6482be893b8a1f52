//! The Stop hook itself. It holds a session back once for each piece of news, and never for a fault of its own.

use std::{collections::BTreeSet, io, time::Duration};

use harness_proto::{Code, Error, Result, file, v1};
use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio::time::timeout;

use super::hook::Kind;
use crate::{
    client::Client,
    commands::inbox::{read_command, watch_command},
    context::{Context, Identity, SessionIdentity},
    home::Home,
    input::team_scope,
    output,
};

const VERSION: u32 = 1;
/// Somebody is waiting for their prompt to come back.
const DEADLINE: Duration = Duration::from_secs(5);

/// What Claude Code writes to standard input.
#[derive(Deserialize)]
struct Stop {
    session_id: String,
    /// This turn has been held back already.
    #[serde(default)]
    stop_hook_active: bool,
}

/// What a session has been told, of all that still holds.
#[derive(Default, Serialize, Deserialize)]
struct Told {
    version: u32,
    news: BTreeSet<String>,
}

pub async fn run(context: &Context, kind: Kind) {
    // A managed member has its user's settings too, and a daemon to wake it.
    if context.has_envelope() {
        return;
    }
    let late = Err(Error::unavailable("the control plane did not answer in time"));
    match timeout(DEADLINE, reason(context, kind)).await.unwrap_or(late) {
        Ok(Some(reason)) => output::print_json(&json!({"decision": "block", "reason": reason})),
        Ok(None) => {}
        Err(error) => output::note(format!("Harness could not look for mail: {error}")),
    }
}

async fn reason(context: &Context, kind: Kind) -> Result<Option<String>> {
    let stop: Stop = serde_json::from_reader(io::stdin()).map_err(Error::internal)?;
    let home = context.home()?;
    let session = SessionIdentity::of(home.clone(), Some(&stop.session_id))?;
    let Some(notes) = session.notes(kind.name()).filter(|_| !stop.stop_hook_active) else { return Ok(None) };
    let before: Told = file::read_toml(&notes, VERSION)?.unwrap_or_default();

    let (mut news, mut lines): (BTreeSet<String>, Vec<String>) = Default::default();
    for (identity, teams) in identities(context, &home, &session, kind)? {
        for place in peek(&home, &identity, teams).await? {
            let v1::PeekInboxResponse { team, team_id, member, unread_ids, live } = place;
            if unread_ids.iter().any(|id| !before.news.contains(id)) {
                let command = read_command(&home, &identity, &team)?;
                lines.push(format!(
                    "Harness: {member} has unread mail in Team {team} ({}). Read it with\n{command}",
                    unread_ids.len()
                ));
            }
            news.extend(unread_ids);
            // Each watcher that ends is news once.
            let Some(since) = identity.unwatched_since(&home, &team_id).filter(|_| live) else { continue };
            let lapse = format!("unwatched {team_id} {member} {since}");
            if !before.news.contains(&lapse) {
                let command = watch_command(&home, &identity, &team)?;
                lines.push(format!(
                    "Harness: Team {team} is running, and nothing will wake {member} for it. Start this in the background, \
                     and again each time that it returns:\n{command}"
                ));
            }
            news.insert(lapse);
        }
    }
    // If this cannot be remembered, nothing is said: it would be said again at every stop.
    if news != before.news {
        file::private_folder(&home.sessions())?;
        file::write_toml(&notes, &Told { version: VERSION, news })?;
    }
    Ok((!lines.is_empty()).then(|| lines.join("\n\n")))
}

/// Each with the Teams to look in, if it is not all of them.
fn identities(
    context: &Context,
    home: &Home,
    session: &SessionIdentity,
    kind: Kind,
) -> Result<Vec<(Identity, Vec<String>)>> {
    let given = context.member_token().map(|token| Identity::Member(token.to_owned()));
    let is_empty = !session.state.hosting && session.state.members.is_empty() && given.is_none();
    let fallback = kind.fallback_session(home)?;
    let members = match kind {
        Kind::LeadWake if session.state.hosting || (is_empty && fallback.state.hosting) => {
            return Ok(vec![(Identity::Person, session.state.teams.clone())]);
        }
        Kind::LeadWake => Vec::new(),
        Kind::MemberWake if is_empty => {
            fallback.members().into_iter().filter(|member| !member.is_taken(home)).collect()
        }
        Kind::MemberWake => {
            let others = session.members().into_iter().filter(|member| Some(member) != given.as_ref());
            others.chain(given.clone()).collect()
        }
    };
    Ok(members.into_iter().map(|member| (member, vec![String::new()])).collect())
}

async fn peek(
    home: &Home,
    identity: &Identity,
    mut teams: Vec<String>,
) -> Result<Vec<v1::PeekInboxResponse>> {
    let client = Client::with(&mut identity.login(home)?, Duration::ZERO).await?;
    if teams.is_empty() {
        let (waiting, own) = futures::try_join!(
            client.read(v1::ListInboxesRequest::default()),
            client.read_all(v1::ListTeamsRequest::default())
        )?;
        let running = own.teams.into_iter().filter(|team| team.open_run_id.is_some()).map(|team| team.id);
        teams = Vec::from_iter(BTreeSet::from_iter(waiting.team_ids.into_iter().chain(running)));
    }
    let asked = teams.iter().map(|team| client.read(v1::PeekInboxRequest { scope: team_scope(team) }));
    // One that has been removed from a Team has no mail there.
    let answers = futures::future::join_all(asked).await.into_iter();
    answers.filter(|answer| !matches!(answer, Err(error) if error.code == Code::NotAuthorized)).collect()
}
