//! Teams and their rosters.

use harness_proto::{
    Code, Name, Result,
    ids::{Handle, MembershipId},
    limits,
    text::some_of,
    v1::{self, add_member_request::Member as Newcomer},
};

use crate::{
    convert::{parse, view},
    domain::{
        alert::{self, Alert},
        cross_team::Address,
        event::EventKind,
        message::{self, Content, Draft},
        node::Node,
        pool::Pool,
        roster::{self, Spec},
        team::{Actor, Driver, Member, Party, Permission, Team},
        work,
    },
    service::{
        call::{Call, Dirty, Person, TeamTx},
        landing::checker::require_in_person,
        nodes::queries::survey,
        requests::cross_team,
        teams::run::is_checked,
    },
    store::{self, Tx},
};

pub async fn create_team(call: Call, request: v1::CreateTeamRequest) -> Result<v1::CreateTeamResponse> {
    let (host, specs) = (request.host.map(parse::spec).transpose()?, parse::specs(request.members)?);
    let permission = parse::permission(request.permission)?.unwrap_or(Permission::WorkspaceWrite);
    let plain = request.objective.map(|objective| v1::CreateRunRequest {
        objective,
        budget: request.budget,
        ..Default::default()
    });
    let first_run = request.run.or(plain);
    if !(request.also_on.is_empty() && first_run.iter().all(|run| run.also_on.is_empty())) {
        require_in_person(&call)?;
    }
    let is_checked = first_run.as_ref().is_some_and(is_checked);
    // It goes when this is dropped, after the commit.
    let mut hint = None;

    let created = call.space_command(async |tx, creator| {
        let node = choose_node(&tx, &creator, &request.node).await?;
        node.admit_team(creator.id)?;
        let project =
            parse::non_empty(request.project).map(|text| node.project(&text).cloned()).transpose()?;
        let role = Name::parse("role", if host.is_some() { "owner" } else { "host" })?;
        let owner = roster::person(creator.id, creator.name, role, true);
        let host = host.map(|spec| roster::agent(spec, permission, &owner, &node, None)).transpose()?;
        let name = choose_name(&tx, &request.name, project.as_ref().map(|it| &it.name)).await?;
        let team =
            Team::new(name, &node, host.as_ref().unwrap_or(&owner).id, permission, call.service.bounds);

        let mut tx = TeamTx::new(tx, Team { project, fresh_sessions: request.fresh_sessions, ..team });
        tx.db.write(store::team::insert(&tx.team));
        tx.record(&owner.name, EventKind::TeamCreated, None, tx.team.name.to_string());
        for member in [owner.clone()].into_iter().chain(host) {
            tx.admit(&owner, member)?;
        }
        tx.admit_agents(&owner, specs, permission).await?;
        tx.add_helpers(&owner, &request.also_on).await?;
        let run = match first_run {
            Some(first) => Some(tx.create_run(&owner, first).await?),
            None => None,
        };
        let team = Some(view::team(&tx.team));
        hint = Some(call.service.wakeups.on_drop(node.id, tx.team.id, true));
        Ok((tx.into_tx(), v1::CreateTeamResponse { team, run }))
    });
    let mut created = created.await?;
    drop(hint);
    if let Some(run) = &mut created.run {
        survey(&call.service, run, is_checked).await;
    }
    Ok(created)
}

pub async fn list_teams(call: Call, request: v1::ListTeamsRequest) -> Result<v1::ListTeamsResponse> {
    let (tx, caller) = call.connect_as_person().await?;
    let page = store::team::list(&tx, caller.sees_only(), request.archived, &request.after).await?;
    Ok(v1::ListTeamsResponse { teams: page.items.iter().map(view::team).collect(), has_more: page.has_more })
}

pub async fn get_team(call: Call, _: v1::GetTeamRequest) -> Result<v1::GetTeamResponse> {
    let (tx, _) = call.query().await?;
    Ok(v1::GetTeamResponse { team: Some(tx.show_team().await?) })
}

