//! The Team Console, in real headless Chromium.

use harness_tests::{Browser, Bystander, Http, Puppet, Space, block_on, each, signal, text};
use nix::sys::signal::Signal;
use serde_json::json;

pub const TAB: &str = "\u{e004}";
pub const ENTER: &str = "\u{e007}";
pub const DOWN: &str = "\u{e015}";
pub const ESCAPE: &str = "\u{e00c}";

pub fn team() -> (Space, Puppet) {
    let space = Space::up();
    let dev = Puppet::on(&space, "dev");
    space.project("app");
    space.open_run(&format!("--project app --member {}", dev.spec()));
    (space, dev)
}

#[test]
fn a_dashboard_link_leads_through_a_login_to_a_page_that_stays_live_across_a_restart() {
    let ((space, _), browser) = (team(), Browser::start(""));
    let (run, project) = (space.ok("team-run status"), space.ok("project list")["projects"][0]["id"].clone());
    let link = text(&run["dashboard_url"]);
    assert!(["surface=team", text(&run["id"]), text(&project)].iter().all(|part| link.contains(part)));
    space.team("beta", "");
    browser.go(link);
    browser.sees("main", "harness console");
    browser.go(text(&space.ok("console")["url"]));
    browser.sees("h1", "alpha");
    browser.sees(".empty", "The board is empty");

    browser.eval("window.isSamePage = true");
    space.ok("work create --team alpha --title First --owner admin");
    browser.sees("#column-open", "First");
    space.kill("server/server.pid");
    browser.sees("#connection", "Reconnecting");
    space.ok("up");
    space.ok("work start W1 --team alpha");
    browser.sees("#column-in_progress", "First");
    browser.until("window.isSamePage && document.getElementById('connection').hidden");
}

#[test]
fn a_program_on_another_loopback_port_learns_nothing_that_opens_the_console() {
    let ((space, _), other) = (team(), Bystander::start());
    let browser = Browser::of(&space);
    browser.sees("nav", "alpha");
    let login = browser.eval("localStorage.login");
    // This one does get there, which shows that a login in a cookie would.
    browser.eval("document.cookie = 'witness=1'");
    browser.eval(&format!("void location.assign('{}/by-link')", other.url));
    browser.sees("h1", "Another program");
    browser.go(&format!("{}/teams/alpha", other.url));
    assert_eq!(
        browser.eval("[document.cookie, localStorage.length, sessionStorage.length]"),
        json!(["witness=1", 0, 0])
    );

    let (site, heard) = (Http::to(&space.console), other.heard());
    assert!(heard.len() >= 2 && !format!("{heard:?}").contains("harness1-"), "{heard:?}");
    for (_, mut headers) in heard {
        assert_eq!(headers["cookie"], "witness=1");
        // So that only the lack of a login can be the reason.
        headers.remove("host");
        headers.insert("sec-fetch-site", "same-origin".parse().unwrap());
        for (method, path) in [("GET", "/teams/alpha"), ("GET", "/v1/views/global-work"), ("POST", "/logout")]
        {
            let replay = site.client.request(method.parse().unwrap(), format!("{}{path}", site.site));
            let answer = block_on(async { replay.headers(headers.clone()).send().await }).unwrap();
            assert_eq!(answer.status(), 403, "{path}");
        }
    }
    assert_eq!(site.bearing(text(&login)).get("/teams/alpha").status, 200);
    browser.go(&format!("{}/teams/alpha", space.console));
    browser.sees("h1", "alpha");
}

#[test]
fn a_link_works_in_one_browser_and_a_login_lasts_until_it_is_ended() {
    let ((space, _), browser) = (team(), Browser::start(""));
    let (mate, site) = (space.teammate("mate"), Http::to(&space.console));
    let link = space.ok("console")["url"].clone();
    for _ in 0..2 {
        browser.go(text(&link));
        browser.sees("nav", "admin");
        assert_eq!(browser.eval("location.pathname + location.search"), "/");
    }
    browser.go("/nowhere");
    browser.sees("main", "no such page");

    space.ok(&format!("work create --title Long --context '{}'", "A line.\n\n".repeat(200)));
    browser.go("/teams/alpha/work/W1");
    browser.eval("scrollTo(0, 900)");
    browser.go("/nodes");
    browser.eval("history.back()");
    browser.until("location.pathname.endsWith('W1') && scrollY === 900");

    let login = browser.eval("localStorage.login");
    browser.fill("#log-out", ENTER);
    browser.sees("h1", "Log in");
    assert_eq!(site.bearing(text(&login)).get("/").status, 403);
    browser.go(text(&link));
    browser.sees("main", "used already");

    browser.go(text(&mate.ok("console")["url"]));
    browser.go("/teams/alpha/work/W1");
    browser.fill("#thread textarea", "H");
    space.ok("person revoke mate");
    browser.sees("h1", "Log in");

    browser.go("/logout");
    browser.sees("main", "no such page");
    browser.go(text(&space.ok("console")["url"]));
    browser.go("/start");
    site.bearing(text(&browser.eval("localStorage.login"))).post("/logout", &[]);
    browser.sees("h1", "Log in");
}

