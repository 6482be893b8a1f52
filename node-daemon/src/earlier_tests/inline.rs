//! Tests that live inside source files: Rust's test items, Rust's and Python's doctests, and Vitest's blocks.

use std::{collections::BTreeMap, ops::Range};

use proc_macro2::{Delimiter, TokenStream, TokenTree};
use similar::{Algorithm, DiffTag, capture_diff_slices};

use crate::pattern::{LazyRegex, regex};

/// An attribute, without its spaces.
static FOR_TESTS: LazyRegex = regex(r"^(cfg\((all\((.*,)?)?test[,)]|([a-z_]+::)*(rs)?test($|\(|_case))");
/// What a fence may say of an example that is Rust.
const RUST_TAGS: [&str; 6] = ["rust", "should_panic", "no_run", "ignore", "compile_fail", "edition"];

/// `new`, with the tests of `old` in the place of its own. `None` if that is no different.
pub fn with_earlier_tests(path: &str, old: &str, new: &str) -> Option<String> {
    let merged = match path.rsplit('.').next()? {
        "rs" => {
            let documented = with_earlier_lines(old, new, rust_examples);
            with_earlier_items(old, &documented).unwrap_or(documented)
        }
        "py" => with_earlier_lines(old, new, python_examples),
        "js" | "jsx" | "mjs" | "ts" | "tsx" | "mts" => with_earlier_lines(old, new, vitest_blocks),
        _ => return None,
    };
    (merged != new).then_some(merged)
}

pub fn declares_test_module(parent: &str, name: &str) -> bool {
    let root = test_items(parent).and_then(|mut modules| modules.remove("")).unwrap_or_default();
    root.items.iter().any(|(heading, _)| heading.ends_with(&format!("mod {name}")))
}

/// `mark` says of each line whether it is part of a test.
fn with_earlier_lines(old: &str, new: &str, mark: fn(&[&str]) -> Vec<bool>) -> String {
    let [old, new] = [old, new].map(|text| {
        let lines: Vec<&str> = text.split_inclusive('\n').collect();
        mark(&lines).into_iter().zip(lines).collect::<Vec<(bool, &str)>>()
    });
    let tests = |lines: &[(bool, &str)]| {
        lines.iter().filter(|(is_test, _)| *is_test).map(|(_, line)| *line).collect::<String>()
    };
    let mut merged: Vec<&(bool, &str)> = Vec::new();
    if tests(&old) == tests(&new) {
        return new.iter().map(|(_, line)| *line).collect();
    }
    for step in capture_diff_slices(Algorithm::Myers, &old, &new) {
        let (tag, before, after) = step.as_tag_tuple();
        // New prose may come before a new example, and must then stay before the earlier one.
        let first = after.clone().find(|at| new[*at].0).unwrap_or(after.start);
        merged.extend(&new[after.start..first]);
        merged.extend(old[before].iter().filter(|(is_test, _)| *is_test && tag != DiffTag::Equal));
        merged.extend(new[first..after.end].iter().filter(|(is_test, _)| !is_test || tag == DiffTag::Equal));
    }
    merged.iter().map(|(_, line)| *line).collect()
}

fn rust_examples(lines: &[&str]) -> Vec<bool> {
    // Inside a fence: whether it is Rust.
    let mut open: Option<bool> = None;
    let mark = |line: &&str| {
        let Some(words) = ["///", "//!"].iter().find_map(|start| line.trim_start().strip_prefix(start))
        else {
            open = None;
            return false;
        };
        match (words.trim().strip_prefix("```"), open) {
            (Some(tag), None) => *open.insert(tag.is_empty() || RUST_TAGS.iter().any(|it| tag.contains(it))),
            (Some(_), Some(_)) => open.take() == Some(true),
            (None, _) => open == Some(true),
        }
    };
    lines.iter().map(mark).collect()
}

fn python_examples(lines: &[&str]) -> Vec<bool> {
    let mut is_inside = false;
    let mark = |line: &&str| {
        let line = line.trim();
        is_inside = (is_inside || line.starts_with(">>> "))
            && !(line.is_empty() || line.ends_with("\"\"\"") || line.ends_with("'''"));
        is_inside
    };
    lines.iter().map(mark).collect()
}

fn vitest_blocks(lines: &[&str]) -> Vec<bool> {
    let mut is_inside = false;
    let mark = |line: &&str| {
        let is_test = is_inside || line.starts_with("if (import.meta.vitest");
        is_inside = is_test && line.trim_end() != "}";
        is_test
    };
    lines.iter().map(mark).collect()
}

/// The test items of one module, each under its heading, such as `mod tests`.
#[derive(Default)]
struct Module {
    items: Vec<(String, Range<usize>)>,
    end: usize,
}

/// Each item is replaced where it stands, so that a formatter finds nothing to complain of.
fn with_earlier_items(old: &str, new: &str) -> Option<String> {
    let (mut earlier, mut edits) = (test_items(old)?, Vec::<(Range<usize>, String)>::new());
    for (path, Module { items, end }) in test_items(new)? {
        let mut theirs = earlier.remove(&path).unwrap_or_default().items;
        for (heading, place) in items {
            edits.push(match theirs.iter().position(|(other, _)| *other == heading) {
                Some(index) => (place, old[theirs.remove(index).1].to_owned()),
                None => (new[..place.start].trim_end().len()..place.end, String::new()),
            });
        }
        edits.push((end..end, theirs.into_iter().map(|(_, place)| format!("\n\n{}", &old[place])).collect()));
    }
    edits.sort_by_key(|(place, _)| std::cmp::Reverse((place.start, place.end)));
    let mut merged = new.to_owned();
    edits.into_iter().for_each(|(place, text)| merged.replace_range(place, &text));
    Some(merged)
}

