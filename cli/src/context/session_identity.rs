//! Who a process is when one home holds a person's login and any number of memberships.
//!
//! An interactive agent's session may be a Host on the person's login, or the members that it has joined as. That is
//! kept by the session's id, so two sessions in one folder never take each other's identity.

use std::{
    fs::{self, File},
    path::PathBuf,
    time::{Duration, SystemTime},
};

use harness_proto::{Code, Result, file, identity::sha256, login::Login, text::some_of};
use serde::{Deserialize, Serialize};

use crate::home::Home;

const VERSION: u32 = 1;
/// A session's file is deleted once it is this old. The session can be a member again with its member token.
const LIFETIME: Duration = Duration::from_hours(90 * 24);
/// In a member's folder, once a session has taken it.
const TAKEN: &str = "taken";

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Identity {
    Person,
    /// By its member token.
    Member(String),
}

pub struct SessionIdentity {
    home: Home,
    /// `None` in a person's own terminal, of which nothing is kept.
    path: Option<PathBuf>,
    pub state: State,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct State {
    version: u32,
    /// It has acted on the person's login.
    pub hosting: bool,
    /// The Teams that it has done so in, the latest last.
    pub teams: Vec<String>,
    /// Member tokens.
    pub members: Vec<String>,
}

impl Identity {
    /// The same ticket always gives the same token, and the token does not give the ticket away.
    pub fn of_ticket(secret: &[u8]) -> Self {
        Self::Member(hex::encode(&sha256(&[b"member token ", secret].concat())[..12]))
    }

    pub fn token(&self) -> Option<&str> {
        if let Self::Member(token) = self { Some(token) } else { None }
    }

    pub fn folder(&self, home: &Home) -> PathBuf {
        self.token().map_or_else(|| home.login(), |token| home.members().join(token))
    }

    pub fn login(&self, home: &Home) -> Result<Login> {
        let is_path_safe =
            self.token().is_none_or(|token| token.bytes().all(|byte| byte.is_ascii_hexdigit()));
        let found = if is_path_safe { Login::load(&self.folder(home))? } else { None };
        found.ok_or_else(|| match self {
            Self::Person => Code::NotAuthorized.because(
                format!("{} holds no person's login", home.0.display()),
                "Start a control plane with `harness up`, or log in to one with `harness login TOKEN`.",
            ),
            Self::Member(_) => Code::NotAuthorized.because(
                "that member token is not known here: its member has left, or never joined from this home",
                "Give the one that joining returned, which is not the ticket; or join with a ticket.",
            ),
        })
    }

    /// Whether some session has made it its own.
    pub fn is_taken(&self, home: &Home) -> bool {
        self.folder(home).join(TAKEN).exists()
    }

    /// Shows that a watcher is running, for as long as the file is open.
    pub fn watch(&self, home: &Home, team_id: &str) -> Result<File> {
        let path = self.watch_file(home, team_id);
        let hold = |file: File| {
            file.lock_shared().and_then(|()| file.set_modified(SystemTime::now())).map(|()| file)
        };
        File::create(&path).and_then(hold).map_err(file::at(&path))
    }

    /// `None` while a watcher is running. Otherwise when the last one began, or zero.
    pub fn unwatched_since(&self, home: &Home, team_id: &str) -> Option<u128> {
        let Ok(file) = File::open(self.watch_file(home, team_id)) else { return Some(0) };
        file.try_lock().ok()?;
        Some(file.metadata().ok()?.modified().ok()?.duration_since(SystemTime::UNIX_EPOCH).ok()?.as_millis())
    }

    fn watch_file(&self, home: &Home, team_id: &str) -> PathBuf {
        self.folder(home).join(format!("watch-{team_id}"))
    }
}

impl SessionIdentity {
    pub fn of(home: Home, session: Option<&str>) -> Result<Self> {
        let name = |session: &str| format!("{}.toml", hex::encode(&sha256(session.as_bytes())[..16]));
        let path = session.map(|session| home.sessions().join(name(session)));
        let stored = path.as_ref().map(|path| file::read_toml(path, VERSION)).transpose()?;
        Ok(Self { home, path, state: stored.flatten().unwrap_or_default() })
    }