#[test]
fn a_person_creates_work_answers_its_owner_reviews_it_and_accepts_it() {
    let (space, dev) = team();
    let browser = Browser::of(&space);
    browser.sees(".empty", "Nothing needs you");
    browser.click("alpha");
    browser.click("New Work");
    browser.fill("[name=title]", "Greet");
    browser.fill("#new-work [name=text]", "One\nTwo");
    browser.fill("[name=check]", "cat greeting");
    browser.click("Create");
    browser.sees("#column-open", "Greet");
    browser.go("/teams/alpha/work/W1");
    browser.fill("select[name=owner]", "dev");
    browser.click("Assign");
    let turn = dev.next_turn();
    assert_eq!(turn.ok("work show")["context"], "One\nTwo");

    turn.act("start");
    turn.ok("member message request-decision --body 'Which word?' --option Hello --option Howdy");
    let id = turn.ok("request authorize --change 'Post it' --blast-radius Everyone")["id"].clone();
    browser.go("/");
    browser.click("Howdy");
    browser.click("Reply");
    browser.sees("#toast", "Replied");
    browser.fill(&format!("#need-{} textarea", text(&id)), "Only once");
    browser.click("Approve");
    browser.sees(".empty", "Nothing needs you");
    assert_eq!(each(&turn.ok("member inbox")["messages"], "body"), ["Howdy", "Only once"]);
    assert_eq!(space.ok(&format!("request show {id}"))["status"], "accepted");

    browser.go("/teams/alpha");
    browser.click("Steer");
    browser.sees("#members", "does not have the capability");
    browser.fill("#members textarea", "Say it kindly");
    browser.click("Interrupt");
    turn.wait_until_over();
    let turn = dev.next_turn();
    turn.was_told(&["Say it kindly"]);
    browser.click("Pause");
    browser.sees("#head", "Paused");
    browser.click("Resume");
    browser.sees("#head", "Running");
    turn.submit("echo Howdy > greeting");

    browser.go("/");
    browser.click("Review W1");
    browser.sees("#changes .added", "+Howdy");
    browser.sees("#gates", "Verified");
    browser.sees("#own-report", "Claimed");
    browser.click("Log");
    browser.sees(".log", "Howdy");
    browser.click("Accept");
    browser.sees("#head", "Done");
    space.until_work("W1", "done");
    assert_eq!(space.within("app").sh("git show harness/alpha/integration:greeting"), "Howdy");
}

#[test]
fn what_is_being_typed_survives_an_update_and_a_stale_page_overwrites_nothing() {
    let (space, dev) = team();
    space.ok("work create --title One --owner dev");
    dev.next_turn().submit("echo first > file");
    space.ok("work show W1 --wait");
    let browser = Browser::of(&space);
    browser.go("/teams/alpha/work/W1");
    browser.sees("#changes", "+first");
    browser.fill("form[id^=verdict] textarea", "Looks");

    space.ok("work request-changes W1 --reason Again");
    browser.sees("#head", "In progress");
    dev.next_turn().submit("echo second > file");
    browser.sees("#changes", "+second");
    space.ok("work show W1 --wait");
    browser.press(" fine");
    browser.click("Accept");
    browser.sees("[role=alert]", "VERSION_CONFLICT");
    assert_eq!(space.ok("work show W1")["status"], "review");
    assert_eq!(
        browser.eval("[...document.querySelectorAll('form[id^=verdict] textarea')].map(it => it.value)"),
        json!(["Looks fine"])
    );

    browser.until(&format!(
        "document.querySelector('form[id^=verdict] [name=version]').value == {}",
        space.ok("work show W1")["version"]
    ));
    browser.click("Accept");
    browser.sees("#head", "Done");
    assert_eq!(space.ok("work show W1")["reason"], "Looks fine");
}

