//! The kinds of gate, and how each is written.

use std::{fmt, str::FromStr};

use crate::{Code, Error, Name, Result, limits, text::clip};

/// A condition of acceptance. The names in it are in lower case, so that equal gates compare equal.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(try_from = "String", into = "String")]
pub enum Gate {
    ArtifactExists(Option<String>),
    CheckPass(Option<Name>),
    /// An inline check: a shell command.
    Check(String),
    OwnedPaths,
    Review(Option<Name>),
    Ci(Name),
    GithubChecks(Option<String>),
    PrMerged,
    /// The pull request that Harness opens with `pr` landing. Nobody asks for this one.
    PullRequest,
}

impl Gate {
    /// One that a Work or a project may ask for.
    pub fn parse_wanted(text: &str) -> Result<Self> {
        text.parse().and_then(|gate| if gate == Self::PullRequest { Err(unknown(text)) } else { Ok(gate) })
    }

    pub fn inline(command: &str) -> Result<Self> {
        format!("check:{command}").parse()
    }

    /// The part before the colon.
    pub fn kind(&self) -> &'static str {
        self.parts().0
    }

    /// Whether it is a command of the project's or the Work's.
    pub fn is_check(&self) -> bool {
        matches!(self, Self::CheckPass(Some(_)) | Self::Check(_))
    }

    /// Whether it is a command of a runner's own.
    pub fn is_ci(&self) -> bool {
        matches!(self, Self::Ci(_))
    }

    pub fn names_a_check(&self) -> bool {
        matches!(self, Self::CheckPass(Some(_)))
    }

    /// Refuses one that names a check which is not among a project's.
    pub fn require_among(&self, checks: &[String]) -> Result<()> {
        match self {
            Self::CheckPass(Some(wanted)) if !checks.iter().any(|name| wanted.matches(name)) => {
                Err(self.unknown_among(checks))
            }
            _ => Ok(()),
        }
    }

    pub fn unknown_among(&self, checks: impl IntoIterator<Item = impl fmt::Display>) -> Error {
        Code::NotFound.because(
            format!(
                "the gate {self} names none of the project's checks ({})",
                crate::text::some_of(checks, 20)
            ),
            "Define it in harness.toml, and commit that on the base.",
        )
    }

    /// Of an inline check.
    pub fn command(&self) -> Option<&str> {
        if let Self::Check(command) = self { Some(command) } else { None }
    }

    /// Whether its verdict comes from running the candidate, anywhere.
    pub fn runs_code(&self) -> bool {
        self.is_check() || self.is_ci() || self.is_githubs()
    }

    pub fn is_githubs(&self) -> bool {
        matches!(self, Self::GithubChecks(_) | Self::PrMerged | Self::PullRequest)
    }

    /// Whether it is about a candidate commit, and not only about what the author says.
    pub fn needs_commit(&self) -> bool {
        !matches!(self, Self::ArtifactExists(None) | Self::CheckPass(None) | Self::Review(_))
    }

    fn parts(&self) -> (&'static str, Option<&str>) {
        match self {
            Self::ArtifactExists(path) => ("artifact-exists", path.as_deref()),
            Self::CheckPass(name) => ("check-pass", name.as_deref()),
            Self::Check(command) => ("check", Some(command)),
            Self::OwnedPaths => ("owned-paths", None),
            Self::Review(member) => ("review", member.as_deref()),
            Self::Ci(member) => ("ci", Some(member)),
            Self::GithubChecks(name) => ("github-checks", name.as_deref()),
            Self::PrMerged => ("pr-merged", None),
            Self::PullRequest => ("pull-request", None),
        }
    }
}

impl FromStr for Gate {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        limits::sized("a gate", text.to_owned(), limits::ENTRY_BYTES)?;
        let (kind, rest) =
            text.split_once(':').map_or((text, None), |(kind, rest)| (kind, Some(rest.trim())));
        let name = |what: &str, name: &str| Name::parse(what, &name.to_lowercase());
        Ok(match (&*kind.trim().to_lowercase().replace('_', "-"), rest) {
            ("check", Some("")) => {
                return Err(Code::InvalidArgument.because("a check is empty", "Give a shell command."));
            }
            (_, Some("")) => return Err(unknown(text)),
            ("artifact-exists", path) => Self::ArtifactExists(path.map(inside_project).transpose()?),
            ("check-pass", check) => Self::CheckPass(check.map(|it| name("check name", it)).transpose()?),
            ("check", Some(command)) => Self::Check(command.to_owned()),
            ("owned-paths", None) => Self::OwnedPaths,
            ("review", member) => Self::Review(member.map(|it| name("member name", it)).transpose()?),
            ("ci", Some(member)) => Self::Ci(name("member name", member)?),
            ("github-checks", check) => Self::GithubChecks(check.map(str::to_lowercase)),
            ("pr-merged", None) => Self::PrMerged,
            ("pull-request", None) => Self::PullRequest,
            _ => return Err(unknown(text)),
        })
    }
}

fn inside_project(path: &str) -> Result<String> {
    let parts: Vec<&str> = path.split('/').filter(|part| !matches!(*part, "" | ".")).collect();
    if path.starts_with('/') || parts.is_empty() || parts.contains(&"..") {
        return Err(Code::InvalidArgument.because(
            format!("the path {:?} is not inside the project", clip(path, 200)),
            "Give a file or folder relative to the project's root.",
        ));
    }
    Ok(parts.join("/"))
}

fn unknown(text: &str) -> Error {
    Code::InvalidArgument.because(
        format!("{:?} is not a gate", clip(text, 80)),
        "Use artifact-exists[:PATH], check-pass[:NAME], owned-paths, review[:MEMBER], ci:MEMBER, \
         github-checks[:NAME] or pr-merged.",
    )
}

impl fmt::Display for Gate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.parts() {
            (kind, Some(rest)) => write!(f, "{kind}:{rest}"),
            (kind, None) => f.write_str(kind),
        }
    }
}

impl TryFrom<String> for Gate {
    type Error = Error;

    fn try_from(text: String) -> Result<Self> {
        text.parse()
    }
}

impl From<Gate> for String {
    fn from(gate: Gate) -> Self {
        gate.to_string()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn letter_case_matters_only_in_paths_and_commands() {
        let written = ["Check_Pass: Test", "REVIEW:QA", "artifact-exists:./Docs//A.md", "check:echo A:b"];
        let read = written.map(|text| Gate::parse_wanted(text).unwrap().to_string());
        assert_eq!(read, ["check-pass:test", "review:qa", "artifact-exists:Docs/A.md", "check:echo A:b"]);
    }

    #[test]
    fn a_gate_with_a_part_missing_or_to_spare_is_refused() {
        for text in ["", "ci", "review:", "check: ", "pr-merged:1", "pull-request", "artifact-exists:../x"] {
            assert!(Gate::parse_wanted(text).is_err(), "{text}");
        }
    }
}
