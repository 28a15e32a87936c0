//! Sources that pip and uv build: what a build sees of a folder or repository, and how one is named.

use crate::support::{Outcome, Sandbox};

/// Packs the list of the source's files as `seen`.
const LIST_FILES: &str =
    "script = 'find . -name .git -prune -o -type f -print | sort > ../seen; mv ../seen .; python pack.py demo seen'";

/// A project in `folder` that needs no index. Its wheel is named after the folder, and holds `seen`, which `code` prints.
fn project(sandbox: &Sandbox, folder: &str, code: &str, more: &str) {
    let name = folder.rsplit('/').next().unwrap();
    sandbox.fixture("pack", folder);
    sandbox.write(&format!("{folder}/code.sh"), code);
    sandbox.write(
        &format!("{folder}/backend.py"),
        format!(
            "import pack, subprocess\ndef build_wheel(folder, *_):\n    seen = subprocess.check_output(['sh', '-e', 'code.sh'])\n    \
             return pack.pack(folder, '{name}', {{'seen': seen, '{name}.py': ''}})\n"
        ),
    );
    let requires = if more.contains("requires") { "" } else { "requires = []" };
    sandbox.write(
        &format!("{folder}/pyproject.toml"),
        format!("[build-system]\nbuild-backend = 'backend'\nbackend-path = ['.']\n{requires}\n{more}\n"),
    );
}

#[test]
fn generated_sources_that_git_ignores_are_taken_and_the_rest_is_named() {
    needs!("git");
    let sandbox = Sandbox::with_demo(LIST_FILES);
    sandbox.write("source/.gitignore", "generated.py\n*.log\n*.so\nVERSION\n");
    sandbox.commit("source");
    sandbox.sh("cd source; touch VERSION generated.py run.log old.so");
    sandbox.build(&[]).says(&["left out of demo", "old.so, run.log"]);
    assert_eq!(sandbox.packed_text("seen"), "./.gitignore\n./VERSION\n./demo.py\n./generated.py\n./pack.py");
}

#[test]
fn what_earlier_builds_left_in_a_folder_stays_out() {
    let sandbox = Sandbox::with_demo(LIST_FILES);
    for path in [
        "setup.py",
        "build/lib/demo.py",
        "build/lib.linux/gone.py",
        "build/temp.linux/a.o",
        "demo.egg-info/SOURCES.txt",
        "build/own.sh",
    ] {
        sandbox.write(&format!("source/{path}"), "");
    }
    sandbox.build(&[]);
    assert_eq!(sandbox.packed_text("seen"), "./build/own.sh\n./demo.py\n./pack.py\n./setup.py");
}

#[test]
fn a_project_in_a_subfolder_sees_its_repository_however_it_is_named() {
    needs!("git");
    let sandbox = Sandbox::new();
    project(&sandbox, "repo/python", "cat ../csrc/shared", "");
    sandbox.write("repo/csrc/shared", "above");
    sandbox.commit("repo");
    let url = format!("git+{}@main#subdirectory=python", sandbox.url("repo"));
    for (work, name) in [("a", "./repo/python"), ("b", &url), ("c", &format!("python @ {url}"))] {
        sandbox.sh("rm -rf artifacts");
        sandbox.build(&[name, "--work", work]);
        assert_eq!(sandbox.packed_text("seen"), "above");
    }
    sandbox.run(&["build", &url.replace("=python", "=../x")]).fails(2, &["outside the source"]);
}

#[test]
fn a_project_that_reads_its_version_from_git_gets_the_history_and_reproduces_without_the_tag() {
    needs!("git");
    let sandbox = Sandbox::new();
    project(&sandbox, "repo", "git describe --match v*", "[tool.setuptools_scm]");
    sandbox.commit("repo");
    sandbox.sh("cd repo; git tag -am release v1.2.3; git commit -qm later --allow-empty; git tag nightly");
    sandbox.build(&["./repo@nightly"]);
    assert_eq!(sandbox.packed_text("seen"), sandbox.sh("git -C repo describe"));
    sandbox.sh("git -C repo tag -d v1.2.3");
    sandbox.run(&["reproduce", &sandbox.wheel(), "--yes", "--cache", "empty"]).success();
}

#[test]
fn a_build_requirement_comes_from_where_uv_sources_say() {
    let sandbox = Sandbox::new();
    let code = "python -c 'import os, codegen; print(open(os.path.dirname(codegen.__file__) + \"/seen\").read())'";
    for (text, path) in [("one", "codegen"), ("two", "codegen"), ("three", "../codegen"), ("four", "../codegen")] {
        project(&sandbox, "top", code, &format!("requires = ['codegen']\n[tool.uv.sources]\ncodegen.path = '{path}'"));
        project(&sandbox, &format!("top/{path}"), &format!("echo {text}"), "");
        sandbox.build(&["./top"]);
        assert_eq!(sandbox.packed_text("seen"), text);
    }
}

