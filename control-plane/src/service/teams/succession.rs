//! Making a Team's successor, and taking in what its Node has been able to fetch.

use std::collections::HashMap;

use harness_proto::{
    Code, Name, Result,
    ids::{Handle, MembershipId, TeamId, WorkId},
    limits,
    text::some_of,
    v1,
};

use super::team::choose_name;
use crate::{
    convert::{parse, view},
    domain::{
        budget::Budget,
        cross_team::{Address, CrossTeamMessage},
        event::EventKind,
        integration::Integration,
        message::Message,
        node::{Landing, Node},
        request::{Kind, Request, Status as RequestStatus},
        roster::HARNESS,
        run::{self, PauseReason, Status},
        succession::{self, Succession},
        team::{Member, Team},
        work::{
            self, Change, Work, draft,
            edit::{self, DependencyEdit},
        },
    },
    identity::Caller,
    service::{
        call::{Call, Dirty, TeamTx},
        nodes::queries::bundle_from,
        requests::cross_team,
    },
    store,
};

pub async fn succeed_team(call: Call, asked: v1::SucceedTeamRequest) -> Result<v1::SucceedTeamResponse> {
    // A Team has one successor, so a repeat finds that and needs no receipt.
    let call = call.unkeyed();
    let (tx, reader) = call.query().await?;
    reader.iter().try_for_each(|reader| tx.team.require_owner(reader, "have it succeeded"))?;
    let (predecessor, known) =
        (tx.team.name.to_string(), store::succession::successor(&tx.db, tx.team.id).await?);
    drop(tx);

    let successor: TeamId = match known {
        Some(team) => {
            call.in_team(team).command(async |tx, actor: &Member| tx.revisit(actor, &asked).await).await?;
            team
        }
        None => {
            call.command(async |tx, actor: &Member| tx.hand_over(actor, &asked).await).await?.id.parse()?
        }
    };
    // Only the old Team's Node has been told so far.
    let told = call.service.own_command(successor, async |tx| {
        tx.mark(Dirty::Node);
        Ok(())
    });
    told.await?;

    let (call, deadline) = (call.in_team(successor), parse::deadline(limits::WAIT_MS));
    let shown = call.watch(deadline, async |tx| tx.show_succession().await.map(|it| (!it.busy, it))).await?;
    Ok(v1::SucceedTeamResponse { predecessor, ..shown })
}

pub async fn read_inherited_bundle(
    call: Call,
    asked: v1::ReadInheritedBundleRequest,
) -> Result<v1::ReadInheritedBundleResponse> {
    let (wanted, mut source) = (asked.wanted.unwrap_or_default(), None);
    let call = call.by_daemon(&asked.team_id)?;
    call.command(async |tx, _: &Caller| {
        let found = store::succession::get(&tx.db, tx.team.id).await?;
        source = found.filter(|(_, it)| it.is_fetching(&wanted.commit));
        Ok(())
    })
    .await?;
    let (predecessor, _) = source.ok_or_else(|| {
        Code::NotAuthorized.because("that Team is not inheriting that revision", "Ask for one in its job.")
    })?;
    Ok(v1::ReadInheritedBundleResponse { part: Some(bundle_from(&call.service, predecessor, wanted).await?) })
}

/// For each member. The rest stays readable in the old Team.
const MOST_MAIL: usize = 500;

/// What the old Team passes on besides its roster.
struct Handover {
    works: Vec<Work>,
    /// Its last run's objective, what is left of its budget, and whether it was running.
    run: Option<(String, Budget, bool)>,
    delegations: Vec<Request>,
    /// What is unread, with its recipient's name.
    mail: Vec<(Name, Message)>,
    integration: Integration,
}

