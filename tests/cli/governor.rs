//! The budget, with real compilers that really take memory.

use std::process::Stdio;
use std::time::Duration;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use crate::support::{Outcome, Sandbox, wait_until};

const PATIENCE: Duration = Duration::from_mins(2);

/// gcc needs over 100 MB for this, and then waits for `gate` if that is a pipe.
fn heavy(gate: &str) -> String {
    let ten = |name: &str, part: &str| format!("#define {name} {}\n", [part; 10].join(","));
    let macros =
        [("A", "1"), ("B", "A"), ("C", "B"), ("D", "C"), ("E", "D"), ("F", "E")].map(|(name, part)| ten(name, part));
    format!(
        "{}static const char table[] = {{F}};\nchar at(int i) {{ return table[i]; }}\n#include \"{gate}\"\n",
        macros.concat()
    )
}

fn peak(build: &Outcome) -> u64 {
    build.events("compiled")[0]["peak_memory"].as_u64().unwrap()
}

fn a_killed_compiler_runs_again_and_the_wheel_is_the_same(compiler: &str, worker: &str, signal: Signal) {
    let sandbox = Sandbox::with_demo(&format!("script = '{compiler} -MD -c a.c; python pack.py demo a.o'"));
    sandbox.write("source/a.c", format!("#include \"{}\"\n", sandbox.path("gate.h")));
    sandbox.sh("mkfifo gate.h");
    let driver = sandbox.wheelkiln(&["build"]).stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();

    let mut found = None;
    wait_until("the compiler opens the pipe", PATIENCE, || {
        let named = |line: &String| line.split('\0').next().is_some_and(|program| program.ends_with(worker));
        found = sandbox.processes().into_iter().rfind(|(_, line)| named(line) && line.contains("a.c"));
        found.is_some()
    });
    // Held open, so that the compiler keeps waiting once the name is another file's.
    let _pipe = std::fs::OpenOptions::new().write(true).open(sandbox.path("gate.h")).unwrap();
    sandbox.sh("rm gate.h; echo 'int a = 1;' > gate.h");
    kill(Pid::from_raw(found.unwrap().0), signal).unwrap();
    let output = driver.wait_with_output().unwrap();
    let said = String::from_utf8(output.stderr).unwrap();
    assert!(output.status.success() && said.contains("a.c was ended from outside"), "{said}");
    assert_eq!(
        sandbox.run(&["diagnose", "--json", "artifacts/logs/demo/build.log"]).json()["causes"][0],
        serde_json::Value::Null
    );

    let sums = sandbox.read("artifacts/SHA256SUMS");
    sandbox.build(&["--work", "undisturbed", "--out", "other", "--no-compiler-cache"]);
    assert_eq!(sandbox.read("other/SHA256SUMS"), sums);
}

#[test]
fn gcc_runs_again_after_kill() {
    needs!("gcc", "ccache");
    a_killed_compiler_runs_again_and_the_wheel_is_the_same("gcc", "/cc1", Signal::SIGKILL);
}

#[test]
fn clang_runs_again_after_term() {
    needs!("clang", "ccache");
    a_killed_compiler_runs_again_and_the_wheel_is_the_same("clang", "/clang", Signal::SIGTERM);
}

#[test]
fn a_compile_error_is_not_tried_again_whatever_it_says() {
    needs!("gcc");
    let sandbox = Sandbox::with_demo("script = 'gcc -c a.c'");
    sandbox.write("source/a.c", "#error Killed signal terminated program cc1: out of memory\n");
    let build = sandbox.run(&["build", "--json"]);
    assert_eq!((build.status, build.compiled().len(), build.events("requeued").len()), (Some(1), 1, 0));
}

#[test]
fn a_file_that_is_always_killed_ends_the_build() {
    needs!("gcc");
    let sandbox = Sandbox::with_demo("script = '''gcc -wrapper 'sh,-c,kill -9 $$' -c a.c'''");
    sandbox.write("source/a.c", "");
    let build = sandbox.run(&["build", "--json", "--no-compiler-cache"]);
    build.fails(1, &["a.c was killed in every try", "it had reached", "--memory"]);
    assert_eq!(build.events("requeued").len(), 2);
}

