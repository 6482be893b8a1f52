//! Where a user's secrets usually are: the paths that a sandbox hides, and the variables that it is not given.

use std::{
    ffi::OsStr,
    path::{Path, PathBuf},
};

use nix::unistd::{AccessFlags, User, access, geteuid};

use crate::{
    config::Environment,
    pattern::{LazyRegex, regex},
};

const IN_HOME: &str = "\
    .ssh .gnupg .netrc .git-credentials .git-credential-cache .password-store .vault-token .pgpass .my.cnf .pki \
    .aws .azure .kube .docker/config.json .boto .s3cfg .oci .terraform.d/credentials.tfrc.json .terraformrc \
    .pulumi/credentials.json .fly .databrickscfg .wrangler \
    .pypirc .cargo/credentials .cargo/credentials.toml .gem/credentials .m2/settings-security.xml \
    .cache/huggingface/token .cache/huggingface/stored_tokens .cache/git/credential \
    .mozilla .thunderbird .var/app snap/firefox snap/chromium \
    .claude.json .cursor .copilot .qwen .kimi \
    .bash_history .zsh_history .python_history .psql_history .node_repl_history \
    Library/Cookies Library/Safari Library/Mail Library/Messages Library/Containers";
/// Under the folders for programs' settings and for their data.
const OF_PROGRAMS: &str = "\
    gh hub glab-cli git/credentials gcloud doctl hcloud rclone op 1Password sops age containers/auth.json \
    keyrings kwalletd uv/credentials pypoetry/auth.toml com.vercel.cli netlify .wrangler github-copilot anthropic \
    google-chrome google-chrome-beta chromium BraveSoftware microsoft-edge vivaldi opera mozilla \
    Google Chromium Firefox Arc Slack Signal Claude Code/User/globalStorage fish/fish_history";
/// Each moves one of those.
const POINTERS: &str = "\
    GNUPGHOME NETRC GH_CONFIG_DIR KUBECONFIG AWS_SHARED_CREDENTIALS_FILE AWS_CONFIG_FILE AWS_WEB_IDENTITY_TOKEN_FILE \
    AZURE_CONFIG_DIR CLOUDSDK_CONFIG GOOGLE_APPLICATION_CREDENTIALS PGPASSFILE XAUTHORITY";
const OF_THE_MACHINE: [&str; 5] =
    ["/run/user", "/run/secrets", "/run/credentials", "/etc/shadow", "/etc/ssl/private"];

/// What shells and toolchains go by.
static SETTING: LazyRegex = regex(
    r"(?xi-u)^(PATH|HOME|USER|LOGNAME|SHELL|TERM|COLORTERM|TZ|LANG|LANGUAGE|HOSTNAME|EDITOR|VISUAL|PAGER
            |CC|CXX|AR|LD|[A-Z_]*FLAGS|[A-Z_]+_(OPTS|OPTIONS|VERSION)|VIRTUAL_ENV|GO[A-Z0-9]+|PYTHON[A-Z]*|RUST[A-Z_]*
            |GIT_(AUTHOR|COMMITTER)_(NAME|EMAIL)
            |(LC|XDG|LD|DYLD|PKG_CONFIG|CMAKE|CGO|CARGO|PIP|UV|POETRY|PYENV|PYTEST|CONDA|NODE|NPM_CONFIG|NVM|YARN|PNPM
              |BUN|COREPACK|JAVA|GRADLE|MAVEN|DOTNET|GEM|RBENV|ASDF|MISE|NIX|SSL|DISABLE)_[A-Z0-9_]+)$",
);
static SECRET_NAME: LazyRegex = regex(
    r"(?i-u)TOKEN|SECRET|PASS|CREDENTIAL|COOKIE|PRIVATE_|KEYS?(_|$)|AUTH($|(?u:[^O]))|SOCK|AGENT_|DBUS|XDG_RUNTIME|^DISPLAY",
);
static LOGIN_IN_URL: LazyRegex = regex(r"(?i)https?://[^/@\s]+@|://[^/@:\s]*:[^/@\s]+@");
/// Such as `1` or `false`.
const SWITCH_BYTES: usize = 5;

