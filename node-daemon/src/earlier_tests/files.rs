//! Which of a project's files are its tests, their configuration and its check scripts.

use std::collections::HashSet;

use harness_proto::Result;

use super::{Change, command::Named};
use crate::pattern::Globs;

const TESTS: &str = "\
    {test,tests,spec,e2e,testdata,test-data,test_data,__tests__,__mocks__,__snapshots__,__fixtures__}/ \
    test_* test-* {test,tests}.* *{_,-,.}{test,tests}.* *.spec.* *_spec.{rb,lua,js,ts} *.{snap,golden,bats}";
/// These decide which tests run and how they are judged, so a new one is never a mere addition. Among them are files
/// that would take the place of the runner itself.
const CONFIGURATION: &str = "\
    conftest.py {pytest,.pytest}.{ini,toml} tox.ini noxfile.py .coveragerc {site,user}customize.py \
    /{pytest,_pytest,pluggy,unittest,doctest} /{pytest,_pytest,pluggy,unittest,doctest}.py \
    **/*.{dist,egg}-info/entry_points.txt \
    {jest,vitest,vite,playwright,ava,karma,eslint}.{config,conf,setup,workspace}.* setupTests.* \
    .{mocharc,nycrc,c8rc,taprc,eslintrc,eslintignore}* .npmrc .yarnrc* node_modules \
    **/.cargo/{config,config.toml} **/.config/nextest.toml \
    {ruff,.ruff,clippy,.clippy}.toml {mypy,.mypy}.ini .flake8 .pylintrc .golangci.* \
    tsconfig*.json pyrightconfig.json {rustfmt,.rustfmt}.toml .prettier{rc,ignore}* prettier.config.* biome.json*";
const WORKFLOWS: [&str; 4] = [".github/workflows/", ".github/actions/", ".circleci/", ".buildkite/"];

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Test,
    /// Or a script.
    Configuration,
    /// It may have tests or their settings inside.
    Other,
    /// The project says that it has none.
    Excepted,
}

pub struct TestFiles {
    tests: Globs,
    configuration: Globs,
    corrections: Globs,
    named: Named,
    /// The files before the change.
    tracked: HashSet<String>,
    /// Whether there was anything then to hold it to.
    pub had_any: bool,
    counts_workflows: bool,
}

impl TestFiles {
    pub async fn find(change: &Change<'_>, command: &str) -> Result<Self> {
        let tracked: HashSet<String> = change.git.files(change.from).await?.into_iter().collect();
        let mut files = Self {
            tests: Globs::new(TESTS.split(' '))?,
            configuration: Globs::new(CONFIGURATION.split(' '))?,
            corrections: Globs::new(change.patterns)?,
            named: Named::by(command, change, &tracked).await?,
            tracked,
            had_any: false,
            counts_workflows: false,
        };
        let inline = r"#\[.*test|^ *>>> |/[/!]+ ```|import\.meta\.vitest";
        files.had_any = files.named.is_defined
            || files.tracked.iter().any(|path| files.kind(path) == Kind::Test)
            || change.git.ask([&"grep", &"-qIE", &inline, &change.from, &"--", &":!*.md"]).await?.is_some();
        Ok(files)
    }

    pub fn with_workflows(mut self) -> Self {
        self.named.uses_make = true;
        Self { counts_workflows: true, ..self }
    }

    pub fn kind(&self, path: &str) -> Kind {
        let name = path.rsplit('/').next().unwrap_or(path);
        let is_makefile = matches!(name, "Makefile" | "makefile" | "GNUmakefile") || name.ends_with(".mk");
        let is_workflow = self.counts_workflows && WORKFLOWS.iter().any(|folder| path.starts_with(folder));
        let inner =
            self.named.folders.iter().filter_map(|folder| path.strip_prefix(folder)?.strip_prefix('/'));
        let is_configuration = inner.chain([path]).any(|path| self.configuration.matches(path));
        match self.corrections.says(path) {
            Some(false) => Kind::Excepted,
            _ if is_configuration || (is_makefile && self.named.uses_make) || is_workflow => {
                Kind::Configuration
            }
            Some(true) => Kind::Test,
            None if self.tests.matches(path) || self.is_named(path) => Kind::Test,
            None => Kind::Other,
        }
    }

    pub fn is_named(&self, path: &str) -> bool {
        prefixes(path).any(|part| self.named.files.contains(part))
    }

    /// Whether the check asks for this new file, or for a new folder that it is in, and so cannot run without it.
    pub fn is_asked_for(&self, path: &str) -> bool {
        let is_new =
            |part: &&str| !self.tracked.iter().any(|old| prefixes(old).any(|theirs| theirs == *part));
        let stem = path.rsplit('/').next().and_then(|name| name.split('.').next()).unwrap_or_default();
        let is_stem =
            |word: &String| word.split(['.', ':', '=']).any(|part| part == stem) && !word.contains('/');
        prefixes(path).filter(|part| self.named.words.contains(*part)).any(|part| is_new(&part))
            || (!matches!(stem, "test" | "tests") && self.named.words.iter().any(is_stem))
    }
}

/// `a`, `a/b` and `a/b/c`.
fn prefixes(path: &str) -> impl Iterator<Item = &str> {
    path.match_indices('/').map(|(end, _)| &path[..end]).chain([path])
}
