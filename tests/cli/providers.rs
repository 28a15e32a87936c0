//! Downloads that go wrong, with the real micromamba and uv, from a small channel and a small index on loopback.

use std::process::{Command, Stdio};
use std::time::Duration;

use crate::faults::with_mounts;
use crate::support::{Outcome, Sandbox, http, wait_until};

/// The component needs a libaio that only the channel has.
const PROFILE: &str = r#"script = "cc -shared use.c -laio -o libuse.so; python pack.py demo demo.py libuse.so"
host.libraries = "aio""#;

/// Has a conda-forge in `mirror` whose one package is a libaio, and a `.condarc` that names it.
fn with_channel() -> Sandbox {
    let sandbox = Sandbox::named("kiln");
    sandbox.fixture("pack", "source");
    sandbox.fixture("providers", ".");
    sandbox.demo_profile("{ path = 'source' }", PROFILE);
    sandbox.write("source/use.c", "int kiln_aio(void);\nint use(void) { return kiln_aio(); }\n");
    sandbox.write(
        "source/demo.py",
        "import ctypes, os\nvalue = ctypes.CDLL(os.path.dirname(__file__) + '/libuse.so').use()\n",
    );
    sandbox.sh("bash channel.sh");
    use_mirror(&sandbox, &http::serve(sandbox.path("mirror"), 0));
    sandbox
}

fn use_mirror(sandbox: &Sandbox, address: &str) {
    sandbox.write("condarc", format!("# ours\r\nchannel_alias: {address}\r\n"));
}

fn command(sandbox: &Sandbox, args: &[&str]) -> Command {
    let mut command = sandbox.wheelkiln(args);
    command.arg("--provision").env("CONDARC", sandbox.path("condarc")).env("MAMBA_REMOTE_MAX_RETRIES", "0");
    command
}

fn run(sandbox: &Sandbox, args: &[&str]) -> Outcome {
    Outcome::of(&mut command(sandbox, args))
}

#[test]
fn a_library_comes_from_the_users_mirror_once_and_outlives_the_cache() {
    needs!("micromamba", "uv", "ccache", "cc", "make");
    let sandbox = with_channel();
    let start = |work| {
        command(&sandbox, &["build", "--work", work]).stderr(Stdio::piped()).stdout(Stdio::null()).spawn().unwrap()
    };
    let both = ["one", "two"].map(start).map(|child| child.wait_with_output().unwrap());
    assert!(both.iter().all(|output| output.status.success()), "{both:?}");
    assert_eq!(both.iter().filter(|output| String::from_utf8_lossy(&output.stderr).contains("downloading")).count(), 1);
    assert!(!sandbox.read("artifacts/wheelkiln.lock").contains("127.0.0.1"));

    sandbox.sh("rm -r mirror");
    let read_only =
        with_mounts(&sandbox, "mount --bind -o ro cache cache; \"$0\" build --provision; \"$0\" build --tool gcc=12");
    read_only.fails(3, &["finished in", "cannot be written to", "ask its owner"]);
    sandbox.run(&["install", "--into=env"]).success();
    sandbox.run(&["clean", "--all"]).success().says(&["of toolchains"]);
    assert_eq!(sandbox.sh("env/bin/python -I -c 'import demo; print(demo.value)'"), "7");
}

#[test]
fn packages_from_folders_of_one_name_each_keep_their_libraries_also_in_place() {
    needs!("micromamba", "uv", "ccache", "cc", "make");
    let sandbox = with_channel();
    sandbox.write(
        "config/wheelkiln/packages/python.toml",
        "extends = 'packages/any'\ncomponent.package.host.libraries = 'aio'",
    );
    sandbox.sh("uv venv -q env");
    for (name, option) in [("kilnone", "--no-deps"), ("kilntwo", "-e")] {
        let extension = format!("Extension('{name}', ['m.c'], libraries=['aio'])");
        let setup = format!("from setuptools import *\nsetup(name='{name}', ext_modules=[{extension}])");
        sandbox.write(&format!("{name}/python/setup.py"), setup);
        let module = format!(
            "#include <Python.h>\nint kiln_aio(void);\nstatic PyModuleDef own = {{PyModuleDef_HEAD_INIT, \"{name}\"}};\n\
             PyMODINIT_FUNC PyInit_{name}(void) {{ return kiln_aio() == 7 ? PyModule_Create(&own) : NULL; }}\n"
        );
        sandbox.write(&format!("{name}/python/m.c"), module);
        let mut add = command(&sandbox, &["add", option, &format!("./{name}/python"), "--into=env"]);
        Outcome::of(add.env("XDG_CONFIG_HOME", sandbox.path("config"))).success();
    }
    sandbox.run(&["clean", "--all"]).success();
    sandbox.sh("env/bin/python -I -c 'import kilnone'; env/bin/python -I -c 'import kilntwo'");
}

