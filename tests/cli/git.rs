use crate::support::{Outcome, Sandbox, http};

/// An origin whose first commit has `value = 1` and the tag `v1`, and whose second has `value = 2`.
fn origin() -> (Sandbox, String) {
    let sandbox = Sandbox::with_demo("");
    let first = sandbox.commit("source");
    sandbox.sh("git -C source tag -am release v1; git -C source branch old/stable");
    sandbox.write("source/demo.py", "value = 2\n");
    sandbox.commit("source");
    (sandbox, first)
}

#[test]
fn takes_a_branch_a_tag_or_a_commit() {
    needs!("git");
    let (sandbox, first) = origin();
    let url = sandbox.url("source");
    for (reference, value) in [
        ("", 2),
        ("@v1", 1),
        ("@main", 2),
        ("@old/stable", 1),
        (&format!("@{first}"), 1),
        (&format!("@{}", &first[..9]), 1),
    ] {
        sandbox.sh("rm -rf cache");
        sandbox.build(&["--source", &format!("demo={url}{reference}")]);
        assert_eq!(sandbox.packed_text("demo.py"), format!("value = {value}"), "at {reference}");
    }
}

#[test]
fn the_build_sees_a_clean_shallow_checkout_with_its_tag() {
    needs!("git");
    let (sandbox, _) = origin();
    sandbox.sh("git -C source tag -am release v2");
    let script = "script = '(git describe --dirty; git rev-list --count HEAD) > ../facts; mv ../facts .; python pack.py demo facts'";
    sandbox.demo_profile("{ git = 'source', ref = 'v2' }", script);
    sandbox.build(&[]);
    assert_eq!(sandbox.packed_text("facts"), "v2\n1");
}

#[test]
fn a_branch_stays_where_it_was_until_update() {
    needs!("git");
    let (sandbox, _) = origin();
    sandbox.demo_profile("{ git = 'source', ref = 'main' }", "");
    sandbox.build(&[]);
    sandbox.write("source/demo.py", "value = 3\n");
    sandbox.commit("source");
    assert!(sandbox.build(&[]).ran().is_empty());
    sandbox.sh("rm -rf cache");
    assert_eq!(sandbox.build(&[]).ran(), ["fetch"], "a lost cache is filled with the same commit");
    sandbox.build(&["--update"]);
    assert_eq!(sandbox.packed_text("demo.py"), "value = 3");
}

#[test]
fn after_fetch_another_work_folder_builds_without_the_origin() {
    needs!("git");
    let (sandbox, _) = origin();
    sandbox.demo_profile("{ git = 'source', ref = 'v1' }", "");
    sandbox.run(&["build", "--offline"]).fails(1, &["not in the cache", "wheelkiln fetch"]);
    assert_eq!(sandbox.run(&["fetch", "--json"]).success().ran(), ["fetch", "source"]);
    sandbox.sh("rm -rf source");
    sandbox.build(&["--offline", "--work", "other"]);
    assert_eq!(sandbox.packed_text("demo.py"), "value = 1");
}

#[test]
fn a_wrong_ref_or_url_is_refused_and_the_earlier_wheel_stays() {
    needs!("git");
    let (sandbox, _) = origin();
    sandbox.build(&[]);
    let from = |source: &str| sandbox.run(&["build", "--source", &format!("demo={source}")]);
    let url = sandbox.url("source");
    from(&format!("{url}@v9")).fails(2, &["has no branch, tag or commit `v9`", "git ls-remote"]);
    from(&format!("{url}@{}", "a".repeat(40))).fails(2, &["has no branch, tag or commit"]);
    from(&format!("{url}@--upload-pack=x")).fails(2, &["cannot name a git branch"]);
    from(&sandbox.url("nowhere")).fails(2, &["cannot read the git repository"]);
    assert_eq!(sandbox.packed_text("demo.py"), "value = 2");
}

#[test]
fn a_failed_fetch_is_tried_again_and_credentials_are_never_shown() {
    needs!("git");
    let (sandbox, _) = origin();
    sandbox.sh("git clone -q --bare source served/demo.git; git -C served/demo.git update-server-info");
    let url = http::serve(sandbox.path("served"), 1).replace("//", "//me:hunter2@");
    let outcome = sandbox.build(&["--source", &format!("demo={url}/demo.git@v1")]);
    outcome.says(&["trying again"]);
    assert_eq!(sandbox.packed_text("demo.py"), "value = 1");
    assert!(!outcome.stdout.contains("hunter2"));
    assert_eq!(sandbox.sh("grep -rl hunter2 artifacts .wheelkiln cache || true"), "");
}

#[test]
fn submodules_are_fetched_at_the_same_time() {
    needs!("git");
    let (sandbox, _) = origin();
    for name in ["left", "right"] {
        sandbox.write(&format!("{name}/file"), name);
        sandbox.commit(name);
        sandbox.sh(&format!("git -C source submodule add -q ../{name} {name}"));
    }
    sandbox.commit("source");
    // Each submodule's fetch goes ahead only once the other's has begun.
    let meet =
        "meet() { touch $1.began; for i in $(seq 200); do [ -e $2.began ] && return; sleep 0.05; done; exit 1; }";
    let git = which::which("git").unwrap();
    let wrapper = format!(
        "{meet}\ncase \"$*\" in */left*) meet left right;; */right*) meet right left;; esac\nexec {} \"$@\"",
        git.display()
    );
    sandbox.write_program("bin/git", &wrapper);
    sandbox.demo_profile("{ git = 'source' }", "script = 'python pack.py demo left/file right/file'");
    let path = format!("{}:{}", sandbox.path("bin"), sandbox.sh("echo $PATH"));
    let outcome = Outcome::of(sandbox.wheelkiln(&["build"]).env("PATH", path)).success();
    assert!(!outcome.stderr.contains("trying again"), "{outcome:?}");
    assert_eq!(sandbox.packed_text("right/file"), "right");
}
