//! A session's log: its prompts, what its agent said and ran, and its program's own output. It stays on the Node.

use std::{
    fs::{self, File},
    io::{self, Read, Seek, SeekFrom, Write},
    path::PathBuf,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
    time::SystemTime,
};

use harness_proto::{file, ids::SessionId, text::clip, v1};
use parking_lot::Mutex;
use prost_types::Timestamp;

use crate::config::home::NodeHome;

/// Past this size the log is set aside, in place of the last that was, and begun again.
const MOST_BYTES: u64 = 8 << 20;
const ENTRY_BYTES: usize = 64 << 10;
const PAGE_BYTES: u64 = 256 << 10;
const TAIL_BYTES: u64 = 64 << 10;

#[derive(Clone)]
pub struct Log(Arc<Inner>);

#[derive(Default)]
struct Inner {
    path: PathBuf,
    /// The file once it is open, and its length.
    file: Mutex<Option<(File, u64)>>,
    activity: AtomicU64,
}

impl Log {
    pub fn of(home: &NodeHome, session: SessionId) -> Self {
        Self(Arc::new(Inner { path: home.logs().join(format!("{session}.log")), ..Inner::default() }))
    }

    /// Notes a sign of life that is not worth writing down.
    pub fn touch(&self) {
        self.0.activity.fetch_add(1, Ordering::Relaxed);
    }

    /// A count that rises with every sign of life.
    pub fn activity(&self) -> u64 {
        self.0.activity.load(Ordering::Relaxed)
    }

    pub fn entry(&self, label: &str, text: &str) {
        let now = Timestamp { nanos: 0, ..SystemTime::now().into() };
        let text = clip(text.trim_end(), ENTRY_BYTES).replace('\n', "\n    ");
        self.write(format!("{now} {label}: {text}\n").as_bytes());
    }

    /// A log that cannot be written is no reason to stop an agent.
    pub fn write(&self, bytes: &[u8]) {
        self.touch();
        let (path, mut open) = (&self.0.path, self.0.file.lock());
        if open.take_if(|(_, length)| *length > MOST_BYTES).is_some() {
            fs::rename(path, path.with_extension("log.old")).ok();
        }
        if open.is_none() {
            *open = file::append_to(path).ok();
        }
        if let Some((file, length)) = &mut *open {
            file.write_all(bytes).ok();
            *length += bytes.len() as u64;
        }
    }

    /// What follows `cursor`; without one, the end.
    pub fn read(&self, cursor: Option<u64>) -> io::Result<v1::ReadLogResponse> {
        let mut file = match File::open(&self.0.path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                return Ok(v1::ReadLogResponse::default());
            }
            opened => opened?,
        };
        let length = file.metadata()?.len();
        let start = cursor
            .map_or(length.saturating_sub(TAIL_BYTES), |cursor| if cursor > length { 0 } else { cursor });
        let mut bytes = Vec::new();
        file.seek(SeekFrom::Start(start))?;
        file.take(PAGE_BYTES).read_to_end(&mut bytes)?;
        Ok(v1::ReadLogResponse {
            text: String::from_utf8_lossy(&bytes).into_owned(),
            cursor: start + bytes.len() as u64,
        })
    }
}
