//! A whole evening and morning in the console, and steering a real agent from it.

use harness_tests::{Browser, CLAUDE_TRANSCRIPTS, Puppet, Space, each, signal, text, wait_until};
use nix::sys::signal::Signal;

use crate::{
    agent::Agent::Claude,
    browser::{DOWN, ENTER, ESCAPE, TAB},
    scripts::{obedient, order},
};

const BACKLOG: &str =
    "- Greet people by name\n- Say goodbye\n  Depends on: Greet people by name\n- [x] Choose a licence\n";
/// It asks before it greets, and then has to change a test. It answers a comment by mending that line.
const AGENT: &str = r#"case $prompt in
  *'greet.py, line 2'*) printf '%s\n' "$prompt" > ~/commented; echo '# Greets by name.' >> greet.py ;;
  *'Your Work: W2'*|*'AVAILABLE: W2'*) printf 'def bye():\n    return "Goodbye"\n' > bye.py; echo requests > requirements.txt ;;
  *'With a comma'*) printf 'def greet(name):\n    return "Hello, " + name  # with a comma\n' > greet.py
    echo "grep -q 'Hello, ' greet.py" > tests/greet.sh ;;
  *'tests as they were'*|*'earlier tests'*) ;;
  *) echo 'RESULT: question'; echo 'Should greetings like *Hello* have a comma?'; exit ;;
esac
echo 'RESULT: done'; echo 'SUMMARY: It does what the item asks.'"#;

/// Each page fits a phone, in the dark, and has a name for every control.
fn inspect(browser: &Browser, name: &str) {
    browser.until("!document.querySelector('[aria-busy=true], [data-settling]')");
    assert_eq!(browser.eval("getComputedStyle(document.body).backgroundColor"), "rgb(19, 19, 22)");
    let unnamed = "[...document.querySelectorAll('input:not([type=hidden]), select, textarea')].find(it => !it.ariaLabel && !it.labels.length)?.name";
    assert!(browser.eval(unnamed).is_null(), "{name}");
    browser.screenshot(name);
    browser.resize(390, 1200);
    let fits = "document.documentElement.scrollWidth <= innerWidth && document.getElementById('log-out').getBoundingClientRect().right <= innerWidth";
    browser.screenshot(&format!("{name}-phone"));
    assert_eq!(browser.eval(fits), true, "{name} is too wide for a phone");
    browser.resize(1400, 1000);
}

#[test]
fn from_an_empty_space_through_a_backlog_a_question_and_a_ruling_to_the_report_and_a_revert() {
    let space = Space::up();
    Puppet::scripted(&space, "script", AGENT);
    let repository = space.project("greeter-with-a-rather-long-name");
    repository.commit_after(
        "printf 'def greet(name):\\n    return \"Hello\"\\n' > greet.py; mkdir tests; echo \"grep -q 'Hello.$' greet.py\" > tests/greet.sh",
    );
    let browser = Browser::start("--force-dark-mode");
    browser.go(text(&space.ok("console")["url"]));

    inspect(&browser, "empty");
    space.project("another");
    browser.click("Start a run");
    browser.fill("#place summary", ENTER);
    browser.click(&format!(
        "A new Team: greeter-with-a-rather-long-name on {}",
        text(&space.ok("node show")["name"])
    ));
    browser.sees("#place summary", "greeter");
    browser.fill("[name=backlog]", BACKLOG);
    browser.sees("#preview", "2 new, 1 skipped as ticked off");
    browser.sees("#preview li", "after W1");
    [("agents", "\u{e013}"), ("usd", "5"), ("check0", "sh tests/greet.sh")]
        .into_iter()
        .for_each(|(name, keys)| browser.fill(&format!("[name={name}]"), keys));
    inspect(&browser, "start");
    browser.double_click("Start");
    browser.sees("#members", "dev-2");
    browser.sees("#budget", "$5.00");

    browser.go("/");
    browser.sees("#needs", "Should greetings like *Hello* have a comma?");
    inspect(&browser, "needs");
    browser.fill("#needs textarea", "With a comma");
    browser.click("Reply");
    browser.click("Review W1");
    browser.sees("#changed-tests", "tests/greet.sh");
    browser.sees(".file .keyword", "return");
    for key in ["j", "j", DOWN, DOWN, DOWN, "c", "Say what it does", ESCAPE] {
        browser.press(key);
    }
    inspect(&browser, "review");
    browser.click("Request changes");
    browser.sees("#changes", "Greets by name");
    assert!(space.sh("cat ~/commented").contains("# with a comma\n> Say what it does"));
    browser.click("Accept");
    browser.sees("#head", "Done");

    let team = "/teams/greeter-with-a-rather-long-name";
    browser.go("/");
    browser.sees("#needs", "Complete the run");
    for tab in ["board", "graph", "work", "conversations", "requests", "timeline", "roster", "runs"] {
        browser.go(&format!("{team}?tab={tab}"));
        inspect(&browser, tab);
    }
    browser.go(team);
    browser.click("Complete the run");
    browser.sees("#doubted", "Changed or removed tests");
    browser.sees("#take", "harness take");
    inspect(&browser, "report");
    browser.press("n");
    browser.sees("#stepper", "1 of 2");
    browser.sees(".file:first-of-type, .files + .file", "tests/greet.sh");
    browser.press("n");
    browser.sees("#stepper", "Dependencies");
    browser.sees("#changes", "+requests");
    inspect(&browser, "step");
    browser.fill("#revert summary", ENTER);
    for keys in [TAB, "No new dependencies"] {
        browser.press(keys);
    }
    browser.double_click("Revert");
    browser.sees("#head", "Reverted");
    browser.click("Report");
    browser.sees("#reported-W2", "Reverted");
    for page in ["teams", "nodes", "knowledge"] {
        browser.go(&format!("/{page}"));
        inspect(&browser, page);
    }
    browser.go("/");
    browser.click("Read the report");

    assert_eq!(each(&space.ok("team list")["teams"], "name").len(), 1);
    assert_eq!(repository.ok("take night")["works"], serde_json::json!(["W1"]));
}

