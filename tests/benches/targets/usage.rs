//! What processes use, as Linux counts it.

use std::fs;

/// Resident, with its share of the program itself.
pub fn megabytes(pid: i32) -> f64 {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
    let kibibytes = status.lines().find_map(|line| line.strip_prefix("VmRSS:")?.strip_suffix("kB"));
    kibibytes.unwrap().trim().parse::<f64>().unwrap() * 1024.0 / 1e6
}

/// Processor time so far, with that of their children that have ended.
fn seconds(pids: impl IntoIterator<Item = i32>) -> f64 {
    let ticks = |stat: String| -> f64 {
        let fields = stat.rsplit_once(") ").unwrap().1.split(' ');
        fields.skip(11).take(4).map(|field| field.parse::<f64>().unwrap()).sum()
    };
    let stats = pids.into_iter().filter_map(|pid| fs::read_to_string(format!("/proc/{pid}/stat")).ok());
    stats.map(ticks).sum::<f64>() / 100.0
}

/// Of a space's replica, and of its PostgreSQL.
pub fn server_seconds(space: &harness_tests::Space) -> [f64; 2] {
    let postmaster = space.pid("postgres/data/postmaster.pid");
    [
        seconds([space.pid("server/server.pid")]),
        seconds(space.children(postmaster).into_iter().chain([postmaster])),
    ]
}
