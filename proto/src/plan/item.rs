//! An item of a backlog that was written for people, and how such items become drafts: what each is called, and what it
//! means by the others that it names.

use std::collections::HashMap;

use crate::{
    Code, Error, Result,
    identity::sha256,
    ids::Handle,
    text::{clip, one_line},
    v1::{Priority, WorkDraft},
};

use super::Plan;

/// A longer title is cut short, and its context begins with the whole of it.
const TITLE_BYTES: usize = 200;

#[derive(Default)]
pub struct Item {
    pub line: usize,
    pub title: String,
    pub context: String,
    pub completion_criteria: String,
    /// Empty if it has none.
    pub key: String,
    /// What else other items may call it, such as its number in a list.
    pub aliases: Vec<String>,
    /// The issue that it is.
    pub address: Option<String>,
    pub priority: String,
    pub depends_on: Vec<Mention>,
    pub is_finished: bool,
}

/// Text that names one item or several.
pub struct Mention {
    pub text: String,
    /// False where it may be just prose, and is passed over unless it names items.
    pub is_certain: bool,
}

impl Item {
    /// It does not change with the item's place, or with what becomes of the others.
    fn version(&self) -> String {
        let own = [&self.title, &self.context, &self.completion_criteria, &self.priority];
        let texts = own.into_iter().chain(self.depends_on.iter().map(|mention| &mention.text));
        version(Vec::from_iter(texts.map(String::as_str)).join("\0").as_bytes())
    }
}

pub fn version(content: &[u8]) -> String {
    hex::encode(sha256(content))
}

/// Where a plan was read.
pub struct Place {
    /// As the user gave it.
    pub name: String,
    /// As sources have it. `None` for a pipe.
    pub file: Option<String>,
}

/// Tells apart items that have the same title, by their order.
#[derive(Default)]
pub struct Titles(HashMap<String, usize>);

impl Titles {
    pub fn name(&mut self, title: &str) -> String {
        let title = one_line(title);
        match self.0.entry(title.to_lowercase()).and_modify(|seen| *seen += 1).or_insert(1) {
            1 => title,
            seen => format!("{title} ({seen})"),
        }
    }
}

impl Place {
    /// Plans that come by a pipe are unrelated, and their keys mean nothing from one to the next.
    pub fn source(&self, key: &str, title: &str) -> String {
        match &self.file {
            Some(file) => format!("{file}#{}", if key.is_empty() { title } else { key }),
            None => format!("-#{title}"),
        }
    }

    pub fn refusal(&self, line: usize, cause: &str, next_step: &str) -> Error {
        Code::InvalidArgument.because(format!("{}, line {line}: {cause}", self.name), next_step)
    }

    pub fn plan(&self, mut items: Vec<Item>) -> Result<Plan> {
        let (index, mut titles) = (Index::of(&items), Titles::default());
        for item in items.iter_mut().filter(|item| item.title.len() > TITLE_BYTES) {
            item.context = format!("{}\n\n{}", item.title, item.context).trim_end().to_owned();
            item.title = clip(&item.title, TITLE_BYTES).into_owned();
        }
        let names: Vec<String> = items.iter().map(|item| titles.name(&item.title)).collect();
        let key = |at: usize| if items[at].key.is_empty() { &names[at] } else { &items[at].key }.clone();
        let mut plan = Plan { name: self.name.clone(), ..Plan::default() };
        for (at, item) in items.iter().enumerate().filter(|(_, item)| !item.is_finished) {
            let mut note =
                |text: String| plan.notes.push(format!("{}, line {}: {text}", self.name, item.line));
            let mut depends_on: Vec<String> = Vec::new();
            for mention in &item.depends_on {
                for (name, found) in index.look_up(&mention.text) {
                    let refuse = |cause: &str, next_step: &str| {
                        Err(self.refusal(
                            item.line,
                            &format!("it depends on {:?}, {cause}", clip(name, 80)),
                            next_step,
                        ))
                    };
                    match found {
                        [only] => {
                            depends_on.extend((!items[*only].is_finished && *only != at).then(|| key(*only)))
                        }
                        [] if !mention.is_certain => {}
                        [] if Handle::parse(name).is_some() => depends_on.push(name.to_owned()),
                        // An export keeps its links to issues that it leaves out.
                        [] if is_tracker_key(name) => {
                            note(format!("it does not wait for {name}, which is not in the file."))
                        }
                        [] => {
                            return refuse(
                                "which is no item's title, key or number",
                                "Name an item, or reword the line.",
                            );
                        }
                        [one, other, ..] => {
                            let cause = format!(
                                "which could be line {} or line {}",
                                items[*one].line, items[*other].line
                            );
                            return refuse(&cause, "Give the one that is meant a title or a key of its own.");
                        }
                    }
                }
            }
            let priority = priority(&item.priority).unwrap_or_else(|| {
                note(format!(
                    "the priority {:?} is not known, and counts as normal.",
                    clip(&item.priority, 40)
                ));
                Priority::Unspecified
            });
            plan.drafts.push(WorkDraft {
                key: key(at),
                source: item.address.clone().unwrap_or_else(|| self.source(&item.key, &names[at])),
                source_version: item.version(),
                title: item.title.clone(),
                context: item.context.clone(),
                completion_criteria: item.completion_criteria.clone(),
                priority: priority.into(),
                depends_on,
                ..WorkDraft::default()
            });
        }
        plan.finished = items.len() - plan.drafts.len();
        Ok(plan)
    }
}

