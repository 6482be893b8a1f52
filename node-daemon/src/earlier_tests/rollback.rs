//! The commit that has a change's code, and the tests from before it.

use std::{collections::HashMap, fmt};

use harness_proto::Result;

use super::{
    Change,
    files::{Kind, TestFiles},
    inline, manifest, suspicion,
};
use crate::git::{Blob, Difference};

/// A larger file is no source code, and is not looked into.
const MOST_BYTES: u64 = 2 << 20;

#[derive(Default)]
pub struct Rollback {
    pub files: Vec<Restored>,
    /// The rest of the change.
    pub sources: Vec<Source>,
}

pub struct Restored {
    pub path: String,
    /// `None` for one that is taken out.
    to: Option<Blob>,
    pub is_deleted: bool,
    /// It is gone from here, to where it is still a test.
    pub has_moved: bool,
    /// The change adds tests there, and does nothing else.
    pub only_adds: bool,
}

/// A file that is no test, with the earlier form of any tests in it.
pub struct Source {
    pub path: String,
    /// Empty if it is deleted.
    pub mode: String,
    pub before: String,
    pub after: String,
}

impl Restored {
    pub fn is_new(&self) -> bool {
        self.to.is_none()
    }
}

impl fmt::Display for Restored {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let how = match self {
            _ if self.is_new() => "new",
            _ if self.is_deleted => "deleted",
            _ => "edited",
        };
        write!(f, "{} is {how}", self.path)
    }
}

impl Rollback {
    pub async fn of(change: &Change<'_>, files: &TestFiles) -> Result<Self> {
        let differences = change.git.differences(change.from, change.to).await?;
        let blobs =
            differences.iter().flat_map(|it| it.before.iter().chain(&it.after)).map(|blob| blob.id.clone());
        let contents = change.git.contents(blobs.collect(), MOST_BYTES).await?;
        let text = |blob: Option<&Blob>| {
            blob.and_then(|blob| std::str::from_utf8(contents.get(&blob.id)?).ok()).unwrap_or_default()
        };
        let renamed: HashMap<String, Blob> = change.git.renames(change.from, change.to).await?;
        let added = differences.iter().filter(|it| it.before.is_none()).map(|it| &*it.path);
        let added: Vec<&str> = added.filter(|path| files.kind(path) == Kind::Other).collect();

        let mut rollback = Self::default();
        for Difference { path, before, after } in &differences {
            let (old, new) = (text(before.as_ref().or(renamed.get(path))), text(after.as_ref()));
            let kind = match files.kind(path) {
                Kind::Other if is_test_module(change, path, before.is_some()).await? => Kind::Test,
                kind => kind,
            };
            let rewritten = match (kind, before, after) {
                (Kind::Excepted, ..) => continue,
                (Kind::Test, None, _) if files.is_asked_for(path) => continue,
                (Kind::Configuration, Some(_), Some(_)) => {
                    manifest::makefile_with_new_sources(path, old, new, &added)
                }
                (Kind::Other, _, Some(_)) => manifest::with_earlier_settings(path, old, new)
                    .or_else(|| inline::with_earlier_tests(path, old, new)),
                _ => None,
            };
            if kind == Kind::Other {
                rollback.sources.push(Source {
                    path: path.clone(),
                    mode: after.as_ref().map(|blob| blob.mode.clone()).unwrap_or_default(),
                    before: old.to_owned(),
                    after: rewritten.as_deref().unwrap_or(new).to_owned(),
                });
            }
            let to = match (&rewritten, after) {
                (Some(text), Some(after)) if text != new => {
                    Some(Blob { id: change.git.store(text).await?, ..after.clone() })
                }
                (None, _) if kind != Kind::Other => before.clone(),
                _ => continue,
            };
            let is_of_tests = kind == Kind::Test
                || (kind == Kind::Other && manifest::with_earlier_settings(path, old, new).is_none());
            let was = rewritten.as_deref().unwrap_or(text(before.as_ref()));
            let is_legible = before.is_none() || !old.is_empty();
            let only_adds = is_of_tests && after.is_some() && is_legible && suspicion::only_adds(was, new);
            let has_moved =
                renamed.iter().any(|(to, was)| Some(was) == before.as_ref() && files.kind(to) == Kind::Test);
            let is_deleted = after.is_none();
            rollback.files.push(Restored { path: path.clone(), to, is_deleted, has_moved, only_adds });
        }
        Ok(rollback)
    }

    /// `more` are other files to replace.
    pub async fn commit(&self, change: &Change<'_>, more: Vec<(String, Option<Blob>)>) -> Result<String> {
        let own = self.files.iter().map(|file| (file.path.clone(), file.to.clone()));
        change.git.amend(change.to, own.chain(more).collect(), "Put back the earlier tests").await
    }
}

/// Whether it is a Rust module that its parent declares only for tests.
async fn is_test_module(change: &Change<'_>, path: &str, existed: bool) -> Result<bool> {
    let Some(module) = path.strip_suffix("/mod.rs").or(path.strip_suffix(".rs")) else { return Ok(false) };
    let Some((folder, name)) = module.rsplit_once('/') else { return Ok(false) };
    let parents = [".rs", "/mod.rs", "/lib.rs", "/main.rs"]
        .map(|ending| format!("{}:{folder}{ending}", if existed { change.from } else { change.to }));
    let contents = change.git.contents(parents.into(), MOST_BYTES).await?;
    Ok(contents.values().any(|parent| inline::declares_test_module(&String::from_utf8_lossy(parent), name)))
}
