//! The operator's PostgreSQL: migrating it, trusting it, restoring it and keeping it small.

use harness_tests::{Cluster, Machine, Puppet, Replicas, Space, each, text, wait_until};
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use serde_json::Value;

const TABLES: &str =
    "SELECT tablename FROM pg_tables WHERE schemaname = 'public' AND tablename <> 'schema_history'";

#[test]
fn a_migration_that_is_killed_midway_leaves_nothing_and_two_at_once_take_turns() {
    let (cluster, mut server) = (Cluster::new(|_| ()), Machine::default());
    server.set("HARNESS_DATABASE_URL", &cluster.url());
    let database = cluster.database();
    // A migration waits for this test once it has made the table `work`.
    database.column(
        "SELECT pg_advisory_lock(1);
         CREATE FUNCTION hold() RETURNS event_trigger LANGUAGE plpgsql AS $$ BEGIN
             IF to_regclass('work') IS NOT NULL THEN PERFORM pg_advisory_xact_lock(1); END IF;
         END $$;
         CREATE EVENT TRIGGER hold ON ddl_command_end EXECUTE FUNCTION hold()",
    );
    let waiting = |count: usize| {
        wait_until("migrations to wait", || {
            database.column("SELECT 1 FROM pg_locks WHERE NOT granted").len() == count
        })
    };
    let mut killed = server.spawn("server migrate");
    waiting(1);
    killed.sigkill();
    let mut rivals = [server.spawn("server migrate"), server.spawn("server migrate")];
    waiting(3);
    assert_eq!(database.column(TABLES), [""; 0]);

    database.column("SELECT pg_advisory_unlock(1)");
    assert_eq!(rivals.each_mut().map(|rival| rival.exit_status()), [Some(0); 2]);
    let migrations =
        std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../control-plane/migrations")).unwrap();
    assert_eq!(database.column("SELECT version FROM schema_history").len(), migrations.count());

    let (mut replicas, space) = Space::served_from(&cluster.url(), &[]);
    space.ok("person invite dev");
    database.unchanged_by(|| (0..2).for_each(|number| replicas.restart(number)));
}

fn authority(name: &str) -> CertifiedIssuer<'static, KeyPair> {
    let mut parameters = CertificateParams::default();
    parameters.distinguished_name.push(DnType::CommonName, name);
    parameters.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    CertifiedIssuer::self_signed(parameters, KeyPair::generate().unwrap()).unwrap()
}

#[test]
fn verify_ca_needs_no_name_and_a_client_certificate_logs_in() {
    let (own, server) = (authority("Own"), Machine::default());
    let issue = |name: &str| {
        let (mut parameters, key) = (CertificateParams::default(), KeyPair::generate().unwrap());
        parameters.distinguished_name.push(DnType::CommonName, name);
        (parameters.signed_by(&key, &own).unwrap().pem(), key.serialize_pem())
    };
    let (theirs, ours) = (issue("nameless"), issue("harness"));
    let cluster = Cluster::new(|cluster| {
        cluster.write("data/server.crt", &theirs.0);
        cluster.write("data/server.key", &theirs.1);
        cluster.write("data/own.pem", &own.pem());
        cluster.write("data/postgresql.auto.conf", "ssl = on\nssl_ca_file = 'own.pem'");
        cluster.write("data/pg_hba.conf", "hostssl all all all cert\nhostnossl all all all trust");
    });
    for (name, pem) in [
        ("own.pem", own.pem()),
        ("other.pem", authority("Other").pem()),
        ("me.crt", ours.0),
        ("me.key", ours.1),
    ] {
        server.write(name, pem);
    }
    let migrate =
        |query: &str| server.run(&format!("server migrate --database-url '{}?{query}'", cluster.url()));
    let me = "sslcert=me.crt&sslkey=me.key";
    for (query, cause) in [
        (format!("sslmode=verify-ca&sslrootcert=other.pem&{me}"), "UnknownIssuer"),
        (format!("sslmode=verify-full&sslrootcert=own.pem&{me}"), "not valid for name"),
        ("sslmode=verify-ca&sslrootcert=own.pem".to_owned(), "client certificate"),
    ] {
        let refusal = migrate(&query).stderr;
        assert!(refusal.contains(cause), "{refusal}");
    }
    migrate(&format!("sslmode=verify-ca&sslrootcert=own.pem&{me}")).expect("migrating");
}

#[test]
fn postgresqls_certificate_is_verified() {
    let (own, key) = (authority("Own"), KeyPair::generate().unwrap());
    let certificate =
        CertificateParams::new(["localhost".to_owned()]).unwrap().signed_by(&key, &own).unwrap();
    let cluster = Cluster::new(|cluster| {
        cluster.write("data/server.crt", &certificate.pem());
        cluster.write("data/server.key", &key.serialize_pem());
        cluster.write("data/postgresql.auto.conf", "ssl = on");
    });
    let server = Machine::default();
    server.write("own.pem", own.pem());
    server.write("other.pem", authority("Other").pem());
    let by_name = cluster.url().replace("127.0.0.1", "localhost");

    for (url, cause) in [
        (format!("{by_name}?sslmode=require"), "invalid peer certificate"),
        (format!("{by_name}?sslrootcert=other.pem"), "UnknownIssuer"),
        (format!("{}?sslrootcert=own.pem", cluster.url()), "not valid for name"),
    ] {
        let refusal = server.refused(&format!("server migrate --database-url '{url}'"), "UNAVAILABLE");
        assert!(text(&refusal["message"]).contains(cause), "{refusal}");
    }
    server.refused(
        &format!("server migrate --database-url '{by_name}?sslrootcert=absent'"),
        "INVALID_ARGUMENT",
    );

    let root = server.directory.join("own.pem");
    let _served =
        Space::served_from(&format!("{by_name}?sslmode=verify-full&sslrootcert={}", root.display()), &[]);
    let encrypted = "SELECT DISTINCT ssl FROM pg_stat_ssl JOIN pg_stat_activity USING (pid) WHERE application_name = 'harness'";
    assert_eq!(cluster.database().column(encrypted), ["t"]);
}

