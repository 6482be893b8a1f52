//! Works out which Team and run a call means. Whether the caller may be there is decided afterwards.

use harness_proto::{
    Code, Error, Result,
    ids::{PersonId, ProjectId, RunId, TeamId},
    text::{clip, some_of},
    v1::Scope,
};

use super::About;
use crate::{
    domain::{not_found, team::Team, work::WorkRef},
    identity::Credential,
    store::{self, Tx, team::Choice},
};

/// An agent, and anyone who gives the Team's id, costs no query here.
pub async fn team(tx: &Tx, credential: &Credential, scope: &Scope, about: About) -> Result<TeamId> {
    if let Some(own) = credential.team() {
        return Ok(own);
    }
    if let Ok(id) = scope.team.parse() {
        Ok(id)
    } else if !scope.team.is_empty() {
        store::team::named(tx, &scope.team).await?.ok_or_else(|| no_team(&scope.team))
    } else if let Ok(run) = scope.run.parse() {
        store::run::team_of(tx, run).await?.ok_or_else(|| no_run(&scope.run))
    } else if !scope.run.is_empty() {
        store::team::named(tx, &scope.run).await?.ok_or_else(|| no_run(&scope.run))
    } else if let About::Session(id) = about {
        store::session::team_of(tx, id).await?.ok_or_else(|| no_session(&id.to_string()))
    } else if let About::Message(id) = about {
        store::message::team_of(tx, id).await?.ok_or_else(|| no_message(&id.to_string()))
    } else if let About::Work(reference @ WorkRef::Id(id)) = about {
        store::work::team_of(tx, id).await?.ok_or_else(|| reference.not_found())
    } else {
        only_team(tx, credential.person()?, scope.project_id.parse().ok()).await
    }
}

/// A person's one Team; among several, the one on the project that they are standing in; among several there,
/// the one with an open run.
async fn only_team(tx: &Tx, person: PersonId, project: Option<ProjectId>) -> Result<TeamId> {
    let all = store::team::of_person(tx, person).await?;
    let here: Vec<&Choice> = all.iter().filter(|team| project.is_some() && team.project == project).collect();
    let running: Vec<&Choice> = here.iter().copied().filter(|team| team.run_is_open).collect();
    match (&all[..], &here[..], &running[..]) {
        ([only], ..) | (_, &[only], _) | (.., &[only]) => Ok(only.id),
        ([], ..) => {
            Err(Code::NotFound
                .because("you are not in any Team", "Make one with `harness team create NAME`."))
        }
        _ => Err(Code::InvalidArgument.because(
            format!("you are in several Teams: {}", some_of(all.iter().map(|team| &team.name), 20)),
            "Say which with --team.",
        )),
    }
}

/// Checks that everything in `scope` belongs to `team`, and returns the run that it names, or else the latest.
pub async fn run(tx: &Tx, credential: &Credential, scope: &Scope, team: &Team) -> Result<Option<RunId>> {
    let elsewhere = |what: &str| {
        let cause = format!("{:?} does not belong to Team {}", clip(what, 80), team.name);
        match credential.team() {
            Some(_) => Code::NotAuthorized.because(cause, "Name only your own Team and its runs."),
            _ => Code::InvalidArgument.because(cause, "Name either the Team or the run."),
        }
    };
    if !scope.team.is_empty() && scope.team.parse() != Ok(team.id) && !team.name.matches(&scope.team) {
        return Err(elsewhere(&scope.team));
    }
    if scope.run.is_empty() || team.name.matches(&scope.run) {
        return Ok(team.latest_run);
    }
    match scope.run.parse() {
        Ok(run) if team.latest_run == Some(run) || store::run::team_of(tx, run).await? == Some(team.id) => {
            Ok(Some(run))
        }
        _ => Err(elsewhere(&scope.run)),
    }
}

pub fn no_team(text: &str) -> Error {
    not_found("there is no Team", text, "See `harness team list`.")
}

pub fn no_session(text: &str) -> Error {
    not_found("there is no session", text, "See `harness session list`.")
}

pub fn no_message(text: &str) -> Error {
    not_found("this Team has no Message", text, "Give the id of one from `harness member inbox --all`.")
}

fn no_run(text: &str) -> Error {
    let next_step = "Give a run's id from `harness team-run list`, or a Team's name for its latest run.";
    not_found("there is no run", text, next_step)
}
