//! In the console, a click acts only on what its maker saw.

use harness_tests::{Browser, Puppet, Space, each, signal, text};
use nix::sys::signal::Signal;
use serde_json::Value;

use crate::browser::team;

const AUTHORIZE: &str = "request authorize --to-person admin --change Deploy --blast-radius All";
const ASK: &str = "request ask --to-person admin --body Which?";

/// Waits until the page has been redrawn, and takes clicks again.
fn settle(browser: &Browser) {
    browser.until("document.querySelector('[data-gone]') && !document.querySelector('[data-settling]')");
}

#[test]
fn of_two_requests_or_messages_a_double_click_decides_exactly_one() {
    let space = Space::with_run();
    let (mate, browser, site) = (space.teammate("mate"), Browser::of(&space), space.http(&space));
    let waiting = || {
        let needs = site.get("/v1/views/global-work").json()["needs"].clone();
        let messages = needs["messages"].as_array().unwrap().iter().filter(|it| it["request_id"].is_null());
        needs["requests"].as_array().unwrap().len() + messages.count()
    };
    let table = [
        (AUTHORIZE, "Approve"),
        (AUTHORIZE, "Decline"),
        (ASK, "Answer"),
        ("team-run send --to admin --kind question --body Which?", "Reply"),
        ("team-run send --to admin --kind handoff --body Yours", "Acknowledge"),
        ("team-run send --to admin --body News", "Mark as read"),
    ];
    for (raise, button) in table {
        (0..2).for_each(|_| drop(mate.ok(raise)));
        browser.go("/");
        browser.eval("document.querySelectorAll('textarea').forEach(it => it.value = 'No')");
        browser.double_click(button);
        settle(&browser);
        assert_eq!(waiting(), 1, "{button}");
        browser.click(button);
        harness_tests::wait_until("the other to be decided", || waiting() == 0);
    }

    (0..2).for_each(|_| drop(mate.ok(ASK)));
    browser.go("/");
    browser.double_click("Defer");
    browser.until("document.querySelector('#needs').innerText.includes('Deferred') && !document.querySelector('[data-settling]')");
    let requests = site.get("/v1/views/global-work").json()["needs"]["requests"].clone();
    assert_eq!(each(&requests, "response").iter().filter(|it| it.is_object()).count(), 1);
}

#[test]
fn of_two_corrections_or_doubts_a_double_click_settles_exactly_one() {
    let space = Space::up();
    let agents = ["ann", "ben"].map(|name| Puppet::on(&space, name));
    space.open_run(&format!("--member {} --member {}", agents[0].spec(), agents[1].spec()));
    let browser = Browser::of(&space);
    let record =
        "insight record --basis inference --confidence low --limitations None --evidence external:log";
    for button in ["Accept the correction", "Reject"] {
        let proposed = || space.ok("insight search --status proposed")["insights"].as_array().unwrap().len();
        for _ in proposed()..2 {
            let original = space.ok(&format!("{record} --claim Safe"))["id"].clone();
            space.ok(&format!("{record} --claim Stale --supersedes {original}@1 --correction-reason Seen"));
        }
        browser.go("/knowledge");
        browser.double_click(button);
        settle(&browser);
        assert_eq!(proposed(), 1, "{button}");
    }

    let in_doubt = |name: &str| space.member(name)["state"] == "recovery_required";
    for button in ["It arrived", "It did not"] {
        for (agent, name) in agents.iter().zip(["ann", "ben"]).filter(|(_, name)| !in_doubt(name)) {
            space.ok(&format!("team-run send --to {name} --body Deploy"));
            signal(agent.next_turn().pid, Signal::SIGKILL);
            harness_tests::wait_until("a doubt", || in_doubt(name));
        }
        browser.go("/nodes");
        browser.double_click(button);
        settle(&browser);
        assert_ne!(in_doubt("ann"), in_doubt("ben"), "{button}");
        agents[usize::from(in_doubt("ann"))].next_turn().end();
    }
}

