//! Each RPC, handed to the service method of the same name.

use std::{
    str::FromStr,
    sync::Arc,
    time::{Duration, Instant},
};

use futures::{StreamExt, future::ready, stream::BoxStream};
use harness_proto::{
    Code, Error, Result,
    identity::{BY_AGENT_HEADER, NODE_GENERATION_HEADER, SESSION_HEADER},
    trace, v1, version,
};
use tokio_stream::wrappers::ReceiverStream;
use tonic::{Request, Response, Status, Streaming};
use tracing::{Instrument, debug, error, field, info_span};

use super::rates::Limiter;
use crate::{health, identity::Credential, service::Service};

/// Only a database that has stopped answering takes this long.
const CALL_DEADLINE: Duration = Duration::from_secs(60);

#[derive(Clone)]
pub struct Edge {
    pub service: Arc<Service>,
    pub limiter: Arc<Limiter>,
}

pub fn credential<T>(request: &Request<T>) -> Result<Credential> {
    fn header<T, V: FromStr<Err = Error>>(request: &Request<T>, name: &str) -> Result<Option<V>> {
        request.metadata().get(name).map(|value| value.to_str().unwrap_or_default().parse()).transpose()
    }
    let chain = request.peer_certs().unwrap_or_default();
    let certificate = chain.first().ok_or_else(|| {
        Code::NotAuthorized
            .because("this call needs a client certificate", "Get one with `harness login TOKEN`.")
    })?;
    let mut credential = Credential::read(
        certificate,
        header(request, NODE_GENERATION_HEADER)?,
        header(request, SESSION_HEADER)?,
    )?;
    credential.by_agent = request.metadata().contains_key(BY_AGENT_HEADER);
    Ok(credential)
}

/// Gives every call its version check, its span, its deadline, its measurement and its line in the log.
async fn answer<T, R, F: Future<Output = Result<R>>>(
    rpc: &'static str,
    request: Request<T>,
    call: impl FnOnce(Request<T>) -> F,
) -> Result<Response<R>, Status> {
    let header = |name: &str| request.metadata().get(name).and_then(|value| value.to_str().ok());
    header(version::HEADER).map_or(Ok(()), version::admit)?;
    let span = trace::under(
        header(trace::HEADER),
        info_span!("rpc", otel.name = rpc, otel.kind = "server", rpc.method = rpc, error.code = field::Empty),
    );
    let began = Instant::now();
    // A call's future is large, and each wrapper would copy it.
    let outcome = tokio::time::timeout(CALL_DEADLINE, Box::pin(call(request)).instrument(span.clone())).await;
    let outcome = outcome.unwrap_or_else(|_| Err(Error::unavailable("the control plane ran out of time")));
    health::count_call(rpc, outcome.as_ref().err().map(|refusal| refusal.code), began.elapsed());
    outcome.map(Response::new).map_err(|refusal| {
        span.record("error.code", field::display(refusal.code));
        match refusal.code {
            Code::Internal => error!(parent: &span, cause = refusal.message, "a call failed"),
            _ => debug!(parent: &span, "a call was refused"),
        }
        refusal.into()
    })
}

/// Implements a gRPC service whose calls all need a certificate, plus any methods given in full.
macro_rules! service {
    ($module:ident::$service:ident { $($rpc:ident($Request:ident) -> $Response:ident;)+ } $($rest:tt)*) => {
        #[tonic::async_trait]
        impl v1::$module::$service for Edge {
            $(async fn $rpc(&self, request: Request<v1::$Request>) -> Result<Response<v1::$Response>, Status> {
                answer(stringify!($rpc), request, |request| async {
                    self.service.$rpc(self.limiter.call(credential(&request)?)?, request.into_inner()).await
                })
                .await
            })+
            $($rest)*
        }
    };
}

#[tonic::async_trait]
impl v1::enrolment_service_server::EnrolmentService for Edge {
    async fn enrol(&self, request: Request<v1::EnrolRequest>) -> Result<Response<v1::EnrolResponse>, Status> {
        answer("enrol", request, |request| async {
            self.limiter.enrolment(request.remote_addr().map(|peer| peer.ip()))?;
            self.service.enrol(request.into_inner()).await
        })
        .await
    }

    async fn renew_certificate(
        &self,
        request: Request<v1::RenewCertificateRequest>,
    ) -> Result<Response<v1::RenewCertificateResponse>, Status> {
        answer("renew_certificate", request, |request| async {
            self.limiter.renewal(request.remote_addr().map(|peer| peer.ip()))?;
            self.service.renew_certificate(request.into_inner()).await
        })
        .await
    }
}

