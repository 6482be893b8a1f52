//! Notices that the user has merged a take into the base, in whatever way: git itself knows only of a true merge.

use std::collections::HashSet;

use harness_proto::{Result, v1};

use crate::git::{Git, Landing, Source, Words};

pub struct MergedTake {
    pub take: v1::Take,
    /// The handles of its Works of which the base shows no sign.
    pub left_out: Vec<String>,
}

/// What has happened to the base since a take.
struct News {
    messages: String,
    /// Each file that has changed, with each content that it has had.
    versions: HashSet<(String, String)>,
    paths: HashSet<String>,
}

#[derive(Clone, Copy, PartialEq)]
enum Sign {
    Present,
    Absent,
    Unclear,
}

/// The take of which most Works are in the base, if any are. Of several with as many, the oldest.
pub async fn find(source: &Source, board: &v1::Integration, head: &str) -> Result<Option<MergedTake>> {
    let (git, mut best) = (source.git(), (0, None));
    for take in board.takes.iter().filter(|take| take.base_commit != source.commit) {
        if !git.contains(head, &take.head).await? || !git.contains(&source.commit, &take.base_commit).await? {
            continue;
        }
        let known: Vec<String> = board.merged_head.iter().chain([&take.base_commit]).cloned().collect();
        let (landings, news) =
            (git.landings(&take.head, &known).await?, News::since(source, &take.base_commit).await?);
        let lasting: HashSet<String> =
            git.changes(&take.base_commit, &take.head, &[]).await?.into_iter().collect();
        let (mut found, mut left_out) =
            (usize::from(git.contains(&source.commit, &take.commit).await?), Vec::new());
        for landing in Landing::standing(&landings) {
            match news.sign_of(source, landing, &lasting).await? {
                Sign::Present => found += 1,
                Sign::Absent => left_out.push(landing.handle.clone()),
                Sign::Unclear => {}
            }
        }
        if found > best.0 {
            best = (found, Some(MergedTake { take: take.clone(), left_out }));
        }
    }
    Ok(best.1)
}

impl MergedTake {
    /// A commit with the base's files that also descends from the take's head. Merged into the branch, it brings all that
    /// the user has made of the take, and undoes what they have left out.
    pub async fn stand_in(&self, source: &Source) -> Result<String> {
        let (git, message) =
            (source.git(), format!("{} as it is after the merge of {}", source.base, self.take.branch));
        git.commit_for_user(&git.tree(&source.commit).await?, &[&source.commit, &self.take.head], &message)
            .await
    }
}

impl News {
    async fn since(source: &Source, start: &str) -> Result<Self> {
        let (git, range): (Git, String) = (source.git(), format!("{start}..{}", source.commit));
        let messages = git.run([&Words("log --no-show-signature --format=%B"), &range, &"--"]).await?;
        let raw = Words(
            "log -z --raw --no-abbrev --no-renames --no-show-signature --diff-merges=first-parent --format=",
        );
        let fields = git.list([&raw, &range, &"--"], &[]).await?;
        let version = |[entry, path]: &[String; 2]| Some((path.clone(), entry.split(' ').nth(3)?.to_owned()));
        let versions: HashSet<(String, String)> = fields.as_chunks().0.iter().filter_map(version).collect();
        Ok(Self { messages, paths: versions.iter().map(|(path, _)| path.clone()).collect(), versions })
    }

    /// `lasting` are the files that the take as a whole changes.
    async fn sign_of(&self, source: &Source, landing: &Landing, lasting: &HashSet<String>) -> Result<Sign> {
        if self.messages.contains(&landing.work) {
            return Ok(Sign::Present);
        }
        let git = source.git();
        let mut own = git.differences(&landing.onto, &landing.commit).await?;
        own.retain(|it| lasting.contains(&it.path));
        if own.iter().any(|it| !self.paths.contains(&it.path)) {
            return Ok(Sign::Absent);
        }
        let written = Vec::from_iter(
            own.iter().filter_map(|it| Some((it.path.clone(), it.after.as_ref()?.id.clone()))),
        );
        if !written.is_empty() && written.iter().all(|version| self.versions.contains(version)) {
            return Ok(Sign::Present);
        }
        let has_it = git.apply(&landing.onto, &landing.commit, &source.commit).await?
            == (git.tree(&source.commit).await?, None);
        Ok(if has_it && !own.is_empty() { Sign::Present } else { Sign::Unclear })
    }
}