pub fn places(environment: &Environment) -> Vec<PathBuf> {
    let get = |name: &str| environment.get(OsStr::new(name)).map(PathBuf::from);
    let under = |folders: Vec<PathBuf>, names: &'static str| {
        folders.into_iter().flat_map(move |folder| names.split(' ').map(move |name| folder.join(name)))
    };
    // A service may have been given another HOME than its user's.
    let account = User::from_uid(geteuid()).ok().flatten().map(|user| user.dir);
    let homes: Vec<PathBuf> = get("HOME").into_iter().chain(account).collect();
    let usual = [".config", ".local/share", "Library/Application Support"];
    let programs = homes.iter().flat_map(|home| usual.map(|name| home.join(name)));
    let programs = programs.chain(["XDG_CONFIG_HOME", "XDG_DATA_HOME"].into_iter().filter_map(get)).collect();
    let pointed = POINTERS
        .split(' ')
        .filter_map(get)
        .flat_map(|list| std::env::split_paths(&list).collect::<Vec<PathBuf>>());
    under(programs, OF_PROGRAMS)
        .chain(under(homes, IN_HOME))
        .chain(under(get("CARGO_HOME").into_iter().collect(), "credentials credentials.toml"))
        .chain(under(get("DOCKER_CONFIG").into_iter().collect(), "config.json"))
        .chain(pointed)
        .chain(OF_THE_MACHINE.map(PathBuf::from))
        // Hiding a path freezes the list of those beside it, so that is not done for nothing.
        .filter(|path| path.is_absolute() && access(path, AccessFlags::R_OK).is_ok())
        .collect()
}

pub fn is_granted(name: &str, granted: &[String]) -> bool {
    granted
        .iter()
        .any(|pattern| pattern.strip_suffix('*').map_or(pattern == name, |start| name.starts_with(start)))
}

/// A variable passes if it is granted, or a known setting, or has a value that can be no secret.
pub fn may_pass(name: &OsStr, value: &OsStr, granted: &[String]) -> bool {
    let (name, text) = (name.to_string_lossy(), value.to_string_lossy());
    // Behind a proxy, nothing works without it.
    if is_granted(&name, granted) || name.to_lowercase().ends_with("_proxy") {
        return true;
    }
    let is_path = |part: PathBuf| part.is_absolute() && Path::exists(&part);
    !is_secret(&name, &text)
        && (SETTING.is_match(&name)
            || text.len() <= SWITCH_BYTES
            || std::env::split_paths(value).all(is_path))
}

/// For a variable, or a line of a program's settings.
pub fn is_secret(name: &str, value: &str) -> bool {
    SECRET_NAME.is_match(name) || has_login(value)
}

/// Whether there is a URL in `text` with a password or a token in it.
pub fn has_login(text: &str) -> bool {
    LOGIN_IN_URL.is_match(text)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn settings_pass_and_whatever_might_be_a_secret_does_not() {
        let passes = |line: &str| {
            let (name, value) = line.split_once('=').unwrap();
            may_pass(name.as_ref(), value.as_ref(), &["ANTHROPIC_*".to_owned(), "DATABASE_URL".to_owned()])
        };
        let passed = "PATH=/no/such:/bin LC_ALL=en_GB.UTF-8 RUSTFLAGS=-Dwarnings GOPRIVATE=example.org ANDROID_SDK=/usr \
                      DEBUG=true GIT_AUTHOR_NAME=Somebody https_proxy=http://me:word@proxy ANTHROPIC_API_KEY=dummy-key \
                      PIP_INDEX_URL=https://mirror/simple DATABASE_URL=postgres://me:word@db";
        let withheld = "GH_TOKEN=abcdefgh GH_PAT=abcdefgh OPENAI_API_KEY=dummy AWS_ACCESS_KEY_ID=abcdefgh SSH_AUTH_SOCK=/usr \
                        CARGO_REGISTRY_TOKEN=abcdefgh npm_config__auth=abcdefgh PIP_INDEX_URL=https://me:word@mirror/simple \
                        SLACK_WEBHOOK=https://hooks/abc PGPASSWORD=1234 DATABASE_URL_2=postgres://me:word@db GOOGLE_API_KEY=abcdefgh";
        passed.split(' ').for_each(|line| assert!(passes(line), "{line}"));
        withheld.split(' ').for_each(|line| assert!(!passes(line), "{line}"));
    }
}