impl TeamTx {
    /// Without its predecessor's name.
    async fn show_succession(&self) -> Result<v1::SucceedTeamResponse> {
        let (_, record) = store::succession::get(&self.db, self.team.id).await?.unzip();
        let Succession { copied, pending, landed, outcome, .. } = record.unwrap_or_default();
        let missing = landed.into_iter().filter(|_| !pending).map(|it| v1::MissingCommit {
            work: it.handle.to_string(),
            title: it.title,
            commit: it.commit,
            reopened_as: it.reopened_as.map(|handle| handle.to_string()),
        });
        let unfetched = format!("Node {} has yet to fetch the branches.", self.team.node_name);
        Ok(v1::SucceedTeamResponse {
            team: Some(view::team(&self.team)),
            predecessor: String::new(),
            copied,
            paused: self.open_run_status().await? == Some(Status::Paused),
            busy: pending && self.node().await?.online,
            branches: if pending { unfetched } else { outcome },
            missing: missing.collect(),
        })
    }

    async fn hand_over(&mut self, actor: &Member, asked: &v1::SucceedTeamRequest) -> Result<v1::Team> {
        self.team.require_owner(actor, "have it succeeded")?;
        let (old, node) = (self.team.clone(), store::node::find(&self.db, &asked.node).await?);
        actor.person().into_iter().try_for_each(|person| node.admit_team(person))?;
        let roster = succession::roster(&old, actor, &node)?;
        let namesakes: HashMap<MembershipId, MembershipId> =
            roster.iter().map(|(old, new)| (old.id, new.id)).collect();
        let team = self.successor(&node, asked, namesakes[&old.host]).await?;
        let (handover, mut succession) =
            (self.handover().await?, Succession { reopen: asked.reopen, ..Succession::default() });
        if old.landing() == Some(Landing::Branch) && team.landing() == Some(Landing::Branch) {
            succession.head = self.integration_head().await?;
            succession.landed = store::succession::landed(&self.db, old.id).await?;
        }

        let made = self.in_new_team(team, async |tx| {
            let detail = format!("{}, to succeed {}", tx.team.name, old.name);
            tx.record(&actor.name, EventKind::TeamCreated, None, detail);
            roster.into_iter().try_for_each(|(_, member)| tx.admit(actor, member))?;
            let actor = tx.team.named(&actor.name)?.clone();
            tx.inherit(&old, &actor, handover, succession).await?;
            Ok(view::team(&tx.team))
        });
        let made = made.await?;

        self.record(&actor.name, EventKind::TeamSucceeded, None, &*made.name);
        if self.team.run_is_open {
            let run = run::cancel(&mut self.team, actor, None)?;
            self.end_by_cancelling(actor, run, format!("Team {} succeeds this one", made.name));
        }
        self.archive(actor).await.map(|()| made)
    }

    async fn successor(
        &self,
        node: &Node,
        asked: &v1::SucceedTeamRequest,
        host: MembershipId,
    ) -> Result<Team> {
        let old = &self.team;
        if node.id == old.node {
            return Err(Code::InvalidArgument.because(
                format!("Team {} is on Node {} already", old.name, node.name),
                "Name another with --node.",
            ));
        }
        let project = parse::non_empty(asked.project.clone())
            .or(old.project.as_ref().map(|project| project.name.to_string()));
        let is_numbered = store::succession::get(&self.db, old.id).await?.is_some();
        let stem = old.name.rsplit_once('-').filter(|(_, end)| is_numbered && end.parse::<u32>().is_ok());
        let stem = stem.map_or_else(|| old.name.clone(), |(stem, _)| Name::derive(stem, "team"));
        let name = choose_name(&self.db, &asked.name, Some(&stem)).await?;
        let team = Team {
            project: project.map(|project| node.project(&project).cloned()).transpose()?,
            fresh_sessions: old.fresh_sessions,
            run_checks: old.run_checks.clone(),
            instructions: old.instructions.clone(),
            ..Team::new(name, node, host, old.permission, old.bounds)
        };
        if old.landing().is_some() && team.landing().is_none() {
            return Err(Code::InvalidArgument.because(
                "that project is not a git repository, and the old one is",
                "Name a clone with --project.",
            ));
        }
        Ok(team)
    }

