//! Each RPC's handler. A handler's request says which RPC it is for.

use std::{
    collections::HashMap,
    sync::{Arc, LazyLock},
};

use futures::future::BoxFuture;
use harness_proto::{Code, Result, Rpc};
use prost::{Message, bytes::Bytes};

use super::{Service, call::Call};
use crate::identity::Credential;

type Handler = dyn Fn(Arc<Service>, Credential, Bytes) -> BoxFuture<'static, Result<Bytes>> + Send + Sync;

/// It takes and gives encoded messages.
pub struct Route {
    pub name: &'static str,
    pub handle: Box<Handler>,
}

/// All the unary calls that need a credential, by their paths.
pub static ROUTES: LazyLock<HashMap<&str, Route>> = LazyLock::new(all);

pub fn decode<R: Rpc>(request: Bytes) -> Result<R> {
    R::decode(request)
        .map_err(|error| Code::InvalidArgument.because(error.to_string(), "See the protobuf files."))
}

fn route<R: Rpc, F>(name: &'static str, handler: fn(Call, R) -> F) -> (&'static str, Route)
where
    F: Future<Output = Result<R::Response>> + Send + 'static,
{
    let handle: Box<Handler> = Box::new(move |service, credential, request| {
        Box::pin(async move {
            let mut request: R = decode(request)?;
            let call = Call::of(&service, credential, &mut request)?;
            Ok(handler(call, request).await?.encode_to_vec().into())
        })
    });
    (R::PATH, Route { name, handle })
}

macro_rules! routes {
    ($($folder:ident::$file:ident: $($handler:ident),+;)+) => {
        HashMap::from([$($(route(stringify!($handler), super::$folder::$file::$handler)),+),+])
    };
}

fn all() -> HashMap<&'static str, Route> {
    routes! {
        access::login: create_console_link;
        access::person: who_am_i, invite_person, list_people, update_person, revoke_person;
        access::ticket: create_ticket, list_tickets, revoke_ticket, leave_team;
        landing::checker: set_checker;
        landing::integration: sync_team, report_repository;
        landing::job: report_job;
        landing::lease: take_lease, renew_lease, settle_lease;
        mail::inbox: read_inbox, peek_inbox, list_inboxes, get_brief, wait;
        mail::message: send_message, acknowledge_message, get_message, list_messages;
        mail::notification: add_notifier, list_notifiers, remove_notifier, resend_notifications,
            take_notifications;
        nodes::node: invite_node, list_nodes, get_node, drain_node, add_node_operator, revoke_node;
        nodes::queries: read_log, answer_errand;
        nodes::reports: publish_offer, open_session, report;
        requests::delegation: allow_delegation, read_request_bundle;
        requests::directory: who, send_direct, read_personal_inbox;
        requests::request: raise_request, list_requests, get_request, move_request, respond_to_request;
        results::report: get_report;
        results::revert: revert_works, retry_work;
        results::take: record_take, clear_works;
        teams::ceiling: update_member, set_team_ceiling;
        teams::helper: set_helper, read_start, read_helper_bundle;
        teams::pool: scale_pool;
        teams::insight: record_insight, search_insights, get_insight, decide_insight;
        teams::run: create_run, extend_run, list_runs, get_run, get_board_summary, list_events, complete_run, cancel_run;
        teams::succession: succeed_team, read_inherited_bundle;
        teams::team: create_team, list_teams, get_team, add_member, remove_member, add_owner, set_host,
            instruct_team, archive_team;
        turns::control: control_member, get_control;
        turns::session: list_sessions, stop_session, start_session, reset_session, resolve_session;
        turns::pause: pause_run, resume_run, set_budget;
        views::find: find;
        views::overview: get_member_workbench, get_team_workspace, get_host_console, get_operator_view,
            get_global_work, get_work_view;
        work::board: create_work, list_works, get_work, get_work_history, explain_work;
        work::check: check_work;
        work::import: import_works;
        work::lifecycle: submit_work, accept_work, update_work, depend_work, report_work, assign_work,
            claim_work, start_work, block_work, resume_work, request_changes, release_work, rebind_work,
            cancel_work;
        work::review: review_work, waive_gate, rerun_gates, read_gate_log, read_diff, read_bundle;
    }
}
