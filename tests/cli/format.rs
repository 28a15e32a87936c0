//! Conditions, tables by version, and the limits of the profile format.

use crate::support::{Outcome, Sandbox};

/// Under a cap on memory and time, so that a limit that does not hold fails the test and not the machine.
fn capped(sandbox: &Sandbox, command: &str) -> Outcome {
    let code = format!("ulimit -d 600000; exec timeout 60 \"$0\" {command}");
    Outcome::of(sandbox.command("bash").args(["-c", &code, env!("CARGO_BIN_EXE_wheelkiln")]))
}

#[test]
fn conditions_and_tables_by_version_work_on_any_value() {
    let sandbox = Sandbox::with_demo(
        "env.A = { by = '{{ v }}', '<2.10' = 'old', '2.10' = 'this', else = 'new' }\n\
         env.B = { when = '{{ v is version(\">=2.10\") }}', value = 'set' }\n[vars]\nv = 2.10",
    );
    let planned = |version: &str| {
        let plan = sandbox.run(&["plan", "--json", "--set", &format!("v={version}")]).success();
        (plan.planned("A").unwrap(), plan.planned("B").is_some())
    };
    assert_eq!(
        ["2.9", "2.10.0", "2.11"].map(planned),
        [("old".into(), false), ("this".into(), true), ("new".into(), true)]
    );
}

#[test]
fn a_parent_that_two_others_share_is_merged_once() {
    let sandbox = Sandbox::with_demo("env = { A = 'base', B = 'base' }");
    sandbox.sh("mv wheelkiln.toml base.toml");
    sandbox.write("left.toml", "extends = 'base.toml'\ncomponent.demo.env.A = 'left'");
    sandbox.write("right.toml", "extends = 'base.toml'\ncomponent.demo.env.B = 'right'");
    sandbox.write("wheelkiln.toml", "extends = ['left.toml', 'right.toml']");
    let plan = sandbox.run(&["plan", "--json"]).success();
    assert_eq!([plan.planned("A").unwrap(), plan.planned("B").unwrap()], ["left", "right"]);
}

#[test]
fn a_misspelt_key_is_found_behind_a_condition_too() {
    let sandbox = Sandbox::with_demo("[component.off]\nwhen = false\nsorce.path = '.'");
    sandbox.run(&["plan"]).fails(2, &["did you mean `source`"]);
}

#[test]
fn a_profile_past_a_limit_is_refused() {
    let sandbox = Sandbox::new();
    for depth in 0..40 {
        sandbox.write(&format!("{depth}.toml"), format!("extends = '{}.toml'", depth + 1));
    }
    let doubling = (1..60)
        .map(|level| format!("v{level} = '{{{{ v{0} }}}}{{{{ v{0} }}}}'", level - 1))
        .collect::<Vec<_>>()
        .join("\n");
    for (text, said) in [
        (format!("# {}", "x".repeat(300_000)), "limit of 256 KiB"),
        ("extends = '0.toml'".into(), "made of 32 files"),
        (format!("[vars]\nv0 = 'x'\n{doubling}"), "past a limit"),
        (
            "vars.a = '{% for a in range(9999) %}{% for b in range(9999) %}{% endfor %}{% endfor %}'".into(),
            "past a limit",
        ),
        (format!("vars.a = '{{{{ 1{} }}}}'", "+1".repeat(10_000)), "past a limit"),
        (format!("vars.a = '{{% if 0 %}}{}{{% endif %}}'", "{% elif 0 %}".repeat(10_000)), "past a limit"),
        ((0..9000).map(|number| format!("vars.v{number} = 1")).collect::<Vec<_>>().join("\n"), "512 variables"),
        (format!("a = {}", "[".repeat(100_000)), "not TOML"),
    ] {
        sandbox.write("wheelkiln.toml", text);
        capped(&sandbox, "plan").fails(2, &[said]);
    }
}

#[test]
fn the_deepest_templates_within_the_limits_are_filled_in() {
    let (sum, branches) = ("+1".repeat(250), "{% elif 0 %}".repeat(125));
    let sandbox =
        Sandbox::with_demo(&format!("env.A = '{{% if 0 %}}{branches}{{% else %}}{{{{ 0{sum} }}}}{{% endif %}}'"));
    sandbox.run(&["plan", "-v"]).success().says(&["A=250"]);
}

