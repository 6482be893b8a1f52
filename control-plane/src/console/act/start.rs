//! Starting a run, in a new Team or in one that has none open; and showing first what Work that would make.

use std::path::Path;

use harness_proto::{Calls, Code, Name, Result, plan::Plan, v1};

use super::{Done, run};
use crate::{
    console::{
        page_request::PageRequest,
        pages::{parts::team_path, start},
    },
    service::work::import::first_import,
};

/// What the form asks for.
struct Start {
    /// `None` for a new one.
    team: Option<v1::Team>,
    plan: Option<Plan>,
    objective: String,
    /// The agents to add, or the pool to resize.
    agents: Option<v1::MemberSpec>,
    /// An agent Host to add.
    lead: Option<v1::MemberSpec>,
    also_on: Vec<String>,
}

impl Start {
    async fn read(form: &PageRequest) -> Result<Self> {
        let team = match form.filled("team") {
            Some(_) => form.call(v1::GetTeamRequest { scope: form.scope() }).await?.team,
            None => None,
        };
        let plan = form
            .filled("backlog")
            .map(|_| Plan::parse(Path::new("the backlog"), None, &form.get("backlog")))
            .transpose()?;
        let objective =
            form.filled("objective").or(plan.as_ref().map(|_| "Work through the backlog".to_owned()));
        let also_on = Vec::from_iter(
            form.parameters.keys().filter_map(|name| name.strip_prefix("also on ")).map(str::to_owned),
        );
        let members = team.as_ref().map_or(&[][..], |team| &team.members);
        let free = |stem: &'static str| {
            let is_taken =
                |name: &Name| members.iter().any(|it| name.matches(&it.name) || name.matches(it.pool()));
            Name::derive(stem, stem).first_free(is_taken).to_string()
        };
        let wanted = run::spec(form, free("dev"))?;
        let is_alike = |it: &&v1::Membership| it.provider() == wanted.provider && it.model == wanted.model;
        let agents = match team.iter().flat_map(start::workers).find(is_alike) {
            Some(only) if only.pool.is_none() && wanted.pool_size == 0 => None,
            Some(known) => {
                let name = known.pool.clone().unwrap_or(known.name.clone());
                Some(v1::MemberSpec {
                    name,
                    role: known.role.clone(),
                    pool_size: wanted.pool_size.max(1),
                    ..wanted.clone()
                })
            }
            None => Some(wanted.clone()),
        };
        let mut start = Self {
            plan,
            objective: objective.unwrap_or_default(),
            agents,
            lead: None,
            also_on,
            team: team.clone(),
        };
        // Several agents with no backlog need somebody to split the objective.
        let is_several = wanted.pool_size > 1 || !start.also_on.is_empty();
        if is_several && start.plan.is_none() && start.agent_host().is_none() {
            start.lead =
                Some(v1::MemberSpec { name: free("lead"), role: "lead".to_owned(), pool_size: 0, ..wanted });
        }
        Ok(start)
    }

    fn agent_host(&self) -> Option<&str> {
        let present = self.team.iter().flat_map(|team| team.members.iter().filter(|it| it.name == team.host));
        self.lead
            .iter()
            .map(|lead| &*lead.name)
            .chain(present.filter(|it| it.provider.is_some()).map(|it| &*it.name))
            .next()
    }

    /// The run's Host, unless that is who asks.
    async fn other_host(&self, form: &PageRequest) -> Result<Option<&str>> {
        let me = form.call(v1::WhoAmIRequest {}).await?.name;
        let present = self.team.as_ref().map(|team| &*team.host).filter(|host| *host != me);
        Ok(self.lead.as_ref().map(|lead| &*lead.name).or(present))
    }

    fn drafts(&self) -> Vec<v1::WorkDraft> {
        match &self.plan {
            Some(plan) => plan.drafts.clone(),
            None if self.agent_host().is_some() || self.objective.is_empty() => Vec::new(),
            None => vec![v1::WorkDraft::whole(&self.objective)],
        }
    }
}

pub async fn preview(form: &PageRequest) -> Result<Done> {
    let start = Start::read(form).await?;
    let drafts = start.drafts();
    let imported = if start.team.is_some() && !drafts.is_empty() {
        form.call(v1::ImportWorksRequest {
            scope: form.scope(),
            works: drafts.clone(),
            dry_run: true,
            ..Default::default()
        })
        .await?
    } else {
        first_import(&drafts)?
    };
    let splits = start.agent_host().is_some() && start.plan.is_none();
    let host =
        start.other_host(form).await?.filter(|_| !start.objective.is_empty()).map(|host| (host, splits));
    let preview = start::preview(start.plan.as_ref(), &drafts, &imported.works, host);
    Ok(Done { preview: Some(preview.into_string()), ..Done::default() })
}

pub async fn start(form: &PageRequest) -> Result<Done> {
    let start = Start::read(form).await?;
    let works = start.drafts();
    if start.objective.is_empty() || (start.plan.is_some() && works.is_empty()) {
        return Err(Code::InvalidArgument
            .because("there is nothing to do", "Type an objective, or paste a backlog with an open item."));
    }
    let is_host = start.other_host(form).await?.is_none();
    let [accepts, unattended] = ["accept_when_green", "unattended"].map(|name| form.filled(name).is_some());
    let fields =
        (0..).map(|place| format!("check{place}")).take_while(|name| form.parameters.contains_key(name));
    let checks = fields.filter_map(|name| form.filled(&name));
    let first = v1::CreateRunRequest {
        objective: start.objective,
        works,
        checks: Vec::from_iter(checks),
        budget: Some(run::budget(form)?),
        no_budget: true,
        settings: Some(v1::RunSettings {
            accept_when_green: Some(accepts && is_host),
            unattended: Some(unattended),
            until: None,
        }),
        also_on: start.also_on,
        ..Default::default()
    };
    let idempotency_key = form.get("key");
    let opened = if start.team.is_some() {
        let host = start.lead.as_ref().map(|lead| lead.name.clone()).unwrap_or_default();
        let members = start.lead.into_iter().chain(start.agents).collect();
        form.call(v1::CreateRunRequest { scope: form.scope(), idempotency_key, members, host, ..first })
            .await?
            .run
    } else {
        let asked = v1::CreateTeamRequest {
            idempotency_key,
            name: form.filled("name").unwrap_or_default(),
            node: form.get("node"),
            project: form.get("project"),
            host: start.lead,
            members: Vec::from_iter(start.agents),
            run: Some(first),
            ..Default::default()
        };
        form.call(asked).await?.run
    };
    let run = opened.unwrap_or_default();
    let notice = format!("Team {} is on it. {}", run.team, run.warnings.join(" "));
    Ok(Done { go: Some(team_path(&run.team)), ..notice.trim_end().into() })
}
