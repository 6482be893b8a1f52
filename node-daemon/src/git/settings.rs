//! The user's git settings, as they apply in one repository, for use in another.

use std::path::PathBuf;

use harness_proto::Result;

use super::{Git, Words};
use crate::{
    exec::sandbox::secrets,
    pattern::{LazyRegex, regex},
};

/// What describes one git folder, and would be wrong in another. So worktrees are never sparse.
static OF_THE_FOLDER: LazyRegex = regex(
    r"(?x)^(core\.(bare|worktree|repositoryformatversion|sparsecheckout.*|splitindex|fsmonitor)
            |(extensions|include|includeif|branch|index|maintenance)\..*|lfs\.storage)$",
);
/// The keys are out of a sandbox's reach, and `git commit` would fail for that.
const UNSIGNED: &str = "[commit]\n\tgpgsign = false\n[tag]\n\tgpgsign = false\n";

pub struct GitSettings(Vec<Setting>);

struct Setting {
    is_global: bool,
    file: PathBuf,
    key: String,
    value: String,
}

impl GitSettings {
    pub async fn of(git: Git<'_>) -> Result<Self> {
        let fields = git.list([&Words("config --list -z --show-scope --show-origin")], &[]).await?;
        let settings = fields.as_chunks().0.iter().filter_map(|[scope, origin, entry]| {
            let (key, value) = entry.split_once('\n').unwrap_or((entry, "true"));
            let file = git.folder.join(origin.strip_prefix("file:").filter(|_| scope != "system")?);
            Some(Setting { is_global: scope == "global", file, key: key.to_owned(), value: value.to_owned() })
        });
        Ok(Self(settings.collect()))
    }

    /// `key` is in lower case.
    pub fn get(&self, key: &str) -> Option<&str> {
        self.0.iter().rfind(|setting| setting.key == key).map(|setting| &*setting.value)
    }

    /// Each filter's name, and a command of it that a checkout runs.
    pub fn filters(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().filter_map(|Setting { key, value, .. }| {
            let (name, kind) = key.strip_prefix("filter.")?.rsplit_once('.')?;
            matches!(kind, "smudge" | "process").then_some((name, &**value))
        })
    }

    pub fn files_with_secrets(&self) -> impl Iterator<Item = PathBuf> {
        self.0.iter().filter(|setting| setting.is_secret()).map(|setting| setting.file.clone())
    }

    pub fn global_without_secrets(&self) -> String {
        self.text(|setting| setting.is_global, true)
    }

    /// For a git folder that stands in for the user's.
    pub fn for_a_copy(&self, confined: bool) -> String {
        let format = match self.0.iter().find(|setting| setting.key == "extensions.objectformat") {
            Some(hash) => format!("1\n[extensions]\n\tobjectformat = {}", hash.value),
            None => "0".to_owned(),
        };
        // It lasts for one Work, so it needs no housekeeping.
        let own = format!(
            "[gc]\n\tauto = 0\n[maintenance]\n\tauto = false\n[core]\n\trepositoryformatversion = {format}\n"
        );
        self.text(|_| true, confined) + &own
    }

    fn text(&self, is_wanted: impl Fn(&Setting) -> bool, confined: bool) -> String {
        let escaped = |text: &str| text.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n");
        let is_barred = |it: &Setting| confined && (it.is_secret() || it.key.starts_with("credential."));
        let kept =
            self.0.iter().filter(|it| is_wanted(it) && !is_barred(it) && !OF_THE_FOLDER.is_match(&it.key));
        let lines = kept.filter_map(|Setting { key, value, .. }| {
            let (section, name) = key.rsplit_once('.')?;
            let heading = section
                .split_once('.')
                .map_or(section.to_owned(), |(kind, which)| format!("{kind} \"{}\"", escaped(which)));
            Some(format!("[{heading}]\n\t{name} = \"{}\"\n", escaped(value)))
        });
        lines.chain(confined.then(|| UNSIGNED.to_owned())).collect()
    }
}

impl Setting {
    fn is_secret(&self) -> bool {
        let name = self.key.rsplit('.').next().unwrap_or_default();
        let holds_password = self.key.starts_with("credential.") && self.value.contains("password=");
        let is_named_so =
            name.ends_with("header") || ["token", "pass", "secret"].iter().any(|word| name.contains(word));
        holds_password || is_named_so || secrets::has_login(&self.key) || secrets::has_login(&self.value)
    }
}
