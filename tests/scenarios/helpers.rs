//! One backlog, one budget and one branch, on two machines.

use harness_tests::{Machine, Process, Proxy, Puppet, Shell, Space, each, text, wait_until};

use crate::{
    outcomes::exits,
    pools::{metered, offer_metered, turns},
};

const NIGHT: &str = "run --plan backlog.md --agents 4 --also-on box --budget-usd 40 --unattended";
const ITEMS: usize = 40;

/// The helper's clone is older than the project's checks.
struct Two {
    daemon: Process,
    line: Proxy,
    far: Machine,
    repository: Shell,
    space: Space,
}

impl Two {
    fn new() -> Self {
        let (space, repository) =
            metered(&[("HARNESS_HEARTBEAT_MS", "1000"), ("HARNESS_ABSENCE_SECONDS", "3")]);
        let line = Proxy::to(&space.address);
        let far = space.node("box", &line.address);
        far.install("tee");
        offer_metered(&far, "first");
        far.clone_of(&repository).sh("git reset -q --hard HEAD~ && git remote remove origin && git reflog expire --expire=now --all && git gc -q --prune=now");
        // Each item but the first eight needs the file of an earlier one.
        let item = |number: usize| match number {
            ..=8 => format!("- [ ] item{number}\n"),
            _ => format!("- [ ] item{number}\n  Depends on: item{}\n", (number - 7) / 2),
        };
        repository.write("backlog.md", String::from_iter((1..=ITEMS).map(item)) + "- [x] ticked\n");
        Self { daemon: far.start_daemon(), line, far, repository, space }
    }

    fn until_done(&self, count: usize) {
        for step in (0..=count).step_by(10) {
            self.repository
                .until("team-run status", |run| run["works"]["done"].as_u64() >= Some(step as u64));
        }
    }

    /// Begins the night, and returns halfway, with a turn of the helper's held up.
    fn halfway(&self) -> Process {
        let night = self.space.spawn_in(&self.repository, NIGHT);
        self.until_done(ITEMS / 4);
        self.space.sh("touch ~/hold");
        self.far.sh("touch ~/hold");
        let before = turns(&self.far, 0).len();
        wait_until("another turn on the helper", || turns(&self.far, 0).len() > before);
        self.space.sh("rm ~/hold");
        night
    }

    /// Returns what the run has cost.
    #[track_caller]
    fn assert_each_landed_once(&self) -> f64 {
        let run = self.repository.ok("team-run status");
        let branch = text(&run["integration"]["branch"]);
        let mut landed: Vec<String> = self
            .repository
            .sh(&format!("git log --format=%s --grep=^Harness-Work: {branch}"))
            .lines()
            .map(str::to_owned)
            .collect();
        let mut expected: Vec<String> =
            (1..=ITEMS).map(|number| format!("Land W{number}: item{number}")).collect();
        landed.sort();
        expected.sort();
        assert_eq!(landed, expected);
        assert_eq!(
            self.repository.sh(&format!("git grep -h '' {branch} -- '*.txt'")),
            ["fine"; ITEMS].join("\n")
        );
        run["usage"]["cost_usd"].as_f64().unwrap()
    }
}

#[test]
fn two_nodes_land_a_backlog_on_one_branch_and_the_same_command_then_finds_nothing_to_do() {
    let two = Two::new();
    let mut night = two.space.spawn_in(&two.repository, NIGHT);
    two.until_done(ITEMS);
    assert_eq!(night.exit_status(), Some(0), "{}", night.log());
    assert_eq!(two.assert_each_landed_once(), 4.0);

    let again = exits(&two.repository, NIGHT, 0);
    assert!(
        again.stderr.contains("0 new, 40 skipped as done") && again.stderr.contains("nothing to do"),
        "{again:#?}"
    );
    let [here, there] = [&*two.space, &two.far].map(|machine| turns(machine, 0).len());
    assert!(here >= 4 && there >= 4 && here + there == ITEMS, "{here} and {there}");
    assert_eq!(each(&two.space.ok("team list")["teams"], "name"), ["app"]);
    assert_eq!(each(&two.repository.ok("team-run list")["runs"], "status"), ["completed"]);

    two.repository.ok("take");
    two.repository.ok("gc");
    assert_eq!(two.far.within("app").sh("git branch --list 'harness/app/W*'"), "");
}

#[test]
fn the_work_of_a_node_that_is_killed_is_done_by_the_others() {
    let mut two = Two::new();
    let mut night = two.halfway();
    two.daemon.sigkill();
    two.far.sh("rm ~/hold");
    two.until_done(ITEMS);
    assert_eq!(night.exit_status(), Some(0), "{}", night.log());
    assert!(two.assert_each_landed_once() <= 40.0 && night.log().contains("work_taken_back"));
}

