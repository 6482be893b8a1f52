//! Who is refused by each RPC. The table must name every RPC in the protobuf files.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::LazyLock,
};

use harness_proto::{
    Code, DESCRIPTORS, Error, Rpc, call,
    invitation::Invitation,
    login::Login,
    tls,
    v1::{
        self, daemon_service_client::DaemonServiceClient, link_request::Frame,
        link_service_client::LinkServiceClient,
    },
};
use harness_tests::{DEADLINE, Puppet, Space, block_on, text};
use prost::Message;
use prost_reflect::{DescriptorPool, DynamicMessage, Value};
use rcgen::{CertificateParams, KeyPair};
use serde_json::json;
use tonic::{Request, metadata::MetadataMap, transport::Channel};

/// Everyone who calls the Team `alpha` without the right to do everything there.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Who {
    /// No certificate.
    Anonymous,
    Revoked,
    /// A person with a login, who is in no Team.
    Outsider,
    /// The daemon of a Node other than `alpha`'s.
    OtherNode,
    /// The same, claiming to speak for `alpha`'s agent.
    Impostor,
    /// An agent of another Team.
    Stranger,
    /// A person in `alpha`.
    Member,
    /// An agent in `alpha`.
    Agent,
    /// An external member of `alpha`.
    External,
    /// One that has been removed.
    Departed,
    /// A ci member of another Team.
    OtherRunner,
}

use Who::*;

const NO_LOGIN: &[Who] = &[Anonymous, Revoked, Departed, Impostor];
const NOT_IN_DIRECTORY: &[Who] = &[Anonymous, Revoked, Departed, Impostor, OtherNode, External, OtherRunner];
const NOT_A_PERSON: &[Who] =
    &[Anonymous, Revoked, Departed, Impostor, OtherNode, Stranger, Agent, External, OtherRunner];
const NOT_A_DAEMON: &[Who] =
    &[Anonymous, Revoked, Departed, Impostor, Outsider, Stranger, Member, Agent, External, OtherRunner];
const NOT_IN_TEAM: &[Who] =
    &[Anonymous, Revoked, Departed, Impostor, OtherNode, Stranger, Outsider, OtherRunner];
const NOT_INSIDERS: &[Who] =
    &[Anonymous, Revoked, Departed, Impostor, OtherNode, Stranger, Outsider, External, OtherRunner];
const NOT_ITS_OWN: &[Who] =
    &[Anonymous, Revoked, Departed, Impostor, OtherNode, Stranger, Outsider, Member, External, OtherRunner];
const ALL: &[Who] = &[
    Anonymous,
    Revoked,
    Departed,
    Impostor,
    OtherNode,
    Stranger,
    Outsider,
    Member,
    Agent,
    External,
    OtherRunner,
];
const NOT_TICKETED: &[Who] =
    &[Anonymous, Revoked, Departed, Impostor, OtherNode, Stranger, Outsider, Member, Agent, OtherRunner];

type Caller = (Channel, MetadataMap);
type Attempt = dyn Fn(&Caller) -> Result<(), Error>;

struct Case {
    path: &'static str,
    refused: &'static [Who],
    send: Box<Attempt>,
}

static API: LazyLock<DescriptorPool> = LazyLock::new(|| DescriptorPool::decode(DESCRIPTORS).unwrap());

/// A request that is sound in itself, so that only its caller can be why it is refused. It is about `alpha`, and
/// about W1 if it takes a Work.
fn case<R: Rpc + Default + prost::Name>(refused: &'static [Who], fields: serde_json::Value) -> Case {
    let descriptor = API.get_message_by_name(&R::full_name()).unwrap();
    let mut defaults = json!({});
    for field in descriptor.fields() {
        match field.name() {
            "scope" => defaults["scope"] = json!({"team": "alpha"}),
            "command" => {
                defaults["command"] = json!({"scope": {"team": "alpha"}, "work": "W1", "expected_version": 1})
            }
            _ => {}
        }
    }
    let mut message = DynamicMessage::deserialize(descriptor.clone(), defaults).unwrap();
    message.merge(&*DynamicMessage::deserialize(descriptor, fields).unwrap().encode_to_vec()).unwrap();
    message.try_set_field_by_name("idempotency_key", Value::String("key".to_owned())).ok();
    let request: R = message.transcode_to().unwrap();
    let send = move |(channel, metadata): &Caller| {
        block_on(call(channel, Request::from_parts(metadata.clone(), Default::default(), request.clone())))
            .map(drop)
    };
    Case { path: R::PATH, refused, send: Box::new(send) }
}

