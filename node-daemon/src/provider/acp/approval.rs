//! Which of an agent's prompts the user wants a person to answer. The protocol does not say why an agent asks, and
//! Kimi and Gemini ask about most things, so their users' rules are read here. A rule is taken at its widest.

use std::{fs, path::Path};

use harness_proto::file;
use regex::Regex;
use serde_json::Value;

use crate::{config::profile::Profile, provider::wire::first_text};

pub enum ApprovalRules {
    Rules(Vec<Rule>),
    /// OpenCode asks only where a rule says to, and before it leaves its folder, which is for the ceiling to rule on.
    AllButLeavingItsFolder,
}

pub struct Rule {
    tool: String,
    /// For a shell: what is found in the commands that it covers.
    command: Option<Regex>,
}

impl ApprovalRules {
    /// `state` is the agent's folder of settings, and `directory` the one that it works in.
    pub fn of(profile: Profile, state: &Path, directory: &Path) -> Self {
        let read = |path: &Path| -> Option<Value> { toml::from_str(&fs::read_to_string(path).ok()?).ok() };
        Self::Rules(match profile {
            Profile::OpenCode => return Self::AllButLeavingItsFolder,
            Profile::Kimi => read(&state.join("config.toml")).iter().flat_map(kimi_rules).collect(),
            Profile::Gemini => {
                let folders = [
                    state.join("policies"),
                    directory.join(".gemini/policies"),
                    "/etc/gemini-cli/policies".into(),
                ];
                let files = folders.iter().flat_map(|folder| file::entries(folder));
                files.filter_map(|file| read(&file.path())).flat_map(|policy| gemini_rules(&policy)).collect()
            }
            _ => Vec::new(),
        })
    }

    /// `command` is the call's, if the agent has announced it.
    pub fn cover(&self, call: &Value, command: Option<&str>) -> bool {
        let Self::Rules(rules) = self else {
            return ["directories", "parentDir"].iter().all(|key| call["rawInput"][key].is_null());
        };
        let (title, kind) = (call["title"].as_str().unwrap_or_default(), &call["kind"]);
        let command = command.or((kind == "execute").then_some(title));
        rules.iter().any(|rule| {
            let is_its_tool = match rule.tool.as_str() {
                "run_shell_command" => kind == "execute",
                "write_file" | "replace" => kind == "edit",
                "web_fetch" => kind == "fetch",
                name => {
                    kind != "execute" && kind != "edit" && title.contains(name.trim_end_matches('*'))
                        || name == "*"
                }
            };
            is_its_tool && rule.command.as_ref().zip(command).is_none_or(|(pattern, it)| pattern.is_match(it))
        })
    }
}

/// The shell command in news of a call. Before it asks, Kimi gives the call's arguments only as text.
pub fn command_in(update: &Value) -> Option<String> {
    let streamed = update["content"][0]["content"]["text"].as_str().filter(|text| text.ends_with('}'));
    let arguments: Option<Value> = streamed.and_then(|text| serde_json::from_str(text).ok());
    Some(update.get("rawInput").or(arguments.as_ref())?["command"].as_str()?.to_owned())
}

/// A value that may be one, or a list.
fn each(value: &Value) -> &[Value] {
    match value {
        Value::Null => &[],
        Value::Array(all) => all,
        one => std::slice::from_ref(one),
    }
}

/// Each has a pattern such as `Bash(git push*)`.
fn kimi_rules(config: &Value) -> Vec<Rule> {
    let listed = each(&config["permission"]["rules"]).iter().filter(|rule| rule["decision"] == "ask");
    let rules = listed.chain(each(&config["permission"]["ask"])).filter_map(|rule| {
        let pattern = first_text([rule, &rule["pattern"], &rule["tool"]])?;
        let (tool, glob) = pattern.trim_end_matches(')').split_once('(').unwrap_or((pattern, ""));
        let words: Vec<String> = glob.split(['*', '?']).map(|part| regex::escape(part.trim())).collect();
        let is_plain = tool == "Bash" && !glob.contains(['{', '[', '!']);
        Some(Rule { tool: tool.to_owned(), command: Regex::new(&words.join(".*")).ok().filter(|_| is_plain) })
    });
    rules.collect()
}

fn gemini_rules(policy: &Value) -> Vec<Rule> {
    let mut rules: Vec<Rule> = Vec::new();
    for rule in each(&policy["rule"]).iter().filter(|rule| rule["decision"] == "ask_user") {
        let texts = |key: &str| each(&rule[key]).iter().filter_map(Value::as_str);
        let prefixes = texts("commandPrefix").map(regex::escape);
        let patterns: Vec<String> = prefixes.chain(texts("commandRegex").map(str::to_owned)).collect();
        let tools: Vec<&str> = match texts("mcpName").next() {
            Some(server) => vec![server],
            None if !patterns.is_empty() => vec!["run_shell_command"],
            None => texts("toolName").collect(),
        };
        let command = Regex::new(&patterns.join("|")).ok();
        rules.extend(tools.into_iter().map(|tool| Rule { tool: tool.to_owned(), command: command.clone() }));
    }
    rules
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_rule_covers_its_own_tool_and_commands_and_no_others() {
        let gemini = ApprovalRules::Rules(gemini_rules(&json!({"rule": [
            {"commandPrefix": ["git push", "npm publish"], "decision": "ask_user"},
            {"toolName": "web_fetch", "decision": "ask_user"},
            {"mcpName": "tracker", "toolName": "*", "decision": "ask_user"},
            {"toolName": "write_file", "decision": "allow"},
        ]})));
        let covers = |kind: &str, title: &str| gemini.cover(&json!({"kind": kind, "title": title}), None);
        assert!(
            covers("execute", "make && npm publish")
                && covers("fetch", "x")
                && covers("other", "close (tracker)")
        );
        assert!(
            !covers("execute", "ls tracker")
                && !covers("edit", "tracker.rs")
                && !covers("other", "work (harness)")
        );

        let kimi = ApprovalRules::Rules(kimi_rules(
            &json!({"permission": {"ask": ["Bash(git push *)", {"tool": "FetchURL"}]}}),
        ));
        let covers = |title: &str, command| kimi.cover(&json!({"title": title}), command);
        assert!(covers("Bash", Some("git push")) && covers("Bash", None) && covers("FetchURL", None));
        assert!(!covers("Bash", Some("git pull")) && !covers("Write", None));
    }
}