pub async fn add_member(call: Call, request: v1::AddMemberRequest) -> Result<v1::AddMemberResponse> {
    let team = change_team(&call, async |tx, actor| {
        tx.team.require_host(actor, "add a member")?;
        match request.member.ok_or_else(|| parse::missing("member"))? {
            Newcomer::Spec(spec) => {
                let ceiling = parse::permission(request.permission)?.unwrap_or(tx.team.permission);
                let driver = parse::driver(request.driver)?.unwrap_or(Driver::HostDriven);
                tx.admit_agents(actor, vec![Spec { driver, ..parse::spec(spec)? }], ceiling).await
            }
            Newcomer::Person(name) => {
                let role =
                    Name::parse("role", if request.role.is_empty() { "member" } else { &request.role })?;
                let person = unrevoked(&tx.db, &name).await?;
                tx.admit(actor, roster::person(person.id, person.name, role, false))
            }
        }
    });
    Ok(v1::AddMemberResponse { team: team.await? })
}

pub async fn remove_member(call: Call, request: v1::RemoveMemberRequest) -> Result<v1::RemoveMemberResponse> {
    let team = change_team(&call, async |tx, actor| {
        let member = tx.team.named(&request.member)?.clone();
        tx.remove(actor, &member).await.map(drop)
    });
    Ok(v1::RemoveMemberResponse { team: team.await? })
}

pub async fn add_owner(call: Call, request: v1::AddOwnerRequest) -> Result<v1::AddOwnerResponse> {
    let team = change_team(&call, async |tx, actor| {
        tx.team.require_owner(actor, "add an owner")?;
        let person = unrevoked(&tx.db, &request.person).await?;
        match tx.team.members.iter_mut().find(|member| member.person() == Some(person.id)) {
            Some(member) if member.is_owner() => return Ok(()),
            Some(member) => {
                member.party = Party::Person { id: person.id, is_owner: true };
                tx.db.write(store::team::make_owner(tx.team.id, member.id));
            }
            None => tx.admit(
                actor,
                roster::person(person.id, person.name.clone(), Name::parse("role", "owner")?, true),
            )?,
        }
        let owner = tx.team.named(&person.name)?.id;
        tx.db.write(store::delivery::share_alerts(tx.team.id, actor.id, owner));
        tx.record(&actor.name, EventKind::OwnerAdded, None, &*person.name);
        Ok(())
    });
    Ok(v1::AddOwnerResponse { team: team.await? })
}

pub async fn set_host(call: Call, request: v1::SetHostRequest) -> Result<v1::SetHostResponse> {
    let team = change_team(&call, async |tx, actor| tx.set_host(actor, &request.member).await);
    Ok(v1::SetHostResponse { team: team.await? })
}

pub async fn instruct_team(call: Call, request: v1::InstructTeamRequest) -> Result<v1::InstructTeamResponse> {
    let text = limits::sized(
        "the instructions",
        request.instructions.trim().to_owned(),
        limits::INSTRUCTIONS_BYTES,
    )?;
    let team = change_team(&call, async |tx, actor| {
        tx.team.require_host(actor, "give standing instructions")?;
        if std::mem::replace(&mut tx.team.instructions, text.clone()) == text {
            return Ok(());
        }
        tx.db.write(store::team::set_instructions(&tx.team));
        tx.record(&actor.name, EventKind::TeamInstructed, None, &*text);
        // Managed members have them in every prompt, and later ones in their briefing.
        let is_told = |member: &&Member| {
            member.is_ticketed() && member.takes_mail() && !member.is_invited() && member.id != actor.id
        };
        let to: Vec<MembershipId> = tx.team.members.iter().filter(is_told).map(|member| member.id).collect();
        if to.is_empty() {
            return Ok(());
        }
        let body = format!(
            "The Team's standing instructions are now:\n{}",
            if text.is_empty() { "(none)" } else { &text }
        );
        let note = Draft::new(&to, message::Kind::Broadcast, Content::plain(body));
        tx.send(actor, &message::send(&tx.team, actor, note, &[])?).await
    });
    Ok(v1::InstructTeamResponse { team: team.await? })
}

