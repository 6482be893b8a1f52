use proptest::prelude::*;

use super::*;

fn read(name: &str, text: &str) -> Result<Plan> {
    Plan::parse(Path::new(name), (name != "-").then(|| name.to_owned()), text)
}

/// Each draft as `title | context | dependencies`.
fn drafts(name: &str, text: &str) -> Vec<String> {
    let line = |it: &WorkDraft| format!("{} | {} | {}", it.title, it.context, it.depends_on.join(" + "));
    read(name, text)
        .unwrap()
        .drafts
        .iter()
        .map(|it| line(it).trim_end_matches([' ', '|']).to_owned())
        .collect()
}

fn refusal(name: &str, text: &str) -> String {
    read(name, text).err().unwrap().message
}

#[test]
fn only_unticked_top_level_items_are_work() {
    let text = "---\ntags:\n- not an item\n---\n# Backlog\n\nSome words.\n\n- [ ] One\n  More.\n\n  - [x] A step\n\n  ```sh\n  - code\n  ```\n\
                - [x] Done\n  - [ ] Part of it\n- [X]Done too\n- ~~Dropped~~\n- [ ]\n\n> - Quoted\n\n<!--\n- Hidden\n-->\n\n```\n- Code\n```\n\n\
                ## Later\n\n* [x](https://example.org) is down\n+ Use `a[0]`\n";
    assert_eq!(
        drafts("a.md", text),
        [
            "One | More.\n\n- [x] A step\n\n```sh\n- code\n```",
            "[x](https://example.org) is down",
            "Use `a[0]`"
        ]
    );
    assert_eq!(read("a.md", text).unwrap().finished, 3);
    assert_eq!(drafts("a.md", "---\n- A: a\n\n---\n## Next\n- B\n\n---\n- C\n"), ["A: a", "B", "C"]);
}

#[test]
fn what_is_indented_too_little_or_with_tabs_is_context_all_the_same() {
    assert_eq!(
        drafts("a.md", "1. One\n  - a\n  - b\n\n  Words.\n2. Two\n\t- c\n\t\t- d\n\nEnd.\n"),
        ["One | - a\n- b\n\nWords.", "Two | - c\n\t- d"]
    );
    assert_eq!(drafts("a.md", "  - One\r    More.\r  - Two\r"), ["One | More.", "Two"]);
}

#[test]
fn an_item_names_what_it_depends_on_as_people_do() {
    let first = "1. [ ] T1: Read, and write\n2. [ ] Parse\n   Key: parser\n3. [x] Old\n4. [ ] Last";
    let cases = [
        ("\n   Depends on: T1", "T1: Read, and write"),
        ("\n   - **Blocked by:** read, and write", "T1: Read, and write"),
        ("\n   depends on #1 and `parser`.", "T1: Read, and write + parser"),
        (" (depends on \"Parse\", 3)", "parser"),
        (" (after #2)", "parser"),
        ("\n   Depends on:\n   - T1\n   - parser\n   Steps:\n   - Other", "T1: Read, and write + parser"),
        ("\n   - Depends on:\n     - parser\n   - Other", "parser"),
        ("\n   Depends on: W7", "W7"),
        ("\n   Depends on: none", ""),
        (" (after lunch)\n   How fast it is\n   depends on the disk.", ""),
        ("\n   ```\n   depends on: parser\n   ```", ""),
    ];
    for (ending, expected) in cases {
        let plan = read("a.md", &format!("{first}{ending}\n")).unwrap();
        assert_eq!(plan.drafts[2].depends_on.join(" + "), expected, "{ending}");
    }
    assert_eq!(
        refusal("a.md", "- One\n\n- Two\n  Depends on: Uno\n"),
        "a.md, line 3: it depends on \"Uno\", which is no item's title, key or number"
    );
    assert!(refusal("a.md", "- A\n- a\n- B (depends on A)\n").ends_with("could be line 1 or line 2"));
}

#[test]
fn an_item_keeps_its_source_when_others_are_ticked_or_added() {
    let sources = |name: &str, text: &str| {
        Vec::from_iter(read(name, text).unwrap().drafts.into_iter().map(|it| it.source))
    };
    assert_eq!(
        sources("a.md", "- Test\n- Test\n- Ship\n  Key: s\n"),
        ["a.md#Test", "a.md#Test (2)", "a.md#s"]
    );
    assert_eq!(
        sources("a.md", "- New\n- [x] Test\n- Test\n- Ship it\n  Key: s\n")[1..],
        ["a.md#Test (2)", "a.md#s"]
    );
    assert_eq!(
        sources("a.toml", "[[work]]\ntitle = 'A'\n[[work]]\ntitle = 'B'\nkey = 'b'"),
        ["a.toml#A", "a.toml#b"]
    );
    assert_eq!(sources("-", "[[work]]\ntitle = 'B'\nkey = 'b'"), ["-#B"]);
    assert_eq!(
        sources("a.tsv", "Title\tURL\nA\thttps://github.com/o/r/issues/7\n"),
        ["https://github.com/o/r/issues/7"]
    );
}

