//! The faults, and their schedule.

use std::{sync::atomic::Ordering, thread::sleep, time::Duration};

use fastrand::Rng;
use harness_tests::{Direction, Proxy, signal, wait_until};
use nix::sys::signal::Signal::{SIGCONT, SIGKILL, SIGSTOP};

use crate::world::{Node, World, processes_with};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Process {
    Postgres,
    Replica(usize),
    Daemon(usize),
    /// One of the processes of a Node's agents: a provider, or something that it has started.
    Agent(usize),
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Line {
    Database,
    People,
    Node(usize),
}

#[derive(Clone, Copy, Debug)]
enum Fault {
    Kill(Process),
    Stop(Process),
    Partition(Line),
    /// Nothing gets through, and neither end is told.
    HalfOpen(Line),
    LostReplies(Line),
    FullDisk(usize),
    /// A partition that begins in a helper's turn, and lasts until its Work is due to be taken back.
    Absence(usize),
}

/// Up to three overlap. After they are mended, a member must get something done before the next come.
pub fn inject(world: &mut World, rng: &mut Rng, count: usize) -> Vec<String> {
    let mut injected = Vec::new();
    while injected.len() < count {
        let mut round: Vec<Fault> = Vec::new();
        for _ in 0..rng.usize(1..=3).min(count - injected.len()) {
            let fault = Fault::random(rng);
            if round.iter().all(|other| other.victim() != fault.victim()) {
                round.push(fault);
            }
        }
        let mut stopped = Vec::new();
        round.retain(|fault| {
            let struck = fault.begin(world, &mut rng.fork(), &mut stopped);
            sleep(Duration::from_millis(rng.u64(..300)));
            struck
        });
        // Sometimes for longer than a Node's heartbeats may be missed.
        let most = if rng.u8(..4) == 0 { 2000 } else { 500 };
        sleep(Duration::from_millis(rng.u64(..most)));
        stopped.into_iter().for_each(|pid| signal(pid, SIGCONT));
        round.iter().for_each(|fault| fault.end(world));

        let before = world.steps.load(Ordering::Relaxed);
        wait_until(&format!("progress after {round:?}"), || {
            world.revive();
            world.steps.load(Ordering::Relaxed) > before
        });
        injected.extend(
            round.iter().map(|fault| format!("faults: {fault:?}").replace(|c: char| c.is_ascii_digit(), "n")),
        );
    }
    injected
}

impl Fault {
    fn random(rng: &mut Rng) -> Self {
        let node = rng.usize(..3);
        let processes = [
            Process::Postgres,
            Process::Replica(rng.usize(..2)),
            Process::Daemon(node),
            Process::Agent(node),
        ];
        let (process, line) =
            (processes[rng.usize(..4)], [Line::Database, Line::People, Line::Node(node)][rng.usize(..3)]);
        match rng.u8(..12) {
            0..4 => Self::Kill(process),
            4..6 => Self::Stop(process),
            6 => Self::Partition(line),
            7 => Self::HalfOpen(line),
            8 | 9 => Self::LostReplies(line),
            10 => Self::FullDisk(node),
            _ => Self::Absence(node),
        }
    }

    fn victim(self) -> String {
        match self {
            Self::Kill(process) | Self::Stop(process) => format!("{process:?}"),
            Self::Partition(line) | Self::HalfOpen(line) | Self::LostReplies(line) => format!("{line:?}"),
            Self::FullDisk(_) => format!("{self:?}"),
            Self::Absence(node) => format!("{:?}", Line::Node(node)),
        }
    }

    /// False if there was no such process to signal.
    fn begin(self, world: &mut World, rng: &mut Rng, stopped: &mut Vec<i32>) -> bool {
        match self {
            Self::Kill(Process::Postgres) => world.cluster.sigkill(),
            Self::Stop(Process::Postgres) => world.cluster.signal(SIGSTOP),
            Self::Kill(process) => return process.pid(world, rng).map(|pid| signal(pid, SIGKILL)).is_some(),
            Self::Stop(process) => {
                let Some(pid) = process.pid(world, rng) else { return false };
                signal(pid, SIGSTOP);
                stopped.push(pid);
            }
            Self::Partition(line) => line.each(world, Proxy::partition),
            Self::HalfOpen(line) => line.each(world, |proxy| {
                proxy.stall(Direction::ToServer);
                proxy.stall(Direction::ToClient);
            }),
            Self::LostReplies(line) => line.each(world, |proxy| proxy.stall(Direction::ToClient)),
            Self::FullDisk(node) => world.nodes[node].disk.fill(),
            Self::Absence(node) => {
                let Node { machine, line, .. } = &world.nodes[node];
                let in_turn = |_| {
                    sleep(Duration::from_millis(50));
                    !processes_with(machine, "HELPING").is_empty()
                };
                if !(0..100).any(in_turn) {
                    return false;
                }
                line.partition();
                sleep(Duration::from_secs(3));
            }
        }
        true
    }

    fn end(self, world: &World) {
        match self {
            Self::Stop(Process::Postgres) => world.cluster.signal(SIGCONT),
            // A Node has to notice for itself. The other lines rely on TCP's keepalives, which a proxy would answer.
            Self::Kill(_) | Self::Stop(_) | Self::HalfOpen(Line::Node(_)) => {}
            Self::Partition(line) => line.each(world, Proxy::heal),
            Self::HalfOpen(line) | Self::LostReplies(line) => line.each(world, Proxy::sever),
            Self::FullDisk(node) => world.nodes[node].disk.clear(),
            Self::Absence(node) => world.nodes[node].line.heal(),
        }
    }
}

impl Process {
    /// PostgreSQL has many. An agent's turns are short, so one is waited for.
    fn pid(self, world: &World, rng: &mut Rng) -> Option<i32> {
        match self {
            Self::Postgres => None,
            Self::Replica(number) => Some(world.replicas.processes[number].pid()),
            Self::Daemon(node) => Some(world.nodes[node].daemon.pid()),
            Self::Agent(node) => (0..50).find_map(|_| {
                sleep(Duration::from_millis(10));
                rng.choice(processes_with(&world.nodes[node].machine, "HARNESS_CAPABILITY"))
            }),
        }
    }
}

impl Line {
    fn each(self, world: &World, act: impl Fn(&Proxy)) {
        match self {
            Self::Database => act(&world.database_line),
            Self::People => {
                world.rivals.iter().map(|(_, line)| line).chain([&world.replicas.balancer]).for_each(act)
            }
            Self::Node(node) => act(&world.nodes[node].line),
        }
    }
}