/// The items that answer to each name: first by their keys, and then by anything else.
struct Index([HashMap<String, Vec<usize>>; 2]);

impl Index {
    fn of(items: &[Item]) -> Self {
        let mut index = Self(Default::default());
        for (at, item) in items.iter().enumerate() {
            let others = item.aliases.iter().chain([&item.title]).map(|name| (1, name));
            for (rank, name) in others.chain([(0, &item.key)]).filter(|(_, name)| !name.is_empty()) {
                let found = index.0[rank].entry(comparable(name)).or_default();
                found.extend((found.last() != Some(&at)).then_some(at));
            }
        }
        index
    }

    fn get(&self, name: &str) -> &[usize] {
        self.0.iter().find_map(|names| names.get(&comparable(name))).map_or(&[], Vec::as_slice)
    }

    /// Each name in `text`, with the items that have it. A title may itself have a comma or an "and".
    fn look_up<'a>(&'a self, text: &'a str) -> Vec<(&'a str, &'a [usize])> {
        let mut names: Vec<&str> = vec![text];
        for separator in ["\n", ";", ",", " and "] {
            let parts = |name: &'a str| {
                name.splitn(if self.get(name).is_empty() { usize::MAX } else { 1 }, separator)
            };
            names = names.into_iter().flat_map(parts).collect();
        }
        names.retain(|name| !["", "-", "none", "nothing", "n/a"].contains(&&*comparable(name)));
        names.into_iter().map(|name| (name.trim().trim_end_matches('.'), self.get(name))).collect()
    }
}

/// A name without its case, emphasis, quotation marks or `#`.
fn comparable(name: &str) -> String {
    let name = one_line(&name.replace(['`', '*', '"', '“', '”', '[', ']'], "")).to_lowercase();
    name.trim_matches(['#', '.', '\'', '_', ' ']).to_owned()
}

/// Such as `ENG-123`.
fn is_tracker_key(name: &str) -> bool {
    name.split_once('-').is_some_and(|(project, number)| {
        project.chars().all(|c| c.is_ascii_uppercase() || c.is_ascii_digit()) && number.parse::<u32>().is_ok()
    })
}

/// In the words of Harness, Jira or Linear.
fn priority(word: &str) -> Option<Priority> {
    Some(match &*comparable(word) {
        "" | "-" | "none" | "no priority" => Priority::Unspecified,
        "urgent" | "highest" | "blocker" | "critical" | "p0" | "1" => Priority::Urgent,
        "high" | "major" | "p1" | "2" => Priority::High,
        "normal" | "medium" | "p2" | "3" => Priority::Normal,
        "low" | "lowest" | "minor" | "trivial" | "p3" | "p4" | "4" | "5" => Priority::Low,
        _ => return None,
    })
}
