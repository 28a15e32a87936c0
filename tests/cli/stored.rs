//! Work folders outlive the version that made them.

use crate::support::Sandbox;

/// As the first release wrote it. Later ones must still read this text.
const JOURNAL_1: &str = r#"{"format":1,"steps":{
    "source":{"state":"done","inputs":{"the source":"ab"},"result":"cd","started":1798190000,"seconds":1.5,"log":"/a.log"},
    "build":{"state":"running","inputs":{"$A":"1"},"result":null,"started":1798190002,"seconds":0.0,"log":"/b.log"}}}"#;

#[test]
fn a_journal_of_format_1_is_read() {
    let sandbox = Sandbox::new();
    sandbox.write(".wheelkiln/components/demo/journal.json", JOURNAL_1);
    let steps = &sandbox.run(&["status", "--json"]).success().json()["steps"];
    assert_eq!([&steps[0]["state"], &steps[0]["log"], &steps[1]["state"]], ["done", "/a.log", "stopped"]);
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

#[test]
fn a_work_folder_that_was_moved_builds_again() {
    let sandbox = Sandbox::with_demo("");
    sandbox.build(&[]);
    sandbox.sh("mv .wheelkiln moved");
    assert!(sandbox.build(&["--work", "moved"]).reason("environment").starts_with("the work folder changed"));
}
