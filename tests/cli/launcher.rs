use crate::support::Sandbox;

/// Six files, all started at once whatever the job count says.
fn greedy(compiler: &str) -> Sandbox {
    let sandbox = Sandbox::with_demo(&format!(
        "env.CC = '{compiler}'\nscript = '''for n in 1 2 3 4 5 6; do $CC -g -fPIC -c \"$PWD/$n.c\" -o $n.o & done; wait\n\
         $CC -shared ?.o -o all.so; python pack.py demo all.so 1.o'''"
    ));
    for number in 1..=6 {
        sandbox.write(&format!("source/{number}.c"), format!("const char* file{number} = __FILE__;\n"));
    }
    sandbox
}

#[test]
fn holds_the_job_limit_however_many_upstream_starts() {
    needs!("gcc");
    let sandbox = greedy("gcc");
    let marks = sandbox.path("marks");
    sandbox.write_program("bin/slow-cc", &format!("echo 1 >> '{marks}'; sleep 0.3; gcc \"$@\"; echo -1 >> '{marks}'"));
    sandbox.build(&["-j2", "--no-compiler-cache", "--env", &format!("CC={}", sandbox.path("bin/slow-cc"))]);
    let running = sandbox
        .read("marks")
        .lines()
        .scan(0, |running, mark| {
            *running += mark.parse::<i32>().unwrap();
            Some(*running)
        })
        .max();
    assert_eq!(running, Some(2));
}

#[test]
fn records_each_compile_and_link_once() {
    needs!("gcc");
    let sandbox = greedy("gcc -O1");
    sandbox.build(&["-j1"]);
    let trace = sandbox.read(".wheelkiln/components/demo/trace.jsonl");
    let jobs: Vec<serde_json::Value> = trace.lines().skip(1).map(|line| serde_json::from_str(line).unwrap()).collect();
    assert_eq!(jobs.len(), 7, "the compiler's own linker runs under its lease: {trace}");
    assert!(
        jobs.iter().all(|job| job["peak_memory"].as_u64() > Some(1 << 20) && job["cpu_seconds"].as_f64() > Some(0.0))
    );
    assert_eq!((&jobs[6]["work"], &jobs[6]["output"]), (&"link".into(), &"tree/all.so".into()));
    assert_eq!(jobs[6]["inputs"].as_array().unwrap().len(), 6);
}

fn objects_depend_on_neither_the_folder_nor_the_cache(compiler: &str) {
    let sandbox = greedy(compiler);
    sandbox.build(&["--no-compiler-cache"]);
    let object = sandbox.packed("1.o");
    for (work, cached) in [("second", false), ("deeper/third", true)] {
        let hits: Vec<_> = sandbox.build(&["--work", work]).compiled().into_iter().map(|(_, hit)| hit).collect();
        assert_eq!(hits, [cached; 6]);
        assert!(sandbox.packed("1.o") == object, "the object from {work} differs");
    }
}

#[test]
fn gccs_objects_depend_on_neither_the_folder_nor_the_cache() {
    needs!("gcc", "ccache");
    objects_depend_on_neither_the_folder_nor_the_cache("gcc");
}

#[test]
fn clangs_objects_depend_on_neither_the_folder_nor_the_cache() {
    needs!("clang", "ccache");
    objects_depend_on_neither_the_folder_nor_the_cache("ccache clang");
}

#[test]
fn a_replaced_compiler_builds_again_and_misses_the_cache() {
    needs!("gcc", "ccache");
    let sandbox = greedy("gcc");
    let chosen = format!("CC={}", sandbox.path("bin/my-cc"));
    sandbox.write_program("bin/my-cc", "exec gcc \"$@\"");
    sandbox.build(&["--env", &chosen]);
    sandbox.write_program("bin/my-cc", "exec gcc -O2 \"$@\"");
    let again = sandbox.build(&["--env", &chosen]);
    assert_eq!(again.reason("build"), "the compiler changed");
    assert_eq!(again.compiled().iter().filter(|(_, cached)| !cached).count(), 6);
}

#[test]
fn keep_going_shows_every_fault_in_one_pass() {
    needs!("cc", "cmake", "ninja");
    let sandbox = Sandbox::new();
    sandbox.write("p/CMakeLists.txt", "cmake_minimum_required(VERSION 3.18)\nproject(p C)\nadd_library(p a.c b.c)");
    sandbox.sh("echo '#error first' > p/a.c; echo '#error second' > p/b.c");
    let outcome = sandbox.run(&["build", "p", "--env", "CMAKE_BUILD_PARALLEL_LEVEL=1", "--json", "--keep-going"]);
    outcome.fails(1, &["p build failed", "#error", "logs/p/build.log"]);
    assert_eq!(outcome.compiled().len(), 2);
    assert_eq!(outcome.events("progress").last().unwrap()["total"], 3);
}
