//! A member SPEC: `name:role:provider[:model][@path1,path2]`.

use clap::{Args, value_parser};
use harness_proto::{
    Code, Error, Name, Result, limits,
    text::clip,
    v1::{self, MemberSpec},
};

/// What a command adds to each of its SPECs.
#[derive(Args, Clone, Default)]
pub struct Staffing {
    /// Make a pool of N of each member, or of the default one: dev-1, dev-2 and so on.
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..=limits::TEAM_MEMBERS as i64))]
    pub agents: Option<u32>,
    /// What to carry on with at a quota or an outage. Repeat it for the next.
    #[arg(long, value_name = "PROVIDER[:MODEL]")]
    pub fallback: Vec<String>,
}

impl Staffing {
    pub fn is_given(&self) -> bool {
        self.agents.is_some() || !self.fallback.is_empty()
    }

    pub fn member(&self, spec: MemberSpec) -> MemberSpec {
        MemberSpec { pool_size: self.agents.unwrap_or_default(), ..self.host(spec) }
    }

    /// There is only ever one.
    pub fn host(&self, spec: MemberSpec) -> MemberSpec {
        MemberSpec { fallbacks: self.fallback.clone(), ..spec }
    }
}

/// The member that a Team gets if none is named: on its Host's provider, or else on the first that its Node offers.
pub fn default(host: Option<&MemberSpec>, node: Option<&v1::Node>) -> Result<MemberSpec> {
    let offered = node.and_then(|node| node.providers.first()).map(|provider| &provider.name);
    let provider = host.map(|host| &host.provider).or(offered).cloned().ok_or_else(|| {
        Code::NotFound.because(
            "there is no provider to run an agent with",
            "Install Claude Code, Codex, Kimi, Gemini CLI or OpenCode, or add one with `harness provider add`; then name it with --member.",
        )
    })?;
    Ok(MemberSpec { name: "dev".into(), role: "developer".into(), provider, ..MemberSpec::default() })
}

pub fn parse_all(specs: &[String]) -> Result<Vec<MemberSpec>> {
    specs.iter().map(|spec| parse(spec)).collect()
}

/// The model may contain `:` and `/`. Paths start at the first `@`.
pub fn parse(spec: &str) -> Result<MemberSpec> {
    let malformed = |fault: &str| -> Error {
        Code::InvalidArgument.because(
            format!("the member SPEC {:?} {fault}", clip(spec, 200)),
            "Write name:role:provider[:model][@path1,path2], as in dev:backend:claude@src/api.",
        )
    };
    let (head, paths) = spec.split_once('@').map_or((spec, None), |(head, paths)| (head, Some(paths)));
    let mut parts = head.splitn(4, ':').map(str::trim);
    let mut name = |what: &str| match parts.next() {
        None | Some("") => Err(malformed(&format!("has no {what}"))),
        Some(text) => {
            Name::parse(what, text).map(|name| name.to_string()).map_err(|e| e.within(clip(spec, 200)))
        }
    };
    let (name, role, provider) = (name("name")?, name("role")?, name("provider")?);
    let model = parts.next().map(str::to_owned);
    let owned_paths: Vec<String> =
        paths.iter().flat_map(|paths| paths.split(',')).map(|p| p.trim().to_owned()).collect();
    if model.as_deref() == Some("") {
        return Err(malformed("has an empty model"));
    }
    if owned_paths.iter().any(String::is_empty) {
        return Err(malformed("has an empty path"));
    }
    Ok(MemberSpec { name, role, provider, model, owned_paths, ..MemberSpec::default() })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn a_model_may_hold_colons_and_a_path_an_at_sign() {
        let spec = parse("dev:backend:claude:ollama/qwen:7b@src/api,packages/@acme/ui").unwrap();
        assert_eq!(spec.model.as_deref(), Some("ollama/qwen:7b"));
        assert_eq!(spec.owned_paths, ["src/api", "packages/@acme/ui"]);
    }

    #[test]
    fn a_malformed_spec_says_what_it_lacks() {
        let cases =
            [("", "no name"), ("dev", "no role"), ("dev::claude", "no role"), ("dev:x@src", "no provider")];
        for (spec, fault) in cases.into_iter().chain([("a:b:c:", "empty model"), ("a:b:c@x,", "empty path")])
        {
            assert!(parse(spec).unwrap_err().message.ends_with(fault), "{spec}");
        }
    }

    proptest! {
        #[test]
        fn any_text_is_refused_with_advice_or_is_a_spec_that_reads_back_the_same(
            text in r"(?s)([a-zé]{1,3}:){0,3}([a-zé:@, ]|.){0,12}",
        ) {
            match parse(&text) {
                Err(error) => prop_assert!(error.code != Code::Internal && !error.next_step.is_empty()),
                Ok(spec) => {
                    let mut written = [&*spec.name, &spec.role, &spec.provider].join(":");
                    written.extend(spec.model.iter().map(|model| format!(":{model}")));
                    written.extend((!spec.owned_paths.is_empty()).then(|| format!("@{}", spec.owned_paths.join(","))));
                    prop_assert_eq!(parse(&written).ok(), Some(spec));
                }
            }
        }
    }
}
