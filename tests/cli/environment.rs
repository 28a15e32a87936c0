use crate::support::{Outcome, Sandbox};

#[test]
fn a_build_sees_the_layers_and_nothing_stray() {
    let sandbox = Sandbox::with_demo(
        "script = 'env > seen; python pack.py demo seen'\nenv = { B = 'component', C = 'component' }\n[env]\nA = 'profile'\nB = 'profile'",
    );
    let mut build = sandbox.wheelkiln(&["build", "--env", "C=option"]);
    build.envs([("USE_STRAY", "1"), ("PYTHONPATH", "/stray"), ("MY_TOKEN", "x"), ("MAX_JOBS", "1")]);
    Outcome::of(&mut build).success().says(&["taking MAX_JOBS=1 from the shell as --jobs", "PYTHONPATH, USE_STRAY"]);

    let seen = sandbox.packed_text("seen");
    let expected = "A=profile B=component C=option USE_ROCM=0 USE_CUDA=0 SOURCE_DATE_EPOCH=315532800 \
                    CARGO_BUILD_JOBS=1 NVCC_THREADS=1";
    for variable in expected.split(' ') {
        assert!(seen.lines().any(|line| line == variable), "no {variable} in {seen}");
    }
    for name in ["USE_STRAY", "PYTHONPATH", "MY_TOKEN", "GIT_CONFIG_GLOBAL"] {
        assert!(!seen.contains(name), "{name} reached the build");
    }
}

#[test]
fn another_shell_or_budget_is_no_reason_to_build_again() {
    let sandbox = Sandbox::with_demo("");
    sandbox.build(&[]);
    let mut again =
        sandbox.wheelkiln(&["build", "--json", "-j7", "--memory=3G", "--keep-going", "--no-compiler-cache"]);
    again.env("PATH", sandbox.sh("echo $PATH:/more")).env("LD_LIBRARY_PATH", "/more").env("SLURM_JOB_ID", "7");
    assert!(Outcome::of(&mut again).success().ran().is_empty());
}

#[test]
fn a_variable_in_a_script_is_one_literal_word() {
    let sandbox =
        Sandbox::with_demo("script = 'printf %s {{ text }} > seen; python pack.py demo seen'\n[vars]\ntext = ''");
    let text = "a  b'; touch x; $(touch y) `z` \"";
    sandbox.build(&["--set", &format!("text={text}")]);
    assert_eq!(sandbox.packed_text("seen"), text);
}

#[test]
fn upstream_gets_a_high_job_count_only_where_the_governor_runs() {
    let sandbox = Sandbox::with_demo(
        "script = 'echo $MAX_JOBS $CMAKE_BUILD_PARALLEL_LEVEL $MAKEFLAGS > seen; python pack.py demo seen'",
    );
    let budget = &sandbox.run(&["plan", "--json", "--memory", "3G"]).json()["budget"];
    let high = budget["lookahead"].as_u64().unwrap();
    assert!(high > 4 * budget["jobs"].as_u64().unwrap());
    sandbox.build(&["--memory", "3G"]);
    assert_eq!(sandbox.packed_text("seen"), format!("{high} {high} -j{high}"));

    assert_eq!(sandbox.run(&["shell", "demo", "--", "sh", "-c", "echo $MAX_JOBS $MAKEFLAGS"]).stdout, "1 -j1\n");
    sandbox.run(&["plan", "--script", "--memory", "3G"]).says(&["MAX_JOBS=1\n"]);
    sandbox.run(&["plan", "--script", "--memory", "3G", "-j5"]).says(&["MAX_JOBS=5\n"]);
}

#[test]
fn a_budget_above_what_is_allowed_gets_a_warning() {
    let plan = Sandbox::new().run(&["plan", "-j", "9999", "--memory", "999T"]);
    plan.success().says(&["9999 jobs is more than", "999.0 TiB is more than"]);
}

#[test]
fn the_jobs_follow_this_processs_affinity() {
    needs!("taskset");
    let sandbox = Sandbox::new();
    let core = sandbox.sh("taskset -pc $$ | sed 's/.*[^0-9]//'");
    let plan =
        Outcome::of(sandbox.command("taskset").args(["-c", &core, env!("CARGO_BIN_EXE_wheelkiln"), "plan", "--json"]));
    assert_eq!(plan.json()["budget"]["jobs"], 1);
}
