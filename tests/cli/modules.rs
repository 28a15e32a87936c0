//! Real Lmod and Environment Modules.

use crate::support::{Outcome, Sandbox};

/// `variable` names the module system's `program`, as its start-up file would.
fn reaches_the_build(variable: &str, program: &str) {
    let sandbox = Sandbox::with_demo(
        "script = 'echo \"$(site-tool) $SITE_FLAVOUR ${USE_STRAY:-}\" >seen; python pack.py demo seen'",
    );
    // Lmod cannot read a Tcl module from a path with a space.
    let site = Sandbox::named("site");
    sandbox.write_program("site/site-tool", "echo tool");
    for version in ["1", "2"] {
        let module = format!(
            "#%Module\nsetenv SITE_FLAVOUR \"mild {version}\"\nprepend-path PATH \"{}\"\n",
            sandbox.path("site")
        );
        site.write(&format!("modules/site/{version}"), module);
    }
    let run = |code: &str| {
        let mut bash = sandbox.command("bash");
        bash.args(["-ec", code, env!("CARGO_BIN_EXE_wheelkiln")]).env("USE_STRAY", "1").env("LMOD_IGNORE_CACHE", "1");
        bash.env_remove("LMOD_CMD").env_remove("MODULES_CMD").env("MODULEPATH", site.path("modules"));
        Outcome::of(bash.env(variable, which::which(program).unwrap().canonicalize().unwrap()))
    };

    run("\"$0\" build --module site/1").success();
    assert_eq!(sandbox.packed_text("seen"), "tool mild 1");
    assert!(sandbox.packed_text("demo-1.0.dist-info/wheelkiln-record.json").contains("\"site/1\""));
    let already_loaded = run(&format!("eval \"$(\"${variable}\" bash load site/1)\"; \"$0\" build --json")).success();
    assert!(already_loaded.ran().is_empty(), "{already_loaded:?}");

    sandbox.sh("printf '[target]\\nmodules = \"site/2\"\\n' >> wheelkiln.toml");
    assert!(
        run("\"$0\" build --json").success().reason("build").contains("the modules changed from `site/1` to `site/2`")
    );
    assert_eq!(sandbox.packed_text("seen"), "tool mild 2");
    run("\"$0\" build --module 'absent; touch x'").fails(3, &["cannot load the module `absent; touch x`"]);
    assert!(!sandbox.path("x").exists());
}

#[test]
fn a_compiler_that_a_module_steers_gets_no_other_modules_object() {
    needs!("modulecmd.tcl", "cc", "ccache");
    let sandbox = Sandbox::with_demo("env.CC = 'sitecc'\nscript = 'sitecc -c a.c; python pack.py demo a.o'");
    sandbox.write("source/a.c", "const char* target = TARGET;\n");
    sandbox.write_program("bin/sitecc", "exec /usr/bin/cc -DTARGET=\\\"$SITE_TARGET\\\" \"$@\"");
    for target in ["gfx90a", "gfx942"] {
        sandbox.write(
            &format!("modules/{target}"),
            format!("#%Module\nsetenv SITE_TARGET {target}\nprepend-path PATH \"{}\"\n", sandbox.path("bin")),
        );
        let mut build = sandbox.wheelkiln(&["build", "--module", target]);
        build.env_remove("LMOD_CMD").env("MODULEPATH", sandbox.path("modules"));
        Outcome::of(build.env("MODULES_CMD", which::which("modulecmd.tcl").unwrap())).success();
        assert!(String::from_utf8_lossy(&sandbox.packed("a.o")).contains(target));
    }
}

#[test]
fn with_lmod() {
    needs!("lmod");
    reaches_the_build("LMOD_CMD", "lmod");
}

#[test]
fn with_environment_modules() {
    needs!("modulecmd.tcl");
    reaches_the_build("MODULES_CMD", "modulecmd.tcl");
}
