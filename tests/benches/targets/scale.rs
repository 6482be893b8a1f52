//! Whether a large board, or a large plan, costs more than it should.

use std::time::{SystemTime, UNIX_EPOCH};

use futures::{StreamExt, stream};
use harness_proto::{Rpc, call, v1};
use harness_tests::{Http, Puppet, Space, block_on, text, wait_until};
use tonic::{Request, transport::Channel};
use uuid::Uuid;

use crate::figure::{Figure, in_turns, side_by_side, time};

/// A space of its own, with one Team. One of its agents is in a turn, and another is idle with nothing for its role.
struct Board {
    size: usize,
    channel: Channel,
    scope: Option<v1::Scope>,
    /// From before its last ten changes.
    cursor: i64,
    /// The same moment, in seconds.
    since: u64,
    browser: Http,
    page: String,
    space: Space,
}

pub fn boards() -> Vec<Figure> {
    let boards = [100_000, 100].map(Board::with);
    let compare = |name: &str, times: usize, attempt: fn(&Board) -> f64| {
        Figure::times(
            &format!("{name}, 100,000 Works against 100"),
            side_by_side(times, |side| attempt(&boards[side])),
            1.5,
        )
    };
    vec![
        compare("Show", 500, |board| {
            let work = format!("W{}", fastrand::usize(1..=board.size));
            time(|| board.call(v1::GetWorkRequest { scope: board.scope.clone(), work, wait_ms: 0 }))
        }),
        compare("`board-summary`", 500, |board| {
            time(|| board.call(v1::GetBoardSummaryRequest { scope: board.scope.clone() }))
        }),
        compare("`list --since`", 500, |board| {
            let request = v1::ListWorksRequest {
                scope: board.scope.clone(),
                since: board.cursor,
                ..Default::default()
            };
            time(|| assert_eq!(board.call(request).works.len(), 10))
        }),
        compare("The Team page", 200, |board| board.time_page("", "Long")),
        compare("The page that finds one Work by two words", 200, |board| {
            let number = fastrand::usize(2..=board.size);
            board.time_page(&format!("&tab=work&q=mend+part{number}"), &format!("/work/W{number}\""))
        }),
        compare("The page with the first events", 200, |board| {
            board.time_page("&tab=timeline&oldest=1", "Long")
        }),
        compare("The report of ten Works", 200, |board| {
            board.time_page(
                &format!("&tab=report&since={}", board.since),
                &format!("reported-W{}\"", board.size),
            )
        }),
        // Last, because it makes the boards larger. In threes, so that what one sets off is felt by the next.
        compare("Create", 20, |board| {
            let create = |_| {
                let (scope, idempotency_key) = (board.scope.clone(), Uuid::new_v4().to_string());
                drop(board.call(v1::CreateWorkRequest { scope, idempotency_key, work: Some(draft(0)) }))
            };
            time(|| (0..3).for_each(create)) / 3.0
        }),
    ]
}

fn draft(number: usize) -> v1::WorkDraft {
    v1::WorkDraft {
        key: number.to_string(),
        title: format!("Mend part{number} of the parser, so that it takes what users write"),
        context:
            "It drops the last line of a file that has no line end. Keep that line, and add a test for it. "
                .repeat(4),
        eligible_roles: vec!["developer".to_owned()],
        ..Default::default()
    }
}

impl Board {
    /// Nine in ten of its Works have been cancelled, by a command each.
    fn with(size: usize) -> Self {
        let space = crate::space();
        let dev = Puppet::on(&space, "dev");
        space.open_run("--member dev:developer:dev --member tester:tester:dev");
        space.ok("work create --title Long --owner dev");
        dev.next_turn().act("start");
        let run = space.ok("team-run status");
        let mut board = Self {
            size,
            channel: space.channel("login"),
            scope: Some(v1::Scope { team: text(&run["team_id"]).to_owned(), ..Default::default() }),
            cursor: 0,
            since: 0,
            browser: space.http(&space),
            page: text(&run["dashboard_url"]).to_owned(),
            space,
        };
        for plan in Vec::from_iter(2..=size).chunks(10_000) {
            let works = plan.iter().copied().map(draft).collect();
            board.call(v1::ImportWorksRequest { scope: board.scope.clone(), works, ..Default::default() });
        }
        let finished: Vec<usize> = (1..=size).filter(|number| number % 10 != 1).collect();
        let (earlier, last) = finished.split_at(finished.len() - 10);
        board.cancel(earlier);
        board.cursor = board.call(v1::GetRunRequest { scope: board.scope.clone() }).run.unwrap().cursor;
        let now = || SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_secs();
        board.since = now() + 1;
        wait_until("the next second", || now() >= board.since);
        board.cancel(last);
        board.space.database().column("VACUUM ANALYZE");
        board.space.database().column("CHECKPOINT");
        board
    }

    fn cancel(&self, numbers: &[usize]) {
        block_on(stream::iter(numbers).for_each_concurrent(4, async |number| {
            let command = v1::WorkCommand {
                scope: self.scope.clone(),
                work: format!("W{number}"),
                ..Default::default()
            };
            let request = v1::CancelWorkRequest { command: Some(command), ..Default::default() };
            call(&self.channel, Request::new(request)).await.unwrap();
        }));
    }

    fn time_page(&self, query: &str, shows: &str) -> f64 {
        time(|| assert!(self.browser.get(&format!("{}{query}", self.page)).body.contains(shows), "{query}"))
    }

    fn call<R: Rpc>(&self, request: R) -> R::Response {
        block_on(call(&self.channel, Request::new(request))).unwrap()
    }
}

/// Each Work depends on the one before it, and on another. A format is its file's name, its heading, and a Work's text.
pub fn import() -> Vec<Figure> {
    let formats = [
        (
            "TOML",
            "plan.toml",
            "",
            "[[work]]\nkey = 'KEY'\ntitle = 'TITLE'\ndepends_on = ['BEFORE', 'OTHER']\n",
        ),
        ("CSV", "plan.csv", "Key,Title,Depends on\n", "KEY,TITLE,\"BEFORE, OTHER\"\n"),
        ("Markdown", "plan.md", "", "- [ ] TITLE\n  Key: KEY\n  Depends on: BEFORE, OTHER\n"),
    ];
    let (space, mut teams) = (crate::space(), 0..);
    let figures = formats.map(|(format, file, heading, item)| {
        let mut import = |size: usize| {
            let team = space.team(&format!("team{}", teams.next().unwrap()), "");
            team.ok("work create --title First");
            let key = |number: usize| if number == 0 { "W1".to_owned() } else { format!("k{number}") };
            let items = (1..=size).map(|number| {
                let keys = [("KEY", number), ("BEFORE", number - 1), ("OTHER", fastrand::usize(..number))];
                keys.iter().fold(item.replace("TITLE", &"t".repeat(60)), |text, (name, number)| {
                    text.replace(name, &key(*number))
                })
            });
            space.write(file, heading.to_owned() + &items.collect::<String>());
            time(|| team.read(&format!("work import {file}")))
        };
        let times = in_turns(|| (import(10_000), import(1000)));
        Figure::times(&format!("Importing 10,000 Works from {format}, against 1,000"), times, 12.0)
    });
    figures.into()
}
