//! Raising, reading and moving Requests.

use harness_proto::{
    Code, Error, Result,
    ids::{RequestId, Version},
    limits,
    text::clip,
    v1,
};

use super::personal::{At, CallerTx};
use crate::{
    convert::{parse, view},
    domain::{
        alert,
        cross_team::Address,
        event::EventKind,
        message::{DesiredResponse, Urgency},
        not_found,
        request::{self, Asked, Change, Grounds, Kind, Request, RequestActor, Status},
        team::{InTurn, Member, Team},
        turn::LinkedWait,
        work::{Work, WorkRef},
    },
    identity::{Caller, Credential},
    service::call::{About, Call, TeamTx, not_a_member},
    store::{self, Page, Tx},
};

/// For each text of a Request. Together they fit the context of the Work that a delegation becomes.
const TEXT_BYTES: usize = 32 << 10;
const MOST_OPTIONS: usize = 20;

pub async fn raise_request(call: Call, raised: v1::RaiseRequestRequest) -> Result<v1::RaiseRequestResponse> {
    let (asked, reference) = (asked(&raised)?, raised.work.parse::<WorkRef>()?);
    let is_about_work = reference != WorkRef::Current || asked.kind == Kind::Delegation;
    let about = if is_about_work { About::Work(reference) } else { About::Team };
    let caller_id = call.credential.caller_id();
    call.personal_command(call.own_scope(about).await?, async |caller| {
        let work = match caller.team() {
            Some(team) => store::work::find(caller.db(), team.id, reference, caller_id).await?,
            None => None,
        };
        if work.is_none() && is_about_work {
            return Err(reference.not_found());
        }
        let mut request = match asked.kind {
            Kind::Delegation => caller.delegate(asked, work.as_ref(), &raised.to_team).await?,
            _ => caller.ask(call.credential, asked, work.as_ref(), raised.to).await?,
        };
        let open = store::request::count_unanswered(caller.db(), request.from.id()).await? as usize;
        limits::at_most(&request.from.to_string(), open + 1, request::MOST_OPEN, "unanswered Requests")?;
        caller.check_queue(&request.to).await?;
        if let Some(person) = request.to.person {
            request.notified = !store::notification::notifiers(caller.db(), person).await?.is_empty();
        }

        let summary = format!("{} {} to {}", request.kind(), request.id, request.addressee());
        caller.record(EventKind::RequestRaised, work.as_ref().map(Into::into), summary);
        caller.db_mut().write_all(store::request::save(&request));
        caller.send(vec![request.announcement()]);
        Ok(v1::RaiseRequestResponse { request: Some(view::request(request)) })
    })
    .await
}

pub async fn list_requests(call: Call, asked: v1::ListRequestsRequest) -> Result<v1::ListRequestsResponse> {
    let (scope, before) = (&call.scope, parse::non_empty(asked.before).map(|id| parse_id(&id)).transpose()?);
    let (tx, parties) = if call.credential.person().is_ok() && scope.team.is_empty() && scope.run.is_empty() {
        let (tx, person) = call.connect_as_person().await?;
        let teams = store::team::of_person(&tx, person.id).await?.into_iter().map(|team| team.id.0);
        (tx, teams.chain([person.id.0]).collect())
    } else {
        let (tx, _) = call.query().await?;
        (tx.db, vec![tx.team.id.0])
    };
    let page = store::request::list(&tx, parties, asked.all, before).await?;
    let Page { items, has_more } = page.map(view::request_briefly);
    Ok(v1::ListRequestsResponse { requests: items, has_more })
}

pub async fn get_request(call: Call, asked: v1::GetRequestRequest) -> Result<v1::GetRequestResponse> {
    let (request, ..) = find_request(&call, &asked.request_id).await?;
    Ok(v1::GetRequestResponse { request: Some(view::request(request)) })
}

