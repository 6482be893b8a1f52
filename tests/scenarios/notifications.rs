//! Telling people of what needs them.

use harness_tests::{
    Space, free_address, text, wait_for, wait_until,
    webhook::{Health, Webhook},
};

use crate::agents::team_of_one;

#[test]
fn a_webhook_that_is_down_slow_or_failing_delays_no_command_and_loses_nothing() {
    let (space, address) = (Space::up(), free_address());
    let pat = space.person("pat");
    pat.refused("notify add hooks.example.com/secret", "INVALID_ARGUMENT");
    pat.ok(&format!("notify add http://{address}/secret"));
    let ask = |number: u8| {
        assert_eq!(
            space.ok(&format!("request ask --to-person pat --body Question{number}"))["notified"],
            true
        )
    };
    let fails_with = |words: &str| {
        pat.until("notify list", |all| {
            all["notifiers"][0]["last_error"].as_str().is_some_and(|it| it.contains(words))
        })
    };

    ask(1);
    assert!(!fails_with("refused").to_string().contains("secret"));
    let webhook = Webhook::at(&address, Health::Slow);
    wait_until("a call to hang", || webhook.calls() == 1);
    ask(2);
    assert_eq!(webhook.calls(), 1);
    webhook.set(Health::Failing);
    fails_with("500");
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
    let ((space, dev), address) = (team_of_one(), free_address());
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