#[test]
fn a_node_that_is_cut_off_keeps_its_late_result_and_takes_work_again_when_it_is_back() {
    let two = Two::new();
    two.space.sh("touch ~/hold.item40");
    two.far.sh("touch ~/hold.item40");
    let mut night = two.halfway();
    two.line.partition();
    two.repository.wait_for_events("work_taken_back", 1);
    two.far.sh("rm ~/hold");
    let late = turns(&two.far, 0).pop().unwrap();
    let committed = || two.far.sh(&format!("ls harness/node/workspaces/*/*/worktree/{late}.txt || true"));
    wait_until("the helper's agent to finish", || !committed().is_empty());
    two.line.heal();

    let is_late = |event: &serde_json::Value| text(&event["detail"]).contains("came too late");
    let event = harness_tests::wait_for("the late result", || {
        two.repository.events("work_files_saved").into_iter().find(is_late)
    });
    let kept = text(&event["detail"]).rsplit(' ').next().unwrap();
    assert!(two.far.within("app").sh(&format!("git show --name-only --format= {kept}")).ends_with(".txt"));
    two.repository.ok("work create --title extra --owner dev-box-1");
    wait_until("the helper to have Work again", || turns(&two.far, 0).contains(&"extra".to_owned()));
    two.repository.ok("work cancel W41");
    two.space.sh("rm ~/hold.item40");
    two.far.sh("rm ~/hold.item40");
    two.until_done(ITEMS);
    assert_eq!(night.exit_status(), Some(0), "{}", night.log());
    assert!(two.assert_each_landed_once() <= 40.0);
}

#[test]
fn the_budget_holds_across_machines_while_one_is_cut_off() {
    let two = Two::new();
    two.repository.write("backlog.md", "- runaway1\n- runaway2\n");
    [&*two.space, &two.far].iter().for_each(|machine| drop(machine.sh("touch ~/hold")));
    let mut night = two.space.spawn_in(
        &two.repository,
        "run --plan backlog.md --agents 1 --also-on box --budget-usd 3 --unattended",
    );
    wait_until("a turn on each", || turns(&two.space, 0).len() + turns(&two.far, 0).len() == 2);
    two.line.partition();
    [&*two.space, &two.far].iter().for_each(|machine| drop(machine.sh("rm ~/hold")));

    assert_eq!(night.exit_status(), Some(5), "{}", night.log());
    let [here, there] = [&*two.space, &two.far].map(|machine| machine.sh("cat ~/steps").lines().count());
    // Each turn may go on until its next report.
    assert!(there <= 3 && here + there <= 30 + 3, "{here} and {there}");
    assert_eq!(turns(&two.space, 0), ["runaway1"]);

    // The lost turn's share was of that run's budget, and holds up no later one.
    ["work cancel W1", "work cancel W2", "team-run cancel"]
        .iter()
        .for_each(|line| drop(two.repository.ok(line)));
    two.repository.write("backlog.md", "- small\n");
    exits(&two.repository, "run --plan backlog.md --also-on box --budget-usd 0.15 --unattended", 0);
}

#[test]
fn a_helper_needs_its_operator_and_its_work_is_judged_at_home_and_goes_back_to_its_author() {
    let space = Space::up();
    let (far, repository) = (space.node("box", &space.address), space.project("app"));
    let (near, away) = (Puppet::on(&space, "dev"), Puppet::on(&far, "dev"));
    let _daemon = far.start_daemon();
    far.sh(&format!("git clone -q --no-local {}", repository.directory.display()));
    repository.write("harness.toml", "instructions = 'Be brief.'\n[checks.test]\nrun = '! test -e bad'");
    repository.commit_after("touch newer");
    space.open_run(&format!("--project app --member {} --agents 1", near.spec()));
    space.refused("team also-on box", "NOT_FOUND");
    far.ok("project add app");
    let ann = space.teammate("ann");
    space.ok("team add-owner ann");
    assert!(
        text(&ann.refused("team also-on box", "NOT_AUTHORIZED")["message"]).contains("operator of Node box")
    );
    assert_eq!(space.ok("team also-on box")["also_on"][0], "box");
    space.refused("team show alpha-on-box", "INVALID_ARGUMENT");

    space.ok("work create --title One --owner dev-box-1");
    let first = away.next_turn();
    first.was_told(&["> Be brief.", "! test -e bad"]).act("start");
    first.sh("test -e newer; touch bad");
    assert_eq!(first.run("--json work check").json()["gates"][0]["status"], "failed");
    first.commit("good");
    assert!(space.read("work diff W1").contains("+++ b/good"));
    first.say("RESULT: done");
    away.next_turn().was_told(&["# Your Work: W1", "test"]).done("rm bad");
    space.until_reviewable("W1");
    assert!(space.read("team-run logs --member dev-box-1").contains("RESULT: done"));
    assert_eq!(space.ok("work accept W1")["status"], "done");

    // A draining Node finishes its turn, and what it leaves goes along with the Work.
    space.ok("work create --title Two --owner dev-box-1");
    let second = away.next_turn();
    second.act("start");
    second.commit("begun");
    second.sh("test -e good; touch unsaved");
    space.ok("work create --title Three --owner dev-1");
    let busy = near.next_turn();
    space.ok("node drain box");
    second.end();
    space.wait_for_events("work_taken_back", 1);
    busy.refused("work claim W2 --expected-version 3", "NOT_READY");
    busy.done("touch three");
    near.next_turn().was_told(&["box takes no more Work"]).done("test -e begun -a -e unsaved");
    space.until_reviewable("W2");

    let operator = space.person("bob");
    operator.refused("team also-on box --undo --team alpha", "NOT_AUTHORIZED");
    space.ok("node add-operator box bob");
    operator.ok("team also-on box --undo --team alpha");
    assert_eq!(each(&space.ok("team show")["members"], "name"), ["admin", "dev-1", "ann"]);
    wait_until("its worktrees to go", || far.worktrees().iter().all(|path| !path.contains("dev-box-1")));
}
