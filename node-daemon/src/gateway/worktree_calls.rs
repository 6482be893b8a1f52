//! The calls that involve a worktree. Claim, start and resume answer only once it is on the Work's branch; submit goes
//! with what is in it; and a member with no Work that is shown a landing has it in its worktree.

use harness_proto::{Error, Result, Rpc, v1};
use http::{Request, Response};
use tonic::{Status, body::Body, server::Grpc};
use tonic_prost::ProstCodec;
use tracing::warn;

use super::Grant;
use crate::uplink::Connection;

pub struct Caller {
    pub grant: Grant,
    pub connection: Connection,
}

impl Caller {
    /// Answers the request, or hands it back if it is not one of those.
    pub async fn intercept(self, request: Request<Body>) -> Result<Response<Body>, Box<Request<Body>>> {
        use v1::{ClaimWorkRequest as Claim, ResumeWorkRequest as Resume, StartWorkRequest as Start};
        Ok(match request.uri().path() {
            _ if !self.grant.workspace.is_git() => return Err(Box::new(request)),
            Claim::PATH => unary(request, |claim: Claim| self.then_switch(claim, |it| &it.work)).await,
            Start::PATH => unary(request, |start: Start| self.then_switch(start, |it| &it.work)).await,
            Resume::PATH => unary(request, |resume: Resume| self.then_switch(resume, |it| &it.work)).await,
            v1::SubmitWorkRequest::PATH => unary(request, |submission| self.submit(submission)).await,
            v1::GetWorkRequest::PATH if self.grant.workspace.work() == Ok(None) => {
                unary(request, |asked| self.show(asked)).await
            }
            _ => return Err(Box::new(request)),
        })
    }

    async fn then_switch<R: Rpc>(
        &self,
        request: R,
        work_in: fn(&R::Response) -> &Option<v1::Work>,
    ) -> Result<R::Response> {
        let reply = self.connection.call(request).await?;
        self.switch_to(work_in(&reply).clone().unwrap_or_default()).await?;
        Ok(reply)
    }

    async fn switch_to(&self, work: v1::Work) -> Result<()> {
        let id = work.id.parse()?;
        let handle = work.handle;
        let mut branch = None;
        if self.grant.workspace.work()? != Some(id) {
            // The reply may be the receipt of an old attempt, and the Work somebody else's by now.
            let request = v1::GetWorkRequest { scope: None, work: work.id, wait_ms: 0 };
            let now = self.connection.call(request).await?;
            let work = now.work.unwrap_or_default();
            if work.status() != v1::WorkStatus::InProgress || work.owner.as_ref() != Some(&self.grant.member)
            {
                return Ok(());
            }
            // It may have become ready by a landing that the Node's stream has yet to tell of.
            self.grant.workspace.catch_up(now.integration.and_then(|it| it.head)).await?;
            branch = work.branch;
        }

        // A task of its own, so that git is not stopped halfway if the agent hangs up.
        let workspace = self.grant.workspace.clone();
        let switch = tokio::spawn(async move {
            if let Some(branch) = branch {
                workspace.switch(id, &branch, None).await?;
            }
            workspace.set_up().await?.map_or(Ok(()), |failure| Err(Error::internal(failure)))
        });
        switch.await.map_err(Error::internal)?.map_err(|error| Error {
            next_step: format!(
                "{handle} is yours and in progress. Fix that, then run `harness member work start` again."
            ),
            ..error
        })
    }

    async fn show(&self, request: v1::GetWorkRequest) -> Result<v1::GetWorkResponse> {
        let (reply, workspace) = (self.connection.call(request).await?, self.grant.workspace.clone());
        let head = reply.integration.as_ref().and_then(|it| it.head.clone());
        let follow = tokio::spawn(async move {
            workspace.catch_up(head).await?;
            workspace.follow_landing().await
        });
        if let Ok(Err(error)) = follow.await {
            warn!(%error, "a worktree has not followed a landing");
        }
        Ok(reply)
    }

    /// It only reports. The control plane refuses, so that a repeat of an accepted submission gets its first reply.
    async fn submit(&self, mut request: v1::SubmitWorkRequest) -> Result<v1::SubmitWorkResponse> {
        request.worktree = Some(self.grant.workspace.examine(&request.candidate_revision).await?);
        self.connection.call(request).await
    }
}

async fn unary<R: Rpc, Answer>(request: Request<Body>, answer: impl Fn(R) -> Answer) -> Response<Body>
where
    Answer: Future<Output = Result<R::Response>>,
{
    let service = tower::service_fn(|request: tonic::Request<R>| {
        let reply = answer(request.into_inner());
        async { reply.await.map(tonic::Response::new).map_err(Status::from) }
    });
    Grpc::new(ProstCodec::<R::Response, R>::default()).unary(service, request).await
}
