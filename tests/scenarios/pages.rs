//! The report: what needs you, where to look, and everybody's words as text.

use harness_tests::{
    Backlog, Puppet, Space, each, text,
    webhook::{Health, Webhook},
};
use pulldown_cmark::{Event, Options, Parser, Tag};
use serde_json::{Value, json};

use crate::mornings::{GREEN, OWN_FILE, land, team};

fn works(team: &Backlog) -> Value {
    let is_tried =
        |report: &Value| each(&report["teams"][0]["works"], "new_tests_untried").iter().all(|it| it == false);
    team.until("report", is_tried)["teams"][0]["works"].take()
}

#[test]
fn it_says_where_to_look() {
    let team = Backlog::new(Space::up(), 1, "true");
    team.repository.write(
        "harness.toml",
        "[checks.test]\nrun = 'for t in tests/*; do sh $t || exit; done'\n\
         [checks.flake]\nrun = '[ ! -e flaky ] || ! mkdir ~/failed-once'\n",
    );
    team.repository.commit_after("mkdir tests && echo '[ -e README ]' > tests/old && echo a > tool");
    team.ok("team sync");
    land(
        &team,
        &[
            "echo a > a; echo '[ -e a ]' > tests/a; echo 'SUMMARY: Adds a.'",
            "echo b > b; echo true > tests/b",
            "mkdir -p .github/workflows; touch .github/workflows/ci.yml package.json; chmod +x tool",
            "for a in 1 2 3 4 5 6; do for b in 1 2 3 4 5; do echo > f$a$b; done; done; echo 'ASSUMPTIONS: Thirty will do.'",
            "touch flaky",
        ],
    );
    team.write("user/works/W6.again", "true");
    team.add_from(6, "", ["rm README; echo true > tests/old"]);
    team.until_reviewable("W6");
    team.ok("work accept W6");
    team.add_from(7, "gates = ['review']", ["touch c; git add c; git commit -qm c; harness work submit --result-summary 'RESULT: partial'; exit"]);
    team.until_work("W7", "review");
    team.until("work show W7", |work| work["stage"] == "judging");
    team.ok("work waive W7 --gate review --reason 'No time'");
    team.until_reviewable("W7");
    team.ok("work accept W7");

    let works = works(&team);
    let kinds = works.as_array().unwrap().iter().map(|work| each(&work["concerns"], "kind"));
    assert_eq!(
        json!(kinds.collect::<Vec<_>>()),
        json!([
            [],
            ["idle_tests"],
            ["permissions", "ci", "dependencies"],
            ["large", "assumptions"],
            ["flaky_check"],
            ["changed_tests", "idle_tests"],
            ["waived_gate", "not_done"]
        ])
    );
    let first = &works[0];
    assert_eq!(
        json!([
            first["summary"],
            first["files"],
            first["added"],
            first["new_tests_fail_without_code"],
            works[5]["returns"]
        ]),
        json!(["Adds a.", 2, 2, true, 1])
    );
    let page = team.read("report");
    let order = [
        "Where to look",
        "Changed or removed tests: W6",
        "(accepted by admin)",
        "Thirty will do.",
        "W1 Item 1",
        "7 landed",
    ];
    order.iter().fold(&*page, |rest, words| {
        rest.split_once(words).unwrap_or_else(|| panic!("no {words:?} in {page}")).1
    });
}

