//! A token reaches the build, and no file or output.

use crate::support::{Outcome, Sandbox};

const TOKEN: &str = "made-up-value-123456";

fn sandbox() -> Sandbox {
    Sandbox::with_demo(
        "script = 'echo $HF_TOKEN; test ${#HF_TOKEN} = 20; test -z \"$FAIL\"; python pack.py demo demo.py'",
    )
}

#[test]
fn a_secret_is_in_no_file_and_no_output() {
    let (sandbox, setting) = (sandbox(), format!("--env=HF_TOKEN={TOKEN}"));
    let commands: [&[&str]; 8] = [
        &["build", "-v"],
        &["build", "--json", "--env=FAIL=1"],
        &["plan"],
        &["plan", "-v"],
        &["plan", "--json"],
        &["plan", "--script"],
        &["submit", "--dry-run"],
        &["doctor"],
    ];
    for command in commands {
        let Outcome { stdout, stderr, status } = sandbox.run(&[command, &[&setting]].concat());
        assert_eq!(status, Some(command.contains(&"--env=FAIL=1").into()), "{stderr}");
        assert!(!stdout.contains(TOKEN) && !stderr.contains(TOKEN), "{command:?}");
    }
    assert_eq!(sandbox.sh(&format!("python3 -m zipfile -e artifacts/*.whl unpacked; grep -rlF {TOKEN} . || true")), "");
}

#[test]
fn a_script_and_a_shell_take_the_secret_from_their_own_environment() {
    let sandbox = sandbox();
    let with_token = |args: &[&str]| Outcome::of(sandbox.wheelkiln(args).env("HF_TOKEN", TOKEN)).success();
    sandbox.write("build.sh", with_token(&["plan", "--script", "--env", "HF_TOKEN"]).stdout);
    sandbox.sh(&format!("! bash build.sh; HF_TOKEN={TOKEN} bash build.sh"));
    with_token(&["build", "--env", "HF_TOKEN"]);
    assert_eq!(with_token(&["shell", "demo", "--", "printenv", "HF_TOKEN"]).stdout.trim(), TOKEN);
}

#[test]
fn secrets_under_other_names_and_inside_options_stay_out_of_the_wheel() {
    let sandbox = Sandbox::with_demo("");
    let settings = [
        "PGPASSWORD=",
        "GITHUB_PAT=",
        "MYSQL_PWD=",
        "CFLAGS=-O2 -DAPI_KEY=",
        "CMAKE_ARGS=-DLICENSE_KEY:STRING=",
        "B=-DTOKEN=",
        "HEADER=Bearer ",
        "MY_CREDS=",
    ];
    let options: Vec<_> =
        settings.iter().enumerate().map(|(index, start)| format!("--env={start}{index}{TOKEN}")).collect();
    sandbox.build(&options.iter().map(String::as_str).collect::<Vec<_>>());
    assert_eq!(sandbox.sh(&format!("python3 -m zipfile -e artifacts/*.whl unpacked; grep -rlF {TOKEN} . || true")), "");
}

#[test]
fn a_secret_that_starts_with_a_slash_is_masked_and_a_path_is_not() {
    let sandbox = Sandbox::with_demo("script = 'echo $ACCESS_KEY $SSL_KEY; python pack.py demo demo.py'");
    sandbox.build(&["--env=ACCESS_KEY=/madeUp0123+madeUp/4567", "--env=SSL_KEY=/etc/site/key.pem"]);
    assert_eq!(
        sandbox.sh("grep key.pem artifacts/logs/demo/build.log"),
        format!("{} /etc/site/key.pem", "*".repeat(23))
    );
}
