//! Calls that need something from a Team's Node. Any replica can serve one: it passes through a row that expires.

use std::time::Duration;

use harness_proto::{
    Code, Error, Result,
    ids::{ErrandId, TeamId},
    limits,
    v1::{self, answer_errand_request::Answer, errand::Task},
};
use prost::Message;
use tokio::time::{Instant, timeout};

use crate::{
    domain::team::Member,
    identity::Credential,
    service::{
        Service,
        call::{
            entry::{About, Call, nothing},
            team_tx::Unit,
        },
    },
    store,
};

/// How long a Node gets to answer.
const LIFETIME: Duration = Duration::from_secs(20);
/// The same, for a run that is open already and only waits to be shown.
const SURVEY_PATIENCE: Duration = Duration::from_secs(5);

impl Service {
    pub async fn read_log(
        &self,
        credential: Credential,
        request: v1::ReadLogRequest,
    ) -> Result<v1::ReadLogResponse> {
        let answer = self.errand(Call::new(credential, request.scope, About::Team), async |unit, reader| {
            let member = unit.team.named(&request.member)?;
            if member.id != reader.id {
                unit.team.require_host(reader, "read another member's log")?;
            }
            let session = member.session().ok_or_else(|| {
                Code::CapabilityUnsupported.because(
                    format!("{} is not a managed agent, and has no log", member.name),
                    "Name one that is.",
                )
            })?;
            Ok(Task::Log(v1::LogErrand { session_id: session.id.to_string(), cursor: request.cursor }))
        });
        let Answer::Log(log) = answer.await? else { return Err(another_answer()) };
        Ok(log)
    }

    pub async fn answer_errand(
        &self,
        credential: Credential,
        request: v1::AnswerErrandRequest,
    ) -> Result<v1::AnswerErrandResponse> {
        self.node_command(Call::by_node(credential, request.team_id.parse()?), nothing, async |unit, ()| {
            unit.tx.write(store::node_query::answer(
                unit.team.id,
                request.errand_id.parse()?,
                request.encode_to_vec(),
            ));
            unit.stirred = true;
            Ok(v1::AnswerErrandResponse {})
        })
        .await
    }

    /// `task` says what the caller may ask of the Node.
    pub(crate) async fn errand(
        &self,
        call: Call,
        task: impl AsyncFnOnce(&mut Unit, &Member) -> Result<Task>,
    ) -> Result<Answer> {
        let posted = self.command(call, nothing, async |unit, caller, ()| {
            let task = task(unit, caller).await?;
            unit.post_errand(task).await
        });
        self.await_answer(posted.await?).await
    }

    /// For a caller outside `team`, whose right to it has been checked.
    pub(crate) async fn bundle_from(
        &self,
        team: TeamId,
        wanted: v1::BundleErrand,
    ) -> Result<v1::ReadBundleResponse> {
        let posted = self
            .own_command(team, nothing, async |unit, ()| unit.post_errand(unit.bundle_task(wanted)?).await);
        let Answer::Bundle(part) = self.await_answer(posted.await?).await? else {
            return Err(another_answer());
        };
        Ok(part)
    }

    /// For a run that has just opened: adds what its Node finds amiss in how its Work would be checked.
    /// `is_checked` says that all that Work has a check of its own.
    pub(crate) async fn survey(&self, run: &mut v1::Run, is_checked: bool) {
        let asked = async {
            let posted = self.own_command(run.team_id.parse()?, nothing, async |unit, ()| {
                let Some(project) = unit.team.project.as_ref().filter(|_| unit.team.landing().is_some())
                else {
                    return Ok(None);
                };
                let is_checked = is_checked || !unit.team.run_checks.is_empty();
                Ok(Some((unit.post_errand(Task::Survey(project.id.to_string())).await?, is_checked)))
            });
            let Some((errand, is_checked)) = posted.await? else { return Ok(Vec::new()) };
            let Answer::Survey(found) = self.await_answer(errand).await? else {
                return Err(another_answer());
            };
            let unchecked = found.unchecked.filter(|_| !is_checked).map(|why| {
                format!(
                    "Nothing is checked: {why}. Work with no --check of its own lands on its reviewer's word."
                )
            });
            Ok(unchecked.into_iter().chain(found.warnings).collect::<Vec<String>>())
        };
        let found = timeout(SURVEY_PATIENCE, asked).await;
        match found.unwrap_or_else(|_| Err(Error::unavailable("the Team's Node did not answer"))) {
            Ok(warnings) => run.warnings.extend(warnings),
            Err(error) => {
                run.warnings.push(format!("It is not known whether anything is checked: {}.", error.message))
            }
        }
    }

    async fn await_answer(&self, errand: v1::Errand) -> Result<Answer> {
        let (team, id) = (errand.team_id.parse()?, errand.id.parse()?);
        let answer = self.look_until(Instant::now() + LIFETIME, async || {
            let answer = store::node_query::take(&self.db.connect().await?, team, id).await?;
            Ok((team, answer.is_some(), answer))
        });
        let answer = answer.await?.and_then(|bytes| v1::AnswerErrandRequest::decode(&*bytes).ok()?.answer);
        match answer.ok_or_else(|| Error::unavailable("the Team's Node did not answer"))? {
            Answer::Refusal(refusal) => Err(refusal
                .code
                .parse()
                .unwrap_or(Code::Internal)
                .because(refusal.message, refusal.next_step)),
            answer => Ok(answer),
        }
    }
}

impl Unit {
    async fn post_errand(&mut self, task: Task) -> Result<v1::Errand> {
        let (id, node) = (ErrandId::generate(), store::node::get(&self.tx, self.team.node).await?);
        if !node.online {
            return Err(Code::NotReady.because(
                format!("Node {} is offline, and only it has that", node.name),
                "Start its daemon, and try again.",
            ));
        }
        let errand = v1::Errand { id: id.to_string(), team_id: self.team.id.to_string(), task: Some(task) };
        self.tx.write(store::node_query::insert(self.team.id, id, errand.encode_to_vec(), LIFETIME));
        self.stirred = true;
        Ok(errand)
    }

    pub(crate) fn bundle_task(&self, wanted: v1::BundleErrand) -> Result<Task> {
        let project =
            self.team.project.as_ref().filter(|_| self.team.landing().is_some()).ok_or_else(|| {
                Code::NotFound.because(
                    format!("Team {} has no git project", self.team.name),
                    "Ask its Host for that commit.",
                )
            })?;
        let haves = limits::list("the list of commits", wanted.haves)?;
        Ok(Task::Bundle(v1::BundleErrand { project_id: project.id.to_string(), haves, ..wanted }))
    }
}

pub(crate) fn another_answer() -> Error {
    Error::internal("the Team's Node answered another question than it was asked")
}
