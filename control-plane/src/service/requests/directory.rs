//! Finding people and agents across Teams, and writing to one of them.

use harness_proto::{Code, Result, limits, text::clip, v1};

use super::{cross_team::pull_personal, personal::CallerTx};
use crate::{
    convert::{parse, view},
    domain::{
        cross_team::{self, Address, CrossTeamMessage},
        event::EventKind,
        team::Kind,
    },
    service::{
        call::{About, Call},
        teams::team::unrevoked,
    },
    store::{self, Page, directory::Agents},
};

const MATCHES: usize = 20;
const PAGE: i64 = 200;
const HISTORY: i64 = 40;

pub async fn who(call: Call, request: v1::WhoRequest) -> Result<v1::WhoResponse> {
    let (tx, topic) =
        (call.service.db.connect().await?, limits::sized("the topic", request.topic, limits::ENTRY_BYTES)?);
    call.credential.verify(&tx).await?;
    call.credential.require_insider()?;
    if topic.trim().is_empty() {
        let after = request.after.parse().unwrap_or_default();
        let everyone = store::directory::entries(&tx, false, after, Some(PAGE + 1)).await?;
        let Page { items, has_more } = Page::of(everyone, PAGE).map(|entry| view::party(entry, 0.0));
        return Ok(v1::WhoResponse { matches: items, has_more });
    }
    let entries = store::directory::entries(&tx, true, Default::default(), None).await?;
    let scores = store::directory::scores(&tx, &entries, &topic).await?;
    let mut ranked: Vec<_> = entries.into_iter().zip(scores).filter(|(_, score)| *score > 0.0).collect();
    ranked.sort_by(|(a, a_score), (b, b_score)| b_score.total_cmp(a_score).then(b.as_of.cmp(&a.as_of)));
    let matches = ranked.into_iter().take(MATCHES).map(|(entry, score)| view::party(entry, score));
    Ok(v1::WhoResponse { matches: matches.collect(), has_more: false })
}

pub async fn send_direct(call: Call, request: v1::SendDirectRequest) -> Result<v1::SendDirectResponse> {
    call.credential.require_insider()?;
    let length = request.body.chars().count();
    limits::at_most("a direct message", length, limits::DIRECT_MESSAGE_CHARS, "characters")?;
    let body = limits::required_text("the body", "--body", request.body)?;
    call.personal_command(call.own_scope(About::Team).await?, async |caller| {
        let mut to = caller.resolve(&request.to.unwrap_or_default()).await?;
        // It is for the person, wherever they look, and none of a Host's business.
        to.place.take_if(|_| to.person.is_some());
        let kind = caller.check_queue(&to).await?;
        let message = CrossTeamMessage::direct(caller.who(), to, body, kind != Kind::External);
        let route = if kind == Kind::Managed { v1::Route::NextTurn } else { v1::Route::Inbox };
        let (id, to) = (message.id.to_string(), message.to.to_string());
        caller.record(EventKind::MessageSent, None, format!("direct to {to}"));
        caller.send(vec![message]);
        Ok(v1::SendDirectResponse { id, to, delivery: route.into() })
    })
    .await
}

pub async fn read_personal_inbox(
    call: Call,
    request: v1::ReadPersonalInboxRequest,
) -> Result<v1::ReadPersonalInboxResponse> {
    call.space_command(async |mut tx, person| {
        let open = store::request::needing(&tx, person.id).await?;
        let earlier =
            if request.all { store::cross_team::read(&tx, person.id, HISTORY).await? } else { Vec::new() };
        let Page { items, has_more } =
            pull_personal(&mut tx, person.id, request.message_id.parse().ok(), limits::TEXT_BYTES).await?;
        let earlier =
            earlier.into_iter().rev().map(|it| view::personal_message(it, v1::DeliveryState::Delivered));
        let messages = earlier.chain(items).collect();
        let requests = open.items.into_iter().map(view::request_briefly).collect();
        Ok((tx, v1::ReadPersonalInboxResponse { messages, has_more, requests }))
    })
    .await
}

impl CallerTx<'_> {
    /// The one party that an address stands for. Nobody is among their own candidates.
    pub(crate) async fn resolve(&self, address: &v1::Address) -> Result<Address> {
        let (tx, me) = (self.db(), self.who().id());
        let others = async |which: Agents| -> Result<Vec<Address>> {
            let agents = store::directory::agents(tx, which).await?;
            Ok(agents.into_iter().filter(|agent| agent.id() != me).collect())
        };
        let v1::Address { agent, person, agent_of, node } = address.clone();
        match [agent, person, agent_of, node].map(parse::non_empty) {
            [Some(name), None, None, None] => {
                let what = format!("agent {:?}", clip(&name, 140));
                cross_team::only(others(Agents::Named(&name)).await?, &what)
            }
            [None, Some(name), None, None] => {
                unrevoked(tx, &name).await.map(|it| Address::person(it.id, it.name, self.team()))
            }
            [None, None, Some(name), None] => {
                let person = unrevoked(tx, &name).await?;
                match others(Agents::Of(person.id)).await? {
                    none if none.is_empty() => Ok(Address::person(person.id, person.name, self.team())),
                    agents => cross_team::only(agents, &format!("agent of {}", person.name)),
                }
            }
            [None, None, None, Some(name)] => {
                let node = store::node::find(tx, &name).await?;
                cross_team::only(others(Agents::On(node.id)).await?, &format!("agent on Node {}", node.name))
            }
            _ => Err(Code::InvalidArgument
                .because("an address names exactly one party", "Give one agent, person or Node.")),
        }
    }

    /// Refuses a recipient that has all the mail that it can hold, and returns its kind.
    pub(crate) async fn check_queue(&self, to: &Address) -> Result<Kind> {
        let (tx, most) = (self.db(), limits::QUEUED_DELIVERIES);
        let (is_full, kind) = match (&to.place, to.person) {
            (Some(place), _) => {
                let (full, team) = futures::try_join!(
                    store::delivery::full(tx, place.team, vec![place.member], most),
                    store::team::get(tx, place.team)
                )?;
                (!full.is_empty(), team.member(place.member).map_or(Kind::External, |member| member.kind()))
            }
            (None, Some(person)) => {
                (store::cross_team::count_unread(tx, person).await? >= most as i64, Kind::Person)
            }
            (None, None) => (false, Kind::Person),
        };
        if is_full {
            return Err(Code::LimitExceeded.because(
                format!("{most} deliveries are queued for {to} already, which is the limit"),
                "Wait until they have read some.",
            ));
        }
        Ok(kind)
    }
}