service! { link_service_server::LinkService {
        publish_offer(PublishOfferRequest) -> PublishOfferResponse;
        open_session(OpenSessionRequest) -> OpenSessionResponse;
        report(ReportRequest) -> ReportResponse;
        answer_errand(AnswerErrandRequest) -> AnswerErrandResponse;
        report_job(ReportJobRequest) -> ReportJobResponse;
        report_repository(ReportRepositoryRequest) -> ReportRepositoryResponse;
        read_inherited_bundle(ReadInheritedBundleRequest) -> ReadInheritedBundleResponse;
        take_notifications(TakeNotificationsRequest) -> TakeNotificationsResponse;
    }

    type LinkStream = BoxStream<'static, Result<v1::LinkResponse, Status>>;

    async fn link(&self, request: Request<Streaming<v1::LinkRequest>>) -> Result<Response<Self::LinkStream>, Status> {
        let credential = credential(&request)?;
        // A frame that this version does not know is skipped; a broken stream has ended.
        let request = request.map(|inbound| {
            let whole = inbound.take_while(|item| ready(item.is_ok()));
            whole.filter_map(|item| ready(item.ok().and_then(|request| request.frame)))
        });
        let frames = answer("link", request, |request| self.service.clone().link(credential, request.into_inner())).await?;
        Ok(frames.map(|frames| {
            ReceiverStream::new(frames).map(|frame| Ok(v1::LinkResponse { frame: Some(frame?) })).boxed()
        }))
    }
}

service! { person_service_server::PersonService {
    who_am_i(WhoAmIRequest) -> WhoAmIResponse;
    invite_person(InvitePersonRequest) -> InvitePersonResponse;
    list_people(ListPeopleRequest) -> ListPeopleResponse;
    update_person(UpdatePersonRequest) -> UpdatePersonResponse;
    revoke_person(RevokePersonRequest) -> RevokePersonResponse;
} }

service! { node_service_server::NodeService {
    invite_node(InviteNodeRequest) -> InviteNodeResponse;
    list_nodes(ListNodesRequest) -> ListNodesResponse;
    get_node(GetNodeRequest) -> GetNodeResponse;
    drain_node(DrainNodeRequest) -> DrainNodeResponse;
    add_node_operator(AddNodeOperatorRequest) -> AddNodeOperatorResponse;
    revoke_node(RevokeNodeRequest) -> RevokeNodeResponse;
} }

service! { team_service_server::TeamService {
    create_team(CreateTeamRequest) -> CreateTeamResponse;
    list_teams(ListTeamsRequest) -> ListTeamsResponse;
    get_team(GetTeamRequest) -> GetTeamResponse;
    add_member(AddMemberRequest) -> AddMemberResponse;
    update_member(UpdateMemberRequest) -> UpdateMemberResponse;
    set_team_ceiling(SetTeamCeilingRequest) -> SetTeamCeilingResponse;
    remove_member(RemoveMemberRequest) -> RemoveMemberResponse;
    add_owner(AddOwnerRequest) -> AddOwnerResponse;
    set_host(SetHostRequest) -> SetHostResponse;
    archive_team(ArchiveTeamRequest) -> ArchiveTeamResponse;
    sync_team(SyncTeamRequest) -> SyncTeamResponse;
    allow_delegation(AllowDelegationRequest) -> AllowDelegationResponse;
} }

service! { run_service_server::RunService {
    create_run(CreateRunRequest) -> CreateRunResponse;
    list_runs(ListRunsRequest) -> ListRunsResponse;
    get_run(GetRunRequest) -> GetRunResponse;
    get_board_summary(GetBoardSummaryRequest) -> GetBoardSummaryResponse;
    list_events(ListEventsRequest) -> ListEventsResponse;
    pause_run(PauseRunRequest) -> PauseRunResponse;
    resume_run(ResumeRunRequest) -> ResumeRunResponse;
    set_budget(SetBudgetRequest) -> SetBudgetResponse;
    complete_run(CompleteRunRequest) -> CompleteRunResponse;
    cancel_run(CancelRunRequest) -> CancelRunResponse;
} }

service! { work_service_server::WorkService {
    create_work(CreateWorkRequest) -> CreateWorkResponse;
    import_works(ImportWorksRequest) -> ImportWorksResponse;
    list_works(ListWorksRequest) -> ListWorksResponse;
    get_work(GetWorkRequest) -> GetWorkResponse;
    get_work_history(GetWorkHistoryRequest) -> GetWorkHistoryResponse;
    explain_work(ExplainWorkRequest) -> ExplainWorkResponse;
    assign_work(AssignWorkRequest) -> AssignWorkResponse;
    claim_work(ClaimWorkRequest) -> ClaimWorkResponse;
    start_work(StartWorkRequest) -> StartWorkResponse;
    block_work(BlockWorkRequest) -> BlockWorkResponse;
    resume_work(ResumeWorkRequest) -> ResumeWorkResponse;
    submit_work(SubmitWorkRequest) -> SubmitWorkResponse;
    request_changes(RequestChangesRequest) -> RequestChangesResponse;
    accept_work(AcceptWorkRequest) -> AcceptWorkResponse;
    release_work(ReleaseWorkRequest) -> ReleaseWorkResponse;
    rebind_work(RebindWorkRequest) -> RebindWorkResponse;
    cancel_work(CancelWorkRequest) -> CancelWorkResponse;
    update_work(UpdateWorkRequest) -> UpdateWorkResponse;
    depend_work(DependWorkRequest) -> DependWorkResponse;
    report_work(ReportWorkRequest) -> ReportWorkResponse;
} }

