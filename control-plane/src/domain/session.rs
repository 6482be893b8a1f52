//! An AgentSession as its Node's operator governs it: what holds its turns back, and who may change that.

use harness_proto::{Code, Result, ids::SessionId, text::some_of};

use super::{
    alert::{self, Alert},
    team::{Member, Team},
    words,
    work::Work,
};

words! {
    /// Why a member gets no turns, whatever is waiting for it.
    pub enum Hold { RecoveryRequired, Closed, Stopped, Attached }
}

impl Hold {
    /// What is so, and how to end it.
    pub fn explain(self, member: &str, session: SessionId) -> (String, String) {
        match self {
            Self::RecoveryRequired => {
                (format!("A crash has left {member}'s last prompt in doubt."), how_to_resolve(session))
            }
            Self::Closed => {
                (format!("{member} is closed."), format!("`harness team-run reopen --member {member}`"))
            }
            Self::Stopped => {
                (format!("{member}'s session is stopped."), format!("`harness session start {session}`"))
            }
            Self::Attached => {
                (format!("An operator has {member}'s keyboard."), "They hand it back by exiting".to_owned())
            }
        }
    }
}

pub fn how_to_resolve(session: SessionId) -> String {
    format!("`harness session resolve {session} --applied`, or `--not-applied`")
}

pub fn recovery_alert(team: &Team, member: &Member, session: SessionId) -> Alert {
    let text = format!(
        "{}'s turn was cut short, and its provider cannot show whether the prompt arrived. It gets no turn until an \
         operator of Node {} runs {}.",
        member.name,
        team.node_name_of(member),
        how_to_resolve(session)
    );
    Alert::new(alert::Kind::RecoveryRequired, alert::people_in_charge(team), member.id.0, text)
}

/// `unfinished` is the member's Work.
pub fn check_stop(session: SessionId, unfinished: &[Work]) -> Result<()> {
    let bound: Vec<&Work> = unfinished.iter().filter(|work| work.binding == Some(session)).collect();
    if bound.is_empty() {
        return Ok(());
    }
    Err(Code::InvalidTransition.because(
        format!("this session has started {}", some_of(bound.iter().map(|work| work.handle), 10)),
        "Have that finished, released or rebound first. To halt the whole Node, use `harness node drain`.",
    ))
}
