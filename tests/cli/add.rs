//! `add` and `--against`, with a small stand-in for torch. `scripts/real/builds` uses the real one.

use crate::support::{Outcome, Sandbox, is_there};

const SETUP: &str = r#"import os, torch
from setuptools import Extension, setup
headers = os.path.join(os.path.dirname(torch.__file__), "include")
sources = sorted(name for name in os.listdir() if name.endswith(".cpp"))
extension = Extension("kilnext", sources, include_dirs=[headers], extra_compile_args=["-std=c++14"])
setup(name="kilnext", version="1.0", ext_modules=[extension], install_requires=open("needs.txt").read().split())
"#;
pub const MODULE: &str = r#"#include <torch/extension.h>
#include <Python.h>
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "kilnext", __FILE__};
PyMODINIT_FUNC PyInit_kilnext() {
  PyObject* module = PyModule_Create(&definition);
  PyModule_AddIntConstant(module, "answer", torch_answer());
  return module;
}
"#;

/// Has an index in `dist` with a torch, `kilndep` 1 and 2, and the sdist of the extension in `source`.
pub fn with_index(facts: &str) -> Sandbox {
    let sandbox = Sandbox::named("kiln");
    sandbox.fixture("pack", ".");
    sandbox.write("torch/__init__.py", "");
    sandbox.write("torch/version.py", format!("__version__ = '2.6.0+own'\n{facts}\n"));
    sandbox.write(
        "torch/include/torch/extension.h",
        "#pragma once\n#include <c10/macros/Macros.h>\nstatic_assert(__cplusplus >= 201703);\ninline int torch_answer() { return 42; }\n",
    );
    sandbox.write("torch/include/c10/macros/Macros.h", "#pragma once\n");
    sandbox.write("source/setup.py", SETUP);
    sandbox.write("source/module.cpp", MODULE);
    sandbox.write("source/needs.txt", "kilndep");
    sandbox.sh("for n in 1 2 3; do echo '#include <torch/extension.h>' > source/$n.cpp; done; touch kilndep.py
        PACK_VERSION=2.6.0+own python3 pack.py torch torch/*.py torch/include/torch/*.h torch/include/c10/*/*.h; rm -r torch
        for v in 1 2; do PACK_VERSION=$v python3 pack.py kilndep kilndep.py; done
        tar czf dist/kilnext-1.0.tar.gz --transform s/source/kilnext-1.0/ source; mkdir here");
    sandbox
}

pub fn environment(sandbox: &Sandbox, name: &str, more: &str) {
    sandbox.sh(&format!("uv venv -q {name}; uv pip install -q -p {name} dist/torch-*.whl {more}"));
}

pub fn run(sandbox: &Sandbox, args: &[&str]) -> Outcome {
    Outcome::of(&mut command(sandbox, args))
}

pub fn command(sandbox: &Sandbox, args: &[&str]) -> std::process::Command {
    let mut command = sandbox.wheelkiln(args);
    command.current_dir(sandbox.path("here")).env("PIP_FIND_LINKS", sandbox.path("dist"));
    command.env("VIRTUAL_ENV", sandbox.path("first")).env_remove("CONDA_PREFIX");
    command
}

fn listing(sandbox: &Sandbox, name: &str) -> String {
    sandbox.sh(&format!("cd {name}/lib/*/site-packages; echo *.dist-info"))
}

#[test]
fn builds_against_the_active_environment_once_and_is_reproduced() {
    needs!("uv", "c++");
    let sandbox = with_index("cuda = None");
    environment(&sandbox, "first", "dist/kilndep-1-*.whl");
    let first = run(&sandbox, &["add", "KilnExt<2", "--json"]).success();
    first.says(&["compiling as C++17", "installed in", "kilnext 1.0+torch2.6.0.cpu"]);
    assert_eq!(first.events("compiled").iter().filter(|file| file["header"] == "slim").count(), 4);
    sandbox.sh("readelf -S first/lib/*/site-packages/kilnext*.so >sections; ! grep debug_info sections");
    assert_eq!(
        listing(&sandbox, "first"),
        "kilndep-1.dist-info kilnext-1.0+torch2.6.0.cpu.dist-info torch-2.6.0+own.dist-info"
    );
    assert_eq!(sandbox.sh("first/bin/python -c 'import kilnext; print(kilnext.answer)'; ls -A here"), "42");
    sandbox.sh("grep -F 'Requires-Dist: torch==2.6.0+own' first/lib/*/site-packages/kilnext*/METADATA; rm -r first");

    environment(&sandbox, "second", "");
    sandbox.write("list.txt", "\u{feff}# mine\r\n\r\ntorch==2.6.0\r\nkilnext==1.0  # fast\r\n");
    let second = run(&sandbox, &["add", "-r", "../list.txt", "--into", "../second", "--json"]).success();
    second.says(&["was built before", "kilndep 2"]);
    assert!(second.events("compiled").is_empty());

    let wheel = first.events("wheel")[0]["path"].as_str().unwrap().to_owned();
    run(&sandbox, &["reproduce", &wheel, "--yes", "--no-compiler-cache"]).success().says(&["the same bytes"]);
}

#[test]
fn a_folder_is_built_again_when_it_or_the_torch_changes() {
    needs!("uv", "c++");
    let sandbox = with_index("cuda = None");
    environment(&sandbox, "first", "");
    let answer = || {
        run(&sandbox, &["add", "../source"]).success();
        sandbox.sh("first/bin/python -c 'import kilnext; print(kilnext.answer)'")
    };
    assert_eq!(answer(), "42");
    sandbox.write("source/module.cpp", MODULE.replace("torch_answer()", "torch_answer() + 1"));
    assert_eq!(answer(), "43");
    sandbox.sh("sed -i s/42/50/ first/lib/*/site-packages/torch/include/torch/extension.h");
    assert_eq!(answer(), "51");
}

#[test]
fn nothing_that_is_there_is_replaced() {
    needs!("uv", "c++");
    let sandbox = with_index("cuda = None");
    environment(&sandbox, "first", "dist/kilndep-1-*.whl");
    let before = listing(&sandbox, "first");
    sandbox.write("source/needs.txt", "kilndep>=2");
    run(&sandbox, &["add", "../source"]).fails(1, &["kilndep", "nothing was changed", "--no-deps"]);
    sandbox.write("source/PKG-INFO", "Name: kilnext\nRequires-Dist: kilndep>=2\n");
    run(&sandbox, &["add", "../source"]).fails(3, &["requires kilndep>=2, and the environment has 1"]);
    sandbox.sh("echo other=1 > kilndep.py; python3 pack.py rival kilndep.py");
    run(&sandbox, &["add", "../dist/rival-1.0-py3-none-any.whl"]).fails(1, &["kilndep.py, which belongs to kilndep"]);
    sandbox.write("fork/setup.py", "from setuptools import setup\nsetup(name='torch', version='2.9.0', py_modules=[])");
    run(&sandbox, &["add", "../fork"]).fails(2, &["never replaces it"]);
    run(&sandbox, &["add", "torch"]).fails(2, &["never replaces it"]);
    assert_eq!(listing(&sandbox, "first"), before);
    run(&sandbox, &["add", "../source", "--no-deps"]).success();
    assert!(listing(&sandbox, "first").starts_with("kilndep-1.dist-info kilnext-"));
}

#[test]
fn what_cannot_work_is_refused_and_changes_nothing() {
    needs!("uv", "c++");
    let sandbox = with_index("cuda = '12.4'");
    run(&sandbox, &["add", "kilnext"]).fails(2, &["no Python environment at"]);
    Outcome::of(sandbox.wheelkiln(&["add", "kilnext"]).env_remove("VIRTUAL_ENV").env_remove("CONDA_PREFIX"))
        .fails(2, &["--into"]);
    sandbox.sh("uv venv -q bare");
    run(&sandbox, &["add", "../source", "--into=../bare"]).fails(2, &["the environment has none"]);
    environment(&sandbox, "first", "");
    run(&sandbox, &["add", "kilndep==2"]).fails(2, &["no sdist of kilndep"]);
    run(&sandbox, &["add", "../source", "--arch=gfx90a"]).fails(2, &["built for CUDA, and the targets are for ROCm"]);
    sandbox.write_program("cuda/bin/nvcc", "");
    sandbox.write("cuda/include/cuda_runtime_api.h", "#define CUDART_VERSION 13000\n");
    sandbox.write("cuda/lib64/libcudart.so", "");
    run(&sandbox, &["add", "../source", "--arch=8.0", "--toolkit=../cuda"])
        .fails(3, &["was built with 12.4", "--provision"]);
    sandbox.sh("cd first/lib/*/site-packages/torch; rm __init__.py; echo 'import absent' > __init__.py");
    run(&sandbox, &["add", "../source", "--arch=cpu"]).fails(1, &["torch does not import"]);
    sandbox.sh("rm first/lib/*/site-packages/torch/version.py");
    run(&sandbox, &["add", "../source"]).fails(3, &["its torch is damaged"]);
    assert_eq!(listing(&sandbox, "first"), "torch-2.6.0+own.dist-info");
}

#[test]
fn a_hip_project_gets_the_asked_target_alone_through_the_users_own_profile() {
    needs!("uv", "hipcc");
    let sandbox = Sandbox::named("kiln");
    sandbox.fixture("pack", "hip");
    sandbox.write("hip/a.hip", "#include <hip/hip_runtime.h>\n__global__ void twice(float* x) { *x *= 2; }\n");
    sandbox.write(
        "config/wheelkiln/packages/hip.toml",
        "extends = 'packages/any'\ncomponent.package.script = \"\"\"\ntouch demo.py\n\
         hipcc -shared -fPIC --offload-arch=gfx900 --offload-arch=gfx906 a.hip -o liba.so\npython pack.py hip demo.py liba.so\"\"\"",
    );
    sandbox.sh("uv venv -q env");
    let mut add = sandbox.wheelkiln(&["add", "./hip", "--into=env", "--arch=gfx803"]);
    let added = Outcome::of(add.env("XDG_CONFIG_HOME", sandbox.path("config"))).success();
    added.says(&["compiling for gfx803, where the project asks for gfx900, gfx906"]);
    let code = sandbox.run(&["verify", "--json", added.stdout.trim()]).success().json()["wheels"][0]["machine_code"]
        .to_string();
    assert!(code.contains("gfx803") && !code.contains("gfx90"), "{code}");
}

#[test]
fn after_fetch_it_works_offline_and_the_build_has_no_network() {
    needs!("uv", "c++");
    let sandbox = with_index("cuda = None");
    environment(&sandbox, "first", "dist/kilndep-1-*.whl");
    run(&sandbox, &["fetch", "kilnext", "--against=../first", "--work=../fetching"]).success();
    sandbox.sh("rm -r dist/*");
    run(&sandbox, &["add", "kilnext", "--offline"]).success();

    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    let script = format!(
        "script = \"\"\"python -c 'import socket; own = socket.create_server((\"127.0.0.1\", 0)); socket.create_connection(own.getsockname())'\n\
         echo reached $((6 * 7)); echo > /dev/tcp/127.0.0.1/{port}; python pack.py demo demo.py\"\"\""
    );
    let sandbox = Sandbox::with_demo(&script);
    sandbox.run(&["fetch"]).success();
    let offline = sandbox.run(&["build", "--offline"]);
    if is_there("network namespace", !offline.stderr.contains("can still reach the network")) {
        offline.fails(1, &["Connection refused", "with --offline it had no network"]);
    }
    assert!(sandbox.read("artifacts/logs/demo/build.log").contains("reached 42"));
    sandbox.build(&[]);
}

#[test]
fn every_known_package_plans_for_each_back_end() {
    needs!("uv");
    for (facts, arch) in [("cuda = '12.4'", "8.0"), ("hip = '5.2.1'", "gfx90a"), ("cuda = None", "cpu")] {
        let sandbox = with_index(facts);
        environment(&sandbox, "first", "");
        let names = sandbox.sh(&format!("cd '{}/profiles/packages'; ls | sed s/.toml//", env!("CARGO_MANIFEST_DIR")));
        // gsplat is refused for AMD targets.
        for name in names.lines().filter(|name| (*name, arch) != ("gsplat", "gfx90a")) {
            run(&sandbox, &["plan", &format!("{name}==1"), "--against=../first", "--arch", arch])
                .success()
                .says(&[name]);
        }
        if arch == "8.0" {
            let plan = run(&sandbox, &["plan", "flash-attention", "--against=../first", "--arch=8.0", "--json"])
                .success()
                .json();
            assert_eq!(plan["steps"][0]["component"], "flash-attention");
        }
    }
}

#[test]
fn amds_torch_gets_the_compiler_of_its_own_rocm() {
    needs!("uv", "hipcc");
    let sandbox = with_index("hip = '7.16.0'");
    sandbox.sh("for v in 10.1.0 10.1.0a20260823; do PACK_VERSION=$v python3 pack.py rocm kilndep.py; done");
    let on = |command, more: &[&str]| {
        run(&sandbox, &[&[command, "../source", "--against=../first", "--arch=gfx942"], more].concat())
    };
    environment(&sandbox, "first", "dist/rocm-10.1.0-*");
    on("doctor", &[]).fails(3, &["built with HIP 7.16", "rocm[devel]==10.1.0"]);
    on("plan", &["--provision"]).success().says(&["rocm[libraries,devel,device-gfx942]==10.1.0.*"]);
    sandbox.sh("uv pip install -q -p first dist/rocm-10.1.0a*");
    on("plan", &["--provision"]).fails(2, &["ROCm 10.1.0a20260823", "WHEELKILN_ROCM_INDEX"]);
}

#[test]
fn a_dependency_comes_from_where_the_wheel_says_and_what_needs_it_is_respected() {
    needs!("uv", "c++");
    let sandbox = with_index("cuda = None");
    environment(&sandbox, "first", "");
    sandbox.sh("mkdir fork; cd fork; echo own=1 > kilndep.py; PACK_VERSION=1 python3 ../pack.py kilndep kilndep.py");
    sandbox.write("source/needs.txt", format!("kilndep@{}", sandbox.url("fork/dist/kilndep-1-py3-none-any.whl")));
    run(&sandbox, &["add", "../source"]).success();
    assert_eq!(sandbox.sh("first/bin/python -I -c 'import kilndep; print(kilndep.own)'"), "1");

    sandbox.sh(
        "sed -i 's/^Requires-Dist: kilndep.*/Requires-Dist: kilndep<2/' first/lib/*/site-packages/kilnext*/METADATA",
    );
    run(&sandbox, &["add", "../dist/kilndep-2-py3-none-any.whl"]).fails(1, &["nothing was changed"]);
    assert!(listing(&sandbox, "first").starts_with("kilndep-1."));
}

#[test]
fn extras_are_installed_and_a_false_marker_passes_a_line_over() {
    needs!("uv", "c++");
    let sandbox = with_index("cuda = None");
    environment(&sandbox, "first", "");
    sandbox.write("source/needs.txt", "");
    sandbox.write("source/setup.py", SETUP.replace("version=", "extras_require={'more': ['kilndep']}, version="));
    sandbox.write("list.txt", "kilnabsent; python_version < '3'\n../source[more] ; os_name == 'posix'\n");
    run(&sandbox, &["add", "-r", "../list.txt"]).success().says(&["its marker is false", "kilndep 2"]);
}

#[test]
fn an_environment_that_cannot_be_written_to_is_refused_before_anything_is_built() {
    needs!("uv");
    let sandbox = with_index("cuda = None");
    environment(&sandbox, "first", "");
    let added =
        crate::faults::with_mounts(&sandbox, "mount --bind -o ro first first; exec \"$0\" add ./source --into first");
    added.fails(3, &["site-packages cannot be written to", "shared.pth"]);
    assert!(!sandbox.path("cache/add-v1").exists());
}

#[test]
fn any_package_with_ggml_keeps_its_simd_and_its_compilers_keep_the_date() {
    needs!("uv", "cmake", "make", "cc");
    let sandbox = with_index("cuda = None");
    environment(&sandbox, "first", "");
    sandbox.write(
        "speech/vendor/speech.cpp/ggml/CMakeLists.txt",
        r"cmake_minimum_required(VERSION 3.14)
project(ggml C)
set(GGML_NATIVE 1)
if(DEFINED ENV{SOURCE_DATE_EPOCH})
  set(GGML_NATIVE 0)
endif()
add_executable(tell tell.c)
target_compile_definitions(tell PRIVATE NATIVE=${GGML_NATIVE})
",
    );
    sandbox.write(
        "speech/vendor/speech.cpp/ggml/tell.c",
        "#include <stdio.h>\nint main() { printf(\"print(%d, '%s')\", NATIVE, __DATE__); }",
    );
    sandbox.write(
        "speech/setup.py",
        "import os, setuptools\nos.system('cmake -B b vendor/*/ggml && cmake --build b && b/tell > speech.py')\n\
         setuptools.setup(name='speech', version='1', py_modules=['speech'])",
    );
    assert!(!run(&sandbox, &["add", "../speech"]).success().stderr.contains("SIMD"));
    assert_eq!(sandbox.sh("first/bin/python -m speech"), "1 Jan  1 1980");

    let built = || sandbox.sh("PYTHONPATH=$(echo here/artifacts/*.whl) python3 -m speech");
    run(&sandbox, &["build", "../speech"]).success().says(&["no SIMD", "--env SOURCE_DATE_EPOCH="]);
    assert_eq!(built(), "0 Jan  1 1980");
    run(&sandbox, &["build", "../speech", "--env", "SOURCE_DATE_EPOCH="]).success();
    assert_eq!(built(), "1 Jan  1 1980");
}
