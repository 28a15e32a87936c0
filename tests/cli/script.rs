//! The script from `plan --script`.

use crate::support::{Sandbox, amd_targets};

fn run_script(sandbox: &Sandbox, options: &[&str]) {
    let script = sandbox.run(&[&["plan", "--script"], options].concat()).success().stdout;
    assert!(!script.contains(env!("CARGO_BIN_EXE_wheelkiln")), "the script needs wheelkiln");
    sandbox.write("build.sh", script);
    sandbox.sh("cd /; bash \"$OLDPWD/build.sh\"; cd -; cd artifacts; sha256sum --check SHA256SUMS");
}

#[test]
fn builds_hello_for_a_gpu() {
    needs!("hipcc", "cmake", "ninja");
    let sandbox = Sandbox::new();
    let text = "it's $(touch x) `y`";
    run_script(&sandbox, &["--arch", "gfx908", "--set", &format!("greeting={text}")]);
    assert_eq!(amd_targets(&sandbox.packed("hello_kiln/libhello.so")), ["gfx908"]);
    assert_eq!(sandbox.packed_text("hello_kiln/greeting.txt"), text);
}

#[test]
fn makes_the_same_files_as_the_driver_and_leaves_its_work_alone() {
    needs!("git");
    let sandbox = Sandbox::with_demo("");
    sandbox.write("inner/file", "inner\n");
    sandbox.commit("inner");
    sandbox.sh("git init -qb main source; git -C source submodule add -q ../inner inner");
    sandbox.commit("source");
    sandbox.write("one.patch", "--- a/inner/file\n+++ b/inner/file\n@@ -1 +1 @@\n-inner\n+patched\n");
    sandbox.demo_profile(
        "{ git = 'source', ref = 'main' }",
        "patches = ['one.patch']\nedits = [{ file = 'demo.py', find = '1', replace = \"'$2'\" }]\nprepare = ['cp inner/file copy']\n\
         script = 'python pack.py demo demo.py copy'\ncheck.imports = ['demo']",
    );
    sandbox.build(&[]);
    let files = || ["demo.py", "copy"].map(|name| sandbox.packed_text(name));
    assert_eq!(files(), ["value = '$2'", "patched"]);
    sandbox.sh("rm -r artifacts");
    run_script(&sandbox, &[]);
    assert_eq!(files(), ["value = '$2'", "patched"]);
    assert_eq!(sandbox.build(&[]).ran(), ["publish"]);
}

#[test]
fn finds_the_back_end_of_a_source_that_was_never_fetched() {
    let sandbox = Sandbox::new();
    sandbox.fixture("pack", "source");
    sandbox.write(
        "source/pyproject.toml",
        "[build-system]\nrequires = ['packaging']\nbuild-backend = 'pack'\nbackend-path = ['.']",
    );
    sandbox.sh("tar -czf hooked-1.0.tar.gz source");
    run_script(&sandbox, &[&sandbox.url("hooked-1.0.tar.gz").replace(' ', "%20")]);
    assert_eq!(sandbox.packed_text("hooked.py"), "facts = ({}, 'packaging', 'six')");
}
