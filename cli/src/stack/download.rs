//! Downloads PostgreSQL, for a machine that has none: conda-forge's build and its libraries, each pinned by checksum.

use std::{
    env::consts::{ARCH, OS},
    error::Error as StdError,
    fs::{self, Permissions},
    io::Cursor,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    time::Duration,
};

use harness_proto::{Error, Result, file, identity::sha256, text::root_cause};
use indicatif::{ProgressBar, ProgressStyle};
use nix::unistd::geteuid;
use zip::ZipArchive;

use super::postgres::{REACHABLE, is_open_to_all};
use crate::{env::variable, output};

pub const MAJOR: u32 = 17;
const VERSION: &str = "17.10";
/// As `sha256sum` writes them.
const PINS: &str = include_str!("postgres-linux-64.sha256");
/// Of all the pinned archives together.
const BYTES: u64 = 40_323_067;
const SOURCE_VARIABLE: &str = "HARNESS_POSTGRES_MIRROR";
const SOURCE: &str = "https://prefix.dev/conda-forge";
const SILENCE: Duration = Duration::from_secs(20);

/// Where it goes. Root's must be within reach of the user that its cluster runs as.
pub fn folder() -> PathBuf {
    let own = dirs::cache_dir().filter(|cache| !geteuid().is_root() || is_open_to_all(cache));
    own.map_or_else(|| REACHABLE.into(), |cache| cache.join("harness")).join(format!("postgresql-{VERSION}"))
}

/// The folder gets its name only when it is whole.
pub async fn fetch() -> Result<()> {
    if (OS, ARCH) != ("linux", "x86_64") || cfg!(target_env = "musl") {
        return Err(Error::internal(format!("no build is pinned for this {OS} on {ARCH}")));
    }
    let (folder, source) = (folder(), variable(SOURCE_VARIABLE).unwrap_or_else(|| SOURCE.to_owned()));
    let parent = folder.parent().unwrap_or(&folder);
    fs::create_dir_all(parent).map_err(file::at(parent))?;
    let draft = tempfile::Builder::new().permissions(Permissions::from_mode(0o755)).tempdir_in(parent);
    let draft = draft.map_err(file::at(parent))?;

    let megabytes = BYTES / 1_000_000;
    output::note(format!("Downloading PostgreSQL {VERSION} ({megabytes} MB) into {}.", folder.display()));
    let style = ProgressStyle::with_template("{wide_bar} {decimal_bytes} of {decimal_total_bytes}");
    let progress = ProgressBar::new(BYTES).with_style(style.map_err(Error::internal)?);
    let client = reqwest::Client::builder().connect_timeout(SILENCE).read_timeout(SILENCE).build();
    let client = client.map_err(Error::internal)?;
    for (checksum, path) in PINS.lines().filter_map(|line| line.split_once("  ")) {
        let archive = get(&client, &format!("{}/{path}", source.trim_end_matches('/')), &progress).await;
        let archive = archive.map_err(|error| {
            Error::internal(format!("cannot get {path}: {}", root_cause(&error.without_url())))
        })?;
        if hex::encode(sha256(&archive)) != checksum {
            return Err(Error::internal(format!("{path} does not have its pinned checksum")));
        }
        unpack(&archive, draft.path())
            .map_err(|error| Error::internal(format!("cannot unpack {path}: {error}")))?;
    }
    progress.finish_and_clear();
    match fs::rename(draft.path(), &folder) {
        // If it is there, another process has finished first.
        Err(error) if !folder.exists() => Err(file::at(&folder)(error)),
        _ => Ok(()),
    }
}

async fn get(client: &reqwest::Client, url: &str, progress: &ProgressBar) -> reqwest::Result<Vec<u8>> {
    let (mut response, mut bytes) = (client.get(url).send().await?.error_for_status()?, Vec::new());
    while let Some(chunk) = response.chunk().await?.filter(|_| progress.position() <= BYTES) {
        progress.inc(chunk.len() as u64);
        bytes.extend_from_slice(&chunk);
    }
    Ok(bytes)
}

/// A conda package is a zip, with its files in `pkg-*.tar.zst`.
fn unpack(archive: &[u8], into: &Path) -> Result<(), Box<dyn StdError>> {
    let mut zip = ZipArchive::new(Cursor::new(archive))?;
    for index in 0..zip.len() {
        let entry = zip.by_index(index)?;
        if entry.name_raw().starts_with(b"pkg-") {
            tar::Archive::new(zstd::Decoder::new(entry)?).unpack(into)?;
        }
    }
    Ok(())
}
