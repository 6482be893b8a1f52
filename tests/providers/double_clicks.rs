//! Each control of the console that decides something is double-clicked with two things waiting, and decides one.

use harness_tests::{Browser, Http, Puppet, Shell, Space, each, signal, text};
use nix::sys::signal::Signal;
use serde_json::json;

pub const AUTHORIZE: &str = "request authorize --to-person admin --change Deploy --blast-radius All";
pub const ASK: &str = "request ask --to-person admin --body Which?";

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
        (ASK, "Decline"),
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

/// Two Teams that are kept alike, so that the same thing waits in both.
struct Twins {
    teams: [Shell; 2],
    browser: Browser,
    site: Http,
    space: Space,
}

impl Twins {
    /// `roster` is in flags, and is given each Team's place.
    fn new(space: Space, roster: impl Fn(usize) -> String) -> Self {
        let teams = [(0, "alpha"), (1, "beta")].map(|(place, name)| space.team(name, &roster(place)));
        Self { teams, browser: Browser::of(&space), site: space.http(&space), space }
    }

    fn both(&self, command: &str) {
        self.teams.iter().for_each(|team| drop(team.ok(command)));
    }

    /// On a page of alpha's, it opens a menu if `clicks` has two words, fills the form in, and double-clicks. That must make
    /// one `event`, and none in beta, which then gets the same.
    #[track_caller]
    fn decide(&self, page: &str, clicks: &[&str], fields: &[(&str, &str)], event: &str) {
        let (browser, (button, menus)) = (&self.browser, clicks.split_last().unwrap());
        let counts = || self.teams.each_ref().map(|team| team.events(event).len());
        let [own, other] = counts();
        browser.go(&format!("/teams/alpha{page}"));
        menus.iter().for_each(|menu| browser.click(menu));
        let find = format!(
            "[...document.querySelectorAll('button')].find(it => it.textContent === {})",
            json!(button)
        );
        browser.until(&find);
        let sent = browser.eval(&format!(
            "(button => {{
                 for (const [name, value] of {}) button.form.elements[name].value = value;
                 return [...new FormData(button.form, button)];
             }})({find})",
            json!(fields)
        ));
        browser.double_click(button);
        let posts = "performance.getEntriesByName(location.origin + '/act').length";
        browser.until(posts);
        assert_eq!(counts(), [own + 1, other], "{button}");
        browser.until("!document.querySelector('[data-settling]')");
        assert_eq!(browser.eval(posts), 1, "{button}");

        let sent = sent.as_array().unwrap().iter().map(|field| (text(&field[0]), text(&field[1])));
        let mut same = Vec::from_iter(
            sent.filter(|(name, _)| !["team", "team_run_id", "work", "version"].contains(name)),
        );
        same.extend([("team", "beta"), ("work", page.strip_prefix("/work/").unwrap_or_default())]);
        same.retain(|(_, value)| !value.is_empty());
        assert_eq!(self.site.post("/act", &same).status, 200, "{button}");
    }
}

#[test]
fn a_double_click_moves_one_work_one_step() {
    let space = Space::up();
    space.project("app");
    let mate = space.person("mate");
    let twins = Twins::new(space, |_| "--project app".to_owned());
    let why = [("text", "So")];
    ["team add-member --person mate", "work create --title One"].into_iter().for_each(|it| twins.both(it));
    let decide = |clicks: &[&str], fields: &[(&str, &str)], event: &str| {
        twins.decide("/work/W1", clicks, fields, event)
    };
    decide(&["Take it and start"], &[], "work_claimed");
    decide(&["Say that it is blocked", "Block"], &why, "work_blocked");
    decide(&["Resume"], &why, "work_resumed");
    decide(&["Hand over"], &[("owner", "mate")], "work_rebound");
    decide(&["Assign"], &[("owner", "admin")], "work_assigned");
    decide(&["Start it"], &[], "work_started");
    decide(&["Put it back on the board", "Release"], &why, "work_released");
    twins.both("work claim W1");
    decide(&["Send"], &why, "message_sent");
    decide(&["Submit it for review", "Submit"], &why, "work_submitted");
    twins.both("work create --title Two --depends-on W1");
    decide(&["Cancel this Work", "Cancel it for good"], &why, "work_cancelled");
    decide(&["Have it done afresh", "Retry"], &why, "work_created");
    twins.both("work create --title Four --depends-on W3");
    twins.both("work cancel W3");
    twins.decide("/work/W4", &["Stop waiting for W3"], &[], "work_dependencies_changed");

    let commit = twins.space.within("app").sh("git switch -qc side; touch new; git add .; git -c user.name=m -c user.email=m@harness.invalid commit -qm New; git rev-parse HEAD; git switch -q main");
    twins.both("work create --title Five --owner mate --gate review:admin --check nosuchprogram");
    let submit = || {
        for team in ["alpha", "beta"] {
            mate.run(&format!("work start W5 --team {team}"));
            mate.ok(&format!(
                "work submit W5 --team {team} --result-summary Done --candidate-revision {commit}"
            ));
        }
        twins.teams.iter().for_each(|team| team.wait_for_alert("gate_trouble for admin"));
    };
    let decide = |clicks: &[&str], event: &str| twins.decide("/work/W5", clicks, &why, event);
    submit();
    decide(&["Waive or rerun", "Rerun"], "gate_rerun");
    twins.teams.iter().for_each(|team| team.wait_for_alert("gate_trouble for admin"));
    decide(&["Reject"], "gate_judged");
    submit();
    decide(&["Approve"], "gate_judged");
    decide(&["Waive or rerun", "Waive"], "gate_waived");
    decide(&["Request changes"], "work_changes_requested");
    twins.both("work create --title Six --owner admin");
    ["work start W6", "work submit W6 --result-summary Done"].into_iter().for_each(|it| twins.both(it));
    twins.decide("/work/W6", &["Accept"], &[], "work_accepted");
}