#[test]
fn a_file_that_cannot_fit_alone_ends_the_build_with_its_name_and_need() {
    needs!("gcc");
    let sandbox = Sandbox::with_demo("script = 'gcc -c big.c; python pack.py demo demo.py'");
    sandbox.write("source/big.c", heavy(sandbox.path("gate.h").as_str()));
    sandbox.sh("mkfifo gate.h");
    let refusal = sandbox.run(&["build", "--memory", "60M", "--no-compiler-cache"]);
    refusal.fails(1, &["big.c does not fit in the budget of 60.0 MiB", "it had reached", "raise --memory"]);
    assert!(sandbox.processes().is_empty() && sandbox.wheels().is_empty());
}

#[test]
fn the_younger_of_two_heavy_files_makes_room_and_history_keeps_them_apart() {
    needs!("gcc");
    let sandbox = Sandbox::with_demo("script = 'gcc -c a.c & gcc -c b.c; wait $!; python pack.py demo demo.py'");
    for name in ["a", "b"] {
        sandbox.write(&format!("source/{name}.c"), heavy(sandbox.path("gate.h").as_str()));
    }
    sandbox.write("gate.h", "");
    let one = peak(&sandbox.build(&["--work", "measure", "--cache", "other", "--no-compiler-cache"]));
    let options = ["-j2", "--memory", &format!("{}K", one * 3 / 2 / 1024), "--no-compiler-cache"];

    sandbox.sh("rm gate.h; mkfifo gate.h");
    let mut driver = sandbox.wheelkiln(&["build", "-q"]).args(options).stdout(Stdio::null()).spawn().unwrap();
    let log = || std::fs::read_to_string(sandbox.path("artifacts/logs/demo/build.log")).unwrap_or_default();
    wait_until("one is stopped", PATIENCE, || log().contains("made room for older jobs"));
    let pipe = std::fs::OpenOptions::new().write(true).open(sandbox.path("gate.h")).unwrap();
    sandbox.sh("rm gate.h; touch gate.h");
    drop(pipe);
    assert!(driver.wait().unwrap().success(), "{}", log());

    let again = sandbox.build(&[&options[..], &["--work", "again"]].concat());
    let [first, second] = &again.events("compiled")[..] else { panic!("{}", again.stdout) };
    assert!(again.events("requeued").is_empty());
    let number = |event: &serde_json::Value, name: &str| event[name].as_f64().unwrap();
    assert!(number(second, "started") > number(first, "started") + number(first, "seconds") / 2.0);
}

#[test]
fn workers_that_pass_no_launcher_are_held_to_the_jobs() {
    // Each spins until it sees that just one of the four is left running, or that another has seen it.
    let worker = r#"
import glob, os, time
open(f"{os.getpid()}.pid", "w").close()
ballast = b"x" * (40 << 20)
def paused():
    return sum("State:\tT" in open(f"/proc/{name[:-4]}/status").read() for name in glob.glob("*.pid"))
end = time.time() + 60
while not os.path.exists("seen") and time.time() < end:
    if paused() == 3:
        open("seen", "w").close()
"#;
    let sandbox =
        Sandbox::with_demo("script = 'for n in 1 2 3 4; do python worker.py & done; wait; python pack.py demo seen'");
    sandbox.write("source/worker.py", worker);
    sandbox.build(&["-j1"]);
    assert_eq!(sandbox.packed_text("seen"), "");
}

#[test]
fn a_failure_does_not_wait_for_the_files_in_the_queue() {
    needs!("gcc", "ninja");
    let sandbox = Sandbox::with_demo("script = 'ninja'");
    let edges: String = (0..40).flat_map(|number| ["build ".into(), format!("{number}.o: cc a.c\n")]).collect();
    let rule = "rule cc\n  command = gcc -wrapper 'sh,-c,sleep 0.5; exec \"$$0\" \"$$@\"' -c $in -o $out\n";
    sandbox.write("source/build.ninja", format!("{rule}{edges}"));
    sandbox.write("source/a.c", "#error the cause\n");
    let build = sandbox.run(&["build", "--json", "-j1", "--no-compiler-cache"]);
    build.fails(1, &["#error the cause"]);
    assert!(build.compiled().len() < 20, "{:?}", build.compiled());
    assert!(sandbox.read("artifacts/logs/demo/build.log").contains("skipped, since the build is ending"));
}
