//! Holds each crate to its layers. A module may import from those on its own line, and from those below.

use std::{fs, path::Path};

use proc_macro2::{TokenStream, TokenTree};
use walkdir::WalkDir;

const CONTROL_PLANE: &str = "lib
    grpc console background
    service
    service/call
    convert store identity wakeups heartbeats egress health handshakes
    domain";
const NODE_DAEMON: &str = "lib
    link outbox admin_socket desktop
    session jobs queries
    checking take
    gateway provider earlier_tests
    workspace
    runner branches
    git journal uplink
    exec log machine
    config
    pattern";
const CLI: &str = "main reaper retired
    commands mcp claude demo
    stack input bundle telemetry
    context
    client
    home output exit
    env";
const PROTO: &str = "auth plan
    api file
    types lib";

/// Each file's module, such as `domain/work`, and its text.
fn modules(package: &str) -> Vec<(String, String)> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(package).join("src");
    let paths = WalkDir::new(&root).into_iter().map(|entry| entry.unwrap().into_path());
    let module = |path: &Path| {
        let name = path.strip_prefix(&root).unwrap().to_str()?.strip_suffix(".rs")?;
        Some((name.trim_end_matches("/mod").to_owned(), fs::read_to_string(path).unwrap()))
    };
    paths.filter_map(|path| module(&path)).collect()
}

/// Adds the paths that begin with `crate` or `super` in `tokens`, which are inside the module `here`. `before` is what
/// stood before the braces, if these are the inside of a `use`'s.
fn find_paths(tokens: TokenStream, here: &[String], before: Option<&[String]>, found: &mut Vec<String>) {
    let (mut path, mut words) = (before.map(<[String]>::to_vec), Vec::<String>::new());
    let mut is_open = before.is_some();
    for token in tokens.into_iter().chain(",".parse::<TokenStream>().unwrap()) {
        match (&token, &mut path) {
            (TokenTree::Punct(mark), Some(_)) if mark.as_char() == ':' => is_open = true,
            (TokenTree::Ident(word), Some(path)) if is_open => {
                if word == "super" {
                    drop(path.pop())
                } else {
                    path.push(word.to_string())
                }
                is_open = false;
            }
            (TokenTree::Group(inner), Some(_)) if is_open => {
                find_paths(inner.stream(), here, path.take().as_deref(), found)
            }
            (TokenTree::Group(inner), _) => {
                found.extend(path.take().map(|path| path.join("/")));
                let name = words.split_last().filter(|(_, rest)| rest.ends_with(&["mod".to_owned()]));
                let inside = [here, name.map_or(&[][..], |(name, _)| std::slice::from_ref(name))].concat();
                let is_visibility = words.ends_with(&["pub".to_owned()]);
                if !is_visibility {
                    find_paths(inner.stream(), &inside, None, found);
                }
            }
            _ => {
                found.extend(path.take().filter(|_| !is_open).map(|path| path.join("/")));
                (path, is_open) = match token.to_string().as_str() {
                    "crate" => (Some(Vec::new()), false),
                    "super" => (here.split_last().map(|(_, above)| above.to_vec()), false),
                    "," => (before.map(<[String]>::to_vec), before.is_some()),
                    _ => (None, false),
                };
            }
        }
        words.push(if let TokenTree::Ident(word) = token { word.to_string() } else { String::new() });
    }
}

/// The line of the innermost listed module that holds `path`. Anything else is an item of the crate's root.
fn line_of(layers: &str, path: &str) -> Option<usize> {
    let listed = layers
        .lines()
        .enumerate()
        .flat_map(|(line, names)| names.split_whitespace().map(move |name| (line, name)));
    let holders = listed.filter(|(_, name)| format!("{path}/").starts_with(&format!("{name}/")));
    holders.max_by_key(|(_, name)| name.len()).map(|(line, _)| line)
}

fn upward_imports(layers: &str, modules: &[(String, String)]) -> Vec<String> {
    let root = line_of(layers, "lib").or(line_of(layers, "main")).unwrap();
    let mut faults = Vec::new();
    for (module, text) in modules.iter().filter(|(module, _)| module != "lib") {
        let own = line_of(layers, module).unwrap_or_else(|| panic!("{module} is in no layer"));
        let (here, mut paths) = (module.split('/').map(str::to_owned).collect::<Vec<_>>(), Vec::new());
        find_paths(text.parse().unwrap(), &here, None, &mut paths);
        paths.retain(|path| line_of(layers, path).unwrap_or(root) < own);
        faults.extend(paths.iter().map(|path| format!("{module} uses {path}")));
    }
    faults
}

#[test]
fn no_module_imports_from_a_layer_above_its_own() {
    let packages =
        [("control-plane", CONTROL_PLANE), ("node-daemon", NODE_DAEMON), ("cli", CLI), ("proto", PROTO)];
    let faults = packages.map(|(package, layers)| upward_imports(layers, &modules(package)));
    assert_eq!(faults.concat(), [""; 0]);
}

#[test]
fn an_upward_import_is_found_however_it_is_written() {
    let found =
        |text: &str| upward_imports("lib\nhigh\nlow", &[("low/inner".to_owned(), text.to_owned())]).len();
    let upward = [
        "use crate::high;",
        "use crate::{low::{a, b}, high::{self}};",
        "use crate::Root;",
        "fn f() { super::super::high::g(); }",
    ];
    assert_eq!(upward.map(found), [1; 4]);
    let allowed = [
        "use super::{a, b};",
        "pub(crate) fn f() {}",
        "mod tests { use super::super::a; }",
        "// crate::high",
    ];
    assert_eq!(allowed.map(found), [0; 4]);
}

#[test]
fn the_rules_do_no_io_and_know_no_protobuf_and_only_the_store_has_sql() {
    let not_in_rules =
        ["async ", "tokio", "std::fs", "std::net", "std::process", "v1::", "v1,", "v1}", "prost", "tonic"];
    for (module, text) in modules("control-plane") {
        let has = |words: &&str| text.contains(*words);
        if module.starts_with("domain") {
            assert_eq!(not_in_rules.into_iter().find(has), None, "{module}");
        }
        if !module.starts_with("store") {
            assert_eq!(
                ["sql!", "tokio_postgres", "\"SELECT ", "\"UPDATE ", "\"INSERT "].into_iter().find(has),
                None,
                "{module}"
            );
        }
    }
}
