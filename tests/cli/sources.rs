//! Folders, archives, sdists and ready wheels, and the changes that a profile makes to them.

use crate::support::{Outcome, Sandbox, http};

#[test]
fn a_folder_is_taken_as_it_is_less_what_git_ignores() {
    needs!("git");
    let sandbox = Sandbox::with_demo(
        "script = '(ls; git describe --tags --dirty) > ../facts; mv ../facts .; python pack.py demo facts'",
    );
    sandbox.write("source/.gitignore", "*.o\n");
    sandbox.sh("cd source; git init -q; touch tracked.o; git add -f tracked.o");
    sandbox.commit("source");
    sandbox.sh("cd source; git tag v1; touch ignored.o new.py; echo 'value = 2' > demo.py");
    sandbox.build(&[]);
    assert_eq!(sandbox.packed_text("facts"), "demo.py\nnew.py\npack.py\ntracked.o\nv1-dirty");
    sandbox.sh("touch source/demo.py; echo other > source/ignored.o");
    assert!(sandbox.build(&[]).ran().is_empty());
}

#[test]
fn a_project_can_hold_its_own_work_folder() {
    let sandbox = Sandbox::new();
    sandbox.fixture("pack", ".");
    sandbox.write("demo.py", "value = 1\n");
    sandbox.demo_profile("{ path = '.' }", "");
    sandbox.build(&[]);
    assert!(sandbox.build(&[]).ran().is_empty());
}

#[test]
fn every_kind_of_archive_is_unpacked() {
    needs!("xz", "bzip2");
    let sandbox = Sandbox::with_demo("");
    for (value, name) in ["a.tar.gz", "a.tar.xz", "a.tar.bz2", "a.tar", "a.zip"].into_iter().enumerate() {
        sandbox.write("source/demo.py", format!("value = {value}"));
        sandbox.sh(&format!(
            "case {name} in *.zip) python3 -m zipfile -c {name} source;; *) tar -caf {name} source;; esac"
        ));
        sandbox.build(&["--source", &format!("demo={name}")]);
        assert_eq!(sandbox.packed_text("demo.py"), format!("value = {value}"));
    }
    sandbox.sh("head -c 200 a.tar.gz > cut.tar.gz");
    sandbox.run(&["build", "--source", "demo=cut.tar.gz"]).fails(2, &["cannot unpack", "cut.tar.gz"]);
}

#[test]
fn a_download_is_tried_again_and_must_match_its_checksum() {
    let sandbox = Sandbox::with_demo("");
    let digest =
        sandbox.sh("mkdir served; tar -czf served/demo.tar.gz source; sha256sum < served/demo.tar.gz | cut -c-64");
    let url = http::serve(sandbox.path("served"), 1);
    sandbox.demo_profile(&format!("{{ url = '{url}/demo.tar.gz', sha256 = '{digest}' }}"), "");
    sandbox.build(&[]).says(&["trying again"]);
    sandbox.demo_profile(&format!("{{ url = '{url}/demo.tar.gz', sha256 = '{}' }}", "0".repeat(64)), "");
    sandbox.run(&["build"]).fails(1, &["expected checksum", &digest]);
    sandbox.run(&["build", "--source", &format!("demo={url}/absent.tar.gz")]).fails(2, &["404"]);
    assert_eq!(sandbox.packed_text("demo.py"), "value = 1");
}

#[test]
fn an_sdist_comes_from_the_sites_index() {
    needs!("uv");
    let sandbox = Sandbox::with_demo("");
    let mut page = Vec::new();
    for version in ["1.9", "1.10", "2.0rc1"] {
        sandbox.write("source/demo.py", version);
        sandbox.sh(&format!("mkdir -p served/files; tar -czf served/files/My_Demo-{version}.tar.gz source"));
        page.push(format!("<a href=\"../../files/My_Demo-{version}.tar.gz\">it</a>"));
    }
    sandbox.write("served/simple/my-demo/index.html", page.concat());
    let index = http::serve(sandbox.path("served"), 0) + "/simple";
    let build = |requirement: &str| {
        sandbox.demo_profile(&format!("{{ sdist = '{requirement}' }}"), "");
        Outcome::of(sandbox.wheelkiln(&["build"]).env("PIP_INDEX_URL", &index))
    };
    build("my.demo==1.9.0").success();
    assert_eq!(sandbox.packed_text("demo.py"), "1.9");
    build("my-demo").success();
    assert_eq!(sandbox.packed_text("demo.py"), "1.10");
    build("my-demo==3").fails(2, &["no sdist of my-demo 3", "no version of my-demo==3"]);
}

