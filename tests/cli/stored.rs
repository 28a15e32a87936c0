//! Work folders outlive the version that made them.

use crate::support::Sandbox;

/// What the first release wrote. These files are never changed: later releases must read them as they are.
fn with_samples() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.sh(&format!("cp -R '{}/tests/stored/1/.' .", env!("CARGO_MANIFEST_DIR")));
    sandbox
}

#[test]
fn a_work_folder_and_lock_of_format_1_are_read_and_built_on() {
    needs!("c++", "cmake", "ninja");
    let sandbox = with_samples();
    let steps = &sandbox.run(&["status", "--json", "--work", "work"]).success().json()["steps"];
    assert_eq!([&steps[3]["step"], &steps[3]["state"]], ["build", "done"]);
    sandbox.run(&["reproduce", "out/wheelkiln.lock"]).fails(2, &["HELLO_GREETING=stored", "nothing was run"]);
    assert_eq!(
        sandbox.build(&["--work", "work", "--out", "out"]).reason("source"),
        "its output is missing or was changed"
    );
}

#[test]
fn a_record_of_format_1_is_written_again_as_it_was() {
    needs!("c++", "cmake", "ninja");
    let sandbox = with_samples();
    let wheel = sandbox.sh("ls out/*.whl");
    let compared = &sandbox.run(&["reproduce", &wheel, "--yes", "--json", "--python", "python3"]).events("compared")[0];
    // Only this host's tools may differ from those that made the sample.
    let lines = compared["difference"]["record"].as_array().cloned().unwrap_or_default();
    assert_eq!(compared["same"], lines.is_empty(), "{compared}");
    let is_of_host = |line: &str| ["python was", "toolchain.", "packages."].iter().any(|part| line.contains(part));
    assert!(lines.iter().all(|line| is_of_host(line.as_str().unwrap())), "{compared}");
}

#[test]
fn a_newer_format_is_refused_and_left_alone() {
    let sandbox = Sandbox::with_demo("");
    sandbox.write(".wheelkiln/wheelkiln-work.json", r#"{"format":2}"#);
    for command in ["build", "clean"] {
        sandbox.run(&[command]).fails(2, &["format 2, from a newer wheelkiln"]);
    }
    assert_eq!(sandbox.sh("ls -A .wheelkiln"), "wheelkiln-work.json");
}
