//! The views: for each role, all that it needs to see at once. They read, and deliver nothing.

use std::{cmp::Reverse, collections::BTreeSet};

use futures::future::try_join_all;
use harness_proto::{
    Code, Result,
    ids::{Handle, RunId, Seq},
    limits, v1,
};

use super::actions::action;
use crate::{
    convert::view,
    domain::{
        control,
        delivery::DeliveryContent,
        event::{Event, EventKind},
        team::{Member, Team},
        work::{Status, Work},
    },
    service::{
        call::{About, Call, TeamTx, not_a_member},
        nodes::node::readable_node,
    },
    store::{self, Page, find::Wanted, read_if, session::Place},
};

const COLUMN: i64 = 30;
const EVENTS: i64 = 60;
const GRAPH: i64 = 100;
pub const REQUESTS: i64 = 20;
pub const OWN_WORKS: i64 = 20;
const INBOX: usize = 40;
pub const SESSIONS: i64 = 500;

pub async fn get_member_workbench(
    call: Call,
    asked: v1::GetMemberWorkbenchRequest,
) -> Result<v1::GetMemberWorkbenchResponse> {
    let refusal = || {
        Code::NotAuthorized.because(
            "a workbench is only for its own member",
            "Give your own member_run_id, from the latest run.",
        )
    };
    let id = asked.member_run_id.parse().map_err(|_| refusal())?;
    let team =
        store::run::team_of_member(&call.service.db.connect().await?, id).await?.ok_or_else(refusal)?;
    let (mut tx, reader) = call.in_team(team).query().await?;
    let reader = reader.filter(|reader| reader.member_run == Some(id)).ok_or_else(refusal)?;

    let run = tx.show_run(tx.run()?).await?;
    let db = &tx.db;
    let (works, inbox, session) = futures::try_join!(
        store::work::owned_by(db, team, reader.id, Some(OWN_WORKS)),
        tx.peek(&reader),
        store::session::of_member(db, team, &reader),
    )?;
    let histories = works.iter().map(|work| store::event::latest_of_work(db, team, work.id, EVENTS));
    let histories = try_join_all(histories).await?;
    let of_kinds = |kinds: &[EventKind]| -> Vec<v1::Event> {
        let wanted = histories.iter().flatten().filter(|event: &&Event| kinds.contains(&event.kind));
        wanted.cloned().map(view::event).collect()
    };
    let current = works.iter().find(|work| work.status() == Status::InProgress);
    Ok(v1::GetMemberWorkbenchResponse {
        workspace: reader.session().map(|_| v1::Workspace {
            node: run.node,
            online: run.node_online,
            project: tx.team.project.as_ref().map(|project| project.name.to_string()),
            branch: current.and_then(|work| tx.team.branch(work.id, work.handle)),
        }),
        session: session.as_ref().map(|it| view::session(it, &Place::of(&tx.team, &it.fixed))),
        member: run.members.into_iter().find(|line| line.member_run_id == id.to_string()),
        team: run.team,
        team_run_id: run.id,
        inbox: Some(inbox),
        reports: of_kinds(&[EventKind::WorkProgress, EventKind::WorkSubmitted]),
        findings: of_kinds(&[EventKind::WorkFinding]),
        failures: of_kinds(&[EventKind::WorkFailure, EventKind::WorkReturned]),
        works: works.into_iter().map(|work| view::work(&tx.team, work)).collect(),
    })
}

pub async fn get_team_workspace(
    call: Call,
    asked: v1::GetTeamWorkspaceRequest,
) -> Result<v1::GetTeamWorkspaceResponse> {
    let (mut tx, reader) = call.about(About::Run).query().await?;
    let (team, node) = futures::try_join!(tx.show_team(), tx.node())?;
    let mut shown = v1::GetTeamWorkspaceResponse {
        team: Some(team),
        providers: node.offer.providers.iter().map(|provider| provider.name.to_string()).collect(),
        actions: tx.team_actions(reader.as_ref()),
        ..Default::default()
    };
    let Some(id) = tx.run else { return Ok(shown) };
    let (run, (range, _)) = (tx.show_run(id).await?, tx.narrow(tx.range(EVENTS), String::new()).await?);
    let (db, team, is_earlier) = (&tx.db, tx.team.id, tx.team.latest_run != Some(id));
    let (board, events, messages, runs, taken_over, (graph, graph_is_partial)) = futures::try_join!(
        tx.columns(id, run.works.unwrap_or_default()),
        tx.events_in(range, Wanted::All),
        tx.mail(reader.as_ref(), range, Wanted::All),
        store::run::list(db, team, None),
        read_if(is_earlier, store::board::taken_over(db, team, (id, Seq(range.through)), COLUMN)),
        read_if(asked.with_graph, tx.graph(id, run.works.unwrap_or_default().done)),
    )?;
    shown.actions.extend(tx.run_actions(reader.as_ref(), &run, &node));
    Ok(v1::GetTeamWorkspaceResponse {
        run: Some(run),
        board,
        events: events.items,
        messages: messages.items,
        runs: runs.items.into_iter().map(view::run_summary).collect(),
        taken_over: taken_over.into_iter().map(|work| view::work(&tx.team, work)).collect(),
        graph: graph.into_iter().map(|work| view::work(&tx.team, work)).collect(),
        graph_is_partial,
        ..shown
    })
}

