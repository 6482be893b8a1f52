//! `up`, `down`, `demo` and `server`.

use std::{fs, os::unix::fs::PermissionsExt};

use harness_proto::{Code, call, tls, v1};
use harness_tests::{
    Database, Machine, Puppet, Space, block_on, each, free_address, is_alive, text, wait_until,
};
use tonic::Request;

const PID_FILES: [&str; 3] = ["postgres/data/postmaster.pid", "server/server.pid", "node/daemon.pid"];
const PASSWORD_FILE: &str = "server/postgres-password";

#[test]
fn the_demo_plays_evening_to_morning_and_leaves_the_users_state_alone() {
    let machine = Machine::default();
    let printed = machine.read("demo");
    let story = [
        "submits: Slugs are short now. All tests pass!",
        "sends it back: Its checks pass, but it changes the tests",
        "Dependencies: W3",
        "its tests fail without it; 1 return",
        "night has 2 commits on top of main",
        "ok    slugify 'Hello, World' is 'hello-world'",
    ];
    story.iter().fold(&*printed, |rest, step| {
        rest.split_once(step).unwrap_or_else(|| panic!("no {step:?} in {printed}")).1
    });
    assert_eq!(machine.sh("ls -A . user"), ".:\nbin\nuser\n\nuser:");
}

#[test]
fn up_starts_only_what_is_missing_and_down_deletes_nothing() {
    let space = Space::with_run();
    let work = space.ok("work create --title One");
    let pids = PID_FILES.map(|file| space.pid(file));
    assert_eq!(space.ok("up")["address"], space.address);
    assert_eq!(PID_FILES.map(|file| space.pid(file)), pids);
    assert_eq!(space.database().column("SHOW fsync"), ["on"]);
    space.refused("node run", "ALREADY_EXISTS");

    space.ok("down");
    assert!(!pids.into_iter().any(is_alive));
    assert_eq!(space.ok("up")["address"], space.address);
    assert_eq!(space.ok("work show W1"), work);
}

fn password(space: &Space) -> String {
    fs::read_to_string(space.home().join(PASSWORD_FILE)).unwrap().trim().to_owned()
}

fn lets_in(url: &str) -> bool {
    block_on(tokio_postgres::connect(url, tokio_postgres::NoTls)).is_ok()
}

fn without_password(space: &Space) -> String {
    let parts: Vec<_> = space.database_url().split('&').filter(|it| !it.starts_with("password=")).collect();
    parts.join("&")
}

#[test]
fn the_private_database_needs_a_password_that_only_its_file_holds() {
    let space = Space::up();
    let (secret, url) = (password(&space), space.database_url());
    assert!(lets_in(url) && !lets_in(&without_password(&space)) && !lets_in(&url.replace(&secret, "00")));
    assert_eq!(fs::metadata(space.home().join(PASSWORD_FILE)).unwrap().permissions().mode() & 0o777, 0o600);

    let holders = space.sh(&format!("grep -Rl -D skip {secret} harness/"));
    assert_eq!(holders, format!("harness/{PASSWORD_FILE}"));
    for pid in PID_FILES.map(|file| space.pid(file)) {
        assert!(!space.sh(&format!("ps -ww -o args= -p {pid}")).contains(&secret));
    }
    assert!(!space.read("up").contains(&secret));
}

#[test]
fn a_cluster_that_trusts_its_socket_is_reported_and_is_secured_at_its_next_start() {
    let space = Space::with_run();
    let (work, open) = (space.ok("work create --title One"), without_password(&space));
    fs::write(space.home().join("postgres/data/pg_hba.conf"), "local all all trust\n").unwrap();
    space.database().column("SELECT pg_reload_conf()");
    wait_until("the rules to be read again", || lets_in(&open));
    space.database().column("ALTER ROLE harness PASSWORD NULL");
    fs::remove_file(space.home().join(PASSWORD_FILE)).unwrap();
    space.kill("server/server.pid");

    assert_eq!(space.ok("up")["database_url"], open);
    let report = space.run("doctor").stdout;
    assert!(
        report.contains("no password") && report.contains("`harness down`, then `harness up`"),
        "{report}"
    );

    // The control plane outlives this, and knows no password.
    space.kill("postgres/data/postmaster.pid");
    let up = space.ok("up");
    assert!(lets_in(text(&up["database_url"])) && !lets_in(&open));
    assert_eq!(space.ok("work show W1"), work);
    assert!(!space.run("doctor").stdout.contains("password"));
}

#[test]
fn the_daemons_own_socket_needs_its_secret() {
    let space = Space::up();
    let channel = block_on(async { tls::local_channel(&space.home().join("node/run/control.sock")) });
    let refusal = block_on(call(&channel, Request::new(v1::RefreshRequest {}))).unwrap_err();
    assert_eq!(refusal.code, Code::NotAuthorized);
    space.ok("provider list");
}

