//! The pages. Each reads a view and draws it. Maud escapes every text, and only [`prose`] makes markup of one.

mod board;
mod decisions;
pub mod diff;
pub mod evidence;
mod find;
mod form;
mod graph;
mod highlight;
pub mod knowledge;
pub mod layout;
mod mail;
pub mod needs;
pub mod nodes;
pub mod parts;
mod prose;
mod report;
pub mod request;
mod roster;
mod run;
pub mod start;
pub mod team;
pub mod teams;
pub mod work;

use harness_proto::v1;
use maud::Markup;

pub struct Page {
    pub title: String,
    /// The address of its entry in the navigation.
    pub section: String,
    /// The id of the Team whose changes it follows, or nothing.
    pub team: String,
    pub content: Markup,
}

impl Page {
    fn new(title: impl Into<String>, section: &str, content: Markup) -> Self {
        Self { title: title.into(), section: section.to_owned(), team: String::new(), content }
    }

    fn of_team(title: impl Into<String>, team: &v1::Team, content: Markup) -> Self {
        Self { team: team.id.clone(), ..Self::new(title, &parts::team_path(parts::key_of(team)), content) }
    }
}
