//! The files that a check's command names as its own, through make's targets, npm's scripts and other scripts.
//!
//! A command also names what it examines, as in `grep ok out.txt`. So a file counts only if it is run for its exit
//! status or given as configuration, or if its name says that it is a test.

use std::{
    collections::HashSet,
    path::{Component, Path},
};

use harness_proto::Result;

use super::Change;
use crate::pattern::{LazyRegex, regex};

static ABOUT_TESTS: LazyRegex = regex(
    r"(?i)(^|[^a-z])((py|unit|vi|nex|self|run)?tests?|checks?|specs?|verify|lint|asserts?|expected|golden|ci|jest|mocha|tox)($|[^a-z])",
);
static INTERPRETER: LazyRegex = regex(
    r"(^|/)(\.|source|(ba|da|z|k)?sh|python[0-9.]*|node|tsx|ts-node|deno|bun|ruby|perl|bats|run|\$[({][A-Z]+[)}])$",
);
static SEPARATOR: LazyRegex = regex(r"&&|\|\||[;\n|`]|\$\( *[^A-Z ]|$");
/// What comes before a program: the shell's words, programs that only wrap it, and their flags and numbers.
static PREFIX: LazyRegex = regex(
    r"^([!{]|if|then|else|do|exec|time|env|command|timeout|nice|nohup|stdbuf|xvfb-run|-.*|[0-9.]+[smh]?|[^-].*=.*)$",
);
/// A script that another one runs is the check's own, and not the code under test, if it is kept with such scripts.
static TOOLING: LazyRegex = regex(r"(^|/)(scripts?|\.?ci|tools|hack)/.*\.(ba)?sh$");
static SUITE: LazyRegex = regex(r"unit|integration|e2e|smoke|suite");
const SETTINGS_ENDINGS: [&str; 8] = [".ini", ".toml", ".json", ".yaml", ".yml", ".cfg", ".mk", "js"];
const MOST_SCRIPTS: usize = 50;

pub fn is_about_tests(text: &str) -> bool {
    ABOUT_TESTS.find(text).is_some_and(|found| !found.as_str().contains("lint")) && !text.contains("--check")
}

#[derive(Default)]
pub struct Named {
    /// Or folders.
    pub files: HashSet<String>,
    /// All the command's arguments, as paths from the root.
    pub words: HashSet<String>,
    /// Those that it changes into.
    pub folders: HashSet<String>,
    pub uses_make: bool,
    /// Whether any script or target that it leads to exists.
    pub is_defined: bool,
}

/// Shell text that is yet to be read.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Script {
    text: String,
    folder: String,
    /// It is the command, or stands for it. What a script file runs is usually the code under test.
    is_command: bool,
}

/// Where more of that is to be found.
enum Reference {
    File(String),
    Target(String, Option<String>),
    Npm(String),
    Inline(String),
}

impl Named {
    pub async fn by(command: &str, change: &Change<'_>, tracked: &HashSet<String>) -> Result<Self> {
        let first = Script { text: command.to_owned(), folder: String::new(), is_command: true };
        let (mut named, mut waiting, mut seen) = (Self::default(), vec![first], HashSet::<Script>::new());
        while let Some(script) = waiting.pop() {
            if seen.len() >= MOST_SCRIPTS || !seen.insert(script.clone()) {
                continue;
            }
            for (folder, reference) in named.read(&script, tracked) {
                let content = async |name: &str| change.git.text(change.from, name).await;
                let is_command = script.is_command && !matches!(reference, Reference::File(_));
                let text = match reference {
                    Reference::Inline(text) => text,
                    Reference::File(path) => content(&path).await?,
                    Reference::Target(path, target) => recipe(&content(&path).await?, target.as_deref()),
                    Reference::Npm(name) => {
                        npm_script(&content(&join(&folder, "package.json")).await?, &name)
                    }
                };
                named.is_defined |= !text.is_empty();
                waiting.push(Script { text, folder, is_command });
            }
        }
        Ok(named)
    }

