//! `harness request`: questions, authorizations and delegations.

use clap::{Args, Subcommand};
use harness_node_daemon::Git;
use harness_proto::{
    Code, Result,
    v1::{self, RequestKind, RequestStatus},
};
use serde_json::{Value, json};

use super::{directory::Address, project::repository_root, work::resolve_revision};
use crate::{
    context::Context,
    input::{Body, Scope, words_of},
    output::render,
};

#[derive(Subcommand)]
pub enum Command {
    /// Put a question to one person or agent, in any Team.
    Ask {
        #[command(flatten)]
        to: Address,
        #[command(flatten)]
        body: Body,
        /// What you want back: action, context or review [default: context].
        #[arg(long, value_name = "WHAT", value_parser = words_of("DesiredResponse"))]
        desired_response: Option<i32>,
        #[command(flatten)]
        asking: Asking,
    },
    /// Ask a person to approve an effect outside the workspace. Silence is not approval.
    Authorize {
        /// Exactly what would be done.
        #[arg(long, value_name = "TEXT")]
        change: String,
        /// What it could affect.
        #[arg(long, value_name = "TEXT")]
        blast_radius: String,
        /// One of the choices.
        #[arg(long, value_name = "TEXT")]
        option: Vec<String>,
        /// Who decides [default: the Host if that is a person, or else an owner].
        #[arg(long, value_name = "NAME")]
        to_person: Option<String>,
        #[command(flatten)]
        asking: Asking,
    },
    /// As a Host, ask another Team for an outcome that one of your Works needs. The Work stays yours.
    Delegate {
        /// The Team. An owner on each side must have run `harness team allow-delegation`.
        #[arg(long, value_name = "TEAM")]
        to_team: String,
        /// What you need. Its first line becomes the title of their Work.
        #[arg(long, value_name = "TEXT")]
        outcome: String,
        /// What they must keep to.
        #[arg(long, value_name = "TEXT")]
        limits: Option<String>,
        /// What is to show that it is done.
        #[arg(long, value_name = "TEXT")]
        evidence: Option<String>,
        /// The commit to start from [default: the head of your integration branch].
        #[arg(long, value_name = "REV")]
        input_revision: Option<String>,
        #[command(flatten)]
        asking: Asking,
    },
    /// List the open Requests that you or your Teams have a part in.
    List {
        /// Include those that have ended.
        #[arg(long)]
        all: bool,
        #[command(flatten)]
        scope: Scope,
    },
    /// Show one in full.
    Show { id: String },
    /// Take it on. This approves an authorization, and puts a delegation's Work on your board.
    Accept {
        /// For a delegation: the member to give its Work to.
        #[arg(long, value_name = "NAME")]
        owner: Option<String>,
        #[command(flatten)]
        step: Step,
    },
    /// Refuse it, with a --reason.
    Decline(Step),
    /// Say that you are working on it.
    Start(Step),
    /// Say that you cannot go on.
    Block(Step),
    /// Say that it is done.
    Complete {
        /// What shows that.
        #[arg(long, value_name = "TEXT")]
        evidence: Vec<String>,
        /// Why nothing does.
        #[arg(long, value_name = "TEXT", conflicts_with = "evidence")]
        no_evidence_because: Option<String>,
        #[command(flatten)]
        which: Which,
    },
    /// Withdraw it, or give it up. Withdrawing an accepted delegation needs the other Host's consent.
    Cancel(Step),
    /// Answer it. The status stays as it is.
    Respond {
        /// act (you will, or you approve), defer (not now) or context (information only).
        #[arg(long, value_parser = words_of("ResponseKind"))]
        response: i32,
        #[command(flatten)]
        body: Body,
        #[command(flatten)]
        which: Which,
    },
    /// Get a delegation's result into the repository that you are in, or its input revision until there is one.
    Fetch {
        id: String,
        /// The input revision in any case.
        #[arg(long)]
        input: bool,
    },
}

#[derive(Args)]
pub struct Asking {
    /// The Work that it is about [default: your current Work].
    #[arg(long, value_name = "W")]
    work_id: Option<String>,
    /// How soon it is repeated if it is not answered: low, normal or high.
    #[arg(long, value_parser = words_of("Urgency"))]
    urgency: Option<i32>,
    #[command(flatten)]
    scope: Scope,
}

#[derive(Args)]
pub struct Which {
    /// The Request.
    id: String,
    /// Refuse if it is at another version.
    #[arg(long, value_name = "V")]
    expected_version: Option<i64>,
}

#[derive(Args)]
pub struct Step {
    /// Why, or on what terms.
    #[arg(long, value_name = "TEXT")]
    reason: Option<String>,
    #[command(flatten)]
    which: Which,
}

