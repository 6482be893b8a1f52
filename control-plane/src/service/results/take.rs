//! Noting that a person has taken what has landed, and clearing away what was kept for it.

use futures::future::try_join_all;
use harness_proto::{
    Code, Result,
    ids::{NodeId, Seq, TeamId},
    limits,
    text::{is_commit_id, one_line},
    v1::{self, answer_errand_request::Answer, errand::Task},
};

use crate::{
    convert::parse,
    domain::{
        event::EventKind,
        integration::{self, Take},
        team::Member,
    },
    service::{
        Service,
        call::{Call, not_a_member},
        nodes::queries::{another_answer, await_answer},
    },
    store::{self, read_if},
};

pub async fn record_take(call: Call, request: v1::RecordTakeRequest) -> Result<v1::RecordTakeResponse> {
    call.command(async |tx, actor: &Member| {
        integration::require_person(&tx.team, actor, "take the result")?;
        integration::require_branch(&tx.team)?;
        let take = take(request.take.ok_or_else(|| parse::missing("take"))?)?;
        let mut integration = tx.integration().await?.ok_or_else(|| parse::missing("run"))?;
        let (detail, through) =
            (format!("{:.12}, as {}", take.head, take.branch), tx.team.seq.min(Seq(request.cursor)));
        if !integration.taken.unmerged.contains(&take) {
            tx.record(&actor.name, EventKind::ResultTaken, None, detail);
        }
        integration.taken.add(take, through);
        tx.save_integration(integration);
        Ok(v1::RecordTakeResponse {})
    })
    .await
}

fn take(v1::Take { head, base_commit, branch, commit, pushed_to }: v1::Take) -> Result<Take> {
    if ![&head, &base_commit, &commit].into_iter().all(|id| is_commit_id(id)) {
        return Err(Code::InvalidArgument.because("a take has three commits", "Give each as a whole hash."));
    }
    let name = |name: String| limits::sized("the branch's name", one_line(&name), 255);
    Ok(Take { head, base_commit, commit, branch: name(branch)?, pushed_to: pushed_to.map(name).transpose()? })
}

/// It is a query, so that an archived Team's people can ask too.
pub async fn clear_works(call: Call, mut request: v1::ClearWorksRequest) -> Result<v1::ClearWorksResponse> {
    let (tx, reader) = call.query().await?;
    let (db, team) = (&tx.db, tx.team.clone());
    integration::require_person(&team, &reader.ok_or_else(not_a_member)?, "clear Work away")?;
    let Some(project) = team.git_project() else { return Ok(v1::ClearWorksResponse::default()) };
    let kept =
        read_if(!team.archived, store::result::untaken(db, team.id, tx.taken_through().await?)).await?;
    let has_name = store::team::named(db, &team.name).await? == Some(team.id);
    request.keep_worktrees |= team.run_is_open;
    let errand = v1::ClearErrand {
        request: Some(request),
        team: team.name.to_string(),
        project_id: project.id.to_string(),
        head: tx.integration_head().await?,
        kept: kept.into_iter().map(|handle| handle.0).collect(),
        last_handle: if has_name { team.last_handle.0 } else { 0 },
        landed: Vec::new(),
    };
    let landed =
        try_join_all(team.helpers.iter().map(|it| store::result::landed_from(db, team.id, it.node))).await?;
    drop(tx);
    let mut all = clear_on(&call.service, team.id, team.node, errand.clone()).await?;
    for (helper, landed) in team.helpers.iter().zip(landed) {
        let errand = v1::ClearErrand { project_id: helper.project.to_string(), landed, ..errand.clone() };
        match clear_on(&call.service, team.id, helper.node, errand).await {
            Ok(mut more) => {
                more.only_copies.iter_mut().for_each(|name| *name += &format!(", on {}", helper.node_name));
                all.absorb(more);
            }
            Err(error) => {
                all.notes.push(format!("Nothing was freed on {}: {}.", helper.node_name, error.message))
            }
        }
    }
    Ok(all)
}

async fn clear_on(
    service: &Service,
    team: TeamId,
    node: NodeId,
    errand: v1::ClearErrand,
) -> Result<v1::ClearWorksResponse> {
    let sent = service.own_command(team, async |tx| tx.ask_node(node, Task::Clear(errand)).await);
    let Answer::Cleared(cleared) = await_answer(service, sent.await?).await? else {
        return Err(another_answer());
    };
    Ok(cleared)
}
