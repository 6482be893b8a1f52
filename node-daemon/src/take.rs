//! Makes of what has landed on an integration branch a line of commits on its base, one for each Work.

use std::collections::HashMap;

use harness_proto::{
    Result,
    text::{clip, inert, one_line, some_of},
    v1,
};

use crate::git::{Blob, Git, Landing};

/// The last commit, whose files are exactly those of `head`. `works` has what the board says of the landings, by id.
pub async fn replay(
    git: Git<'_>,
    (base, head): (&str, &str),
    landings: &[Landing],
    works: &HashMap<&str, &v1::WorkReport>,
) -> Result<String> {
    let mut last = base.to_owned();
    for landing in Landing::standing(landings) {
        let tree = match git.apply(&landing.onto, &landing.commit, &last).await? {
            (tree, None) => tree,
            (tree, Some(files)) => as_they_end(git, &tree, &files, head).await?,
        };
        let work = works.get(&*landing.work).copied();
        // Merging the base in, or undoing what the base lacks anyway, comes to nothing here.
        let is_upkeep = !landing.reverts.is_empty() || work.is_none_or(|work| work.created_by == "harness");
        if !(is_upkeep && tree == git.tree(&last).await?) {
            last = git.commit_as_user(&tree, &[&last], &message(landing, work)).await?;
        }
    }
    let tree = git.tree(head).await?;
    if tree != git.tree(&last).await? {
        let message = "Reconcile the landed Work\n\nThis is what else the checked result has: what it took to bring the base \
                       in, or to take Work out again.";
        last = git.commit_as_user(&tree, &[&last], message).await?;
    }
    Ok(last)
}

/// `tree`, with these files as `head` has them. That is how their conflict was settled in the end.
async fn as_they_end(git: Git<'_>, tree: &str, files: &[String], head: &str) -> Result<String> {
    let marked = git.commit_tree(tree, &[], "Stand in for a conflict").await?;
    // A file that was in a folder's way is reported under another name, which `head` does not have either.
    let differences = git.differences(&marked, head).await?.into_iter().filter(|it| files.contains(&it.path));
    let settled: Vec<(String, Option<Blob>)> = differences.map(|it| (it.path, it.after)).collect();
    git.tree(&git.amend(&marked, settled, "Settle a conflict").await?).await
}

fn message(landing: &Landing, work: Option<&v1::WorkReport>) -> String {
    let unknown = v1::WorkReport { title: landing.title.clone(), ..Default::default() };
    let work = work.unwrap_or(&unknown);
    let checks =
        (!work.checks.is_empty()).then(|| format!("Checks passed: {}", some_of(work.check_names(100), 10)));
    let paragraphs = [
        Some(clip(&one_line(&work.title), 200).into_owned()),
        Some(inert(&work.summary)).filter(|summary| !summary.is_empty()),
        checks,
        work.closes.as_ref().map(|issue| format!("Closes {issue}")),
        Some(format!("Harness-Work: {}", landing.work)),
    ];
    Vec::from_iter(paragraphs.into_iter().flatten()).join("\n\n")
}