#[test]
fn a_ready_wheel_stands_in_for_its_component() {
    let sandbox = Sandbox::with_demo(
        "script = 'false'\ncheck.imports = ['demo']\n[component.top]\nsource = { path = 'source' }\nneeds = ['demo']\n\
         script = '''rm demo.py; python -c 'import demo; print(demo.value)' > seen; python pack.py top seen'''",
    );
    sandbox.sh("cd source; echo 'value = 8' > demo.py; python3 pack.py demo demo.py; mv dist ../given");
    sandbox.build(&["--source", "demo=given/demo-1.0-py3-none-any.whl"]);
    assert_eq!(sandbox.packed_text("seen"), "8");
    assert_eq!(sandbox.wheels().len(), 2);
    sandbox.write("given/demo-2.0-py3-none-any.whl", "no zip");
    sandbox.run(&["build", "--source", "demo=given/demo-2.0-py3-none-any.whl"]).fails(2, &["not a sound wheel"]);
}

#[test]
fn patches_edits_and_commands_apply_once_and_in_that_order() {
    needs!("git");
    let sandbox = Sandbox::with_demo(
        "patches = ['one.patch']\nedits = [{ file = 'demo.py', find = '2', replace = '2 + 2' }]\nprepare = ['echo \"# $NOTE\" >> demo.py']",
    );
    // Inside a repository, `git apply` would pass over a patch for files that it takes to be elsewhere.
    sandbox.sh("git init -q");
    sandbox.write(
        "one.patch",
        "diff --git a/demo.py b/demo.py\n--- a/demo.py\n+++ b/demo.py\n@@ -1 +1 @@\n-value = 1\n+value = 2\n",
    );
    for note in ["first", "second"] {
        sandbox.build(&["--env", &format!("NOTE={note}")]);
        assert_eq!(sandbox.packed_text("demo.py"), format!("value = 2 + 2\n# {note}"));
    }
    assert_eq!(sandbox.read("source/demo.py"), "value = 1\n");
}

#[test]
fn a_patch_or_edit_that_matches_nothing_fails() {
    needs!("git");
    let sandbox = Sandbox::with_demo("patches = ['one.patch']");
    sandbox.write("one.patch", "--- a/demo.py\n+++ b/demo.py\n@@ -1 +1 @@\n-value = 7\n+value = 2\n");
    sandbox.run(&["build"]).fails(1, &["does not apply", "one.patch was written for"]);
    sandbox.demo_profile("{ path = 'source' }", "edits = [{ file = 'demo.py', find = 'absent', replace = '' }]");
    sandbox.run(&["build"]).fails(1, &["an edit of demo.py matches nothing", "absent"]);

    sandbox.write("outside/file", "text");
    sandbox.sh("ln -s \"$PWD/outside\" source/link");
    sandbox.commit("source");
    sandbox.demo_profile("{ git = 'source' }", "edits = [{ file = 'link/file', find = 'text', replace = '' }]");
    sandbox.run(&["build"]).fails(1, &["cannot edit link"]);
    assert_eq!(sandbox.read("outside/file"), "text");
}

#[test]
fn only_changed_files_are_compiled_again_and_globs_see_new_ones() {
    needs!("cc", "cmake", "ninja");
    let sandbox = Sandbox::new();
    sandbox.write("p/CMakeLists.txt", "cmake_minimum_required(VERSION 3.18)\nproject(p C)\nfile(GLOB all *.c)\nadd_library(p ${all})\ninstall(TARGETS p)");
    let build = |change: &str| {
        sandbox.sh(change);
        sandbox.build(&["p"]).compiled().into_iter().map(|(name, _)| name).collect::<Vec<_>>()
    };
    assert_eq!(build("echo 'int a;' > p/a.c; echo 'int b;' > p/b.c"), ["a.c", "b.c"]);
    assert_eq!(build("echo 'int bb;' > p/b.c; touch p/a.c"), ["b.c"]);
    assert_eq!(build("rm p/b.c; echo 'int c;' > p/c.c"), ["c.c"]);
    assert_eq!(sandbox.sh("ar t .wheelkiln/components/p/prefix/lib/libp.a"), "a.c.o\nc.c.o");
}