#[test]
fn a_double_click_on_a_run_or_a_work_does_one_thing_once() {
    let space = Space::with_run();
    let [alpha, beta] =
        [space.with("HARNESS_TEAM_RUN_ID", text(&space.ok("team-run status")["id"])), space.team("beta", "")];
    let (mate, browser) = (space.teammate("mate"), Browser::of(&space));
    let twice = |button: &str, words: &str| {
        browser.double_click(button);
        browser.sees("main", words);
        browser.until("!document.querySelector('[data-settling]')");
    };
    browser.go("/teams/alpha");
    twice("Pause", "Paused");
    assert_eq!(alpha.ok("team-run status")["status"], "paused");
    twice("Resume", "Running");
    browser.click("New Work");
    browser.fill("[name=title]", "Once");
    twice("Create", "Once");
    assert_eq!([alpha.events("run_paused").len(), alpha.events("work_created").len()], [1, 1]);

    alpha.ok("work create --title Two");
    for (button, status, words) in
        [("Request changes", "in_progress", "In progress"), ("Accept", "done", "Done")]
    {
        for handle in ["W1", "W2"] {
            if alpha.ok(&format!("work show {handle}"))["status"] != "review" {
                mate.ok(&format!("work claim {handle}"));
                mate.ok(&format!("work submit {handle} --result-summary Finished"));
            }
        }
        browser.go("/teams/alpha/work/W1?step=0");
        browser.fill("#side textarea", "So");
        twice(button, words);
        assert_eq!(each(&alpha.ok("work list")["works"], "status"), [status, "review"]);
    }
    browser.go("/teams/alpha/work/W2");
    browser.click("Cancel this Work");
    twice("Cancel it for good", "Cancelled");
    browser.click("Have it done afresh");
    twice("Retry", "Cancelled");
    alpha.until_work("W3", "open");
    alpha.ok("work cancel W3");
    assert_eq!(alpha.events("work_created").len(), 3);

    space.teammate("other");
    browser.go("/teams/alpha?tab=roster");
    browser.click("Remove");
    browser.double_click("Remove mate");
    browser.sees("#toast", "Removed");
    assert_eq!(each(&alpha.ok("team show")["members"], "name"), ["admin", "other"]);

    beta.ok("work create --title One");
    beta.ok("work cancel W1");
    [&alpha, &beta].into_iter().for_each(|team| team.wait_for_alert("board_finished for admin"));
    browser.go("/");
    browser.double_click("Complete the run");
    settle(&browser);
    assert_eq!(
        [&alpha, &beta].map(|team| team.ok("team-run status")["status"].clone()),
        ["completed", "running"]
    );
}

#[test]
fn what_arrives_above_the_pointer_moves_nothing_under_it() {
    let space = Space::with_run();
    let (mate, browser) = (space.teammate("mate"), Browser::of(&space));
    let question = mate.ok(ASK)["id"].clone();
    browser.fill("#needs textarea", "That one");
    browser.point_at("Answer");
    let authorization = mate.ok(AUTHORIZE)["id"].clone();
    browser.until(
        "document.querySelector('[value=accept_request]') && !document.querySelector('[data-settling]')",
    );
    browser.click_here();
    space.until(&format!("request show {question}"), |request| request["response"]["text"] == "That one");
    assert_eq!(space.ok(&format!("request show {authorization}"))["response"], Value::Null);
}

#[test]
fn a_choice_stays_the_same_member_when_others_leave_and_is_refused_by_name_when_that_one_does() {
    let (space, _) = team();
    let browser = Browser::of(&space);
    for name in ["ann", "ben", "cy"] {
        space.ok(&format!("team add-member {name}:developer:dev"));
    }
    space.ok("team-run pause");
    browser.go("/teams/alpha");
    for (leaver, outcome) in [("ann", "#column-open"), ("ben", "[role=alert]")] {
        browser.click("New Work");
        browser.fill("[name=title]", "Mine");
        browser.fill("#new-work [name=owner]", "ben");
        space.ok(&format!("team remove-member {leaver}"));
        browser.until(&format!("!document.getElementById('members').innerText.includes('{leaver}')"));
        browser.click("Create");
        browser.sees(outcome, "ben");
    }
    assert_eq!(space.events("work_created").len(), 1);
}
