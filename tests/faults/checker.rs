//! Judges a story by the design's promises. It knows nothing of the faults: none is an excuse.

use std::collections::{BTreeMap, BTreeSet};

use harness_proto::v1::{self, DeliveryState, GateStatus, WorkStatus};

use crate::story::Story;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Promise {
    NothingLost,
    NothingTwice,
    OneClaimWinner,
    NoPromptTwice,
    Fencing,
    EventsWithoutGaps,
    DoneMeansVerified,
    EveryHeadPassed,
    GitAgrees,
    NoProcessLeft,
    FinishesOrAlerts,
}

/// Each promise that was broken, and how.
pub fn judge(story: &Story) -> Vec<(Promise, String)> {
    let findings = [
        (Promise::NothingLost, lost(story)),
        (Promise::NothingTwice, applied_twice(story)),
        (Promise::OneClaimWinner, contested(story)),
        (Promise::NoPromptTwice, prompted_twice(story)),
        (Promise::Fencing, unfenced(story)),
        (Promise::EventsWithoutGaps, gaps(story)),
        (Promise::DoneMeansVerified, unverified(story)),
        (Promise::EveryHeadPassed, unchecked_heads(story)),
        (Promise::GitAgrees, disagreements(story)),
        (Promise::NoProcessLeft, story.leftovers.clone()),
        (Promise::FinishesOrAlerts, forgotten(story)),
    ];
    let named = |(promise, found): (Promise, Vec<String>)| {
        found.into_iter().map(move |how| (promise, format!("{}: {how}", story.team)))
    };
    findings.into_iter().flat_map(named).collect()
}

fn lost(story: &Story) -> Vec<String> {
    let commands = story.acknowledged.iter().filter(|command| {
        let is_its_event = |event: &v1::Event| {
            (&event.actor, &event.kind, event.work(), event.version())
                == (&command.actor, &command.kind, &command.work, command.version)
        };
        let is_on_the_board =
            |work: &v1::Work| work.handle == command.work && work.version >= command.version;
        !(story.events.iter().any(is_its_event) && story.works.iter().any(is_on_the_board))
    });
    // Mail that an interrupt has left in doubt is still in its inbox.
    let mail = story.sent.iter().filter(|body| match story.messages.iter().find(|it| it.body == **body) {
        Some(message) => {
            story.times_told(body) == 0 && message.deliveries[0].state() != DeliveryState::Uncertain
        }
        None => true,
    });
    commands.map(|command| format!("{command:?}")).chain(mail.cloned()).collect()
}

fn applied_twice(story: &Story) -> Vec<String> {
    let (titles, bodies) = (story.works.iter().map(|it| &it.title), story.messages.iter().map(|it| &it.body));
    let kinds: BTreeSet<&str> = story.acknowledged.iter().map(|command| &*command.kind).collect();
    let changes = story.events.iter().filter(|event| kinds.contains(&*event.kind));
    repeated(
        titles
            .chain(bodies)
            .cloned()
            .chain(changes.map(|it| format!("{} version {}", it.work(), it.version()))),
    )
}

/// No Work is ever released here, so each is claimed once at the most.
fn contested(story: &Story) -> Vec<String> {
    let told =
        story.acknowledged.iter().filter(|it| it.kind == "work_claimed").map(|it| (&*it.work, &it.actor));
    let stored = story.events.iter().filter(|it| it.kind == "work_claimed").map(|it| (it.work(), &it.actor));
    repeated(told.chain(stored).collect::<BTreeSet<_>>().into_iter().map(|(work, _)| work.to_owned()))
}

fn prompted_twice(story: &Story) -> Vec<String> {
    let signatures =
        story.prompts.iter().filter_map(|it| it.text.split_once("(Harness prompt ")?.1.get(..36));
    // Every prompt about a Work quotes the latest mail about it, such as its owner's own last words.
    let letters = story.messages.iter().filter(|it| it.work.is_none());
    let mail = letters.map(|it| it.body.clone()).filter(|body| story.times_told(body) > 1);
    // An exec provider's prompts have no signature, but there cannot be more of them than turns.
    let members = story.run.members.iter().filter(|member| {
        let turns = story.events.iter().filter(|it| it.kind == "turn_ended" && it.actor == member.name);
        story.prompts.iter().filter(|prompt| prompt.member == member.name).count() > turns.count()
    });
    let members = members.map(|member| format!("{} had more prompts than turns", member.name));
    repeated(signatures.map(str::to_owned)).into_iter().chain(mail).chain(members).collect()
}

fn unfenced(story: &Story) -> Vec<String> {
    let ghosts = story.works.iter().filter(|work| work.title == "ghost").map(|work| work.handle.clone());
    ghosts.chain(story.unfenced.iter().cloned()).collect()
}

