//! The state folder of a confined provider. The user's own holds settings and programs that their next session would
//! run, so each member gets a folder of its own: with its transcripts, and with copies of those settings.

use std::{
    fs, io,
    os::unix::fs::symlink,
    path::{Path, PathBuf},
};

use harness_proto::{Result, file, identity::sha256};
use walkdir::WalkDir;

use super::login::Logins;
use crate::{
    config::{Environment, profile::Profile},
    exec::launcher::Launcher,
};

/// These are copied again for each process. Of a folder, the files are copied and the folders linked: Codex and Gemini
/// would pass over a rule that is a link.
const SETTINGS: &str = "\
    settings.json settings.local.json config.toml config.json mcp.json hooks.json opencode.json opencode.jsonc .env \
    trustedFolders.json CLAUDE.md AGENTS.md GEMINI.md hooks plugins plugin extensions skills skill agents agent commands \
    command rules policies prompts output-styles tools tool modes node_modules package.json";
const LOGINS: [&str; 6] = [
    ".credentials.json",
    "auth.json",
    "mcp-auth.json",
    "oauth_creds.json",
    "mcp-oauth-tokens.json",
    "credentials",
];
/// The user's own conversations, which a member has no need to read.
const TRANSCRIPTS: [&str; 8] = [
    "projects",
    "sessions",
    "archived_sessions",
    "history.jsonl",
    "file-history",
    "tmp",
    "opencode.db",
    "opencode.db-wal",
];
/// Any other small file is copied once, because it may be a setting that is not listed.
const MOST_BYTES: u64 = 1 << 20;
const CLAUDE_LOGIN_VARIABLE: &str = "CLAUDE_SECURESTORAGE_CONFIG_DIR";

pub struct State<'a> {
    pub profile: Profile,
    /// The environment in which the user would start it.
    pub users: Environment,
    /// The member's.
    pub folder: PathBuf,
    /// For what all of a Node's members share.
    pub shared: PathBuf,
    /// The native session to carry on.
    pub resume: Option<&'a str>,
}

impl State<'_> {
    /// For when the member has no process. The logins are kept in step with the user's until the result is dropped.
    pub fn prepare(&self, launcher: &mut Launcher) -> Result<Logins> {
        let (users, mut logins) = (&self.users, Vec::<(PathBuf, PathBuf)>::new());
        let Some(mut sandbox) = launcher.sandbox.take() else { return Ok(Logins::keep(logins)) };
        for place in self.profile.places() {
            let (theirs, root) = (place.folder(users), self.folder.join(place.variable.to_lowercase()));
            let own = place.inner.map_or(root.clone(), |inner| root.join(inner));
            self.fill(&theirs, &root, &own).map_err(file::at(&own))?;
            launcher.set(place.variable, &root);
            sandbox.hidden.retain(|path| *path != theirs);
            sandbox.hidden.extend(TRANSCRIPTS.map(|name| theirs.join(name)));
            sandbox.writable.push(root);

            let mut login_folder = own.clone();
            if self.profile == Profile::Claude {
                let given = users.get(std::ffi::OsStr::new(place.variable));
                let account = given
                    .map_or_else(|| theirs.with_file_name(".claude.json"), |_| theirs.join(".claude.json"));
                copy(&account, &own.join(".claude.json")).map_err(file::at(&account))?;
                if cfg!(target_os = "macos") {
                    // Its entry in the keychain is named after this.
                    launcher.set(CLAUDE_LOGIN_VARIABLE, given.cloned().unwrap_or_default());
                } else {
                    // Renewing a login ends the old one, so its processes take turns by a lock in this folder.
                    login_folder =
                        self.shared.join(hex::encode(&sha256(theirs.as_os_str().as_encoded_bytes())[..6]));
                    file::private_folder(&login_folder)?;
                    launcher.set(CLAUDE_LOGIN_VARIABLE, &login_folder);
                    sandbox.writable.push(login_folder.clone());
                }
            }
            for (real, copy) in LOGINS.map(|name| (theirs.join(name), login_folder.join(name))) {
                if real.is_dir() {
                    file::remove(&copy).and_then(|()| symlink(&real, &copy)).map_err(file::at(&copy))?;
                    sandbox.writable.push(real);
                } else {
                    logins.push((real, copy));
                }
            }
        }
        launcher.sandbox = Some(sandbox);
        Ok(Logins::keep(logins))
    }

    /// The member may have left a link anywhere under `root`, so nothing there is followed.
    fn fill(&self, theirs: &Path, root: &Path, own: &Path) -> io::Result<()> {
        let made = root.with_extension("made");
        if own != root && !fs::symlink_metadata(own).is_ok_and(|found| found.is_dir()) {
            file::remove(own)?;
        }
        fs::create_dir_all(own)?;
        if !made.exists() {
            self.begin(theirs, own)?;
            fs::write(made, "")?;
        }
        // The variable that moves this folder moves other programs' too.
        for beside in theirs.parent().filter(|_| own != root).into_iter().flat_map(file::entries) {
            symlink(beside.path(), root.join(beside.file_name())).ok();
        }
        for (original, own) in SETTINGS.split(' ').map(|name| (theirs.join(name), own.join(name))) {
            copy(&original, &own)?;
            if original.is_dir() {
                fs::create_dir(&own)?;
                // One whose name starts with a dot is the provider's own, which it would write again.
                let is_users = |entry: &fs::DirEntry| !entry.file_name().as_encoded_bytes().starts_with(b".");
                for entry in file::entries(&original).filter(is_users) {
                    let (from, to) = (entry.path(), own.join(entry.file_name()));
                    if from.is_dir() { symlink(from, to) } else { copy(&from, &to) }?;
                }
            }
        }
        Ok(())
    }

    fn begin(&self, theirs: &Path, own: &Path) -> io::Result<()> {
        for entry in
            file::entries(theirs).filter(|entry| entry.metadata().is_ok_and(|it| it.len() <= MOST_BYTES))
        {
            let name = entry.file_name().to_string_lossy().into_owned();
            let is_live =
                [".sqlite", ".db", ".lock", ".log", "history"].iter().any(|part| name.contains(part));
            if !is_live && !LOGINS.contains(&&*name) {
                copy(&entry.path(), &own.join(name))?;
            }
        }
        // A session that began in the user's folder is carried on here. Gemini names a file by the start of its id.
        let Some(id) = self.resume else { return Ok(()) };
        let clue = id.get(..8).filter(|_| self.profile == Profile::Gemini).unwrap_or(id);
        for entry in TRANSCRIPTS.iter().flat_map(|name| WalkDir::new(theirs.join(name))).flatten() {
            let name = entry.path().strip_prefix(theirs).map_err(io::Error::other)?;
            let text = name.to_string_lossy();
            if entry.file_type().is_file() && (text.contains(clue) || text.starts_with("opencode.db")) {
                fs::create_dir_all(own.join(name.parent().unwrap_or(name)))?;
                copy(entry.path(), &own.join(name))?;
            }
        }
        Ok(())
    }
}

/// If `from` is no file, nothing is left at `to`.
fn copy(from: &Path, to: &Path) -> io::Result<()> {
    file::remove(to)?;
    if from.is_file() { fs::copy(from, to).map(drop) } else { Ok(()) }
}
