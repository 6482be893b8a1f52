//! A Team's merge queue.

use std::time::Duration;

use harness_proto::{
    text::{clip, one_line, some_of, span},
    v1,
};

use super::ago;
use crate::output::{ALARM, table};

const MOST_ROWS: usize = 10;

pub fn queue(queue: &v1::Queue) -> String {
    let works = queue.works.iter().take(MOST_ROWS).map(|work| {
        let wait = work.wait_seconds.map(|seconds| span(Duration::from_secs(seconds.into())));
        [work.place.to_string(), work.work.clone(), wait.unwrap_or_default(), work.standing.clone()]
    });
    let checks = queue.checks.iter().map(|check| {
        let checker = check.checker.clone().unwrap_or_else(|| "(on offer)".to_owned());
        [clip(&check.gate, 60).into(), checker, some_of(&check.works, 8)]
    });
    let mut text = String::new();
    if queue.length > 0 {
        text += &format!("\n{}", table(["PLACE", "WORK", "WAIT", "IN THE QUEUE, IT"], works));
    }
    if let more @ 1.. = (queue.length as usize).saturating_sub(MOST_ROWS) {
        text += &format!("and {more} more; `harness work why W` gives any one's place\n");
    }
    if !queue.checks.is_empty() {
        text += &format!("\n{}", table(["CHECKING", "ON", "WORKS"], checks));
    }
    if !queue.red.is_empty() {
        let repair =
            queue.repair.as_ref().map(|work| format!(" {work} is to mend that.")).unwrap_or_default();
        text += &format!(
            "\n{ALARM}Red:{ALARM:#} the integration branch fails {} by itself.{repair}\n",
            one_line(&some_of(&queue.red, 5))
        );
    }
    for v1::FlakyCheck { gate, flakes, last_at } in &queue.flaky {
        let (gate, failures) = (one_line(&clip(gate, 60)), if *flakes == 1 { "failure" } else { "failures" });
        text += &format!(
            "\n{ALARM}Flaky:{ALARM:#} {gate} has had {flakes} {failures} that did not repeat, the last {}.\n",
            ago(*last_at)
        );
    }
    text
}