#[test]
fn a_double_click_changes_one_run_or_one_roster_once() {
    let space = Space::up();
    let (repository, far) = (space.project("app"), space.node("far", &space.address));
    far.clone_of(&repository);
    let agents = ["ann", "ben"].map(|name| Puppet::on(&space, name));
    let (_others, _daemon) = (["ann", "ben"].map(|name| Puppet::on(&far, name)), far.start_daemon());
    space.until("node show far", |node| node["projects"] != json!([]));
    space.person("mate");
    let twins =
        Twins::new(space, |place| format!("--project app --member dev:developer:{}", ["ann", "ben"][place]));
    twins.decide("", &["New Work", "Create"], &[("title", "One"), ("owner", "dev")], "work_created");
    for agent in &agents {
        (0..2).for_each(|_| agent.next_turn().end());
    }
    twins.teams.iter().for_each(|team| team.wait_for_alert("no_progress for admin"));
    twins.decide("/work/W1", &["Resume the run, to try again"], &[], "run_resumed");
    let _turns = agents.each_ref().map(Puppet::next_turn);
    twins.decide("", &["Steer", "Interrupt"], &[], "control_requested");
    twins.decide("", &["Budget", "Set"], &[("turns", "50")], "budget_changed");
    twins.decide("", &["Pause"], &[], "run_paused");
    twins.decide("", &["Resume"], &[], "run_resumed");
    twins.decide("", &["Stop", "Pause now"], &[], "run_paused");

    let decide = |button: &str, fields: &[(&str, &str)], event: &str| {
        twins.decide("?tab=roster", &[button], fields, event)
    };
    decide("Use it too", &[], "helper_added");
    decide("Stop using it", &[], "helper_removed");
    decide("Resize", &[("agents", "2")], "pool_scaled");
    decide("Add the agent", &[("target", "qa")], "member_added");
    decide("Add the person", &[("target", "mate")], "member_added");
    decide("Save", &[("text", "Use tabs")], "team_instructed");
    twins.browser.click("Remove");
    twins.browser.double_click("Remove dev");
    twins.browser.sees("#toast", "Removed");
    assert_eq!(
        twins.teams[0].events("member_removed").len(),
        twins.teams[1].events("member_removed").len() + 1
    );
    twins.decide("", &["Stop", "Cancel the run"], &[], "run_cancelled");
}

#[test]
fn of_two_delegations_or_finished_runs_a_double_click_settles_exactly_one() {
    let Twins { teams: [alpha, beta], browser, space, .. } = &Twins::new(Space::up(), |_| String::new());
    for pair in ["--team alpha --with beta", "--team beta --with alpha"] {
        space.ok(&format!("team allow-delegation {pair}"));
    }
    let bea = space.person("bea");
    space.ok("team add-member --team alpha --person bea");
    let ids = ["W1", "W2"].map(|handle| {
        alpha.ok("work create --title One");
        alpha.ok(&format!("request delegate --work-id {handle} --to-team beta --outcome Parser"))["id"]
            .clone()
    });
    let settled = |button: &str| {
        browser.go("/");
        browser.double_click(button);
        settle(browser);
        ids.each_ref().map(|id| space.ok(&format!("request show {id}"))["status"].clone())
    };
    assert_eq!(settled("Accept"), ["accepted", "requested"]);
    space.ok(&format!("request accept {}", ids[1]));
    ["set-host bea", "add-owner bea"]
        .into_iter()
        .for_each(|it| drop(space.ok(&format!("team {it} --team alpha"))));
    ids.iter().for_each(|id| drop(bea.ok(&format!("request cancel {id}"))));
    assert_eq!(settled("Consent, and cancel its Work"), ["cancelled", "accepted"]);

    space.ok("team set-host admin --team alpha");
    space.ok(&format!("request cancel {}", ids[1]));
    ["work cancel W1", "work cancel W2"].into_iter().for_each(|it| drop(alpha.ok(it)));
    [alpha, beta].into_iter().for_each(|team| team.wait_for_alert("board_finished for admin"));
    settled("Complete the run");
    assert_eq!(
        [alpha, beta].map(|team| team.ok("team-run status")["status"].clone()),
        ["completed", "running"]
    );
}