    pub fn is_agent(&self) -> bool {
        self.path.is_some()
    }

    /// A file of the session's own, for somebody else's notes.
    pub fn notes(&self, extension: &str) -> Option<PathBuf> {
        self.path.as_ref().map(|path| path.with_extension(extension))
    }

    /// The memberships that it has joined and not left.
    pub fn members(&self) -> Vec<Identity> {
        let all = self.state.members.iter().cloned().map(Identity::Member);
        all.filter(|member| member.folder(&self.home).exists()).collect()
    }

    /// The one that `token` names, if it is given. It is never a guess between two.
    pub fn identity(mut self, token: Option<&str>) -> Result<Identity> {
        match token.map(str::trim) {
            Some("") => return Ok(Identity::Person),
            Some(token) => {
                let member = Identity::Member(token.to_lowercase());
                member.login(&self.home)?;
                return self.join(&member).map(|()| member);
            }
            None => {}
        }
        let has_login = Login::load(&self.home.login())?.is_some();
        let candidates = match self.path {
            _ if self.state.hosting => Vec::new(),
            Some(_) => self.members(),
            None if has_login => Vec::new(),
            None => self.stored(),
        };
        match &candidates[..] {
            [] if has_login || self.stored().is_empty() => Ok(Identity::Person),
            [] => Err(Code::NotAuthorized.because(
                "this session has not joined a Team",
                "Join with a ticket, or give the member token that joining returned.",
            )),
            [only] => Ok(only.clone()),
            several => {
                let profiles = several.iter().filter_map(|member| member.login(&self.home).ok());
                let names = profiles
                    .map(|it| format!("{} in {}", it.profile.name, it.profile.team.unwrap_or_default()));
                Err(Code::InvalidArgument.because(
                    format!("several members have joined from here: {}", some_of(names, 10)),
                    "Say which you are, with the member token that joining returned.",
                ))
            }
        }
    }

    /// Every membership in the home.
    pub fn stored(&self) -> Vec<Identity> {
        let folders = fs::read_dir(self.home.members()).into_iter().flatten().flatten();
        folders.filter_map(|folder| folder.file_name().into_string().ok()).map(Identity::Member).collect()
    }

    pub fn join(&mut self, member: &Identity) -> Result<()> {
        let Some(token) = member.token().filter(|_| self.is_agent()) else { return Ok(()) };
        let marker = member.folder(&self.home).join(TAKEN);
        if !marker.exists() {
            fs::write(&marker, "").map_err(file::at(&marker))?;
        }
        self.change(|state| {
            if !state.members.iter().any(|known| known == token) {
                state.members.push(token.to_owned());
            }
        })
    }

    pub fn host(&mut self, team: Option<&str>) -> Result<()> {
        self.change(|state| {
            state.hosting = true;
            state.teams.retain(|known| Some(&**known) != team);
            state.teams.extend(team.map(str::to_owned));
        })
    }

    pub fn change(&mut self, change: impl FnOnce(&mut State)) -> Result<()> {
        let before = self.state.clone();
        change(&mut self.state);
        let Some(path) = self.path.as_ref().filter(|_| self.state != before) else { return Ok(()) };
        file::private_folder(&self.home.sessions())?;
        self.delete_expired();
        file::write_toml(path, &State { version: VERSION, ..self.state.clone() })
    }

    fn delete_expired(&self) {
        let is_old = |entry: &fs::DirEntry| {
            let modified = entry.metadata().and_then(|it| it.modified());
            modified.is_ok_and(|at| at.elapsed().is_ok_and(|age| age > LIFETIME))
        };
        for entry in fs::read_dir(self.home.sessions()).into_iter().flatten().flatten().filter(is_old) {
            fs::remove_file(entry.path()).ok();
        }
    }
}
