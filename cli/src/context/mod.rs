//! What every command is given: where it prints, its idempotency key, and who and where it is.

mod paging;
mod session_identity;

use std::{cell::Cell, path::Path};

use harness_node_daemon::config::Config;
use harness_proto::{Code, Result, Rpc, identity::envelope, ids::ProjectId, login::Login};
use uuid::Uuid;

use self::paging::Paged;
pub use self::session_identity::{Identity, SessionIdentity};
use crate::{
    client::{self, Client},
    env::variable,
    exit::Exit,
    home::Home,
    output::Output,
};

pub struct Context {
    pub out: Output,
    key: String,
    /// Empty for the person's login.
    member_token: Option<String>,
    /// The interactive agent's session that this process is part of.
    session_id: Option<String>,
    /// The status to exit with, if the command returns no error.
    pub exit: Cell<Exit>,
}

impl Context {
    pub fn new(
        out: Output,
        key: Option<String>,
        member_token: Option<String>,
        session_id: Option<String>,
    ) -> Self {
        let key = key.filter(|key| !key.is_empty()).unwrap_or_else(|| Uuid::now_v7().to_string());
        Self { out, key, member_token, session_id, exit: Cell::new(Exit::Success) }
    }

    /// For a command that says all that there is to say itself, and is then to exit with a failure.
    pub fn fail_if(&self, failed: bool) {
        if failed {
            self.exit.set(Exit::Refused);
        }
    }

    pub fn key(&self) -> String {
        self.key.clone()
    }

    /// Whether this process belongs to a managed member.
    pub fn has_envelope(&self) -> bool {
        [envelope::SOCKET, envelope::CAPABILITY].iter().any(|name| std::env::var_os(name).is_some())
    }

    /// The user's own state, which a managed member never falls back to.
    pub fn home(&self) -> Result<Home> {
        if self.has_envelope() {
            return Err(Code::NotAuthorized.because(
                "this command is for the machine's owner, not for a Team's member",
                "Ask an owner of the Team.",
            ));
        }
        Home::find()
    }

    pub fn member_token(&self) -> Option<&str> {
        self.member_token.as_deref().filter(|token| !token.is_empty())
    }

    pub fn session(&self) -> Result<SessionIdentity> {
        SessionIdentity::of(self.home()?, self.session_id.as_deref())
    }

    /// Whose credential its calls go with. `None` for a managed member, whose gateway speaks for it.
    pub fn identity(&self) -> Result<Option<Identity>> {
        if self.has_envelope() {
            return Ok(None);
        }
        self.session()?.identity(self.member_token.as_deref()).map(Some)
    }

    /// Whether its calls go with the person's own login.
    pub fn is_person(&self) -> Result<bool> {
        Ok(self.identity()? == Some(Identity::Person))
    }

    /// Notes that this session is the Host of `team`, or acts for its owner.
    pub fn host(&self, team: &str) -> Result<()> {
        if self.is_person()? { self.session()?.host(Some(team)) } else { Ok(()) }
    }

    /// Connects for one call. A command that makes several holds on to a [`Self::client`].
    pub async fn call<R: Rpc>(&self, request: R) -> Result<R::Response> {
        self.client().await?.call(request).await
    }

    pub async fn read<R: Rpc>(&self, request: R) -> Result<R::Response> {
        self.client().await?.read(request).await
    }

    pub async fn read_all<R: Paged>(&self, first: R) -> Result<R::Response> {
        self.client().await?.read_all(first).await
    }

    pub async fn client(&self) -> Result<Client> {
        match self.identity()? {
            Some(Identity::Person) => {
                let client = Client::for_person(&self.home()?).await?;
                Ok(if self.session_id.is_some() { client.by_agent() } else { client })
            }
            Some(member) => Client::with(&mut member.login(&self.home()?)?, client::patience()?).await,
            None => {
                let socket = variable(envelope::SOCKET).ok_or_else(|| {
                    let cause = "the envelope has no HARNESS_SOCKET";
                    Code::NotAuthorized.because(cause, "Keep the HARNESS_ variables as they were given.")
                })?;
                Client::for_member(Path::new(&socket), &variable(envelope::CAPABILITY).unwrap_or_default())
            }
        }
    }

    /// The id of the Node in this home, unless that belongs to another space than the current one.
    pub fn own_node(&self) -> Result<Option<String>> {
        let home = self.home()?;
        let (node, person) = (Login::load(&home.node().login())?, Login::load(&home.login())?);
        let node = node.filter(|node| person.is_none_or(|person| person.shares_space_with(node)));
        Ok(node.map(|login| login.profile.id.to_string()))
    }

    /// The Node that was named, or else this home's.
    pub fn node_or_own(&self, named: Option<String>) -> Result<String> {
        named.map_or_else(|| Ok(self.own_node()?.unwrap_or_default()), Ok)
    }

    /// The innermost of this Node's projects that the current folder is in.
    pub fn current_project(&self) -> Option<ProjectId> {
        let (config, here) = (Config::load(&self.home().ok()?.node()).ok()?, std::env::current_dir().ok()?);
        let around = config.projects.into_values().filter(|project| here.starts_with(project.place()));
        around.max_by_key(|project| project.place().as_os_str().len()).map(|project| project.id)
    }
}
