//! A Team and its members, and who among them may govern it.

use harness_proto::{
    Code, Gate, Name, Result,
    ids::{Handle, MemberRunId, MembershipId, NodeId, PersonId, RunId, Seq, SessionId, TeamId, WorkId},
    text::{clip, some_of},
};

use super::{
    bounds::Bounds,
    fallback::Fallback,
    helper::Helper,
    loop_counters::LoopCounters,
    node::{Landing, Node, Project},
    paths::OwnedPath,
    roster::HARNESS,
    words,
    work::Work,
};

words! {
    /// The most that an agent may do, from least to most.
    pub enum Permission { ReadOnly, WorkspaceWrite, FullAccess }

    /// Who keeps a member going.
    #[expect(clippy::enum_variant_names, reason = "they are stored and shown as these words")]
    pub enum Driver { HostDriven, ProviderDriven, UserDriven }
    pub enum Kind { Person, Managed, External, Ci }
}

/// Stands for the Host wherever a member is named.
pub const HOST: &str = "host";

#[derive(Clone, Debug)]
pub struct Team {
    pub id: TeamId,
    pub name: Name,
    pub node: NodeId,
    pub node_name: Name,
    pub project: Option<Project>,
    pub permission: Permission,
    /// Each new Work begins a fresh native session.
    pub fresh_sessions: bool,
    pub host: MembershipId,
    /// The number of its last event.
    pub seq: Seq,
    pub last_handle: Handle,
    pub latest_run: Option<RunId>,
    pub run_is_open: bool,
    /// The inline checks that its latest run puts on all Work.
    pub run_checks: Vec<Gate>,
    /// The person who has accepted in advance, for that run, all Work that passes a check.
    pub run_accepted_by: Option<MembershipId>,
    /// What every member is told.
    pub instructions: String,
    pub archived: bool,
    pub counters: LoopCounters,
    /// The replica's settings. They are not stored.
    pub bounds: Bounds,
    /// Active members only.
    pub members: Vec<Member>,
    /// Those that have ended too, because their Nodes may still have something to report.
    pub helpers: Vec<Helper>,
    /// It is itself another Team's helper, and has no board of its own.
    pub is_helper: bool,
}

#[derive(Clone, Debug)]
pub struct Member {
    pub id: MembershipId,
    pub name: Name,
    pub role: Name,
    pub party: Party,
    pub owned_paths: Vec<OwnedPath>,
    pub pool: Option<Name>,
    /// It takes no more Work, and is removed once it has none.
    pub leaving: bool,
    /// Its part in the Team's latest run.
    pub member_run: Option<MemberRunId>,
    /// The Host has closed that part.
    pub closed: bool,
    /// A person who can no longer log in.
    pub revoked: bool,
    /// A person who has a notifier.
    pub notifiable: bool,
    /// Its one `in_progress` Work. A ci member has any number, and none here.
    pub working_on: Option<Handle>,
    pub turn: InTurn,
}

/// Whether a member has an open turn, and what about.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum InTurn {
    #[default]
    No,
    WithoutWork,
    /// The Work that it last took up in the turn; failing that, the one that the turn gave or offered it.
    About(Handle),
}

impl InTurn {
    pub fn about(work: Option<Handle>) -> Self {
        work.map_or(Self::WithoutWork, Self::About)
    }
}

#[derive(Clone, Debug)]
pub enum Party {
    Person {
        id: PersonId,
        is_owner: bool,
    },
    Managed(Session),
    /// An agent that somebody else runs. It is on the roster from the moment that its ticket is made.
    External {
        joined: bool,
    },
    Ci {
        joined: bool,
    },
}

/// What holds for as long as an AgentSession keeps its native session.
#[derive(Clone, Debug, PartialEq)]
pub struct Session {
    pub id: SessionId,
    pub provider: Name,
    pub model: Option<String>,
    pub fallbacks: Vec<Fallback>,
    pub driver: Driver,
    pub permission: Permission,
    /// The helper that it belongs to, and on whose Node it runs.
    pub helper: Option<TeamId>,
}

/// Who makes a change.
#[derive(Clone, Copy, Debug)]
pub enum Actor<'a> {
    Member(&'a Member),
    Harness,
}

impl<'a> Actor<'a> {
    pub fn id(self) -> Option<MembershipId> {
        match self {
            Self::Member(member) => Some(member.id),
            Self::Harness => None,
        }
    }

    pub fn name(self) -> &'a str {
        match self {
            Self::Member(member) => &member.name,
            Self::Harness => HARNESS,
        }
    }
}

