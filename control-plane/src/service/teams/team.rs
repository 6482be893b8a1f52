//! Teams and their rosters.

use harness_proto::{
    Code, Name, Result,
    ids::{Handle, Seq, TeamId},
    text::some_of,
    v1::{self, add_member_request::Member as Newcomer},
};

use crate::{
    convert::{parse, view},
    domain::{
        alert,
        cross_team::Correspondent,
        event::EventKind,
        loop_counters::Pace,
        node::Node,
        roster::{self, Spec},
        team::{Actor, Driver, Member, Party, Permission, Team},
        work,
    },
    identity::Credential,
    service::{
        Service,
        call::{
            entry::{self, About, Call, Person, nothing},
            idempotency::Attempt,
            team_tx::Unit,
        },
        requests::cross_team,
    },
    store::{self, Tx},
};

impl Service {
    pub async fn create_team(
        &self,
        credential: Credential,
        request: v1::CreateTeamRequest,
    ) -> Result<v1::CreateTeamResponse> {
        let attempt = Attempt::new(&request.idempotency_key, &request)?;
        let (host, specs) = (request.host.map(parse::spec).transpose()?, parse::specs(request.members)?);
        let permission = parse::permission(request.permission)?.unwrap_or(Permission::WorkspaceWrite);
        let objective = request.objective.map(parse::objective).transpose()?;
        let budget = parse::budget(request.budget)?;
        // It goes when this is dropped, after the commit.
        let mut hint = None;

        let created = self.space_command(credential, attempt, async |tx, creator| {
            let node = choose_node(&tx, &creator, &request.node).await?;
            node.admit_team(creator.id)?;
            let project =
                parse::non_empty(request.project).map(|text| node.project(&text).cloned()).transpose()?;
            let role = Name::parse("role", if host.is_some() { "owner" } else { "host" })?;
            let owner = roster::person(creator.id, creator.name, role, true);
            let host = host.map(|spec| roster::agent(spec, permission, &owner, &node)).transpose()?;
            let team = Team {
                id: TeamId::generate(),
                name: choose_name(&tx, &request.name, project.as_ref().map(|it| &it.name)).await?,
                node: node.id,
                node_name: node.name.clone(),
                project,
                permission,
                fresh_sessions: request.fresh_sessions,
                host: host.as_ref().unwrap_or(&owner).id,
                seq: Seq(0),
                last_handle: Handle(0),
                latest_run: None,
                run_is_open: false,
                run_checks: Vec::new(),
                archived: false,
                pace: Pace::default(),
                bounds: self.bounds,
                members: Vec::new(),
            };

            let mut unit = Unit::new(tx, team);
            unit.tx.write(store::team::insert(&unit.team));
            unit.record(&owner.name, EventKind::TeamCreated, None, unit.team.name.to_string());
            for member in [owner.clone()].into_iter().chain(host) {
                unit.admit(&owner, member)?;
            }
            unit.admit_agents(&owner, specs, permission, &node)?;
            let run = match objective {
                Some(objective) => {
                    let id = unit.open_run(&owner, objective, budget, Vec::new()).await?;
                    Some(unit.show_run(id).await?)
                }
                None => None,
            };
            let team = Some(view::team(&unit.team));
            hint = Some(self.hints.on_drop(node.id, unit.team.id, true));
            Ok((unit.into_tx(), v1::CreateTeamResponse { team, run }))
        });
        let mut created = created.await?;
        drop(hint);
        if let Some(run) = &mut created.run {
            self.survey(run, false).await;
        }
        Ok(created)
    }

    pub async fn list_teams(
        &self,
        credential: Credential,
        request: v1::ListTeamsRequest,
    ) -> Result<v1::ListTeamsResponse> {
        let tx = self.db.connect().await?;
        let caller = entry::person(&tx, credential).await?;
        let page = store::team::list(&tx, caller.sees_only(), request.archived, &request.after).await?;
        Ok(v1::ListTeamsResponse {
            teams: page.items.iter().map(view::team).collect(),
            has_more: page.has_more,
        })
    }

    pub async fn get_team(
        &self,
        credential: Credential,
        request: v1::GetTeamRequest,
    ) -> Result<v1::GetTeamResponse> {
        let (unit, _) = self.query(Call::new(credential, request.scope, About::Team)).await?;
        Ok(v1::GetTeamResponse { team: Some(unit.show_team().await?) })
    }

