//! `harness runner`: a ci member's job. It takes a lease, checks the commit out, runs its own command and reports.

use std::{convert::Infallible, ffi::OsString, path::Path, time::Duration};

use clap::Args;
use harness_node_daemon::{
    Change, Git, Launcher, Listings, Site, Trial, check_sandbox, config::Ceiling, run_alone,
};
use harness_proto::{
    Code, Error, Result, file,
    identity::envelope,
    json,
    limits::WAIT_MS,
    login::Login,
    text::{clip, one_line},
    v1::{self, GateStatus, InvitationKind},
    word,
};
use serde_json::{Value, json};
use tokio::time::sleep;
use uuid::Uuid;

use super::{grants, person::read_invitation, project::repository_root};
use crate::{
    bundle,
    client::{self, Client},
    context::Context,
    env::{program, variable},
    home::Home,
    output,
    stack::service,
};

const TICKET_VARIABLE: &str = "HARNESS_TICKET";

#[derive(Args)]
#[command(after_help = "The ticket comes from HARNESS_TICKET; `harness ticket create --ci` makes one.")]
pub struct Runner {
    /// Do one job, if there is one, and exit.
    #[arg(long)]
    once: bool,
    /// Do jobs until none is left, and exit.
    #[arg(long, conflicts_with = "once")]
    drain: bool,
    /// Stop the command after this long, and report a failure.
    #[arg(long, default_value = "30m", value_name = "DURATION", value_parser = humantime::parse_duration)]
    timeout: Duration,
    /// Reach the control plane here instead of where the ticket says.
    #[arg(long, value_name = "HOST:PORT")]
    address: Option<String>,
    /// workspace_write confines the command to its checkout; full_access does not.
    #[arg(long, value_name = "LEVEL", default_value = "workspace_write", value_parser = grants::ceiling)]
    permission: Ceiling,
    /// What to run, in a fresh checkout of the commit. Exit status 0 passes.
    #[arg(last = true, required = true)]
    command: Vec<OsString>,
    #[command(flatten)]
    grants: grants::Flags,
}

impl Runner {
    pub async fn run(self, context: &Context) -> Result<()> {
        let token = variable(TICKET_VARIABLE).ok_or_else(|| {
            Code::InvalidArgument.because(
                format!("{TICKET_VARIABLE} is not set"),
                "Set it to a ticket from `harness ticket create --name NAME --ci`.",
            )
        })?;
        let ticket = read_invitation(&token, InvitationKind::Ci, self.address.clone())?;
        // A program with a relative path is the commit's own. Any other can be looked for before a job is spoiled.
        if Path::new(&self.command[0]).is_absolute() || !self.command[0].as_encoded_bytes().contains(&b'/') {
            self.find_program(Path::new("/"))?;
        }
        self.grants.added_to(Default::default())?;
        if self.permission < Ceiling::FullAccess {
            check_sandbox()?;
        }
        let stop = service::termination()?;
        // Its key stays in memory, where it ends with the job however that does.
        let work = async {
            let (login, _) = Login::obtain(&ticket, Default::default(), client::patience()?).await?;
            self.serve(context, login).await
        };
        tokio::select! {
            outcome = work => outcome,
            () = stop => {
                output::note("Stopped. A job that was under way goes to another runner.");
                Ok(())
            }
        }
    }

    async fn serve(&self, context: &Context, mut login: Login) -> Result<()> {
        let (stays, name) = (!(self.once || self.drain), login.profile.name.clone());
        if stays {
            let team = login.profile.team.as_deref().unwrap_or_default();
            output::note(format!("Waiting for jobs, as {name} of Team {team}."));
        }
        let (mut done, listings): (Vec<Value>, Listings) = Default::default();
        loop {
            match self.next(context, &mut login, &listings, if stays { WAIT_MS } else { 0 }).await {
                Ok(Some(job)) if stays && context.out.json => drop(output::stream(&output::json_line(&job))),
                Ok(_) if stays => {}
                Ok(None) => break,
                Ok(Some(job)) => done.push(job),
                Err(error) if stays && (error.retryable() || error.code == Code::GenerationFenced) => {
                    output::note(format!("{error}; carrying on."));
                    sleep(Duration::from_secs(1)).await;
                }
                Err(error) => return Err(error),
            }
            if self.once {
                break;
            }
        }
        let text = if done.is_empty() { format!("Nothing to do for {name}.") } else { String::new() };
        context.out.report(&json!({ "jobs": done }), text);
        Ok(())
    }

