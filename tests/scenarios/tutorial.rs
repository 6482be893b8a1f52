//! The tutorial, typed as it is written.

use harness_tests::{Machine, Outcome, binary};
use regex::Regex;

const TUTORIAL: &str = include_str!("../../docs/tutorial.md");

fn blocks(language: &str) -> impl Iterator<Item = &'static str> {
    TUTORIAL.split("```").filter_map(move |block| block.strip_prefix(language)?.strip_prefix('\n'))
}

/// Less what differs from run to run: paths, numbers, ids, and the Node's name.
fn steady(line: &str) -> String {
    let varying = Regex::new(r"\S*/\S*|\S*\d\S*|verified +\S+").unwrap();
    Vec::from_iter(varying.replace_all(line, "_").split_whitespace()).join(" ")
}

#[test]
fn the_tutorials_commands_print_what_it_shows() {
    let machine = Machine::default();
    machine.write("agent.sh", blocks("sh").next().unwrap());
    machine.sh(&format!(
        "ln -s {} bin && git config --global user.name admin && git config --global user.email admin@harness.invalid",
        binary().display()
    ));
    let mut shell = machine.within(".");
    for step in blocks("console").flat_map(|block| block.strip_prefix("$ ").unwrap().split("\n$ ")) {
        let (command, shown) = step.split_once('\n').unwrap_or((step, ""));
        let outcome = Outcome::of(shell.command("/bin/sh").args(["-c", &format!("exec 2>&1; {command}")]));
        println!("$ {command}\n{}", outcome.stdout);
        assert_eq!(outcome.status == Some(0), !shown.starts_with("wanted"), "{command}");
        let printed: Vec<String> = outcome.stdout.lines().map(steady).collect();
        for line in shown.lines().filter(|line| line.trim() != "…") {
            assert!(printed.contains(&steady(line)), "`{command}` did not print {line:?}");
        }
        if let Some((_, folder)) = command.split_once("&& cd ") {
            shell = shell.within(folder);
        }
    }
}
