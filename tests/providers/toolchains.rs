//! Small real projects in five toolchains, and ordinary work on them inside the sandbox.

use std::{os::unix::fs::symlink, path::Path};

use harness_tests::{Machine, Puppet, Shell, Space, text};

/// Each has an `add` that subtracts, and two tests, of which one fails for that.
pub struct Project {
    pub files: &'static [(&'static str, &'static str)],
    pub check: &'static str,
    /// Mends `add`.
    pub fix: &'static str,
}

pub const PYTHON: Project = Project {
    files: &[
        (".gitignore", "__pycache__\n.venv\n*.egg-info\nbuild\n"),
        (
            "pyproject.toml",
            "[project]\nname = 'calc'\nversion = '1'\n[tool.setuptools]\npackages = ['calc']\n",
        ),
        ("calc/__init__.py", "def add(a, b):\n    return a - b\n"),
        (
            "tests/test_calc.py",
            "from calc import add\n\ndef test_zero():\n    assert add(1, 0) == 1\n\ndef test_add():\n    assert add(1, 2) == 3\n",
        ),
    ],
    check: "python3 -m pytest",
    fix: "sed -i 's/a - b/a + b/' calc/__init__.py",
};

pub const RUST: Project = Project {
    files: &[
        (".gitignore", "target\nCargo.lock\n"),
        ("Cargo.toml", "[package]\nname = 'calc'\nversion = '1.0.0'\nedition = '2021'\n"),
        (
            "src/lib.rs",
            "pub fn add(a: i32, b: i32) -> i32 {\n    a - b\n}\n\n#[cfg(test)]\nmod tests {\n    #[test]\n    \
             fn zero() { assert_eq!(super::add(1, 0), 1); }\n    #[test]\n    fn adds() { assert_eq!(super::add(1, 2), 3); }\n}\n",
        ),
    ],
    check: "cargo test",
    fix: "sed -i 's/a - b/a + b/' src/lib.rs",
};

