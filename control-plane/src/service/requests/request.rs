//! Raising, reading and moving Requests.

use harness_proto::{
    Code, Error, Result,
    ids::{RequestId, Version},
    limits,
    text::clip,
    v1,
};

use crate::{
    convert::{parse, view},
    domain::{
        alert,
        cross_team::Correspondent,
        event::EventKind,
        message::{DesiredResponse, Urgency},
        request::{self, Asked, Change, Grounds, Hand, Kind, Request, Status},
        team::{Member, Team},
        turn::LinkedWait,
        work::{Work, WorkRef},
    },
    identity::{Caller, Credential},
    service::{
        Service,
        call::{
            entry::{self, About, Call},
            idempotency::Attempt,
            personal::{At, Desk},
            team_tx::Unit,
        },
    },
    store::{self, Tx},
};

/// For each text of a Request. Together they fit the context of the Work that a delegation becomes.
const TEXT_BYTES: usize = 32 << 10;
const MOST_OPTIONS: usize = 20;

impl Service {
    pub async fn raise_request(
        &self,
        credential: Credential,
        mut raised: v1::RaiseRequestRequest,
    ) -> Result<v1::RaiseRequestResponse> {
        let (scope, attempt) = (raised.scope.take(), Attempt::new(&raised.idempotency_key, &raised)?);
        let (asked, reference) = (asked(&raised)?, raised.work.parse::<WorkRef>()?);
        let about = if reference == WorkRef::Current && asked.kind != Kind::Delegation {
            About::Team
        } else {
            About::Work(reference)
        };
        self.at_desk(credential, self.desk_scope(credential, scope, about).await?, attempt, async |desk| {
            let work = match desk.team() {
                Some(team) => {
                    store::work::find(desk.tx(), team.id, reference, credential.caller_id()).await?
                }
                None => None,
            };
            if work.is_none() && matches!(about, About::Work(_)) {
                return Err(reference.not_found());
            }
            let mut request = match asked.kind {
                Kind::Delegation => desk.delegate(asked, work.as_ref(), &raised.to_team).await?,
                _ => desk.ask(credential, asked, work.as_ref(), raised.to).await?,
            };
            let open = store::request::count_unanswered(desk.tx(), request.from.id()).await? as usize;
            limits::at_most(&request.from.to_string(), open + 1, request::MOST_OPEN, "unanswered Requests")?;
            desk.check_queue(&request.to).await?;
            if let Some(person) = request.to.person {
                request.notified = !store::notification::notifiers(desk.tx(), person).await?.is_empty();
            }

            let summary = format!("{} {} to {}", request.kind(), request.id, request.addressee());
            desk.record(EventKind::RequestRaised, work.as_ref().map(Into::into), summary);
            desk.tx_mut().write_all(store::request::save(&request));
            desk.send(vec![request.announcement()]);
            Ok(v1::RaiseRequestResponse { request: Some(view::request(request)) })
        })
        .await
    }

    pub async fn list_requests(
        &self,
        credential: Credential,
        asked: v1::ListRequestsRequest,
    ) -> Result<v1::ListRequestsResponse> {
        let (scope, before) = (
            asked.scope.unwrap_or_default(),
            parse::non_empty(asked.before).map(|id| parse_id(&id)).transpose()?,
        );
        let (tx, parties) = if credential.person().is_ok() && scope.team.is_empty() && scope.run.is_empty() {
            let tx = self.db.connect().await?;
            let person = entry::person(&tx, credential).await?.id;
            let teams = store::team::of_person(&tx, person).await?.into_iter().map(|team| team.id.0);
            (tx, teams.chain([person.0]).collect())
        } else {
            let (unit, _) = self.query(Call::new(credential, Some(scope), About::Team)).await?;
            (unit.tx, vec![unit.team.id.0])
        };
        let page = store::request::list(&tx, parties, asked.all, before).await?;
        Ok(v1::ListRequestsResponse {
            requests: page.items.into_iter().map(view::request_briefly).collect(),
            has_more: page.has_more,
        })
    }

    pub async fn get_request(
        &self,
        credential: Credential,
        asked: v1::GetRequestRequest,
    ) -> Result<v1::GetRequestResponse> {
        Ok(v1::GetRequestResponse {
            request: Some(view::request(self.find_request(credential, &asked.request_id).await?.0)),
        })
    }

    pub async fn move_request(
        &self,
        credential: Credential,
        asked: v1::MoveRequestRequest,
    ) -> Result<v1::MoveRequestResponse> {
        let attempt = Attempt::about(&asked.idempotency_key, &asked.request_id, &asked)?;
        let to = parse::request_status(asked.status)?.ok_or_else(|| parse::missing("status"))?;
        let excuse = parse::non_empty(asked.no_evidence_because)
            .map(|why| format!("There is no evidence, because {why}"));
        let reason = if to == Status::Completed { excuse.unwrap_or_default() } else { asked.reason };
        let mut evidence = limits::list("the evidence", asked.evidence)?;
        evidence.retain(|piece| !piece.trim().is_empty());
        let grounds = Grounds { reason: limits::sized("the reason", reason, TEXT_BYTES)?, evidence };
        let moved =
            self.change_request(credential, &asked.request_id, attempt, async |desk, hand, before| {
                let (mut after, posts) =
                    before.step(hand, asked.expected_version.map(Version), to, grounds)?;
                desk.carry_out_delegation(before, &mut after, parse::non_empty(asked.owner)).await?;
                Ok((after, posts))
            });
        Ok(v1::MoveRequestResponse { request: Some(moved.await?) })
    }