pub async fn move_request(call: Call, asked: v1::MoveRequestRequest) -> Result<v1::MoveRequestResponse> {
    let call = call.keyed_to(&asked.request_id);
    let to = parse::request_status(asked.status)?.ok_or_else(|| parse::missing("status"))?;
    let excuse =
        parse::non_empty(asked.no_evidence_because).map(|why| format!("There is no evidence, because {why}"));
    let reason = if to == Status::Completed { excuse.unwrap_or_default() } else { asked.reason };
    let mut evidence = limits::list("the evidence", asked.evidence)?;
    evidence.retain(|piece| !piece.trim().is_empty());
    let grounds = Grounds { reason: limits::sized("the reason", reason, TEXT_BYTES)?, evidence };
    let moved = change_request(&call, &asked.request_id, async |caller, actor, before| {
        let (mut after, messages) = before.step(actor, asked.expected_version.map(Version), to, grounds)?;
        caller.carry_out_delegation(before, &mut after, parse::non_empty(asked.owner)).await?;
        Ok((after, messages))
    });
    Ok(v1::MoveRequestResponse { request: Some(moved.await?) })
}

pub async fn respond_to_request(
    call: Call,
    asked: v1::RespondToRequestRequest,
) -> Result<v1::RespondToRequestResponse> {
    let call = call.keyed_to(&asked.request_id);
    let answer = parse::answer(asked.response)?.ok_or_else(|| parse::missing("response"))?;
    let text =
        limits::sized("the body", limits::required_text("the body", "--body", asked.body)?, TEXT_BYTES)?;
    let answered = change_request(&call, &asked.request_id, async |_, actor, before| {
        before.respond(actor, asked.expected_version.map(Version), answer, text)
    });
    Ok(v1::RespondToRequestResponse { request: Some(answered.await?) })
}

/// A Request that the caller may read, what the caller is to it, and the Teams of its two sides that are active.
pub async fn find_request(call: &Call, id: &str) -> Result<(Request, RequestActor, Vec<Team>)> {
    let (who, admin) = match call.credential.team() {
        Some(_) => {
            let (tx, member) = call.query().await?;
            (Address::member(&tx.team, &member.ok_or_else(not_a_member)?), false)
        }
        None => match call.credential.verify(&call.service.db.connect().await?).await? {
            Caller::Person { id, name, admin } => (Address::person(id, name, None), admin),
            _ => return Err(not_a_member()),
        },
    };
    let tx = call.service.db.connect().await?;
    let request = store::request::find(&tx, parse_id(id)?).await?.ok_or_else(|| no_request(id))?;
    let mut teams = teams_of(&tx, &request).await?;
    let actor = RequestActor::new(who, call.credential.is_in_person(), &teams);
    if !admin {
        request.check_reader(&actor)?;
    }
    teams.retain(|team| !team.archived);
    Ok((request, actor, teams))
}

/// It is given in the addressee's Team if the caller speaks for that, or else in the asker's, or else in none.
async fn change_request(
    call: &Call,
    id: &str,
    decide: impl AsyncFnOnce(&mut CallerTx, &RequestActor, &Request) -> Result<Change>,
) -> Result<v1::Request> {
    let (request, actor, teams) = find_request(call, id).await?;
    let shared = teams.iter().map(|team| team.id).filter(|team| actor.teams.contains(team));
    let own = shared.min_by_key(|team| !actor.governs.contains(team));
    let scope =
        own.or(call.credential.team()).map(|team| v1::Scope { team: team.to_string(), ..Default::default() });
    call.personal_command(scope, async |caller| {
        let before = store::request::lock(caller.db(), request.id).await?;
        let others = teams.iter().filter(|team| Some(team.id) != own);
        let actor = RequestActor::new(caller.who(), actor.in_person, caller.team().into_iter().chain(others));
        let (after, messages) = decide(caller, &actor, &before).await?;

        let summary = format!("{} {} is {}", after.kind(), after.id, after.status);
        caller.record(EventKind::RequestUpdated, None, summary);
        let settled = caller.team().map(|team| store::delivery::settle_request(team.id, after.id));
        caller.db_mut().write_all(store::request::save(&after).into_iter().chain(settled));
        caller.send(messages);
        Ok(view::request(after))
    })
    .await
}

