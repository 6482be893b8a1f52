//! Calls that need something from a Team's Node. Any replica can serve one: it passes through a row that expires.

use std::time::Duration;

use harness_proto::{
    Code, Error, Gate, Result,
    ids::{NodeId, NodeQueryId, TeamId},
    limits,
    v1::{self, answer_errand_request::Answer, errand::Task},
};
use prost::Message;
use tokio::time::{Instant, timeout};

use crate::{
    domain::team::Member,
    identity::Caller,
    service::{
        Service,
        call::{Call, Dirty, TeamTx},
    },
    store,
};

/// How long a Node gets to answer.
const LIFETIME: Duration = Duration::from_secs(20);
/// The same, for a run that is open already and only waits to be shown.
const SURVEY_PATIENCE: Duration = Duration::from_secs(5);

pub async fn read_log(call: Call, request: v1::ReadLogRequest) -> Result<v1::ReadLogResponse> {
    let sent = call.command(async |tx, reader: &Member| {
        let member = tx.team.named(&request.member)?;
        if member.id != reader.id {
            tx.team.require_host(reader, "read another member's log")?;
        }
        let session = member.session().ok_or_else(|| {
            Code::CapabilityUnsupported.because(
                format!("{} is not a managed agent, and has no log", member.name),
                "Name one that is.",
            )
        })?;
        let task = Task::Log(v1::LogErrand { session_id: session.id.to_string(), cursor: request.cursor });
        tx.ask_node(tx.team.node_of(session.helper), task).await
    });
    let Answer::Log(log) = await_answer(&call.service, sent.await?).await? else {
        return Err(another_answer());
    };
    Ok(log)
}

pub async fn answer_errand(call: Call, request: v1::AnswerErrandRequest) -> Result<v1::AnswerErrandResponse> {
    let (node, _) = call.credential.daemon()?;
    call.by_daemon(&request.team_id)?
        .for_helpers()
        .command(async |tx, _: &Caller| {
            let (id, helper) = (request.errand_id.parse()?, Some(node).filter(|node| *node != tx.team.node));
            tx.db.write(store::node_query::answer(tx.team.id, helper, id, request.encode_to_vec()));
            tx.mark(Dirty::Node);
            Ok(v1::AnswerErrandResponse {})
        })
        .await
}

/// `task` says what the caller may ask of the Node.
pub async fn query_node(
    call: &Call,
    task: impl AsyncFnOnce(&mut TeamTx, &Member) -> Result<Task>,
) -> Result<Answer> {
    let sent = call.command(async |tx, caller: &Member| {
        let task = task(tx, caller).await?;
        tx.ask_node(tx.team.node, task).await
    });
    await_answer(&call.service, sent.await?).await
}

/// For a caller outside `team`, whose right to it has been checked.
pub async fn bundle_from(
    service: &Service,
    team: TeamId,
    wanted: v1::BundleErrand,
) -> Result<v1::ReadBundleResponse> {
    let sent = service
        .own_command(team, async |tx| tx.ask_node(tx.team.node, tx.bundle_task(tx.team.node, wanted)?).await);
    let Answer::Bundle(part) = await_answer(service, sent.await?).await? else {
        return Err(another_answer());
    };
    Ok(part)
}

/// For a run that has just opened: adds how its Work is checked, and what its Node finds amiss in that.
/// `is_checked` says that all that Work has a check of its own.
pub async fn survey(service: &Service, run: &mut v1::Run, is_checked: bool) {
    let found = async { survey_project(service, run.team_id.parse()?).await }.await.unwrap_or_else(|error| {
        let warnings = vec![format!("It is not known whether anything is checked: {}.", error.message)];
        v1::ProjectSurvey { warnings, ..Default::default() }
    });
    let unchecked = found.unchecked.filter(|_| !is_checked && run.checks.is_empty()).map(|why| {
        format!("Nothing is checked: {why}. Work with no --check of its own lands on its reviewer's word.")
    });
    run.warnings.extend(unchecked.into_iter().chain(found.warnings));
    run.checks.extend(found.checks);
}