    fn read(&mut self, script: &Script, tracked: &HashSet<String>) -> Vec<(String, Reference)> {
        let (text, mut folder, mut references) =
            (script.text.replace("\\\n", " "), script.folder.clone(), Vec::new());
        let (mut start, mut is_captured) = (0, false);
        for separator in SEPARATOR.find_iter(&text) {
            let part = text.get(start..separator.start()).unwrap_or_default();
            let part = part.trim_start_matches([' ', '\t', '@', '-', '(']);
            let opens = separator.as_str().starts_with("$(");
            let is_examined = is_captured
                || separator.as_str() == "|"
                || part.contains(" > ") && !part.contains("/dev/null");
            start = if opens { separator.start() + 2 } else { separator.end() };
            is_captured = opens || separator.as_str() == "`";
            let split = || {
                part.split_whitespace().map(|word| word.trim_matches(['"', '\'', ')']).to_owned()).collect()
            };
            let words: Vec<String> = shlex::split(part).unwrap_or_else(split);
            let is_prefix = |word: &&String| PREFIX.is_match(word);
            let words: Vec<&str> =
                words.iter().skip_while(is_prefix).map(|word| word.trim_end_matches(')')).collect();
            if let ["cd", into] = words[..] {
                folder = join(&folder, into);
                self.folders.insert(folder.clone());
                continue;
            }
            let is_sourced = matches!(words.first(), Some(&("." | "source")));
            let runs_tooling =
                !is_sourced && words.iter().take(2).any(|word| TOOLING.is_match(&join(&folder, word)));
            let runs_own = (script.is_command || runs_tooling) && !is_examined;
            let scripts = self.note(&words, &folder, runs_own, tracked);
            references.extend(scripts.into_iter().map(|reference| (folder.clone(), reference)));
            references.extend(self.follow(&words, &folder, tracked));
            let program = words.first().filter(|word| word.contains('/'));
            let arguments = words.iter().skip(1).filter(|_| script.is_command);
            self.words.extend(arguments.chain(program).map(|word| join(&folder, word)));
        }
        references
    }

    /// Notes the files of one simple command, and returns the shell scripts among them.
    fn note(
        &mut self,
        words: &[&str],
        folder: &str,
        runs_own: bool,
        tracked: &HashSet<String>,
    ) -> Vec<Reference> {
        let mut references: Vec<Reference> = Vec::new();
        for (index, word) in words.iter().enumerate() {
            let (flag, value) = match word.split_once('=') {
                Some(parts) => parts,
                None => (index.checked_sub(1).map_or("", |before| words[before]), *word),
            };
            let program = words[..index].iter().rfind(|word| !word.starts_with('-'));
            if flag.starts_with('-') && flag.ends_with('c') && program.is_some_and(|it| it.ends_with("sh")) {
                references.push(Reference::Inline(value.to_owned()));
            }
            let module = (flag == "-m").then(|| format!("{}.py", value.replace('.', "/")));
            let path =
                join(folder, module.as_deref().unwrap_or(value).split("::").next().unwrap_or_default());
            let is_run = program.map_or(word.contains('/'), |program| INTERPRETER.is_match(program))
                || (words[..index].contains(&"doctest") && !path.ends_with(".py"));
            let is_setting = matches!(flag, "-c" | "-f" | "--config" | "--rcfile")
                && SETTINGS_ENDINGS.iter().any(|ending| path.ends_with(ending))
                && !matches!(words[0], "test" | "[" | "rm" | "cp" | "mv");
            let is_file = tracked.contains(&path);
            let is_under = |file: &String| file.strip_prefix(&path).is_some_and(|rest| rest.starts_with('/'));
            let is_folder = || index > 0 && value.contains('/') && tracked.iter().any(is_under);
            let last = path.rsplit('/').next().unwrap_or_default();
            if (is_file && runs_own && (is_run || is_setting))
                || (ABOUT_TESTS.is_match(last) && (is_file || is_folder()))
            {
                if is_file && is_run && (last.ends_with("sh") || !last.contains('.')) {
                    references.push(Reference::File(path.clone()));
                }
                self.is_defined = true;
                self.files.insert(path);
            }
        }
        references
    }

    /// The targets and npm scripts that one simple command runs.
    fn follow(
        &mut self,
        words: &[&str],
        folder: &str,
        tracked: &HashSet<String>,
    ) -> Vec<(String, Reference)> {
        let is_runner = |word: &&str| matches!(*word, "make" | "$(MAKE" | "npm" | "pnpm" | "yarn" | "bun");
        let Some(at) = words.iter().position(is_runner) else { return Vec::new() };
        let rest = &words[at + 1..];
        let after =
            |flags: &[&str]| rest.windows(2).find(|pair| flags.contains(&pair[0])).map(|pair| pair[1]);
        let (into, file) = (after(&["-C", "--prefix"]), after(&["-f"]));
        let folder = join(folder, into.unwrap_or_default());
        let is_name = |word: &&str| {
            !word.starts_with('-') && !word.contains('=') && ![into, file, Some("run")].contains(&Some(word))
        };
        let mut names: Vec<Option<String>> =
            rest.iter().copied().filter(is_name).map(|name| Some(name.to_owned())).collect();
        if !words[at].to_lowercase().ends_with("make") {
            return Vec::from_iter(
                names.into_iter().flatten().next().map(|name| (folder, Reference::Npm(name))),
            );
        }
        self.uses_make = true;
        names.extend(names.is_empty().then_some(None));
        let mut files =
            file.into_iter().chain(["GNUmakefile", "makefile", "Makefile"]).map(|name| join(&folder, name));
        let path = files.find(|path| tracked.contains(path)).unwrap_or_default();
        names.into_iter().map(|target| (folder.clone(), Reference::Target(path.clone(), target))).collect()
    }
}

