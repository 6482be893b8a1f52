//! Credentials: getting one, keeping it, losing it, and claiming to be somebody else.

use std::{fs, time::UNIX_EPOCH};

use futures::future::join_all;
use harness_proto::{Code, call, tls, v1};
use harness_tests::{Machine, Space, block_on, free_address, text, wait_until};
use tonic::{
    Request,
    transport::{Certificate, Channel, ClientTlsConfig},
};
use tonic_health::pb::{
    HealthCheckRequest, health_check_response::ServingStatus, health_client::HealthClient,
};
use tonic_reflection::pb::v1::{
    ServerReflectionRequest, server_reflection_client::ServerReflectionClient,
    server_reflection_request::MessageRequest,
};

use crate::{
    agents::team_of_one,
    denials::{anonymous, invitation},
    faults::far_team,
};

fn who_am_i(channel: &Channel) -> harness_proto::Result<String> {
    block_on(call(channel, Request::new(v1::WhoAmIRequest {}))).map(|me| me.name)
}

#[test]
fn an_invitation_works_once_and_only_its_hash_is_stored() {
    let space = Space::up();
    let (first, second) = (Machine::default(), Machine::default());
    let person = text(&space.ok("person invite dev")["token"]).to_owned();
    let node = invitation(&space);
    first.refused(&format!("login {node}"), "INVALID_ARGUMENT");
    first.refused(&format!("login {}", &person[..person.len() - 3]), "INVALID_ARGUMENT");
    first.feed("login -", format!("{person}\r\n").as_bytes()).expect("login");
    first.ok(&format!("node join {node} --name first"));

    space.database().unchanged_by(|| {
        for command in [format!("login {person}"), format!("node join {node} --name second")] {
            assert_eq!(
                second.refused(&command, "NOT_AUTHORIZED")["message"],
                "this invitation has already been used"
            );
        }
    });
    let secret: String = node.secret.iter().map(|byte| format!("{byte:02x}")).collect();
    assert!(!format!("{:?}", space.database().contents()).contains(&secret));
}

#[test]
fn neither_end_trusts_a_foreign_ca() {
    let (space, foreign) = (Space::up(), Space::up());
    let fingerprint = invitation(&space).ca_fingerprint;
    space.database().unchanged_by(|| {
        let identity = fs::read_to_string(foreign.home().join("login/identity.pem")).unwrap();
        let channel = block_on(async { tls::channel(&space.address, fingerprint, Some(&identity)) }).unwrap();
        assert!(who_am_i(&channel).is_err());
        let misled = format!("node join {} --address {}", invitation(&foreign), space.address);
        assert!(
            text(&Machine::default().refused(&misled, "NOT_AUTHORIZED")["message"])
                .contains("is not the control plane")
        );
    });
    let log = || fs::read_to_string(space.home().join("server/server.log")).unwrap();
    wait_until("the server to log its refusal", || log().contains("invalid peer certificate"));
}

#[test]
fn a_member_cannot_name_anothers_identity() {
    let (space, dev) = team_of_one();
    space.ok("work create --title One --owner dev");
    let (turn, host) = (dev.next_turn(), text(&space.member("admin")["member_run_id"]).to_owned());
    space.wait_for_events("turn_started", 1);
    space.database().unchanged_by(|| {
        for other in ["host", "admin", &host] {
            turn.refused(&format!("work create --title X --as-member-run-id {other}"), "NOT_AUTHORIZED");
        }
        turn.with("HARNESS_MEMBER_RUN_ID", &host)
            .refused("work cancel W1 --expected-version 1", "NOT_AUTHORIZED");
        turn.with("HARNESS_TEAM_RUN_ID", &host).refused("work list", "NOT_AUTHORIZED");
        space.refused("work start W1 --as-member-run-id dev", "NOT_AUTHORIZED");
    });
    assert_eq!(turn.ok("work create --title X --as-member-run-id DEV")["created_by"], "dev");
}

#[test]
fn a_stale_capability_is_refused_and_never_falls_back_to_a_login() {
    let (space, dev) = team_of_one();
    space.ok("work create --title One --owner dev");
    let old = dev.next_turn();
    old.finish();
    space.ok("work request-changes W1 --reason More");
    let current = dev.next_turn();
    space.wait_for_events("turn_started", 2);

    let old = old.with("HARNESS_HOME", &space.variables["HARNESS_HOME"]);
    space.database().unchanged_by(|| {
        let submit = "member work submit W1 --expected-version 4 --result-summary Late";
        old.refused(submit, "GENERATION_FENCED");
        old.with("HARNESS_CAPABILITY", "").refused(submit, "NOT_AUTHORIZED");

        // The control plane fences it too, whatever the daemon lets through.
        let first =
            space.database().column("SELECT team_id || '/' || id || '/1' FROM agent_session").remove(0);
        let mut request = Request::new(v1::GetBriefRequest::default());
        request.metadata_mut().insert("harness-node-generation", 1.into());
        request.metadata_mut().insert("harness-session", first.parse().unwrap());
        assert_eq!(
            block_on(call(&space.channel("node/login"), request)).unwrap_err().code,
            Code::GenerationFenced
        );
    });
    current.finish();
}

#[test]
fn revocation_reaches_open_connections() {
    let space = Space::up_with(&[("HARNESS_HEARTBEAT_MS", "300")]);
    let (person, node) = (space.person("dev"), space.node("far", &space.address));
    let (channel, mut daemon) = (person.channel("login"), node.start_daemon());
    assert_eq!(who_am_i(&channel).unwrap(), "dev");

    space.ok("person revoke dev");
    space.ok("node revoke far");
    assert_eq!(who_am_i(&channel).unwrap_err().code, Code::NotAuthorized);
    assert_eq!(daemon.exit_status(), Some(1));
    assert!(daemon.log().contains("has been revoked"));
}

