//! One job of a runner's: a fresh checkout of the lease's commit, and a command in it.

use std::path::Path;

use harness_node_daemon::{
    Checking, Definition, Git, Launcher, Listings, PORT_BASE_VARIABLE, Site, Trial, run_alone,
};
use harness_proto::{
    Error, Result, file,
    identity::envelope,
    json::ToJson,
    text::clip,
    v1::{self, LeaseKind},
    word,
};

use super::Runner;
use crate::{bundle, client::Client, commands::project::repository_root, env::program, home::Home};

impl Runner {
    /// The clone only lends its history, so any number of runners can share it.
    pub(super) async fn perform(
        &self,
        client: &Client,
        lease: &v1::Lease,
        listings: &Listings,
    ) -> Result<v1::Verdict> {
        let scratch = tempfile::Builder::new().prefix("harness-job-").tempdir().map_err(Error::internal)?;
        let (here, clone) = (std::env::current_dir().map_err(Error::internal)?, repository_root());
        let folder = match &lease.commit {
            Some(commit) => {
                let folder = bundle::start(scratch.path().join("checkout"), clone.as_deref(), commit).await?;
                let wanted = v1::ReadBundleRequest {
                    lease_id: lease.id.clone(),
                    commit: commit.clone(),
                    ..Default::default()
                };
                bundle::fetch(client, &folder, clone.as_deref(), wanted).await?;
                bundle::check_out(&folder, commit).await.map(|()| folder)?
            }
            None => here.clone(),
        };
        let is_own = lease.kind() != LeaseKind::Check;
        let definition = match &lease.check {
            Some(task) if !is_own => Definition::leased(task)?,
            _ => self.find_program(&folder).and_then(|()| self.own_definition(lease))?,
        };
        let launcher = self.launcher(lease, &folder, &clone.unwrap_or(here), scratch.path()).await?;
        let run_here = async || match is_own {
            true => Ok(Trial::of(
                &definition.command,
                run_alone(&launcher, self.command.clone(), &folder, self.timeout).await?,
            )),
            false => definition.run_alone(&launcher, &folder).await,
        };
        let Some(task) = &lease.check else {
            let Trial { status, detail, log, .. } = run_here().await?;
            return Ok(v1::Verdict { status: status.into(), detail, log, ..Default::default() });
        };
        // The command could make git run anything in its checkout, so that is made anew from a repository that it never had.
        let store = scratch.path().join("store");
        std::fs::rename(&folder, &store).map_err(file::at(&store))?;
        let run = async |commit: String| {
            std::fs::remove_dir_all(&folder).ok();
            bundle::check_out(&bundle::start(folder.clone(), Some(&store), &commit).await?, &commit).await?;
            run_here().await
        };
        Checking { git: Git::at(&store), task, definition: &definition, listings, is_guest: !is_own }
            .carry_out(run)
            .await
    }

    fn own_definition(&self, lease: &v1::Lease) -> Result<Definition> {
        let words: Vec<_> = self.command.iter().map(|word| word.to_string_lossy()).collect();
        let at = lease.commit.as_ref().map(|commit| format!(" at {commit:.12}")).unwrap_or_default();
        Ok(Definition {
            command: format!("`{}`{at}", clip(&words.join(" "), 300)),
            script: shlex::try_join(words.iter().map(|word| &**word)).map_err(Error::internal)?,
            tests: lease.tests.clone(),
            ..Definition::default()
        })
    }

    async fn launcher(
        &self,
        lease: &v1::Lease,
        folder: &Path,
        project: &Path,
        scratch: &Path,
    ) -> Result<Launcher> {
        let is_check = lease.kind() == LeaseKind::Check;
        let site = Site {
            folder: folder.to_owned(),
            checkout: Some(project.to_owned()),
            // The Team's checks get no more here than their authors have.
            ceiling: if is_check { self.permission.min(lease.permission().into()) } else { self.permission },
            grants: self.grants.added_to(Default::default())?,
            granted_by: "harness runner".to_owned(),
            private: Home::find()?.private_folders(),
            scratch: scratch.join("own"),
            temporary: scratch.join("t"),
            caches: dirs::cache_dir().unwrap_or(scratch.to_owned()).join("harness/runner"),
        };
        let description = site.scratch.join("work.json");
        let mut launcher = site.launcher(program()?).await?;
        launcher.set(envelope::PROJECT, project);
        let Some(work) = &lease.work else {
            // Twenty ports, which other runners on this machine are unlikely to have.
            launcher.set(PORT_BASE_VARIABLE, (10_000 + std::process::id() % 500 * 20).to_string());
            return Ok(launcher);
        };
        std::fs::write(&description, work.to_json().to_string()).map_err(file::at(&description))?;
        launcher.set("HARNESS_JOB", word!(LeaseKind, lease.kind()));
        launcher.set("HARNESS_COMMIT", lease.commit());
        launcher.set("HARNESS_WORK_FILE", description);
        launcher.set(envelope::WORK_ID, &work.id);
        Ok(launcher)
    }
}