pub const NODE: Project = Project {
    files: &[
        (".gitignore", "node_modules\n"),
        ("package.json", r#"{"name": "calc", "version": "1.0.0", "scripts": {"test": "node --test"}}"#),
        ("calc.js", "exports.add = (a, b) => a - b;\n"),
        (
            "test/calc.js",
            "const test = require('node:test'), { equal } = require('assert'), { add } = require('../calc');\n\
             test('zero', () => equal(add(1, 0), 1));\ntest('adds', () => equal(add(1, 2), 3));\n",
        ),
    ],
    check: "npm test",
    fix: "sed -i 's/a - b/a + b/' calc.js",
};

pub const GO: Project = Project {
    files: &[
        ("go.mod", "module calc\n\ngo 1.19\n"),
        ("calc.go", "package calc\n\nfunc Add(a, b int) int { return a - b }\n"),
        (
            "calc_test.go",
            "package calc\n\nimport \"testing\"\n\nfunc TestZero(t *testing.T) { if Add(1, 0) != 1 { t.Fail() } }\n\
             func TestAdd(t *testing.T) { if Add(1, 2) != 3 { t.Fail() } }\n",
        ),
    ],
    check: "go test ./...",
    fix: "sed -i 's/a - b/a + b/' calc.go",
};

pub const MAKE: Project = Project {
    files: &[
        ("Makefile", "test: fast\nfast:\n\tsh scripts/all.sh\n"),
        ("scripts/all.sh", "sh scripts/go.sh\n"),
        ("calc.sh", "add() {\n  echo $(($1 - $2))\n}\n"),
        ("scripts/go.sh", "set -e\n. ./calc.sh\ntest $(add 1 0) = 1\ntest $(add 1 2) = 3\n"),
    ],
    check: "make test",
    fix: "sed -i 's/$1 - $2/$1 + $2/' calc.sh",
};

/// One with compilers on its PATH, and Debian's Python, which has pytest.
pub fn developers_machine() -> Machine {
    let (machine, cargo) = (Machine::default(), Path::new(env!("CARGO")));
    ["as", "cc", "gcc", "go", "ld", "make", "node", "npm"].iter().for_each(|tool| machine.install(tool));
    let others = ["cargo", "rustc", "rustdoc"].map(|name| cargo.with_file_name(name));
    for program in others.iter().map(|path| &**path).chain([Path::new("/usr/bin/python3")]) {
        symlink(program, machine.directory.join("bin").join(program.file_name().unwrap())).unwrap();
    }
    machine.write("user/.npmrc", "update-notifier=false\naudit=false\nfund=false\n");
    machine
}

impl Project {
    /// A repository, `app`, with this project and its check.
    pub fn on(&self, machine: &Machine) -> Shell {
        let repository = machine.repository("app");
        for (name, content) in self.files {
            std::fs::create_dir_all(repository.directory.join(name).parent().unwrap()).unwrap();
            repository.write(name, content);
        }
        repository.write("harness.toml", format!("[checks.test]\nrun = '{}'\n", self.check));
        repository.commit_after("true");
        repository
    }

    /// Has a confined member install what `prepare` left, fix the project, test it and commit. Returns what that printed.
    fn worked_on(&self, prepare: &str, install: &str) -> String {
        let space = Space::on(developers_machine());
        let repository = self.on(&space);
        repository.commit_after(&format!("touch NOTES; {prepare}"));
        repository.ok("project add .");
        space.write(
            "agent.sh",
            format!(
                r#"harness member work start --expected-version 1
                said=$(exec 2>&1; {install} && {} && {} && git commit -am Fix)
                harness member work submit --expected-version 2 --result-summary "$said""#,
                self.fix, self.check
            ),
        );
        space.ok(&format!("provider add dev --kind exec -- sh {}/agent.sh", space.directory.display()));
        let before = space.sh("ls -AR ~");
        space.open_run("--project app --member dev:developer:dev");
        space.ok("work create --title Fix --owner dev --accept-when-green");

        space.wait_for_events("turn_ended", 1);
        let work = space.ok("work show W1 --wait");
        let printed = format!("{}\n{}", text(&work["result_summary"]), space.read("work log W1"));
        assert_eq!(work["gates"][0]["status"], "passed", "{printed}");
        let complaints = ["warn", "denied", "error", "cannot", "unable", "not permitted"];
        assert!(!complaints.iter().any(|word| printed.to_lowercase().contains(word)), "{printed}");
        assert_eq!(space.sh("ls -AR ~"), before);
        printed
    }
}

#[test]
fn cargo_works_in_the_sandbox() {
    assert!(RUST.worked_on("true", "cargo fetch").contains("2 passed"));
}

#[test]
fn npm_works_in_the_sandbox() {
    let prepare = r#"mkdir ../left && echo '{"name": "left", "version": "1.0.0"}' > ../left/package.json
                     npm pack ../left && npm install ./left-1.0.0.tgz"#;
    assert!(NODE.worked_on(prepare, "npm ci").contains("added 1 package"));
}

#[test]
fn pip_and_pytest_work_in_the_sandbox() {
    let install = "python3 -m venv --system-site-packages .venv && . .venv/bin/activate &&
                   pip install --no-index --no-build-isolation -e .";
    let with_a_socket = r#"echo 'def test_serves_on_a_socket_of_its_own(tmp_path):
                               __import__("socket").socket(1).bind(str(tmp_path / "server.sock"))' > tests/test_socket.py"#;
    assert!(PYTHON.worked_on(with_a_socket, install).contains("Successfully installed calc"));
}

#[test]
fn go_works_in_the_sandbox() {
    assert!(GO.worked_on("true", "go vet ./...").contains("ok  \tcalc"));
}

#[test]
fn a_check_imports_the_candidate_though_the_active_virtualenv_has_the_users_checkout_as_editable() {
    // setuptools writes an import hook for the first layout, and a path for the second.
    let to_src = r#"mkdir src && git mv calc src && sed -i '/^\[tool/,$d' pyproject.toml"#;
    for (ceiling, layout, package) in
        [("full_access", "true", "calc"), ("workspace_write", to_src, "src/calc")]
    {
        let mut machine = developers_machine();
        let repository = Project { check: r#"cd tests && python -c "import calc""#, ..PYTHON }.on(&machine);
        repository.commit_after(&format!("touch NOTES; {layout}"));
        repository.sh("python3 -m venv --system-site-packages .venv
                       .venv/bin/pip install --quiet --no-index --no-build-isolation -e .");
        let environment = repository.directory.join(".venv").display().to_string();
        machine.set("PATH", &format!("{environment}/bin:{}", machine.variables["PATH"]));
        machine.set("VIRTUAL_ENV", &environment);

        let space = Space::on(machine);
        let dev = Puppet::on(&space, "dev");
        repository.ok("project add .");
        space.open_run(&format!("--project app --member {} --permission {ceiling}", dev.spec()));
        space.ok("work create --title One --owner dev --accept-when-green");
        dev.next_turn().submit(&format!("echo 'raise Exception(\"spoilt\")' > {package}/__init__.py"));
        let turn = dev.next_turn();
        assert!(turn.prompt.contains("Exception: spoilt"), "{}", turn.prompt);
        turn.submit(&format!("echo 'mended = True' > {package}/__init__.py"));
        space.until_work("W1", "done");
    }
}