    async fn next(
        &self,
        context: &Context,
        login: &mut Login,
        listings: &Listings,
        wait_ms: u32,
    ) -> Result<Option<Value>> {
        let (client, key) = (Client::with(login, client::patience()?).await?, || Uuid::now_v7().to_string());
        let taken =
            client.call(v1::TakeLeaseRequest { scope: None, idempotency_key: key(), wait_ms }).await?;
        let Some(lease) = taken.lease else { return Ok(None) };
        let (work, kind) = (lease.work.clone().unwrap_or_default(), word!(LeaseKind, lease.kind()));
        let at = lease.commit.as_ref().map(|commit| format!(" at {commit:.12}")).unwrap_or_default();
        output::note(format!("Took the {kind} {}{at}: {}", work.handle, one_line(&work.title)));

        let ran = tokio::select! {
            ran = self.perform(&client, &lease, &work, listings) => ran,
            Err(lost) = renew(&client, &lease) => return Err(lost),
        };
        let trouble =
            |error: Error| Trial { status: GateStatus::Error, detail: error.message, ..Trial::default() };
        let Trial { status, detail, log, changed_tests, ran_tests, .. } = ran.unwrap_or_else(trouble);
        let (lease_id, word) = (lease.id.clone(), word!(GateStatus, status));
        let report = v1::SettleLeaseRequest {
            scope: None,
            idempotency_key: key(),
            lease_id,
            status: status.into(),
            detail: detail.clone(),
            log,
            changed_tests: changed_tests.clone(),
            ran_tests,
        };
        client.call(report).await?;

        // A candidate that fails is a job well done. A runner that cannot run needs somebody to look.
        context.fail_if(status == GateStatus::Error);
        context.out.say(one_line(&format!("{} {word}: {detail}", work.handle)));
        Ok(Some(
            json!({"work": work.handle, "work_id": work.id, "kind": kind, "commit": lease.commit, "status": word, "detail": detail, "changed_tests": changed_tests}),
        ))
    }

    /// The clone only lends its history, so any number of runners can share it.
    async fn perform(
        &self,
        client: &Client,
        lease: &v1::Lease,
        work: &v1::Work,
        listings: &Listings,
    ) -> Result<Trial> {
        let scratch = tempfile::Builder::new().prefix("harness-job-").tempdir().map_err(Error::internal)?;
        let (here, clone) = (std::env::current_dir().map_err(Error::internal)?, repository_root());
        let folder = match &lease.commit {
            Some(commit) => {
                let folder = bundle::start(scratch.path().join("checkout"), clone.as_deref(), commit).await?;
                bundle::fetch(client, &folder, clone.as_deref(), &work.id, commit).await?;
                bundle::check_out(&folder, commit).await.map(|()| folder)?
            }
            None => here.clone(),
        };
        self.find_program(&folder)?;

        let (project, home) = (clone.unwrap_or(here), Home::find()?);
        let site = Site {
            folder: folder.clone(),
            checkout: Some(project.clone()),
            ceiling: self.permission,
            grants: self.grants.added_to(Default::default())?,
            granted_by: "harness runner".to_owned(),
            private: home.private_folders(),
            scratch: scratch.path().join("own"),
            temporary: scratch.path().join("t"),
            caches: dirs::cache_dir().unwrap_or(scratch.path().to_owned()).join("harness/runner"),
        };
        let description = site.scratch.join("work.json");
        let mut launcher = site.launcher(program()?).await?;
        std::fs::write(&description, json::to_json(work)?.to_string()).map_err(file::at(&description))?;
        launcher.set("HARNESS_JOB", word!(LeaseKind, lease.kind()));
        launcher.set("HARNESS_COMMIT", lease.commit());
        launcher.set("HARNESS_WORK_FILE", description);
        launcher.set(envelope::WORK_ID, &work.id);
        launcher.set(envelope::PROJECT, &project);

        let words: Vec<_> = self.command.iter().map(|word| word.to_string_lossy()).collect();
        let line = shlex::try_join(words.iter().map(|word| &**word)).map_err(Error::internal)?;
        let at = lease.commit.as_ref().map(|commit| format!(" at {commit:.12}")).unwrap_or_default();
        let run_in = async |folder: &Path, launcher: &Launcher| {
            let ran = run_alone(launcher, self.command.clone(), folder, self.timeout).await?;
            Ok(Trial::of(&format!("`{}`{at}", clip(&words.join(" "), 300)), ran))
        };
        let Some((from, to)) = lease.fork.as_deref().zip(lease.commit.as_deref()) else {
            return run_in(&folder, &launcher).await;
        };
        // The command could make git run anything in its checkout, so that is made anew from a repository that it never had.
        let store = scratch.path().join("store");
        std::fs::rename(&folder, &store).map_err(file::at(&store))?;
        let run = async |commit: String| {
            std::fs::remove_dir_all(&folder).ok();
            bundle::check_out(&bundle::start(folder.clone(), Some(&store), &commit).await?, &commit).await?;
            run_in(&folder, &launcher).await
        };
        Change { git: Git::at(&store), from, to, patterns: &lease.tests }.judge(&line, listings, run).await
    }

    fn find_program(&self, folder: &Path) -> Result<()> {
        let program = &self.command[0];
        which::which_in(program, std::env::var_os("PATH"), folder).map(drop).map_err(|_| {
            let cause = format!("the runner has no program {program:?} that can be run");
            Code::NotFound.because(cause, "Correct its command.")
        })
    }
}

/// Renews the lease until it is refused. While the control plane cannot be reached, the job goes on.
async fn renew(client: &Client, lease: &v1::Lease) -> Result<Infallible> {
    loop {
        sleep(Duration::from_millis(lease.term_ms.into()) / 4).await;
        match client.call(v1::RenewLeaseRequest { scope: None, lease_id: lease.id.clone() }).await {
            Err(refusal) if !refusal.retryable() => return Err(refusal),
            _ => {}
        }
    }
}