#[test]
fn requirements_in_one_text_plan_as_a_list_does() {
    let sandbox = Sandbox::with_demo("");
    let plan = |requires: &str| {
        sandbox.demo_profile("{ path = 'source' }", &format!("requires = {requires}"));
        sandbox.run(&["plan", "-v"]).success().stdout
    };
    let as_list = plan("['six', 'numpy >=1, <2', 'wheel']");
    assert!(as_list.contains("six 'numpy >=1, <2' wheel"), "{as_list}");
    for text in ["'six, numpy >=1, <2,wheel'", "'six numpy >=1, <2 wheel'", "'''\nsix\nnumpy >=1, <2\n  wheel\n'''"] {
        assert_eq!(plan(text), as_list);
    }
}

#[test]
fn no_link_in_a_source_lets_a_build_change_what_it_leads_to() {
    needs!("git");
    let sandbox = Sandbox::with_demo("script = 'python pack.py demo demo.py'");
    sandbox.sh("mkdir -p mine/lib.x; touch mine/precious.whl; for name in dist build sub; do ln -s \"$PWD/mine\" source/$name; done");
    sandbox.build(&[]);
    // A folder's links are copied as what they lead to, and a repository's stay links.
    sandbox.commit("source");
    sandbox.demo_profile("{ git = 'source' }", "");
    sandbox.build(&[]);
    sandbox.demo_profile("{ git = 'source' }", "subfolder = 'sub'\nscript = 'touch made'");
    sandbox.run(&["build"]).fails(2, &["leads out of the source"]);
    assert_eq!(sandbox.sh("ls mine"), "lib.x\nprecious.whl");
}

#[test]
fn an_archive_that_expands_too_far_is_refused() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "bombs.py",
        "import gzip, tarfile, zipfile\n\
         entry = tarfile.TarInfo('zeros'); entry.size = 1 << 32\nopen('bomb.tar.gz', 'wb').write(gzip.compress(entry.tobuf()))\n\
         with zipfile.ZipFile('bomb.zip', 'w', zipfile.ZIP_DEFLATED) as z: z.writestr('zeros', bytes(260 << 20))",
    );
    sandbox.sh("python3 bombs.py");
    for name in ["bomb.tar.gz", "bomb.zip"] {
        capped(&sandbox, &format!("fetch {name}")).fails(2, &["past the limits for its size"]);
    }
}

#[test]
fn archives_patches_and_downloads_write_nothing_outside() {
    needs!("git");
    let sandbox = Sandbox::with_demo("");
    sandbox.write(
        "make.py",
        "import os, tarfile\nwith tarfile.open('climbs.tar', 'w') as t:\n\
         \x20   link = tarfile.TarInfo('link'); link.type, link.linkname = tarfile.SYMTYPE, os.getcwd()\n\
         \x20   for entry in [tarfile.TarInfo('../../../../escaped'), link, tarfile.TarInfo('link/escaped')]: t.addfile(entry)",
    );
    sandbox.sh("python3 make.py; mkdir outside; ln -s \"$PWD/outside\" source/link");
    sandbox.commit("source");
    sandbox.run(&["fetch", "climbs.tar"]).fails(2, &["cannot unpack"]);
    for path in ["../../../../escaped", "link/escaped"] {
        sandbox.write("a.patch", format!("--- /dev/null\n+++ b/{path}\n@@ -0,0 +1 @@\n+x\n"));
        sandbox.demo_profile("{ git = 'source' }", "patches = ['a.patch']");
        sandbox.run(&["fetch"]).fails(1, &["demo source failed"]);
    }
    let (url, sha256) = (sandbox.url("make.py"), sandbox.sh("sha256sum make.py | cut -c-64"));
    sandbox.demo_profile(
        "{ git = 'source' }",
        &format!("downloads = {{ url = '{url}', sha256 = '{sha256}', to = 'link/escaped' }}"),
    );
    sandbox.run(&["fetch"]).fails(2, &["leads out of the source"]);
    assert_eq!(sandbox.sh("find . -name escaped"), "");
}
