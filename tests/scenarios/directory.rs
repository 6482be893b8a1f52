//! Finding people and agents, addresses, direct messages, and logins to several spaces.

use harness_tests::{Mcp, Puppet, Space, each, text};
use serde_json::json;

#[test]
fn who_ranks_by_subject_and_not_by_what_anybody_owns() {
    let space = Space::up();
    let (dev, pat, sam) = (Puppet::on(&space, "dev"), space.person("pat"), space.person("sam"));
    space.open_run(&format!("--member {}", dev.spec()));
    pat.ok("person update --focus Hiring --topic databases --topic 数据迁移");
    sam.ok("person update --focus 'Moving the database'");
    space.ok("work create --title 'Tune the parser' --owner dev");
    let turn = dev.next_turn();
    turn.act("start");

    let found = |topic: &str| each(&sam.ok(&format!("who {topic}"))["matches"], "name");
    assert_eq!(found("Database"), ["pat", "sam"]);
    assert_eq!(found("迁移"), ["pat"]);
    assert_eq!(found("\"'; & ! :*\"").len(), 0);
    assert_eq!(found("").len(), 4);
    let agent =
        Mcp::start(&turn).ok("teamwork_who", json!({"topic": "who knows parsers?"}))["matches"][0].clone();
    assert_eq!([&agent["team"], &agent["name"], &agent["focus"]], ["alpha", "dev", "Tune the parser"]);
    assert!(agent["as_of"].is_string());
}

#[test]
fn an_address_with_two_matches_lists_both_and_sends_nothing() {
    let space = Space::up();
    let (dev, pat) = (Puppet::on(&space, "dev"), space.person("pat"));
    let [alpha, _] = ["alpha", "beta"].map(|name| space.team(name, &format!("--member {}", dev.spec())));
    let node = space.ok("node show")["name"].clone();
    space.database().unchanged_by(|| {
        let addresses = ["--to-agent dev", "--to-person admin", &format!("--to-node {node}")];
        let sends = addresses.map(|address| format!("send {address}"));
        for line in sends.iter().map(String::as_str).chain(["request ask --to-agent dev"]) {
            let error = pat.refused(&format!("{line} --body Hello"), "AMBIGUOUS_RECIPIENT");
            assert!(
                ["alpha/dev", "beta/dev"].iter().all(|it| text(&error["message"]).contains(it)),
                "{error}"
            );
        }
    });
    pat.refused("send --to-agent nobody --body Hello", "NOT_FOUND");

    assert_eq!(pat.ok("send --to-agent Alpha/dev --body 'Mind the cache'")["delivery"], "next_turn");
    assert_eq!(pat.ok("send --to-person admin --personally --body Lunch?")["to"], "admin");
    assert_eq!(each(&space.ok("inbox")["messages"], "body"), ["Lunch?"]);
    assert_eq!(
        (&space.ok("inbox")["messages"], &space.ok("inbox --all")["messages"][0]["body"]),
        (&json!([]), &json!("Lunch?"))
    );
    let mut watcher = space.spawn("member inbox --team alpha --new --wait");
    pat.ok("request ask --to-person admin --body Tea?");
    assert!(watcher.exit_status() == Some(0) && watcher.log().contains("> Tea?"));
    alpha.ok("work create --title One --owner dev");
    let turn = dev.next_turn();
    assert!(turn.prompt.contains("> Mind the cache") && turn.prompt.contains("carries no authority"));
    let sent = Mcp::start(&turn).ok("teamwork_send", json!({"node": node, "text": "Mind the cache"}));
    assert_eq!((&sent["to"], dev.turns()), (&json!("beta/dev"), 1));
}

#[test]
fn a_direct_message_holds_4000_characters_in_any_script() {
    let space = Space::up();
    let pat = space.person("pat");
    for character in ["a", "я", "語", "🦀"] {
        let send = |count: usize| format!("send --to-person pat --body {}", character.repeat(count));
        space.ok(&send(4000));
        space.refused(&send(4001), "LIMIT_EXCEEDED");
        assert_eq!(each(&pat.ok("inbox")["messages"], "body"), [character.repeat(4000)]);
    }
}

#[test]
fn a_home_keeps_a_login_for_each_space() {
    let (mine, theirs) = (Space::with_run(), Space::up());
    let invite = || theirs.ok("person invite visitor")["token"].clone();
    mine.ok(&format!("login {}", invite()));
    mine.refused(&format!("login {}", invite()), "ALREADY_EXISTS");
    let listed = mine.ok("space list")["spaces"].clone();
    assert_eq!(
        (each(&listed, "name"), &listed[1]["current"]),
        (vec![json!("local"), json!("local-2")], &json!(true))
    );
    assert_eq!((&mine.ok("whoami")["name"], &mine.ok("team list")["teams"]), (&json!("visitor"), &json!([])));

    mine.refused("space use nowhere", "NOT_FOUND");
    for back in ["space use Local", "up"] {
        mine.ok("space use local-2");
        mine.ok(back);
        assert_eq!(mine.ok("team show")["name"], "alpha");
    }
}
