//! The console over HTTP: logging in, who may see what, and the views. `providers/browser.rs` has the pages at work.

use harness_proto::invitation::Invitation;
use harness_tests::{Http, Machine, Puppet, Space, each, free_address, text};
use serde_json::json;

use crate::agents::team_of_one;

#[test]
fn a_link_logs_in_once_and_a_login_ends_with_its_person() {
    let space = Space::with_run();
    let (mate, site) = (space.teammate("mate"), Http::to(&space.console));
    let log_in = || {
        let link = mate.ok("console")["url"].clone();
        assert_eq!(site.bearing(text(&link).rsplit('=').next().unwrap()).get("/").status, 403);
        let preview = site.with("accept", "text/html").get(text(&link));
        let followed = site.post(text(&link), &[]);
        assert_eq!([preview.status, followed.status, site.post(text(&link), &[]).status], [200, 200, 403]);
        assert!(![&preview, &followed].iter().any(|it| it.headers.contains_key("set-cookie")));
        site.bearing(text(&followed.json()["token"]))
    };
    let (one, other) = (log_in(), log_in());
    assert_eq!(
        [one.get("/").status, one.post("/logout", &[]).status, one.get("/").status, other.get("/").status],
        [200, 204, 403, 200]
    );

    let late = mate.ok("console")["url"].clone();
    space.database().column("UPDATE console_login SET expires_at = now() WHERE is_link");
    assert_eq!(site.post(text(&late), &[]).status, 403);
    space.ok("person revoke mate");
    assert_eq!(other.get("/").status, 403);
}

#[test]
fn a_login_that_was_a_cookie_opens_nothing_however_it_is_sent() {
    let space = Space::with_run();
    let (site, token) = (Http::to(&space.console), text(&space.ok("console --token")["token"]).to_owned());
    let fingerprint =
        text(&space.ok("person invite pat")["token"]).parse::<Invitation>().unwrap().ca_fingerprint;
    let name = format!("harness-{:08x}-login", u32::from_be_bytes(fingerprint[..4].try_into().unwrap()));
    let as_cookie = site.with("cookie", &format!("{name}={token}"));
    assert_eq!([site.bearing(&token).get("/").status, as_cookie.get("/").status], [200, 403]);

    // As version 0.1.0 stored the logins that it put in cookies.
    space.database().column(&format!("UPDATE console_login SET secret_hash = sha256('{token}')"));
    assert_eq!([site.bearing(&token).get("/").status, as_cookie.get("/").status], [403, 403]);

    let navigation = |path: &str| as_cookie.with("accept", "text/html").get(path);
    assert_eq!(navigation("/teams/alpha").status, 403);
    assert_eq!(navigation("/teams/alpha").body, navigation("/teams/nobody").body);
}

