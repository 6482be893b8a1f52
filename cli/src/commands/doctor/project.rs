//! The doctor's look at projects: their settings, their way to GitHub and, if it is asked, their checks.

use std::{fs, path::PathBuf};

use harness_node_daemon::{
    Source, Trial, check_github,
    config::{
        Config, Landing, Project,
        settings::{self, Settings},
    },
    inspect_project, survey_project, try_checks, withheld_variables,
};
use harness_proto::{
    Code, Result,
    text::{ending, some_of},
    v1::GateStatus,
};

use super::Checks;
use crate::{commands::project::repository_root, context::Context, home::Home, stack::service};

const LOG_ENDING_BYTES: usize = 3000;

pub(super) async fn check_all(context: &Context, home: &Home, run_checks: bool, checks: &mut Checks) {
    let known = Config::load(&home.node()).unwrap_or_default().projects;
    let mut projects: Vec<(String, Project)> =
        known.into_iter().map(|(name, it)| (format!("project {name}"), it)).collect();
    let mut here: Option<PathBuf> = None;
    if run_checks && repository_root().is_some() {
        match inspect_project(".".as_ref(), None).await {
            Ok(found) => {
                here = Some(found.place());
                let is_new = projects.iter().all(|(_, known)| known.place() != found.place());
                projects.extend(is_new.then(|| ("this repository".to_owned(), found)));
            }
            Err(error) => return checks.require("this repository", Err(error)),
        }
    }
    for (name, project) in projects {
        let is_tried = run_checks && here.as_ref().is_none_or(|place| *place == project.place());
        let looked = async {
            inspect_project(&project.path, project.base.clone()).await?;
            if project.base.is_none() {
                checks.require(&name, Ok(project.path.display().to_string()));
                return Ok(());
            }
            let source = Source::read(&project).await?;
            look_at(&name, &source, checks).await?;
            if is_tried { try_on_base(context, home, &source, checks).await } else { Ok(()) }
        };
        if let Err(error) = looked.await {
            checks.require(&name, Err(error));
        }
    }
}

async fn look_at(name: &str, source: &Source, checks: &mut Checks) -> Result<()> {
    let Source { project, base, settings, .. } = source;
    let gates = some_of(settings.gates()?, 10);
    checks.require(name, Ok(format!("{}, from {base}; default gates: {gates}", project.place().display())));

    let path = project.place().join(settings::FILE);
    if let Ok(bytes) = fs::read(&path)
        && Settings::parse(&path, bytes)?.of(project)? != *settings
    {
        let cause = format!("it differs from what is committed on {base}, which is all that counts");
        checks.advise(settings::FILE, Err(Code::NotReady.because(cause, format!("Commit it on {base}."))));
    }
    let survey = survey_project(source).await?;
    let unchecked = survey.unchecked.map(|why| {
        (format!("nothing is checked: {why}"), "Write the checks with `harness init`, and commit them.")
    });
    let mistakes =
        survey.warnings.into_iter().map(|warning| (warning, "Put that right before a run pays for it."));
    for (cause, fix) in unchecked.into_iter().chain(mistakes) {
        checks.advise("checks", Err(Code::NotFound.because(cause, fix)));
    }
    let withheld = withheld_variables(&project.variables);
    if !withheld.is_empty() {
        let found = format!("{} (`project add --variable NAME` passes one on)", some_of(withheld, 8));
        checks.require("withheld", Ok(found));
    }
    if project.landing == Landing::Pr {
        let repository = check_github(source).await;
        checks.require("github", repository.map(|repository| format!("the token can read {repository}")));
    }
    Ok(())
}

async fn try_on_base(context: &Context, home: &Home, source: &Source, checks: &mut Checks) -> Result<()> {
    if source.settings.checks.is_empty() {
        let cause = format!("{} on {} has no checks to run", settings::FILE, source.base);
        return Err(Code::NotFound.because(cause, "Write one with `harness init`, and commit it."));
    }
    home.create()?;
    try_checks(&home.runner()?, source, service::termination()?, |name, trial| {
        let Some(Trial { status, detail, log, .. }) = trial else {
            return context.out.hint(format!("Running the check {name} on {}…", source.base));
        };
        let name = format!("check {name}");
        if status == GateStatus::Passed {
            return checks.require(&name, Ok(detail));
        }
        let fix =
            "It fails on a clean checkout of the base, before any agent has changed a thing. Its log ends:";
        checks.require(&name, Err(Code::GateNotPassed.because(detail, fix)));
        if let Some(check) = checks.0.last_mut() {
            check.log = ending(&log, LOG_ENDING_BYTES).to_owned();
        }
    })
    .await
}
