use crate::support::{Sandbox, amd_targets};

#[test]
fn builds_with_no_arguments_and_then_has_nothing_to_do() {
    needs!("c++", "cmake", "ninja");
    let sandbox = Sandbox::new();
    let first = sandbox.run(&["build"]).success();
    assert_eq!(first.stdout.trim(), sandbox.path("artifacts").join(&sandbox.wheels()[0]));
    assert!(!first.stderr.contains(['\r', '\x1b']), "a job's log is plain");
    assert_eq!(
        sandbox.python("import hello_kiln as h; print(h.greeting, h.backend, h.square([3]))"),
        "Hello from wheelkiln cpu [9.0]"
    );
    sandbox.sh("cd artifacts && sha256sum --check SHA256SUMS");

    let second = sandbox.build(&["--jobs", "1"]);
    assert!(second.ran().is_empty(), "{second:?}");
    assert_eq!(second.events("wheel").len(), 1);
    assert_eq!(second.events("finished")[0]["status"], 0);
}

#[test]
fn a_variable_reaches_the_wheel_as_the_text_that_it_is() {
    needs!("c++", "cmake", "ninja");
    let sandbox = Sandbox::new();
    sandbox.build(&[]);
    let text = "it's $(touch x) {{ no }} \"so\"";
    let again = sandbox.build(&["--set", &format!("greeting={text}")]);
    assert!(again.reason("build").starts_with("HELLO_GREETING changed"));
    assert_eq!(sandbox.packed_text("hello_kiln/greeting.txt"), text);
}

#[test]
fn holds_a_kernel_for_each_target() {
    needs!("hipcc", "cmake", "ninja");
    let sandbox = Sandbox::new();
    sandbox.build(&["--arch", "GFX906; gfx90a:xnack-"]);
    assert_eq!(amd_targets(&sandbox.packed("hello_kiln/libhello.so")), ["gfx906", "gfx90a"]);
    assert_eq!(sandbox.python("import hello_kiln; print(hello_kiln.backend)"), "rocm");
}
