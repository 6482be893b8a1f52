//! Every pair of statuses, and who is woken by what.

use super::{Status::*, *};
use crate::domain::{delivery::Wakes, examples};

const ALL: [Status; 7] = [Requested, Accepted, InProgress, Blocked, Completed, Declined, Cancelled];

/// `dev` asks `owner`.
fn scene(kind: Kind, status: Status) -> (Request, impl Fn(&str) -> RequestActor) {
    let team = examples::team();
    let actor = move |name: &str| {
        let member = team.named(name).unwrap();
        RequestActor::new(Address::member(&team, member), !member.is_agent(), [&team])
    };
    let asked = Asked {
        kind,
        body: "May I?".to_owned(),
        urgency: Urgency::Normal,
        desired_response: DesiredResponse::Action,
        blast_radius: String::new(),
        options: vec![],
        limits: String::new(),
        expected_evidence: String::new(),
        input_revision: None,
    };
    let request =
        Request::new(actor("dev").who, actor("owner").who, asked, None, SystemTime::UNIX_EPOCH).unwrap();
    (Request { status, ..request }, actor)
}

fn because() -> Grounds {
    Grounds { reason: "Because".to_owned(), evidence: vec![] }
}

#[test]
fn of_all_pairs_of_statuses_eleven_are_legal_and_each_ending_has_a_response() {
    let legal = [
        (Requested, Accepted),
        (Requested, Declined),
        (Requested, Cancelled),
        (Accepted, InProgress),
        (Accepted, Blocked),
        (Accepted, Cancelled),
        (InProgress, Blocked),
        (InProgress, Completed),
        (InProgress, Cancelled),
        (Blocked, InProgress),
        (Blocked, Cancelled),
    ];
    for kind in [Kind::Question, Kind::Authorization, Kind::Delegation] {
        for (from, to) in ALL.into_iter().flat_map(|from| ALL.map(|to| (from, to))) {
            let (request, actor) = scene(kind, from);
            let outcome = request.step(&actor("owner"), None, to, because()).map(|(after, _)| after);
            let expected =
                if legal.contains(&(from, to)) { Ok((to, Version(2))) } else { Err(Code::InvalidTransition) };
            assert_eq!(
                outcome.as_ref().map(|it| (it.status, it.version)).map_err(|it| it.code),
                expected,
                "{kind}: {from} to {to}"
            );
            assert!(outcome.is_err() || !to.is_final() || outcome.unwrap().response.is_some());
        }
    }
}

#[test]
fn an_agent_can_withdraw_an_authorization_and_do_nothing_else_to_it() {
    for (from, to) in ALL.into_iter().flat_map(|from| from.next().iter().map(move |to| (from, *to))) {
        let (request, actor) = scene(Kind::Authorization, from);
        for agent in [actor("dev"), actor("lead"), RequestActor { in_person: false, ..actor("owner") }] {
            assert_eq!(request.step(&agent, None, to, because()).is_ok(), to == Cancelled, "{from} to {to}");
            assert!(request.respond(&agent, None, Answer::Act, "Yes".to_owned()).is_err());
        }
        assert!(request.step(&actor("qa"), None, to, because()).is_err());
    }
}

#[test]
fn an_approval_wakes_its_asker_once_however_it_is_given() {
    let (asked, actor) = scene(Kind::Authorization, Requested);
    let wakes = |messages: &[CrossTeamMessage]| {
        messages.iter().filter(|message| message.wakes != Wakes::Never).count()
    };
    let (approved, messages) = asked.respond(&actor("owner"), None, Answer::Act, "Yes".to_owned()).unwrap();
    assert_eq!((approved.status, wakes(&messages)), (Requested, 1));
    for (start, expected) in [(asked, 1), (approved, 0)] {
        let (_, woken) =
            [Accepted, InProgress, Completed].into_iter().fold((start, 0), |(request, woken), to| {
                let (after, messages) = request.step(&actor("owner"), None, to, because()).unwrap();
                (after, woken + wakes(&messages))
            });
        assert_eq!(woken, expected);
    }
}