    pub async fn add_member(
        &self,
        credential: Credential,
        mut request: v1::AddMemberRequest,
    ) -> Result<v1::AddMemberResponse> {
        let call = Call::new(credential, request.scope.take(), About::Team)
            .once(&request.idempotency_key, &request)?;
        let team = self.change_team(call, async |unit, actor| {
            unit.team.require_host(actor, "add a member")?;
            match request.member.ok_or_else(|| parse::missing("member"))? {
                Newcomer::Spec(spec) => {
                    let ceiling = parse::permission(request.permission)?.unwrap_or(unit.team.permission);
                    let node = store::node::get(&unit.tx, unit.team.node).await?;
                    unit.admit_agents(
                        actor,
                        vec![Spec {
                            driver: parse::driver(request.driver)?.unwrap_or(Driver::HostDriven),
                            ..parse::spec(spec)?
                        }],
                        ceiling,
                        &node,
                    )
                }
                Newcomer::Person(name) => {
                    let role =
                        Name::parse("role", if request.role.is_empty() { "member" } else { &request.role })?;
                    let person = unrevoked(&unit.tx, &name).await?;
                    unit.admit(actor, roster::person(person.id, person.name, role, false))
                }
            }
        });
        Ok(v1::AddMemberResponse { team: team.await? })
    }

    pub async fn remove_member(
        &self,
        credential: Credential,
        mut request: v1::RemoveMemberRequest,
    ) -> Result<v1::RemoveMemberResponse> {
        let call = Call::new(credential, request.scope.take(), About::Team)
            .once(&request.idempotency_key, &request)?;
        let team = self.change_team(call, async |unit, actor| {
            let member = unit.team.named(&request.member)?.clone();
            unit.remove(actor, &member).await.map(drop)
        });
        Ok(v1::RemoveMemberResponse { team: team.await? })
    }

    pub async fn add_owner(
        &self,
        credential: Credential,
        mut request: v1::AddOwnerRequest,
    ) -> Result<v1::AddOwnerResponse> {
        let call = Call::new(credential, request.scope.take(), About::Team)
            .once(&request.idempotency_key, &request)?;
        let team = self.change_team(call, async |unit, actor| {
            unit.team.require_owner(actor, "add an owner")?;
            let person = unrevoked(&unit.tx, &request.person).await?;
            match unit.team.members.iter_mut().find(|member| member.person() == Some(person.id)) {
                Some(member) if member.is_owner() => return Ok(()),
                Some(member) => {
                    member.party = Party::Person { id: person.id, is_owner: true };
                    unit.tx.write(store::team::make_owner(unit.team.id, member.id));
                }
                None => unit.admit(
                    actor,
                    roster::person(person.id, person.name.clone(), Name::parse("role", "owner")?, true),
                )?,
            }
            let owner = unit.team.named(&person.name)?.id;
            unit.tx.write(store::delivery::share_alerts(unit.team.id, actor.id, owner));
            unit.record(&actor.name, EventKind::OwnerAdded, None, &*person.name);
            Ok(())
        });
        Ok(v1::AddOwnerResponse { team: team.await? })
    }

    pub async fn set_host(
        &self,
        credential: Credential,
        mut request: v1::SetHostRequest,
    ) -> Result<v1::SetHostResponse> {
        let call = Call::new(credential, request.scope.take(), About::Team)
            .once(&request.idempotency_key, &request)?;
        let team = self.change_team(call, async |unit, actor| {
            let (team, old) = (unit.team.id, unit.team.host);
            roster::set_host(&mut unit.team, actor, &request.member)?;
            let new = unit.team.host;
            if new == old {
                return Ok(());
            }
            unit.record(&actor.name, EventKind::HostChanged, None, unit.team.host_name().to_owned());
            unit.tx.write(store::session::unbrief(team, vec![old, new]));
            unit.tx.write(store::delivery::resolve(
                team,
                &[&alert::Kind::OF_WORK[..], &[alert::Kind::Objective]].concat(),
                None,
            ));
            unit.tx.write(store::delivery::hand_over(team, old, new));
            let waiting = store::work::awaiting_host(&unit.tx, team).await?;
            let objective = alert::objective(&unit.team).filter(|_| unit.team.run_is_open);
            let alerts: Vec<_> =
                waiting.iter().flat_map(|work| alert::of_work(&unit.team, work)).chain(objective).collect();
            alerts.iter().for_each(|alert| unit.alert(alert));
            Ok(())
        });
        Ok(v1::SetHostResponse { team: team.await? })
    }

