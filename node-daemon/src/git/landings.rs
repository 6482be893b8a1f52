//! Reads from an integration branch which Works have landed on it.

use harness_proto::Result;

use super::{Git, Words};

/// Hashes; the Work's id; the ids that it reverts; the subject.
const LOG: Words = Words(
    "log -z --first-parent --reverse --no-show-signature --ignore-missing --format=%H%x20%P%n\
     %(trailers:key=Harness-Work,valueonly,separator=%x20)%n%(trailers:key=Harness-Reverts,valueonly,separator=%x20)%n%s",
);

/// One Work's own merge. Its change is that from its first parent.
#[derive(Clone, Debug)]
pub struct Landing {
    pub commit: String,
    pub onto: String,
    /// The Work's id.
    pub work: String,
    pub handle: String,
    pub title: String,
    /// The ids of the Works that it takes out again.
    pub reverts: Vec<String>,
}

impl Landing {
    pub fn message(handle: &str, title: &str, closing: &str, work: &str, reverts: &[String]) -> String {
        let reverts: String = reverts.iter().map(|id| format!("\nHarness-Reverts: {id}")).collect();
        format!("Land {handle}: {title}\n\n{closing}Harness-Work: {work}{reverts}")
    }

    /// Less each that a later one reverts, and each revert that has then nothing left to undo.
    pub fn standing(all: &[Self]) -> Vec<&Self> {
        let is_reverted = |work: &String| all.iter().any(|other| other.reverts.contains(work));
        let is_spent = |revert: &Self| {
            !revert.reverts.is_empty()
                && revert.reverts.iter().all(|id| all.iter().any(|other| other.work == *id))
        };
        all.iter().filter(|landing| !is_reverted(&landing.work) && !is_spent(landing)).collect()
    }
}

impl Git<'_> {
    /// Those that `head` has and none of `known` has, oldest first. It reads only commits that Harness has made, so no
    /// candidate can pass for one.
    pub async fn landings(self, head: &str, known: &[String]) -> Result<Vec<Landing>> {
        let mut landings: Vec<Landing> = Vec::new();
        for entry in self.list([&LOG, &head, &"--not"], known).await? {
            let [hashes, work, reverts, subject] = Vec::from_iter(entry.splitn(4, '\n'))[..] else {
                continue;
            };
            let [commit, onto, merged] = Vec::from_iter(hashes.split(' '))[..] else { continue };
            let Some(named) = subject.strip_prefix("Land ") else { continue };
            if work.is_empty() {
                let known = [known, &[onto.to_owned()]].concat();
                landings.extend(Box::pin(self.landings(merged, &known)).await?);
                continue;
            }
            let (handle, title) = named.split_once(": ").unwrap_or((named, ""));
            let [commit, onto, work, handle, title] = [commit, onto, work, handle, title].map(str::to_owned);
            let reverts = reverts.split_whitespace().map(str::to_owned).collect();
            landings.push(Landing { commit, onto, work, handle, title, reverts });
        }
        Ok(landings)
    }
}
