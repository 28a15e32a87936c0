//! Batch jobs, with real Slurm daemons.

use std::time::Duration;

use crate::support::slurm::{Cluster, hand_over};
use crate::support::{Outcome, Sandbox, wait_until};

const PATIENCE: Duration = Duration::from_mins(3);

/// The compiler blocks at the second file, until `gate.h` is no longer a pipe.
fn blocking() -> Sandbox {
    let sandbox = Sandbox::with_demo("script = 'ninja; python pack.py demo first.o second.o'");
    let rules =
        "rule cc\n  command = cc -c $in -o $out\nbuild first.o: cc first.c\nbuild second.o: cc second.c || first.o\n";
    sandbox.write("source/build.ninja", rules);
    sandbox.write("source/first.c", "int first;\n");
    sandbox.write("source/second.c", format!("#include \"{}\"\n", sandbox.path("gate.h")));
    sandbox.sh("mkfifo gate.h");
    hand_over(&sandbox);
    sandbox
}

fn wait_for_second_file(sandbox: &Sandbox) {
    let compiles = || sandbox.processes().iter().any(|(_, line)| line.contains("cc1") && line.contains("second.c"));
    wait_until("the second file compiles", PATIENCE, compiles);
}

fn wait_for_state(cluster: &Cluster, sandbox: &Sandbox, state: &str) {
    wait_until(state, PATIENCE, || {
        cluster.run(sandbox, "sleep 0.2; wheelkiln status --json").json()["job"]["state"] == state
    });
}