fn link() -> Case {
    let send = |(channel, metadata): &Caller| {
        let hello = v1::Hello { generation: 99, instance_id: uuid::Uuid::new_v4().to_string(), offer: None };
        let frames = tokio_stream::once(v1::LinkRequest { frame: Some(Frame::Hello(hello)) });
        let request = Request::from_parts(metadata.clone(), Default::default(), frames);
        block_on(LinkServiceClient::new(channel.clone()).link(request)).map(drop).map_err(Error::from)
    };
    Case { path: "/harness.v1.LinkService/Link", refused: NOT_A_DAEMON, send: Box::new(send) }
}

fn attach() -> Case {
    let send = |(channel, metadata): &Caller| {
        let request = Request::from_parts(metadata.clone(), Default::default(), v1::AttachRequest::default());
        block_on(DaemonServiceClient::new(channel.clone()).attach(request)).map(drop).map_err(Error::from)
    };
    Case { path: "/harness.v1.DaemonService/Attach", refused: ALL, send: Box::new(send) }
}

fn table(
    node: &str,
    team_id: &str,
    session_id: &str,
    [message_id, request_id, insight_id, member_run_id]: [&str; 4],
) -> Vec<Case> {
    macro_rules! cases {
        ($($request:ident $fields:tt $refused:ident;)+) => { vec![$(case::<v1::$request>($refused, json!($fields))),+] };
    }
    let csr =
        CertificateParams::default().serialize_request(&KeyPair::generate().unwrap()).unwrap().pem().unwrap();
    let mut cases = cases! {
        // These two go by a secret and a key, which nobody here has.
        EnrolRequest {"secret": "Z3Vlc3M=", "signing_request": csr, "node_name": "x"} ALL;
        RenewCertificateRequest {"signing_request": csr} ALL;

        PublishOfferRequest {} NOT_A_DAEMON;
        OpenSessionRequest {"team_id": team_id, "session_id": session_id, "generation": 99} ALL;
        ReportRequest {"team_id": team_id, "session_id": session_id, "session_retired": {}} ALL;
        AnswerErrandRequest {"team_id": team_id, "errand_id": session_id} ALL;
        ReportJobRequest {"team_id": team_id, "trouble": "x"} ALL;
        ReportRepositoryRequest {"team_id": team_id} ALL;
        ReadInheritedBundleRequest {"team_id": team_id} ALL;
        ReadStartRequest {"team_id": team_id} ALL;
        ReadHelperBundleRequest {"team_id": team_id} ALL;
        TakeNotificationsRequest {} NOT_A_DAEMON;

        ListSessionsRequest {} NOT_A_PERSON;
        StopSessionRequest {"session_id": session_id} NOT_ITS_OWN;
        ResetSessionRequest {"session_id": session_id} NOT_ITS_OWN;
        StartSessionRequest {"session_id": session_id} ALL;
        ResolveSessionRequest {"session_id": session_id} ALL;
        ControlMemberRequest {"member": "dev", "kind": "CONTROL_KIND_INTERRUPT"} ALL;
        GetControlRequest {"control_id": session_id} NOT_IN_TEAM;
        ReadLogRequest {"member": "dev"} NOT_ITS_OWN;

        WhoAmIRequest {} NO_LOGIN;
        ListPeopleRequest {} NOT_IN_DIRECTORY;
        UpdatePersonRequest {"focus": "x"} NOT_A_PERSON;
        InvitePersonRequest {"name": "admin"} ALL;
        RevokePersonRequest {"person": "admin"} ALL;

        InviteNodeRequest {} NOT_A_PERSON;
        ListNodesRequest {} NOT_A_PERSON;
        GetNodeRequest {"node": node} ALL;
        DrainNodeRequest {"node": node} ALL;
        AddNodeOperatorRequest {"node": node, "person": "outsider"} ALL;
        RevokeNodeRequest {"node": node} ALL;

        CreateTeamRequest {"name": "gamma", "node": node} ALL;
        ListTeamsRequest {} NOT_A_PERSON;
        GetTeamRequest {} NOT_IN_TEAM;
        AddMemberRequest {"person": "outsider"} ALL;
        UpdateMemberRequest {"member": "dev", "permission": "PERMISSION_READ_ONLY"} ALL;
        SetTeamCeilingRequest {"permission": "PERMISSION_READ_ONLY"} ALL;
        RemoveMemberRequest {"member": "dev"} ALL;
        AddOwnerRequest {"person": "member"} ALL;
        InstructTeamRequest {"instructions": "x"} ALL;
        SetHostRequest {"member": "member"} ALL;
        ArchiveTeamRequest {} ALL;
        SyncTeamRequest {} ALL;
        SetCheckerRequest {"name": "other"} ALL;
        SetHelperRequest {"node": "other"} ALL;
        ScalePoolRequest {"pool": "dev", "size": 2} ALL;
        AllowDelegationRequest {"with": "beta"} ALL;
        SucceedTeamRequest {"node": "other"} ALL;

        CreateRunRequest {"objective": "x"} ALL;
        ListRunsRequest {} NOT_IN_TEAM;
        GetRunRequest {} NOT_IN_TEAM;
        GetBoardSummaryRequest {} NOT_IN_TEAM;
        ListEventsRequest {} NOT_IN_TEAM;
        PauseRunRequest {} ALL;
        ResumeRunRequest {} ALL;
        SetBudgetRequest {"budget": {"turns": 5}} ALL;
        ExtendRunRequest {"objective": "More"} ALL;
        CompleteRunRequest {} ALL;
        CancelRunRequest {} ALL;

        CreateWorkRequest {"work": {"title": "x"}} NOT_IN_TEAM;
        ImportWorksRequest {"works": [{"title": "x"}]} NOT_IN_TEAM;
        ListWorksRequest {} NOT_IN_TEAM;
        GetWorkRequest {"work": "W1"} NOT_IN_TEAM;
        GetWorkHistoryRequest {"work": "W1"} NOT_IN_TEAM;
        ExplainWorkRequest {"work": "W1"} NOT_IN_TEAM;
        ClaimWorkRequest {} NOT_IN_TEAM;
        ReportWorkRequest {"kind": "REPORT_KIND_FINDING", "body": "x"} NOT_IN_TEAM;
        AssignWorkRequest {"owner": "member"} ALL;
        StartWorkRequest {} ALL;
        BlockWorkRequest {"reason": "x"} ALL;
        ResumeWorkRequest {} ALL;
        SubmitWorkRequest {"result_summary": "x"} ALL;
        RequestChangesRequest {"reason": "x"} ALL;
        AcceptWorkRequest {} ALL;
        ReleaseWorkRequest {} ALL;
        RebindWorkRequest {"owner": "member"} ALL;
        CancelWorkRequest {} ALL;
        RevertWorksRequest {"works": ["W1"], "reason": "x"} ALL;
        RetryWorkRequest {} ALL;
        GetReportRequest {} NOT_IN_TEAM;
        RecordTakeRequest {} ALL;
        ClearWorksRequest {} ALL;
        UpdateWorkRequest {"title": "x"} ALL;
        DependWorkRequest {"add": ["W2"]} ALL;

        ReviewWorkRequest {"approve": true} NOT_IN_TEAM;
        WaiveGateRequest {"gate": "review", "reason": "x"} ALL;
        RerunGatesRequest {} ALL;
        CheckWorkRequest {"work": "W1"} ALL;
        ReadGateLogRequest {"work": "W1"} NOT_IN_TEAM;
        ReadDiffRequest {"work": "W1"} NOT_IN_TEAM;
        ReadBundleRequest {"work": "W1"} NOT_IN_TEAM;

        ReadInboxRequest {} NOT_IN_TEAM;
        PeekInboxRequest {} NOT_IN_TEAM;
        GetBriefRequest {} NOT_IN_TEAM;
        ListInboxesRequest {} NOT_A_PERSON;
        WaitRequest {"reason": "x"} NOT_IN_TEAM;

        SendMessageRequest {"to": ["admin"], "body": "x"} NOT_IN_TEAM;
        ListMessagesRequest {} NOT_IN_TEAM;
        GetMessageRequest {"message_id": message_id} ALL;
        AcknowledgeMessageRequest {"message_id": message_id} ALL;

        CreateTicketRequest {"name": "guest"} ALL;
        ListTicketsRequest {} ALL;
        RevokeTicketRequest {"ticket": "external"} ALL;
        LeaveTeamRequest {} NOT_TICKETED;
        TakeLeaseRequest {} ALL;
        RenewLeaseRequest {"lease_id": session_id} ALL;
        SettleLeaseRequest {"lease_id": session_id, "status": "GATE_STATUS_PASSED"} ALL;

        WhoRequest {} NOT_IN_DIRECTORY;
        SendDirectRequest {"to": {"person": "admin"}, "body": "x"} NOT_INSIDERS;
        ReadPersonalInboxRequest {} NOT_A_PERSON;
        RaiseRequestRequest {"kind": "REQUEST_KIND_QUESTION", "to": {"person": "admin"}, "body": "x"} NOT_IN_TEAM;
        ListRequestsRequest {} NOT_IN_TEAM;
        GetRequestRequest {"request_id": request_id} NOT_IN_TEAM;
        ReadRequestBundleRequest {"request_id": request_id} NOT_IN_TEAM;
        MoveRequestRequest {"request_id": request_id, "status": "REQUEST_STATUS_ACCEPTED"} ALL;
        RespondToRequestRequest {"request_id": request_id, "response": "RESPONSE_KIND_ACT", "body": "x"} ALL;

        RecordInsightRequest {"claim": "x", "basis": 1, "confidence": 1, "limitations": "x", "evidence": [{"kind": 2, "locator": "x"}]} NOT_INSIDERS;
        SearchInsightsRequest {} NOT_IN_DIRECTORY;
        GetInsightRequest {"insight_id": insight_id} NOT_IN_DIRECTORY;
        DecideInsightRequest {"insight_id": insight_id, "accept": true} ALL;
        AddNotifierRequest {"node": node} ALL;
        ListNotifiersRequest {} NOT_A_PERSON;
        RemoveNotifierRequest {"notifier": "desktop"} NOT_A_PERSON;
        ResendNotificationsRequest {} NOT_A_PERSON;

        GetMemberWorkbenchRequest {"member_run_id": member_run_id} NOT_ITS_OWN;
        GetTeamWorkspaceRequest {} NOT_IN_TEAM;
        GetHostConsoleRequest {} ALL;
        GetOperatorViewRequest {"node": node} ALL;
        GetGlobalWorkRequest {} NOT_A_PERSON;
        GetWorkViewRequest {"work": "W1"} NOT_IN_TEAM;
        FindRequest {"kind": "FIND_KIND_WORK"} NOT_IN_TEAM;
        CreateConsoleLinkRequest {} NOT_A_PERSON;

        // Served only on the socket of the machine's owner.
        RefreshRequest {} ALL;
    };
    cases.extend([link(), attach()]);
    cases
}

