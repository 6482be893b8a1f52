//! What works in the user's checkout works in a worktree, or is named before a model is paid.

use harness_tests::{Machine, Puppet, Shell, Space, each, text};
use serde_json::Value;

use crate::{gates::SETTINGS, launch::SUBMITS, outcomes::exits};

/// A Team of one, on a repository that `prepare` has changed and committed.
fn team_after(tools: &[&str], prepare: &str) -> (Space, Puppet, Shell) {
    let space = Space::up();
    tools.iter().for_each(|tool| space.install(tool));
    let (dev, repository) = (Puppet::on(&space, "dev"), space.project("app"));
    repository.sh("git config user.name admin && git config user.email admin@harness.invalid");
    repository.write("harness.toml", SETTINGS);
    repository.commit_after(prepare);
    space.open_run(&format!("--project app --member {}", dev.spec()));
    (space, dev, repository)
}

/// Has `dev` do each script as a Work of its own, all from the same commit, and lands them.
#[track_caller]
fn land(space: &Space, dev: &Puppet, scripts: &[&str]) {
    for script in scripts {
        space.ok("work create --title Task --owner dev");
        dev.next_turn().done(script);
    }
    for work in (1..=scripts.len()).map(|number| format!("W{number}")) {
        space.until_reviewable(&work);
        space.ok(&format!("work accept {work}"));
        space.until_work(&work, "done");
    }
    assert_eq!(dev.turns(), scripts.len());
}

fn changed(repository: &Shell) -> String {
    repository.sh("git diff --name-only main harness/alpha/integration")
}

#[test]
fn a_file_that_was_committed_with_crlf_before_it_was_declared_text_is_left_alone() {
    let (space, dev, repository) = team_after(&[], r"printf 'echo\r\n' > 'my build.bat'");
    repository.sh(
        "echo '*.bat text eol=crlf' > .gitattributes && git add .gitattributes && git commit -qm Declare",
    );
    space.ok("team sync");
    land(&space, &dev, &["test -z \"$(git status --porcelain)\" && touch one"]);
    assert_eq!(changed(&repository), "one");
}

#[test]
fn hooks_in_an_untracked_folder_run_and_are_not_committed() {
    let husky = r"mkdir -p .husky/_ && echo '*' > .husky/_/.gitignore && printf '#!/bin/sh\n! git grep -q --cached TODO' > .husky/_/pre-commit
                  chmod +x .husky/_/pre-commit && git config core.hooksPath .husky/_";
    let (space, dev, repository) = team_after(&[], husky);
    land(
        &space,
        &dev,
        &["echo TODO > one && git add one && if git commit -qm One; then exit 1; fi; echo done > one"],
    );
    assert_eq!(changed(&repository), "one");
}

#[test]
fn a_landing_merges_by_its_own_attributes_whatever_the_user_has_checked_out() {
    let (space, dev, repository) =
        team_after(&[], "git branch old && echo 'NEWS merge=union' > .gitattributes && echo news > NEWS");
    repository.sh("git checkout -q old");
    land(&space, &dev, &["echo one >> NEWS", "echo two >> NEWS"]);
    assert_eq!(repository.sh("git show harness/alpha/integration:NEWS"), "news\none\ntwo");
}

#[test]
fn an_unlocked_git_crypt_is_unlocked_in_a_worktree() {
    let prepare = "git-crypt init && echo '*.key filter=git-crypt diff=git-crypt' > .gitattributes && echo plain > a.key";
    let (space, dev, repository) = team_after(&["git-crypt"], prepare);
    land(&space, &dev, &["grep -q plain a.key && echo more > b.key"]);
    assert_eq!(
        repository.sh("git cat-file blob harness/alpha/integration:b.key | head -c 9 | tr -d '\\0'"),
        "GITCRYPT"
    );

    space.sh("rm bin/git-crypt");
    assert!(repository.run("doctor").stdout.contains("git's filter git-crypt needs git-crypt"));
}

#[test]
fn a_user_who_signs_gets_signed_landings_and_a_key_that_fails_is_named_first() {
    let prepare = r#"ssh-keygen -qt ed25519 -N '' -f ../key && echo "admin@harness.invalid $(cat ../key.pub)" > ../signers
        git config gpg.format ssh && git config user.signingKey "$PWD/../key" && git config gpg.ssh.allowedSignersFile "$PWD/../signers"
        git config commit.gpgsign true"#;
    let (space, dev, repository) = team_after(&["ssh-keygen"], prepare);
    land(&space, &dev, &["touch one", "touch two"]);
    assert_eq!(repository.sh("git log --first-parent --format=%G? main..harness/alpha/integration"), "G\nG");

    space.sh("rm key key.pub");
    assert!(repository.run("doctor").stdout.contains("the daemon cannot sign"));
}

