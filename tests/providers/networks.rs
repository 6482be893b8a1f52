//! Nodes in network namespaces of their own, each joined to the control plane's by a virtual cable.

use std::{fs, process::Command};

use harness_tests::{Machine, Outcome, Process, Puppet, binary, free_address, text, wait_until};

/// It lasts as long as the process that holds it.
struct Network(Process);

impl Network {
    /// Its address is `SUBNET.2`, and this side's `SUBNET.1`.
    fn new(machine: &Machine, cable: &str, subnet: &str) -> Self {
        let mut holder = Command::new("unshare");
        holder.args(["--net", "sleep", "3600"]);
        let network = Self(machine.start(holder));
        let namespace = |process: &str| fs::read_link(format!("/proc/{process}/ns/net")).unwrap();
        let pid = network.0.pid().to_string();
        wait_until("a namespace", || namespace(&pid) != namespace("thread-self"));
        let wiring = format!(
            "ip link add name {cable} type veth peer name uplink netns {pid}
             ip address add {subnet}.1/24 dev {cable}; ip link set {cable} up
             nsenter --net --target {pid} sh -ec 'ip address add {subnet}.2/24 dev uplink; ip link set uplink up'"
        );
        Outcome::of(Command::new("sh").args(["-ec", &wiring])).expect("wiring");
        network
    }

    fn harness(&self, machine: &Machine, line: &str) -> Command {
        let mut command = machine.command(which::which("nsenter").unwrap());
        command.args(["--net", "--target", &self.0.pid().to_string()]).arg(binary()).args(line.split(' '));
        command
    }

    /// Every TCP and UDP socket in it.
    fn sockets(&self) -> String {
        let pid = self.0.pid().to_string();
        Outcome::of(Command::new("nsenter").args(["--net", "--target", &pid, "ss", "-Hantu"])).expect("ss")
    }
}

#[test]
fn nodes_enrol_and_work_over_real_addresses_with_no_inbound_port() {
    // This thread and its children leave the other tests' namespace, which must have nothing but loopback.
    #[cfg(target_os = "linux")]
    nix::sched::unshare(nix::sched::CloneFlags::CLONE_NEWNET).unwrap();
    Outcome::of(Command::new("ip").args(["link", "set", "lo", "up"])).expect("loopback");
    let (server, listen) = (Machine::default(), free_address().replace("127.0.0.1", "0.0.0.0"));
    let subnets = ["192.0.2", "198.51.100"];
    let networks = [0, 1].map(|number| Network::new(&server, &format!("cable{number}"), subnets[number]));
    let address = |number: usize| listen.replace("0.0.0.0", &format!("{}.1", subnets[number]));
    server.ok(&format!("up --listen {listen} --address {}", address(0)));

    for (number, network) in networks.iter().enumerate() {
        let (node, token) = (Machine::default(), server.ok("node invite"));
        // The invitation leads to the first cable.
        let detour = if number == 0 { String::new() } else { format!(" --address {}", address(number)) };
        let join = format!("node join {} --name far{number}{detour}", text(&token["token"]));
        Outcome::of(&mut network.harness(&node, &join)).expect(&join);
        let member = Puppet::scripted(
            &node,
            "dev",
            r#""$HARNESS_BIN" member work start --expected-version 1
            "$HARNESS_BIN" member work submit --expected-version 2 --result-summary Done"#,
        );
        let daemon = node.start(network.harness(&node, "node run"));
        daemon.wait_for_log("connected to the control plane ", 1);

        let team = format!("--team team{number}");
        server.ok(&format!("team create team{number} --node far{number} --member {member}"));
        server.ok(&format!("team-run create {team} --objective Far"));
        server.ok(&format!("work create {team} --title One --owner dev"));
        server.until(&format!("work show {team} W1"), |work| work["status"] == "review");

        let sockets = network.sockets();
        assert!(sockets.contains("ESTAB"), "{sockets}");
        assert!(sockets.lines().all(|socket| socket.trim_end().ends_with(&address(number))), "{sockets}");
    }
}