#[test]
fn an_expired_certificate_renews_itself_unless_it_was_revoked() {
    let space = Space::up_with(&[("HARNESS_CERTIFICATE_SECONDS", "4")]);
    let (kept, revoked) = (space.person("kept"), space.person("revoked"));
    space.ok("person revoke revoked");
    let fingerprint = invitation(&space).ca_fingerprint;
    let identity = fs::read_to_string(kept.home().join("login/identity.pem")).unwrap();
    wait_until("the certificate to expire", || {
        who_am_i(&block_on(async { tls::channel(&space.address, fingerprint, Some(&identity)) }).unwrap())
            .is_err()
    });
    assert_eq!(kept.ok("whoami")["name"], "kept");
    revoked.refused("whoami", "NOT_AUTHORIZED");
}

#[test]
fn health_is_open_to_all_and_reflection_needs_a_certificate() {
    let space = Space::up();
    let services = |channel: Channel| {
        let message_request = Some(MessageRequest::ListServices(String::new()));
        let question = tokio_stream::once(ServerReflectionRequest { message_request, ..Default::default() });
        block_on(async {
            let mut answers =
                ServerReflectionClient::new(channel).server_reflection_info(question).await?.into_inner();
            answers.message().await.map(|answer| format!("{answer:?}"))
        })
    };
    let health = block_on(HealthClient::new(anonymous(&space)).check(HealthCheckRequest::default())).unwrap();
    assert_eq!(health.get_ref().status(), ServingStatus::Serving);
    assert_eq!(services(anonymous(&space)).unwrap_err().code(), tonic::Code::PermissionDenied);
    assert!(services(space.channel("login")).unwrap().contains("harness.v1.WorkService"));
}

#[test]
fn a_run_goes_on_through_renewals_and_a_node_that_was_off_past_expiry_comes_back() {
    let space = Space::up_with(&[("HARNESS_CERTIFICATE_SECONDS", "4")]);
    let (proxy, far, dev) = far_team(&space);
    let daemon = far.start_daemon();
    for renewals in 1..=3 {
        space.ok("work create --title One --owner dev");
        let turn = dev.next_turn();
        daemon.wait_for_log("renewed this Node's certificate", renewals);
        // Only a new connection shows its certificate.
        proxy.sever();
        turn.finish();
    }
    space.wait_for_events("turn_ended", 3);

    drop(daemon);
    let (_, expiry) = far.login("node/login").validity().unwrap();
    wait_until("its certificate to expire", || UNIX_EPOCH.elapsed().unwrap().as_secs() > expiry as u64);
    space.ok("work create --title Later --owner dev");
    let _daemon = far.start_daemon();
    dev.next_turn().finish();
    assert_eq!(space.events("work_submitted").len(), 4);
}

#[test]
fn another_client_can_reach_a_replica_by_a_name_of_its_own() {
    let (space, address) = (Space::up(), free_address());
    let run = format!("server run --listen {address} --database-url '{}'", space.database_url());
    assert_eq!(space.run(&format!("{run} --server-name 'no name'")).status, Some(2));
    let replica = space.spawn(&format!("{run} --server-name harness.example"));
    replica.wait_for_log("is serving", 1);
    let connects_as = |name: &str| {
        let ca = Certificate::from_pem(fs::read(space.home().join("login/ca.pem")).unwrap());
        let endpoint = Channel::from_shared(format!("https://{address}")).unwrap();
        let endpoint = endpoint.tls_config(ClientTlsConfig::new().ca_certificate(ca).domain_name(name));
        block_on(endpoint.unwrap().connect()).is_ok()
    };
    assert!(connects_as("harness.example") && !connects_as("other.example"));
}

#[test]
fn calls_and_enrolments_past_their_rates_are_refused_and_others_go_on() {
    let space = Space::up_with(&[("HARNESS_CALLS_PER_SECOND", "20"), ("HARNESS_ENROLMENTS_PER_MINUTE", "4")]);
    let greedy = space.person("greedy").channel("login");
    let outcomes = block_on(join_all((0..200).map(|_| call(&greedy, Request::new(v1::WhoAmIRequest {})))));
    let refusals: Vec<Code> = outcomes.into_iter().filter_map(|outcome| Some(outcome.err()?.code)).collect();
    assert!(refusals.len() <= 180 && refusals.contains(&Code::LimitExceeded), "{refusals:?}");

    // Guesses count too, and the one that is refused has not spent its invitation.
    let (token, guesser) = (invitation(&space), anonymous(&space));
    let guess = || block_on(call(&guesser, Request::new(v1::EnrolRequest::default()))).unwrap_err();
    wait_until("guesses to be refused unread", || guess().code == Code::LimitExceeded);
    let (_replica, other) = space.replica();
    Machine::default().ok(&format!("node join {token} --name far --address {other}"));
}

#[test]
fn a_client_from_a_later_release_is_told_to_upgrade_the_control_plane() {
    let space = Space::up();
    let as_version = |version: &str| {
        let mut request = Request::new(v1::WhoAmIRequest {});
        request.metadata_mut().insert("harness-version", version.parse().unwrap());
        block_on(call(&space.channel("login"), request))
    };
    assert_eq!(as_version("0.0.1").unwrap().version, env!("CARGO_PKG_VERSION"));
    let refusal = as_version("99.0.0").unwrap_err();
    assert!(refusal.code == Code::CapabilityUnsupported && refusal.message.contains("99.0.0"), "{refusal}");
}