#[test]
fn a_sparse_checkout_autocrlf_and_an_ignored_mode_change_nothing_that_lands() {
    let (space, dev, repository) =
        team_after(&[], "mkdir far near && echo far > far/file && echo near > near/file");
    repository.sh(
        "git sparse-checkout set near && git config core.autocrlf true && git config core.fileMode false",
    );
    land(
        &space,
        &dev,
        &["test -f far/file && test -z \"$(git status --porcelain)\" && echo more >> near/file"],
    );
    assert_eq!(changed(&repository), "near/file");
}

#[test]
fn a_part_of_a_monorepo_with_its_own_settings_is_where_the_agent_and_the_checks_run() {
    let space = Space::up();
    let dev = Puppet::scripted(&space, "dev", "echo good > made; echo 'RESULT: done'");
    let (repository, api) = (space.repository("mono"), space.within("mono/svc/api"));
    repository.commit_after("mkdir -p svc/api && echo 'module api' > svc/api/go.mod");
    api.ok("init --check 'test -f go.mod && grep good made'");
    repository.commit_after("test ! -e harness.toml");

    let run = api.ok(&format!("run 'Make it' --member {dev}@made"));
    assert_eq!((text(&run["status"]), text(&run["team"])), ("completed", "api"));
    assert_eq!(repository.sh("git diff --name-only main harness/api/integration"), "svc/api/made");
    assert!(api.read("doctor").contains("svc/api, from main"));
}

#[test]
fn a_new_run_builds_on_the_branch_that_is_checked_out() {
    let space = Space::up();
    let (dev, repository) = (Puppet::scripted(&space, "dev", SUBMITS), space.repository("app"));
    repository.commit_after("git checkout -qb feature && touch unfinished");
    repository.ok(&format!("run One --member {dev} --check true"));

    let files = || repository.sh("git ls-tree --name-only harness/app/integration");
    repository.sh("git checkout -q main");
    let said = exits(&repository, "run Two --check true", 0);
    assert!(said.stderr.contains("now starts from main") && files() == "README\nresult", "{said:#?}");

    // A base that has been deleted stops nothing, and one that was chosen stays.
    repository.sh("git branch -qm main trunk");
    repository.ok("run Three --check true");
    repository.ok("project add . --base trunk");
    repository.sh("git checkout -q feature");
    repository.ok("run Four --check true");
    assert_eq!(files(), "README\nresult");
}

#[test]
fn init_writes_no_set_up_that_a_given_check_cannot_run() {
    let machine = Machine::default();
    let repository = machine.repository("app");
    repository.sh("touch pyproject.toml uv.lock");
    assert!(exits(&repository, "init --check true", 0).stderr.contains("uv is not on your PATH"));
    assert!(!repository.sh("cat harness.toml").contains("uv sync"));
    assert!(exits(&repository, "init --force", 0).stderr.contains("the set-up needs uv"));
}

#[test]
fn a_plan_that_cannot_work_is_refused_before_a_turn() {
    let space = Space::up();
    let (dev, repository) = (Puppet::on(&space, "dev"), space.repository("app"));
    repository.write("settings.toml", SETTINGS);
    repository.commit_after("ln -s settings.toml harness.toml");
    let plan = |line: &str| {
        repository.write("../plan.toml", format!("[[work]]\rkey = 'a'\rtitle = 'One'\r{line}\r"))
    };
    let cause = |refusal: Value| text(&refusal["message"]).to_owned();

    plan("gates = ['check-pass:nosuch']");
    let run = format!("run Go --plan ../plan.toml --member {}", dev.spec());
    assert!(cause(repository.refused(&run, "NOT_FOUND")).ends_with("checks (test)"));
    space.open_run(&format!("--project app --member {}", dev.spec()));
    for line in [&run, "work import ../plan.toml", "work create --title One --gate check-pass:nosuch"] {
        repository.refused(line, "NOT_FOUND");
    }
    plan(r"paths = ['src\api']");
    assert!(cause(repository.refused("work import ../plan.toml", "INVALID_ARGUMENT")).contains("backslash"));
    assert_eq!(dev.turns(), 0);

    plan("gates = ['check-pass:TEST']");
    repository.ok("work import ../plan.toml");
    assert_eq!(each(&space.ok("work list")["works"], "title"), ["One"]);
}