pub fn back_up(cluster: &Cluster) {
    cluster.run(&format!("pg_dump --format=custom --file=backup {}", cluster.url()));
}

/// Returns what `server restored` says.
pub fn restore(cluster: &Cluster, replicas: &mut Replicas) -> Value {
    (0..2).for_each(|number| replicas.stop(number));
    cluster.database().column("DROP SCHEMA public CASCADE; CREATE SCHEMA public");
    cluster.run(&format!("pg_restore --exit-on-error --dbname={} backup", cluster.url()));
    let checks = replicas.server.ok("server restored");
    (0..2).for_each(|number| replicas.start(number));
    checks
}

#[test]
fn what_landed_after_a_backup_is_kept_and_comes_back_as_the_guide_says() {
    let cluster = Cluster::new(|_| ());
    let (mut replicas, space) = Space::served_from(&cluster.url(), &[]);
    let node = space.node("far", &space.address);
    let (dev, repository, _daemon) = (Puppet::on(&node, "dev"), node.project("app"), node.start_daemon());
    space.open_run(&format!("--node far --project app --member {}", dev.spec()));
    space.ok("work create --title One --owner dev");
    dev.next_turn().submit("echo landed > one");
    space.wait_for_events("turn_ended", 1);
    back_up(&cluster);
    space.ok("work accept W1");

    restore(&cluster, &mut replicas);
    space.wait_for_events("integration_restored", 1);
    repository
        .sh("git merge -q $(git for-each-ref --format='%(refname)' refs/harness/saved/alpha/integration)");
    space.ok("team sync");
    space.ok("work cancel W1");
    space.ok("team-run resume");
    assert_eq!(repository.sh("git show harness/alpha/integration:one"), "landed");
}

#[test]
fn a_backup_restored_under_a_live_node_repeats_no_turn() {
    let cluster = Cluster::new(|_| ());
    let (mut replicas, space) = Space::served_from(&cluster.url(), &[]);
    let node = space.node("far", &space.address);
    let [busy, mailed, missed] = ["busy", "mailed", "missed"].map(|name| Puppet::on(&node, name));
    let daemon = node.start_daemon();
    space.open_run(&format!(
        "--node far --member {} --member {} --member {}",
        busy.spec(),
        mailed.spec(),
        missed.spec()
    ));
    let gone = space.person("gone");

    // The backup has a turn under way, and mail for two members that neither has been given.
    space.ok("work create --title One --owner busy");
    let turn = busy.next_turn();
    space.wait_for_events("turn_started", 1);
    for member in ["mailed", "missed"] {
        space.ok(&format!("session stop {member}"));
        space.ok(&format!("member message send --to {member} --response-required --body For-{member}"));
    }
    back_up(&cluster);

    // All of this is lost to the database, but has happened.
    turn.finish();
    space.ok("session start mailed");
    let late = mailed.next_turn();
    assert!(late.prompt.contains("For-mailed"));
    space.wait_for_events("turn_started", 2);
    space.ok("person revoke gone");
    let cursor = space.ok("team-run events")["cursor"].clone();

    assert_eq!(each(&restore(&cluster, &mut replicas)["checks"], "name"), ["admin", "far", "gone", "alpha"]);

    daemon.wait_for_log("has been restored", 1);
    late.wait_until_over();
    assert_eq!(space.ok("team-run status")["pause_reason"], "restored");
    let unseen = space.ok(&format!("team-run events --after-seq {cursor}"));
    assert_eq!(unseen["events"][0]["kind"], "database_restored");
    late.refused("work list", "GENERATION_FENCED");
    assert_eq!(gone.ok("whoami")["name"], "gone");

    space.ok("work cancel W1");
    space.ok("team-run resume");
    ["mailed", "missed"].into_iter().for_each(|member| drop(space.ok(&format!("session start {member}"))));
    assert!(missed.next_turn().prompt.contains("For-missed"));
    space.ok("member message send --to mailed --response-required --body Afterwards");
    let next = mailed.next_turn();
    let (news, owed) = next.prompt.split_once("# You still owe a reply").unwrap();
    assert!(news.contains("Afterwards") && !news.contains("For-mailed") && owed.contains("For-mailed"));
    assert_eq!([&busy, &mailed, &missed].map(Puppet::turns), [1, 2, 1]);
}

#[test]
fn receipts_and_the_logs_of_finished_work_are_deleted_when_they_are_old() {
    let space = Space::with_run();
    for key in ["old", "new"] {
        space.ok(&format!("work create --title {key} --idempotency-key {key}"));
    }
    let database = space.database();
    database.column(
        "UPDATE receipt SET created_at = now() - '8 days'::interval WHERE key = 'old';
         INSERT INTO gate_log SELECT team_id, id, '', title, now() - '91 days'::interval FROM work",
    );
    space.ok("work cancel W1");
    let _fresh_replica = space.replica();
    wait_until("the old log to go", || database.column("SELECT log FROM gate_log") == ["new"]);
    assert_eq!(space.ok("work create --title new --idempotency-key new")["handle"], "W2");
    assert_eq!(space.ok("work create --title old --idempotency-key old")["handle"], "W3");
}