    async fn handover(&self) -> Result<Handover> {
        let (tx, team) = (&self.db, self.team.id);
        let (works, mut delegations) =
            futures::try_join!(store::work::all_unfinished(tx, team), store::request::lock_open(tx, team.0))?;
        delegations.retain(|request| request.kind() == Kind::Delegation);
        let run = match self.team.latest_run.filter(|_| self.team.run_is_open || !works.is_empty()) {
            Some(id) => {
                let (run, used) = self.run_and_usage(id).await?;
                Some((run.objective, run.budget.left(used), run.status == Status::Running))
            }
            None => None,
        };
        let mut mail: Vec<(Name, Message)> = Vec::new();
        for member in &self.team.members {
            let mut inbox = store::delivery::inbox(tx, team, member.id, None, MOST_MAIL).await?;
            inbox.retain(|content| content.delivery.is_unread());
            store::message::enclose(tx, team, &mut inbox).await?;
            let messages = inbox.into_iter().filter_map(|content| content.message);
            mail.extend(messages.map(|message| (member.name.clone(), message)));
        }
        let integration = self.integration().await?.unwrap_or_default().inherited();
        Ok(Handover { works, run, delegations, mail, integration })
    }

    /// This is the successor's transaction.
    async fn inherit(
        &mut self,
        old: &Team,
        actor: &Member,
        handover: Handover,
        mut succession: Succession,
    ) -> Result<()> {
        let mut copies: Vec<Change> = Vec::new();
        if let Some((objective, budget, was_running)) = handover.run {
            let run = self.open_run(actor, objective, budget, old.run_checks.clone()).await?;
            copies = draft::copy(&mut self.team, actor, &handover.works)?;
            // What was under way is offered first.
            let mut in_order: Vec<(&Work, &Change)> = handover.works.iter().zip(&copies).collect();
            in_order.sort_by_key(|(source, _)| source.status() == work::Status::Open);
            in_order.into_iter().for_each(|(_, change)| self.save(actor.into(), None, change));
            self.rank().await?;
            if !was_running {
                self.pause(&actor.name, run, PauseReason::Requested, false);
            }
        }
        for (source, copy) in handover.works.iter().zip(&copies).filter(|(source, _)| source.version.0 > 1) {
            let submitted =
                source.submission.candidate.clone().filter(|_| source.status() == work::Status::Review);
            let branch = old.branch(source.id, source.handle).map(|branch| format!("refs/heads/{branch}"));
            succession
                .branches
                .extend(submitted.or(branch).zip(self.team.branch(copy.work.id, copy.work.handle)));
        }
        succession.copied = copies.len() as i64;
        succession.pending = succession.head.is_some() || !succession.branches.is_empty();
        if succession.pending {
            let sync = Some(self.team.seq);
            self.save_integration(Integration { sync, opening: true, ..handover.integration });
        }
        self.db.write(store::succession::save(self.team.id, old.id, succession));
        self.db.write(store::succession::inherit_allowed(self.team.id, old.id));

        for (name, message) in handover.mail {
            let Ok(namesake) = self.team.named(&name).cloned() else { continue };
            if let Some(forwarded) =
                CrossTeamMessage::forwarded(message, old, Address::member(&self.team, &namesake))
            {
                self.receive(forwarded, &namesake, None);
            }
        }

        let copy_of = |(id, _): (WorkId, Handle)| {
            copies.iter().find(|it| it.work.original == Some(id)).map(|it| (it.work.id, it.work.handle))
        };
        let host = Address::member(&self.team, self.team.named(&self.team.host.to_string())?);
        for mut request in handover.delegations {
            let is_ours = request.from.team() == Some(old.id);
            if is_ours {
                (request.from, request.work) = (host.clone(), request.work.and_then(copy_of));
                request.delegation.lineage.push(self.team.id);
            } else {
                (request.to, request.delegation.target) =
                    (host.clone(), request.delegation.target.and_then(copy_of));
            }
            let again =
                (!is_ours && request.status == RequestStatus::Requested).then(|| request.announcement());
            cross_team::save(&mut self.db, (request, Vec::from_iter(again)));
        }
        Ok(())
    }

