//! Which repository, on which host, a git remote is.

use std::process::Stdio;

use harness_proto::Result;
use reqwest::Url;
use tokio::process::Command;

use crate::git::{Git, Words};

#[derive(Debug, PartialEq, Eq)]
pub struct Remote {
    pub on_github: bool,
    /// `OWNER/NAME`.
    pub repository: String,
}

impl Remote {
    /// By its URL as git uses it or, where `insteadOf` leads away from GitHub to a mirror, as it is written.
    pub async fn named(git: Git<'_>, name: &str) -> Result<Option<Self>> {
        let used = Self::at(&git.run([&Words("remote get-url --"), &name]).await?).await;
        if used.as_ref().is_some_and(|remote| remote.on_github) {
            return Ok(used);
        }
        let written = Self::at(&git.run([&"config", &"--get", &format!("remote.{name}.url")]).await?).await;
        Ok(written.filter(|remote| remote.on_github).or(used))
    }

    async fn at(address: &str) -> Option<Self> {
        let (host, path, by_ssh) = match (Url::parse(address), address.split_once(':')) {
            (Ok(url), _) if address.contains("://") => (
                url.host_str().unwrap_or_default().to_owned(),
                url.path().to_owned(),
                url.scheme().contains("ssh"),
            ),
            (_, Some((login, path))) if !login.contains('/') => {
                (login.rsplit('@').next()?.to_owned(), path.to_owned(), true)
            }
            _ => (String::new(), address.to_owned(), false),
        };
        let mut parts =
            path.trim_end_matches('/').trim_end_matches(".git").rsplit('/').filter(|part| !part.is_empty());
        let (name, owner) = (parts.next()?, parts.next()?);
        let on_github =
            is_github(&host) || (by_ssh && real_host(&host).await.is_some_and(|real| is_github(&real)));
        Some(Self { on_github, repository: format!("{owner}/{name}") })
    }
}

fn is_github(host: &str) -> bool {
    ["github.com", "ssh.github.com", "www.github.com"].iter().any(|known| host.eq_ignore_ascii_case(known))
}

/// What a name in ssh's configuration stands for. It makes no connection.
async fn real_host(alias: &str) -> Option<String> {
    let mut ssh = Command::new("ssh");
    let output = ssh.args(["-G", "--", alias]).stdin(Stdio::null()).kill_on_drop(true).output().await.ok()?;
    String::from_utf8_lossy(&output.stdout)
        .lines()
        .find_map(|line| Some(line.strip_prefix("hostname ")?.to_owned()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn every_spelling_of_an_address_on_github_is_known() {
        let cases = [
            ("git@github.com:o/r.git", true),
            ("github.com:o/r", true),
            ("https://user:token@GitHub.com/o/r/", true),
            ("ssh://git@ssh.github.com:443/o/r", true),
            ("https://github.com.example/o/r", false),
            ("/srv/github.com/o/r.git", false),
        ];
        for (address, on_github) in cases {
            assert_eq!(
                Remote::at(address).await,
                Some(Remote { on_github, repository: "o/r".into() }),
                "{address}"
            );
        }
    }
}