impl CallerTx<'_> {
    /// A question or an authorization. Until its response, a managed asker gets no continuation on its own Work.
    async fn ask(
        &mut self,
        credential: Credential,
        asked: Asked,
        work: Option<&Work>,
        to: Option<v1::Address>,
    ) -> Result<Request> {
        let (from, is_authorization) = (self.who(), asked.kind == Kind::Authorization);
        let to = match to.filter(|to| *to != v1::Address::default()) {
            None if is_authorization => self.person_in_charge()?,
            address => self.resolve(&address.unwrap_or_default()).await?,
        };
        if to.team() != from.team() {
            credential.require_insider()?;
        }
        let request =
            Request::new(from, to, asked, work.map(|work| (work.id, work.handle)), self.db().now().await?)?;
        if let At::Team(tx, asker) = &mut self.at
            && let Some(work) =
                work.filter(|work| work.is_owned_by(asker) || asker.turn == InTurn::About(work.handle))
            && asker.session().is_some()
        {
            let reason = format!("for {} to answer its {}", request.to, request.kind());
            let wait = LinkedWait { request: request.id, member: asker.id, work: Some(work.id), reason };
            tx.db.write(store::request::wait(tx.team.id, wait));
        }
        Ok(request)
    }

    /// A person's own agent asks that person. Anybody else asks the Host if that is a person, or else an owner.
    fn person_in_charge(&self) -> Result<Address> {
        let Some(team) = self.team().filter(|_| self.who().person.is_none()) else { return Ok(self.who()) };
        let people = alert::people_in_charge(team).into_iter().filter_map(|id| team.member(id));
        let person = people.filter(|it| it.takes_mail()).min_by_key(|it| it.id != team.host);
        person.map(|person| Address::member(team, person)).ok_or_else(|| {
            Code::NotFound.because("no owner of this Team has a login", "Name a person with --to-person.")
        })
    }
}

impl TeamTx {
    pub(crate) async fn link_wait(&self, member: &Member, id: RequestId, reason: &str) -> Result<LinkedWait> {
        let request =
            store::request::find(&self.db, id).await?.filter(|it| it.from.team() == Some(self.team.id));
        let request = request.ok_or_else(|| no_request(&id.to_string()))?;
        if !request.is_awaited() {
            return Err(Code::InvalidTransition.because(
                "that Request has had its response",
                format!("Read it with `harness request show {id}`."),
            ));
        }
        let turn = store::turn::of_member(&self.db, self.team.id, member.id).await?;
        Ok(LinkedWait {
            request: id,
            member: member.id,
            work: turn.and_then(|turn| turn.current_work()),
            reason: reason.to_owned(),
        })
    }
}

/// The addressee's first.
async fn teams_of(tx: &Tx, request: &Request) -> Result<Vec<Team>> {
    let ids = [request.to.team(), request.from.team().filter(|team| Some(*team) != request.to.team())];
    futures::future::try_join_all(ids.into_iter().flatten().map(|id| store::team::get(tx, id))).await
}

fn asked(raised: &v1::RaiseRequestRequest) -> Result<Asked> {
    let kind = parse::request_kind(raised.kind)?.ok_or_else(|| parse::missing("kind"))?;
    let (what, flag, desired) = match kind {
        Kind::Question => ("the question", "--body", DesiredResponse::Context),
        Kind::Authorization => ("the change", "--change", DesiredResponse::Action),
        Kind::Delegation => ("the outcome", "--outcome", DesiredResponse::Action),
    };
    limits::required_text(what, flag, raised.body.clone())?;
    if kind == Kind::Authorization {
        limits::required_text("the blast radius", "--blast-radius", raised.blast_radius.clone())?;
    }
    limits::at_most("the Request", raised.options.len(), MOST_OPTIONS, "options")?;
    let revision = &raised.input_revision;
    if !revision.is_empty() && !harness_proto::text::is_commit_id(revision) {
        let cause = format!("the input revision {:?} is not a commit's full id", clip(revision, 80));
        return Err(Code::InvalidArgument.because(cause, "Give what `git rev-parse` prints for it."));
    }
    let text = |what: &str, text: &String| limits::sized(what, text.clone(), TEXT_BYTES);
    Ok(Asked {
        kind,
        body: text(what, &raised.body)?,
        urgency: parse::urgency(raised.urgency)?.unwrap_or(Urgency::Normal),
        desired_response: parse::desired_response(raised.desired_response)?.unwrap_or(desired),
        blast_radius: text("the blast radius", &raised.blast_radius)?,
        options: limits::list("the options", raised.options.clone())?,
        limits: text("the statement of limits", &raised.limits)?,
        expected_evidence: text("the expected evidence", &raised.expected_evidence)?,
        input_revision: parse::non_empty(revision.clone()),
    })
}

pub(crate) fn parse_id(text: &str) -> Result<RequestId> {
    text.parse().map_err(|_| no_request(text))
}

fn no_request(text: &str) -> Error {
    not_found("you have no Request", text, "See `harness request list --all`.")
}
