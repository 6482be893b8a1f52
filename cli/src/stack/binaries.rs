//! Finds PostgreSQL, and downloads it if there is none. Most packages keep the server's programs off PATH.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use harness_proto::{Code, Error, Result};

use super::download;
use crate::env::variable;

pub const VARIABLE: &str = "HARNESS_POSTGRES_BIN";

/// Folders whose entries, when they start with the prefix, each hold a version's `bin`.
const PACKAGED: [(&str, &str); 5] = [
    ("/usr/lib/postgresql", ""),
    ("/usr", "pgsql-"),
    ("/opt/homebrew/opt", "postgresql"),
    ("/usr/local/opt", "postgresql"),
    ("/Applications/Postgres.app/Contents/Versions", ""),
];

/// The folder with `initdb` and `postgres`: of the `major` version that made a cluster, or else the newest.
pub fn find(major: Option<u32>) -> Result<PathBuf> {
    let folders = variable(VARIABLE).map_or_else(search, |folder| vec![folder.into()]);
    let versions = folders.into_iter().filter_map(|folder| Some((version_in(&folder)?, folder)));
    versions.filter(|(found, _)| major.is_none_or(|wanted| wanted == *found)).max().map(|(_, folder)| folder).ok_or_else(|| {
        let wanted = major.map_or_else(|| "PostgreSQL".to_owned(), |major| format!("PostgreSQL {major}, which made this home's cluster,"));
        let place = variable(VARIABLE).map_or_else(|| "installed".to_owned(), |folder| format!("in {folder}"));
        let install = install_command(major);
        Code::NotFound.because(
            format!("{wanted} is not {place}"),
            format!("Install it (`{install}`), set {VARIABLE} to the folder with its initdb, or pass --database-url."),
        )
    })
}

/// [`find`], after a download if that would help.
pub async fn obtain(major: Option<u32>) -> Result<PathBuf> {
    match find(major) {
        Err(absent) if variable(VARIABLE).is_none() && major.is_none_or(|major| major == download::MAJOR) => {
            download::fetch().await.map_err(|failure| Error {
                message: format!("{}, and the download failed: {}", absent.message, failure.message),
                ..absent
            })?;
            find(major)
        }
        found => found,
    }
}

fn install_command(major: Option<u32>) -> String {
    let has = |program: &str| Path::new("/usr/bin").join(program).exists();
    let numbered = |separator: &str| major.map(|major| format!("{separator}{major}")).unwrap_or_default();
    if cfg!(target_os = "macos") {
        format!("brew install postgresql@{}", major.unwrap_or(download::MAJOR))
    } else if has("dnf") {
        format!("dnf install postgresql{}-server", numbered(""))
    } else if has("pacman") {
        "pacman -S postgresql".to_owned()
    } else if Path::new("/sbin/apk").exists() {
        format!("apk add postgresql{}", numbered(""))
    } else {
        format!("apt install postgresql{}", numbered("-"))
    }
}

fn search() -> Vec<PathBuf> {
    let on_path =
        which::which("initdb").ok().and_then(|initdb| Some(initdb.canonicalize().ok()?.parent()?.to_owned()));
    let packaged = PACKAGED.into_iter().flat_map(|(parent, prefix)| {
        let entries = fs::read_dir(parent).into_iter().flatten().flatten();
        entries
            .filter(move |entry| entry.file_name().to_string_lossy().starts_with(prefix))
            .map(|e| e.path().join("bin"))
    });
    on_path.into_iter().chain(packaged).chain([download::folder().join("bin")]).collect()
}

/// From `postgres (PostgreSQL) 15.18 (Debian …)`.
fn version_in(folder: &Path) -> Option<u32> {
    let output = Command::new(folder.join("postgres")).arg("--version").output().ok()?;
    let text = String::from_utf8(output.stdout).ok()?;
    text.split(|c: char| !c.is_ascii_digit()).find(|digits| !digits.is_empty())?.parse().ok()
}