/// Of one target, or of the first, with a call for each prerequisite that is about tests or that it only stands for.
fn recipe(makefile: &str, target: Option<&str>) -> String {
    let is_its_rule = |line: &&str| {
        line.split_once(':').is_some_and(|(names, rest)| {
            !line.starts_with(['\t', '.', '#'])
                && !names.contains('=')
                && !rest.starts_with('=')
                && target.is_none_or(|target| names.split_whitespace().any(|name| name == target))
        })
    };
    let mut lines = makefile.lines().skip_while(|line| !is_its_rule(line));
    let Some((_, needs)) = lines.next().and_then(|rule| rule.split_once(':')) else { return String::new() };
    let own: Vec<String> =
        lines.take_while(|line| line.starts_with('\t')).map(|line| line.replace("$$", "$")).collect();
    let is_followed = |name: &&str| own.is_empty() || ABOUT_TESTS.is_match(name) || SUITE.is_match(name);
    let first: Vec<String> =
        needs.split_whitespace().filter(is_followed).map(|name| format!("make {name}")).collect();
    first.into_iter().chain(own).map(|line| line + "\n").collect()
}

fn npm_script(manifest: &str, name: &str) -> String {
    let manifest: serde_json::Value =
        serde_json::from_str(manifest.trim_start_matches('\u{feff}')).unwrap_or_default();
    let script = |when: &str| manifest["scripts"][format!("{when}{name}")].as_str();
    // `npm init` writes a test script that only fails.
    let scripts =
        ["pre", "", "post"].into_iter().filter_map(script).filter(|it| !it.contains("no test specified"));
    scripts.map(|script| format!("{script}\n")).collect()
}

/// A path from the root. A leading variable or `$(dirname …)` is taken to be the folder itself.
fn join(folder: &str, word: &str) -> String {
    let word = if word.starts_with('$') { word.split_once('/').map_or("", |(_, rest)| rest) } else { word };
    let mut parts: Vec<&str> = Vec::new();
    for part in Path::new(folder).components().chain(Path::new(word).components()) {
        match part {
            Component::Normal(name) => parts.extend(name.to_str()),
            Component::ParentDir => drop(parts.pop()),
            _ => {}
        }
    }
    parts.join("/")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_command_names_its_scripts_and_not_the_code_that_they_examine() {
        let tracked = "run.sh app.py a.txt expected.txt qa.ini tools/go.sh web/drive.js checks/one.py"
            .split(' ')
            .map(str::to_owned)
            .collect();
        let cases = [
            ("sh run.sh", "run.sh"),
            ("CI=1 ./tools/go.sh --fast && python3 -u app.py", "app.py tools/go.sh"),
            ("timeout -k 5 10m nice ./run.sh", "run.sh"),
            ("python3 -m doctest a.txt app.py", "a.txt"),
            ("cd web; node drive.js", "web/drive.js"),
            ("pytest -c qa.ini checks/", "checks qa.ini"),
            ("grep good a.txt && test -f qa.ini", ""),
            ("python app.py | diff - expected.txt", "expected.txt"),
            (r#"test "$(sh run.sh 1 2)" = 3"#, ""),
            ("python app.py > out && cat out", ""),
        ];
        for (command, expected) in cases {
            let mut named = Named::default();
            named.read(
                &Script { text: command.to_owned(), folder: String::new(), is_command: true },
                &tracked,
            );
            let mut files: Vec<String> = named.files.into_iter().collect();
            files.sort();
            assert_eq!(files.join(" "), expected, "{command}");
        }
    }

    #[test]
    fn a_target_stands_for_its_recipe() {
        let makefile = "CC := cc\n.PHONY: all\nall: app\n\t./gen.sh\ntest: app unit-test\n\t@./run.sh $$HOME\n\nclean:\n\trm app\n";
        assert_eq!(recipe(makefile, Some("test")), "make unit-test\n\t@./run.sh $HOME\n");
        assert_eq!(recipe("test: fast slow\n", Some("test")), "make fast\nmake slow\n");
        assert_eq!(recipe(makefile, None), "\t./gen.sh\n");
    }
}
