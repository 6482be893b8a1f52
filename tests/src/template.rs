//! An empty private cluster, made once for each build, which a test copies to spare itself `initdb` and the migrations.

use std::{
    fs::{self, File},
    path::{Path, PathBuf},
    process::Command,
    sync::LazyLock,
};

use crate::{Database, Machine, Outcome, binary, free_address, text};

/// Gives a machine's home a cluster and its password, as `harness up` would first.
pub fn give_cluster(machine: &Machine) {
    static TEMPLATE: LazyLock<PathBuf> = LazyLock::new(template);
    if !machine.home().exists() {
        copy(&TEMPLATE, &machine.home());
    }
}

fn template() -> PathBuf {
    let (folder, stamp) =
        (binary().with_file_name("cluster-template"), binary().with_file_name("cluster-template.stamp"));
    // Other test processes may want it at the same time.
    let turn = File::options().create(true).append(true).open(&stamp).unwrap();
    turn.lock().unwrap();
    let built = format!("{:?}", fs::metadata(binary()).unwrap().modified().unwrap());
    if fs::read_to_string(&stamp).unwrap() != built {
        let machine = Machine::default();
        let up = machine.ok(&format!("up --listen {} --console-listen {}", free_address(), free_address()));
        ["node/daemon.pid", "server/server.pid"].into_iter().for_each(|service| machine.kill(service));
        let database = Database::connect(text(&up["database_url"]));
        let tables =
            "SELECT tablename FROM pg_tables WHERE schemaname = 'public' AND tablename <> 'schema_history'";
        database.column(&format!("TRUNCATE {}", database.column(tables).join(", ")));
        // It is a third of the files, and `CREATE DATABASE` copies the other template.
        database.column("ALTER DATABASE template0 IS_TEMPLATE false");
        database.column("DROP DATABASE template0");
        machine.ok("down");
        machine.sh("cd harness && mv server/postgres-password . && rm -r node login server/* && mv postgres-password server");
        fs::remove_dir_all(&folder).ok();
        copy(&machine.home(), &folder);
        fs::write(stamp, built).unwrap();
    }
    folder
}

/// With its owners: root's PostgreSQL runs as another user.
fn copy(from: &Path, to: &Path) {
    Outcome::of(Command::new("cp").arg("-pR").arg(from).arg(to)).expect("copying a cluster");
}
