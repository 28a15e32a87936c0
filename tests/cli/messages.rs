//! Whole messages, as snapshots. `INSTA_UPDATE=always` writes them anew.

use regex::Regex;

use crate::support::Sandbox;

/// The command and all that it says, without what differs from run to run.
fn transcript(sandbox: &Sandbox, line: &str) -> String {
    let outcome = sandbox.run(&line.split(' ').collect::<Vec<_>>());
    let said = format!("{}{}", outcome.stderr, outcome.stdout).replace(sandbox.root.as_str(), ".");
    // Whether a quick step gets a line depends on the machine's load.
    let said = Regex::new(r"(?m)^(demo (source|environment|repack|check|publish): done|timeline:|Python \d).*\n")
        .unwrap()
        .replace_all(&said, "");
    let said = Regex::new(r"in [\d.]+s").unwrap().replace_all(&said, "in TIME");
    format!("$ wheelkiln {line}\n{said}[{}]\n\n", outcome.status.unwrap())
}

#[test]
fn bad_input() {
    let sandbox = Sandbox::with_demo("");
    sandbox.write("typo.toml", "[component.demo]\nsorce.path = 'source'\n");
    sandbox.write("list.txt", "--user\n");
    let lines = [
        "build pytorch-rcom",
        "build typo.toml",
        "build --arch gfx803,8.0",
        "build --only dmeo",
        "build --locked",
        "build --source demo=absent",
        "build --tool gcc=12 --tool cuda=12.4 --toolkit /usr",
        "install --into env",
        "add six --into absent",
        "add six>>1 --into absent",
        "add -e absent --into absent",
        "add -r list.txt --into absent",
        "reproduce absent.lock",
    ];
    insta::assert_snapshot!(lines.map(|line| transcript(&sandbox, line)).concat());
}

#[test]
fn a_build_and_its_reruns() {
    let sandbox = Sandbox::with_demo("features.answers.check = 'import demo'\n[install]\nrequires = ['six']");
    let lines = ["build", "build", "plan --env A=1", "build --env A=1"];
    insta::assert_snapshot!(lines.map(|line| transcript(&sandbox, line)).concat());
}
