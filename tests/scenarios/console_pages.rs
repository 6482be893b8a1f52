//! The console's pages and forms, over HTTP: nothing is lost, hidden or untrue.

use harness_tests::{Http, Puppet, Space, each, text};
use nix::sys::signal::Signal;
use serde_json::json;

use crate::{agents::team_of_one, delegation::allow};

const ALPHA: (&str, &str) = ("team", "alpha");

#[track_caller]
fn shows(site: &Http, path: &str, words: &[&str]) -> String {
    let page = site.page(path);
    words.iter().for_each(|words| assert!(page.contains(words), "{path} lacks {words:?}: {page}"));
    page
}

#[test]
fn what_needs_you_is_not_hidden_behind_notes_or_decided_requests() {
    let space = Space::with_run();
    let (site, mate) = (space.http(&space), space.teammate("mate"));
    let id =
        mate.ok("request authorize --change 'Drop the table' --blast-radius All --to-person admin")["id"]
            .clone();
    let theirs = space.http(&mate);
    (0..45).for_each(|_| drop(theirs.act("send", &[ALPHA, ("to", "admin"), ("text", "Progress")])));
    for _ in 0..51 {
        let other = mate.ok("request authorize --change Other --blast-radius None --to-person admin");
        site.act("accept_request", &[("target", text(&other["id"]))]);
    }
    mate.ok(r"team-run send --to admin --kind question --body 'Delete *.pyc and __pycache__ in C:\dir\*'");
    for handle in ["W1", "W2"] {
        mate.ok("work create --title Theirs --owner mate");
        mate.ok(&format!("work start {handle}"));
        mate.ok(&format!("work submit {handle} --result-summary Done"));
    }
    let question = r"Delete *.pyc and __pycache__ in C:\dir\*";
    shows(
        &site,
        "/",
        &[
            "(4) Needs you",
            "Drop the table",
            "Approve",
            question,
            "Review W1",
            "Review W2",
            "More is waiting",
        ],
    );
    assert_eq!(each(&space.ok("team-run status")["requests"], "id"), [text(&id)]);
    assert_eq!(each(&space.ok("inbox")["requests"], "id"), [id]);
    assert!(space.read("report").contains("Drop the table"));
    assert!(!shows(&site, "/teams/alpha?tab=requests", &["Earlier Requests"]).contains("Drop the table"));
    let last = each(&space.ok("request list --all")["requests"], "id").swap_remove(49);
    shows(&site, &format!("/teams/alpha?tab=requests&before={}", text(&last)), &["Drop the table"]);
}

#[test]
fn a_question_that_is_only_acknowledged_still_needs_you() {
    let (space, dev) = team_of_one();
    space.ok("work create --title One --owner dev");
    dev.next_turn().say("RESULT: question\nWhich colour?");
    let inbox = space.until("member inbox", |inbox| inbox["messages"] != json!([]));
    assert_eq!(each(&inbox["messages"], "body"), ["Which colour?"]);
    space.ok(&format!("member message ack --message-id {}", inbox["messages"][0]["id"]));
    shows(&space.http(&space), "/", &["Which colour?"]);
}

#[test]
fn an_option_goes_only_with_an_approval_and_an_approval_needs_one() {
    let (space, dev) = team_of_one();
    space.ok("work create --title One --owner dev");
    let (site, turn) = (space.http(&space), dev.next_turn());
    let id = turn
        .ok("request authorize --change Drop --blast-radius All --option 'Drop it now' --option Later")["id"]
        .clone();
    let refusal = site.post("/act", &[("do", "accept_request"), ("target", text(&id))]).json();
    assert_eq!(refusal["error"]["message"], "no option is chosen");
    let refusal =
        site.post("/act", &[("do", "decline_request"), ("target", text(&id)), ("option", "Later")]).json();
    assert_eq!(
        [&refusal["error"]["message"], &refusal["error"]["next_step"]],
        ["declining needs a reason", ""]
    );
    site.act("decline_request", &[("target", text(&id)), ("option", "Drop it now"), ("text", "No, never")]);
    assert_eq!(each(&turn.ok("member inbox")["messages"], "body"), ["No, never"]);
}