#[test]
fn a_long_title_is_cut_short_and_kept_whole_in_the_context() {
    let title = "é".repeat(600);
    let plan = read("a.md", &format!("- {title}\n  More.\n")).unwrap();
    assert!(plan.drafts[0].title.len() <= 200 && plan.drafts[0].key.len() <= 256);
    assert_eq!(plan.drafts[0].context, format!("{title}\n\nMore."));
}

#[test]
fn tables_are_read_as_trackers_export_them() {
    let jira = "Summary,Issue key,Issue id,Status,Priority,Description,Inward issue link (Blocks),Inward issue link (Blocks)\n\
                Log in,APP-1,10001,To Do,Highest,\"Two\nlines, \"\"quoted\"\"\",,\n\
                Old,APP-2,10002,Done,Low,,,\n\
                Log out,APP-3,10003,In Progress,Soon,,APP-1,APP-2\n\
                Audit,APP-4,10004,To Do,,,OPS-9,\n";
    assert_eq!(drafts("a.csv", jira), ["Log in | Two\nlines, \"quoted\"", "Log out |  | APP-1", "Audit"]);
    let plan = read("a.csv", jira).unwrap();
    assert_eq!((plan.drafts[0].priority(), &*plan.drafts[0].source), (v1::Priority::Urgent, "a.csv#APP-1"));
    assert_eq!(
        plan.notes,
        [
            "a.csv, line 5: the priority \"Soon\" is not known, and counts as normal.",
            "a.csv, line 6: it does not wait for OPS-9, which is not in the file."
        ]
    );
    let same = [
        "ID,Team,Title,Description,Status,Blocked by\nE-1,Eng,\"A, a\",x,Todo,\nE-2,Eng,C,,Canceled,\nE-3,Eng,B,,Backlog,E-1\n",
        "sep=;\nSummary;;;\n;;;\n\nid; TITLE ;details;DEPENDS_ON\nE-1;A, a;x;\n;;;\n7;;;\nE-3;B;;a, A\n",
        "Key\tTask\tNotes\tDone\tDepends on\t\nE-1\tA, a\tx\tFALSE\nE-2\tC\t\tTRUE\nE-3\tB\t\t\tE-1\t\t\n",
    ];
    for (name, text) in ["a.CSV", "-"].into_iter().flat_map(|name| same.map(|text| (name, text))) {
        assert_eq!(drafts(name, text), ["A, a | x", "B |  | E-1"], "{name} {text}");
    }
    assert_eq!(drafts("a.csv", "```\nTitle\nA, a; b\n```\n"), ["A, a; b"]);
}

#[test]
fn a_table_that_could_be_read_two_ways_is_refused_with_the_cause() {
    let cases = [
        ("A,x\nB,y\n", "has no header with a column for titles"),
        (
            "Title,Summary\nA,x\n",
            "line 1: several columns could be the title: column 1 (title), column 2 (summary)",
        ),
        ("Title,Body\nA,x\n\nB, b,y\n", "line 4: it has 3 cells, and the header has 2"),
        ("Title,Body\nA,\"x\nB,y\n", "line 2: a quotation mark is opened, and not closed"),
        ("Title,Body\n\"A,x\nB,\"y\"\nC,z\n", "line 2: a quotation mark is opened, and not closed"),
        ("Title,Body\nA,\"x\nB,y\nC,\"z\"\n", "line 2: a quotation mark is opened, and not closed"),
        ("Title,Body\n,x\n", "line 2: it has a description, but no title"),
    ];
    for (text, cause) in cases {
        assert!(refusal("a.csv", text).ends_with(cause), "{}", refusal("a.csv", text));
    }
}

proptest! {
    #[test]
    fn any_text_is_a_plan_or_is_refused_with_advice(
        name in "a\\.md|a\\.csv|-",
        text in "(Title|,|;|\"|\n|\n|\r|\t|  |- |1\\. |\\[x\\]|\\[ \\]|é|a|```|> |~~| \\(after |\\)|Depends on:|Key: ){0,30}",
    ) {
        match read(&name, &text) {
            Ok(plan) => prop_assert!(plan.drafts.iter().all(|it| !it.title.is_empty() && !it.source.is_empty())),
            Err(error) => prop_assert!(!error.next_step.is_empty()),
        }
    }
}
