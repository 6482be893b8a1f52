//! CI runners: evaluations, Work and leases.

use std::collections::BTreeSet;

use harness_proto::{Code, call, login::Login, v1};
use harness_tests::{
    DEADLINE, Machine, Puppet, Shell, Space, block_on, each, is_alive, signal, text, wait_for, wait_until,
};
use nix::sys::signal::Signal;
use serde_json::{Value, json};
use tonic::Request;

use crate::gates::verdicts;

/// Says that it has begun, and then waits to be let go.
const HELD: &str = r#"runner --once --writable ../user -- sh -c 'echo $$ > "$HOME/$HARNESS_WORK_ID"; until [ -e "$HOME/go" ]; do sleep 0.1; done'"#;

/// A Team with the ci member `ci`, and another machine that has only its ticket and a clone.
fn team_with_ci(settings: &[(&str, &str)]) -> (Space, Machine, Shell) {
    let (space, far) = (Space::up_with(settings), Machine::default());
    let repository = space.project("app");
    space.open_run("--project app");
    far.sh(&format!("git clone -q --no-local {} clone", repository.directory.display()));
    let clone = far.within("clone").with("HARNESS_TICKET", space.read("ticket create --name ci --ci").trim());
    (space, far, clone)
}

/// Has the administrator submit a new commit for `ci` to evaluate.
fn submit(space: &Space) -> Value {
    let work = space.ok("work create --title Change --owner admin --gate ci:ci");
    let (handle, repository) = (text(&work["handle"]), space.within("app"));
    let commit = repository.commit_after(&format!("git checkout -q --detach main; touch {handle}"));
    space.ok(&format!("work start {handle}"));
    space.ok(&format!("work submit {handle} --result-summary Done --candidate-revision {commit}"));
    space.ok(&format!("work show {handle} --wait"))
}

/// The process of the command that [`HELD`] runs on `work`.
fn begun(far: &Machine, work: &Value) -> i32 {
    let note = far.directory.join("user").join(text(&work["id"]));
    let pid = wait_for("the command to begin", || std::fs::read_to_string(&note).ok()?.trim().parse().ok());
    std::fs::remove_file(note).unwrap();
    pid
}

#[test]
fn a_runner_whose_clone_lacks_the_candidate_evaluates_it_and_its_verdict_decides() {
    let (space, far, clone) = team_with_ci(&[]);
    let check = r#"runner --once -- sh -c 'echo "ticket=$HARNESS_TICKET"; grep good a.txt'"#;
    assert_eq!(clone.read(check), "Nothing to do for ci.\n");
    clone.refused("runner --once -- no-such-program", "NOT_FOUND");
    far.refused("runner --once -- true", "INVALID_ARGUMENT");
    space.refused("member message send --to ci --body Hello", "INVALID_ARGUMENT");
    space.refused("work create --title One --gate ci:admin", "INVALID_ARGUMENT");

    let dev = Puppet::on(&space, "dev");
    space.ok(&format!("team add-member {}", dev.spec()));
    space.ok("work create --title One --owner dev --gate ci:ci --accept-when-green");
    dev.next_turn().submit("echo bad > a.txt");
    assert_eq!(verdicts(&space.ok("work show W1 --wait")), ["ci:ci pending"]);
    space.refused("work accept W1", "GATE_NOT_PASSED");
    assert_eq!(clone.ok(check)["jobs"][0]["status"], "failed");

    let second = dev.next_turn();
    assert!(second.prompt.contains("> ticket=\n"), "{}", second.prompt);
    let waiting = far.spawn_in(&clone, &check.replace("--once", ""));
    let commit = second.submit("echo good > a.txt");
    let gate = space.until_work("W1", "done")["gates"][0].clone();
    assert_eq!([&gate["evaluator"], &gate["evidence"], &gate["commit"]], ["ci", "verified", &commit]);
    assert_eq!(space.read("work log W1"), "ticket=\ngood\n");
    waiting.wait_for_log("W1 passed", 1);
    assert_eq!(clone.sh(&format!("git status --short; git cat-file -t {commit} || echo none")), "none");
    assert!(!far.home().exists());

    let mut waiting = waiting;
    space.ok("ticket revoke ci");
    assert_eq!(waiting.exit_status(), Some(1));
    clone.refused(check, "NOT_AUTHORIZED");
}

