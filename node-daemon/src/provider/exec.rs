//! Any command as a provider: one process for each turn, the prompt on its standard input, the report on its
//! standard output, exit 0 for success.

use harness_proto::{Result, v1::TurnOutcome};
use tokio::io::AsyncWriteExt;
use tokio_util::task::AbortOnDropHandle;

use super::{Ending, Event, Launch, Provider, launch::Process};

pub struct Exec {
    process: Process,
    /// Writes the prompt, for as long as the command takes to read it.
    feeder: Option<AbortOnDropHandle<()>>,
    receipt_is_due: bool,
}

impl Exec {
    pub fn open(launch: &Launch) -> Result<Self> {
        Ok(Self { process: launch.spawn(&[], false)?, feeder: None, receipt_is_due: false })
    }
}

#[tonic::async_trait]
impl Provider for Exec {
    fn start_turn(&mut self, _: &str, prompt: String) {
        self.receipt_is_due = true;
        let Some(mut stdin) = self.process.child.stdin.take() else { return };
        // A command that goes by its envelope need not read its prompt, so a closed pipe is no failure.
        let write = async move { drop(stdin.write_all(prompt.as_bytes()).await) };
        self.feeder = Some(AbortOnDropHandle::new(tokio::spawn(write)));
    }

    async fn next_event(&mut self) -> Event {
        if std::mem::take(&mut self.receipt_is_due) {
            return Event::Accepted;
        }
        let code = self.process.child.wait().await.ok().and_then(|status| status.code());
        let exit_cause = self.process.exit_cause().await;
        match code {
            Some(0) => {
                let last_words = String::from_utf8_lossy(&self.process.printed.lock()).into_owned();
                Event::Ended(Ending { last_words, ..Ending::new(TurnOutcome::Completed, "") })
            }
            Some(_) => Event::Ended(Ending::new(TurnOutcome::Failed, exit_cause)),
            None => Event::Died(exit_cause),
        }
    }
}
