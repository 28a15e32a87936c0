//! A hostile host: full and read-only file systems, and nobody listening.

use std::process::Stdio;

use crate::support::slurm::is_root;
use crate::support::{Outcome, Sandbox};

/// Shell code with mounts of its own, in which `$0` is the program.
pub fn with_mounts(sandbox: &Sandbox, code: &str) -> Outcome {
    let mut unshare = sandbox.command("unshare");
    unshare.args(if is_root() { &["--mount"][..] } else { &["--mount", "--map-root-user"] });
    Outcome::of(unshare.args(["bash", "-ec", code, env!("CARGO_BIN_EXE_wheelkiln")]))
}

#[test]
fn a_full_output_folder_keeps_the_old_wheel_and_the_build_goes_on_later() {
    needs!("unshare");
    let sandbox = Sandbox::with_demo("script = 'head -c $SIZE /dev/urandom >data; python pack.py demo data'");
    let outcome = with_mounts(
        &sandbox,
        "mkdir artifacts; mount -t tmpfs -o size=1m none artifacts; \"$0\" build --env SIZE=9\n\
         \"$0\" build --env SIZE=2000000 || echo \"status $?\"; (cd artifacts; sha256sum -c SHA256SUMS; ls -A)\n\
         mount -o remount,size=9m artifacts; \"$0\" build -v --env SIZE=2000000 2>&1 | grep starting",
    );
    let outcome = outcome.success();
    outcome.says(&["status 3", "No space left", "free some space", "any.whl: OK"]);
    assert!(!outcome.stdout.contains("partial") && outcome.stdout.matches("starting").count() == 1, "{outcome:?}");
}

#[test]
fn a_full_work_disk_leaves_the_git_cache_alone() {
    needs!("unshare", "git");
    let sandbox = Sandbox::with_demo("");
    sandbox.sh("head -c 60000000 /dev/zero > source/large");
    sandbox.commit("source");
    sandbox.demo_profile("{ git = 'source' }", "");
    let full = with_mounts(
        &sandbox,
        "mkdir small; mount -t tmpfs -o size=40m none small; exec \"$0\" build --work small/work",
    );
    full.fails(3, &["free some space"]);
    sandbox.sh("rm -rf source");
    sandbox.build(&["--offline"]);
}

#[test]
fn a_read_only_cache_serves_what_it_has() {
    needs!("unshare", "git", "cc");
    let sandbox = Sandbox::with_demo("");
    sandbox.write("source/a.c", "int a;\n");
    sandbox.commit("source");
    sandbox.demo_profile("{ git = 'source' }", "script = 'cc -c a.c; python pack.py demo a.o'");
    sandbox.run(&["fetch"]).success();
    let read_only = "mount --bind -o ro cache cache; exec \"$0\" build";
    with_mounts(&sandbox, &format!("{read_only} --offline --work other")).success();
    with_mounts(&sandbox, &format!("export XDG_CACHE_HOME=$PWD/own; {read_only} --update"))
        .success()
        .says(&["your own cache"]);
    assert!(sandbox.path("own/wheelkiln").is_dir());
}

#[test]
fn the_doctor_finds_read_only_folders() {
    needs!("unshare");
    let code = "mkdir a b; mount --bind -o ro a a; mount --bind -o ro b b; exec \"$0\" doctor --work a --out b/new";
    with_mounts(&Sandbox::with_demo(""), code).fails(3, &["--work DIR", "--out DIR"]);
}

#[test]
fn a_result_that_a_full_disk_cuts_short_is_an_error() {
    let (sandbox, full) = (Sandbox::new(), std::fs::File::create("/dev/full").unwrap());
    for command in ["plan", "--help", "schema"] {
        Outcome::of(sandbox.wheelkiln(&[command]).stdout(full.try_clone().unwrap()))
            .fails(3, &["standard output", "No space left"]);
    }
}

#[test]
fn a_moved_folder_keeps_its_logs_and_builds_the_same_bytes() {
    let sandbox = Sandbox::with_demo("script = 'python pack.py demo demo.py'");
    sandbox.build(&["--work", "old/work", "--out", "old/out"]);
    sandbox.sh("mv old new; cp new/out/SHA256SUMS sums");
    let moved = |args: &[&str]| sandbox.run(&[args, &["--work", "new/work", "--out", "new/out"]].concat());
    moved(&["logs"]).success().says(&["pack.py"]);
    moved(&["shell", "demo"]).fails(2, &["has moved"]);
    moved(&["build", "-v"]).success().says(&["the work folder changed"]);
    sandbox.sh("cmp sums new/out/SHA256SUMS");
}

#[test]
fn a_closed_pipe_does_not_end_a_build() {
    let sandbox = Sandbox::with_demo("script = 'seq 100000; python pack.py demo demo.py'");
    let mut build = sandbox.wheelkiln(&["build", "-v"]).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    drop((build.stdout.take(), build.stderr.take()));
    assert!(build.wait().unwrap().success());
    assert_eq!(sandbox.wheels().len(), 1);
}

#[test]
fn a_closed_terminal_stops_it_cleanly() {
    let sandbox =
        Sandbox::with_demo("script = 'touch ../began; test -e ../go || sleep 60; python pack.py demo demo.py'");
    sandbox.write(
        "terminal.py",
        "import os, pty, signal, sys\nsignal.signal(signal.SIGHUP, signal.SIG_DFL)\npid, terminal = pty.fork()\nif pid == 0: os.execv(sys.argv[1], ['wheelkiln', 'build'])\n\
         while not os.path.exists('.wheelkiln/components/demo/began'): os.read(terminal, 9999)\n\
         os.close(terminal); print(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))",
    );
    assert_eq!(sandbox.sh(&format!("TERM=xterm python3 terminal.py '{}'", env!("CARGO_BIN_EXE_wheelkiln"))), "129");
    assert!(sandbox.processes().is_empty());
    sandbox.write(".wheelkiln/components/demo/go", "");
    assert_eq!(sandbox.build(&[]).reason("build"), "the last run did not finish");
}

#[test]
fn two_builds_that_share_a_cache_and_an_output_folder_both_finish() {
    needs!("git", "cc");
    let sandbox = Sandbox::with_demo("");
    sandbox.write("source/a.c", "int a;\n");
    sandbox.commit("source");
    sandbox.demo_profile("{ git = 'source' }", "script = 'cc -c a.c; python pack.py demo a.o'");
    let builds = ["one", "two"]
        .map(|work| sandbox.wheelkiln(&["build", "-q", "--work", work]).stdout(Stdio::null()).spawn().unwrap());
    assert!(builds.into_iter().all(|mut build| build.wait().unwrap().success()));
    sandbox.sh("cd artifacts; sha256sum -c SHA256SUMS; test ! -e superseded");
}
