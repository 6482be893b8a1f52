//! `harness runner`: a ci member's job. It takes a lease, checks the commit out, runs a command and reports.

mod job;

use std::{convert::Infallible, ffi::OsString, path::Path, time::Duration};

use clap::Args;
use harness_node_daemon::{Listings, check_sandbox, config::Ceiling, settlement};
use harness_proto::{
    Code, Error, Result,
    ids::InstanceId,
    limits::WAIT_MS,
    login::Login,
    text::{one_line, some_of},
    v1::{self, GateStatus, InvitationKind},
    word,
};
use serde_json::{Value, json};
use tokio::time::sleep;
use uuid::Uuid;

use super::{grants, person::read_invitation};
use crate::{
    client::{self, Client},
    context::Context,
    env::variable,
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
    /// Also run the Team's own checks, as its Node does. An owner allows that with `harness team check-on`.
    #[arg(long)]
    checks: bool,
    /// What to run for a ci gate or for Work, in a fresh checkout of the commit. Exit status 0 passes.
    #[arg(last = true, required_unless_present = "checks")]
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
        let is_own = |program: &OsString| {
            Path::new(program).is_absolute() || !program.as_encoded_bytes().contains(&b'/')
        };
        if self.command.first().is_some_and(is_own) {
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
        let instance = InstanceId::generate();
        loop {
            match self.next(context, &mut login, &listings, instance, if stays { WAIT_MS } else { 0 }).await {
                Ok(Some(job)) if stays && context.out.json => drop(output::stream(&output::json_line(&job))),
                Ok(_) if stays => {}
                Ok(None) => break,
                Ok(Some(job)) => done.push(job),
                Err(error) if stays && error.code == Code::GenerationFenced => {
                    output::note(format!("{error}; carrying on."))
                }
                Err(error) if stays && error.retryable() => {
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
        instance: InstanceId,
        wait_ms: u32,
    ) -> Result<Option<Value>> {
        let client = Client::with(login, client::patience()?).await?;
        let request = v1::TakeLeaseRequest {
            scope: None,
            idempotency_key: Uuid::now_v7().to_string(),
            wait_ms,
            checks: self.checks,
            only_checks: self.command.is_empty(),
            instance_id: instance.to_string(),
        };
        let Some(lease) = client.call(request).await?.lease else { return Ok(None) };
        let (work, kind, works) = (
            lease.work.clone().unwrap_or_default(),
            word!(LeaseKind, lease.kind()),
            some_of(&lease.works, 5),
        );
        let at = lease.commit.as_ref().map(|commit| format!(" at {commit:.12}")).unwrap_or_default();
        let about =
            lease.check.as_ref().filter(|_| lease.work.is_none()).map_or(&work.title, |check| &check.gate);
        output::note(format!("Took the {kind} {works}{at}: {}", one_line(about)));

        let ran = tokio::select! {
            ran = self.perform(&client, &lease, listings) => ran,
            Err(lost) = renew(&client, &lease, instance) => return Err(lost),
        };
        let trouble = |error: Error| v1::Verdict {
            status: GateStatus::Error.into(),
            detail: error.message,
            ..Default::default()
        };
        let verdict = ran.unwrap_or_else(trouble);
        let (status, detail, changed_tests) =
            (verdict.status(), verdict.detail.clone(), verdict.changed_tests.clone());
        client.call(settlement(&lease, instance, verdict)).await?;

        // A candidate that fails is a job well done. A runner that cannot run needs somebody to look.
        context.fail_if(status == GateStatus::Error);
        let word = word!(GateStatus, status);
        context.out.say(one_line(&format!("{works} {word}: {detail}")));
        Ok(Some(json!({
            "work": work.handle, "works": lease.works, "work_id": work.id, "kind": kind, "commit": lease.commit,
            "status": word, "detail": detail, "changed_tests": changed_tests,
        })))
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
async fn renew(client: &Client, lease: &v1::Lease, instance: InstanceId) -> Result<Infallible> {
    let (lease_id, instance_id) = (lease.id.clone(), instance.to_string());
    let request = v1::RenewLeaseRequest { scope: None, lease_id, wait_ms: lease.term_ms / 4, instance_id };
    loop {
        match client.call(request.clone()).await {
            Err(refusal) if !refusal.retryable() => return Err(refusal),
            Err(_) => sleep(Duration::from_secs(1)).await,
            Ok(_) => {}
        }
    }
}