#[test]
fn of_200_works_what_needs_attention_is_on_the_first_screen_and_titles_stay_text() {
    let team = team(1);
    let odd = "**b** <img src=x> [a](http://x) `c` @all #1 | \u{1b}[2J\u{1b}]0;x\u{7}";
    let plan: String =
        (1..=197).map(|number| format!("[[work]]\ntitle = 'Chore {number}'\nowner = 'admin'\n")).collect();
    team.write("chores.toml", plan);
    team.ok("work import chores.toml");
    // Finishing each through the CLI would take minutes.
    team.database().column(
        "UPDATE work SET status = 'done', result_summary = 'Tidied.';
         UPDATE team_run SET done_count = 197; UPDATE team SET revision = revision + 1",
    );
    team.write("user/works/W198", "touch package.json");
    team.write("user/works/W199", OWN_FILE);
    team.harness("work create --owner dev1 --accept-when-green --title").arg(odd).output().unwrap();
    team.until_work("W198", "done");
    team.ok("work create --title Read --owner dev1");
    team.until_reviewable("W199");
    team.write("user/works/W200", "echo 'RESULT: question'; echo 'Which colour?'; exit");
    team.ok("work create --title Ask --owner dev1");
    team.until("report", |report| each(&report["teams"][0]["needs"], "kind") == ["review", "question"]);

    let page = team.read("report");
    let screen = Vec::from_iter(page.lines().take(24)).join("\n");
    for words in [
        "`harness work show W199 --team alpha`",
        "Which colour?",
        "message reply",
        "Dependencies: W198",
        "<img src=x>",
    ] {
        assert!(screen.contains(words), "no {words:?} in {screen}");
    }
    assert!(page.lines().count() > 200 && !page.contains(['\u{1b}', '\u{7}']));

    let markdown = team.read("report --markdown");
    let mut words = String::new();
    for event in Parser::new_ext(&markdown, Options::all() - Options::ENABLE_SMART_PUNCTUATION) {
        match event {
            Event::Text(text) => words += &text,
            Event::Code(command) => assert!(command.starts_with("harness ")),
            Event::Start(Tag::Heading { .. } | Tag::List(_) | Tag::Item) | Event::End(_) => {}
            markup => panic!("{markup:?} in {markdown}"),
        }
    }
    assert!(
        words.contains("**b** <img src=x> [a](http://x) `c` @\u{2060}all #\u{2060}1 | \\u{1b}[2J"),
        "{words}"
    );
}

#[test]
fn it_covers_every_team_from_the_last_take_or_from_a_time() {
    let team = team(1);
    land(&team, &[OWN_FILE]);
    team.repository.ok("take");
    let between = team.sh("date -u +%Y-%m-%dT%H:%M:%S.%NZ");
    land(&team, &[OWN_FILE]);
    let beta = team.team("beta", "");
    beta.ok("work create --title Elsewhere");

    let handles =
        |flags: &str| each(&team.ok(&format!("report --team alpha {flags}"))["teams"][0]["works"], "handle");
    assert_eq!([handles(""), handles(&format!("--since {between}"))], [["W2"], ["W2"]]);
    assert_eq!(handles("--since 2020-01-01"), ["W1", "W2"]);
    let page = team.read("report");
    assert!(page.contains("alpha/W2 Item 2") && page.contains("beta/W1 Elsewhere"), "{page}");
    assert_eq!(team.run("report --since yesterday").status, Some(2));
}

#[test]
fn a_notifier_gets_it_when_the_board_is_finished() {
    let team = Backlog::new(Space::up_with(&[("HARNESS_WEBHOOK_ALLOW", "127.0.0.1")]), 1, "true");
    let address = harness_tests::free_address();
    let webhook = Webhook::at(&address, Health::Up);
    team.ok(&format!("notify add http://{address}/"));
    team.add(GREEN, ["touch go.mod"]);
    let posted = webhook.wait_for_posts(1).remove(0);
    let posted = text(&posted["text"]);
    assert!(
        posted.starts_with("[alpha] All the Work is final.") && posted.contains("Dependencies: W1"),
        "{posted}"
    );
}

#[test]
fn what_is_left_begins_with_the_work_that_agents_have_and_counts_no_proposal() {
    let space = Space::up();
    let dev = Puppet::on(&space, "dev");
    space.open_run(&format!("--member {}", dev.spec()));
    let item = |number: usize| {
        let priority = ["low", "normal", "high", "urgent"][number % 4];
        let after = if number == 2 { "depends_on = ['k1']" } else { "" };
        format!(
            "[[work]]\nkey = 'k{number}'\ntitle = 'Item'\npriority = '{priority}'\nclaim_mode = 'host_assign'\n{after}\n"
        )
    };
    space.write("plan.toml", (1..=100).map(item).collect::<String>());
    space.ok("work import plan.toml");
    space.ok("work cancel W3");
    space.ok("work assign --work-id W90 --owner dev");
    let turn = dev.next_turn();
    turn.ok("member work create --title 'A follow-up'");
    turn.say("RESULT: blocked\nSUMMARY: There is no key.");
    space.until_work("W90", "blocked");

    let report = &space.ok("report")["teams"][0];
    let first = [90, 1].into_iter().chain(4..=21).map(|number| format!("W{number}"));
    assert_eq!(each(&report["left"], "handle"), Vec::from_iter(first));
    assert_eq!(report["left"][0]["awaits"], "It is blocked: There is no key.");
    assert!(
        each(&report["needs"], "text").contains(&json!("dev's W90 is blocked. There is no key.")),
        "{report}"
    );
    assert_eq!(
        (&report["left_count"], each(&report["proposals"], "handle")),
        (&json!(99), vec![json!("W101")])
    );
}