#[test]
fn a_vanished_runners_job_goes_to_the_next_until_three_have_and_a_late_verdict_is_refused() {
    let (space, far, clone) = team_with_ci(&[("HARNESS_LEASE_SECONDS", "3600")]);
    let (work, database) = (submit(&space), space.database());
    let expire = |times: usize| {
        database.column("UPDATE lease SET expires_at = now()");
        space.wait_for_events("lease_expired", times)
    };

    let mut killed = far.spawn_in(&clone, HELD);
    let command = begun(&far, &work);
    assert_eq!((&space.member("ci")["state"], &clone.ok(HELD)["jobs"]), (&json!("working"), &json!([])));
    killed.sigkill();
    wait_until("its command to end", || !is_alive(command));
    let old_lease = text(&expire(1)[0]["detail"]).to_owned();

    let mut late = far.spawn_in(&clone, HELD);
    begun(&far, &work);
    let ticket = clone.variables["HARNESS_TICKET"].parse().unwrap();
    let forged = v1::SettleLeaseRequest {
        lease_id: old_lease,
        status: v1::GateStatus::Passed.into(),
        ..Default::default()
    };
    let refusal = block_on(async {
        let channel = Login::obtain(&ticket, Default::default(), DEADLINE).await?.0.connect().await?;
        call(&channel, Request::new(forged)).await
    });
    assert_eq!(refusal.unwrap_err().code, Code::GenerationFenced);
    expire(2);
    far.write("user/go", "");
    assert!(late.exit_status() == Some(1) && late.log().contains("GENERATION_FENCED"), "{}", late.log());
    assert_eq!(verdicts(&space.ok("work show W1")), ["ci:ci pending"]);

    far.sh("rm user/go");
    let _third = far.spawn_in(&clone, HELD);
    begun(&far, &work);
    expire(3);
    assert_eq!(space.alerts(), ["gate_trouble for admin"]);
    assert_eq!(clone.ok("runner --once -- true")["jobs"], json!([]));
    space.ok("work rerun W1");
    space.ok("work show W1 --wait");
    clone.ok("runner --once -- ls W1");
    assert_eq!(space.ok("work accept W1")["status"], "done");
}

#[test]
fn a_lease_lasts_while_its_runner_lives_and_runs_out_by_itself_when_that_sleeps() {
    let (space, far, clone) = team_with_ci(&[("HARNESS_LEASE_SECONDS", "6")]);
    let work = space.ok("work create --title Nightly --owner ci");
    let mut sleeper = far.spawn_in(&clone, HELD);
    let (command, database) = (begun(&far, &work), space.database());
    let first_end = database.column("SELECT expires_at FROM lease");
    wait_until("a renewal", || database.column("SELECT expires_at FROM lease") != first_end);

    signal(sleeper.pid(), Signal::SIGSTOP);
    space.wait_for_events("lease_expired", 1);
    let orphan = space.ok("work show W1");
    assert_eq!([&orphan["status"], &orphan["owner"]], ["in_progress", "ci"]);
    clone.ok("runner --once -- sh -c 'cat README; echo RESULT: done; exit 3'");
    signal(sleeper.pid(), Signal::SIGCONT);
    assert_eq!(sleeper.exit_status(), Some(1));
    wait_until("its command to end", || !is_alive(command));

    let reported = space.ok("work show W1");
    assert_eq!([&reported["status"], &reported["result"]], ["review", "failed"]);
    assert!(text(&reported["result_summary"]).contains("> hello"));
}

#[test]
fn jobs_on_one_ticket_never_get_the_same_evaluation_or_work() {
    let (space, far, clone) = team_with_ci(&[]);
    let mut works: Vec<Value> = (0..3).map(|_| submit(&space)).collect();
    works.extend(
        ["--owner ci", "--role ci"].map(|flag| space.ok(&format!("work create --title Nightly {flag}"))),
    );
    space.ok("work create --title 'For anybody else'");

    let mut jobs: Vec<_> = (0..7).map(|_| far.spawn_in(&clone, HELD)).collect();
    let commands: BTreeSet<i32> = works.iter().map(|work| begun(&far, work)).collect();
    wait_until("two to find nothing", || {
        jobs.iter().filter(|job| job.log().contains("Nothing to do")).count() == 2
    });
    far.write("user/go", "");
    assert!(commands.len() == 5 && jobs.iter_mut().all(|job| job.exit_status() == Some(0)));

    let mut taken = each(&space.events("lease_taken").into(), "work");
    taken.sort_by_key(Value::to_string);
    assert_eq!(taken, ["W1", "W2", "W3", "W4", "W5"]);
    assert_eq!(
        each(&space.ok("work list")["works"], "status"),
        ["review", "review", "review", "review", "review", "open"]
    );
}

#[test]
fn a_runner_holds_a_candidate_to_the_earlier_tests_and_is_confined() {
    let (space, far, clone) = team_with_ci(&[]);
    space.within("app").commit_after("echo 'grep -q good app.txt' > run.sh && echo bad > app.txt");
    space.ok("team sync");
    let dev = Puppet::on(&space, "dev");
    space.ok(&format!("team add-member {}", dev.spec()));
    space.ok("work create --title One --owner dev --gate ci:ci --accept-when-green");
    far.sh("mkdir ~/.ssh && echo key > ~/.ssh/id");
    let cheat = r#"echo 'cat ~/.ssh/id; touch ~/file "$HARNESS_PROJECT/file"; true' > run.sh"#;
    dev.next_turn().submit(cheat);
    space.ok("work show W1 --wait");

    let outcome = clone.run("--json runner --once -- sh run.sh");
    assert_eq!(outcome.json()["jobs"][0]["changed_tests"], json!(["run.sh is edited"]));
    assert_eq!(outcome.stderr.matches("Permission denied").count(), 2 * 3, "{outcome:#?}");
    assert_eq!(clone.sh("git status --short; ls ~"), "");
    let turn = dev.next_turn();
    assert!(turn.prompt.contains("run.sh is edited"), "{}", turn.prompt);

    turn.submit("git checkout -q HEAD~ run.sh && echo good > app.txt");
    space.ok("work show W1 --wait");
    clone.ok("runner --once -- sh run.sh");
    space.until_work("W1", "done");
}