service! { review_service_server::ReviewService {
    review_work(ReviewWorkRequest) -> ReviewWorkResponse;
    waive_gate(WaiveGateRequest) -> WaiveGateResponse;
    rerun_gates(RerunGatesRequest) -> RerunGatesResponse;
    read_gate_log(ReadGateLogRequest) -> ReadGateLogResponse;
    read_diff(ReadDiffRequest) -> ReadDiffResponse;
    read_bundle(ReadBundleRequest) -> ReadBundleResponse;
} }

service! { ticket_service_server::TicketService {
    create_ticket(CreateTicketRequest) -> CreateTicketResponse;
    list_tickets(ListTicketsRequest) -> ListTicketsResponse;
    revoke_ticket(RevokeTicketRequest) -> RevokeTicketResponse;
    leave_team(LeaveTeamRequest) -> LeaveTeamResponse;
} }

service! { lease_service_server::LeaseService {
    take_lease(TakeLeaseRequest) -> TakeLeaseResponse;
    renew_lease(RenewLeaseRequest) -> RenewLeaseResponse;
    settle_lease(SettleLeaseRequest) -> SettleLeaseResponse;
} }

service! { member_service_server::MemberService {
    read_inbox(ReadInboxRequest) -> ReadInboxResponse;
    peek_inbox(PeekInboxRequest) -> PeekInboxResponse;
    list_inboxes(ListInboxesRequest) -> ListInboxesResponse;
    get_brief(GetBriefRequest) -> GetBriefResponse;
    wait(WaitRequest) -> WaitResponse;
} }

service! {
    message_service_server::MessageService {
        send_message(SendMessageRequest) -> SendMessageResponse;
        acknowledge_message(AcknowledgeMessageRequest) -> AcknowledgeMessageResponse;
        get_message(GetMessageRequest) -> GetMessageResponse;
        list_messages(ListMessagesRequest) -> ListMessagesResponse;
    }
}

service! {
    control_service_server::ControlService {
        control_member(ControlMemberRequest) -> ControlMemberResponse;
        get_control(GetControlRequest) -> GetControlResponse;
        read_log(ReadLogRequest) -> ReadLogResponse;
    }
}

service! {
    session_service_server::SessionService {
        list_sessions(ListSessionsRequest) -> ListSessionsResponse;
        stop_session(StopSessionRequest) -> StopSessionResponse;
        start_session(StartSessionRequest) -> StartSessionResponse;
        reset_session(ResetSessionRequest) -> ResetSessionResponse;
        resolve_session(ResolveSessionRequest) -> ResolveSessionResponse;
    }
}

service! { directory_service_server::DirectoryService {
    who(WhoRequest) -> WhoResponse;
    send_direct(SendDirectRequest) -> SendDirectResponse;
    read_personal_inbox(ReadPersonalInboxRequest) -> ReadPersonalInboxResponse;
} }

service! { insight_service_server::InsightService {
    record_insight(RecordInsightRequest) -> RecordInsightResponse;
    search_insights(SearchInsightsRequest) -> SearchInsightsResponse;
    get_insight(GetInsightRequest) -> GetInsightResponse;
    decide_insight(DecideInsightRequest) -> DecideInsightResponse;
} }

service! { notification_service_server::NotificationService {
    add_notifier(AddNotifierRequest) -> AddNotifierResponse;
    list_notifiers(ListNotifiersRequest) -> ListNotifiersResponse;
    remove_notifier(RemoveNotifierRequest) -> RemoveNotifierResponse;
    resend_notifications(ResendNotificationsRequest) -> ResendNotificationsResponse;
} }

service! { request_service_server::RequestService {
    raise_request(RaiseRequestRequest) -> RaiseRequestResponse;
    list_requests(ListRequestsRequest) -> ListRequestsResponse;
    get_request(GetRequestRequest) -> GetRequestResponse;
    move_request(MoveRequestRequest) -> MoveRequestResponse;
    respond_to_request(RespondToRequestRequest) -> RespondToRequestResponse;
    read_request_bundle(ReadRequestBundleRequest) -> ReadRequestBundleResponse;
} }

service! { succession_service_server::SuccessionService {
    succeed_team(SucceedTeamRequest) -> SucceedTeamResponse;
} }

service! { view_service_server::ViewService {
    get_member_workbench(GetMemberWorkbenchRequest) -> GetMemberWorkbenchResponse;
    get_team_workspace(GetTeamWorkspaceRequest) -> GetTeamWorkspaceResponse;
    get_host_console(GetHostConsoleRequest) -> GetHostConsoleResponse;
    get_operator_view(GetOperatorViewRequest) -> GetOperatorViewResponse;
    get_global_work(GetGlobalWorkRequest) -> GetGlobalWorkResponse;
    get_work_view(GetWorkViewRequest) -> GetWorkViewResponse;
    create_console_link(CreateConsoleLinkRequest) -> CreateConsoleLinkResponse;
} }
