//! Notices that the user has merged a take into the base, in whatever way: git itself knows only of a true merge.

use std::collections::HashSet;

use harness_proto::{Result, text::some_of, v1};

use crate::git::{Git, Landing, Source, Words};

pub struct MergedTake {
    pub take: v1::Take,
    /// The handles of its Works of which the base shows no sign.
    pub left_out: Vec<String>,
    /// Only the files show that it was merged.
    pub is_inferred: bool,
}

/// More of the base's history than this is not read for its lines.
const PATCH_BYTES: u64 = 32 << 20;

/// What has happened to the base since a take.
struct News {
    messages: String,
    /// Each file that has changed, with each content that it has had.
    versions: HashSet<(String, String)>,
    paths: HashSet<String>,
    edits: Edits,
}

/// The lines that were added or removed, and the files that were made or deleted, each with its file's heading.
type Edits = HashSet<(String, String)>;

#[derive(Clone, Copy, PartialEq)]
enum Sign {
    /// A commit's message has its id.
    Named,
    /// The files show its change.
    Alike,
    Absent,
    Unclear,
}

/// The take of which most Works are in the base, if it shows that any was merged. Of several with as many it is the
/// oldest, unless a later one has replaced that in its pull request.
pub async fn find(source: &Source, board: &v1::Integration, head: &str) -> Result<Option<MergedTake>> {
    let (git, mut most, mut best) = (source.git(), 0, None::<MergedTake>);
    for take in board.takes.iter().filter(|take| take.base_commit != source.commit) {
        // The base may have been rebased since.
        let start = git.ask([&"merge-base", &take.base_commit, &source.commit]).await?;
        let (Some(start), true) = (start, git.contains(head, &take.head).await?) else { continue };
        let known: Vec<String> = board.merged_head.iter().chain([&take.base_commit]).cloned().collect();
        let (landings, news) = (git.landings(&take.head, &known).await?, News::since(source, &start).await?);
        let lasting: HashSet<String> =
            git.changes(&take.base_commit, &take.head, &[]).await?.into_iter().collect();
        let (mut named, mut alike, mut left_out) =
            (usize::from(git.contains(&source.commit, &take.commit).await?), 0, Vec::new());
        for landing in Landing::standing(&landings) {
            match news.sign_of(source, landing, &lasting).await? {
                Sign::Named => named += 1,
                Sign::Alike => alike += 1,
                Sign::Absent => left_out.push(landing.handle.clone()),
                Sign::Unclear => {}
            }
        }
        // Somebody else may have made one of the same changes, such as a new version of a dependency.
        let found = if named > 0 || alike >= left_out.len() { named + alike } else { 0 };
        let replaces =
            |older: &MergedTake| take.pushed_to.is_some() && older.take.pushed_to == take.pushed_to;
        if found > most || (found == most && best.as_ref().is_some_and(replaces)) {
            (most, best) =
                (found, Some(MergedTake { take: take.clone(), left_out, is_inferred: named == 0 }));
        }
    }
    Ok(best)
}

impl MergedTake {
    pub fn describe(&self, base: &str) -> String {
        let mut said = format!("{base} has {} now. ", self.take.branch);
        if !self.left_out.is_empty() {
            said += &format!("It has no sign of {}, so that stays out. ", some_of(&self.left_out, 20));
        }
        said
    }

    /// A commit with the base's files that also descends from the take's head. Merged into the branch, it brings all that
    /// the user has made of the take, and undoes what they have left out. Once `head` has one, the base itself will do.
    pub async fn stand_in(&self, source: &Source, head: &str) -> Result<String> {
        let merges = Words("rev-list --merges --parents");
        let merges =
            source.git().run([&merges, &head, &"--not", &self.take.head, &source.commit, &"--"]).await?;
        for line in merges.lines() {
            if let [_, first, second] = Vec::from_iter(line.split(' '))[..]
                && second == self.take.head
                && source.git().contains(&source.commit, first).await?
            {
                return Ok(source.commit.clone());
            }
        }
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
        let paths = versions.iter().map(|(path, _)| path.clone()).collect();
        Ok(Self { messages, paths, versions, edits: edits(git, &range).await? })
    }

    /// `lasting` are the files that the take as a whole changes.
    async fn sign_of(&self, source: &Source, landing: &Landing, lasting: &HashSet<String>) -> Result<Sign> {
        if self.messages.contains(&landing.work) {
            return Ok(Sign::Named);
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
            return Ok(Sign::Alike);
        }
        let has_it = git.apply(&landing.onto, &landing.commit, &source.commit).await?
            == (git.tree(&source.commit).await?, None);
        // A review may have touched it up.
        let edits = edits(git, &format!("{}..{}", landing.onto, landing.commit)).await?;
        let has_most = !edits.is_empty() && 2 * edits.intersection(&self.edits).count() >= edits.len();
        Ok(if (has_it || has_most) && !own.is_empty() { Sign::Alike } else { Sign::Unclear })
    }
}

async fn edits(git: Git<'_>, range: &str) -> Result<Edits> {
    let log = Words(
        "log --first-parent --diff-merges=first-parent --unified=0 --format= --no-renames --no-prefix --no-color \
         --no-ext-diff --no-textconv --no-show-signature",
    );
    let (mut patch, mut heading, mut edits) = (Vec::<u8>::new(), "", Edits::new());
    git.stream([&log, &range, &"--"], &[], &mut patch, PATCH_BYTES).await?;
    let patch = String::from_utf8_lossy(&patch);
    for line in patch.lines() {
        let begins = |starts: &[&str]| starts.iter().any(|start| line.starts_with(start));
        if begins(&["diff --git "]) {
            heading = line;
        } else if begins(&["+", "-", "new file", "deleted file"])
            && !begins(&["+++ ", "--- "])
            && line.trim().len() > 1
        {
            edits.insert((heading.to_owned(), line.to_owned()));
        }
    }
    Ok(edits)
}