pub async fn get_host_console(
    call: Call,
    _: v1::GetHostConsoleRequest,
) -> Result<v1::GetHostConsoleResponse> {
    let (mut tx, reader) = call.about(About::Run).query().await?;
    let host = reader.ok_or_else(not_a_member)?;
    tx.team.require_host(&host, "see the Host's console")?;
    let id = tx.run()?;
    let run = tx.show_run(id).await?;
    let (board, summary, inbox, node) = futures::try_join!(
        tx.columns(id, run.works.unwrap_or_default()),
        tx.board(id),
        tx.peek(&host),
        tx.node(),
    )?;
    let column = |status: v1::WorkStatus| {
        board.iter().filter(|it| it.status() == status).flat_map(|it| it.works.clone()).collect()
    };
    Ok(v1::GetHostConsoleResponse {
        actions: tx.run_actions(Some(&host), &run, &node),
        run: Some(run),
        summary: summary.summary,
        in_review: column(v1::WorkStatus::Review),
        blocked: column(v1::WorkStatus::Blocked),
        inbox: Some(inbox),
    })
}

pub async fn get_operator_view(
    call: Call,
    asked: v1::GetOperatorViewRequest,
) -> Result<v1::GetOperatorViewResponse> {
    let (tx, caller, node) = readable_node(&call, &asked.node).await?;
    let (sessions, mut doubts) = (store::session::on_node(&tx, node.id, SESSIONS).await?, Vec::new());
    for (session, place) in sessions.iter().filter(|(session, _)| session.unsettled_turn.is_some()) {
        let controls = store::control::unsettled(&tx, place.team_id, Some(session.member)).await?.into_iter();
        let controls = controls.filter(|it| it.state == control::State::RecoveryRequired);
        doubts.push(v1::Doubt {
            session: Some(view::session(session, place)),
            turn_id: session.unsettled_turn.map(|turn| turn.to_string()).unwrap_or_default(),
            controls: controls.map(|it| view::control(place.team_id, it, &session.member_name)).collect(),
        });
    }
    Ok(v1::GetOperatorViewResponse {
        actions: vec![action("resolve", "", node.require_operator(caller.id, "settle its effects"))],
        node: Some(view::node(node)),
        sessions: sessions.iter().map(|(session, place)| view::session(session, place)).collect(),
        doubts,
    })
}

pub async fn get_global_work(
    call: Call,
    asked: v1::GetGlobalWorkRequest,
) -> Result<v1::GetGlobalWorkResponse> {
    let (tx, person) = call.connect_as_person().await?;
    let (teams, waiting, personal, requests, corrections) = futures::try_join!(
        store::team::list(&tx, person.sees_only(), false, ""),
        store::delivery::teams_waiting_for(&tx, person.id),
        store::cross_team::unread(&tx, person.id, INBOX as i64 + 1),
        store::request::needing(&tx, person.id),
        store::insight::awaiting(&tx, person.id),
    )?;
    let open = teams.items.iter().filter_map(Team::open_run).collect();
    let (paused, personal) = (store::run::paused(&tx, open).await?, Page::of(personal, INBOX as i64));
    drop(tx);

    let mut needs = v1::ReadInboxResponse {
        has_more: personal.has_more || requests.has_more,
        messages: personal.map(|it| view::personal_message(it, v1::DeliveryState::Queued)).items,
        requests: requests.map(view::request).items,
        ..Default::default()
    };
    for team in waiting {
        let (tx, reader) = call.in_team(team).query().await?;
        let Some(reader) = reader else { continue };
        needs.absorb(tx.peek(&reader).await?);
    }
    let mut overviews: Vec<v1::TeamOverview> = Vec::new();
    for team in teams.items {
        let (id, name, running) = (team.id.to_string(), team.name.to_string(), team.run_is_open);
        let paused = team.latest_run.is_some_and(|run| paused.contains(&run.0));
        let mut overview = v1::TeamOverview { id, name, running, paused, ..Default::default() };
        if let Some(run) = team.latest_run.filter(|_| !asked.brief) {
            let (mut tx, reader) = call.in_team(team.id).query().await?;
            overview.run = Some(tx.show_run(run).await?);
            if let Some(reader) = reader {
                let own = store::work::owned_by(&tx.db, team.id, reader.id, Some(OWN_WORKS)).await?;
                overview.works = own.into_iter().map(|work| view::work(&tx.team, work)).collect();
            }
        }
        overviews.push(overview);
    }
    Ok(v1::GetGlobalWorkResponse {
        needs: Some(needs),
        teams: overviews,
        has_more: teams.has_more,
        person: person.name.to_string(),
        has_more_corrections: corrections.has_more,
        corrections: corrections.map(view::insight).items,
    })
}

