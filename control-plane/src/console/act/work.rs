//! Creating Work, and moving it on.

use harness_proto::{
    Calls, Result, WorkUpdate,
    text::{one_line, some_of},
    v1, word,
};

use crate::console::page_request::PageRequest;

pub async fn create(form: &PageRequest) -> Result<String> {
    let work = Some(v1::WorkDraft {
        title: form.get("title"),
        context: form.get("text"),
        completion_criteria: form.get("criteria"),
        owner: form.get("owner"),
        priority: form.number("priority")?.unwrap_or_default(),
        depends_on: form
            .get("depends_on")
            .split([',', ' '])
            .filter(|it| !it.is_empty())
            .map(str::to_owned)
            .collect(),
        checks: Vec::from_iter(form.filled("check")),
        ..Default::default()
    });
    let created = form
        .call(v1::CreateWorkRequest { scope: form.scope(), idempotency_key: form.get("key"), work })
        .await?;
    Ok(format!("Created {}.", created.work.unwrap_or_default().handle))
}

/// Each goes with the version that its page showed, so that a stale page overwrites nothing.
pub async fn change(form: &PageRequest) -> Result<String> {
    let [action, work_id, owner, target, candidate_revision, key] =
        ["do", "work", "owner", "target", "revision", "key"].map(|name| form.get(name));
    let (expected_version, reason) = (form.number("version")?, with_comments(form));
    let command = Some(v1::WorkCommand {
        scope: form.scope(),
        work: work_id.clone(),
        expected_version,
        idempotency_key: key.clone(),
    });
    let work = match &*action {
        "retry" => form.call(v1::RetryWorkRequest { command, reason }).await?.work.unwrap_or_default(),
        "depend" => form
            .call(v1::DependWorkRequest { command, add: Vec::new(), remove: vec![target] })
            .await?
            .work
            .unwrap_or_default(),
        _ => {
            let (result_summary, gate) = (reason.clone(), target);
            let update = WorkUpdate {
                action,
                work_id,
                expected_version,
                reason,
                result_summary,
                candidate_revision,
                owner,
                gate,
                ..Default::default()
            };
            update.send(form, form.scope(), key).await?
        }
    };
    let status = match work.stage() {
        v1::Stage::Landing => "accepted, and is landing".to_owned(),
        _ => word!(WorkStatus, work.status()).replace('_', " ").replace("review", "in review"),
    };
    Ok(format!("{} is {status}.", work.handle))
}

pub async fn revert(form: &PageRequest) -> Result<String> {
    let asked = v1::RevertWorksRequest {
        scope: form.scope(),
        idempotency_key: form.get("key"),
        works: vec![form.get("work")],
        reason: with_comments(form),
        with_dependents: form.filled("with_dependents").is_some(),
        redo: form.filled("redo").is_some(),
    };
    let v1::RevertWorksResponse { work, built_on, cancelled, copies } = form.call(asked).await?;
    let work = work.unwrap_or_default();
    let lists = [
        ("Built on that, and left as it is", built_on),
        ("Cancelled", cancelled),
        ("To be done again", copies),
    ];
    let more = lists.into_iter().filter(|(_, handles)| !handles.is_empty());
    let more: String = more.map(|(what, handles)| format!(" {what}: {}.", some_of(handles, 10))).collect();
    Ok(format!(
        "{} reverts {}, once that has passed the checks.{more}",
        work.handle,
        some_of(&work.reverts, 10)
    ))
}

/// The text, and then the comments on lines of the diff. The name of each has its file, its line's number and that line.
fn with_comments(form: &PageRequest) -> String {
    let place =
        |name: &str| serde_json::from_str::<(String, u64, String)>(name.strip_prefix("comment ")?).ok();
    let written = form.parameters.iter().filter(|(_, comment)| !comment.trim().is_empty());
    let mut comments =
        Vec::from_iter(written.filter_map(|(name, comment)| Some((place(name)?, comment.trim()))));
    comments.sort();
    let comments = comments.into_iter().map(|((path, number, line), comment)| {
        format!("{}, line {number}:\n    {}\n{comment}", one_line(&path), one_line(&line))
    });
    Vec::from_iter(form.filled("text").into_iter().chain(comments)).join("\n\n")
}
