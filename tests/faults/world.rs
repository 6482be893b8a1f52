//! The system under test: PostgreSQL, two replicas and three Nodes, with a proxy on every line between them.

use std::{
    fs,
    path::PathBuf,
    process::Command,
    sync::{Arc, atomic::AtomicUsize},
};

use harness_tests::{Cluster, Machine, Outcome, Process, Proxy, Replicas, Shell, Space};

/// A Work's file must not say `bad`. The checker does not take the gate's word for that, so the check notes each tree
/// that passes. The Host holds it back now and then, for batches to form. That has an end, since a disk stays full
/// for as long as a confined process lives that began while it was being filled.
const SETTINGS: &str = r#"[checks.good]
run = """
waited=0
while [ -e ~/hold ] && [ $((waited += 1)) -le 100 ]; do sleep 0.2; done
if grep -l bad /dev/null $(ls | grep ^work-); then exit 1; fi
git rev-parse HEAD^{tree} >> ~/passed
""""#;

pub struct World {
    pub nodes: Vec<Node>,
    /// They race to claim Work, each through a replica of their own.
    pub rivals: Vec<(Machine, Proxy)>,
    pub space: Space,
    pub replicas: Replicas,
    pub database_line: Proxy,
    pub cluster: Cluster,
    /// How many times a member has changed a Work.
    pub steps: Arc<AtomicUsize>,
}

/// It has one Team, of the same name, with the members `plain` and `native`, and a pool that is also on the next Node.
pub struct Node {
    pub name: String,
    /// The agent of its Team's helper.
    pub helper: String,
    pub daemon: Process,
    pub line: Proxy,
    pub repository: Shell,
    /// It holds the Harness home and the repository. What members record is elsewhere.
    pub disk: Disk,
    pub machine: Machine,
}

impl World {
    pub fn new() -> Self {
        let cluster = Cluster::new(|_| ());
        let database_line = Proxy::to(&cluster.address);
        let settings = [
            ("HARNESS_HEARTBEAT_MS", "400"),
            ("HARNESS_ABSENCE_SECONDS", "1"),
            // A reminder would be the same mail in a second prompt.
            ("HARNESS_REMINDER_SECONDS", "86400"),
        ];
        let (replicas, space) =
            Space::served_from(&cluster.url().replace(&cluster.address, &database_line.address), &settings);
        let rival = |number: usize| {
            let (machine, line) = (Machine::default(), replicas.preferring(number));
            let invitation = space.ok(&format!("person invite rival{number}"));
            machine.ok(&format!("login {} --address {}", invitation["token"], line.address));
            (machine, line)
        };
        let rivals = (0..2).map(rival).collect();
        let nodes: Vec<Node> =
            (0..3).map(|number| Node::new(&space, number, replicas.preferring(number % 2))).collect();
        for (Node { name, .. }, next) in nodes.iter().zip([1, 2, 0]) {
            let pool = format!("--member pool:pooled:pooled --agents 1 --also-on node{next}");
            space.ok(&format!("team create {name} --node {name} --project app {pool}"));
            for member in
                ["plain:developer:plain", "native:developer:native", "--person rival0", "--person rival1"]
            {
                space.ok(&format!("team add-member --team {name} {member}"));
            }
            // Only a Team that does its own checks is sure to form batches when they are held back.
            if next != 0 {
                space.ok(&format!("team check-on node{next} --undo --team {name}"));
            }
            space.ok(&format!("team-run create --team {name} --objective Endure"));
        }
        Self { nodes, rivals, space, replicas, database_line, cluster, steps: Arc::default() }
    }

    /// Starts whatever has ended, as a service manager would.
    pub fn revive(&mut self) {
        self.cluster.start();
        for number in 0..2 {
            if !self.replicas.processes[number].is_running() {
                self.replicas.start(number);
            }
        }
        for node in &mut self.nodes {
            if !node.daemon.is_running() {
                node.daemon = node.machine.spawn("node run");
            }
        }
    }
}

impl Node {
    fn new(space: &Space, number: usize, line: Proxy) -> Self {
        let (name, mut machine) = (format!("node{number}"), Machine::default());
        let disk = Disk::mount(machine.directory.join("disk"), 96);
        machine.set("HARNESS_HOME", &disk.0.join("harness").display().to_string());
        machine.install("setsid");
        machine.ok(&format!(
            "node join {} --name {name} --address {}",
            space.ok("node invite")["token"],
            line.address
        ));
        machine.write("member.sh", include_str!("member.sh"));
        for (member, kind) in [("plain", "exec"), ("pooled", "exec"), ("native", "claude")] {
            let script = machine.directory.join("member.sh");
            machine.ok(&format!(
                "provider add {member} --kind {kind} --writable user -- sh {} {member}",
                script.display()
            ));
        }
        let repository = machine.project("disk/app");
        repository.ok("project add . --writable ../../user");
        machine.configure("checks_at_once = 1");
        let daemon = machine.start_daemon();
        repository.write("harness.toml", SETTINGS);
        // No two Teams' trees are alike, and a helper's clone has none of its home's commits.
        repository.commit_after(&format!("touch {name}"));
        Self {
            name,
            helper: format!("pool-node{}-1", (number + 1) % 3),
            daemon,
            line,
            repository,
            disk,
            machine,
        }
    }
}

/// The processes that have `variable` in their environment, and a HOME on this machine.
pub fn processes_with(machine: &Shell, variable: &str) -> Vec<i32> {
    let home = format!("HOME={}\0", machine.variables["HOME"]);
    let has_both = |pid: &i32| {
        let environment = fs::read_to_string(format!("/proc/{pid}/environ")).unwrap_or_default();
        environment.contains(&home) && environment.contains(&format!("{variable}="))
    };
    let pids =
        fs::read_dir("/proc").unwrap().filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok());
    pids.filter(has_both).collect()
}

/// A small file system, which can be filled.
pub struct Disk(PathBuf);

impl Disk {
    pub fn mount(folder: PathBuf, megabytes: u32) -> Self {
        fs::create_dir(&folder).unwrap();
        Outcome::of(
            Command::new("mount")
                .args(["-t", "tmpfs", "-o", &format!("size={megabytes}m"), "disk"])
                .arg(&folder),
        )
        .expect("mount");
        Self(folder)
    }

    pub fn fill(&self) {
        let mut ballast = fs::File::create(self.0.join("ballast")).unwrap();
        let full = std::io::copy(&mut std::io::repeat(0), &mut ballast).unwrap_err();
        assert_eq!(full.kind(), std::io::ErrorKind::StorageFull);
    }

    pub fn clear(&self) {
        fs::remove_file(self.0.join("ballast")).unwrap();
    }
}

impl Drop for Disk {
    fn drop(&mut self) {
        if std::thread::panicking() {
            Command::new("cp").arg("-a").arg(&self.0).arg(self.0.with_extension("kept")).status().ok();
        }
        Command::new("umount").arg("--lazy").arg(&self.0).status().ok();
    }
}
