//! The four calls that involve a worktree. Claim, start and resume answer only once it is on the Work's branch;
//! submit goes with what is in it.

use harness_proto::{
    Error, Result,
    v1::{self, work_service_client::WorkServiceClient},
};
use http::{Request, Response};
use prost::Message;
use tonic::{Status, body::Body, server::Grpc};
use tonic_prost::ProstCodec;

use super::Grant;
use crate::uplink::{Connection, Stamped};

#[derive(Clone)]
pub struct Caller {
    pub grant: Grant,
    pub connection: Connection,
}

impl Caller {
    /// Answers the request, or hands it back if it is not one of the four.
    pub async fn step_in(self, request: Request<Body>) -> Result<Response<Body>, Box<Request<Body>>> {
        macro_rules! then_switch {
            ($rpc:ident($Request:ident)) => {
                unary(request, self, |caller, message: v1::$Request| async move {
                    let reply = caller.connection.within(caller.client().$rpc(message)).await?.into_inner();
                    caller.switch_to(reply.work.clone().unwrap_or_default()).await?;
                    Ok(reply)
                })
                .await
            };
        }
        let rpc = request.uri().path().strip_prefix("/harness.v1.WorkService/");
        Ok(match rpc.filter(|_| self.grant.workspace.is_git()) {
            Some("ClaimWork") => then_switch!(claim_work(ClaimWorkRequest)),
            Some("StartWork") => then_switch!(start_work(StartWorkRequest)),
            Some("ResumeWork") => then_switch!(resume_work(ResumeWorkRequest)),
            Some("SubmitWork") => unary(request, self, Self::submit).await,
            _ => return Err(Box::new(request)),
        })
    }

    fn client(&self) -> WorkServiceClient<Stamped> {
        WorkServiceClient::new(self.connection.stamped(Some(self.grant.claim)))
    }

    async fn switch_to(self, work: v1::Work) -> Result<()> {
        let id = work.id.parse()?;
        let handle = work.handle;
        let mut branch = None;
        if self.grant.workspace.work()? != Some(id) {
            // The reply may be the receipt of an old attempt, and the Work somebody else's by now.
            let request = v1::GetWorkRequest { scope: None, work: work.id, wait_ms: 0 };
            let now = self.connection.within(self.client().get_work(request)).await?.into_inner();
            let (work, head) =
                (now.work.unwrap_or_default(), now.integration.and_then(|integration| integration.head));
            if work.status() != v1::WorkStatus::InProgress || work.owner.as_ref() != Some(&self.grant.member)
            {
                return Ok(());
            }
            // It may have become ready by a landing that the Node's stream has yet to tell of.
            self.grant.workspace.catch_up(head).await?;
            branch = work.branch;
        }

        // A task of its own, so that git is not stopped halfway if the agent hangs up.
        let workspace = self.grant.workspace;
        let switch = tokio::spawn(async move {
            if let Some(branch) = branch {
                workspace.switch(id, &branch).await?;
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

    /// It only reports. The control plane refuses, so that a repeat of an accepted submission gets its first reply.
    async fn submit(self, mut request: v1::SubmitWorkRequest) -> Result<v1::SubmitWorkResponse> {
        request.worktree = Some(self.grant.workspace.examine(&request.candidate_revision).await?);
        Ok(self.connection.within(self.client().submit_work(request)).await?.into_inner())
    }
}

async fn unary<Req, Res, Answer>(
    request: Request<Body>,
    caller: Caller,
    answer: impl Fn(Caller, Req) -> Answer,
) -> Response<Body>
where
    Req: Message + Default + 'static,
    Res: Message + 'static,
    Answer: Future<Output = Result<Res>>,
{
    let service = tower::service_fn(move |request: tonic::Request<Req>| {
        let reply = answer(caller.clone(), request.into_inner());
        async { reply.await.map(tonic::Response::new).map_err(Status::from) }
    });
    Grpc::new(ProstCodec::<Res, Req>::default()).unary(service, request).await
}
