//! Providers: the programs that run agents, behind one interface. Frames that are not understood are passed over.

mod acp;
mod claude;
mod codex;
mod event;
mod exec;
mod launch;
mod login;
mod state;
mod wire;

use std::collections::HashSet;

use harness_proto::{Code, Error, Result};
use tokio::time::timeout;

pub use self::{
    event::{Ending, Event, Usage},
    launch::{Launch, version},
    login::Logins,
    state::State,
};
use crate::config::Kind;

/// One process of one session. What comes of each call arrives as events. A method that is left out is of a
/// capability that its `Profile` does not declare.
#[tonic::async_trait]
pub trait Provider: Send {
    /// Its own id for the session.
    fn native_session_id(&self) -> Option<&str> {
        None
    }

    /// The model, if it has said which it uses.
    fn model(&self) -> Option<&str> {
        None
    }

    fn start_turn(&mut self, id: &str, prompt: String);

    /// Adds input to the turn. False if it cannot.
    fn steer(&mut self, _id: &str, _text: String) -> bool {
        false
    }

    /// Answers a question that the turn is waiting on. False if it cannot take that answer.
    fn answer(&mut self, _question_id: &str, _text: &str) -> bool {
        false
    }

    /// Has its own loop keep the turn going towards `goal`, or stop doing so.
    fn set_goal(&mut self, _goal: Option<&str>) {}

    /// Asks it to end the turn. False if it has no way of being asked, and has to be stopped instead.
    fn interrupt(&mut self) -> bool {
        false
    }

    /// Safe to cancel. It must be polled while the provider is idle too, so that the provider is never left waiting.
    async fn next_event(&mut self) -> Event;

    /// The ids of the latest prompts and steers in the session's history, or `None` if it cannot show them.
    async fn history(&mut self) -> Option<HashSet<String>> {
        None
    }

    /// Gives it a moment to exit by itself. The session ends whatever is left.
    async fn close(&mut self) {}
}

/// Starts the program, on the native session in `launch` or else on a new one.
pub async fn open(launch: &Launch) -> Result<Box<dyn Provider>> {
    let opening = async {
        Ok::<Box<dyn Provider>, Error>(match launch.provider.kind {
            Kind::Claude => Box::new(claude::Claude::open(launch).await?),
            Kind::Codex => Box::new(codex::Codex::open(launch).await?),
            Kind::Acp => Box::new(acp::Acp::open(launch).await?),
            Kind::Exec => Box::new(exec::Exec::open(launch)?),
        })
    };
    let silent =
        || Err(did_not_start(&format!("it did not answer within {} s", launch.start_deadline.as_secs())));
    timeout(launch.start_deadline, opening).await.unwrap_or_else(|_| silent())
}

/// Ends a prompt or a steer, so that it can be recognised in a history that keeps nothing but text.
pub fn signature(id: &str) -> String {
    format!("\n{SIGNATURE}{id})\n")
}

const SIGNATURE: &str = "(Harness prompt ";

fn signatures_in(text: &str) -> impl Iterator<Item = String> {
    let ids = text.split(SIGNATURE).skip(1).filter_map(|rest| rest.get(..uuid::fmt::Hyphenated::LENGTH));
    ids.map(str::to_owned)
}

fn did_not_start(cause: &str) -> Error {
    Code::Internal
        .because(format!("the provider did not start: {cause}"), "Run `harness doctor` on the Team's Node.")
}

fn session_missing(id: &str, cause: &str) -> Error {
    Code::NativeSessionMissing.because(
        format!("the provider cannot carry on this member's session, {id} ({cause})"),
        "Restore it and run `harness team-run resume`, or begin a fresh one with `harness session reset`.",
    )
}