#[test]
fn an_authorization_ends_with_the_work_or_the_run_that_asked_for_it_and_wakes_nobody() {
    let (space, dev) = team_of_one();
    for (turns, cancel) in [(1, "work cancel W1"), (2, "team-run cancel")] {
        space.ok("work create --title One --owner dev");
        let turn = dev.next_turn();
        turn.act("start");
        let id = turn.ok("request authorize --change Deploy --blast-radius All")["id"].clone();
        space.ok(cancel);
        assert_eq!(space.ok(&format!("request show {id}"))["status"], "cancelled");
        space.refused(&format!("request accept {id}"), "INVALID_TRANSITION");
        space.wait_for_events("turn_ended", turns);
        assert_eq!(dev.turns(), turns);
        assert!(!space.http(&space).page("/").contains("Approve"));
    }
}

#[test]
fn a_diff_names_every_file_with_its_true_counts_and_each_line_can_be_reached() {
    let space = Space::up();
    let (dev, repository) = (Puppet::on(&space, "dev"), space.project("app"));
    repository.commit_after("echo same > 'old name'");
    space.open_run(&format!("--project app --member {}", dev.spec()));
    space.ok("work create --title One --owner dev");
    let turn = dev.next_turn();
    turn.write("a-long", String::from_iter((1..=12_000).map(|number| format!("line {number}\n"))));
    turn.write("b-huge", format!("{}\n", "x".repeat(999)).repeat(3000));
    turn.submit(
        "echo 'fn main() {}' > 'c*.rs'; mkdir tests; echo ok > tests/z; git mv 'old name' 'new name'",
    );
    let site = space.http(&space);
    let listed = "5 files +15002 −0 tests/z Test +1 −0 a-long +12000 −0 b-huge +3000 −0 c*.rs +1 −0 old name → new name +0 −0";
    shows(&site, "/teams/alpha/work/W1/diff", &[listed, "11002 more lines"]);
    shows(&site, "/teams/alpha/work/W1/diff?path=a-long&skip=11000", &["line 12000"]);
    shows(&site, "/teams/alpha/work/W1/diff?path=b-huge", &["too long to show whole"]);
    let small = site.get("/teams/alpha/work/W1/diff?path=c*.rs").body;
    assert!(small.contains(r#"<b class="keyword">fn</b>"#), "{small}");
}

#[test]
fn work_that_is_done_only_in_part_is_marked_wherever_it_is_counted() {
    let space = Space::with_run();
    space.ok("work create --title One --owner admin");
    let (site, about) = (space.http(&space), [ALPHA, ("work", "W1")]);
    shows(&site, "/teams/alpha/work/W1", &["Start it"]);
    site.act("start", &about);
    shows(&site, "/teams/alpha/work/W1", &["Submit it for review"]);
    site.act("submit", &[&about[..], &[("text", "RESULT: partial")]].concat());
    site.act("accept", &about);
    shows(&site, "/teams/alpha", &["1 only in part", "One Partial"]);
    shows(&site, "/", &["1 of 1 done , 1 only in part"]);
    assert!(space.read("team-run status").contains("1 done (1 only in part"));
}

#[test]
fn urgent_work_that_waits_has_a_card_and_is_in_the_graph_however_much_else_is_open() {
    let space = Space::with_run();
    space.write("plan.md", String::from_iter((1..=32).map(|number| format!("- Task {number}\n"))));
    space.ok("work import plan.md");
    space.ok("work create --title Hotfix --priority urgent --depends-on W32");
    shows(&space.http(&space), "/teams/alpha", &["Open 33 W33 Urgent Hotfix After W32", "All 33"]);
    shows(&space.http(&space), "/teams/alpha?tab=graph", &["Hotfix (after W32)", "Task 32"]);
}

#[test]
fn the_graph_leaves_out_what_was_done_long_ago_and_says_so() {
    let space = Space::with_run();
    let task = |number: usize| format!("[[work]]\ntitle = 'Task {number}'\nowner = 'admin'\n");
    space.write("plan.toml", String::from_iter((1..=502).map(task)));
    space.ok("work import plan.toml");
    space.ok("work depend W2 --add W1");
    space.database().column(
        "UPDATE work SET status = 'done', ready = true, seq = handle;
         UPDATE team_run SET done_count = 502; UPDATE team SET revision = revision + 1",
    );
    shows(&space.http(&space), "/teams/alpha?tab=graph", &["No unfinished or recent Work waits"]);
}

#[test]
fn an_empty_field_of_the_budget_is_no_limit_and_a_repeated_pause_is_a_pause() {
    let space = Space::with_run();
    let site = space.http(&space);
    site.act("budget", &[ALPHA, ("usd", "5"), ("turns", "9")]);
    assert!(site.get("/teams/alpha").body.contains(r#"name="usd" min="0" step="any" value="5""#));
    site.act("budget", &[ALPHA, ("usd", ""), ("turns", "9")]);
    let budget = space.ok("team-run status")["budget"].clone();
    assert_eq!((&budget["usd"], &budget["turns"]), (&json!(null), &json!(9)));

    for _ in 0..2 {
        site.act("pause", &[ALPHA, ("key", "whose reply was lost")]);
        assert!(site.get("/").body.contains("dot paused"));
        assert_eq!(space.ok("team-run resume")["status"], "running");
    }
}

#[test]
fn an_agent_is_not_said_to_be_working_while_its_run_is_paused_or_its_node_is_offline() {
    let space = Space::up();
    let far = space.node("far", &space.address);
    let (dev, daemon) = (Puppet::on(&far, "dev"), far.start_daemon());
    space.open_run(&format!("--node far --member {}", dev.spec()));
    space.ok("work create --title One --owner dev");
    dev.next_turn().act("start");
    space.ok("team-run pause --interrupt");
    space.wait_for_events("turn_ended", 1);
    let member = space.member("dev");
    assert_eq!([&member["state"], &member["action"]], ["waiting", "the run is paused"]);

    space.ok("team-run resume");
    dev.next_turn();
    harness_tests::signal(daemon.pid(), Signal::SIGKILL);
    space.until("node show far", |node| node["online"] == false);
    assert_eq!(space.member("dev")["state"], "offline");
    shows(&space.http(&space), "/teams/alpha", &["Offline W1 unknown, because far is offline"]);
    assert!(space.read("team-run board-summary").contains("offline: dev (W1)"));
}

#[test]
fn an_earlier_run_has_its_own_mail_and_says_where_its_work_went() {
    let space = Space::with_run();
    let (site, first) = (space.http(&space), space.ok("team-run status")["id"].clone());
    space.ok("work create --title Unfinished");
    space.ok("team-run send --to admin --body Monday");
    space.ok("team-run cancel");
    space.ok("team-run create --team alpha --objective Again");
    space.ok("work create --title Newer");
    space.ok("team-run send --to admin --body Tuesday");
    let earlier = format!("/teams/alpha?team_run_id={}", text(&first));
    assert!(!shows(&site, &earlier, &["Left to a later run", "W1 Unfinished"]).contains("Newer"));
    assert!(!shows(&site, &format!("{earlier}&tab=report"), &["Left to a later run"]).contains("Report"));
    assert!(!shows(&site, &format!("{earlier}&tab=conversations"), &["Monday"]).contains("Tuesday"));
    let view = site.get(&format!("/v1/views/team-workspace/alpha?team_run_id={}", text(&first))).json();
    assert_eq!(each(&view["messages"], "body"), ["Monday"]);
}

#[test]
fn corrections_need_those_who_decide_them_and_all_can_be_reached() {
    let space = Space::with_run();
    let mate = space.teammate("mate");
    space.ok("work create --title 'Mend the cache'");
    let record =
        "insight record --basis inference --confidence low --limitations None --evidence record:work:W1@1";
    let original = space.ok(&format!("{record} --claim Safe"))["id"].clone();
    let correct = |number| {
        mate.ok(&format!(
            "{record} --claim 'Stale {number}.' --supersedes {original}@1 --correction-reason Seen"
        ))
    };
    let first = Vec::from_iter((1..=21).map(correct))[0]["id"].clone();
    let (site, theirs) = (space.http(&space), space.http(&mate));
    shows(&site, "/", &["Review the correction", "More is waiting"]);
    shows(
        &site,
        "/knowledge",
        &["Accept the correction", "More corrections", "W1 Mend the cache at version 1"],
    );
    shows(&site, "/knowledge?corrections=20", &["Stale 1."]);
    let timeline = site.get("/teams/alpha?tab=timeline").body;
    assert!(timeline.contains(&format!("/knowledge/{}", text(&first))), "{timeline}");
    shows(&theirs, "/", &["Nothing needs you"]);
    assert!(!shows(&theirs, "/knowledge", &["for the original's author to decide"]).contains("Accept the"));
    site.act("reject_insight", &[("target", text(&first))]);
    assert!(!site.page("/").contains("Stale 1."));
}

#[test]
fn a_failed_checks_log_is_shown_letter_for_letter() {
    let space = Space::up();
    let (dev, _) = (Puppet::on(&space, "dev"), space.project("app"));
    space.open_run(&format!("--project app --member {}", dev.spec()));
    space.ok("work create --title One --owner dev --check 'cat log; false'");
    dev.next_turn().submit("printf '# total 2\\n- __init__ **failed**\\n' > log");
    space.wait_for_events("work_returned", 1);
    let page = space.http(&space).get("/teams/alpha/work/W1").body;
    assert!(
        page.split("Latest reason")
            .nth(1)
            .unwrap()
            .split("Context")
            .next()
            .unwrap()
            .contains("# total 2\n- __init__ **failed**")
    );
}

#[test]
fn each_alert_leads_to_its_remedy() {
    let (space, dev) = team_of_one();
    let site = space.http(&space);
    space.ok("work create --title One --owner admin");
    space.ok("work create --title Two --owner dev --depends-on W1");
    space.ok("work cancel W1");
    shows(&site, "/", &["Dependency cancelled", "Open W2"]);
    shows(&site, "/teams/alpha/work/W1", &["Have it done afresh"]);
    shows(&site, "/teams/alpha/work/W2", &["Stop waiting for W1"]);
    site.act("depend", &[ALPHA, ("work", "W2"), ("target", "W1")]);

    dev.next_turn().end();
    dev.next_turn().end();
    space.wait_for_alert("no_progress for admin");
    shows(&site, "/teams/alpha/work/W2", &["Resume the run, to try again"]);
    site.act("resume_run", &[ALPHA]);
    dev.next_turn().was_told(&["W2"]);
    assert_eq!(site.act("retry", &[ALPHA, ("work", "W1")]), "W3 is open.");
}

#[test]
fn requests_show_how_they_stand_and_lead_to_their_work_and_back() {
    let (space, dev) = team_of_one();
    space.ok("work create --title One --owner dev");
    let (site, turn) = (space.http(&space), dev.next_turn());
    turn.act("start");
    let id = text(&turn.ok("request ask --to-person admin --body Which?")["id"]).to_owned();
    assert!(site.get("/teams/alpha/work/W1").body.contains(&format!("/requests/{id}")));
    assert!(site.get(&format!("/requests/{id}")).body.contains("/teams/alpha/work/W1"));
    site.act("defer_request", &[("target", &id)]);
    shows(&site, "/", &["W1 Deferred"]);
    shows(&site, "/teams/alpha", &["Open Requests Deferred Which?"]);
    site.act("answer_request", &[("target", &id), ("text", "That")]);
    assert!(!site.page("/teams/alpha").contains("Open Requests"));
    assert!(!shows(&site, "/teams/alpha?tab=timeline", &["question to admin"]).contains(&id));
    assert!(site.get("/teams/alpha?tab=timeline").body.contains(&format!("/requests/{id}")));

    space.team("beta", "");
    allow(&space, "alpha", "beta");
    space.ok("request delegate --team alpha --work-id W1 --to-team beta --outcome Parser");
    shows(&site, "/", &["Delegation admin of Team alpha to Team beta"]);
}

#[test]
fn an_archived_team_is_listed_and_a_long_objective_is_all_there() {
    let space = Space::up();
    space.ok("team create alpha");
    space.ok(&format!("team-run create --team alpha --objective '{} The end.'", "word ".repeat(300)));
    let id = space.ok("team-run cancel")["team_id"].clone();
    space.ok("team archive alpha");
    space.ok("team create alpha");
    let site = space.http(&space);
    assert!(
        shows(&site, "/teams", &["Archived"]).contains("alpha")
            && site.get("/teams").body.contains(&format!("/teams/{}", text(&id)))
    );
    shows(&site, &format!("/teams/{}", text(&id)), &["Archived", "The end."]);
}

#[test]
fn a_finished_team_starts_again_with_more_agents_on_more_machines_and_its_roster_can_be_changed() {
    let space = Space::up();
    let (repository, far) = (space.project("app"), space.node("far", &space.address));
    far.clone_of(&repository);
    let (_puppets, _daemon) = ([Puppet::on(&space, "dev"), Puppet::on(&far, "dev")], far.start_daemon());
    space.until("node show far", |node| node["projects"] != json!([]));
    space.open_run("--project app --member dev:developer:dev");
    space.ok("team-run budget --usd 7");
    space.ok("team-run cancel");
    let site = space.http(&space);
    shows(&site, "/start", &["Team alpha: app on", "A new Team: app on far", "As many again on far"]);
    assert!(site.get("/start").body.contains(r#"value="7""#));

    let form = [
        ALPHA,
        ("objective", "Build it"),
        ("provider", "dev"),
        ("agents", "2"),
        ("also on far", "on"),
        ("turns", "50"),
    ];
    let preview = site.post("/act", &[&[("do", "preview")], &form[..]].concat()).json();
    assert!(text(&preview["preview"]).contains("<strong>lead</strong>, an agent Host, splits"));
    assert!(text(&preview["preview"]).contains("nothing is accepted for you"));
    let unknown = site.post("/act", &[("do", "preview"), ("backlog", "- One\n  Depends on: W7")]).json();
    assert_eq!(unknown["error"]["message"], "there is no Work \"W7\" to refer to");
    let unoffered =
        site.post("/act", &[("do", "create_run"), ALPHA, ("objective", "X"), ("provider", "sh")]).json();
    assert!(text(&unoffered["error"]["message"]).contains("sh"), "{unoffered}");
    site.act("create_run", &form);
    let run = space.ok("team-run status");
    assert_eq!(json!([run["host"], run["budget"]["usd"], run["budget"]["turns"]]), json!(["lead", null, 50]));
    assert_eq!(each(&run["members"], "node").iter().filter(|node| *node == "far").count(), 2);
    shows(&site, "/teams/alpha", &["dev on far"]);

    space.person("pat");
    site.act("remove_helper", &[ALPHA, ("target", "far")]);
    site.act("scale", &[ALPHA, ("target", "dev"), ("agents", "1")]);
    site.act("add_agent", &[ALPHA, ("target", "qa"), ("provider", "dev"), ("agents", "1")]);
    site.act("add_person", &[ALPHA, ("target", "pat")]);
    site.act("remove_member", &[ALPHA, ("target", "qa")]);
    site.act("instruct", &[ALPHA, ("text", "Use tabs")]);
    let team = space.until("team show", |team| team["members"].as_array().unwrap().len() == 4);
    assert_eq!(
        json!([each(&team["members"], "name"), team["instructions"]]),
        json!([["admin", "dev", "lead", "pat"], "Use tabs"])
    );
}

#[test]
fn the_merge_queue_shows_each_place_and_what_is_being_checked() {
    let team = crate::mornings::team(2);
    team.sh("touch ~/hold");
    team.add(crate::mornings::GREEN, [crate::mornings::OWN_FILE; 2]);
    team.until("team-run status", |run| run["queue"]["length"] == 2 && run["queue"]["checks"] != json!([]));
    shows(
        &team.http(&team),
        "/teams/alpha",
        &["Merge queue 2 waiting", "1. W", "2. W", "Running check-pass:test W"],
    );
    shows(&team.http(&team), "/teams/alpha", &["Spend unknown", "Tokens unknown"]);
}