#[test]
fn every_route_refuses_those_who_may_not_use_it() {
    let (space, dev) = team_of_one();
    space.ok("work create --title One --owner dev");
    let (turn, site) = (dev.next_turn(), Http::to(&space.console));
    let request = space.ok("request authorize --change Deploy --blast-radius All")["id"].clone();
    let (own, node) = (space.member("dev")["member_run_id"].clone(), space.ok("node show")["id"].clone());
    let (anonymous, guesser) = (site.clone(), site.bearing("harness1-console-00"));
    let (outsider, mate) = (space.http(&space.person("outsider")), space.http(&space.teammate("mate")));
    let (agent, admin) = (site.bearing(&turn.variables["HARNESS_CAPABILITY"]), space.http(&space));
    space.wait_for_events("turn_started", 1);

    let table: [(&str, &str, &[&Http]); 21] = [
        ("/", "", &[&agent]),
        ("/start", "", &[&agent]),
        ("/teams", "", &[&agent]),
        ("/teams/{team}", "", &[&agent, &outsider]),
        ("/teams/{team}/report", "", &[&agent, &outsider]),
        ("/teams/{team}/work", "", &[&agent, &outsider]),
        ("/teams/{team}/work/{work}", "", &[&agent, &outsider]),
        ("/teams/{team}/work/{work}/diff", "", &[&agent, &outsider]),
        ("/teams/{team}/work/{work}/log", "", &[&agent, &outsider]),
        ("/requests/{id}", text(&request), &[&agent, &outsider]),
        ("/nodes", "", &[&agent]),
        ("/knowledge", "", &[&agent]),
        ("/knowledge/{id}", text(&request), &[&agent]),
        ("/act", "", &[&agent, &outsider, &mate]),
        ("/login", "", &[&agent]),
        ("/logout", "", &[&agent]),
        ("/v1/views/member-workbench/{id}", text(&own), &[&outsider, &mate, &admin]),
        ("/v1/views/team-workspace/{team}", "", &[&outsider]),
        ("/v1/views/host-console/{team}", "", &[&agent, &outsider, &mate]),
        ("/v1/views/operator/{id}", text(&node), &[&agent, &outsider, &mate]),
        ("/v1/views/global-work", "", &[&agent]),
    ];
    let source = include_str!("../../control-plane/src/console/mod.rs");
    let routes = source.split(".route(").skip(1).map(|rest| rest.split('"').nth(1).unwrap());
    assert!(routes.filter(|route| !route.starts_with("/assets/")).eq(table.map(|(route, ..)| route)));

    let cancel = [("do", "cancel"), ("team", "alpha"), ("work", "W1")];
    space.database().unchanged_by(|| {
        for (route, id, refused) in table {
            let path = route.replace("{team}", "alpha").replace("{work}", "W1").replace("{id}", id);
            for (index, caller) in [&anonymous, &guesser].iter().chain(refused).enumerate() {
                let answer = if ["/act", "/login", "/logout"].contains(&route) {
                    caller.post(&path, &cancel)
                } else {
                    caller.get(&path)
                };
                assert_eq!(
                    (answer.status, &answer.json()["error"]["code"]),
                    (403, &json!("NOT_AUTHORIZED")),
                    "{route}, caller {index}"
                );
            }
        }
        let elsewhere = [
            ("origin", "http://127.0.0.1:1"),
            ("origin", "null"),
            ("sec-fetch-site", "cross-site"),
            ("sec-fetch-site", "same-site"),
        ];
        for (name, value) in elsewhere {
            assert_eq!(
                ["/act", "/logout"].map(|path| admin.with(name, value).post(path, &cancel).status),
                [403; 2]
            );
        }
        let decide = [("do", "accept_request"), ("target", text(&request))];
        assert_eq!(admin.post("/act", &[("do", "nothing")]).status, 400);
        assert_eq!(mate.post("/act", &decide).status, 403);
        let about = [("team", "alpha"), ("work", "W1"), ("target", "dev"), ("text", "X"), ("objective", "X"), ("agents", "2")];
        let for_the_host = "create_run revert retry depend halt cancel_run add_agent add_person remove_member scale instruct add_helper";
        for (action, caller) in for_the_host.split(' ').flat_map(|action| [(action, &mate), (action, &outsider)]) {
            let fields = [&[("do", action), ("provider", "dev")], &about[..]].concat();
            let fields = Vec::from_iter(fields.into_iter().map(|it| if it.0 == "target" && action == "depend" { ("target", "W1") } else { it }));
            assert_eq!(caller.post("/act", &fields).status, 403, "{action}");
        }
        assert_eq!(outsider.post("/act", &[&[("do", "preview")], &about[..]].concat()).status, 403);
        let on_the_node = [("do", "create_run"), ("node", text(&node)), ("objective", "X"), ("provider", "dev")];
        assert_eq!(mate.post("/act", &on_the_node).status, 403);
        assert!(mate.page("/start").contains("None of your Nodes") && !outsider.page("/teams").contains("alpha"));
        assert_eq!(admin.get("/logout").status, 404);
    });
    let in_a_session = space.http(&space.with("CLAUDE_CODE_SESSION_ID", "one"));
    assert_eq!(
        in_a_session.post("/act", &[("do", "accept_request"), ("target", text(&request))]).status,
        403
    );
    assert_eq!(
        admin.with("origin", &space.console).post("/act", &cancel).json()["notice"],
        "W1 is cancelled."
    );
}

