//! The names of people, Nodes, Teams, members, roles, providers and projects.

use std::ops::Deref;

use derive_more::Display;
use uuid::Uuid;

use crate::{Code, Error, Result, limits::NAME_CHARS, text::clip};

/// Letters and digits of any script, with `_`, `-` and `.` inside. Such a name needs no escaping in a
/// member SPEC, a path or a git ref.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Display, serde::Serialize, serde::Deserialize)]
#[serde(try_from = "String")]
#[cfg_attr(
    feature = "postgres",
    derive(postgres_types::ToSql, postgres_types::FromSql),
    postgres(transparent)
)]
pub struct Name(String);

impl Name {
    /// `what` says whose name it is, for the error.
    pub fn parse(what: &str, text: &str) -> Result<Self> {
        let fault = if text.is_empty() {
            "is empty".to_owned()
        } else if text.chars().count() > NAME_CHARS {
            format!("is longer than {NAME_CHARS} characters")
        } else if let Some(bad) = text.chars().find(|&c| !is_inner(c) && c != '-' && c != '.') {
            format!("contains {bad:?}")
        } else if !text.starts_with(is_inner) || text.ends_with('.') {
            "starts or ends with punctuation".to_owned()
        } else if text.contains("..") || text.ends_with(".lock") {
            "cannot be part of a git branch name".to_owned()
        } else if text.parse::<Uuid>().is_ok() {
            "looks like an id".to_owned()
        } else {
            return Ok(Self(text.to_owned()));
        };
        Err(Code::InvalidArgument.because(
            format!("the {what} {:?} {fault}", clip(text, 80)),
            format!("Use up to {NAME_CHARS} letters, digits, `_`, `-` and `.`, as in `api-v2`."),
        ))
    }

    /// The nearest name to some other text, such as a folder's name.
    pub fn derive(text: &str, fallback: &'static str) -> Self {
        let words: Vec<&str> = text.split(|c| !is_inner(c)).filter(|word| !word.is_empty()).collect();
        let short: String = words.join("-").chars().take(NAME_CHARS - 8).collect();
        Self::parse("name", &short).unwrap_or_else(|_| Self(fallback.to_owned()))
    }

    /// This name, or the first of `name-2`, `name-3`… that is free.
    pub fn first_free(&self, taken: impl Fn(&Self) -> bool) -> Self {
        let mut candidate = self.clone();
        let mut number = 1;
        while taken(&candidate) {
            number += 1;
            candidate = Self(format!("{self}-{number}"));
        }
        candidate
    }

    /// The form in which names are compared.
    pub fn key(&self) -> String {
        self.0.to_lowercase()
    }

    pub fn matches(&self, text: &str) -> bool {
        self.0 == text || self.key() == text.to_lowercase()
    }
}

fn is_inner(c: char) -> bool {
    unicode_ident::is_xid_continue(c)
}

impl TryFrom<String> for Name {
    type Error = Error;

    fn try_from(text: String) -> Result<Self> {
        Self::parse("name", &text)
    }
}

impl Deref for Name {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_may_be_in_any_script() {
        for name in ["api-v2", "Zoë", "開発", "हिन्दी", "v1.2", "_x"] {
            assert!(Name::parse("name", name).is_ok(), "{name}");
        }
    }

    #[test]
    fn a_name_that_would_need_escaping_is_refused() {
        for name in ["", "a b", "-rf", "a/b", "a:b", "a..b", "x.lock", "a\u{1b}b", "a\u{202e}b", "a."] {
            assert!(Name::parse("name", name).is_err(), "{name:?}");
        }
    }

    #[test]
    fn a_derived_name_is_always_valid() {
        assert_eq!(&*Name::derive("My Repo (old)", "project"), "My-Repo-old");
        assert_eq!(&*Name::derive("…", "project"), "project");
    }
}