#[test]
fn a_real_agent_is_steered_and_a_steer_that_does_not_get_into_its_turn_arrives_as_mail() {
    let (space, model) = Claude.team(obedient);
    let browser = Browser::of(&space);
    let has_heard = |words: &str| model.heard().iter().any(|heard| heard.raw.contains(words));
    let begin_a_turn = || {
        space.sh("rm -f ~/signs/*");
        order(&space, &[r#"touch "$HOME/signs/waiting"; until [ -e "$HOME/signs/go" ]; do sleep 0.1; done"#]);
        wait_until("its command to start", || space.directory.join("user/signs/waiting").exists());
        browser.go("/teams/alpha");
    };
    let steer = |words: &str| {
        browser.click("Steer");
        browser.fill("#members textarea", words);
        browser.double_click("Steer it");
    };

    begin_a_turn();
    steer("Mind the gap");
    space.until("team-run logs --member dev", |log| text(&log["text"]).contains("Mind the gap"));
    space.write("user/signs/go", "");
    space.wait_for_events("turn_ended", 1);
    assert!(has_heard("Mind the gap"));
    assert_eq!(each(&space.events("control_ended").into(), "detail"), ["steer dev: applied"]);

    begin_a_turn();
    signal(space.pid("node/daemon.pid"), Signal::SIGSTOP);
    steer("Use the stairs");
    browser.sees("#toast", "it goes as mail");
    space.kill("node/daemon.pid");
    space.write("user/signs/go", "");
    space.ok("up");
    wait_until("the steer to arrive", || has_heard("Use the stairs"));
    space.until("team-run status", |run| each(&run["members"], "in_turn") == [false; 2]);

    begin_a_turn();
    steer("Take the lift");
    space.until("team-run logs --member dev", |log| text(&log["text"]).contains("Take the lift"));
    space.kill("node/daemon.pid");
    // With its transcript out of sight, nobody can tell what the agent got.
    let transcripts = space.sh(&format!("ls -d harness/{CLAUDE_TRANSCRIPTS}"));
    space.sh(&format!("mv {transcripts} hidden"));
    space.ok("up");
    browser.go("/nodes");
    browser.sees("#nodes", "a steer goes as mail");
    space.sh(&format!("rm -rf {transcripts}; mv hidden {transcripts}"));
    browser.click("It did not");
    space.write("user/signs/go", "");
    wait_until("the steer to arrive", || has_heard("Take the lift"));
}