    /// For a Team that has its successor already, and this is that.
    async fn revisit(&mut self, actor: &Member, asked: &v1::SucceedTeamRequest) -> Result<()> {
        self.team.require_owner(actor, "reopen Work")?;
        if !asked.node.is_empty() && store::node::find(&self.db, &asked.node).await?.id != self.team.node {
            let Team { name, node_name, .. } = &self.team;
            return Err(Code::AlreadyExists.because(
                format!("that Team has been succeeded already, by {name} on Node {node_name}"),
                "Have that one succeeded instead.",
            ));
        }
        let record = store::succession::get(&self.db, self.team.id).await?;
        let Some((old, mut succession)) = record.filter(|_| asked.reopen) else { return Ok(()) };
        succession.reopen = true;
        self.reopen_lost(actor, old, &mut succession).await?;
        self.db.write(store::succession::save(self.team.id, old, succession));
        Ok(())
    }

    /// Copies the done Work whose commits are missing, and has the Work that depended on it do so again.
    async fn reopen_lost(&mut self, actor: &Member, old: TeamId, succession: &mut Succession) -> Result<()> {
        let (team, lost) = (self.team.id, succession.lost());
        if lost.is_empty() {
            return Ok(());
        }
        let (sources, dependents) = futures::try_join!(
            store::work::get_all(&self.db, old, lost.clone()),
            store::succession::dependents(&self.db, team, old, lost)
        )?;
        for change in draft::copy(&mut self.team, actor, &sources)? {
            self.save(actor.into(), None, &change);
            let source = change.work.original;
            for landed in succession.landed.iter_mut().filter(|it| Some(it.work) == source) {
                landed.reopened_as = Some(change.work.handle);
            }
            for (dependent, _) in dependents.iter().filter(|(_, needed)| Some(*needed) == source) {
                self.db.flush().await?;
                let before = store::work::get(&self.db, team, *dependent).await?;
                let wanted = DependencyEdit { add: vec![change.work.summary()], ..Default::default() };
                edit::depend(&self.team, actor, &before, None, wanted)?
                    .inspect(|edited| self.save(actor.into(), Some(&before), edited));
            }
        }
        Ok(())
    }

    /// The new Node has done what it could. Work that needs a commit which is missing does not start without it.
    pub(crate) async fn end_inheritance(
        &mut self,
        integration: Integration,
        found: v1::Inheritance,
    ) -> Result<()> {
        let record = store::succession::get(&self.db, self.team.id).await?;
        let Some((old, mut succession)) = record.filter(|(_, it)| it.pending) else { return Ok(()) };
        (succession.pending, succession.outcome) =
            (false, parse::storable(&found.detail, limits::ENTRY_BYTES));
        succession.landed.retain(|it| found.missing.contains(&it.commit));
        self.record(HARNESS, EventKind::SyncEnded, None, &*succession.outcome);
        // The sync that opens a run comes next, and starts from what has been fetched.
        let head = succession.head.clone().filter(|_| found.head.is_some());
        let opening = self.team.landing() == Some(Landing::Branch);
        let sync = integration.sync.filter(|_| opening);
        self.save_integration(Integration { head, opening, sync, ..integration });

        let owner = self.team.owners().next().cloned().filter(|_| succession.reopen && self.team.run_is_open);
        if let Some(owner) = owner {
            self.reopen_lost(&owner, old, &mut succession).await?;
        } else if let Some(run) = self.team.open_run()
            && !store::succession::dependents(&self.db, self.team.id, old, succession.lost())
                .await?
                .is_empty()
        {
            self.pause(HARNESS, run, PauseReason::Requested, false);
            let lost = some_of(succession.landed.iter().map(|it| it.handle), 10);
            self.raise(&run::pause_alert(
                &self.team,
                &format!("its Work needs the old Team's {lost}, whose commits are missing. Bring those in, or repeat `harness team succeed` with --reopen"),
            ));
        }
        self.db.write(store::succession::save(self.team.id, old, succession));
        Ok(())
    }
}