#[test]
fn nothing_that_anybody_writes_becomes_markup_on_any_page() {
    let (space, dev) = team();
    let hostile = "</title></pre><script>window.hit=1</script><img src=x onerror=window.hit=1> ![i](http://127.0.0.1:1/i.png) \
                   [l](javascript:window.hit=1) <javascript:window.hit=1> [d](data:text/html,x) \"><b id=hit>";
    space.write("hostile", hostile);
    let said = format!("'{hostile}'");
    space.ok(&format!("work create --title {said} --context {said} --completion-criteria {said} --owner dev --check 'cat page'"));
    space.ok(&format!("work create --title {said} --depends-on W1"));
    let turn = dev.next_turn();
    turn.act("start");
    turn.commit_after(&format!("cp {}/hostile page; touch '<b id=hit>'", space.directory.display()));
    turn.ok(&format!(
        "member message request-decision --work-id W1 --body {said} --option {said} --option B"
    ));
    let request = turn
        .ok(&format!("request authorize --change {said} --blast-radius {said} --option {said}"))["id"]
        .clone();
    let insight = turn.ok(&format!("insight record --claim {said} --limitations {said} --basis inference --confidence low --evidence external:javascript:window.hit=1"));
    turn.act(&format!(
        "submit --result-summary {said} --artifact-ref javascript:window.hit=1 --check-ref {said}"
    ));
    space.ok("work show W1 --wait");

    space.ok(&format!("team instruct {said}"));
    let browser = Browser::of(&space);
    browser.go("/start");
    browser.fill("[name=backlog]", &format!("- {hostile}"));
    browser.sees("#preview", "<script>");
    assert_eq!(browser.eval("[window.hit, document.querySelector('#hit, main img')]"), json!([null, null]));
    let tabs = ["board", "graph", "requests", "timeline", "report", "roster"]
        .map(|tab| format!("/teams/alpha?tab={tab}"));
    let others = "/ /teams/alpha?tab=conversations /teams/alpha/work /teams/alpha/work/W1 /teams/alpha/work/W1?step=0 /teams/alpha/work/W1/diff /teams/alpha/work/W1/log /knowledge";
    let named = [format!("/requests/{}", text(&request)), format!("/knowledge/{}", text(&insight["id"]))];
    for path in others.split(' ').chain(tabs.iter().chain(&named).map(String::as_str)) {
        browser.resize(1400, 1000);
        browser.go(path);
        browser.until("document.querySelector('main').textContent.includes('<script>')");
        let found =
            "#hit, main script, main img, [onerror], a:not([href^='/'], [href^='http://'], [href^='#'])";
        assert_eq!(
            browser.eval(&format!("[window.hit, document.querySelector({})]", json!(found))),
            json!([null, null]),
            "{path}"
        );
        browser.resize(390, 800);
        assert_eq!(
            browser.eval("document.documentElement.scrollWidth <= innerWidth"),
            true,
            "{path} is too wide for a phone"
        );
    }
    // Had any of it got through, the policy would still stop it.
    browser.eval(
        "document.body.append(Object.assign(document.createElement('script'), {text: 'window.hit = 1'}))",
    );
    assert_eq!(browser.eval("window.hit"), json!(null));
}

#[test]
fn it_works_by_keyboard_alone_and_in_the_dark() {
    let ((space, _), browser) = (team(), Browser::start("--force-dark-mode"));
    browser.go(text(&space.ok("console")["url"]));
    assert_eq!(browser.eval("getComputedStyle(document.body).backgroundColor"), "rgb(19, 19, 22)");
    let tab_to = |words: &str| {
        let is_there = || browser.eval("document.activeElement.innerText.trim()") == words;
        assert!(
            (0..40).any(|_| {
                browser.press(TAB);
                is_there()
            }),
            "no tab leads to {words}"
        );
    };
    tab_to("alpha");
    browser.press(ENTER);
    browser.sees("h1", "alpha");
    tab_to("New Work");
    for keys in [ENTER, TAB, ESCAPE, ENTER, TAB, "By keyboard", ENTER] {
        browser.press(keys);
    }
    browser.sees("#column-open", "By keyboard");
    assert_eq!(browser.eval("document.activeElement.innerText"), "New Work");
}

#[test]
fn an_answer_in_a_works_thread_is_the_answer_and_the_recipient_stays_chosen() {
    let (space, dev) = team();
    space.ok("work create --title One --owner dev");
    dev.next_turn().say("RESULT: question\nWhich colour?");
    let browser = Browser::of(&space);
    browser.go("/teams/alpha/work/W1");
    browser.sees("#needs", "Which colour?");
    browser.fill("#thread textarea", "Blue");
    browser.click("Send");
    let turn = dev.next_turn();
    turn.was_told(&["Blue"]).act("start");
    assert_eq!(each(&space.ok("member message list")["messages"], "awaits_answer"), [false; 2]);

    let id = turn.ok("request ask --to-person admin --body 'Which shade?'")["id"].clone();
    browser.sees("#needs", "Which shade?");
    browser.fill("#thread textarea", "Navy");
    browser.click("Send");
    space.until(&format!("request show {id}"), |request| request["response"]["text"] == "Navy");

    browser.go("/teams/alpha?tab=conversations");
    browser.fill("select[name=to]", "dev");
    browser.fill("#conversations textarea", "One more");
    browser.click("Send");
    browser.sees("#found", "One more");
    assert_eq!(browser.eval("document.querySelector('[name=to]').value"), "dev");
}

