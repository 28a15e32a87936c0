//! Work folders outlive the version that made them.

use serde_json::Value;

use crate::support::{Outcome, Sandbox};

/// What earlier releases wrote. These files are never changed: later releases must read them as they are.
fn with_samples(folder: &str) -> Sandbox {
    let sandbox = Sandbox::named("kiln");
    sandbox.sh(&format!("cp -R '{}/tests/stored/{folder}/.' .", env!("CARGO_MANIFEST_DIR")));
    sandbox
}

fn with_stored_index(sandbox: &Sandbox, args: &[&str]) -> Outcome {
    Outcome::of(sandbox.wheelkiln(args).env("PIP_FIND_LINKS", sandbox.path("index")))
}

/// Only this host's tools may differ from those that made the sample, and only the files that those tools make.
#[track_caller]
fn assert_reproduced(outcome: &Outcome) {
    let compared = &outcome.events("compared")[0];
    let list = |name: &str| compared["difference"][name].as_array().cloned().unwrap_or_default();
    let drift: Vec<_> = list("record").iter().map(Value::to_string).collect();
    assert_eq!(compared["same"], drift.is_empty(), "{compared}");
    let has_drifted = |part: &str| drift.iter().any(|line| line.contains(part));
    let of_host = ["python was", "toolchain.", "packages."];
    assert!(drift.iter().all(|line| of_host.iter().any(|part| line.contains(part))), "{compared}");
    assert_eq!([list("only_in_first"), list("only_in_second")].concat(), [Value::Null; 0]);
    for file in list("files") {
        let path = file["path"].as_str().unwrap();
        let holds_record = ["/RECORD", "-record.json", ".cdx.json"].iter().any(|ending| path.ends_with(ending));
        assert!(holds_record || (path.contains(".so") && has_drifted("toolchain.")), "{compared}");
    }
    if !drift.is_empty() {
        outcome.fails(1, &["wheelkiln 0.1 built the original"]);
    }
}

#[test]
fn a_work_folder_and_lock_of_format_1_are_read_and_built_on() {
    needs!("c++", "cmake", "ninja");
    let sandbox = with_samples("1");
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
    let sandbox = with_samples("1");
    let wheel = sandbox.sh("ls out/*.whl");
    assert_reproduced(&sandbox.run(&["reproduce", &wheel, "--yes", "--json", "--python", "python3"]));
}

#[test]
fn a_wheel_that_0_1_added_is_reproduced_and_replaced() {
    needs!("uv", "cc");
    let sandbox = with_samples("0.1/added");
    let wheel = sandbox.sh("ls out/*.whl");
    let reproduce = ["reproduce", &wheel, "--yes", "--json", "--python", "python3"];
    assert_reproduced(&with_stored_index(&sandbox, &reproduce));

    sandbox.sh("uv venv -q env; cp -R site-packages/. env/lib/*/site-packages");
    assert_eq!(sandbox.sh("env/bin/python -I -m kilnown"), "1");
    with_stored_index(&sandbox, &["add", "kilnown", "--into", "env"]).success();
    let record = sandbox.sh("cat env/lib/*/site-packages/kilnown-*/wheelkiln-record.json");
    assert!(record.contains(&format!(r#""wheelkiln": "{}""#, env!("CARGO_PKG_VERSION"))), "{record}");
}

#[test]
fn a_lock_of_0_1_with_a_toolchain_gives_the_same_bytes() {
    needs!("uv", "micromamba");
    let sandbox = with_samples("0.1/toolchain");
    let (lock, wheel) = (sandbox.read("artifacts/wheelkiln.lock"), sandbox.sh("cat artifacts/SHA256SUMS"));
    sandbox.build(&["--locked", "--provision"]);
    assert_eq!((sandbox.read("artifacts/wheelkiln.lock"), sandbox.sh("cat artifacts/SHA256SUMS")), (lock, wheel));
    let reproduce = ["reproduce", "artifacts/wheelkiln.lock", "--yes", "--source", "demo=source"];
    sandbox.run(&reproduce).success().says(&["the same bytes"]);
}

#[test]
fn a_site_of_0_2_serves_and_takes_wheels() {
    needs!("uv");
    let sandbox = with_samples("0.2");
    sandbox.sh("uv venv -q env");
    sandbox.run(&["add", "kilnpure", "--into=env", "--site=site"]).success().says(&["taken from the site"]);
    assert_eq!(sandbox.sh("env/bin/python -I -m kilnpure"), "1");
    sandbox.run(&["publish", "site", &sandbox.sh("ls site/*/*/*/*.whl")]).success().says(&["(was there)"]);
}

#[test]
fn the_options_that_0_2_saved_build_their_package_again() {
    needs!("uv");
    let sandbox = with_samples("0.2");
    // The environment has another Python than the package was built for, and the project lacks its wheel.
    sandbox.sh("uv venv -q env; sed -i s/cpython-311/cpython-30/ site-packages/*/wheelkiln-added.json
        cp -R site-packages/. env/lib/*/site-packages; uv venv -q paper/.venv");
    for environment in ["env", "paper/.venv"] {
        with_stored_index(&sandbox, &["rebuild", "--into", environment]).success();
        let record = sandbox.sh(&format!("cat {environment}/lib/*/site-packages/kilnpure-*/wheelkiln-record.json"));
        assert!(record.contains(r#""GREETING": "stored""#), "{record}");
        sandbox.sh(&format!("! grep cpython-30 {environment}/lib/*/site-packages/kilnpure-*/wheelkiln-added.json"));
    }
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
