//! A sandbox on macOS, as a profile for `sandbox-exec`. Of the rules that match, the last one counts.

#![cfg_attr(target_os = "linux", allow(dead_code, reason = "only the profile is tested there"))]

use std::{
    ffi::OsString,
    io,
    path::PathBuf,
    process::{Child, Command},
};

use super::Sandbox;

pub const NAME: &str = "Seatbelt";
pub const NEEDS: &str = "It needs /usr/bin/sandbox-exec, and does not work inside another sandbox.";

/// Apple events, Launch Services and launchd would each start a program outside.
const START: &str = r#"(version 1)
(allow default)
(deny file-write* signal appleevent-send lsopen job-creation)
(allow signal (target same-sandbox))
(allow file-write* (regex #"^/dev/(null|zero|u?random|tty.*|ptmx|dtracehelper|fd/.*)$"))
(deny network-outbound (remote unix-socket))
(allow network-outbound (remote unix-socket (path-literal "/private/var/run/mDNSResponder")))
(deny process-exec (regex #"/git-credential-osxkeychain$"))
"#;
const CONNECT: &str = "(allow network-outbound (remote unix-socket PLACE))";

/// The kernel does it all.
pub struct Supervisor;

impl Supervisor {
    pub fn start(self) {}
}

pub fn spawn(
    sandbox: Sandbox,
    words: &[OsString],
    prepare: impl FnOnce(&mut Command),
) -> io::Result<(Child, Supervisor)> {
    let mut command = Command::new("/usr/bin/sandbox-exec");
    prepare(command.args(arguments(&sandbox)).arg("--").args(words));
    Ok((command.spawn()?, Supervisor))
}

/// Paths go in as parameters, so that none is read as part of the profile.
fn arguments(sandbox: &Sandbox) -> Vec<OsString> {
    let kinds: [(&[PathBuf], &[&str]); 4] = [
        (&sandbox.hidden, &["(deny file-read-data file-write* PLACE)"]),
        (&sandbox.readable, &["(allow file-read-data PLACE)"]),
        (&sandbox.writable, &["(allow file-read-data file-write* PLACE)", CONNECT]),
        (&sandbox.sockets, &[CONNECT]),
    ];
    let mut rules: Vec<(&PathBuf, &[&str])> =
        kinds.iter().flat_map(|(paths, rules)| paths.iter().map(move |path| (path, *rules))).collect();
    rules.sort_by_key(|(path, _)| path.components().count());
    let (mut profile, mut words) = (START.to_owned(), Vec::new());
    for (number, (path, rules)) in rules.into_iter().enumerate() {
        profile += &(rules.join("\n") + "\n").replace("PLACE", &format!("(subpath (param \"P{number}\"))"));
        words.extend(["-D".into(), OsString::from_iter([format!("P{number}=").as_ref(), path.as_os_str()])]);
    }
    words.extend(["-p".into(), profile.into()]);
    words
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_inner_path_overrules_the_one_around_it_and_stays_out_of_the_profile() {
        let sandbox = Sandbox {
            hidden: vec!["/home".into(), "/home/tree/\")(key".into()],
            writable: vec!["/home/tree".into()],
            ..Sandbox::default()
        };
        let words: Vec<String> =
            arguments(&sandbox).into_iter().map(|word| word.into_string().unwrap()).collect();
        assert_eq!([&words[1], &words[3], &words[5]], ["P0=/home", "P1=/home/tree", "P2=/home/tree/\")(key"]);
        let rules: Vec<&str> = words[7].strip_prefix(START).unwrap().lines().collect();
        assert_eq!(
            rules,
            [
                r#"(deny file-read-data file-write* (subpath (param "P0")))"#,
                r#"(allow file-read-data file-write* (subpath (param "P1")))"#,
                r#"(allow network-outbound (remote unix-socket (subpath (param "P1"))))"#,
                r#"(deny file-read-data file-write* (subpath (param "P2")))"#,
            ]
        );
    }
}
