//! The disk under the local stack fills up, and is cleared.

use harness_tests::{Machine, Puppet, Space, is_alive, wait_until};

use crate::world::Disk;

#[test]
fn a_full_disk_is_named_and_once_it_is_cleared_all_work_lands_with_nobody_blamed() {
    let mut machine = Machine::default();
    let disk = Disk::mount(machine.directory.join("disk"), 300);
    machine.set("HARNESS_HOME", &machine.directory.join("disk/harness").display().to_string());
    machine.set("HARNESS_RESTART_SECONDS", "1");
    let space = Space::on(machine);
    let (dev, repository) = (Puppet::on(&space, "dev"), space.project("disk/app"));
    repository.ok("project add . --writable ../../user");
    let check = r#"touch "$HOME/checking"; until [ -e "$HOME/full" ]; do sleep 0.1; done; head -c 99999 /dev/zero > out"#;
    repository.write("harness.toml", format!("[checks.test]\nrun = '{check}'"));
    repository.commit_after("true");
    space.open_run(&format!("--project app --member {}", dev.spec()));
    for title in ["One", "Two", "Three"] {
        space.ok(&format!("work create --title {title} --owner dev --accept-when-green"));
        dev.next_turn().done(&format!("touch {title}"));
    }
    space.until_work("W3", "review");
    wait_until("a check to run", || space.directory.join("user/checking").exists());

    disk.fill();
    space.write("user/full", "");
    wait_until("the doctor to see it", || space.run("doctor").stdout.contains("MB free"));
    // Whether they die of it depends on what they happen to write.
    let parts = ["node/daemon.pid", "postgres/data/postmaster.pid"];
    parts
        .into_iter()
        .filter(|part| space.home().join(part).exists() && is_alive(space.pid(part)))
        .for_each(|part| space.kill(part));
    disk.clear();

    for work in ["W1", "W2", "W3"] {
        space.until_work(work, "done");
    }
    assert_eq!((dev.turns(), space.events("work_returned").len()), (3, 0));
    space.ok("down");
}

#[test]
fn an_idle_agent_does_not_keep_a_deleted_file_from_being_freed() {
    let (space, mut far) = (Space::up(), Machine::default());
    let disk = Disk::mount(far.directory.join("disk"), 64);
    far.set("HARNESS_HOME", &far.directory.join("disk/harness").display().to_string());
    far.ok(&format!("node join {} --name far", space.ok("node invite")["token"]));
    far.write("member.sh", include_str!("member.sh"));
    far.ok(&format!(
        "provider add native --kind claude --writable user -- sh {}/member.sh native",
        far.directory.display()
    ));
    let _daemon = far.start_daemon();
    // It lies beside a hidden folder, so the sandbox has a rule for it.
    far.write("disk/ballast", "");
    space.open_run("--node far --member native:developer:native");
    space.ok("team-run send --to native --body Hello");
    space.wait_for_events("turn_ended", 1);

    disk.fill();
    disk.clear();
    wait_until("the space to come free", || {
        std::fs::write(far.directory.join("disk/probe"), vec![0; 1 << 20]).is_ok()
    });
}
