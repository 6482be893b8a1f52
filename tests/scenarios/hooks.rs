//! The Stop hook: what installing it does to a user's settings, and whom it tells what.

use std::{fs, os::unix::fs::PermissionsExt};

use harness_tests::{Machine, Mcp, Shell, Space, text, wait_until};
use serde_json::{Value, json};

fn settings(machine: &Machine) -> Value {
    serde_json::from_str(&machine.sh("cat user/.claude/settings.json")).unwrap()
}

/// What the installed hooks say when `session` stops.
fn stop(machine: &Machine, session: &str) -> String {
    let groups = settings(machine)["hooks"]["Stop"].as_array().unwrap().clone();
    let said = groups.iter().map(|group| {
        let input = json!({"session_id": session, "stop_hook_active": false});
        machine
            .with("HARNESS_HOME", "/elsewhere")
            .sh(&format!("echo '{input}' | {}", text(&group["hooks"][0]["command"])))
    });
    said.filter_map(|said| serde_json::from_str::<Value>(&said).ok())
        .map(|said| text(&said["reason"]).to_owned())
        .collect()
}

fn session(machine: &Machine, id: &str) -> Shell {
    machine.with("CLAUDE_CODE_SESSION_ID", id).with("CLAUDE_PROJECT_DIR", "/app")
}

#[test]
fn installing_loses_nothing_can_be_repeated_and_can_be_undone() {
    let machine = Machine::default();
    let theirs = json!({
        "theme": "dünkel",
        "hooks": {"Stop": [{"hooks": [{"type": "command", "command": "say 'done"}]}, {"hooks": []}], "PreToolUse": []},
        "permissions": {"deny": ["Bash(rm:*)"]},
    });
    machine.write("dotfile", format!("\u{feff}{theirs:#}").replace('\n', "\r\n"));
    machine.sh("chmod 640 dotfile; mkdir user/.claude; ln -s ../../dotfile user/.claude/settings.json");

    assert_eq!(machine.ok("hook install member-wake")["changed"], true);
    let mut installed = settings(&machine);
    assert_eq!(machine.ok("hook install member-wake")["changed"], false);
    machine.refused("hook install lead-wake", "NOT_AUTHORIZED");
    assert_eq!(settings(&machine), installed);
    installed["hooks"]["Stop"].as_array_mut().unwrap().pop();
    assert_eq!(installed.to_string(), theirs.to_string());

    assert_eq!(machine.with("HARNESS_HOME", "/other").ok("hook uninstall member-wake")["changed"], false);
    machine.ok("hook uninstall member-wake");
    assert_eq!(machine.sh("test -L user/.claude/settings.json; cat dotfile"), format!("{theirs:#}"));
    assert_eq!(fs::metadata(machine.directory.join("dotfile")).unwrap().permissions().mode() & 0o777, 0o640);

    for (broken, cause) in
        [("{\"a\": 1,}", "line 1"), ("[]", "JSON object"), ("{\"hooks\": {\"Stop\": {}}}", "hooks.Stop")]
    {
        machine.write("dotfile", broken);
        assert!(
            text(&machine.refused("hook install member-wake", "INVALID_ARGUMENT")["message"]).contains(cause)
        );
        assert_eq!(machine.sh("cat dotfile"), broken);
    }
}

#[test]
fn each_session_hears_once_of_its_own_mail_and_of_a_missing_watcher() {
    let space = Space::with_run();
    let mut lead = Mcp::start(&session(&space, "lead"));
    lead.ok("install_lead_wake", json!({}));
    assert_eq!(stop(&space, "lead"), "");
    for name in ["one", "two"] {
        let ticket = lead.ok("create_join_ticket", json!({"name": name}));
        session(&space, name).ok(&format!("join {}", ticket["token"]));
    }
    session(&space, "one").ok("hook install member-wake");

    let advice = stop(&space, "lead");
    let watch = advice.lines().last().unwrap();
    assert!(advice.contains("nothing will wake admin") && stop(&space, "lead").is_empty(), "{advice}");
    assert!(stop(&space, "two").contains("nothing will wake two"));

    let sent = session(&space, "two").ok("member message send --to one,admin --body Hello");
    assert_eq!((&sent["from"], &*stop(&space, "two"), &*stop(&space, "bystander")), (&json!("two"), "", ""));
    assert!(stop(&space, "one").contains("one has unread mail in Team alpha (1)"));
    assert!(stop(&space, "lead").contains("admin has unread mail"));
    assert_eq!(
        (stop(&space, "one"), session(&space, "two").state_of(&sent)),
        (String::new(), json!("queued"))
    );

    assert!(space.sh(watch).contains("> Hello"));
    let watcher = space.spawn("member inbox --new --wait");
    let lock = space.home().join(format!("login/watch-{}", text(&space.ok("team show")["id"])));
    wait_until("it to watch", || fs::File::open(&lock).unwrap().try_lock().is_err());
    assert_eq!(stop(&space, "lead"), "");
    drop(watcher);
    assert!(stop(&space, "lead").contains("nothing will wake admin"));

    space.ok("hook install lead-wake");
    assert!(stop(&space, "bystander").contains("nothing will wake admin"));
    assert_eq!(stop(&space, "two"), "");
    lead.ok("install_lead_wake", json!({"uninstall": true}));
    space.ok("hook uninstall member-wake");
    assert_eq!(settings(&space), json!({}));
}