#[test]
fn a_submitted_build_keeps_to_its_job_and_takes_text_as_text() {
    needs!("slurmctld", "slurmd", "munged", "uv");
    let (cluster, sandbox) = (Cluster::start(), Sandbox::named("kiln %j's \"$x\" "));
    sandbox.sh("mkdir source");
    std::fs::copy(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/pack/pack.py"), sandbox.path("source/pack.py"))
        .unwrap();
    sandbox.demo_profile(
        "{ path = 'source' }",
        "script = 'echo \"$TEXT\" >text; echo \"$TMPDIR\" >tmp; python pack.py demo text tmp'",
    );
    hand_over(&sandbox);

    let submit = "wheelkiln submit --wait -p all -t 10 -c 1 --mem 700M --env 'TEXT=$(touch x)\n#SBATCH -p no' -- --comment 'a b'";
    let outcome = cluster.run(&sandbox, submit).success();
    outcome.says(&[
        "submitted job",
        "Z] note: in a batch job: 1 cores (from SLURM_CPUS_PER_TASK) and 700.0 MiB (from SLURM_MEM_PER_NODE)",
    ]);
    assert_eq!(sandbox.packed_text("text"), "$(touch x)\n#SBATCH -p no");
    assert!(sandbox.packed_text("tmp").starts_with("/tmp/wheelkiln-"));
    cluster.run(&sandbox, "wheelkiln submit -p absent").fails(3, &["sbatch refused", "nvalid partition"]);
}

#[test]
fn the_printed_script_is_one_that_sbatch_takes() {
    needs!("slurmctld", "slurmd", "munged", "uv");
    let (cluster, sandbox) = (Cluster::start(), Sandbox::with_demo(""));
    hand_over(&sandbox);
    cluster.sh(
        &sandbox,
        "wheelkiln submit --dry-run -c 2 -- --comment 'a b' >job.sh; test ! -e .wheelkiln; sbatch job.sh",
    );
    assert!(cluster.sh(&sandbox, "scontrol show job 1").contains("Comment=a b"));
    wait_until("the wheel is there", PATIENCE, || sandbox.path("artifacts/SHA256SUMS").exists());
}

#[test]
fn a_requeued_build_compiles_no_finished_file_again() {
    needs!("slurmctld", "slurmd", "munged", "uv", "gcc", "ninja");
    let (cluster, sandbox) = (Cluster::start(), blocking());
    cluster.sh(&sandbox, "wheelkiln submit --no-compiler-cache");
    wait_for_second_file(&sandbox);
    wait_for_state(&cluster, &sandbox, "running");
    cluster.run(&sandbox, "wheelkiln submit").fails(2, &["already builds"]);
    cluster.sh(&sandbox, "scancel --batch --signal=USR1 --partition all");
    wait_for_state(&cluster, &sandbox, "pending");
    sandbox.sh("rm gate.h; echo 'int second;' > gate.h");
    wait_for_state(&cluster, &sandbox, "completed");

    assert!(sandbox.packed("second.o").starts_with(b"\x7fELF"));
    assert_eq!(sandbox.read(".wheelkiln/components/demo/trace.jsonl").matches("first.c").count(), 1);
    assert_eq!(sandbox.sh("cat artifacts/logs/slurm-*.log").matches("demo build: starting").count(), 2);
}

#[test]
fn a_cancelled_job_leaves_nothing_running_and_a_try_with_no_progress_is_the_last() {
    needs!("slurmctld", "slurmd", "munged", "uv", "gcc", "ninja");
    let (cluster, sandbox) = (Cluster::start(), blocking());
    cluster.sh(&sandbox, "wheelkiln submit --no-compiler-cache");
    wait_for_second_file(&sandbox);
    cluster.sh(&sandbox, "scancel --partition all");
    wait_until("nothing is left", Duration::from_secs(5), || sandbox.processes().is_empty());
    wait_for_state(&cluster, &sandbox, "cancelled");

    cluster.sh(&sandbox, "wheelkiln submit --no-compiler-cache");
    wait_for_second_file(&sandbox);
    cluster.sh(&sandbox, "scancel --batch --signal=USR1 --partition all");
    wait_for_state(&cluster, &sandbox, "failed");
    assert!(sandbox.sh("cat artifacts/logs/slurm-*.log").contains("try 1 finished no file and no step"));
    assert!(sandbox.wheels().is_empty());
}

#[test]
fn a_matrix_runs_on_both_nodes_and_outlives_a_failed_cell() {
    needs!("slurmctld", "slurmd", "munged", "uv");
    let cluster = Cluster::start();
    let sandbox = Sandbox::with_demo(
        "script = 'sleep 2; test {{ a }}{{ b }} != 2x; python pack.py demo demo.py'\n\
         [vars]\na = 0\nb = 0\n[matrix]\na = [1, 2]\nb = ['x', 'y']",
    );
    hand_over(&sandbox);
    let outcome = cluster.run(&sandbox, "wheelkiln submit --wait -c 2");
    outcome.fails(1, &["1 of 4 cells failed", "--cell a_2-b_x"]);
    assert_eq!(sandbox.sh("ls artifacts/*/*.whl | cut -d/ -f2"), "a_1-b_x\na_1-b_y\na_2-b_y");
    assert_eq!(cluster.sh(&sandbox, "squeue -h -t all -o %N | sort -u"), "n1\nn2");
}

#[test]
fn the_tries_are_bounded() {
    let sandbox = Sandbox::with_demo("");
    let mut third = sandbox.wheelkiln(&["build", "--requeue", "2"]);
    Outcome::of(third.env("SLURM_JOB_ID", "1").env("SLURM_RESTART_COUNT", "2")).fails(1, &["not done after 2 tries"]);
    sandbox.run(&["build", "--requeue", "2"]).fails(2, &["only inside a Slurm job"]);
    Outcome::of(sandbox.wheelkiln(&["submit"]).env("PATH", sandbox.path_without(&["sbatch"]))).fails(3, &["no sbatch"]);
}

#[test]
fn each_schedulers_variables_bound_the_budget() {
    let sandbox = Sandbox::with_demo("");
    let jobs: [(&[(&str, &str)], _); 3] = [
        (
            &[("SLURM_JOB_ID", "1"), ("SLURM_CPUS_ON_NODE", "1"), ("SLURM_MEM_PER_CPU", "256")],
            "256.0 MiB (from SLURM_MEM_PER_CPU)",
        ),
        (&[("PBS_JOBID", "1.server"), ("NCPUS", "1")], "1 cores (from NCPUS)"),
        (
            &[("LSB_JOBID", "1"), ("LSB_DJOB_NUMPROC", "1"), ("LSB_CG_MEMLIMIT", "0x20000000")],
            "512.0 MiB (from LSB_CG_MEMLIMIT)",
        ),
    ];
    for (variables, said) in jobs {
        let plan = Outcome::of(sandbox.wheelkiln(&["plan", "--json"]).envs(variables.iter().copied())).success();
        plan.says(&[said]);
        assert_eq!(plan.json()["budget"]["jobs"], 1);
    }
}

#[test]
fn another_nodes_claim_blocks_until_that_node_is_dead() {
    let sandbox = Sandbox::with_demo("");
    sandbox.build(&[]);
    sandbox.write(".wheelkiln/claims/claim-7", "other-node");
    assert_eq!(sandbox.run(&["status", "--json"]).json()["running"], true);
    let log = std::fs::File::create(sandbox.path("log")).unwrap();
    let mut build = sandbox.wheelkiln(&["build"]).stdout(log.try_clone().unwrap()).stderr(log).spawn().unwrap();
    wait_until("it waits", PATIENCE, || sandbox.read("log").contains("waiting for another wheelkiln, on other-node"));
    assert!(build.try_wait().unwrap().is_none());
    sandbox.sh("touch -d '-2 minutes' .wheelkiln/claims/claim-7");
    assert!(build.wait().unwrap().success());
}
