//! Applies the turn rules to a Team, and keeps the clock by which runs are looked at when nothing happens.

use std::{convert::Infallible, sync::Arc, time::Duration};

use futures::FutureExt;
use harness_proto::{
    Result,
    ids::{MessageHandle, RunId, TeamId},
    text::some_of,
};
use tokio::time::sleep;
use tokio_util::task::JoinMap;
use tracing::{debug, warn};

use crate::{
    domain::{
        alert::{self, Alert},
        delivery::Reminder,
        event::EventKind,
        queue,
        roster::HARNESS,
        run::PauseReason,
        turn::{self, Decision, Move, Situation},
        why::{self, Reason},
        work::{Work, WorkRef, waiting},
    },
    service::{
        Service,
        call::{Dirty, TeamTx},
    },
    store::{self, live::Live, read_if},
};

/// How late a reminder or a stall alert can be. Each tick is one query, on an index that an idle Team is not in.
const TICK: Duration = Duration::from_secs(1);
/// Of the timers, or of one Node's stream. Each takes a connection from those that serve calls.
pub const TEAMS_AT_ONCE: usize = 4;
const WORKS_IN_A_STALL_ALERT: i64 = 20;

impl Service {
    /// Every replica runs this. It does not depend on the Team's Node, which may be why nothing is moving.
    pub(crate) async fn run_timers(self: Arc<Self>) -> Infallible {
        // A task for each, so that a Team whose lock is held keeps no other waiting.
        let mut under_way: JoinMap<TeamId, ()> = JoinMap::new();
        loop {
            sleep(TICK).await;
            while under_way.join_next().now_or_never().flatten().is_some() {}
            let due = async { store::team::due(&self.db.connect().await?).await }.await;
            let due = due.inspect_err(|error| debug!(%error, "cannot see which runs are due"));
            for team in due.unwrap_or_default() {
                if under_way.len() >= TEAMS_AT_ONCE {
                    under_way.join_next().await;
                }
                if !under_way.contains_key(&team) {
                    let service = self.clone();
                    under_way.spawn(team, async move {
                        if let Err(error) = service.supervise_team(team).await {
                            warn!(%team, %error, "cannot look at a run");
                        }
                    });
                }
            }
        }
    }

    pub(crate) async fn supervise_team(&self, team: TeamId) -> Result<()> {
        self.own_command(team, async |tx| {
            tx.count_expiries().await?;
            tx.receive_from_other_teams().await?;
            let decision = tx.supervise_now().await?;
            tx.db.write(store::team::set_due(team, decision.look_again_in));
            Ok(())
        })
        .await
    }
}

impl TeamTx {
    /// Carries out all of the rules' decision but the starting of turns, and returns it.
    pub(crate) async fn supervise(&mut self, situation: &Situation, may_start: bool) -> Result<Decision> {
        let (team, run) = (self.team.id, self.team.require_open(None)?);
        let mut decision = turn::decide(&self.team, situation, may_start);
        self.team.counters = decision.counters;
        for (member, history) in decision.histories.drain(..) {
            self.db.write(store::history::save(team, run, member, history));
        }
        self.move_on(situation, &decision).await?;
        for (kind, topic) in &decision.lapsed {
            self.resolve(&[*kind], Some(*topic));
        }
        for delivery in &decision.reminded {
            self.db.write(store::delivery::save_reminder(team, delivery));
            self.mark(Dirty::Node);
            if delivery.reminder == Reminder::Due {
                let detail =
                    format!("{} to {}", MessageHandle(delivery.seq.0), self.team.name_of(delivery.to));
                self.record(HARNESS, EventKind::MessageRepeated, None, detail);
            }
        }
        for member in &decision.interrupts {
            self.interrupt(Some(*member));
            self.mark(Dirty::Node);
        }
        if let Some(pause) = decision.pause {
            self.pause(HARNESS, run, pause.reason, pause.interrupt);
        }
        for mut alert in decision.alerts.drain(..) {
            match alert.kind {
                alert::Kind::Stall => alert.quote = self.what_each_work_awaits(situation).await?,
                alert::Kind::BudgetWarning => self.db.write(store::run::set_warned(run)),
                _ => {}
            }
            self.raise(&alert);
        }
        Ok(decision)
    }