#[test]
fn every_rpc_has_a_denial_test() {
    let tested: BTreeSet<&str> =
        table("", "", "", [""; 4]).iter().filter(|case| !case.refused.is_empty()).map(|c| c.path).collect();
    for service in API.services() {
        for method in service.methods() {
            let path = format!("/{}/{}", service.full_name(), method.name());
            assert!(tested.contains(&*path), "{path} is not in the table of denials");
        }
    }
}

#[test]
fn every_rpc_refuses_those_who_may_not_call_it_and_changes_nothing() {
    let space = Space::up();
    let node = text(&space.ok("node show")["name"]).to_owned();
    let (dev, stranger) = (Puppet::on(&space, "dev"), Puppet::on(&space, "stranger"));
    space.open_run(&format!("--member {}", dev.spec()));
    space.ok("work create --title Theirs --owner admin");
    space.ok("work create --title Mine --owner dev");
    let private = space.ok("member message send --to admin --body Private");
    let request = space.ok("request authorize --change Deploy --blast-radius All");
    let record =
        "insight record --claim C --basis inference --confidence low --limitations L --evidence external:E";
    let correction =
        space.ok(&format!("{record} --correction-reason R --supersedes {}@1", space.ok(record)["id"]));
    let own = space.member("dev");
    let (member, revoked, outsider) =
        (space.teammate("member"), space.teammate("revoked"), space.person("outsider"));
    space.ok("team add-owner revoked");
    space.ok("person revoke revoked");
    space.ok(&format!("team create beta --member {}", stranger.spec()));
    space.ok("team-run create --team beta --objective Other");
    space.ok("work create --team beta --title Other --owner stranger");
    let other = space.node("other", &space.address);
    let _daemon = other.start_daemon();

    let database = space.database();
    let session = database
        .column("SELECT team_id || '/' || id || '/1' FROM agent_session WHERE provider = 'dev'")
        .remove(0);
    let metadata = |pairs: &[(&'static str, &str)]| {
        let mut map = MetadataMap::new();
        for (name, value) in pairs {
            map.insert(*name, value.parse().unwrap());
        }
        map
    };
    let person = |machine: &harness_tests::Machine| (machine.channel("login"), MetadataMap::new());
    let agent = |puppet: &Puppet| {
        let envelope = puppet.next_turn().variables.clone();
        let gateway = block_on(async { tls::local_channel(envelope["HARNESS_SOCKET"].as_ref()) });
        (gateway, metadata(&[("harness-capability", &envelope["HARNESS_CAPABILITY"])]))
    };
    let generation = ("harness-node-generation", "1");
    let ticketed = |flags: &str| {
        let ticket = text(&space.ok(&format!("ticket create {flags}"))["token"]).parse().unwrap();
        let channel =
            block_on(async { Login::obtain(&ticket, Default::default(), DEADLINE).await?.0.connect().await });
        (channel.unwrap(), MetadataMap::new())
    };
    let callers = BTreeMap::from([
        (Anonymous, (anonymous(&space), MetadataMap::new())),
        (Revoked, person(&revoked)),
        (Outsider, person(&outsider)),
        (Member, person(&member)),
        (OtherNode, (other.channel("node/login"), metadata(&[generation]))),
        (Impostor, (other.channel("node/login"), metadata(&[generation, ("harness-session", &session)]))),
        (Stranger, agent(&stranger)),
        (Agent, agent(&dev)),
        (External, ticketed("--team alpha --name external")),
        (Departed, ticketed("--team alpha --name departed")),
        (OtherRunner, ticketed("--team beta --name runner --ci")),
    ]);
    space.ok("team remove-member departed --team alpha");
    harness_tests::wait_until("both turns to start", || {
        database.column("SELECT id FROM turn WHERE started_at IS NOT NULL").len() == 2
    });

    let ids: Vec<&str> = session.split('/').collect();
    for case in table(
        &node,
        ids[0],
        ids[1],
        [&private["id"], &request["id"], &correction["id"], &own["member_run_id"]].map(text),
    ) {
        let expected = if case.path.contains("DaemonService") {
            Code::CapabilityUnsupported
        } else {
            Code::NotAuthorized
        };
        database.unchanged_by(|| {
            for who in case.refused {
                let outcome = (case.send)(&callers[who]);
                assert_eq!(
                    outcome.clone().map_err(|error| error.code),
                    Err(expected),
                    "{who:?}, {}: {outcome:?}",
                    case.path
                );
            }
        });
    }
}

pub fn invitation(space: &Space) -> Invitation {
    text(&space.ok("node invite")["token"]).parse().unwrap()
}

pub fn anonymous(space: &Space) -> Channel {
    let fingerprint = invitation(space).ca_fingerprint;
    block_on(async { tls::channel(&space.address, fingerprint, None) }).unwrap()
}