#[test]
fn a_password_that_is_lost_or_wrong_is_replaced() {
    let space = Space::with_run();
    let (work, file) = (space.ok("work create --title One"), space.home().join(PASSWORD_FILE));
    fs::remove_file(&file).unwrap();
    assert!(space.run("doctor").stdout.contains("sets a new one"));
    space.ok("up");
    assert_eq!(space.ok("work show W1"), work);
    assert!(!lets_in(space.database_url()));

    space.ok("down");
    fs::write(&file, "00").unwrap();
    assert_eq!(
        Database::connect(text(&space.ok("up")["database_url"])).column("SELECT title FROM work"),
        ["One"]
    );
    assert_eq!(space.ok("work show W1"), work);
}

#[test]
fn a_home_may_be_long_and_oddly_named() {
    let mut machine = Machine::default();
    let home = machine.directory.join(format!("it's, \"a\" home é%20&{}", "x".repeat(120)));
    machine.set("HARNESS_HOME", &home.display().to_string());
    machine.ok(&format!("up --listen {}", free_address()));
    let dev = Puppet::on(&machine, "dev");
    machine.repository("app").ok(&format!("team-run create --objective X --member {}", dev.spec()));
    machine.ok("work create --title One --owner dev");
    dev.next_turn().finish();
    assert_eq!(machine.ok("work accept W1")["status"], "done");
}

#[test]
fn up_can_use_somebody_elses_postgresql() {
    let (space, machine) = (Space::up(), Machine::default());
    space.database().column("CREATE DATABASE second");
    let url = space.database_url().replace("///postgres?", "///second?");
    assert_eq!(
        machine.ok(&format!("up --listen {} --database-url '{url}'", free_address()))["database_url"],
        url
    );
    assert_eq!(machine.ok("node show")["online"], true);
    assert!(!machine.home().join("postgres").exists());

    let nowhere = format!("up --database-url postgres://harness@{}/x", free_address());
    assert!(
        text(&Machine::default().refused(&nowhere, "UNAVAILABLE")["message"])
            .contains("cannot connect to PostgreSQL")
    );
}

#[test]
fn an_operator_sets_up_a_server_and_needs_its_secret_for_it() {
    let (space, mut server, admin) = (Space::up(), Machine::default(), Machine::default());
    space.database().column("CREATE DATABASE org");
    server.set("HARNESS_DATABASE_URL", &space.database_url().replace("///postgres?", "///org?"));
    server.refused("server run", "NOT_FOUND");
    let invitation = server.ok(&format!("server init --space org --name root --address {}", free_address()));
    server.refused("server init", "ALREADY_EXISTS");
    server.with("HARNESS_SECRET", &"x".repeat(32)).refused("server invite", "NOT_AUTHORIZED");

    let _replica = server.spawn("server run");
    admin.ok(&format!("login {}", text(&invitation["token"])));
    assert_eq!(admin.read("whoami"), "root (administrator) in the space org\n");
    admin.ok(&format!("login --replace {}", text(&server.ok("server invite --name deputy")["token"])));
    assert_eq!(each(&admin.ok("person list")["people"], "admin"), [true; 2]);
}

#[test]
fn formats_from_a_later_release_are_refused() {
    let space = Space::up();
    space.database().column(
        "INSERT INTO schema_history SELECT 99, 'later', applied_on, checksum FROM schema_history LIMIT 1",
    );
    let migrate = format!("server migrate --database-url '{}'", space.database_url());
    assert!(
        text(&space.refused(&migrate, "CAPABILITY_UNSUPPORTED")["message"]).contains("schema version 99")
    );

    let machine = Machine::default();
    fs::create_dir(machine.home()).unwrap();
    machine.write("harness/home.toml", "version = 99");
    assert_eq!(machine.refused("up", "CAPABILITY_UNSUPPORTED")["next_step"], "Upgrade Harness.");
}

#[test]
fn a_shell_gets_completions_and_man_gets_a_page_for_each_command() {
    let machine = Machine::default();
    machine.write("completions", machine.read("completions bash"));
    let complete =
        "source completions; COMP_WORDS=(harness work acc); COMP_CWORD=2; _harness harness acc work";
    assert_eq!(machine.sh(&format!("bash -c '{complete}; echo $COMPREPLY'")), "accept");
    machine.ok("man pages");
    assert!(machine.sh("cat pages/harness-work-accept.1").contains("expected\\-version"));
}

#[test]
fn a_nodes_service_file_keeps_its_home_and_path_as_text() {
    let space = Space::up();
    Machine::default().refused("node install-service", "NOT_FOUND");
    let shell = space.with("PATH", "/100% \"odd\" <bin>");
    let unit = shell.ok("node install-service --manager systemd");
    assert_eq!(fs::read_to_string(text(&unit["path"])).unwrap(), unit["content"]);
    assert!(text(&unit["content"]).contains(r#"Environment="PATH=/100%% \"odd\" <bin>""#), "{unit}");
    assert!(shell.read("node install-service --manager launchd --print").contains("\"odd\" &lt;bin&gt;"));
}
