//! Telling people of what needs them.

use harness_tests::{
    Machine, Puppet, Shell, Space, free_address, text, wait_for, wait_until,
    webhook::{Health, Webhook},
};
use serde_json::Value;

const ALLOW: &str = "HARNESS_WEBHOOK_ALLOW";
const LOOPBACK: (&str, &str) = (ALLOW, "127.0.0.1");

/// The first notifier, once its last error has these words.
#[track_caller]
fn failing_with(person: &Shell, words: &str) -> Value {
    let has_them =
        |all: &Value| all["notifiers"][0]["last_error"].as_str().is_some_and(|it| it.contains(words));
    person.until("notify list", has_them)["notifiers"][0].clone()
}

#[test]
fn a_webhook_that_is_down_slow_or_failing_delays_no_command_and_loses_nothing() {
    let (space, address) = (Space::up_with(&[LOOPBACK]), free_address());
    let pat = space.person("pat");
    pat.refused("notify add hooks.example.com/secret", "INVALID_ARGUMENT");
    pat.ok(&format!("notify add http://{address}/secret"));
    let ask = |number: u8| {
        assert_eq!(
            space.ok(&format!("request ask --to-person pat --body Question{number}"))["notified"],
            true
        )
    };

    ask(1);
    assert!(!failing_with(&pat, "refused").to_string().contains("secret"));
    let webhook = Webhook::at(&address, Health::Slow);
    wait_until("a call to hang", || webhook.calls() == 1);
    ask(2);
    assert_eq!(webhook.calls(), 1);
    webhook.set(Health::Failing);
    failing_with(&pat, "500");
    ask(3);

    space.kill("server/server.pid");
    // As after a day of failures.
    space.database().column("UPDATE notification SET due_at = NULL");
    space.ok("up");
    assert_eq!(pat.ok("notify list")["notifiers"][0]["failed"], 3);
    webhook.set(Health::Up);
    pat.ok("notify retry");
    pat.until("notify list", |all| all["notifiers"][0]["pending"] == 0);
    let posts = webhook.wait_for_posts(3);
    let questions: Vec<_> = posts.iter().map(|post| text(&post["text"]).lines().last().unwrap()).collect();
    assert_eq!(questions, ["Question1", "Question2", "Question3"]);
}

#[test]
fn authorizations_questions_and_reviews_arrive_with_users_text_as_text() {
    let (space, address) = (Space::up_with(&[LOOPBACK]), free_address());
    let dev = Puppet::on(&space, "dev");
    space.project("app");
    space.open_run(&format!("--project app --member {}", dev.spec()));
    let webhook = Webhook::at(&address, Health::Up);
    space.write("bin/notify-send", "#!/bin/sh\nprintf '%s\\n' \"$4\" >> \"$HOME/desktop\"");
    space.sh("chmod +x bin/notify-send");
    space.feed("notify add -", format!("\u{feff}http://{address}/\r\n").as_bytes()).expect("notify add");
    space.ok("notify add desktop");

    space.ok("work create --title One --owner dev");
    let turn = dev.next_turn();
    turn.ok("request authorize --change '<!channel> @here <http://evil.example|*click*> & <b>' --blast-radius All");
    turn.ok("member message send --to host --body 'Only a note'");
    turn.ok("member message send --to host --kind question --body 'Which port?'");
    turn.submit("touch done");

    let posts = webhook.wait_for_posts(3);
    let texts: Vec<_> = posts.iter().map(|post| text(&post["text"])).collect();
    assert!(
        texts[0]
            .contains("&lt;!channel&gt; @\u{200b}here &lt;http://evil.example|*click*&gt; &amp; &lt;b&gt;"),
        "{texts:?}"
    );
    assert!(
        texts[1].contains("Which port?") && texts[2].contains("W1") && posts[0]["mrkdwn"] == false,
        "{texts:?}"
    );
    let shown = wait_for("the desktop", || {
        std::fs::read_to_string(space.directory.join("user/desktop"))
            .ok()
            .filter(|it| it.contains("Which port?"))
    });
    assert!(shown.contains("&amp; &lt;b&gt;"));
    assert_eq!(space.ok("notify remove desktop")["notifiers"][0]["kind"], "webhook");
}

#[test]
fn a_webhook_on_the_replicas_own_network_is_refused_however_it_is_spelt() {
    let (space, address) = (Space::up(), free_address());
    for host in ["127.0.0.1", "localhost", "2130706433", "0x7f.1", "[::1]", "[::ffff:127.0.0.1]", "a:b@127.1"]
    {
        let add = format!("notify add http://{}/secret", address.replace("127.0.0.1", host));
        let refusal = space.refused(&add, "NOT_AUTHORIZED");
        assert!(text(&refusal["next_step"]).contains(ALLOW), "{host}: {refusal}");
    }
    assert_eq!(space.ok("notify list")["notifiers"], serde_json::json!([]));

    let run = "server run --database-url postgresql:///unused";
    let machine = Machine::default();
    assert!(
        text(&machine.with(ALLOW, "::1,intranet").refused(run, "INVALID_ARGUMENT")["message"])
            .contains("intranet")
    );
    assert!(
        text(&machine.refused(&format!("{run} --webhook-proxy x"), "INVALID_ARGUMENT")["message"])
            .contains("proxy")
    );
}

#[test]
fn a_webhook_is_judged_each_time_it_is_sent_and_what_was_blocked_is_kept() {
    let (space, address) = (Space::up_with(&[LOOPBACK]), free_address());
    let webhook = Webhook::at(&address, Health::Up);
    for host in ["localhost", "127.0.0.1"] {
        space.ok(&format!("notify add http://{}/secret", address.replace("127.0.0.1", host)));
    }
    let restart_allowing = |ranges: &str| {
        space.kill("server/server.pid");
        space.with(ALLOW, ranges).ok("up");
    };

    restart_allowing("127.0.0.2");
    space.ok("notify test");
    let blocked =
        |it: &Value| it["pending"] == 1 && it["last_error"].as_str().is_some_and(|it| it.contains(ALLOW));
    let all = space.until("notify list", |all| all["notifiers"].as_array().unwrap().iter().all(blocked));
    assert!(!all.to_string().contains("secret"));
    assert_eq!(webhook.calls(), 0);

    restart_allowing("127.0.0.2, 127.0.0.0/31");
    space.ok("notify retry");
    webhook.wait_for_posts(2);
}

#[test]
fn a_webhook_follows_no_redirect_and_no_proxy_but_its_own() {
    let (address, other) = (free_address(), free_address());
    let (webhook, elsewhere) = (
        Webhook::at(&address, Health::MovedTo(other[10..].parse().unwrap())),
        Webhook::at(&other, Health::Up),
    );
    let proxy = format!("http://{other}");
    let space = Space::up_with(&[LOOPBACK, ("HTTP_PROXY", &proxy), ("ALL_PROXY", &proxy)]);
    space.ok(&format!("notify add http://{address}/"));
    space.ok("notify test");
    assert_eq!(failing_with(&space, "no redirect is followed")["pending"], 1);
    assert!(webhook.calls() > 0 && elsewhere.calls() == 0);

    space.kill("server/server.pid");
    space.with("HARNESS_WEBHOOK_PROXY", &proxy).ok("up");
    space.ok("notify retry");
    elsewhere.wait_for_posts(1);
}