/// Refuses gates that name checks which the Team's project does not have. If its Node cannot say, they are let through.
pub async fn require_checks<'a>(call: &Call, gates: impl IntoIterator<Item = &'a String>) -> Result<()> {
    let named: Vec<Gate> =
        gates.into_iter().filter_map(|gate| gate.parse().ok()).filter(Gate::names_a_check).collect();
    if named.is_empty() {
        return Ok(());
    }
    let team = call.query().await?.0.team;
    match survey_project(&call.service, team.id).await {
        Ok(found) if team.git_project().is_some() => {
            named.iter().try_for_each(|gate| gate.require_among(&found.check_names))
        }
        _ => Ok(()),
    }
}

/// Empty for a Team with no git project.
pub async fn survey_project(service: &Service, team: TeamId) -> Result<v1::ProjectSurvey> {
    let asked = async {
        let sent = service.own_command(team, async |tx| {
            let Some(project) = tx.team.git_project() else { return Ok(None) };
            tx.ask_node(tx.team.node, Task::Survey(project.id.to_string())).await.map(Some)
        });
        let Some(query) = sent.await? else { return Ok(v1::ProjectSurvey::default()) };
        let Answer::Survey(found) = await_answer(service, query).await? else { return Err(another_answer()) };
        Ok(found)
    };
    timeout(SURVEY_PATIENCE, asked)
        .await
        .unwrap_or_else(|_| Err(Error::unavailable("the Team's Node did not answer")))
}

pub(crate) async fn await_answer(service: &Service, query: v1::Errand) -> Result<Answer> {
    let (team, id) = (query.team_id.parse()?, query.id.parse()?);
    let answer = service.wait_until(Instant::now() + LIFETIME, async || {
        let answer = store::node_query::take(&service.db.connect().await?, team, id).await?;
        Ok((team, answer.is_some(), answer))
    });
    let answer = answer.await?.and_then(|bytes| v1::AnswerErrandRequest::decode(&*bytes).ok()?.answer);
    match answer.ok_or_else(|| Error::unavailable("the Team's Node did not answer"))? {
        Answer::Refusal(refusal) => {
            Err(refusal.code.parse().unwrap_or(Code::Internal).because(refusal.message, refusal.next_step))
        }
        answer => Ok(answer),
    }
}

impl TeamTx {
    /// `node` is the Team's own, or a helper's.
    pub(crate) async fn ask_node(&mut self, node: NodeId, task: Task) -> Result<v1::Errand> {
        let helper = Some(node).filter(|node| *node != self.team.node);
        let (id, node) = (NodeQueryId::generate(), store::node::get(&self.db, node).await?);
        if !node.online {
            return Err(Code::NotReady.because(
                format!("Node {} is offline, and only it has that", node.name),
                "Start its daemon, and try again.",
            ));
        }
        let query = v1::Errand { id: id.to_string(), team_id: self.team.id.to_string(), task: Some(task) };
        self.db.write(store::node_query::insert(self.team.id, helper, id, query.encode_to_vec(), LIFETIME));
        self.mark(Dirty::Node);
        Ok(query)
    }

    pub(crate) fn bundle_task(&self, node: NodeId, wanted: v1::BundleErrand) -> Result<Task> {
        let project = self.team.git_project().ok_or_else(|| {
            let cause = format!("Team {} has no git project", self.team.name);
            Code::NotFound.because(cause, "Ask its Host for that commit.")
        })?;
        let haves = limits::list("the list of commits", wanted.haves)?;
        let project_id = self.team.helper_on(node).map_or(project.id, |helper| helper.project).to_string();
        Ok(Task::Bundle(v1::BundleErrand { project_id, haves, ..wanted }))
    }
}

pub(crate) fn another_answer() -> Error {
    Error::internal("the Team's Node answered another question than it was asked")
}
