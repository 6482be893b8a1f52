//! What somebody should know of a project before a model is paid to work on it.

use std::time::Duration;

use harness_proto::{Gate, Result, text::counted, v1};
use tokio::time::timeout;

use crate::{
    config::{Landing, settings},
    git::{GitSettings, Source, Words},
    jobs::github,
    pattern::unmatched_globs,
};

/// A run's start waits for the survey, and a key or a server that is slow to answer has not refused.
const PATIENCE: Duration = Duration::from_secs(3);
const SHELL_WORDS: &str = "! . : [ case cd command echo eval exec exit export false for if printf set source test trap true ulimit umask unset until while";

pub async fn survey(source: &Source) -> Result<v1::ProjectSurvey> {
    let (unmatched, programs, signing, github, unchecked) = tokio::join!(
        unmatched_paths(source),
        missing_programs(source),
        timeout(PATIENCE, unusable_key(source)),
        timeout(PATIENCE, unusable_token(source)),
        why_unchecked(source),
    );
    let slow = [signing, github].into_iter().flatten().collect::<Result<Vec<Option<String>>>>()?;
    Ok(v1::ProjectSurvey {
        unchecked: unchecked?,
        warnings: unmatched?
            .into_iter()
            .chain(programs?)
            .chain(unpushed(source).await?)
            .chain(slow.into_iter().flatten())
            .collect(),
        checks: source.settings.default_checks()?.into_iter().map(|check| check.run).collect(),
        check_names: source.settings.checks.keys().map(ToString::to_string).collect(),
        instructions: source.settings.instructions.clone().unwrap_or_default(),
    })
}

async fn unmatched_paths(source: &Source) -> Result<Vec<String>> {
    let (base, mut warnings) = (&source.base, Vec::new());
    if source.settings.checks.values().any(|check| !check.paths.is_empty()) {
        let files = source.git().files(&source.commit).await?;
        for (name, check) in &source.settings.checks {
            for glob in unmatched_globs(&check.paths, &files)? {
                warnings.push(format!("The path {glob:?} of the check {name} matches no file on {base}."));
            }
        }
    }
    Ok(warnings)
}

/// Of the set-up, of the checks if no set-up could install them, and of git's filters.
async fn missing_programs(source: &Source) -> Result<Vec<String>> {
    let (git, settings) = (source.git(), &source.settings);
    let mut scripts: Vec<(String, &str)> = match &settings.setup {
        Some(setup) => vec![("The set-up".to_owned(), setup)],
        None => {
            settings.checks.iter().map(|(name, check)| (format!("The check {name}"), &*check.run)).collect()
        }
    };
    let of_git = GitSettings::of(git).await?;
    for (name, command) in of_git.filters().filter(|(_, command)| missing_program(command).is_some()) {
        if git
            .ask([&Words("ls-files --"), &format!(":(attr:filter={name})")])
            .await?
            .is_some_and(|it| !it.is_empty())
        {
            scripts.push((format!("git's filter {name}"), command));
        }
    }
    let warning = |(what, script): (String, &str)| {
        Some(format!("{what} needs {}, which is not on the daemon's PATH.", missing_program(script)?))
    };
    let mut warnings: Vec<String> = scripts.into_iter().filter_map(warning).collect();
    warnings.dedup();
    Ok(warnings)
}

/// The program that a script starts with, if it is plain that there is none.
fn missing_program(script: &str) -> Option<String> {
    let first = shlex::Shlex::new(script).next()?;
    let is_plain = first.chars().all(|letter| {
        letter.is_alphanumeric() || "-_.".contains(letter) || (letter == '/' && first.starts_with('/'))
    });
    (is_plain && !SHELL_WORDS.split(' ').any(|word| word == first) && which::which(&first).is_err())
        .then_some(first)
}

async fn unpushed(source: &Source) -> Result<Option<String>> {
    if !source.project.follow {
        return Ok(None);
    }
    let (git, own) = (source.git(), source.upstream().await?.branch);
    let Some(tip) = git.commit(&format!("refs/heads/{own}")).await? else { return Ok(None) };
    let count = git.lacks(&source.commit, &tip).await?;
    Ok((count > 0).then(|| {
        format!("Work starts from {}, which lacks {} of {own}.", source.base, counted(count, "commit"))
    }))
}

async fn unusable_key(source: &Source) -> Result<Option<String>> {
    let git = source.git();
    if source.project.landing == Landing::Pr || !git.signs_commits().await? {
        return Ok(None);
    }
    let signed = git.commit_for_user(&git.tree(&source.commit).await?, &[], "Try the signing key").await;
    Ok(signed
        .err()
        .map(|error| format!("Landings are to be signed, and the daemon cannot sign ({}).", error.message)))
}

async fn unusable_token(source: &Source) -> Result<Option<String>> {
    if source.project.landing != Landing::Pr && !source.settings.gates()?.iter().any(Gate::is_githubs) {
        return Ok(None);
    }
    Ok(github::check(source)
        .await
        .err()
        .map(|error| format!("No gate can pass on GitHub: {}. {}", error.message, error.next_step)))
}

async fn why_unchecked(source: &Source) -> Result<Option<String>> {
    let (git, base, file) = (source.git(), &source.base, source.project.within(settings::FILE));
    if source.settings.gates()?.iter().any(Gate::runs_code) || source.project.landing == Landing::Pr {
        return Ok(None);
    }
    if !git.text(&source.commit, &file).await?.is_empty() {
        return Ok(Some(format!("{file} on {base} asks for no check")));
    }
    let upstream = git.text(&format!("{base}@{{upstream}}"), &file).await?;
    let why = match source.project.path.join(&file).exists() {
        true => " (the one in its checkout is not committed there)",
        false if !upstream.is_empty() => " (its remote has one: pull there)",
        false => " (if there should be one, pull there)",
    };
    Ok(Some(format!("{base} in the Node's repository has no {file}{why}")))
}