#[test]
fn a_draft_outlasts_a_visit_to_another_tab_and_a_refusal_does_not_outlast_its_cause() {
    let (space, _) = team();
    let browser = Browser::of(&space);
    browser.go("/teams/alpha");
    browser.click("New Work");
    browser.fill("[name=title]", "Half");
    browser.fill("[name=depends_on]", "W1");
    browser.eval("document.querySelector('h1').click()");
    browser.until("!document.getElementById('new-work').open");
    browser.click("Graph");
    browser.sees("#graph", "No Work in this run waits");
    browser.click("Create");
    browser.sees("[role=alert]", "W1");
    assert_eq!(browser.eval("document.querySelector('[role=alert]').textContent.includes('`')"), false);
    space.ok("work create --title First");
    browser.until("!document.querySelector('[role=alert]')");
    browser.click("Create");
    browser.sees("#graph", "Half");

    let ask = "request authorize --change Deploy --blast-radius All";
    let [refused, written] = [(); 2].map(|()| text(&space.ok(ask)["id"]).to_owned());
    browser.go("/");
    browser.click("Decline");
    browser.sees("[role=alert]", "needs a reason");
    browser.fill(&format!("#need-{written} textarea"), "Only if");
    [&refused, &written].into_iter().for_each(|id| drop(space.ok(&format!("request accept {id}"))));
    browser.sees(".kept", "what you wrote was not sent");
    browser.until("!document.querySelector('[role=alert], #needs form button:enabled')");
    browser.click("Dismiss");
    browser.point_at("alpha");
    browser.until("!document.querySelector('#needs .card')");
}

#[test]
fn stepping_through_the_report_misses_no_work_and_comments_go_with_whichever_decision_is_sent() {
    let (space, dev) = team();
    for handle in ["W1", "W2", "W3"] {
        space.ok("work create --title One --owner dev --gate review:admin");
        dev.next_turn().submit(&format!("echo first > {handle}"));
        space.until_work(handle, "review");
    }
    space.ok("team-run pause");
    let browser = Browser::of(&space);
    browser.go("/teams/alpha/report");
    browser.press("n");
    browser.sees("#changes", "+first");
    for key in ["j", DOWN, "c", "Not this", ESCAPE] {
        browser.press(key);
    }
    browser.click("Request changes");
    browser.sees("#stepper", "1 of 3");
    browser.until("!document.querySelector('[value=request_changes]:enabled')");
    assert_eq!(space.ok("work show W1")["reason"], "W1, line 1:\n    +first\nNot this");
    for next in ["W2", "W3"] {
        browser.press("n");
        browser.sees("#head", next);
    }
}

#[test]
fn what_is_typed_while_a_post_is_under_way_is_kept_and_no_draft_passes_to_the_next_login() {
    let space = Space::with_run();
    let (mate, browser) = (space.teammate("mate"), Browser::of(&space));
    browser.go("/teams/alpha?tab=conversations");
    browser.fill("#conversations textarea", "First");
    let server = space.pid("server/server.pid");
    signal(server, Signal::SIGSTOP);
    browser.click("Send");
    browser.fill("#conversations textarea", "Second");
    signal(server, Signal::SIGCONT);
    browser.sees("#found", "First");
    let typed = || browser.eval("document.querySelector('#conversations textarea').value");
    browser.go("/teams/alpha?tab=conversations");
    assert_eq!(typed(), "Second");
    browser.go(text(&mate.ok("console")["url"]));
    browser.go("/teams/alpha?tab=conversations");
    assert_eq!(typed(), "");
}

#[test]
fn a_correction_is_found_and_accepted_on_the_knowledge_page() {
    let space = Space::up();
    let record =
        "insight record --basis inference --confidence low --limitations None --evidence external:log";
    let original = space.ok(&format!("{record} --claim 'Caches are safe'"))["id"].clone();
    space.ok(&format!(
        "{record} --claim 'Caches go stale' --supersedes {original}@1 --correction-reason Seen"
    ));
    let browser = Browser::of(&space);
    browser.sees(".empty", "No Teams yet");
    browser.go("/nodes");
    browser.sees("#nodes", "Online");
    browser.go("/knowledge");
    browser.click("Accept the correction");
    browser.sees("#found", "Caches go stale");
    browser.fill("[name=q]", &format!("safe{ENTER}"));
    browser.sees(".empty", "Nothing matches");
    assert_eq!(space.ok(&format!("insight show {original}"))["status"], "superseded");
}