fn gaps(story: &Story) -> Vec<String> {
    let gap = story.events.iter().zip(1..).find(|(event, seq)| event.seq != *seq);
    let rewritten =
        (!story.events.starts_with(&story.followed)).then(|| "a follower saw other events".to_owned());
    gap.map(|(_, seq)| format!("event {seq} is missing")).into_iter().chain(rewritten).collect()
}

fn unverified(story: &Story) -> Vec<String> {
    let is_verified = |work: &v1::Work| {
        let last = |kind: &str| story.events.iter().rfind(|it| it.work() == work.handle && it.kind == kind);
        let is_accepted =
            last("work_submitted").zip(last("work_accepted")).is_some_and(|(submitted, accepted)| {
                let in_advance = work.accept_when_green && accepted.actor == "harness";
                submitted.seq < accepted.seq && (in_advance || accepted.actor == story.run.host)
            });
        let has_passed =
            !work.gates.is_empty() && work.gates.iter().all(|gate| gate.status() == GateStatus::Passed);
        is_accepted && has_passed
    };
    let bad =
        story.branch.files.iter().filter(|(_, content)| *content != "good").map(|(name, _)| name.clone());
    done(story).filter(|work| !is_verified(work)).map(|work| work.handle.clone()).chain(bad).collect()
}

fn unchecked_heads(story: &Story) -> Vec<String> {
    let heads = story.branch.heads.iter().filter(|(_, tree)| !story.passed.contains(tree));
    heads.map(|(commit, _)| commit.clone()).collect()
}

fn disagreements(story: &Story) -> Vec<String> {
    let board: BTreeSet<String> = done(story)
        .flat_map(|work| [format!("work-{}", work.handle), format!("{} {}", work.landed_revision(), work.id)])
        .collect();
    let git: BTreeSet<String> = story.branch.files.keys().chain(&story.branch.merges).cloned().collect();
    let head = story.run.integration.as_ref().and_then(|branch| branch.head.as_ref());
    let heads = story
        .branch
        .heads
        .first()
        .map(|(commit, _)| commit)
        .filter(|tip| Some(*tip) != head)
        .map(|tip| format!("{tip} is not the head"));
    board.symmetric_difference(&git).map(|it| format!("only one of them has {it}")).chain(heads).collect()
}

/// The Host answers a review, so that alert does not count.
fn forgotten(story: &Story) -> Vec<String> {
    let has_alert = |work: &v1::Work| {
        let is_about = |alert: &v1::Alert| {
            alert.work() == work.handle || work.owner.iter().any(|it| alert.text.contains(it))
        };
        story.run.alerts.iter().any(|alert| alert.kind != "review" && is_about(alert))
    };
    let unfinished =
        story.works.iter().filter(|it| !matches!(it.status(), WorkStatus::Done | WorkStatus::Cancelled));
    unfinished.filter(|work| !has_alert(work)).map(|work| format!("{work:?}")).collect()
}

fn done(story: &Story) -> impl Iterator<Item = &v1::Work> {
    story.works.iter().filter(|work| work.status() == WorkStatus::Done)
}

fn repeated(items: impl Iterator<Item = String>) -> Vec<String> {
    let mut counts: BTreeMap<String, usize> = BTreeMap::new();
    items.for_each(|item| *counts.entry(item).or_default() += 1);
    counts.into_iter().filter(|(_, count)| *count > 1).map(|(item, _)| item).collect()
}

#[cfg(test)]
mod tests {
    use super::{Promise::*, *};
    use crate::story::{Branch, Command, Prompt};

    /// One Work is claimed, submitted, accepted and landed, and one letter is given.
    fn good() -> Story {
        let steps = [
            ("admin", "work_created"),
            ("native", "work_claimed"),
            ("native", "work_submitted"),
            ("admin", "work_accepted"),
            ("native", "turn_ended"),
        ];
        let event = |((actor, kind), seq): ((&str, &str), i64)| v1::Event {
            seq,
            actor: actor.into(),
            kind: kind.into(),
            work: Some("W1".into()),
            version: Some(seq),
            ..Default::default()
        };
        let events: Vec<v1::Event> = steps.into_iter().zip(1..).map(event).collect();
        let command = |it: &v1::Event| Command {
            actor: it.actor.clone(),
            kind: it.kind.clone(),
            work: "W1".into(),
            version: it.seq,
        };
        let deliveries =
            vec![v1::MessageDelivery { state: DeliveryState::Delivered.into(), ..Default::default() }];
        Story {
            acknowledged: events[..4].iter().map(command).collect(),
            sent: vec!["letter".into()],
            prompts: vec![Prompt {
                member: "native".into(),
                text: format!("letter (Harness prompt {:36})", 1),
            }],
            followed: events[..3].to_vec(),
            events,
            works: vec![v1::Work {
                id: "one".into(),
                handle: "W1".into(),
                title: "honest".into(),
                version: 5,
                status: WorkStatus::Done.into(),
                gates: vec![v1::Gate { status: GateStatus::Passed.into(), ..Default::default() }],
                landed_revision: Some("merge".into()),
                ..Default::default()
            }],
            messages: vec![v1::Message { body: "letter".into(), deliveries, ..Default::default() }],
            run: v1::Run {
                host: "admin".into(),
                members: vec![v1::MemberRun { name: "native".into(), ..Default::default() }],
                integration: Some(v1::Integration { head: Some("merge".into()), ..Default::default() }),
                ..Default::default()
            },
            passed: vec!["tree".into()],
            branch: Branch {
                heads: vec![("merge".into(), "tree".into())],
                merges: vec!["merge one".into()],
                files: [("work-W1".into(), "good".into())].into(),
            },
            ..Story::default()
        }
    }