pub async fn archive_team(call: Call, _: v1::ArchiveTeamRequest) -> Result<v1::ArchiveTeamResponse> {
    let team = change_team(&call, async |tx, actor| tx.archive(actor).await);
    Ok(v1::ArchiveTeamResponse { team: team.await? })
}

pub(super) async fn change_team(
    call: &Call,
    decide: impl AsyncFnOnce(&mut TeamTx, &Member) -> Result<()>,
) -> Result<Option<v1::Team>> {
    let changed = call.command(async |tx, actor: &Member| {
        decide(tx, actor).await?;
        Ok(view::team(&tx.team))
    });
    changed.await.map(Some)
}

impl TeamTx {
    pub(crate) async fn set_host(&mut self, actor: &Member, successor: &str) -> Result<()> {
        let (team, old) = (self.team.id, self.team.host);
        roster::set_host(&mut self.team, actor, successor)?;
        let new = self.team.host;
        if new == old {
            return Ok(());
        }
        self.record(&actor.name, EventKind::HostChanged, None, self.team.host_name().to_owned());
        self.db.write(store::session::unbrief(team, vec![old, new]));
        self.resolve(&[&alert::Kind::OF_WORK[..], &[alert::Kind::Objective]].concat(), None);
        self.db.write(store::delivery::hand_over(team, old, new));
        let waiting = store::work::awaiting_host(&self.db, team).await?;
        let objective = alert::objective(&self.team).filter(|_| self.team.run_is_open);
        let alerts: Vec<Alert> =
            waiting.iter().flat_map(|work| alert::of_work(&self.team, work)).chain(objective).collect();
        alerts.iter().for_each(|alert| self.alert(alert));
        Ok(())
    }

    pub(crate) async fn archive(&mut self, actor: &Member) -> Result<()> {
        roster::archive(&mut self.team, actor)?;
        self.interrupt(None);
        self.db.write(store::delivery::fail_mail(self.team.id));
        self.db.write(store::helper::end(self.team.id, None));
        self.record(&actor.name, EventKind::TeamArchived, None, "");
        self.mark(Dirty::Node);
        self.abandon_requests(actor).await
    }

    /// The Team, with whom it allows delegation with.
    pub(crate) async fn show_team(&self) -> Result<v1::Team> {
        let allowed = store::team::allowed(&self.db, self.team.id).await?.into_iter().map(|(_, name)| name);
        let checkers = store::queue::checkers(&self.db, self.team.id)
            .await?
            .into_iter()
            .map(|(_, name)| name.to_string());
        Ok(v1::Team {
            delegation_allowed_with: allowed.collect(),
            checkers: checkers.collect(),
            ..view::team(&self.team)
        })
    }

    pub(crate) fn admit(&mut self, actor: &Member, member: Member) -> Result<()> {
        let member = roster::admit(&mut self.team, member)?;
        self.db.write_all(store::team::insert_member(&self.team, &member));
        self.db.write_all(store::run::join(&self.team, &member));
        self.record(&actor.name, EventKind::MemberAdded, None, &*member.name);
        Ok(())
    }

    /// Returns the Work that went back to the board.
    pub(crate) async fn remove(&mut self, actor: &Member, member: &Member) -> Result<Vec<Handle>> {
        roster::check_removal(&self.team, actor, member)?;
        self.take_off_roster(actor.into(), member).await
    }