/// By the path of their module. `None` if it is not Rust.
fn test_items(source: &str) -> Option<BTreeMap<String, Module>> {
    let mut modules: BTreeMap<String, Module> = BTreeMap::new();
    // The parser passes over a byte order mark, and counts from after it.
    let parsed = source
        .replacen('\u{feff}', "   ", usize::from(source.starts_with('\u{feff}')))
        .parse::<TokenStream>();
    let found = parsed.ok().map(|tokens| collect(tokens, String::new(), 0, &mut modules));
    // Or this thread would keep every source that it has read.
    proc_macro2::extra::invalidate_current_thread_spans();
    found.map(|()| modules)
}

fn collect(tokens: TokenStream, path: String, start: usize, modules: &mut BTreeMap<String, Module>) {
    let mut module = Module { items: Vec::new(), end: start };
    let (mut begins, mut is_test, mut heading) = (None, false, Vec::<String>::new());
    let mut tokens = tokens.into_iter().peekable();
    while let Some(token) = tokens.next() {
        let place = token.span().byte_range();
        let from = *begins.get_or_insert(place.start);
        module.end = module.end.max(place.end);
        let is_end = match &token {
            TokenTree::Punct(mark) if mark.as_char() == '#' && heading.is_empty() => {
                let is_inner = tokens.next_if(|next| next.to_string() == "!").is_some();
                if let Some(TokenTree::Group(attribute)) = tokens.next() {
                    is_test |=
                        !is_inner && FOR_TESTS.is_match(&attribute.stream().to_string().replace(' ', ""));
                    module.end = attribute.span().byte_range().end;
                }
                is_inner
            }
            TokenTree::Group(body) if body.delimiter() == Delimiter::Brace => {
                if let ([.., keyword, name], false) = (&heading[..], is_test)
                    && keyword == "mod"
                {
                    collect(body.stream(), format!("{path}::{name}"), place.start + 1, modules);
                }
                !matches!(tokens.peek(), Some(TokenTree::Punct(mark)) if ".;".contains(mark.as_char()))
            }
            TokenTree::Punct(mark) => mark.as_char() == ';',
            TokenTree::Ident(word) => {
                heading.push(word.to_string());
                false
            }
            _ => false,
        };
        if is_end {
            module.items.extend(is_test.then(|| (heading.join(" "), from..place.end)));
            (begins, is_test, heading) = Default::default();
        }
    }
    modules.insert(path, module);
}

#[cfg(test)]
mod tests {
    use super::*;

    const TESTS: &str =
        "\n\n#[cfg(test)]\nmod tests {\n    #[test]\n    fn adds() { assert_eq!(add(), \"}é\"); }\n}\n";

    #[test]
    fn rust_keeps_its_new_code_and_gets_its_earlier_tests_wherever_they_were() {
        let (old, fixed) = ("//! é\nuse a::{b, c};\nfn add() { 1 }", "//! é\nuse a::{b, c};\nfn add() { 2 }");
        let earlier = |old: &str, new: &str| with_earlier_tests("a.rs", old, new);
        let expected = Some(format!("{fixed}{TESTS}"));
        for tests in ["\n", &TESTS.replace("}é", "3"), &TESTS.replace("#[test]", "#[test] #[ignore]")] {
            assert_eq!(earlier(&format!("{old}{TESTS}"), &format!("{fixed}{tests}")), expected);
        }
        assert_eq!(earlier(&format!("{old}{TESTS}"), &format!("{fixed}{TESTS}")), None);
        assert_eq!(earlier(old, &format!("{fixed}{TESTS}")), Some(format!("{fixed}\n")));

        let nested = |code: &str, test: &str| {
            format!("mod inner {{\n    {code}\n    #[tokio::test]\n    async fn t() {{ {test} }}\n}}\n")
        };
        assert_eq!(
            earlier(&nested("fn a() {}", "1"), &nested("fn b() {}", "2")),
            Some(nested("fn b() {}", "1"))
        );
        assert!(declares_test_module("mod a;\n#[cfg(test)]\nmod table;", "table"));
        assert!(!declares_test_module("#[cfg(not(test))]\nmod table;", "table"));
    }

    #[test]
    fn doctests_are_put_back_and_the_prose_around_them_is_not() {
        let rust = |prose: &str, sum: u8| {
            format!(
                "/// {prose}\n///\n/// ```\n/// assert_eq!(add(), {sum});\n/// ```\nfn add() {{ {prose} }}\n"
            )
        };
        assert_eq!(with_earlier_tests("a.rs", &rust("old", 1), &rust("new", 2)), Some(rust("new", 1)));
        let python = |prose: &str, sum: u8| {
            format!(
                "def add():\n    \"\"\"{prose}\n\n    >>> add()\n    {sum}\n    \"\"\"\n    return {prose}\n"
            )
        };
        assert_eq!(with_earlier_tests("a.py", &python("old", 1), &python("new", 2)), Some(python("new", 1)));
        assert_eq!(with_earlier_tests("a.py", &python("old", 1), &python("new", 1)), None);
    }
}