    pub async fn archive_team(
        &self,
        credential: Credential,
        mut request: v1::ArchiveTeamRequest,
    ) -> Result<v1::ArchiveTeamResponse> {
        let call = Call::new(credential, request.scope.take(), About::Team)
            .once(&request.idempotency_key, &request)?;
        let team = self.change_team(call, async |unit, actor| unit.archive(actor).await);
        Ok(v1::ArchiveTeamResponse { team: team.await? })
    }

    async fn change_team(
        &self,
        call: Call,
        decide: impl AsyncFnOnce(&mut Unit, &Member) -> Result<()>,
    ) -> Result<Option<v1::Team>> {
        let changed = self.command(call, nothing, async |unit, actor, ()| {
            decide(unit, actor).await?;
            Ok(view::team(&unit.team))
        });
        changed.await.map(Some)
    }
}

impl Unit {
    pub(crate) async fn archive(&mut self, actor: &Member) -> Result<()> {
        roster::archive(&mut self.team, actor)?;
        self.tx.write(store::turn::interrupt(self.team.id, None, None));
        self.tx.write(store::delivery::fail_mail(self.team.id));
        self.record(&actor.name, EventKind::TeamArchived, None, "");
        self.stirred = true;
        self.abandon_requests(actor).await
    }

    /// The Team, with whom it allows delegation with.
    pub(crate) async fn show_team(&self) -> Result<v1::Team> {
        let allowed = store::team::allowed(&self.tx, self.team.id).await?.into_iter().map(|(_, name)| name);
        Ok(v1::Team { delegation_allowed_with: allowed.collect(), ..view::team(&self.team) })
    }

    pub(crate) fn admit(&mut self, actor: &Member, member: Member) -> Result<()> {
        let member = roster::admit(&mut self.team, member)?;
        self.tx.write_all(store::team::insert_member(&self.team, &member));
        self.tx.write_all(store::run::join(&self.team, &member));
        self.record(&actor.name, EventKind::MemberAdded, None, &*member.name);
        Ok(())
    }

    /// Returns the Work that went back to the board.
    pub(crate) async fn remove(&mut self, actor: &Member, member: &Member) -> Result<Vec<Handle>> {
        let team = self.team.id;
        roster::check_removal(&self.team, actor, member)?;
        for waiting in store::work::awaiting_host(&self.tx, team).await? {
            if let Some(change) = work::judging::forgo(member, &waiting)? {
                self.carry_out(Actor::Harness, &waiting, change).await?;
            }
        }
        let mut released: Vec<Handle> = Vec::new();
        for owned in store::work::owned_by(&self.tx, team, member.id, None).await? {
            if let Some(change) = work::orphan(&self.team, actor, member, &owned)? {
                self.save(actor.into(), Some(&owned), &change);
                released.push(owned.handle);
            }
        }
        self.tx.write_all(member.is_ticketed().then(|| store::ticket::revoke(team, member.id, None)));
        if member.is_agent() {
            let gone = Correspondent::member(&self.team, member);
            cross_team::abandon_requests(&mut self.tx, &gone, &format!("{gone} has left its Team")).await?;
        }
        self.tx.write_all(store::delivery::abandon(team, member.id));
        self.tx.write(store::turn::interrupt(team, Some(member.id), None));
        self.tx.write(store::turn::interrupt_unanswerable(team));
        self.tx.write_all(
            self.team.open_run().map(|run| store::run::set_member_status(team, run, member.id, "retired")),
        );
        self.tx.write(store::team::remove_member(team, member.id));
        self.team.members.retain(|other| other.id != member.id);
        self.record(&actor.name, EventKind::MemberRemoved, None, &*member.name);
        Ok(released)
    }

    pub(crate) fn admit_agents(
        &mut self,
        actor: &Member,
        specs: Vec<Spec>,
        ceiling: Permission,
        node: &Node,
    ) -> Result<()> {
        roster::check_ceiling(&self.team, actor, ceiling)?;
        specs.into_iter().try_for_each(|spec| self.admit(actor, roster::agent(spec, ceiling, actor, node)?))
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
