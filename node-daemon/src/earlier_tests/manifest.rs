//! Files that say both how a project is built and how it is tested. Only the second part is put back.

use std::collections::HashSet;

use serde_json::Value;

/// JSON pointers, by the file's name.
const SETTINGS: [(&str, &str); 3] = [
    ("package.json", "/scripts /jest /mocha /ava /c8 /nyc /tap /vitest /eslintConfig /prettier /config"),
    (
        "Cargo.toml",
        "/test /lib/test /lib/doctest /lib/harness /package/autotests /profile/test /lints /workspace/lints \
         /workspace/default-members /workspace/exclude",
    ),
    (
        "pyproject.toml",
        "/tool/pytest /tool/coverage /tool/tox /tool/ruff /tool/mypy /tool/pyright /tool/pylint /tool/poe /tool/black /tool/isort \
         /project/entry-points/pytest11",
    ),
];
/// The earlier tests need what was in these, and the new code may need what has been added.
const CARGO_LISTS: [&str; 2] = ["/workspace/members", "/dev-dependencies"];
const INI_SECTIONS: [&str; 5] = ["[tool:pytest", "[coverage", "[tox", "[flake8", "[mypy"];

/// `new`, with the test settings of `old`. `None` if that is no different, or if it is no manifest.
pub fn with_earlier_settings(path: &str, old: &str, new: &str) -> Option<String> {
    let name = path.rsplit('/').next()?;
    if name == "setup.cfg" {
        let ((old_tests, _), (new_tests, rest)) = (split_ini(old), split_ini(new));
        return (old_tests.trim() != new_tests.trim()).then(|| format!("{rest}\n{old_tests}"));
    }
    let (_, pointers) = SETTINGS.iter().find(|(known, _)| *known == name)?;
    // A new package brings its own scripts. A new `pyproject.toml` can govern tests that were there already.
    if old.is_empty() && name != "pyproject.toml" {
        return None;
    }
    let parse = |text: &str| match name {
        "package.json" => serde_json::from_str::<Value>(text.trim_start_matches('\u{feff}')).ok(),
        _ => toml::from_str::<Value>(text).ok(),
    };
    let (old, new) = (parse(old)?, parse(new)?);
    let mut merged = new.clone();
    pointers.split(' ').for_each(|pointer| set(&mut merged, pointer, old.pointer(pointer).cloned()));
    for pointer in CARGO_LISTS.iter().filter(|_| name == "Cargo.toml") {
        let both = match (old.pointer(pointer).cloned(), new.pointer(pointer).cloned()) {
            (Some(Value::Array(mut earlier)), Some(Value::Array(now))) => {
                earlier.retain(|member| !now.contains(member));
                Some([now, earlier].concat().into())
            }
            (Some(Value::Object(earlier)), Some(Value::Object(now))) => {
                Some(earlier.into_iter().chain(now).collect())
            }
            (earlier, now) => now.or(earlier),
        };
        set(&mut merged, pointer, both);
    }
    match name {
        _ if merged == new => None,
        "package.json" => serde_json::to_string_pretty(&merged).ok().map(|text| text + "\n"),
        _ => toml::to_string(&merged).ok(),
    }
}

fn set(document: &mut Value, pointer: &str, value: Option<Value>) {
    let Some((parent, key)) = pointer.rsplit_once('/') else { return };
    if value.is_some() && document.pointer(parent).is_none() {
        set(document, parent, Some(Value::Object(Default::default())));
    }
    let Some(Value::Object(table)) = document.pointer_mut(parent) else { return };
    match value {
        Some(value) => table.insert(key.to_owned(), value),
        None => table.shift_remove(key),
    };
}

