//! Searching a Team's Work, mail and events, and paging through them.

use harness_proto::{
    call,
    v1::{self, FindKind},
};
use harness_tests::{Machine, Space, block_on};
use tonic::Request;

fn find(person: &Machine, kind: FindKind, asked: v1::FindRequest) -> v1::FindResponse {
    block_on(call(&person.channel("login"), Request::new(v1::FindRequest { kind: kind.into(), ..asked })))
        .unwrap()
}

fn words(text: &str) -> v1::FindRequest {
    v1::FindRequest { text: text.to_owned(), ..Default::default() }
}

fn works(person: &Machine, asked: v1::FindRequest) -> String {
    Vec::from_iter(find(person, FindKind::Work, asked).works.into_iter().map(|work| work.handle)).join(" ")
}

#[test]
fn work_is_found_by_its_words_its_handle_and_its_filters() {
    let space = Space::with_run();
    space.ok("work create --title 'Parse the ÜBER config' --context 'It lives in src/loader/mod.rs' --priority urgent");
    space.ok("work create --title '設計する' --completion-criteria 'Caches are cleared' --owner admin");
    space.ok("work create --title 'Parsing dates' --owner admin");
    space.ok("work update W3 --context 'Mind the zebra'");
    space.ok("work cancel W2 --reason Obsolete");
    space.team("beta", "").ok("work create --title 'Parse more'");
    space.ok("team-run cancel --team beta");
    space.ok("team archive beta");

    let table = [
        ("", "W3 W2 W1"),
        ("parse", "W3 W1"),
        ("über", "W1"),
        ("loader", "W1"),
        ("設計", "W2"),
        ("cache", "W2"),
        ("zebra", "W3"),
        ("obsolete", "W2"),
        ("w2", "W2"),
        ("W9", ""),
        ("config or dates", "W3 W1"),
        ("created", ""),
        ("'; DROP TABLE work; --", ""),
        ("&", ""),
    ];
    assert_eq!(
        table.map(|(text, _)| (text, works(&space, words(text)))),
        table.map(|(text, found)| (text, found.to_owned()))
    );
    let (open, urgent) = (vec![v1::WorkStatus::Open.into()], v1::Priority::Urgent.into());
    assert_eq!(
        works(&space, v1::FindRequest { statuses: open, owner: "admin".to_owned(), ..words("") }),
        "W3"
    );
    assert_eq!(works(&space, v1::FindRequest { priority: urgent, ..words("parse") }), "W1");
}

#[test]
fn nobody_finds_mail_that_they_may_not_read_by_any_search() {
    let space = Space::with_run();
    let (mate, _other) = (space.teammate("mate"), space.teammate("other"));
    space.ok("work create --title One");
    let private = space.ok("team-run send --to other --work-id W1 --body 'The password is tulip'");
    space.ok("team-run send --to mate --body 'Plant a tulip'");
    let bodies = |person: &Machine, text: &str| {
        Vec::from_iter(find(person, FindKind::Mail, words(text)).messages.into_iter().map(|it| it.body))
    };
    assert_eq!(bodies(&space, "tulip"), ["Plant a tulip", "The password is tulip"]);
    for text in ["W1", harness_tests::text(&private["handle"]), "password"] {
        assert_eq!((bodies(&space, text).len(), bodies(&mate, text).len()), (1, 0), "{text}");
    }
    for text in ["password", "sent -password"] {
        assert_eq!(
            (works(&mate, words(text)), find(&mate, FindKind::Events, words(text)).events),
            (String::new(), vec![])
        );
    }
    assert_eq!(find(&mate, FindKind::Events, words("work created")).events[0].detail, "One");
}

#[test]
fn every_list_pages_from_either_end_to_the_other_and_misses_nothing() {
    let space = Space::with_run();
    space.write("plan.md", String::from_iter((1..=230).map(|number| format!("- Task {number}\n"))));
    space.ok("work import plan.md");
    let site = space.http(&space);
    (1..=65)
        .for_each(|number| drop(site.act("send", &[("to", "admin"), ("text", &format!("Task {number}"))])));
    let all = |kind: FindKind, text: &str, oldest_first: bool| {
        let (mut numbers, mut cursor) = (Vec::<i64>::new(), None);
        loop {
            let page = find(&space, kind, v1::FindRequest { oldest_first, cursor, ..words(text) });
            numbers.extend(page.works.iter().map(|work| work.handle[1..].parse::<i64>().unwrap()));
            numbers.extend(page.messages.iter().map(|it| it.seq).chain(page.events.iter().map(|it| it.seq)));
            cursor = page.cursor;
            if cursor.is_none() {
                return numbers;
            }
        }
    };
    let events = space.ok("team-run status")["cursor"].as_u64().unwrap() as usize;
    for (kind, counts) in
        [(FindKind::Work, [230, 230]), (FindKind::Mail, [65, 65]), (FindKind::Events, [events, 230])]
    {
        for (text, count) in ["", "task"].into_iter().zip(counts) {
            let (rising, falling) = (all(kind, text, true), all(kind, text, false));
            assert!(
                rising.len() == count && rising.is_sorted_by(|a, b| a < b),
                "{kind:?} {text}: {rising:?}"
            );
            assert!(rising.iter().eq(falling.iter().rev()), "{kind:?} {text}");
        }
    }
}
