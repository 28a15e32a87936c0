use crate::support::Sandbox;

fn project() -> Sandbox {
    Sandbox::with_demo(
        "script = 'test {{ flavour }} != bad; cc -c a.c; echo {{ flavour }} >flavour; python pack.py demo flavour a.o'\n\
         [vars]\nflavour = 'plain'\n[matrix]\nflavour = ['one', 'bad', 'two/words']",
    )
}

#[test]
fn cells_have_their_own_folders_share_the_cache_and_outlive_a_failure() {
    needs!("cc", "ccache");
    let sandbox = project();
    sandbox.write("source/a.c", "int a;\n");
    let outcome = sandbox.run(&["build", "--json"]);
    outcome.fails(1, &["1 of 3 cells failed"]);
    let cells = &outcome.events("matrix")[0]["cells"];
    assert_eq!([0, 1, 2].map(|index| cells[index]["status"].as_u64().unwrap()), [0, 1, 0]);
    assert_eq!(outcome.compiled(), [("a.c".into(), false), ("a.c".into(), true)]);
    assert_eq!(sandbox.sh("ls artifacts/*/wheelkiln.lock | wc -l"), "2");

    sandbox.run(&["logs", "--cell", "flavour_bad"]).success().says(&["status 1"]);
    assert!(sandbox.build(&["--cell", "flavour_one"]).ran().is_empty());
    sandbox.run(&["status"]).success().says(&["cell flavour_one"]);
    sandbox.build(&["--set", "flavour=alone"]);
    assert_eq!(sandbox.packed_text("flavour"), "alone");
    sandbox.run(&["clean"]).success();
    assert!(!sandbox.path(".wheelkiln").exists());
}

#[test]
fn python_and_targets_are_axes_too() {
    let sandbox = Sandbox::new();
    let plans = sandbox.run(&["plan", "--matrix", "python=3.10,3.99", "--matrix", "arch=gfx803;gfx900,8.0"]).success();
    plans.says(&["cell py3.10-gfx803_gfx900", "cell py3.99-sm_80", "hello for CUDA (sm_80)"]);
}

#[test]
fn a_wrong_matrix_is_refused_at_once() {
    let sandbox = project();
    let many = format!("flavour={}", (0..257).map(|number| number.to_string()).collect::<Vec<_>>().join(","));
    for (option, value, said) in [
        ("--matrix", "flavor=a", "did you mean `flavour`"),
        ("--matrix", "flavour=a,a", "twice"),
        ("--matrix", "flavour=", "no value"),
        ("--matrix", &many, "can have 256 cells"),
        ("--cell", "flavour_on", "did you mean `flavour_one`"),
    ] {
        sandbox.run(&["build", option, value]).fails(2, &[said]);
    }
    sandbox.run(&["install", "--into", "venv"]).fails(2, &["choose one with --cell"]);
}
