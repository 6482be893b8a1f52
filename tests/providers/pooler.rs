//! Behind a real PgBouncer.

use std::net::TcpStream;

use harness_tests::{Cluster, Machine, Puppet, Space, free_address, text, wait_until};

#[test]
fn session_pooling_works_and_transaction_pooling_is_refused_with_the_fix() {
    let (cluster, address) = (Cluster::new(|_| ()), free_address());
    let port = |address: &str| address.split_once(':').unwrap().1.to_owned();
    let database = format!("host=127.0.0.1 port={} dbname=postgres user=harness", port(&cluster.address));
    let settings = format!(
        "[databases]\nsession = {database} pool_mode=session\ntransaction = {database} pool_mode=transaction\n\
         [pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {}\nunix_socket_dir =\nauth_type = any\n\
         default_pool_size = 40\n",
        port(&address)
    );
    cluster.write("pgbouncer.ini", &settings);
    let _pooler = cluster.start_beside("pgbouncer", "pgbouncer.ini");
    wait_until("PgBouncer to listen", || TcpStream::connect(&address).is_ok());
    let url = |mode: &str| format!("postgres://harness@{address}/{mode}");

    // At first its pool is empty, and then it has idle connections.
    for command in ["init", "run", "migrate"] {
        let line = format!("server {command} --database-url {}", url("transaction"));
        let refusal = Machine::default().refused(&line, "CAPABILITY_UNSUPPORTED");
        assert!(text(&refusal["next_step"]).contains("pool_mode = session"));
    }

    let (replicas, space) = Space::served_from(&url("session"), &[]);
    let node = space.node("far", &replicas.addresses[1]);
    let dev = Puppet::on(&node, "dev");
    let _daemon = node.start_daemon();
    space.open_run(&format!("--node far --member {}", dev.spec()));
    space.ok("work create --title One --owner dev");
    dev.next_turn().finish();
    assert_eq!(space.ok("work accept W1")["status"], "done");
}
