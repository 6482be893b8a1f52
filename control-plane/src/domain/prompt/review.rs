//! What a reviewer is told of a submission, so that a small one needs no call but the ruling.

use harness_proto::text::{clip, one_line, quoted};

use super::assignment::terms;
use crate::domain::{
    alert::Kind,
    delivery::{Class, DeliveryContent},
    message::Message,
    team::Member,
    work::{Work, assessment::Verdict},
};

/// In one prompt. Further alerts come without it.
pub const MOST_REVIEWS: usize = 3;

/// A submitted Work, and the reviewer's latest mail about it, oldest first.
pub struct Review {
    pub work: Work,
    pub conversation: Vec<Message>,
}

pub fn asks_for_review(content: &DeliveryContent) -> bool {
    matches!(content.delivery.class, Class::Alert(Kind::Review | Kind::ReviewRequested))
}

pub fn tell(reviewer: &Member, Review { work, conversation }: &Review) -> String {
    let (handle, assessment, changes) = (work.handle, &work.assessment, &work.assessment.changes);
    let gates: Vec<String> = assessment.verdicts.iter().map(Verdict::line).collect();
    let request = assessment.requests.iter().find(|request| request.by == reviewer.id);
    let diff = if changes.is_since_review {
        "What it has changed since changes were last requested"
    } else {
        "Its whole diff"
    };
    let said = conversation
        .iter()
        .map(|it| format!("{}: {}\n", it.sender.name, one_line(&clip(&it.content.body, 400))));
    let parts = [
        ("What was said about it", &*said.collect::<String>(), 1700),
        ("What you last asked for", request.map_or("", |request| &request.words), 2500),
        (
            "The report of the submission before this",
            work.submission.earlier_summaries.last().map_or("", |it| it),
            1000,
        ),
        ("Its gates", &gates.join("\n"), 1200),
        ("The earlier tests that it changes", &assessment.changed_tests().join("\n"), 1000),
        ("Its files", &changes.stat, 1600),
        (diff, &changes.diff, 9 << 10),
    ];
    let parts = parts.iter().filter(|(_, text, _)| !text.is_empty());
    let told: String = parts
        .map(|(heading, text, most_bytes)| format!("\n{heading}:\n{}", quoted(text, *most_bytes)))
        .collect();
    let rest = match changes.diff.is_empty() && !changes.stat.is_empty() {
        true => format!("\nIts diff is too large for this prompt; `harness work diff {handle}` has it.\n"),
        false => String::new(),
    };
    format!("\n{}{told}{rest}\n", terms(work, 3 << 10, 1500))
}
