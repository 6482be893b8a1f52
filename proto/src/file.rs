//! The files of a Harness home: private folders, small versioned documents and logs.

use std::{
    fs,
    io::{self, Read, Seek, SeekFrom, Write},
    os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt, PermissionsExt},
    path::{Path, PathBuf},
};

use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use crate::{Code, Error, Result, identity::sha256};

/// Names the file that an I/O error is about.
pub fn at(path: &Path) -> impl FnOnce(io::Error) -> Error {
    move |error| {
        let code =
            if error.kind() == io::ErrorKind::NotFound { Code::NotFound } else { Code::InvalidArgument };
        code.because(format!("cannot use {}: {error}", path.display()), "Check the path and its permissions.")
    }
}

/// Makes a folder that only its owner can enter. Missing parents get the usual permissions.
pub fn private_folder(path: &Path) -> Result<()> {
    if let Some(parent) = path.parent() {
        fs::create_dir_all(parent).map_err(at(parent))?;
    }
    fs::DirBuilder::new().recursive(true).mode(0o700).create(path).map_err(at(path))
}

/// Makes a private folder, and waits for any other process that has locked it. It is locked until the result is dropped.
pub fn lock_folder(path: &Path) -> Result<fs::File> {
    private_folder(path)?;
    fs::File::open(path).and_then(|folder| folder.lock().map(|()| folder)).map_err(at(path))
}

/// Those that can be read. A folder that is missing has none.
pub fn entries(folder: &Path) -> impl Iterator<Item = fs::DirEntry> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten()
}

/// Replaces a file durably and in one step, readable by its owner alone.
pub fn replace(path: &Path, content: &str) -> Result<()> {
    let folder = path.parent().unwrap_or(Path::new("."));
    let write = || -> io::Result<()> {
        let mut draft = tempfile::NamedTempFile::new_in(folder)?;
        draft.write_all(content.as_bytes())?;
        draft.as_file().sync_all()?;
        draft.persist(path)?;
        fs::File::open(folder)?.sync_all()
    };
    write().map_err(at(path))
}

pub fn write_toml(path: &Path, value: &impl Serialize) -> Result<()> {
    replace(path, &toml::to_string(value).map_err(Error::internal)?)
}

/// Reads a TOML file whose `version` must be at most `newest`; `None` if there is no such file.
pub fn read_toml<T: DeserializeOwned>(path: &Path, newest: u32) -> Result<Option<T>> {
    #[derive(Deserialize)]
    struct Versioned {
        version: u32,
    }

    let text = match fs::read_to_string(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
        other => other.map_err(at(path))?,
    };
    let Versioned { version } = parse_toml(path, &text)?;
    if version > newest {
        return Err(too_new(path, version, newest));
    }
    parse_toml(path, &text).map(Some)
}

/// Parses TOML that a person may have written, naming the line of a mistake.
pub fn parse_toml<T: DeserializeOwned>(path: &Path, text: &str) -> Result<T> {
    let text = text.replace("\r\n", "\n").replace('\r', "\n");
    toml::from_str(&text).map_err(|error| {
        let offset = error.span().map_or(0, |span| span.start);
        let line = 1 + text.bytes().take(offset).filter(|&byte| byte == b'\n').count();
        Code::InvalidArgument.because(
            format!("{}, line {line}: {}", path.display(), error.message().trim_end()),
            "Correct that line and try again.",
        )
    })
}

pub fn too_new(path: &Path, found: u32, newest: u32) -> Error {
    Code::CapabilityUnsupported.because(
        format!("{} has format version {found}, and this Harness reads up to {newest}", path.display()),
        "Upgrade Harness.",
    )
}

/// A folder for unix sockets that only the user `owner` can enter: `preferred`, or one under `/tmp` if a socket's
/// path there would pass the limit of about 100 bytes.
pub fn socket_folder(preferred: &Path, owner: u32) -> Result<PathBuf> {
    let bytes = preferred.as_os_str().as_encoded_bytes();
    // PostgreSQL reads a comma or a quote in the path as part of a list.
    let fits = bytes.len() <= 80 && !bytes.iter().any(|byte| b",\"".contains(byte));
    let stand_in = || format!("/tmp/harness-{}", URL_SAFE_NO_PAD.encode(&sha256(bytes)[..12]));
    let folder = if fits { preferred.to_owned() } else { stand_in().into() };
    own_folder(&folder, owner).map(|()| folder)
}

/// Makes a private folder for the user `owner`, in a place where another could have made it first.
pub fn own_folder(folder: &Path, owner: u32) -> Result<()> {
    if fs::symlink_metadata(folder).is_err() {
        private_folder(folder)?;
        std::os::unix::fs::chown(folder, Some(owner), None).map_err(at(folder))?;
    }
    let found = fs::symlink_metadata(folder).map_err(at(folder))?;
    if !found.is_dir() || found.uid() != owner || found.mode() & 0o077 != 0 {
        return Err(Code::NotAuthorized
            .because(format!("{} is not a private folder", folder.display()), "Remove it, and try again."));
    }
    Ok(())
}

/// Whatever is at `path`, without following a link.
pub fn remove(path: &Path) -> io::Result<()> {
    match fs::symlink_metadata(path) {
        Ok(found) if found.is_dir() => fs::remove_dir_all(path).or_else(|_| {
            open_up(path);
            fs::remove_dir_all(path)
        }),
        Ok(_) => fs::remove_file(path),
        Err(_) => Ok(()),
    }
}

/// What a file, or a folder with all that is in it, takes up on its disk. It follows no link.
pub fn size(path: &Path) -> u64 {
    let (mut left, mut bytes) = (vec![path.to_owned()], 0);
    while let Some(path) = left.pop() {
        let Ok(found) = fs::symlink_metadata(&path) else { continue };
        bytes += found.blocks() * 512;
        if found.is_dir() {
            left.extend(entries(&path).map(|entry| entry.path()));
        }
    }
    bytes
}

/// Gives their owner back the use of a folder and of all the folders in it, as far as it can. It follows no link.
pub fn open_up(folder: &Path) {
    let mut left = vec![folder.to_owned()];
    while let Some(folder) = left.pop() {
        let Some(found) = fs::symlink_metadata(&folder).ok().filter(fs::Metadata::is_dir) else { continue };
        if found.mode() & 0o700 != 0o700 {
            fs::set_permissions(&folder, fs::Permissions::from_mode(found.mode() | 0o700)).ok();
        }
        let inner = entries(&folder).filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()));
        left.extend(inner.map(|entry| entry.path()));
    }
}

/// The last lines of a log, to explain why the process that wrote it failed.
pub fn tail(path: &Path, from_offset: u64) -> String {
    let read = || -> io::Result<Vec<u8>> {
        let mut log = fs::File::open(path)?;
        let length = log.metadata()?.len();
        log.seek(SeekFrom::Start(from_offset.max(length.saturating_sub(1000))))?;
        let mut bytes = Vec::new();
        log.read_to_end(&mut bytes)?;
        Ok(bytes)
    };
    String::from_utf8_lossy(&read().unwrap_or_default()).trim().to_owned()
}

/// Opens a log for a child process to append to, and says where its output will begin.
pub fn append_to(path: &Path) -> Result<(fs::File, u64)> {
    let log = fs::File::options().create(true).append(true).mode(0o600).open(path).map_err(at(path))?;
    let length = log.metadata().map_err(at(path))?.len();
    Ok((log, length))
}
