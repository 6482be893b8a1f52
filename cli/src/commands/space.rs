//! `harness space`, and `harness login`: the Execution Spaces that a home has a person's login for.

use std::{fs, path::PathBuf};

use clap::Subcommand;
use harness_proto::{
    Code, Name, Result,
    login::Login,
    text::{clip, some_of},
    v1::{self, InvitationKind},
};
use serde_json::{Value, json};

use super::person::{Join, has_credential, show_enrolled};
use crate::{client, context::Context, home::Home, output::table};

#[derive(Subcommand)]
pub enum Command {
    /// List the spaces that you have logged in to from this home.
    List,
    /// Have your commands go to this one.
    Use { name: String },
}

struct Known {
    /// The space's own, with a number if another here has that.
    name: String,
    folder: PathBuf,
    login: Login,
}

fn known(home: &Home) -> Result<Vec<Known>> {
    let mut folders: Vec<PathBuf> =
        fs::read_dir(home.spaces()).into_iter().flatten().flatten().map(|it| it.path()).collect();
    folders.sort();
    let mut all: Vec<Known> = Vec::new();
    for folder in [home.first_login()].into_iter().chain(folders) {
        let Some(login) = Login::load(&folder)? else { continue };
        let own = folder.strip_prefix(home.spaces()).map(|name| name.display().to_string());
        all.push(Known { name: own.unwrap_or_else(|_| login.profile.space.clone()), folder, login });
    }
    Ok(all)
}

impl Command {
    pub fn run(self, context: &Context) -> Result<()> {
        let home = context.home()?;
        let all = known(&home)?;
        if let Self::Use { name } = self {
            let wanted =
                all.iter().find(|it| it.name.to_lowercase() == name.to_lowercase()).ok_or_else(|| {
                    let names = some_of(all.iter().map(|it| &it.name), 20);
                    Code::NotFound.because(
                        format!("this home has no login for a space {:?} (it has: {names})", clip(&name, 80)),
                        "Name one of those, or spend an invitation with `harness login TOKEN`.",
                    )
                })?;
            home.choose_login(&wanted.folder)?;
        }
        let current = home.login();
        let objects = all.iter().map(|Known { name, folder, login }| {
            json!({"name": name, "address": login.profile.address, "person": login.profile.name, "current": *folder == current})
        });
        let rows = all.iter().map(|Known { name, folder, login }| {
            let state = if *folder == current { "current" } else { "" };
            [name, state, &login.profile.address, &login.profile.name].map(str::to_owned)
        });
        let text = table(["SPACE", "STATE", "ADDRESS", "PERSON"], rows);
        context.out.report(&json!({"spaces": objects.collect::<Vec<Value>>()}), text);
        Ok(())
    }
}

/// A login to a further space is kept beside the others, and becomes the current one.
pub async fn login(join: Join, context: &Context) -> Result<()> {
    let (home, (invitation, replace)) = (context.home()?, join.read(InvitationKind::Person)?);
    let all = known(&home)?;
    let same_space = all.iter().find(|it| it.login.trusts(invitation.ca_fingerprint));
    same_space.filter(|_| !replace).map_or(Ok(()), |it| Err(has_credential(&it.login)))?;
    home.create()?;

    let (login, reply) = Login::obtain(&invitation, v1::EnrolRequest::default(), client::patience()?).await?;
    let folder = match same_space {
        Some(known) => known.folder.clone(),
        None if all.is_empty() => home.first_login(),
        None => {
            let is_taken = |name: &Name| all.iter().any(|it| name.matches(&it.name));
            home.spaces().join(Name::derive(&login.profile.space, "space").first_free(is_taken).to_string())
        }
    };
    let login = login.store(&folder, &reply)?;
    home.choose_login(&folder)?;
    show_enrolled(context, &login, "Logged in as");
    context.out.hint(if all.len() > usize::from(same_space.is_some()) {
        "Your commands go to this space now. `harness space list` shows what this home calls it, and the others."
    } else {
        "Next: `harness team list`, or add this machine with `harness node invite` and `harness node join`."
    });
    Ok(())
}
