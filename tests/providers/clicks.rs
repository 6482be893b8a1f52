//! In the console, a redraw does not change what a click does.

use harness_tests::{Browser, Space};
use serde_json::Value;

use crate::{
    browser::team,
    double_clicks::{ASK, AUTHORIZE},
};

#[test]
fn what_arrives_above_the_pointer_moves_nothing_under_it() {
    let space = Space::with_run();
    let (mate, browser) = (space.teammate("mate"), Browser::of(&space));
    let question = mate.ok(ASK)["id"].clone();
    browser.fill("#needs textarea", "That one");
    browser.point_at("Answer");
    let authorization = mate.ok(AUTHORIZE)["id"].clone();
    browser.until(
        "document.querySelector('[value=accept_request]') && !document.querySelector('[data-settling]')",
    );
    browser.click_here();
    space.until(&format!("request show {question}"), |request| request["response"]["text"] == "That one");
    assert_eq!(space.ok(&format!("request show {authorization}"))["response"], Value::Null);
}

#[test]
fn a_choice_stays_the_same_member_when_others_leave_and_is_refused_by_name_when_that_one_does() {
    let (space, _) = team();
    let browser = Browser::of(&space);
    for name in ["ann", "ben", "cy"] {
        space.ok(&format!("team add-member {name}:developer:dev"));
    }
    space.ok("team-run pause");
    browser.go("/teams/alpha");
    for (leaver, outcome) in [("ann", "#column-open"), ("ben", "[role=alert]")] {
        browser.click("New Work");
        browser.fill("[name=title]", "Mine");
        browser.fill("#new-work [name=owner]", "ben");
        space.ok(&format!("team remove-member {leaver}"));
        browser.until(&format!("!document.getElementById('members').innerText.includes('{leaver}')"));
        browser.click("Create");
        browser.sees(outcome, "ben");
    }
    assert_eq!(space.events("work_created").len(), 1);
}
