//! `plan`, `status`, `logs`, `shell`, `clean` and `init`.

use std::collections::BTreeSet;

use crate::support::Sandbox;

#[test]
fn plan_says_what_would_run_and_changes_nothing() {
    let sandbox = Sandbox::with_demo("env.A = '1'");
    sandbox.build(&[]);
    let listing = || sandbox.sh("find .wheelkiln artifacts -printf '%p %T@\n' | sort");
    let before = listing();
    let plan = sandbox.run(&["plan", "-v", "--env", "A=2"]).success();
    plan.says(&[
        "demo source: up to date",
        "demo build: will run, as A changed from `1` to `2`",
        "demo publish: may run",
        "A=2  # command-line",
    ]);
    let steps = sandbox.run(&["plan", "--json"]).json()["steps"].clone();
    let runs: BTreeSet<_> = steps.as_array().unwrap().iter().map(|step| step["runs"].as_bool()).collect();
    assert_eq!(runs, [Some(false)].into(), "{steps}");
    assert_eq!(listing(), before);
}

#[test]
fn status_logs_and_shell_lead_into_a_failed_build() {
    let sandbox = Sandbox::with_demo("script = 'echo \"error: no $THING\"; exit 7'\nenv.THING = 'luck'");
    sandbox.run(&["logs"]).fails(2, &["nothing has been built"]);
    sandbox.run(&["build"]).fails(1, &["ended with status 7", "error: no luck"]);
    sandbox.run(&["status"]).success().says(&["failed", "logs/demo/build.log"]);
    sandbox.run(&["logs"]).success().says(&["error: no luck"]);
    sandbox.run(&["logs", "demo", "source", "--follow"]).success().says(&["taking"]);
    sandbox.run(&["logs", "demo", "biuld"]).fails(2, &["did you mean `build`?"]);

    let shell = sandbox.run(&["shell", "demo", "--", "sh", "-c", "echo $THING; ls demo.py; exit 5"]);
    assert_eq!((shell.status, shell.stdout.as_str()), (Some(5), "luck\ndemo.py\n"));
    sandbox.run(&["shell", "../.."]).fails(2, &["has no component"]);
}

#[test]
fn a_compiler_works_in_the_shell_with_no_driver() {
    needs!("cc");
    let sandbox = Sandbox::with_demo("");
    sandbox.write("source/main.c", "int main(void) { return 9; }\n");
    sandbox.build(&[]);
    assert_eq!(
        sandbox.run(&["shell", "demo", "--", "sh", "-c", "cc -c main.c -o main.o && cc main.o && ./a.out"]).status,
        Some(9)
    );
}

#[test]
fn clean_removes_only_what_wheelkiln_made() {
    let sandbox = Sandbox::with_demo("");
    sandbox.sh(
        "mkdir -p theirs/components cache/git-v1; touch theirs/components/file cache/mine; ln -s ../theirs source/link",
    );
    sandbox.build(&[]);
    sandbox.run(&["clean", "--work", "theirs"]).success().says(&["nothing was removed"]);
    sandbox.run(&["clean", "../.."]).fails(2, &["has no component"]);
    sandbox.run(&["clean", "demo"]).success();
    assert_eq!(sandbox.build(&[]).ran(), ["source", "environment", "build", "repack", "check", "publish"]);

    sandbox.write(".wheelkiln/notes", "");
    sandbox.run(&["clean", "--all"]).success();
    assert_eq!(
        sandbox.sh("find cache theirs -mindepth 1 ! -path 'cache/users-v1' ! -path 'cache/cleaning-v1*'"),
        "cache/mine\ntheirs/components\ntheirs/components/file"
    );
    assert!(sandbox.path(".wheelkiln/notes").exists() && !sandbox.path(".wheelkiln/components").exists());
    assert_eq!(sandbox.wheels().len(), 1);
    sandbox.build(&[]);

    sandbox.sh("rm .wheelkiln/notes");
    sandbox.run(&["clean"]).success();
    assert!(!sandbox.path(".wheelkiln").exists());
}

#[test]
fn init_writes_a_profile_that_plans_and_never_overwrites_one() {
    let sandbox = Sandbox::new();
    sandbox.run(&["init"]).success();
    sandbox.run(&["plan"]).success().says(&["hello build"]);
    sandbox.run(&["init"]).fails(2, &["already there"]);

    sandbox.sh("rm wheelkiln.toml; touch setup.py");
    sandbox.run(&["init"]).success();
    sandbox.run(&["plan"]).success().says(&["setup.py bdist_wheel"]);
}

#[test]
fn completions_know_the_profiles() {
    let sandbox = Sandbox::new();
    sandbox.write("complete.bash", sandbox.run(&["completions", "bash"]).success().stdout);
    let code = ". ./complete.bash; COMP_WORDS=(wheelkiln build pytorch-c); COMP_CWORD=2; _wheelkiln wheelkiln pytorch-c build; echo ${COMPREPLY[@]}";
    assert_eq!(sandbox.sh(&format!("bash -c '{code}'")), "pytorch-cpu pytorch-cuda pytorch-cuda-debian");
    sandbox.run(&["completions", "zsh"]).success().says(&["{compadd apex ", "; _files}"]);
    sandbox.run(&["completions", "fish"]).success().says(&["-a 'apex "]);
}