#[test]
fn git_lfs_files_are_fetched_and_a_pointer_is_never_published() {
    needs!("git", "git-lfs");
    let sandbox = Sandbox::named("kiln-");
    project(&sandbox, "repo", "cat weights.bin", "");
    sandbox.write("repo/weights.bin", "real weights");
    sandbox.sh("cd repo; git init -qb main; git lfs install --local; git lfs track '*.bin'");
    sandbox.commit("repo");
    let source = format!("{}@main", sandbox.url("repo"));
    let mut without = sandbox.wheelkiln(&["build", &source]);
    Outcome::of(without.env("PATH", sandbox.path_without(&["git-lfs"])))
        .fails(1, &["Git LFS pointer in place of seen"]);
    assert!(sandbox.wheels().is_empty());
    sandbox.build(&[&source]);
    assert_eq!(sandbox.packed_text("seen"), "real weights");
}

#[test]
fn a_wheel_that_is_built_in_its_own_folder_reproduces_there() {
    let sandbox = Sandbox::new();
    project(&sandbox, "own", "ls", "");
    let run = |args: &[&str]| Outcome::of(sandbox.wheelkiln(args).current_dir(sandbox.path("own"))).success();
    let wheel = run(&["build", "."]).stdout;
    run(&["reproduce", wheel.trim(), "--source", "own=.", "--out", "again", "--yes"]);
}

#[test]
fn a_repository_in_packed_files_stays_out_of_the_wheel() {
    needs!("git");
    let sandbox = Sandbox::with_demo(
        "script = 'git init -q p; touch p/__init__.py'\nwheel.pack = { name = 'p', version = '1', files = 'p' }",
    );
    sandbox.build(&[]);
    let listing = sandbox.sh("python3 -m zipfile -l artifacts/*.whl");
    assert!(listing.contains("p/__init__.py") && !listing.contains(".git"), "{listing}");
}

#[test]
fn the_work_folders_gitignore_does_not_empty_a_hatchling_wheel() {
    let sandbox = Sandbox::new();
    let system = "[build-system]\nrequires = ['hatchling<1.26']\nbuild-backend = 'hatchling.build'";
    sandbox.write("p/pyproject.toml", format!("{system}\n[project]\nname = 'demo'\nversion = '1'\n"));
    sandbox.write("p/src/demo/__init__.py", "value = 1");
    sandbox.build(&["./p"]);
    assert_eq!(sandbox.packed_text("demo/__init__.py"), "value = 1");
}

#[test]
fn a_tilde_is_the_home_folder_in_profiles_and_options() {
    let sandbox = Sandbox::with_demo("");
    sandbox.demo_profile("{ path = '~/source' }", "");
    let python = sandbox.sh("python3 -c 'import sys; print(sys.executable)'");
    Outcome::of(sandbox.wheelkiln(&["build", "--out=~/artifacts", "--python", &python]).env("HOME", &sandbox.root))
        .success();
    assert!(sandbox.wheels().len() == 1 && !sandbox.path("~").exists());
}

#[test]
fn paths_in_a_response_file_do_not_reach_the_object() {
    needs!("cc");
    let sandbox =
        Sandbox::with_demo(r#"script = 'echo "-g -c \"$PWD/f.c\"" > args; cc @args; python pack.py demo f.o'"#);
    sandbox.write("source/f.c", "const char *name = __FILE__;\n");
    sandbox.build(&[]);
    sandbox.run(&["reproduce", &sandbox.wheel(), "--source", "demo=source", "--yes", "--no-compiler-cache"]).success();
}

#[test]
fn init_writes_a_profile_that_builds_from_a_wheels_own_record() {
    needs!("git");
    let sandbox = Sandbox::with_demo("");
    sandbox.commit("source");
    sandbox.demo_profile("{ git = 'source' }", "edits = [{ file = 'demo.py', find = '1', replace = '2' }]");
    sandbox.build(&[]);
    sandbox.sh("mv artifacts/*.whl .; rm -r artifacts wheelkiln.toml");
    sandbox.run(&["init", "--from", "demo-1.0-py3-none-any.whl"]).success();
    sandbox.build(&["--work", "variant"]);
    assert_eq!(sandbox.packed_text("demo.py"), "value = 2");
}

#[test]
fn a_link_that_is_copied_does_not_make_the_checkout_look_changed() {
    needs!("git");
    let sandbox = Sandbox::with_demo(
        "script = 'git status --short > ../seen; mv ../seen .; cat LICENSE >> seen; python pack.py demo seen'",
    );
    sandbox.sh("echo text > LICENSE; ln -s ../LICENSE source/LICENSE");
    sandbox.commit("source");
    sandbox.build(&[]);
    assert_eq!(sandbox.packed_text("seen"), "text");
}

#[test]
fn tracked_files_in_the_output_folder_and_linked_folders_reach_the_wheel() {
    let sandbox = Sandbox::new();
    let pack = "wheel.pack = { name = 'p', version = '1', files = ['p', 'artifacts'] }";
    sandbox.write(
        "wheelkiln.toml",
        format!("schema = 1\n[component.p]\nsource = {{ path = '.' }}\nbuild = 'none'\n{pack}"),
    );
    sandbox.sh("mkdir p shared artifacts; touch {p,artifacts}/__init__.py; echo 1 > shared/data; ln -s ../shared p/linked; ln -s . p/loop");
    sandbox.commit(".");
    sandbox.build(&[]);
    let listed =
        sandbox.sh("python3 -m zipfile -l artifacts/*.whl | cut -d' ' -f1 | grep -v -e dist-info -e ^File | sort");
    assert_eq!(listed, "artifacts/__init__.py\np/__init__.py\np/linked/data");
    assert_eq!(sandbox.build(&[]).ran(), [""; 0]);
}