pub async fn get_work_view(call: Call, asked: v1::GetWorkViewRequest) -> Result<v1::GetWorkViewResponse> {
    let (mut tx, reader) = call.about(About::Work(asked.work.parse()?)).query().await?;
    let work = tx.work()?;
    let (live, events, messages, requests) = futures::try_join!(
        store::live::load(&tx.db, &tx.team),
        tx.events_in(tx.range(EVENTS), Wanted::About(work.id)),
        tx.mail(reader.as_ref(), tx.range(EVENTS), Wanted::About(work.id)),
        store::request::about(&tx.db, work.id, REQUESTS),
    )?;
    Ok(v1::GetWorkViewResponse {
        team: Some(view::team(&tx.team)),
        reasons: tx.show_reasons(live.situation.as_ref(), &work).await?,
        has_more_events: events.has_more,
        events: events.items,
        has_more_messages: messages.has_more,
        messages: messages.items,
        requests: requests.into_iter().map(view::request_briefly).collect(),
        actions: tx.work_actions(reader.as_ref(), &work),
        work: Some(view::work(&tx.team, work)),
    })
}

impl TeamTx {
    /// What asks something of `reader`, and then the first page of the rest of their inbox, left as it is.
    async fn peek(&self, reader: &Member) -> Result<v1::ReadInboxResponse> {
        let (mut page, inbox) = futures::try_join!(
            store::delivery::needing(&self.db, self.team.id, reader.id),
            store::delivery::inbox(&self.db, self.team.id, reader.id, reader.working_on, INBOX + 1),
        )?;
        let Page { items: mut rest, has_more } = Page::of(inbox, INBOX as i64);
        rest.retain(|content| page.items.iter().all(|asking| asking.delivery.id != content.delivery.id));
        page.items.extend(rest);
        page.has_more |= has_more;
        store::message::enclose(&self.db, self.team.id, &mut page.items).await?;
        let Page { items, has_more } = page.within(limits::PAGE_BYTES, DeliveryContent::bytes);
        let unread = items.iter().filter(|content| content.delivery.is_unread()).count() as u32;
        Ok(v1::ReadInboxResponse { unread, has_more, ..view::inbox(&self.team, items) })
    }

    /// The Work that has dependencies, and then those without their own; and whether more may have.
    async fn graph(&self, run: RunId, done: i64) -> Result<(Vec<Work>, bool)> {
        let Page { items: mut works, has_more } =
            store::board::dependent(&self.db, self.team.id, run, GRAPH).await?;
        let mut needed: BTreeSet<Handle> = works.iter().flat_map(Work::dependency_handles).collect();
        needed.retain(|handle| works.iter().all(|work| work.handle != *handle));
        let needed = needed.into_iter().take(GRAPH as usize).collect();
        let needed = store::work::with_handles(&self.db, self.team.id, needed).await?;
        works.extend(needed.into_iter().map(|work| Work { dependencies: Vec::new(), ..work }));
        Ok((works, has_more || done > store::board::DONE_IN_A_GRAPH))
    }

    async fn columns(&self, run: RunId, counts: v1::WorkCounts) -> Result<Vec<v1::Column>> {
        let mut works = store::board::columns(&self.db, self.team.id, run, COLUMN).await?;
        let v1::WorkCounts { open, in_progress, blocked, review, done, cancelled } = counts;
        let counts = [open, in_progress, blocked, review, done, cancelled];
        let column = |(status, count): (Status, i64)| {
            let mut own: Vec<_> = works.extract_if(.., |work| work.status() == status).collect();
            match status {
                Status::Open => own.sort_by_key(|it| (Reverse(it.terms.priority), !it.is_ready(), it.handle)),
                Status::Done | Status::Cancelled => own.reverse(),
                _ => {}
            }
            let works = own.into_iter().map(|work| view::work(&self.team, work)).collect();
            v1::Column { status: v1::WorkStatus::from(status).into(), count, works }
        };
        Ok(Status::ALL.into_iter().zip(counts).map(column).collect())
    }
}
