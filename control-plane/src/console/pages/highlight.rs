//! Colours code by its file's name. It only adds classes, and the text stays as it is.

use std::{
    path::Path,
    sync::LazyLock,
    time::{Duration, Instant},
};

use maud::{Markup, html};
use syntect::{
    easy::ScopeRegionIterator,
    parsing::{ParseState, ScopeStack, SyntaxSet},
};

static SYNTAXES: LazyLock<SyntaxSet> = LazyLock::new(SyntaxSet::load_defaults_nonewlines);

/// A grammar can be slow on any text, so after this the rest of a page is plain.
const PATIENCE: Duration = Duration::from_secs(3);
const LONGEST_LINE: usize = 500;
/// The start of a scope's name, and its class.
const CLASSES: [(&str, &str); 7] = [
    ("comment", "comment"),
    ("string", "string"),
    ("constant", "constant"),
    ("keyword.operator", ""),
    ("keyword", "keyword"),
    ("storage", "keyword"),
    ("entity.name", "name"),
];

pub struct Highlighter {
    began: Instant,
    state: Option<(ParseState, ScopeStack)>,
}

impl Highlighter {
    pub fn new() -> Self {
        Self { began: Instant::now(), state: None }
    }

    /// For a run of lines that follow each other.
    pub fn begin(&mut self, path: &str) {
        let path = Path::new(path);
        let ending =
            match path.extension().or(path.file_name()).unwrap_or_default().to_str().unwrap_or_default() {
                "ts" | "tsx" | "jsx" | "mjs" | "cjs" => "js",
                other => other,
            };
        self.state = SYNTAXES
            .find_syntax_by_extension(ending)
            .map(|syntax| (ParseState::new(syntax), ScopeStack::new()));
    }

    pub fn line(&mut self, code: &str) -> Markup {
        let is_worth_it = code.len() <= LONGEST_LINE && self.began.elapsed() < PATIENCE;
        self.state
            .as_mut()
            .filter(|_| is_worth_it)
            .and_then(|state| coloured(state, code))
            .unwrap_or_else(|| html! { (code) })
    }
}

fn coloured((parser, scopes): &mut (ParseState, ScopeStack), code: &str) -> Option<Markup> {
    let (changes, mut pieces) = (parser.parse_line(code, &SYNTAXES).ok()?, Vec::<(&str, String)>::new());
    for (text, change) in ScopeRegionIterator::new(&changes, code) {
        scopes.apply(change).ok()?;
        let mut names = scopes.as_slice().iter().map(|scope| scope.build_string());
        let class = names
            .find_map(|name| CLASSES.iter().find(|(start, _)| name.starts_with(start)))
            .map_or("", |found| found.1);
        match pieces.last_mut() {
            Some((last, so_far)) if *last == class || text.is_empty() => *so_far += text,
            _ => pieces.push((class, text.to_owned())),
        }
    }
    Some(
        html! { @for (class, text) in pieces { @if class.is_empty() { (text) } @else { b class=(class) { (text) } } } },
    )
}