    pub async fn respond_to_request(
        &self,
        credential: Credential,
        asked: v1::RespondToRequestRequest,
    ) -> Result<v1::RespondToRequestResponse> {
        let attempt = Attempt::about(&asked.idempotency_key, &asked.request_id, &asked)?;
        let answer = parse::answer(asked.response)?.ok_or_else(|| parse::missing("response"))?;
        let text =
            limits::sized("the body", limits::required_text("the body", "--body", asked.body)?, TEXT_BYTES)?;
        let answered =
            self.change_request(credential, &asked.request_id, attempt, async |_, hand, before| {
                before.respond(hand, asked.expected_version.map(Version), answer, text)
            });
        Ok(v1::RespondToRequestResponse { request: Some(answered.await?) })
    }

    /// A Request that the caller may read, what the caller is to it, and the Teams of its two sides that are active.
    pub(crate) async fn find_request(
        &self,
        credential: Credential,
        id: &str,
    ) -> Result<(Request, Hand, Vec<Team>)> {
        let (who, admin) = match credential.team() {
            Some(_) => {
                let (unit, member) = self.query(Call::new(credential, None, About::Team)).await?;
                (Correspondent::member(&unit.team, &member.ok_or_else(entry::not_a_member)?), false)
            }
            None => match credential.verify(&self.db.connect().await?).await? {
                Caller::Person { id, name, admin } => (Correspondent::person(id, name, None), admin),
                _ => return Err(entry::not_a_member()),
            },
        };
        let tx = self.db.connect().await?;
        let request = store::request::find(&tx, parse_id(id)?).await?.ok_or_else(|| no_request(id))?;
        let mut teams = teams_of(&tx, &request).await?;
        let hand = Hand::new(who, credential.is_in_person(), &teams.iter().collect::<Vec<&Team>>());
        if !admin {
            request.check_reader(&hand)?;
        }
        teams.retain(|team| !team.archived);
        Ok((request, hand, teams))
    }

    /// It is given in the addressee's Team if the caller speaks for that, or else in the asker's, or else in none.
    async fn change_request(
        &self,
        credential: Credential,
        id: &str,
        attempt: Attempt,
        decide: impl AsyncFnOnce(&mut Desk, &Hand, &Request) -> Result<Change>,
    ) -> Result<v1::Request> {
        let (request, hand, teams) = self.find_request(credential, id).await?;
        let own = teams
            .iter()
            .map(|team| team.id)
            .filter(|team| hand.teams.contains(team))
            .min_by_key(|team| !hand.governs.contains(team));
        let scope =
            own.or(credential.team()).map(|team| v1::Scope { team: team.to_string(), ..Default::default() });
        self.at_desk(credential, scope, attempt, async |desk| {
            let before = store::request::lock(desk.tx(), request.id).await?;
            let others = teams.iter().filter(|team| Some(team.id) != own);
            let hand = Hand::new(
                desk.who(),
                hand.in_person,
                &desk.team().into_iter().chain(others).collect::<Vec<&Team>>(),
            );
            let (after, posts) = decide(desk, &hand, &before).await?;

            desk.record(
                EventKind::RequestUpdated,
                None,
                format!("{} {} is {}", after.kind(), after.id, after.status),
            );
            let settled = desk.team().map(|team| store::delivery::settle_request(team.id, after.id));
            desk.tx_mut().write_all(store::request::save(&after).into_iter().chain(settled));
            desk.send(posts);
            Ok(view::request(after))
        })
        .await
    }
}

impl Desk<'_> {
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
            Request::new(from, to, asked, work.map(|work| (work.id, work.handle)), self.tx().now().await?)?;
        if let At::Team(unit, asker) = &mut self.at
            && let Some(work) = work.filter(|work| work.is_owned_by(asker) && asker.session().is_some())
        {
            let reason = format!("for {} to answer its {}", request.to, request.kind());
            let wait = LinkedWait { request: request.id, member: asker.id, work: Some(work.id), reason };
            unit.tx.write(store::request::wait(unit.team.id, wait));
        }
        Ok(request)
    }

    /// A person's own agent asks that person. Anybody else asks the Host if that is a person, or else an owner.
    fn person_in_charge(&self) -> Result<Correspondent> {
        let Some(team) = self.team().filter(|_| self.who().person.is_none()) else { return Ok(self.who()) };
        let people = alert::people_in_charge(team)
            .into_iter()
            .filter_map(|id| team.member(id))
            .filter(|it| it.takes_mail());
        people
            .min_by_key(|person| person.id != team.host)
            .map(|person| Correspondent::member(team, person))
            .ok_or_else(|| {
                Code::NotFound.because("no owner of this Team has a login", "Name a person with --to-person.")
            })
    }
}

impl Unit {
    pub(crate) async fn link_wait(&self, member: &Member, id: RequestId, reason: &str) -> Result<LinkedWait> {
        let request =
            store::request::find(&self.tx, id).await?.filter(|it| it.from.team() == Some(self.team.id));
        let request = request.ok_or_else(|| no_request(&id.to_string()))?;
        if !request.is_awaited() {
            return Err(Code::InvalidTransition.because(
                "that Request has had its response",
                format!("Read it with `harness request show {id}`."),
            ));
        }
        Ok(LinkedWait { request: id, member: member.id, work: None, reason: reason.to_owned() })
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
    Code::NotFound
        .because(format!("you have no Request {:?}", clip(text, 80)), "See `harness request list --all`.")
}