impl<'a> From<&'a Member> for Actor<'a> {
    fn from(member: &'a Member) -> Self {
        Self::Member(member)
    }
}

impl Member {
    pub fn kind(&self) -> Kind {
        match self.party {
            Party::Person { .. } => Kind::Person,
            Party::Managed(_) => Kind::Managed,
            Party::External { .. } => Kind::External,
            Party::Ci { .. } => Kind::Ci,
        }
    }

    pub fn is_ci(&self) -> bool {
        self.kind() == Kind::Ci
    }

    /// Whether it comes by a ticket, and can go as it pleases.
    pub fn is_ticketed(&self) -> bool {
        matches!(self.kind(), Kind::External | Kind::Ci)
    }

    /// Whether nobody has used its ticket yet.
    pub fn is_invited(&self) -> bool {
        matches!(self.party, Party::External { joined: false } | Party::Ci { joined: false })
    }

    /// Whether mail and alerts for it will ever be read.
    pub fn takes_mail(&self) -> bool {
        !(self.closed || self.revoked || self.is_ci())
    }

    pub fn session(&self) -> Option<&Session> {
        match &self.party {
            Party::Managed(session) => Some(session),
            _ => None,
        }
    }

    pub fn helper(&self) -> Option<TeamId> {
        self.session()?.helper
    }

    pub fn person(&self) -> Option<PersonId> {
        match self.party {
            Party::Person { id, .. } => Some(id),
            _ => None,
        }
    }

    /// Whether it can be given Work or mail, and will ever see it.
    pub fn check_present(&self) -> Result<()> {
        if !self.revoked {
            return Ok(());
        }
        Err(Code::InvalidTransition.because(
            format!("{}'s login has been revoked", self.name),
            format!(
                "Choose somebody else, and take them off the Team with `harness team remove-member {}`.",
                self.name
            ),
        ))
    }

    pub fn driver(&self) -> Driver {
        self.session().map_or(Driver::UserDriven, |session| session.driver)
    }

    pub fn is_agent(&self) -> bool {
        self.person().is_none()
    }

    pub fn is_owner(&self) -> bool {
        matches!(self.party, Party::Person { is_owner: true, .. })
    }
}

impl Team {
    /// One with no members yet, and no project.
    pub fn new(name: Name, node: &Node, host: MembershipId, permission: Permission, bounds: Bounds) -> Self {
        Self {
            id: TeamId::generate(),
            name,
            node: node.id,
            node_name: node.name.clone(),
            project: None,
            permission,
            fresh_sessions: false,
            host,
            seq: Seq(0),
            last_handle: Handle(0),
            latest_run: None,
            run_is_open: false,
            run_checks: Vec::new(),
            run_accepted_by: None,
            instructions: String::new(),
            archived: false,
            counters: LoopCounters::default(),
            bounds,
            members: Vec::new(),
            helpers: Vec::new(),
            is_helper: false,
        }
    }

    /// `work` is now in progress with `owner`, or with nobody.
    pub fn set_working_on(&mut self, work: Handle, owner: Option<MembershipId>) {
        for member in &mut self.members {
            member.working_on =
                (Some(member.id) == owner).then_some(work).or(member.working_on.filter(|it| *it != work));
        }
    }

    pub fn set_turn(&mut self, member: MembershipId, turn: InTurn) {
        self.member_mut(member).into_iter().for_each(|it| it.turn = turn);
    }

    pub fn member(&self, id: MembershipId) -> Option<&Member> {
        self.members.iter().find(|member| member.id == id)
    }

    pub fn member_mut(&mut self, id: MembershipId) -> Option<&mut Member> {
        self.members.iter_mut().find(|member| member.id == id)
    }

    /// `None` also if its owner has left.
    pub fn owner_of(&self, work: &Work) -> Option<&Member> {
        self.member(work.owner()?.id)
    }

    pub fn person(&self, id: PersonId) -> Option<&Member> {
        self.members.iter().find(|member| member.person() == Some(id))
    }

    /// The member with this name, membership id or MemberRun id, or the Host for `host`.
    pub fn named(&self, text: &str) -> Result<&Member> {
        self.members.iter().find(|member| self.answers_to(member, text)).ok_or_else(|| {
            let members = some_of(self.members.iter().map(|member| &member.name), 40);
            Code::NotFound.because(
                format!("Team {} has no member {:?} (its members: {members})", self.name, clip(text, 80)),
                "Name one of them; `harness team show` lists them all.",
            )
        })
    }

