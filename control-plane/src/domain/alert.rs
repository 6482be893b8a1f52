//! Alerts: what needs a Host or an owner, and which of them. An alert is outstanding for as long as its cause holds.

mod work;

use harness_proto::ids::{MembershipId, Seq};
use uuid::Uuid;

pub use self::work::of_work;
use super::{
    delivery::{Class, Delivery, DeliveryContent, Wakes},
    event::Subject,
    roster::HARNESS,
    team::{Actor, Member, Team},
    words,
    work::WorkSummary,
};

words! {
    pub enum Kind {
        /// For a managed Host, when a run opens.
        Objective,
        /// A submission's gates are clear, and it waits for the Host.
        Review,
        /// A `review` gate waits for this member.
        ReviewRequested,
        /// A submission cannot go on: a gate could not be evaluated, or keeps failing.
        GateTrouble,
        /// An accepted pull request waits for a person to merge it.
        Merge,
        SyncFailed,
        Blocked,
        DependencyCancelled,
        /// A member has used up its continuations.
        NoProgress,
        /// A member has used up its retries, or has a failure that no retry will mend.
        Failure,
        TurnStalled,
        RecoveryRequired,
        /// A Node has set aside a report that the control plane would not take.
        ReportParked,
        Unacknowledged,
        Stall,
        BoardFinished,
        MailLoop,
        BudgetWarning,
        /// A Work has used what any one may.
        WorkBudget,
        Paused,
    }
}

impl Kind {
    /// Those about Work and sessions, which stay when a run ends.
    pub const OUTLIVING_RUNS: [Self; 7] = [
        Self::RecoveryRequired,
        Self::Review,
        Self::ReviewRequested,
        Self::GateTrouble,
        Self::Merge,
        Self::Blocked,
        Self::DependencyCancelled,
    ];
    /// Those that say that the night is over. A notifier gets the report with them.
    pub const CLOSING: [Self; 3] = [Self::BoardFinished, Self::Stall, Self::Paused];
    /// Those whose topic is a member.
    pub const OF_MEMBERS: [Self; 3] = [Self::Failure, Self::TurnStalled, Self::RecoveryRequired];
    /// Those that [`of_work`] gives.
    pub const OF_WORK: [Self; 5] =
        [Self::Review, Self::ReviewRequested, Self::GateTrouble, Self::Merge, Self::Blocked];
}

#[derive(Clone, Debug)]
pub struct Alert {
    pub kind: Kind,
    pub to: Vec<MembershipId>,
    /// The id of what it is about: a Work, a member, a Message or the Team.
    pub topic: Uuid,
    pub work: Option<Subject>,
    /// Only Harness's own words, names and numbers.
    pub text: String,
    /// Anybody else's words, and whose they are.
    pub quote: Option<(String, String)>,
    /// The member whose act caused it, who is not woken by it.
    pub by: Option<MembershipId>,
}

impl Alert {
    pub fn new(kind: Kind, to: Vec<MembershipId>, topic: Uuid, text: impl Into<String>) -> Self {
        Self { kind, to, topic, work: None, text: text.into(), quote: None, by: None }
    }

    /// With `author`'s words.
    pub fn quoting(self, author: impl Into<String>, words: impl Into<String>) -> Self {
        Self { quote: Some((author.into(), words.into())), ..self }
    }

    pub fn deliveries(&self, seq: Seq) -> impl Iterator<Item = DeliveryContent> {
        self.to.iter().map(move |&to| {
            // A turn to hear that money is running out would only spend more of it.
            let quiet = self.by == Some(to) || self.kind == Kind::BudgetWarning;
            let delivery = Delivery {
                wakes: if quiet { Wakes::Never } else { Wakes::Always },
                lasts: self.kind != Kind::Objective,
                ..Delivery::queued(seq, to, Class::Alert(self.kind), self.topic)
            };
            let (author, quote) = self.quote.clone().unwrap_or((HARNESS.to_owned(), String::new()));
            let blank = DeliveryContent::blank(delivery, &author, self.work);
            DeliveryContent { text: self.text.clone(), quote, ..blank }
        })
    }
}

/// `about` and `refusal` are the Node's words.
pub fn report_parked(team: &Team, member: &str, about: &str, refusal: &str) -> Alert {
    let text = format!(
        "Its Node could not report on {member}, so the board may lack something. The daemon's log has the report. \
         `harness team-run resume` ends this alert."
    );
    from_node(team, Kind::ReportParked, &text, &format!("It was about {about}, and was refused: {refusal}"))
}

/// An alert about the whole Team for the people in charge, which quotes its Node.
pub fn from_node(team: &Team, kind: Kind, text: &str, quote: &str) -> Alert {
    Alert::new(kind, people_in_charge(team), team.id.0, text)
        .quoting(format!("Node {}", team.node_name), quote)
}

/// Who hears of trouble with `member`: the Host, or of the Host's own, the other owners.
pub fn above(team: &Team, member: MembershipId) -> Vec<MembershipId> {
    if member != team.host {
        return vec![team.host];
    }
    team.owners().map(|owner| owner.id).filter(|owner| *owner != member).collect()
}

/// Those above `member` that can take mail. The owners stand in for a Host that cannot.
pub fn askable(team: &Team, member: MembershipId) -> Vec<MembershipId> {
    let takes_mail = |id: &MembershipId| team.member(*id).is_some_and(Member::takes_mail);
    [above(team, member), people_in_charge(team)]
        .into_iter()
        .map(|ids| ids.into_iter().filter(takes_mail).collect::<Vec<MembershipId>>())
        .find(|ids| !ids.is_empty())
        .unwrap_or_default()
}

/// The owners, and the Host if that is a person.
pub fn people_in_charge(team: &Team) -> Vec<MembershipId> {
    let people = team.members.iter().filter(|member| !member.is_agent());
    people.filter(|person| team.governed_by(person)).map(|person| person.id).collect()
}

/// Who decides about `owner`'s Work. An agent never decides about its own.
pub fn judges(team: &Team, owner: MembershipId) -> Vec<MembershipId> {
    if team.host_is_agent() { above(team, owner) } else { vec![team.host] }
}

/// `None` for a Host that is a person, who needs no telling. An agent is woken even for a run that it opened itself,
/// because its envelope still names the last.
pub fn objective(team: &Team) -> Option<Alert> {
    let text = "You host this run. Put Work for its objective on the board, and see it through.";
    team.host_is_agent().then(|| Alert::new(Kind::Objective, vec![team.host], team.id.0, text))
}

pub fn turn_stalled(team: &Team, member: &Member, action: &str) -> Alert {
    let (name, span) = (&member.name, harness_proto::text::span(team.bounds.turn_stall));
    let text = format!(
        "{name}'s provider has shown no sign of life for {span}. It is left running; \
         `harness team-run interrupt --member {name}` ends its turn."
    );
    Alert::new(Kind::TurnStalled, above(team, member.id), member.id.0, text)
        .quoting(format!("{name}'s provider"), action)
}

pub fn dependency_cancelled(team: &Team, actor: Actor, dependent: Subject, cancelled: WorkSummary) -> Alert {
    let (handle, needed) = (dependent.handle, cancelled.handle);
    let text = format!("{handle} depends on {needed}, which is cancelled, so it will never be ready.");
    let alert = Alert::new(Kind::DependencyCancelled, vec![team.host], dependent.id.0, text);
    Alert { work: Some(dependent), by: actor.id(), ..alert }
}