impl Command {
    pub async fn run(self, context: &Context) -> Result<()> {
        let (raised, moved) = (v1::RaiseRequestRequest::default(), v1::MoveRequestRequest::default());
        match self {
            Self::Ask { to, body, desired_response, asking } => {
                let (to, body, desired_response) =
                    (Some(to.resolve(true)), body.read()?, desired_response.unwrap_or_default());
                let request = v1::RaiseRequestRequest { to, body, desired_response, ..raised };
                asking.raise(context, RequestKind::Question, request).await
            }
            Self::Authorize { change: body, blast_radius, option: options, to_person, asking } => {
                let to = to_person.map(|person| v1::Address { person, ..Default::default() });
                let request = v1::RaiseRequestRequest { to, body, blast_radius, options, ..raised };
                asking.raise(context, RequestKind::Authorization, request).await
            }
            Self::Delegate { to_team, outcome, limits, evidence, input_revision, asking } => {
                let request = v1::RaiseRequestRequest {
                    to_team,
                    body: outcome,
                    limits: limits.unwrap_or_default(),
                    expected_evidence: evidence.unwrap_or_default(),
                    input_revision: resolve_revision(context, input_revision.unwrap_or_default()).await,
                    ..raised
                };
                asking.raise(context, RequestKind::Delegation, request).await
            }
            Self::List { all, scope } => {
                let first =
                    v1::ListRequestsRequest { scope: scope.resolve(context), all, ..Default::default() };
                context.out.show(&context.read_all(first).await?, |all| render::requests(&all.requests))
            }
            Self::Show { id } => {
                let reply = context.read(v1::GetRequestRequest { request_id: id }).await?;
                context.out.show(&reply.request.unwrap_or_default(), render::request)
            }
            Self::Accept { owner, step } => {
                let request = v1::MoveRequestRequest { owner: owner.unwrap_or_default(), ..moved };
                step.take(context, RequestStatus::Accepted, request).await
            }
            Self::Decline(step) => step.take(context, RequestStatus::Declined, moved).await,
            Self::Start(step) => step.take(context, RequestStatus::InProgress, moved).await,
            Self::Block(step) => step.take(context, RequestStatus::Blocked, moved).await,
            Self::Cancel(step) => step.take(context, RequestStatus::Cancelled, moved).await,
            Self::Complete { evidence, no_evidence_because, which } => {
                let no_evidence_because = no_evidence_because.unwrap_or_default();
                let request = v1::MoveRequestRequest { evidence, no_evidence_because, ..moved };
                Step { reason: None, which }.take(context, RequestStatus::Completed, request).await
            }
            Self::Respond { response, body, which } => {
                let answered =
                    respond(context, which.id, which.expected_version, response, body.read()?).await?;
                context.out.show(&answered, render::request_line)
            }
            Self::Fetch { id, input } => {
                let fetched = fetch(context, id, input).await?;
                let commit = fetched["commit"].as_str().unwrap_or_default();
                context.out.report(&fetched, commit);
                let next = format!("It is in this repository now. Read it, then `git merge {commit:.12}`.");
                context.out.hint(next);
                Ok(())
            }
        }
    }
}

impl Asking {
    /// `rest` has what is particular to its kind.
    async fn raise(self, context: &Context, kind: RequestKind, rest: v1::RaiseRequestRequest) -> Result<()> {
        let request = v1::RaiseRequestRequest {
            scope: self.scope.resolve(context),
            idempotency_key: context.key(),
            kind: kind.into(),
            work: self.work_id.unwrap_or_default(),
            urgency: self.urgency.unwrap_or_default(),
            ..rest
        };
        let raised = context.call(request).await?.request.unwrap_or_default();
        context.out.show(&raised, |raised| {
            render::request_line(raised) + &render::unnotified(raised).unwrap_or_default()
        })?;
        if kind != RequestKind::Delegation && context.has_envelope() {
            context.out.hint("End your turn when you can do no more. The response will wake you.");
        }
        Ok(())
    }
}

impl Step {
    async fn take(
        self,
        context: &Context,
        status: RequestStatus,
        rest: v1::MoveRequestRequest,
    ) -> Result<()> {
        let request = v1::MoveRequestRequest {
            idempotency_key: context.key(),
            request_id: self.which.id,
            expected_version: self.which.expected_version,
            status: status.into(),
            reason: self.reason.unwrap_or_default(),
            ..rest
        };
        let reply = context.call(request).await?;
        context.out.show(&reply.request.unwrap_or_default(), render::request_line)
    }
}

pub async fn respond(
    context: &Context,
    request_id: String,
    expected_version: Option<i64>,
    response: i32,
    body: String,
) -> Result<v1::Request> {
    let idempotency_key = context.key();
    let request =
        v1::RespondToRequestRequest { idempotency_key, request_id, response, body, expected_version };
    Ok(context.call(request).await?.request.unwrap_or_default())
}

/// It changes no branch and no file.
pub async fn fetch(context: &Context, request_id: String, input: bool) -> Result<Value> {
    let client = context.client().await?;
    let request = client.read(v1::GetRequestRequest { request_id }).await?.request.unwrap_or_default();
    let input = input || request.status() != RequestStatus::Completed;
    let (what, commit) = if input {
        ("input revision", &request.input_revision)
    } else {
        ("commit", &request.candidate_revision)
    };
    let commit = commit.as_ref().ok_or_else(|| {
        Code::NotFound
            .because(format!("that Request has no {what}"), "`harness request show` says how it stands.")
    })?;
    let here = repository_root().ok_or_else(|| {
        Code::InvalidArgument.because("this folder is not in a git repository", "Run it in a clone.")
    })?;
    let read = async |haves: Vec<String>, offset: u64| {
        let wanted = v1::ReadRequestBundleRequest { request_id: request.id.clone(), input, haves, offset };
        Ok(client.call(wanted).await?.part.unwrap_or_default())
    };
    let bundle_bytes = Git::at(&here).fetch_bundle(commit, Git::at(&here), read).await?;
    Ok(json!({"id": request.id, "commit": commit, "input": input, "bundle_bytes": bundle_bytes}))
}
