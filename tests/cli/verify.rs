use serde_json::json;

use crate::support::Sandbox;

const WHEEL: &str = "dist/demo-1.0-py3-none-any.whl";

fn sandbox() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.fixture("pack", ".");
    sandbox.write("demo.py", "value = 1\n");
    sandbox
}

#[test]
fn counts_real_kernels_and_sets_a_vendors_aside() {
    needs!("hipcc");
    let sandbox = sandbox();
    for name in ["a", "b"] {
        sandbox.write(&format!("{name}.hip"), format!("#include <hip/hip_runtime.h>\n__global__ void {name}() {{}}\n"));
    }
    sandbox.sh(
        "hipcc -fPIC -c a.hip --offload-arch=gfx900 --offload-arch=gfx90a:xnack-; hipcc -fPIC -c b.hip --offload-arch=gfx900
         mkdir demo.libs; c++ -shared a.o b.o -o own.so -lamdhip64 -Wl,-rpath,/home/me/build; cp own.so demo.libs/libother.so
         python3 pack.py demo own.so demo.libs/libother.so; python3 pack.py bare demo.libs/libother.so",
    );
    let report = &sandbox.run(&["verify", "--json", WHEEL, "--arch", "gfx900,gfx90a"]).success().json()["wheels"][0];
    assert_eq!(report["machine_code"], json!({ "gfx900": 2, "gfx90a:xnack-": 1 }));
    assert!(
        report["glibc"].is_string() && report["needs"][0].as_str().unwrap().starts_with("libamdhip64.so"),
        "{report}"
    );
    sandbox.run(&["verify", WHEEL]).success().says(&[
        "gfx900 (2), gfx90a:xnack- (1)",
        "left from its build: /home/me/build",
        "tagged for any platform",
    ]);
    sandbox
        .run(&["verify", WHEEL, "--arch", "gfx90a:xnack+,gfx906"])
        .fails(1, &["holds no code for gfx906, gfx90a:xnack+"]);
    sandbox
        .run(&["verify", "dist/bare-1.0-py3-none-any.whl", "--arch", "gfx900"])
        .fails(1, &["kernels switched on", "does not count"]);
}

#[test]
fn a_tag_that_promises_too_much_is_a_warning() {
    needs!("cc");
    let sandbox = sandbox();
    let wheel = "demo-1.0-cp311-cp311-manylinux1_x86_64.whl";
    sandbox.write("a.c", "#include <sys/random.h>\nlong f(void* to) { return getrandom(to, 1, 0); }\n");
    sandbox.sh(&format!("cc -shared -fPIC a.c -o a.so; python3 pack.py demo a.so; mv {WHEEL} {wheel}"));
    sandbox.run(&["verify", wheel]).success().says(&[
        "promises glibc 2.5, but it needs 2.25",
        "its WHEEL file has py3-none-any",
        "no GPU code",
    ]);
}

#[test]
fn a_name_that_installers_refuse_is_a_warning() {
    let (sandbox, wheel) = (sandbox(), "other-1.0-py3-none-any.whl");
    sandbox.sh(&format!("python3 pack.py demo demo.py; mv {WHEEL} {wheel}"));
    sandbox.run(&["verify", wheel]).success().says(&["not that of its demo-1.0.dist-info"]);
}

#[test]
fn damage_fails_and_is_named() {
    let sandbox = sandbox();
    sandbox.sh("python3 pack.py demo demo.py");
    sandbox.run(&["verify", WHEEL]).success().says(&["every file is as RECORD says"]);
    let cases = [
        ("files['demo.py'] = b'value = 2\\n'", 1, "demo.py is not what RECORD says"),
        ("files['extra.py'] = b''", 1, "extra.py is not in RECORD"),
        ("del files['demo.py']", 1, "demo.py is in RECORD but not in the wheel"),
        ("files['../up.py'] = b''", 1, "outside its folder"),
        ("files['demo-1.0.dist-info/RECORD'] = b'a,b'", 1, "RECORD cannot be read"),
        ("del files['demo-1.0.dist-info/WHEEL']", 2, "no .dist-info/WHEEL"),
        ("files['zeros'] = bytes(300 << 20)", 2, "too large to be a real wheel"),
    ];
    for (change, status, part) in cases {
        let code = format!(
            "import zipfile as z\nold = z.ZipFile('{WHEEL}')\nfiles = {{name: old.read(name) for name in old.namelist()}}\n{change}\n\
             with z.ZipFile('bad.whl', 'w', z.ZIP_DEFLATED, compresslevel=1) as new:\n    [new.writestr(*file) for file in files.items()]"
        );
        sandbox.write("change.py", code);
        sandbox.sh("python3 change.py");
        sandbox.run(&["verify", "bad.whl", WHEEL]).fails(status, &[part, "every file is as RECORD says"]);
    }
    sandbox.sh(&format!("head -c 200 {WHEEL} > cut.whl; sed 's/value = 1/value = 3/' {WHEEL} > flipped.whl"));
    sandbox.run(&["verify", "cut.whl"]).fails(2, &["not a sound wheel"]);
    sandbox.run(&["verify", "flipped.whl"]).fails(1, &["demo.py cannot be unpacked"]);
    sandbox.run(&["verify", "absent.whl"]).fails(2, &["no file at"]);
}
