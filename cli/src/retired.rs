//! Words that other tools taught agents, which Harness does without. Each is answered with what to use instead.

use clap::error::{ContextKind, ErrorKind};
use harness_proto::{Code, Error};

/// The answer, if that is why the command line did not parse.
pub fn explain(usage: &clap::Error) -> Option<Error> {
    let context =
        |kind: ContextKind| usage.get(kind).map(ToString::to_string).unwrap_or_default().to_lowercase();
    let word = match usage.kind() {
        ErrorKind::InvalidSubcommand => context(ContextKind::InvalidSubcommand),
        ErrorKind::UnknownArgument => context(ContextKind::InvalidArg),
        ErrorKind::ValueValidation if context(ContextKind::InvalidArg).starts_with("--kind") => {
            format!("--kind {}", context(ContextKind::InvalidValue))
        }
        _ => return None,
    };
    let (what, instead) = match &*word {
        "mission" | "--mission-id" => (
            "Missions",
            "Use a run for an objective (`harness team-run create`), and Work dependencies for the order of its parts.",
        ),
        "wave" | "--wave" | "--wave-id" => (
            "Waves",
            "Use Work dependencies (`harness work create --depends-on W`), within a run (`harness team-run create`).",
        ),
        "--kind assignment" => (
            "assignment messages",
            "Only the board gives responsibility: use `harness work assign --work-id W --owner NAME`.",
        ),
        _ => return None,
    };
    Some(Code::Retired.because(format!("`{word}` is retired: Harness has no {what}"), instead))
}
