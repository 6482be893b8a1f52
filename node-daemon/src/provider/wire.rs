//! JSON, one object to a line, to and from a provider that may send anything at all.

use futures::StreamExt;
use harness_proto::{Error, Result};
use serde_json::Value;
use tokio::{
    io::AsyncWriteExt,
    process::{ChildStdin, ChildStdout},
    sync::mpsc,
};
use tokio_util::{
    codec::{AnyDelimiterCodec, AnyDelimiterCodecError, FramedRead},
    task::AbortOnDropHandle,
};

use super::launch::{OutputLog, Process};

/// A frame can hold a whole image or file.
const LONGEST_FRAME_MIB: usize = 64;
/// A banner or a warning is no harm. A program that prints this many lines in a row is not speaking its protocol.
const MOST_STRAY_LINES: usize = 1000;
const FRAMES_TO_WRITE: usize = 256;

/// None, if it is not a list.
pub fn items(list: &Value) -> std::slice::Iter<'_, Value> {
    list.as_array().map_or([].iter(), |items| items.iter())
}

/// The first of `places` that holds text.
pub fn first_text<const N: usize>(places: [&Value; N]) -> Option<&str> {
    places.into_iter().find_map(Value::as_str)
}

pub struct Frames {
    lines: FramedRead<ChildStdout, AnyDelimiterCodec>,
    output_log: OutputLog,
    strays: usize,
    /// Why no more is read, if that is not because there is no more.
    pub fault: Option<String>,
}

impl Frames {
    /// `None` when there will be no more. Safe to cancel.
    pub async fn next(&mut self) -> Option<Value> {
        while self.fault.is_none() {
            match self.lines.next().await? {
                Ok(line) => match serde_json::from_slice(&line) {
                    Ok(frame @ Value::Object(_)) => {
                        self.output_log.log.touch();
                        self.strays = 0;
                        return Some(frame);
                    }
                    _ => self.stray(&line),
                },
                Err(AnyDelimiterCodecError::MaxChunkLengthExceeded) => {
                    self.fault =
                        Some(format!("the provider printed a line of more than {LONGEST_FRAME_MIB} MiB"));
                }
                Err(error) => self.fault = Some(format!("cannot read from the provider: {error}")),
            }
        }
        None
    }

    fn stray(&mut self, line: &[u8]) {
        let start = &line[..line.len().min(500)];
        self.output_log.note(&[start, b"\n"].concat());
        self.strays += 1;
        if self.strays >= MOST_STRAY_LINES {
            let sample = String::from_utf8_lossy(start);
            self.fault = Some(format!(
                "the provider printed {MOST_STRAY_LINES} lines that are not its protocol, the last of them: {sample}"
            ));
        }
    }
}

pub fn pipes(process: &mut Process) -> Result<(ChildStdin, Frames)> {
    let pipes = process.child.stdin.take().zip(process.child.stdout.take());
    let (stdin, stdout) = pipes.ok_or_else(|| Error::internal("the provider has no pipes"))?;
    let codec = AnyDelimiterCodec::new_with_max_length(b"\n".into(), Vec::new(), LONGEST_FRAME_MIB << 20);
    let lines = FramedRead::new(stdout, codec);
    Ok((stdin, Frames { lines, output_log: process.output_log.clone(), strays: 0, fault: None }))
}

pub struct Wire {
    process: Process,
    frames: Frames,
    /// Dropping it closes the provider's standard input, which tells it to exit.
    input: Option<(mpsc::Sender<Value>, AbortOnDropHandle<()>)>,
}

impl Wire {
    pub fn to(mut process: Process) -> Result<Self> {
        let ((mut stdin, frames), (sender, mut to_write)) =
            (pipes(&mut process)?, mpsc::channel::<Value>(FRAMES_TO_WRITE));
        let writer = tokio::spawn(async move {
            while let Some(frame) = to_write.recv().await
                && stdin.write_all(format!("{frame}\n").as_bytes()).await.is_ok()
            {}
        });
        Ok(Self { process, frames, input: Some((sender, AbortOnDropHandle::new(writer))) })
    }

    /// If the queue is full, the provider has stopped reading. Closing its input then ends it, and the turn.
    pub fn send(&mut self, frame: Value) {
        self.input.take_if(|(sender, _)| sender.try_send(frame).is_err());
    }

    /// The next frame, or why there will be no more. Safe to cancel.
    pub async fn next(&mut self) -> Result<Value, String> {
        match (self.frames.next().await, &self.frames.fault) {
            (Some(frame), _) => Ok(frame),
            (None, Some(fault)) => Err(fault.clone()),
            (None, None) => Err(self.process.exit_cause().await),
        }
    }

    pub async fn close(&mut self) {
        self.input = None;
        let drain = async { while self.frames.next().await.is_some() {} };
        tokio::select! {
            () = self.process.settle() => {}
            () = async { drain.await; std::future::pending().await } => {}
        }
    }
}
