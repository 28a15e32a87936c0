use crate::support::Sandbox;

#[test]
fn takes_what_is_pinned_and_names_each_drift() {
    needs!("git");
    let sandbox = Sandbox::with_demo("");
    sandbox.commit("source");
    sandbox.fixture("pack", "tool");
    let release = |version: &str, text: &str| {
        sandbox.sh(&format!("cd tool; echo '{text}' >tool.py; PACK_VERSION={version} python3 pack.py tool tool.py"))
    };
    release("1.0", "a = 1");
    let more = format!("requires = ['--no-index', '-f {}', 'tool']\nenv.SWITCH = 'on'", sandbox.path("tool/dist"));
    sandbox.demo_profile("{ git = 'source', ref = 'main' }", &more);
    sandbox.run(&["build", "--locked"]).fails(2, &["--locked needs"]);
    sandbox.build(&[]);
    let lock = sandbox.read("artifacts/wheelkiln.lock");

    sandbox.write("source/demo.py", "value = 2\n");
    sandbox.commit("source");
    release("2.0", "a = 2");
    sandbox.build(&["--locked", "--work", "second", "--cache", "second-cache"]);
    assert_eq!(sandbox.packed_text("demo.py"), "value = 1");

    sandbox.run(&["build", "--locked", "--env", "MORE=1"]).fails(1, &["drifted", "overrides.MORE is new"]);
    release("1.0", "a = 3");
    let mut replaced = sandbox.wheelkiln(&["build", "--locked", "--work", "third"]);
    crate::support::Outcome::of(replaced.env("UV_NO_CACHE", "1")).fails(1, &["demo: packages.tool.sha256 was"]);
    sandbox.sh("sed -i \"s/'on'/'off'/\" wheelkiln.toml");
    sandbox.run(&["build", "--locked"]).fails(1, &["demo: recipe.env.SWITCH was \"on\", and is \"off\""]);
    assert_eq!(sandbox.read("artifacts/wheelkiln.lock"), lock);
}

#[test]
fn other_bytes_from_the_same_inputs_are_a_drift_too() {
    let sandbox = Sandbox::with_demo("script = 'date +%N >now; python pack.py demo now'");
    sandbox.build(&[]);
    sandbox.run(&["build", "--locked", "--work", "other"]).fails(1, &["demo: wheels.demo-1.0-py3-none-any.whl was"]);
    assert!(!sandbox.path("artifacts/superseded").exists());
}