    /// The part of a decision that gets Work, providers and helpers out of the way of the next turns.
    async fn move_on(&mut self, situation: &Situation, decision: &Decision) -> Result<()> {
        let team = self.team.id;
        for (helper, is_missing) in &decision.missing {
            let node = self
                .team
                .helper(Some(*helper))
                .map(|helper| helper.node_name.to_string())
                .unwrap_or_default();
            self.db.write(store::helper::set_missing(*helper, *is_missing));
            self.record(
                HARNESS,
                if *is_missing { EventKind::HelperOffline } else { EventKind::HelperOnline },
                None,
                node,
            );
        }
        for (id, how) in &decision.moves {
            let work = store::work::get(&self.db, team, *id).await?;
            match how {
                Move::SetAside => self
                    .move_by(|team, work| waiting::set_aside(team, work, "it has reached its limit"), work),
                Move::TakeBack { why, passed_on } => {
                    self.db.write_all(
                        work.owner().filter(|_| *passed_on).map(|owner| store::work::decline(*id, owner.id)),
                    );
                    self.move_by(|team, work| waiting::take_back(team, work, why), work)
                }
            };
        }
        for member in &decision.go_back {
            let Some(member) = self.team.member(*member) else { continue };
            store::session::of_member(&self.db, team, member)
                .await?
                .into_iter()
                .for_each(|it| self.go_back(it));
        }
        for (member, share) in &decision.shares {
            if situation.members.get(member).is_some_and(|state| state.turn.is_some()) {
                self.db.write(store::turn::set_share(team, *member, *share));
                self.mark(Dirty::Node);
            }
        }
        Ok(())
    }

    /// Applies the rules to what has been written so far, without waiting for the Node or the clock.
    pub(crate) async fn supervise_now(&mut self) -> Result<Decision> {
        let Some(situation) = self.live().await?.situation else { return Ok(Decision::default()) };
        self.supervise(&situation, false).await
    }

    /// With this transaction's own writes in it.
    pub(crate) async fn live(&mut self) -> Result<Live> {
        self.db.flush().await?;
        let mut live = store::live::load(&self.db, &self.team).await?;
        live.situation.iter_mut().filter(|_| self.has_events()).for_each(|it| it.quiet_for = Duration::ZERO);
        Ok(live)
    }

    /// For an alert that has no other event.
    pub(crate) fn raise(&mut self, alert: &Alert) {
        let to = some_of(alert.to.iter().map(|id| self.team.name_of(*id)), 5);
        let detail = format!("{} for {to}: {}", alert.kind, alert.text);
        self.record(HARNESS, EventKind::AlertRaised, alert.work, detail);
        self.alert(alert);
    }

    pub(crate) fn pause(&mut self, actor: &str, run: RunId, reason: PauseReason, interrupt: bool) {
        self.db.write(store::run::set_pause(run, Some(reason)));
        self.db.write_all(interrupt.then(|| store::turn::interrupt(self.team.id, None, None)));
        self.record(actor, EventKind::RunPaused, None, reason.word());
    }

    pub(crate) async fn explain(
        &self,
        situation: Option<&Situation>,
        works: &[Work],
    ) -> Result<Vec<Vec<Reason>>> {
        let needed: Vec<WorkRef> =
            works.iter().flat_map(Work::waits_for).map(|link| WorkRef::Id(link.id)).collect();
        let needed = store::work::summaries(&self.db, self.team.id, &needed).await?;
        let places = read_if(works.iter().any(queue::has_entry), self.places()).await?;
        Ok(works.iter().map(|work| why::explain(&self.team, situation, work, &needed, &places)).collect())
    }

    async fn what_each_work_awaits(&self, situation: &Situation) -> Result<Option<(String, String)>> {
        let works = store::work::unfinished(&self.db, self.team.id, WORKS_IN_A_STALL_ALERT).await?;
        let explained = works.items.iter().zip(self.explain(Some(situation), &works.items).await?);
        let of_works = explained
            .filter_map(|(work, reasons)| Some(format!("{}: {}", work.handle, reasons.first()?.awaits)));
        let of_run = why::of_run(&self.team, Some(situation)).map(|reason| reason.awaits);
        let rest =
            works.has_more.then(|| "There is more; `harness work why W` explains any Work.".to_owned());
        let lines: Vec<String> = of_run.into_iter().chain(of_works).chain(rest).collect();
        Ok(Some(("the board".to_owned(), lines.join("\n"))))
    }
}