    fn answers_to(&self, member: &Member, text: &str) -> bool {
        match text.parse::<MembershipId>() {
            Ok(id) => member.id == id || member.member_run.is_some_and(|run| run.0 == id.0),
            Err(_) => {
                member.name.matches(text) || (member.id == self.host && text.eq_ignore_ascii_case(HOST))
            }
        }
    }

    /// Holds what a caller says about itself against what its credential says.
    pub fn check_acting_as(&self, actor: &Member, claims: &[String]) -> Result<()> {
        match claims.iter().find(|claim| !self.answers_to(actor, claim)) {
            None => Ok(()),
            Some(claim) => Err(Code::NotAuthorized.because(
                format!("your credential says that you are {}, not {:?}", actor.name, clip(claim, 80)),
                "Leave out --from, --as-member-run-id and HARNESS_MEMBER_RUN_ID, or give your own.",
            )),
        }
    }

    pub fn host_name(&self) -> &str {
        self.member(self.host).map_or(HOST, |host| &host.name)
    }

    /// Whether agents' mail has stopped waking anyone.
    pub fn is_looping(&self) -> bool {
        self.counters.mail_turns >= self.bounds.mail_turns
    }

    /// Whether Work that passes a check needs no more of the Host.
    pub fn accepts_green_work(&self) -> bool {
        self.run_accepted_by == Some(self.host)
    }

    pub fn host_is_agent(&self) -> bool {
        self.member(self.host).is_some_and(Member::is_agent)
    }

    /// For text. A member that has left has no name here.
    pub fn name_of(&self, id: MembershipId) -> &str {
        self.member(id).map_or("a former member", |member| &member.name)
    }

    pub fn governed_by(&self, member: &Member) -> bool {
        member.id == self.host || member.is_owner()
    }

    /// The member whose mail is all that `reader` may list, or `None` for anybody's.
    pub fn mail_limited_to(&self, reader: Option<&Member>) -> Option<MembershipId> {
        reader.filter(|reader| !self.governed_by(reader)).map(|reader| reader.id)
    }

    /// `act` completes "only the Host can …".
    pub fn require_host(&self, actor: &Member, act: &str) -> Result<()> {
        if self.governed_by(actor) {
            return Ok(());
        }
        Err(Code::NotAuthorized
            .because(format!("only the Host or an owner can {act}"), format!("Ask {}.", self.host_name())))
    }

    pub fn require_owner(&self, actor: &Member, act: &str) -> Result<()> {
        if actor.is_owner() {
            return Ok(());
        }
        let owners = some_of(self.owners().map(|owner| &owner.name), 5);
        Err(Code::NotAuthorized
            .because(format!("only an owner of the Team can {act}"), format!("Ask {owners}.")))
    }

    pub fn owners(&self) -> impl Iterator<Item = &Member> {
        self.members.iter().filter(|member| member.is_owner())
    }

    pub fn require_active(&self) -> Result<()> {
        if !self.archived {
            return Ok(());
        }
        Err(Code::InvalidTransition.because(
            format!("Team {} is archived", self.name),
            "`harness team list` shows its successor, if it has one; `harness team create` makes a new one.",
        ))
    }

    pub fn open_run(&self) -> Option<RunId> {
        self.latest_run.filter(|_| self.run_is_open)
    }

    /// The open run, provided that it is the one that the caller means.
    pub fn require_open(&self, meant: Option<RunId>) -> Result<RunId> {
        match (self.open_run(), meant) {
            (Some(open), Some(meant)) if open != meant => Err(Code::InvalidTransition
                .because(format!("run {meant} has ended"), format!("Use the Team's open run, {open}."))),
            (Some(open), _) => Ok(open),
            (None, _) => Err(Code::InvalidTransition.because(
                format!("Team {} has no open run", self.name),
                format!("Open one with `harness team-run create --team {} --objective …`.", self.name),
            )),
        }
    }

    /// A Work's branch. The suffix keeps it apart from that of an earlier Team with the same name.
    pub fn branch(&self, work: WorkId, handle: Handle) -> Option<String> {
        self.landing().map(|_| format!("harness/{}/{handle}-{}", self.name, work.suffix()))
    }

    pub fn git_project(&self) -> Option<&Project> {
        self.project.as_ref().filter(|project| project.base.is_some())
    }

    /// `None` unless its project is a git repository.
    pub fn landing(&self) -> Option<Landing> {
        self.git_project().map(|project| project.landing)
    }

    pub fn integration_branch(&self) -> String {
        format!("harness/{}/integration", self.name)
    }
}