    fn open(title: &str) -> v1::Work {
        v1::Work {
            handle: "W2".into(),
            title: title.into(),
            status: WorkStatus::Open.into(),
            ..Default::default()
        }
    }

    fn alert(kind: &str) -> v1::Alert {
        v1::Alert { kind: kind.into(), work: Some("W2".into()), ..Default::default() }
    }

    #[test]
    fn a_good_story_passes_even_with_a_command_whose_reply_was_lost_and_work_that_has_an_alert() {
        let mut story = good();
        story.acknowledged.pop();
        story.works.push(open("stuck"));
        story.run.alerts.push(alert("no_progress"));
        assert_eq!(judge(&story), []);
    }

    #[test]
    fn mail_about_a_work_may_be_quoted_in_each_turn_on_it() {
        let mut story = good();
        story.messages.push(v1::Message {
            body: "words".into(),
            work: Some("W1".into()),
            ..Default::default()
        });
        for seq in [6, 7] {
            story.events.push(v1::Event { seq, ..story.events[4].clone() });
            story.prompts.push(Prompt { member: "native".into(), text: "You wrote earlier: words".into() });
        }
        assert_eq!(judge(&story), []);
    }

    #[test]
    fn each_way_of_breaking_a_promise_is_caught() {
        type Spoil = fn(&mut Story);
        let cases: [(Promise, Spoil); 27] = [
            (NothingLost, |it| it.acknowledged[0].work = "W9".into()),
            (NothingLost, |it| it.works[0].version = 3),
            (NothingLost, |it| it.messages.clear()),
            (NothingLost, |it| it.prompts.clear()),
            (NothingTwice, |it| it.works.push(open("honest"))),
            (NothingTwice, |it| it.messages.push(it.messages[0].clone())),
            (NothingTwice, |it| it.events.push(v1::Event { seq: 6, ..it.events[1].clone() })),
            (OneClaimWinner, |it| {
                it.acknowledged.push(Command { actor: "rival".into(), ..it.acknowledged[1].clone() })
            }),
            (NoPromptTwice, |it| it.prompts.push(Prompt { member: "other".into(), text: "letter".into() })),
            (NoPromptTwice, |it| {
                it.prompts.push(Prompt { member: "other".into(), text: it.prompts[0].text[6..].into() })
            }),
            (NoPromptTwice, |it| {
                it.prompts.push(Prompt { member: "native".into(), text: "unsigned".into() })
            }),
            (Fencing, |it| it.unfenced.push("a call".into())),
            (Fencing, |it| it.works.push(open("ghost"))),
            (EventsWithoutGaps, |it| it.events[4].seq = 6),
            (EventsWithoutGaps, |it| it.followed[2].detail = "rolled back".into()),
            (DoneMeansVerified, |it| it.events[3].actor = "native".into()),
            (DoneMeansVerified, |it| {
                it.events.push(v1::Event { seq: 6, version: Some(6), ..it.events[2].clone() })
            }),
            (DoneMeansVerified, |it| it.works[0].gates[0].set_status(GateStatus::Failed)),
            (DoneMeansVerified, |it| drop(it.branch.files.insert("work-W1".into(), "bad".into()))),
            (GitAgrees, |it| it.branch.files.clear()),
            (GitAgrees, |it| it.branch.merges.push("another one".into())),
            (EveryHeadPassed, |it| it.branch.heads.push(("step".into(), "unchecked".into()))),
            (DoneMeansVerified, |it| it.events[3].actor = "harness".into()),
            (GitAgrees, |it| it.run.integration = None),
            (NoProcessLeft, |it| it.leftovers.push("sleep".into())),
            (FinishesOrAlerts, |it| it.works.push(open("stuck"))),
            (FinishesOrAlerts, |it| (it.works, it.run.alerts) = (vec![open("stuck")], vec![alert("review")])),
        ];
        for (number, (promise, spoil)) in cases.into_iter().enumerate() {
            let mut story = good();
            spoil(&mut story);
            assert!(judge(&story).iter().any(|(broken, _)| *broken == promise), "case {number}: {promise:?}");
        }
    }
}
