//! Bad input gets its cause and a next step, and unusual text stays text.

use std::process::Stdio;

use harness_tests::{Machine, Outcome, Space, each, text};
use serde_json::{Value, json};

const PLAN: &str = r#"# План
[[work]]
key = "схема"
title = "設計する: the schema"
context = """
première ligne
שורה שנייה
"""

[[work]]
key = "api"
title = "Write the API"
depends_on = ["схема"]
priority = "High"
"#;

#[test]
fn a_plan_imports_the_same_however_it_was_saved() {
    let space = Space::with_run();
    let import = |content: String| -> Vec<Value> {
        let name = format!("{}.toml", content.len());
        space.write(&name, content);
        let handles = each(&space.ok(&format!("work import {name}"))["works"], "handle");
        let works = handles.iter().map(|handle| space.ok(&format!("work show {handle}")));
        works.map(|work| json!([work["title"], work["context"], work["priority"], work["ready"]])).collect()
    };
    let clean = import(PLAN.to_owned());
    assert_eq!(clean[0], json!(["設計する: the schema", "première ligne\nשורה שנייה\n", "normal", true]));
    assert_eq!(clean[1], json!(["Write the API", "", "high", false]));
    assert_eq!(import(PLAN.replace('\n', "\r\n")), clean);
    assert_eq!(import(format!("\u{feff}{}", PLAN.replace('\n', "\r\n").trim_end())), clean);
}

#[test]
fn a_plan_with_one_mistake_imports_nothing_and_says_where_it_is() {
    let space = Space::with_run();
    let utf16: Vec<u8> = format!("\u{feff}{PLAN}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let mistakes: [(Vec<u8>, &str, &str); 9] = [
        (
            PLAN.replace("title = \"W", "titel = \"W").into(),
            "INVALID_ARGUMENT",
            "line 12: unknown field `titel`",
        ),
        (PLAN.replace("API\"", "API").into(), "INVALID_ARGUMENT", "line 12"),
        (PLAN.replace("High", "asap").into(), "INVALID_ARGUMENT", "not one of low, normal, high, urgent"),
        (
            PLAN.replace("[\"схема\"]", "['db']").into(),
            "NOT_FOUND",
            "number 2 (key \"api\"): there is no Work \"db\"",
        ),
        (PLAN.replace("\"api\"", "'СХЕМА'").into(), "INVALID_ARGUMENT", "number 1 has the same key"),
        (
            PLAN.replace("context =", "depends_on = 'api'\ncontext =").into(),
            "DEPENDENCY_CYCLE",
            "схема depends on api",
        ),
        (format!("{PLAN}owner = 'nobody'").into(), "NOT_FOUND", "has no member \"nobody\""),
        (Vec::new(), "INVALID_ARGUMENT", "the plan has no Work"),
        (utf16, "INVALID_ARGUMENT", "plan.toml is not UTF-8"),
    ];
    space.database().unchanged_by(|| {
        for (content, code, cause) in mistakes {
            space.write("plan.toml", content);
            let refusal = space.refused("work import plan.toml", code);
            assert!(text(&refusal["message"]).contains(cause), "{refusal}");
        }
    });
}

#[test]
fn bad_arguments_name_their_cause_and_store_nothing() {
    let space = Space::with_run();
    space.ok("work create --title One");
    space.write("long.md", "x".repeat((256 << 10) + 1));
    space.write("nul.md", "a\0b");
    space.write("many.toml", "[[work]]\ntitle = 'x'\n".repeat(10_001));
    let unknown = uuid::Uuid::new_v4();
    let cases = [
        ("team add-member dev:claude", "INVALID_ARGUMENT", "\"dev:claude\" has no provider"),
        ("team add-member 'my dev:backend:claude'", "INVALID_ARGUMENT", "contains ' '"),
        ("team show nobody", "NOT_FOUND", "no Team \"nobody\""),
        ("work show W9", "NOT_FOUND", "no Work W9"),
        (&format!("work show {unknown}"), "NOT_FOUND", &format!("no Work {unknown}")),
        (&format!("team-run status --id {unknown}"), "NOT_FOUND", "no run"),
        ("work assign W1 --owner admn", "NOT_FOUND", "no member \"admn\""),
        ("work create --title ' '", "INVALID_ARGUMENT", "the title is empty"),
        (
            &format!("work create --title {}", "語".repeat(501)),
            "LIMIT_EXCEEDED",
            "501 characters, and the limit is 500",
        ),
        (
            "work create --title X --context-file long.md",
            "LIMIT_EXCEEDED",
            "long.md has more than 262144 bytes",
        ),
        ("work create --title X --context-file nul.md", "INVALID_ARGUMENT", "NUL"),
        ("work import many.toml", "LIMIT_EXCEEDED", "10001 Works"),
        ("work import /dev/zero", "LIMIT_EXCEEDED", "more than 16777216 bytes"),
        ("work import missing.toml", "NOT_FOUND", "missing.toml"),
    ];
    space.database().unchanged_by(|| {
        for (command, code, cause) in cases {
            let refusal = space.refused(command, code);
            assert!(text(&refusal["message"]).contains(cause), "{refusal}");
        }
    });
    space.write("longest.md", "x".repeat(256 << 10));
    space.ok(&format!("work create --title {} --context-file longest.md", "語".repeat(500)));
}

#[test]
fn the_exit_status_tells_a_refusal_from_bad_usage_and_from_no_server() {
    let fresh = Machine::default();
    let no_login = fresh.run("team list");
    assert!(no_login.status == Some(3) && no_login.stderr.contains("`harness up`"), "{no_login:#?}");
    assert!(!fresh.home().exists());
    let usage = fresh.run("work create --json");
    assert!(usage.status == Some(2) && usage.stdout.contains("--title"), "{usage:#?}");

    let space = Space::with_run();
    assert_eq!(space.run("work show W1").status, Some(1));
    let dev = space.person("remote");
    space.ok("down");
    for shell in [&**space, &dev.with("HARNESS_RETRY_SECONDS", "1")] {
        let refusal = shell.refused("work create --title X", "UNAVAILABLE");
        assert!(text(&refusal["message"]).contains(&space.address) && refusal["retryable"] == true);
        assert_eq!(shell.run("work list").status, Some(3));
    }
}

#[test]
fn text_is_stored_as_given_and_does_nothing_to_a_terminal() {
    let space = Space::with_run();
    let nasty = "-x '); DROP TABLE work; -- $(id) @file \u{1b}]0;owned\u{7}\u{9b}2J \u{202e}é";
    let quoted = shlex::try_quote(nasty).unwrap();
    let work = space.ok(&format!("work create --title {quoted} --context {quoted}"));
    assert_eq!([&work["title"], &work["context"]], [nasty; 2]);
    for command in ["work show W1", "work list", "work list --brief", "work history W1", "team-run events"] {
        let shown = space.with("CLICOLOR_FORCE", "1").read(command);
        assert!(
            shown.contains("\\u{1b}]0;owned") && !shown.contains(['\u{7}', '\u{9b}', '\u{202e}']),
            "{shown}"
        );
    }
}

#[test]
fn a_closed_pipe_is_not_an_error() {
    let space = Space::with_run();
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let outcome = Outcome::of(space.harness("team-run events").stdout(Stdio::from(writer)));
    assert_eq!((outcome.status, &*outcome.stderr), (Some(0), ""));
}
