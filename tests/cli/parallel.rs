//! Components, and the files of a setuptools extension, at the same time.

use crate::support::Sandbox;

/// Shell code that waits for a file, and fails after a minute.
fn awaiting(sandbox: &Sandbox, name: &str) -> String {
    format!("for _ in $(seq 600); do [ -e \"{0}\" ] || sleep 0.1; done; [ -e \"{0}\" ]", sandbox.path(name))
}

/// `left` and `right` need nothing, and `last` needs both.
fn three(sandbox: &Sandbox, left: &str, right: &str) {
    sandbox.fixture("pack", "source");
    let component = |name: &str, code: &str| {
        format!(
            "[component.{name}]\nsource.path = 'source'\nscript = '''{code}\ntouch {name}.py; python pack.py {name} {name}.py'''\n"
        )
    };
    let last = component("last", "python -c 'import left, right'") + "needs = ['left', 'right']";
    sandbox.write("wheelkiln.toml", component("left", left) + &component("right", right) + &last);
}

#[test]
fn independent_components_build_at_the_same_time() {
    let sandbox = Sandbox::new();
    let meet = |own: &str, other: &str| format!("touch \"{}\"; {}", sandbox.path(own), awaiting(&sandbox, other));
    three(&sandbox, &meet("a", "b"), &meet("b", "a"));
    sandbox.build(&[]);
    assert_eq!(sandbox.sh("cd artifacts; sha256sum --check SHA256SUMS | wc -l"), "3");
}

#[test]
fn a_failure_stops_the_others_unless_the_build_keeps_going() {
    let sandbox = Sandbox::new();
    let waiting = format!("touch \"{}\"; {}", sandbox.path("began"), awaiting(&sandbox, "go"));
    three(&sandbox, &waiting, &format!("{}; echo 'error: no good'; exit 1", awaiting(&sandbox, "began")));
    sandbox.run(&["build"]).fails(1, &["right build failed", "no good"]);
    assert!(sandbox.wheels().is_empty() && sandbox.processes().is_empty());
    assert!(sandbox.sh(&format!("'{}' status | grep left", env!("CARGO_BIN_EXE_wheelkiln"))).contains("stopped"));

    sandbox.write("go", "");
    sandbox.run(&["build", "--keep-going"]).fails(1, &["right build failed"]);
    assert_eq!(sandbox.wheels(), ["left-1.0-py3-none-any.whl"]);
}

#[test]
fn setuptools_compiles_an_extensions_files_together_and_links_them_in_order() {
    needs!("gcc");
    let sandbox = Sandbox::new();
    sandbox.fixture("extension", "p");
    sandbox.sh(r#"touch p/b.c p/c.c; sed -i 's/"answer.c"/"answer.c", "b.c", "c.c"/' p/setup.py"#);
    // The first file cannot end before the last has.
    let (mark, wait) = (sandbox.path("last"), awaiting(&sandbox, "last"));
    let wrapper = format!(
        "case \"$*\" in *'-c answer.c'*) {wait} || exit;; esac\ngcc \"$@\" || exit\ncase \"$*\" in *'-c c.c'*) touch '{mark}';; esac"
    );
    sandbox.write_program("bin/my-cc", &wrapper);
    let build =
        sandbox.build(&["p", "-j2", "--no-compiler-cache", "--env", &format!("CC={}", sandbox.path("bin/my-cc"))]);

    let link = build.events("compiled").pop().unwrap();
    let objects =
        link["inputs"].as_array().unwrap().iter().map(|path| path.as_str().unwrap().rsplit('/').next().unwrap());
    assert_eq!(objects.collect::<Vec<_>>(), ["answer.o", "b.o", "c.o"]);
    assert_eq!(sandbox.python("import answer; print(answer.value)"), "42");

    sandbox.write("p/b.c", "#error in the middle\n");
    sandbox.run(&["build", "p"]).fails(1, &["#error in the middle"]);
}
