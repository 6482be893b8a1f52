//! The `owned-paths` gate: which changes are a Work's own, and which of those are outside its paths.

use harness_tests::{Puppet, Shell, Space, text};

use crate::gates::verdicts;

/// A Team in which `dev` owns `src/api` and `mes données`. Nothing is returned, so that each verdict stays to be read.
fn confined_team() -> (Space, Puppet, Shell) {
    let space = Space::up_with(&[("HARNESS_RETURNS", "0")]);
    let (dev, repository) = (Puppet::on(&space, "dev"), space.project("app"));
    repository.commit_after(
        "mkdir -p src/api src/api2 'mes données' docs
         for file in src/api/a src/api2/b 'mes données/c' 'docs/café au lait.md'; do echo $file > \"$file\"; done",
    );
    space.open_run(&format!("--project app --member '{}@src/api,mes données'", dev.spec()));
    (space, dev, repository)
}

#[test]
fn every_kind_of_change_outside_the_paths_is_caught_by_name() {
    let (space, dev, _) = confined_team();
    let cases = [
        ("echo x > src/api/new && git mv src/api/a 'mes données/é é' && touch Cargo.lock docs/yarn.lock", ""),
        ("git mv src/api/a docs/a", "docs/a"),
        ("git mv src/api2/b src/api/b", "src/api2/b"),
        ("git rm -q docs/caf*", "docs/café au lait.md"),
        ("chmod +x README", "README"),
        ("touch 'mes données 2' src/API", "mes données 2, src/API"),
    ];
    for (change, strays) in cases {
        let id = space.ok("work create --title Try --owner dev")["id"].clone();
        dev.next_turn().submit(change);
        let gate = space.ok(&format!("work show {id} --wait"))["gates"][0].clone();
        assert_eq!(gate["status"], if strays.is_empty() { "passed" } else { "failed" }, "{gate}");
        assert!(
            strays.is_empty() || text(&gate["detail"]).contains(&format!("changes {strays}, outside")),
            "{gate}"
        );
        space.ok(&format!("work cancel {id}"));
    }
}

#[test]
fn what_was_merged_in_is_not_the_members_own_until_it_alters_that() {
    let (space, dev, repository) = confined_team();
    let writer = Puppet::on(&space, "writer");
    space.ok(&format!("team add-member {}@docs", writer.spec()));
    space.ok("work create --title Api --owner dev");
    let turn = dev.next_turn();
    turn.commit_after("touch src/api/first");
    space.ok("work create --title Docs --owner writer");
    writer.next_turn().submit("git mv docs/caf* docs/tea.md");
    let landed = space.ok("work accept W2")["landed_revision"].clone();
    repository.commit_after("echo more >> README");

    turn.submit(&format!(
        "git merge -q --no-edit {landed} && git merge -q --no-edit main && touch src/api/second"
    ));
    assert_eq!(verdicts(&space.ok("work show W1 --wait")), ["owned-paths passed"]);
    assert!(!space.read("work diff W1 --stat").contains("tea.md"));

    space.ok("work request-changes W1 --reason More");
    dev.next_turn().submit("echo mine >> README && git mv docs/tea.md src/api");
    let work = space.ok("work show W1 --wait");
    assert!(text(&work["gates"][0]["detail"]).contains("changes README, docs/tea.md, outside"), "{work}");
}

#[test]
fn a_works_own_paths_replace_its_owners() {
    let (space, dev, _) = confined_team();
    space.ok("work create --title One --owner dev --path docs");
    dev.next_turn().submit("touch docs/new src/api/new");
    assert!(
        text(&space.ok("work show W1 --wait")["gates"][0]["detail"])
            .contains("changes src/api/new, outside docs")
    );
}

#[test]
fn work_that_needs_a_file_outside_its_paths_goes_to_the_host_with_the_command_that_allows_it() {
    let space = Space::up();
    let dev = Puppet::on(&space, "dev");
    space.project("app");
    space.open_run(&format!("--project app --member {}@src", dev.spec()));
    space.ok("work create --title One --owner dev");
    dev.next_turn().done("mkdir src tests && touch src/a 'tests/a b'");
    dev.next_turn().was_told(&["submit again and say why"]).say("RESULT: done\nIt needs its test.");

    space.wait_for_alert("gate_trouble for admin");
    let alert = space.read("inbox");
    let cure = alert.split("`harness ").find(|command| command.starts_with("work update")).expect(&alert);
    space.ok(cure.split('`').next().unwrap());
    space.ok("work show W1 --wait");
    assert_eq!((&space.ok("work accept W1")["status"], dev.turns()), (&"done".into(), 2));
}
