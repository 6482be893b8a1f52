//! Runs a landed Work's tests on the code from before it. Tests that pass there show nothing about the Work.

use harness_proto::{
    Result,
    v1::{self, GateStatus},
};

use super::{Job, Outcome};
use crate::{checking::Definition, earlier_tests::Change, git::Source};

impl Job {
    pub(super) async fn try_tests(&self, source: &Source, task: &v1::TryTestsTask) -> Result<Outcome> {
        let (v1::Candidate { fork, revision, .. }, mut fail) = (&self.candidate, None);
        let change =
            Change { git: source.git(), from: fork, to: revision, patterns: source.settings.tests() };
        for gate in &task.gates {
            let script = Definition::of(&source.project, &source.settings, &gate.parse()?)?.script;
            let (gate, commit, base) =
                (gate.clone(), change.without_its_code(&script).await?, revision.clone());
            let check = v1::CheckTask { gate, commit, base, ruled: true, ..Default::default() };
            let verdict = self.site(source)?.check(&check).await?;
            match verdict.status() {
                GateStatus::Failed => return Ok(Outcome::TriedTests(v1::TriedTests { fail: Some(true) })),
                GateStatus::Passed if !verdict.vacuous => fail = Some(false),
                _ => {}
            }
        }
        Ok(Outcome::TriedTests(v1::TriedTests { fail }))
    }
}
