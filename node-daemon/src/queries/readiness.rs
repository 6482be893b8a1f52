//! What somebody should know of a project before a model is paid to work on it.

use harness_proto::{Gate, Result, v1};

use crate::{
    config::{Landing, settings},
    git::Source,
    pattern::unmatched_globs,
};

pub async fn survey(source: &Source) -> Result<v1::ProjectSurvey> {
    let (git, base) = (source.git(), &source.base);
    let mut warnings: Vec<String> = Vec::new();
    if source.settings.checks.values().any(|check| !check.paths.is_empty()) {
        let files = git.files(&source.commit).await?;
        for (name, check) in &source.settings.checks {
            for glob in unmatched_globs(&check.paths, &files)? {
                warnings.push(format!("The path {glob:?} of the check {name} matches no file on {base}."));
            }
        }
    }
    let unchecked =
        match source.settings.gates()?.iter().any(Gate::runs_code) || source.project.landing == Landing::Pr {
            true => None,
            false if !git.text(&source.commit, settings::FILE).await?.is_empty() => {
                Some(format!("{} on {base} asks for no check", settings::FILE))
            }
            false => {
                let upstream = git.text(&format!("{base}@{{upstream}}"), settings::FILE).await?;
                let why = match source.project.path.join(settings::FILE).exists() {
                    true => " (the one in its checkout is not committed there)",
                    false if !upstream.is_empty() => " (its remote has one: pull there)",
                    false => " (if there should be one, pull there)",
                };
                Some(format!("{base} in the Node's repository has no {}{why}", settings::FILE))
            }
        };
    let checks = source.settings.default_checks()?.into_iter().map(|check| check.run).collect();
    let instructions = source.settings.instructions.clone().unwrap_or_default();
    Ok(v1::ProjectSurvey { unchecked, warnings, checks, instructions })
}