#[test]
fn a_wrong_digest_a_full_disk_and_a_kill_leave_no_half_toolchain() {
    needs!("micromamba", "uv", "ccache", "cc", "make");
    let sandbox = with_channel();
    let toolchains = || sandbox.sh("ls -d cache/toolchains-v1/*/wheelkiln/toolchain.json 2>/dev/null | wc -l");
    sandbox.sh("cd mirror/conda-forge/noarch; cp libaio-1-0.tar.bz2 good; printf x | dd of=libaio-1-0.tar.bz2 bs=1 seek=999 conv=notrunc");
    run(&sandbox, &["build"]).fails(1, &["does not have its pinned SHA-256", "libaio"]);
    assert_eq!(toolchains(), "0");
    sandbox.sh("cd mirror/conda-forge/noarch; mv good libaio-1-0.tar.bz2");

    // The package unpacks to 16 MB, which its small download does not show.
    let in_small_cache = "export CONDARC=$PWD/condarc; mkdir small; mount -t tmpfs -o size=8m none small
        \"$0\" fetch --provision --cache small && exit 9; mount -o remount,size=64m small; \"$0\" fetch --provision --cache small";
    with_mounts(&sandbox, in_small_cache).success().says(&["is full", "free some space"]);

    // This server takes the request, and never answers.
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    silent.set_nonblocking(true).unwrap();
    use_mirror(&sandbox, &format!("http://{}", silent.local_addr().unwrap()));
    let (mut build, mut request) = (command(&sandbox, &["build"]).stderr(Stdio::null()).spawn().unwrap(), None);
    wait_until("the download starts", Duration::from_mins(1), || {
        request = silent.accept().ok();
        request.is_some()
    });
    build.kill().and_then(|()| build.wait()).unwrap();
    assert_eq!(toolchains(), "0");

    use_mirror(&sandbox, &http::serve(sandbox.path("mirror"), 0));
    run(&sandbox, &["build", "--offline"]).fails(3, &["wheelkiln fetch"]);
    run(&sandbox, &["build"]).success();
    assert_eq!(toolchains(), "1");
    run(&sandbox, &["build", "--tool=gcc=12"]).fails(2, &["no packages that satisfy", "=12 * does not exist"]);
}

#[test]
fn rocm_comes_from_an_index_with_amds_layout() {
    needs!("uv", "hipcc", "cmake", "ninja");
    let sandbox = Sandbox::named("kiln");
    sandbox.fixture("providers", ".");
    sandbox.sh("python3 rocm_index.py");
    let index = http::serve(sandbox.path("index"), 0);
    let run = |args: &[&str]| Outcome::of(sandbox.wheelkiln(args).env("WHEELKILN_ROCM_INDEX", &index));
    run(&["build", "hello", "--arch=gfx900", "--tool=rocm=7.14"]).success().says(&["rocm 7.14.1"]);
    assert_eq!(crate::support::amd_targets(&sandbox.packed("hello_kiln/libhello.so")), ["gfx900"]);
    let lock: serde_json::Value = serde_json::from_str(&sandbox.read("artifacts/wheelkiln.lock")).unwrap();
    let names: Vec<_> = lock["records"][0]["provisioned"]["pip"].as_object().unwrap().keys().collect();
    assert_eq!(names, ["rocm", "rocm-sdk-core", "rocm-sdk-devel", "rocm-sdk-device-gfx900", "rocm-sdk-libraries"]);

    run(&["install", "hello", "--into=env"]).success();
    run(&["clean", "--all"]).success();
    let loaded = sandbox.sh("env/bin/python -I -c 'import hello_kiln; print(open(\"/proc/self/maps\").read())'");
    assert!(loaded.contains("env/wheelkiln/toolchain-"), "{loaded}");
    run(&["reproduce", &sandbox.wheel(), "--yes", "--provision"]).success().says(&["the same bytes"]);
    run(&["build", "hello", "--arch=gfx900", "--tool=rocm=7.99"]).fails(2, &["no package index has rocm["]);
    run(&["build", "hello", "--arch=gfx900,gfx1010", "--tool=rocm=7.14"]).fails(2, &["no ROCm for gfx1010"]);
}
