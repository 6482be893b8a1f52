//! What a candidate changes, in no more than a prompt can show; and which of that deserves a look.

use harness_proto::{Error, Result, v1};

use crate::{
    earlier_tests::Change,
    git::{Difference, Git, Words, pathspecs},
    pattern::Globs,
};

const MOST_FILES: usize = 50;
const DIFF_BYTES: u64 = 6 << 10;
const DIFF: Words = Words("-c core.quotePath=false diff-tree -r -M");
const MOST_NAMED: usize = 10;

const LOCK_FILES: &str =
    "*.{lock,lockb} *-lock.{json,yaml} npm-shrinkwrap.json go.sum *.lockfile packages.lock.json";
const MANIFESTS: &str = "\
    Cargo.toml package.json go.mod pyproject.toml setup.{py,cfg} {requirements,constraints}*.{txt,in} requirements/ Pipfile \
    environment.{yml,yaml} Gemfile *.gemspec composer.json pom.xml build.{gradle,gradle.kts,sbt} libs.versions.toml \
    *.{csproj,fsproj} Directory.Packages.props Package.swift Podfile mix.exs pubspec.yaml deno.{json,jsonc} vcpkg.json \
    conanfile.* flake.nix Dockerfile* .gitmodules .npmrc rust-toolchain* .tool-versions";
const CI: &str = "\
    .github/{workflows,actions}/ .{circleci,buildkite,ci,woodpecker,husky,githooks}/ Jenkinsfile* harness.toml \
    .{gitlab-ci,travis,drone,cirrus,woodpecker,pre-commit-config}.{yml,yaml} {azure,bitbucket}-pipelines.yml";
const PERMISSIONS: &str = "\
    CODEOWNERS sudoers* .htaccess *.{rego,entitlements} AndroidManifest.xml .mcp.json **/.claude/settings*.json .codex/ \
    {iam,rbac,acl,permissions}.* {iam,rbac,acl,permissions}/ *-policy.{json,yaml,yml}";

/// `reviewed` is an earlier candidate. If the whole diff is too large, the one since that may not be.
pub async fn describe(change: &Change<'_>, reviewed: Option<&str>) -> Result<v1::Changes> {
    let Change { git, from: fork, to: commit, .. } = *change;
    let mut files = git.changes(fork, commit, &[]).await?;
    let stat = git.run([&DIFF, &Words("--stat=80 --stat-count=15"), &fork, &commit]).await?;
    let mut changes = v1::Changes { stat, ..weigh(change).await? };
    if let Some(whole) = small_diff(git, fork, commit, &[]).await? {
        changes.diff = whole;
    } else if let Some(reviewed) = reviewed.filter(|_| files.len() <= MOST_FILES)
        && git.commit(reviewed).await?.is_some()
        // Only in its own files, because it may have merged in what has landed meanwhile.
        && let Some(since) = small_diff(git, reviewed, commit, &pathspecs("literal", &files)).await?
    {
        (changes.diff, changes.is_since_review) = (since, true);
    }
    files.truncate(MOST_FILES);
    Ok(v1::Changes { files, ..changes })
}

async fn weigh(change: &Change<'_>) -> Result<v1::Changes> {
    let Change { git, from, to, .. } = *change;
    let ((edited_tests, has_new_tests), differences, counts) =
        tokio::try_join!(change.tests(), git.differences(from, to), async {
            git.list([&DIFF, &Words("--numstat -z"), &from, &to], &[]).await
        },)?;
    let named = |globs: &[&str], also: fn(&Difference) -> bool| {
        let globs = Globs::new(globs.iter().flat_map(|line| line.split(' ')))?;
        let found = differences.iter().filter(|it| globs.matches(&it.path) || also(it));
        Ok::<Vec<String>, Error>(found.map(|it| it.path.clone()).take(MOST_NAMED).collect())
    };
    let mut changes = v1::Changes {
        edited_tests,
        has_new_tests,
        ci: named(&[CI], |_| false)?,
        dependencies: named(&[MANIFESTS, LOCK_FILES], |it| {
            it.after.as_ref().is_some_and(|new| new.mode == "160000")
        })?,
        permissions: named(&[PERMISSIONS], changes_mode)?,
        ..Default::default()
    };
    let lock_files = Globs::new(LOCK_FILES.split(' '))?;
    // A rename's two names follow as entries of their own, and a binary file has `-` for its numbers.
    for entry in &counts {
        let [added, removed, path] = Vec::from_iter(entry.splitn(3, '\t'))[..] else { continue };
        let [added, removed] = [added, removed].map(|lines| lines.parse::<i64>().unwrap_or(0));
        (changes.file_count, changes.added, changes.removed) =
            (changes.file_count + 1, changes.added + added, changes.removed + removed);
        changes.generated += if lock_files.matches(path) { added + removed } else { 0 };
    }
    Ok(changes)
}

/// A new script is nothing unusual, and a new link is.
fn changes_mode(Difference { before, after, .. }: &Difference) -> bool {
    after
        .as_ref()
        .is_some_and(|new| new.mode == "120000" || before.as_ref().is_some_and(|old| old.mode != new.mode))
}

async fn small_diff(git: Git<'_>, from: &str, to: &str, pathspecs: &[String]) -> Result<Option<String>> {
    let mut bytes: Vec<u8> = Vec::new();
    let is_whole =
        git.stream([&DIFF, &"--patch", &from, &to, &"--"], pathspecs, &mut bytes, DIFF_BYTES).await?;
    Ok(is_whole.then(|| String::from_utf8_lossy(&bytes).into_owned()))
}
