//! Tickets: who may make one, whom it leads to, and for how long.

use std::time::{Duration, SystemTime};

use harness_proto::{
    Code, Name, Result,
    ids::{MembershipId, TicketId},
    limits,
    text::clip,
};

use super::{
    roster,
    team::{Kind, Member, Party, Permission, Team},
};

const JOIN_LIFETIME: Duration = Duration::from_hours(24);
const CI_LIFETIME: Duration = Duration::from_hours(90 * 24);
const MOST_DAYS: u32 = 366;
/// Unrevoked ones, for one member.
const MOST_TICKETS: usize = 10;

#[derive(Clone, Debug)]
pub struct Ticket {
    pub id: TicketId,
    pub member: MembershipId,
    pub note: String,
    pub expires_at: SystemTime,
    pub expired: bool,
    pub revoked: bool,
}

#[derive(Clone, Debug)]
pub struct TicketRequest {
    pub name: Name,
    pub role: Option<Name>,
    pub ci: bool,
    /// It is for a member that is on the roster already.
    pub renew: bool,
}

/// Whom a new ticket is to lead to.
pub enum Holder {
    New(Member),
    Existing(MembershipId),
}

pub fn parse_name(text: &str) -> Result<Name> {
    if !text.chars().all(|c| c.is_ascii_alphanumeric() || c == '_' || c == '-') {
        return Err(Code::InvalidArgument.because(
            format!("the member name {:?} has characters that a ticket's cannot", clip(text, 80)),
            "Use up to 64 of A-Z, a-z, 0-9, `_` and `-`.",
        ));
    }
    Name::parse("member name", text)
}

/// Zero asks for the usual one.
pub fn lifetime(seconds: u32, ci: bool) -> Result<Duration> {
    limits::at_most("the ticket's life", seconds.div_ceil(86_400) as usize, MOST_DAYS as usize, "days")?;
    Ok(match seconds {
        0 if ci => CI_LIFETIME,
        0 => JOIN_LIFETIME,
        _ => Duration::from_secs(seconds.into()),
    })
}

/// Whoever makes a ticket can use it. So no agent makes one that would let it speak for CI or for an existing member,
/// or work outside its own sandbox.
pub fn issue(team: &Team, actor: &Member, asked: TicketRequest, existing: &[Ticket]) -> Result<Holder> {
    team.require_host(actor, "make a ticket")?;
    let is_confined = actor.session().is_some_and(|session| session.permission < Permission::FullAccess);
    let barred = [
        (asked.ci, "an agent cannot make a ticket for CI"),
        (asked.renew, "an agent cannot make another ticket for an existing member"),
        (is_confined, "an external member has no ceiling, which is more permission than your own"),
    ];
    if let Some((_, cause)) = barred.into_iter().find(|(holds, _)| *holds && actor.is_agent()) {
        return Err(Code::NotAuthorized.because(cause, "Ask an owner of the Team."));
    }

    let (kind, party) = match asked.ci {
        true => (Kind::Ci, Party::Ci { joined: false }),
        false => (Kind::External, Party::External { joined: false }),
    };
    if !asked.renew {
        if let Some(taken) = team.members.iter().find(|it| it.name.matches(&asked.name) && it.kind() == kind)
        {
            return Err(Code::AlreadyExists.because(
                format!("Team {} already has a member named {}", team.name, taken.name),
                "Choose another name. For another ticket to that same member, a person can pass --renew.",
            ));
        }
        let role = asked.role.unwrap_or_else(|| Name::derive(kind.word(), "member"));
        return Ok(Holder::New(roster::newcomer(asked.name, role, party, Vec::new())));
    }
    let member = team.named(&asked.name)?;
    if member.kind() != kind {
        return Err(Code::InvalidArgument.because(
            format!("the kind of {} is {}, not {kind}", member.name, member.kind()),
            "Renew an external member's ticket without --ci, and a ci member's with it.",
        ));
    }
    let held = existing.iter().filter(|ticket| ticket.member == member.id).count();
    limits::at_most(&member.name, held + 1, MOST_TICKETS, "unrevoked tickets")?;
    Ok(Holder::Existing(member.id))
}

impl Ticket {
    /// The member that it leads to now. `meant` is the Team that its bearer expects, if it says.
    pub fn admit<'a>(&self, team: &'a Team, meant: &str) -> Result<&'a Member> {
        let dead = |why: &str| {
            Code::NotAuthorized.because(format!("this ticket {why}"), "Ask the Host for a new one.")
        };
        let member = team.member(self.member);
        let member =
            member.ok_or_else(|| dead("is dead: its member has left or been removed, or it was revoked"))?;
        if self.revoked {
            return Err(dead("has been revoked"));
        }
        if self.expired {
            return Err(dead("has expired"));
        }
        if team.archived {
            return Err(dead("is for a Team that has been archived"));
        }
        if !meant.is_empty() && meant.parse() != Ok(team.id) && !team.name.matches(meant) {
            return Err(Code::NotAuthorized.because(
                format!("this ticket is not for the Team {:?}", clip(meant, 80)),
                "Give the session_id that came with it.",
            ));
        }
        Ok(member)
    }
}
