//! The Host's controls over a managed member.

use harness_proto::{Code, Result, ids::RunId, limits, text::clip, v1};

use crate::{
    convert::{parse, view},
    domain::{
        alert,
        control::{self, Control, Kind, State, Target},
        delivery::Proof,
        event::EventKind,
        message::{self, Content, Draft},
        roster::HARNESS,
        team::Member,
    },
    service::call::{About, Call, TeamTx},
    store::{self, session::LiveSession},
};

pub async fn control_member(
    call: Call,
    request: v1::ControlMemberRequest,
) -> Result<v1::ControlMemberResponse> {
    let call = call.about(About::Run);
    let kind = parse::control_kind(request.kind)?.ok_or_else(|| parse::missing("kind"))?;
    let body = match kind {
        Kind::Steer => limits::required_text("the body", "--body", request.body)?,
        _ => request.body,
    };
    // It goes into a turn whole or not at all, so it must fit a prompt with room to spare.
    let body = limits::sized("the body", body, limits::PROMPT_BYTES / 4)?;
    call.command(async |tx, actor: &Member| {
        let (team, run) = (tx.team.id, tx.team.require_open(tx.run)?);
        let member = tx.team.named(&request.member)?.clone();
        let (turns, session, unfinished, node) = futures::try_join!(
            store::turn::open(&tx.db, team),
            store::session::of_member(&tx.db, team, &member),
            store::work::owned_by(&tx.db, team, member.id, Some(100)),
            tx.node_of(member.helper()),
        )?;
        let target = Target {
            member: &member,
            turn: turns.iter().find(|turn| turn.member == member.id).map(|turn| turn.id),
            unfinished: &unfinished,
            needs_recovery: session.as_ref().is_some_and(|session| session.unsettled_turn.is_some()),
            node: &node,
            fallback: session.as_ref().map_or(0, |session| session.fallback),
        };
        let control = control::request(&tx.team, actor, kind, &body, &target)?;
        tx.db.write(store::control::insert(team, &control));
        tx.apply_control(actor, run, &member, session, kind, &body).await?;
        Ok(v1::ControlMemberResponse { control: Some(view::control(tx.team.id, control, &member.name)) })
    })
    .await
}

pub async fn get_control(call: Call, request: v1::GetControlRequest) -> Result<v1::GetControlResponse> {
    let (call, id, deadline) =
        (call.for_operators(), request.control_id.parse()?, parse::deadline(request.wait_ms));
    call.watch(deadline, async |tx| {
        let (member, control) = store::control::find(&tx.db, tx.team.id, id).await?.ok_or_else(|| {
            let cause = format!("this Team has no control {id}");
            Code::NotFound.because(cause, "Give the id that the control was answered with.")
        })?;
        let is_over = control.state != State::Pending;
        Ok((is_over, v1::GetControlResponse { control: Some(view::control(tx.team.id, control, &member)) }))
    })
    .await
}

impl TeamTx {
    /// The part of a control that is the control plane's own.
    async fn apply_control(
        &mut self,
        actor: &Member,
        run: RunId,
        member: &Member,
        session: Option<LiveSession>,
        kind: Kind,
        body: &str,
    ) -> Result<()> {
        let team = self.team.id;
        // A steer's text stays out of the event, which every member can read.
        let is_shown = !body.is_empty() && kind != Kind::Steer;
        let whom =
            if is_shown { format!("{}: {}", member.name, clip(body, 500)) } else { member.name.to_string() };
        match kind {
            Kind::Steer | Kind::Interrupt => {
                let seq =
                    self.record(&actor.name, EventKind::ControlRequested, None, format!("{kind} {whom}"));
                if kind == Kind::Interrupt {
                    self.interrupt(Some(member.id));
                    self.db.write(store::history::hold_back(team, run, member.id, seq));
                }
            }
            Kind::Close => {
                self.record(&actor.name, EventKind::MemberClosed, None, whom);
                self.db.write(store::run::set_member_status(team, run, member.id, "closed"));
                self.interrupt(Some(member.id));
            }
            Kind::Reopen => {
                self.record(&actor.name, EventKind::MemberReopened, None, whom);
                self.db.write(store::run::set_member_status(team, run, member.id, "active"));
                let fenced =
                    session.map(|session| LiveSession { generation: session.generation.next(), ..session });
                self.db.write_all(fenced.as_ref().map(store::session::save));
                self.clear_failures(member.id);
            }
            Kind::Retire => drop(self.remove(actor, member).await?),
            Kind::Stop | Kind::Answer => {}
        }
        Ok(())
    }

    /// Lets one member get on with whatever it has, as if it had never failed.
    pub(crate) fn clear_failures(&mut self, member: harness_proto::ids::MembershipId) {
        let run = self.team.open_run();
        self.db.write_all(run.map(|run| store::history::clear(self.team.id, run, Some(member))));
        self.resolve(&[alert::Kind::Failure], Some(member.0));
    }

    pub(crate) async fn end_control(
        &mut self,
        control: &Control,
        member: &str,
        state: State,
        mut detail: String,
    ) -> Result<()> {
        self.record(HARNESS, EventKind::ControlEnded, None, format!("{} {member}: {state}", control.kind));
        if let Some((sender, body)) = control.steer.clone().filter(|_| state == State::NotApplied)
            && let Some(sender) = self.team.member(sender).cloned()
        {
            let mail = Draft::new(&[control.member], message::Kind::Note, Content::plain(body));
            detail += &match message::send(&self.team, &sender, mail, &[]) {
                Ok(sending) => {
                    self.send(&sender, &sending).await?;
                    format!(", so it has gone as mail, {}", sending.message.handle())
                }
                Err(error) => format!(", and it cannot go as mail: {}", error.message),
            };
        }
        self.db.write(store::control::end(self.team.id, control.id, state, detail));
        // An answer that did not get into the turn stays queued, and so goes into the next.
        if let Some((_, reply)) = control.answers.filter(|_| state == State::Applied) {
            self.db.write(store::delivery::prove(self.team.id, vec![reply], Proof::Receipt));
        }
        Ok(())
    }
}
