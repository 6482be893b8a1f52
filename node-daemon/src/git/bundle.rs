//! Getting a commit from another machine, as a git bundle that comes in parts.

use std::{io::Write, time::Duration};

use harness_proto::{Error, Result, file, v1::ReadBundleResponse};
use tempfile::NamedTempFile;
use tokio::time::Instant;

use super::{Git, Words};

/// How long the other Node may take to make it.
const PATIENCE: Duration = Duration::from_mins(15);

impl Git<'_> {
    /// Returns how many bytes had to travel. `reference` is a repository whose history this one has, such as itself.
    /// `read` is given commits that need not be sent, and how many bytes there are so far.
    pub async fn fetch_bundle<F>(
        self,
        commit: &str,
        reference: Git<'_>,
        read: impl Fn(Vec<String>, u64) -> F,
    ) -> Result<u64>
    where
        F: Future<Output = Result<ReadBundleResponse>>,
    {
        if self.commit(commit).await?.is_some() {
            return Ok(0);
        }
        let (haves, began) = (reference.haves().await?, Instant::now());
        let (mut bundle, mut offset) = (NamedTempFile::new().map_err(Error::internal)?, 0);
        loop {
            let part = read(haves.clone(), offset).await?;
            bundle.write_all(&part.data).map_err(file::at(bundle.path()))?;
            offset += part.data.len() as u64;
            if !part.has_more {
                return self.run([&"bundle", &"unbundle", &bundle.path()]).await.map(|_| offset);
            }
            if offset == 0 && began.elapsed() > PATIENCE {
                return Err(Error::unavailable("the other Node has not finished making the bundle"));
            }
        }
    }

    /// A shallow clone cannot vouch for the history of any commit.
    async fn haves(self) -> Result<Vec<String>> {
        if self.run([&"rev-parse", &"--is-shallow-repository"]).await? == "true" {
            return Ok(Vec::new());
        }
        Ok(self.run([&Words("rev-list --max-count=100 --all")]).await?.lines().map(str::to_owned).collect())
    }
}