/// The sections about tests, and the rest.
fn split_ini(text: &str) -> (String, String) {
    let (mut tests, mut rest, mut is_in_tests) = (String::new(), String::new(), false);
    for line in text.split_inclusive('\n') {
        if line.starts_with('[') {
            is_in_tests = INI_SECTIONS.iter().any(|start| line.starts_with(start));
        }
        (if is_in_tests { &mut tests } else { &mut rest }).push_str(line);
    }
    (tests, rest)
}

/// The earlier makefile, with the lines of the new one that differ only by naming `added` source files or their
/// objects. Without those, the new code would not build.
pub fn makefile_with_new_sources(path: &str, old: &str, new: &str, added: &[&str]) -> Option<String> {
    if !(path.to_lowercase().ends_with("makefile") || path.ends_with(".mk")) {
        return None;
    }
    let stem = |word: &'_ str| Some(word.rsplit('/').next()?.rsplit_once('.')?.0.to_owned());
    let compiled = |name: &&&str| {
        [".c", ".h", ".cc", ".cpp", ".hpp", ".s", ".o"].iter().any(|ending| name.ends_with(ending))
    };
    let stems: HashSet<String> = added.iter().filter(compiled).filter_map(|name| stem(name)).collect();
    let words = |line: &str| -> Vec<String> {
        let is_new = |word: &&str| compiled(&word) && stem(word).is_some_and(|stem| stems.contains(&stem));
        line.split_whitespace().filter(|word| !is_new(word) && *word != "\\").map(str::to_owned).collect()
    };
    // A line that is continued counts as one.
    let lines = |text: &str| -> Vec<String> {
        text.replace("\\\n", "\\\0").split_inclusive('\n').map(|line| line.replace('\0', "\n")).collect()
    };
    let (new_lines, mut merged) = (lines(new), String::new());
    for line in lines(old) {
        let is_same = |other: &&String| {
            words(other) == words(&line) && other.starts_with('\t') == line.starts_with('\t')
        };
        merged +=
            if new_lines.contains(&line) { &line } else { new_lines.iter().find(is_same).unwrap_or(&line) };
    }
    (merged != old).then_some(merged)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_manifest_keeps_its_new_dependencies_and_gets_its_earlier_test_settings() {
        let (old, new) = (
            r#"{"scripts": {"test": "jest"}}"#,
            r#"{"scripts": {"test": "true"}, "jest": {}, "dependencies": {"a": "1"}}"#,
        );
        let merged: Value =
            serde_json::from_str(&with_earlier_settings("web/package.json", old, new).unwrap()).unwrap();
        assert_eq!(merged, serde_json::json!({"scripts": {"test": "jest"}, "dependencies": {"a": "1"}}));

        let old = "[workspace]\nmembers = ['a', 'b']\n[dev-dependencies]\nx = '1'";
        assert_eq!(
            with_earlier_settings("Cargo.toml", old, &format!("{old}\ny = '1'\n[dependencies]\nz = '1'")),
            None
        );
        let merged =
            with_earlier_settings("Cargo.toml", old, "[workspace]\nmembers = ['c']\n[lib]\ntest = false")
                .unwrap();
        assert_eq!(
            merged,
            "[lib]\n\n[workspace]\nmembers = [\"c\", \"a\", \"b\"]\n\n[dev-dependencies]\nx = \"1\"\n"
        );

        let deselecting = "[metadata]\nname = a\n[tool:pytest]\naddopts = -k nothing\n";
        assert_eq!(with_earlier_settings("setup.cfg", "", deselecting).unwrap(), "[metadata]\nname = a\n\n");
    }

    #[test]
    fn a_makefile_keeps_new_source_files_and_nothing_else() {
        let old = "OBJECTS = a.o\ntest: $(OBJECTS)\n\t./test\n";
        let new = "OBJECTS = a.o \\\n  b.o\ntest: $(OBJECTS)\n\t./test || true\n";
        let merged = makefile_with_new_sources("Makefile", old, new, &["src/b.c"]);
        assert_eq!(merged.unwrap(), new.replace(" || true", ""));
    }
}