#[test]
fn the_views_show_each_role_its_part_and_deliver_nothing() {
    let (space, dev) = team_of_one();
    space.ok("work create --title One --owner dev --check 'cat missing'");
    space.ok("work create --title Mine --owner admin --depends-on W1");
    let turn = dev.next_turn();
    turn.act("start");
    turn.act("report --kind finding --body Odd");
    turn.act("block --reason Stuck");
    let mail = space.ok("team-run send --to dev --body Hello");
    let (agent, admin) =
        (Http::to(&space.console).bearing(&turn.variables["HARNESS_CAPABILITY"]), space.http(&space));
    let path = format!("/v1/views/member-workbench/{}", text(&space.member("dev")["member_run_id"]));

    let bench = agent.get(&path).json();
    assert_eq!(
        [&bench["works"][0]["gates"][0]["name"], &bench["findings"][0]["detail"], &bench["session"]["state"]],
        ["check:cat missing", "Odd", "in_turn"]
    );
    assert_eq!(
        (&bench["inbox"]["messages"][0]["id"], &space.state_of(&mail)),
        (&mail["id"], &json!("queued"))
    );
    assert_eq!(
        admin
            .get(&format!("/v1/views/member-workbench/{}", text(&space.member("admin")["member_run_id"])))
            .json()["works"][0]["title"],
        "Mine"
    );

    let workspace = agent.get("/v1/views/team-workspace/alpha").json();
    assert_eq!(each(&workspace["board"], "count"), [1, 0, 1, 0, 0, 0]);
    let pause =
        workspace["actions"].as_array().unwrap().iter().find(|action| action["name"] == "pause").unwrap();
    assert!(text(&pause["refusal"]).contains("Host"));
    assert_eq!(each(&admin.get("/v1/views/host-console/alpha").json()["blocked"], "reason"), ["Stuck"]);
    assert_eq!(
        each(
            &admin.get(&format!("/v1/views/operator/{}", text(&workspace["run"]["node"]))).json()["sessions"],
            "member"
        ),
        ["dev"]
    );
    assert_eq!(each(&admin.get("/v1/views/global-work").json()["needs"]["alerts"], "kind"), ["blocked"]);

    space.ok("team-run close --member dev");
    space.ok("team-run reopen --member dev");
    assert_eq!(agent.get(&path).status, 403);
}

#[test]
fn a_teams_page_is_no_larger_for_10000_works_than_for_100() {
    let space = Space::up();
    let dev = Puppet::on(&space, "dev");
    let sizes = [("small", 100), ("large", 10_000)].map(|(name, count)| {
        let team = space.team(name, &format!("--member {}", dev.spec()));
        team.ok("team-run pause");
        team.write(
            "plan.toml",
            (0..count).map(|n| format!("[[work]]\nkey = 'k{n}'\ntitle = 'Task {n}'\n")).collect::<String>(),
        );
        team.ok("work import plan.toml");
        team.ok("work cancel W1");
        assert_eq!(team.ok("team-run status")["works"]["open"], count - 1);
        space.http(&space).get(&format!("/teams/{name}")).body.len()
    });
    assert!(sizes[1] < sizes[0] + 300, "{sizes:?}");
    let rest = space.http(&space).get("/teams/large/work?status=open").body;
    assert!(rest.contains("Task 9999") && rest.contains("There is more"));

    let site = space.http(&space);
    assert!(site.page("/teams/large/work?q=task+4711").contains("Search W4712 Task 4711 Open"));
    assert!(site.page("/teams/large?tab=timeline").contains("There is more. Earlier Newest Oldest"));
    assert!(site.page("/teams/large?tab=timeline&oldest=1").contains("Search admin team created large"));
}

#[test]
fn beyond_loopback_it_takes_a_certificate_or_a_declared_proxy() {
    let (machine, port) = (Machine::default(), free_address()[10..].to_owned());
    let up = format!("up --listen {} --console-listen 0.0.0.0:{port}", free_address());
    assert!(text(&machine.refused(&up, "INVALID_ARGUMENT")["message"]).contains("plain HTTP"));
    machine.refused(
        &format!("{up} --console-behind-proxy --console-url http://console.example"),
        "INVALID_ARGUMENT",
    );

    let site = format!("https://localhost:{port}");
    let renew = || {
        let made = rcgen::generate_simple_self_signed(["localhost".to_owned()]).unwrap();
        machine.write("key.pem", made.signing_key.serialize_pem());
        machine.write("chain.pem", made.cert.pem().replace('\n', "\r\n"));
        let roots = [reqwest::Certificate::from_der(made.cert.der()).unwrap()];
        let client =
            reqwest::Client::builder().tls_certs_only(roots).redirect(reqwest::redirect::Policy::none());
        Http { client: client.build().unwrap(), ..Http::to(&site) }
    };
    let first = renew();
    let up = up.replace("0.0.0.0", "127.0.0.1");
    assert_eq!(
        machine
            .ok(&format!("{up} --console-certificate chain.pem --console-key key.pem --console-url {site}"))
            ["console_url"],
        site
    );
    let login = first.post(text(&machine.ok("console")["url"]), &[]).json();
    assert_eq!(first.bearing(text(&login["token"])).get("/").status, 200);
    assert_eq!(renew().get("/assets/icon.svg").status, 200);

    machine.ok("down");
    machine.ok(&format!("{up} --console-behind-proxy --console-url https://console.example"));
    let (link, inner) = (machine.ok("console")["url"].clone(), Http::to(&format!("http://127.0.0.1:{port}")));
    assert_eq!(inner.post(text(&link).strip_prefix("https://console.example").unwrap(), &[]).status, 200);
}