    pub(super) async fn take_off_roster(&mut self, actor: Actor<'_>, member: &Member) -> Result<Vec<Handle>> {
        let team = self.team.id;
        for waiting in store::work::awaiting_host(&self.db, team).await? {
            if let Some(change) = work::judging::on_judge_leaving(member, &waiting)? {
                self.carry_out(Actor::Harness, &waiting, change).await?;
            }
        }
        let mut released: Vec<Handle> = Vec::new();
        for owned in store::work::owned_by(&self.db, team, member.id, None).await? {
            if let Some(change) = work::orphan(&self.team, actor, member, &owned)? {
                self.save(actor, Some(&owned), &change);
                released.push(owned.handle);
            }
        }
        self.db.write_all(member.is_ticketed().then(|| store::ticket::revoke(team, member.id, None)));
        if member.is_agent() {
            let gone = Address::member(&self.team, member);
            cross_team::abandon_requests(&mut self.db, &gone, &format!("{gone} has left its Team")).await?;
        }
        self.db.write_all(store::delivery::abandon(team, member.id));
        self.resolve(&alert::Kind::OF_MEMBERS, Some(member.id.0));
        self.interrupt(Some(member.id));
        self.db.write(store::turn::interrupt_unanswerable(team));
        if let Some(run) = self.team.open_run() {
            self.db.write(store::run::set_member_status(team, run, member.id, "retired"));
        }
        self.db.write(store::team::remove_member(team, member));
        self.team.members.retain(|other| other.id != member.id);
        self.record(actor.name(), EventKind::MemberRemoved, None, &*member.name);
        Ok(released)
    }

    pub(super) async fn admit_agents(
        &mut self,
        actor: &Member,
        specs: Vec<Spec>,
        ceiling: Permission,
    ) -> Result<()> {
        roster::check_ceiling(&self.team, actor, ceiling)?;
        let node = self.node().await?;
        for spec in specs {
            match spec.pool_size {
                Some(size) => self.add_pool(actor, Pool { spec, ceiling }, size).await?,
                None => self.admit(actor, roster::agent(spec, ceiling, actor, &node, None)?)?,
            }
        }
        Ok(())
    }

    pub(super) async fn add_helpers(&mut self, owner: &Member, nodes: &[String]) -> Result<()> {
        for node in nodes {
            self.add_helper(owner, node).await?;
        }
        Ok(())
    }
}

async fn choose_node(tx: &Tx, creator: &Person, named: &str) -> Result<Node> {
    if !named.is_empty() {
        return store::node::find(tx, named).await;
    }
    let mut nodes = store::node::list(tx, Some(creator.id), "").await?.items;
    nodes.retain(|node| !node.revoked);
    if nodes.len() > 1 {
        let names = some_of(nodes.iter().map(|node| &node.name), 20);
        return Err(Code::InvalidArgument
            .because(format!("you operate several Nodes: {names}"), "Say which with --node."));
    }
    nodes.pop().ok_or_else(|| {
        Code::NotFound.because(
            "you operate no Node, and a Team needs one to run on",
            "Add a machine with `harness node invite` and `harness node join`.",
        )
    })
}

/// The name that was asked for, or else a free one like another.
pub(crate) async fn choose_name(tx: &Tx, asked: &str, like: Option<&Name>) -> Result<Name> {
    let wanted = match asked {
        "" => Name::derive(like.map_or("", |name| name), "team"),
        asked => Name::parse("Team name", asked)?,
    };
    if !asked.is_empty() {
        store::team::release_name(tx, &wanted).await?;
    }
    let taken = store::team::names_starting(tx, &wanted).await?;
    let free = wanted.first_free(|name| taken.contains(&name.key()));
    if free != wanted && !asked.is_empty() {
        return Err(Code::AlreadyExists.because(
            format!("there is already a Team named {wanted}"),
            format!("Choose another name, such as {free}."),
        ));
    }
    Ok(free)
}

pub(crate) async fn unrevoked(tx: &Tx, name: &str) -> Result<store::person::Person> {
    let person = store::person::find(tx, name).await?;
    if person.revoked {
        return Err(Code::InvalidArgument.because(
            format!("{} has been revoked", person.name),
            "An administrator can invite them again.",
        ));
    }
    Ok(person)
}
