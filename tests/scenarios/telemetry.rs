//! Traces, metrics and logs.

use std::{collections::BTreeSet, fs};

use harness_tests::{Collector, Http, Machine, Puppet, Space, free_address, text, wait_for, wait_until};
use serde_json::Value;

const SECRET: &str = "the control plane's own, and nobody else's";

#[test]
fn one_work_is_one_connected_trace_with_no_secret_or_body_in_it_or_in_the_logs() {
    let collector = Collector::default();
    let space = Space::up_with(&[
        ("OTEL_EXPORTER_OTLP_ENDPOINT", &collector.endpoint),
        ("OTEL_BSP_SCHEDULE_DELAY", "100"),
        ("OTEL_METRIC_EXPORT_INTERVAL", "500"),
        ("HARNESS_LOG_FORMAT", "json"),
        ("HARNESS_LOG", "harness=trace,tokio_postgres=trace"),
        ("HARNESS_SECRET", SECRET),
    ]);
    let dev = Puppet::on(&space, "dev");
    space.project("app");
    space.open_run(&format!("--project app --member {}", dev.spec()));
    let invitation = space.ok("person invite guest");
    space.ok(
        "work create --title Private-title --context Private-context --owner dev --check 'echo Private-log'",
    );
    let turn = dev.next_turn();
    turn.ok("member message send --to host --body Private-body");
    turn.refused("work show Private-mistake", "NOT_FOUND");
    turn.submit("echo done > file");

    let wanted = [
        "harness-cli harness work create",
        "harness-control-plane create_work",
        "harness-node-daemon turn",
        "harness-control-plane start_work",
        "harness-control-plane submit_work",
        "harness-node-daemon evaluate",
    ];
    wait_until("the whole trace, with one root", || {
        let spans = collector.spans();
        let Some((_, root)) = spans.iter().find(|(_, span)| span.name == "harness work create") else {
            return false;
        };
        let trace: Vec<_> = spans.iter().filter(|(_, span)| span.trace_id == root.trace_id).collect();
        let names: BTreeSet<String> =
            trace.iter().map(|(service, span)| format!("{service} {}", span.name)).collect();
        let has_parent = |parent: &[u8]| trace.iter().any(|(_, span)| span.span_id == parent);
        wanted.iter().all(|name| names.contains(*name))
            && trace.iter().all(|(_, span)| span == root || has_parent(&span.parent_span_id))
    });
    wait_until("metrics", || collector.has_metric("harness.rpc.duration"));

    let logs = ["server/server.log", "node/daemon.log"]
        .map(|log| fs::read_to_string(space.home().join(log)).unwrap());
    for line in logs.iter().flat_map(|log| log.lines()) {
        assert!(serde_json::from_str::<Value>(line).expect(line)["message"].is_string());
    }
    let told = collector.text() + &logs.concat();
    for private in ["Private-", SECRET, text(&invitation["token"]), &turn.variables["HARNESS_CAPABILITY"]] {
        assert!(!told.contains(private), "{private}");
    }
    assert!(!turn.variables.contains_key("OTEL_EXPORTER_OTLP_ENDPOINT"));
}

#[test]
fn prometheus_gets_every_series_that_the_alert_rules_use() {
    let probes = free_address();
    let space = Space::up_with(&[("HARNESS_METRICS_LISTEN", &probes)]);
    space.refused("team show nobody", "NOT_FOUND");
    let words = include_str!("../../deploy/alerts.yml").split(|c: char| !c.is_ascii_lowercase() && c != '_');
    let series: BTreeSet<&str> = words.filter(|word| word.starts_with("harness_")).collect();
    assert!(series.len() > 5);
    let page = wait_for("every series", || {
        let page = Http::to(&format!("http://{probes}")).get("/metrics").body;
        series.iter().all(|name| page.contains(&format!("\n{name}"))).then_some(page)
    });
    assert!(page.contains(r#"harness_rpc_duration_seconds_count{code="NOT_FOUND",rpc="get_team""#), "{page}");
}

#[test]
fn a_collector_that_is_down_fails_no_command_and_a_wrong_setting_is_named() {
    let space = Space::up();
    let unheard = space.with("OTEL_EXPORTER_OTLP_ENDPOINT", &format!("http://{}", free_address()));
    for protocol in ["http/protobuf", "grpc"] {
        assert_eq!(unheard.with("OTEL_EXPORTER_OTLP_PROTOCOL", protocol).ok("whoami")["name"], "admin");
    }
    let refusal =
        Machine::default().with("HARNESS_LOG_FORMAT", "xml").refused("node run", "INVALID_ARGUMENT");
    assert_eq!(refusal["next_step"], "Set it to text or json.");
}
