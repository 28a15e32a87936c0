//! `--tool` and `--provision`, with a real gcc from conda-forge.

use crate::support::{Outcome, Sandbox};

const SETUP: &str = "from setuptools import Extension, setup
extension = Extension('kilnz', ['z.cpp'], libraries=['z'], extra_compile_args=['-g', '-fopenmp'], extra_link_args=['-fopenmp'])
setup(name='kilnz', version='1', ext_modules=[extension])";
/// It needs a late libstdc++, OpenMP and zlib, and holds the name of one of the toolchain's headers.
const MODULE: &str = r#"#define _GLIBCXX_ASSERTIONS
#include <Python.h>
#include <omp.h>
#include <sstream>
#include <vector>
#include <zlib.h>
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "kilnz"};
PyMODINIT_FUNC PyInit_kilnz() {
  std::ostringstream text;
  text << __GNUC__ << " " << __GLIBC_MINOR__ << " " << std::vector<long>(omp_get_max_threads(), crc32(0, (Bytef*)"a", 1))[omp_get_thread_num()];
  PyObject* module = PyModule_Create(&definition);
  PyModule_AddStringConstant(module, "text", text.str().c_str());
  return module;
}
"#;
const COMPILERS: [&str; 9] = ["cc", "c++", "gcc", "g++", "clang", "clang++", "ld", "as", "micromamba"];

fn holds(bytes: &[u8], text: &str) -> bool {
    memchr::memmem::find(bytes, text.as_bytes()).is_some()
}

#[test]
fn a_host_with_no_compiler_makes_a_manylinux_wheel_that_another_cache_reproduces() {
    needs!("uv", "ccache", "make");
    let sandbox = Sandbox::named("kiln");
    sandbox.write("source/setup.py", SETUP);
    sandbox.write("source/z.cpp", MODULE);
    sandbox
        .write("wheelkiln.toml", "schema = 1\ncomponent.kilnz = { source.path = 'source', host.libraries = 'zlib' }");
    let path = sandbox.path_without(&COMPILERS);
    let run = |args: &[&str]| Outcome::of(sandbox.wheelkiln(args).env("PATH", &path));
    run(&["doctor"]).fails(3, &["no C++ compiler", "wheelkiln build --provision"]);
    run(&["doctor", "--provision"]).success().says(&["will download: gxx_impl", "zlib"]);
    assert!(!sandbox.path("cache/toolchains-v1").exists());

    let options = ["--tool=GCC=12,glibc=2.17", "--repair"];
    run(&[&["fetch"], &options[..]].concat()).success().says(&[
        "no micromamba",
        "downloading gcc 12.",
        " MB",
        "downloaded ",
    ]);
    run(&[&["build", "--offline"], &options[..]].concat()).success();
    let wheel = sandbox.wheel();
    assert!(wheel.contains("manylinux2014"), "{wheel}");
    assert_eq!(sandbox.python("import kilnz; print(kilnz.text)"), "12 17 3904355907");
    let library = std::fs::read(sandbox.path(&sandbox.sh("ls site/kilnz*.so"))).unwrap();
    assert!(holds(&library, "/toolchain/") && !holds(&library, sandbox.path("cache").as_str()));
    let record = sandbox.packed_text("kilnz-1.dist-info/wheelkiln-record.json");
    assert!(record.contains("\"sysroot_linux") && !record.contains("://"), "{record}");
    run(&["build", "--locked", "--offline", "--repair", "--work=elsewhere"]).success();
    run(&["build", "--locked", "--repair", "--tool=gcc=11"]).fails(1, &["gcc is 11, and the lock has 12."]);
    run(&["build", "--locked", "--repair", "--tool=clang=17"]).fails(1, &["the lock has no downloaded one"]);

    sandbox.sh("mkdir copy");
    Outcome::of(sandbox.wheelkiln(&["init", "--from", &format!("../{wheel}")]).current_dir(sandbox.path("copy")))
        .success();
    assert!(sandbox.read("copy/wheelkiln.toml").contains("glibc = \"2.17\""));

    run(&["clean"]).success().says(&["toolchains take"]);
    run(&["clean", "--toolchains"]).success().says(&["MiB of toolchains"]);
    let again = ["reproduce", &wheel, "--yes", "--source=kilnz=source", "--cache=another-cache"];
    run(&again).fails(3, &["the cache does not have: gcc 12.", "--provision"]);
    run(&[&again[..], &["--provision"]].concat()).success().says(&["the same bytes"]);
}

#[test]
fn an_impossible_request_names_the_versions_that_clash_and_downloads_nothing() {
    needs!("uv", "c++");
    let sandbox = Sandbox::named("kiln");
    let cases: [(&str, &[&str]); 9] = [
        ("--arch=12.0 --tool=cuda=12.4", &["CUDA 12.4: the target 12.0 needs CUDA 12.8"]),
        ("--arch=7.0,11.0 --provision", &["11.0 needs CUDA 13.0"]),
        ("--arch=8.0 --tool=cuda=11.8", &["CUDA 11.8: no provider"]),
        ("--arch=8.0 --tool=cuda=12.1 --tool=gcc=13", &["CUDA 12.1 takes gcc up to 12, and not 13"]),
        ("--arch=gfx803 --tool=rocm=7.14", &["no ROCm for gfx803"]),
        ("--arch=8.0 --tool=cuda=12 --toolkit=/opt", &["both choose"]),
        ("--tool=glibc=9.0", &["could not run"]),
        ("--tool=gcc=latest", &["no version of gcc"]),
        ("--tool=cuad=12", &["did you mean `cuda`"]),
    ];
    for (options, expected) in cases {
        sandbox.run(&[vec!["build", "hello"], options.split(' ').collect()].concat()).fails(2, expected);
    }
    sandbox.run(&["plan", "hello", "--script", "--tool=gcc=12"]).fails(2, &["a script has no launcher"]);
    assert!(!sandbox.path("cache/toolchains-v1").exists());
}

#[test]
fn the_choice_follows_the_targets_the_torch_and_the_profile() {
    needs!("uv", "c++", "ccache", "git", "make");
    let sandbox = Sandbox::named("kiln");
    let pending = |options: &str| {
        let said = sandbox.run(&[vec!["plan"], options.split(' ').collect()].concat()).success().stderr;
        said.lines().find_map(|line| Some(line.split_once("will download: ")?.1.to_owned())).unwrap_or_default()
    };
    let cases: [(&str, &[&str], &str); 13] = [
        ("hello --arch=12.0 --provision", &["cuda-version=12.8", "cuda-nvcc"], "cublas"),
        ("hello --arch=8.0 --tool=cuda=13", &["cuda-toolkit[nvcc,", "==13.0.*"], "cuda-nvcc"),
        ("torchvision --arch=8.0 --set=torch=2.7.1 --provision", &["cuda-version=12.6", "libcublas-dev"], "cudnn"),
        (
            "pytorch-cuda --arch=9.0 --set=torch=2.12.1 --provision",
            &["cuda-version=13.0", "cudnn", "nccl", "clangxx>=16"],
            "cuda-toolkit",
        ),
        ("ignite-horovod-apex --arch=8.0 --provision", &["cuda-version=12.6", "=11 ", "libjpeg-turbo"], "clang"),
        ("hello --python=3.4 --provision", &["python=3.4"], "gxx"),
        ("hello --python=3.4 --provision", &["python=3.4"], "free"),
        ("hello --python=3.99t --provision", &["python=3.99", "python-freethreading"], "3.99t"),
        // The default torch follows the toolkit, and this one takes NCCL from it.
        ("pytorch-cuda --arch=12.0 --provision", &["cuda-version=12.8", "nccl"], "cuda-toolkit"),
        ("horovod --arch=8.0 --tool=cuda=13", &["13.0"], "12.4"),
        ("hello --arch=10.7 --provision", &["==13.4.*"], "gxx"),
        ("flash-attention --arch=8.0 --set=torch=2.7.1 --provision", &["cuda-version=12.6"], "cudnn"),
        ("apex --arch=8.0 --set=torch=2.6.0 --provision", &["cuda-version=12.4", "cuda-profiler-api"], "cudnn"),
    ];
    for (options, expected, absent) in cases {
        let found = pending(options);
        assert!(expected.iter().all(|part| found.contains(part)) && !found.contains(absent), "{options}: {found}");
    }
    assert_eq!(pending("hello --provision"), "");
    assert_eq!(pending("ignite-horovod-apex --arch=8.0"), "");
    sandbox.write("wheelkiln.toml", "extends = 'hello'\n[toolchain]\nglibc = 2.28");
    assert!(pending("wheelkiln.toml").contains("=2.28"));
}

#[test]
fn the_tools_to_download_are_judged_in_place_of_the_hosts() {
    needs!("uv", "c++", "ccache", "git", "make");
    let sandbox = Sandbox::named("kiln");
    let run = |line: &str| sandbox.run(&line.split(' ').collect::<Vec<_>>());
    for command in ["doctor", "build"] {
        run(&format!("{command} torchvision --arch=12.0 --provision")).fails(2, &["cannot build extensions for 12.0"]);
        run(&format!("{command} pytorch-cuda --arch=8.0 --tool=cuda=13 --set=torch=2.6.0"))
            .fails(2, &["this is CUDA 13"]);
        run(&format!("{command} horovod --arch=8.0 --tool=gcc=8,cuda=12.4")).fails(2, &["needs gcc 9 or later"]);
    }
    assert!(!sandbox.path("cache/toolchains-v1").exists());
    assert!(!run("plan torchvision --arch=8.0 --provision").success().stderr.contains("would stop"));
    run("plan pytorch-cuda --arch=8.0 --tool=cuda=99.0 --set=torch=9.0.0")
        .success()
        .says(&["torch 9.0.0 is newer", "CUDA 99.0 is newer"]);
}

#[test]
fn a_given_torch_tells_its_own_toolkit_and_python() {
    needs!("uv", "c++");
    let sandbox = crate::add::with_index("cuda: Optional[str] = '12.6'\nhip = None");
    let given = format!("--source=torch={}", sandbox.sh("ls dist/torch-*.whl"));
    sandbox.run(&["plan", "apex", &given, "--arch=8.0", "--provision"]).success().says(&["cuda-version=12.6"]);
    sandbox
        .run(&["doctor", "torchvision", &given, "--arch=gfx900"])
        .fails(2, &["the given torch 2.6.0 is built for CUDA"]);
    sandbox.sh("cp dist/torch-*.whl torch-2.6.0-cp36-cp36m-linux_x86_64.whl");
    sandbox
        .run(&["doctor", "torchvision", "--source=torch=torch-2.6.0-cp36-cp36m-linux_x86_64.whl", "--arch=cpu"])
        .fails(3, &["the wheel of torch is for Python 3.6"]);
}

#[test]
fn a_package_beside_torch_gets_torchs_cuda() {
    needs!("uv", "c++");
    let sandbox = crate::add::with_index("cuda = '12.6'\nhip = None");
    crate::add::environment(&sandbox, "venv", "");
    sandbox
        .run(&["plan", "hello", "--against=venv", "--arch=8.0", "--tool=cuda=12"])
        .success()
        .says(&["cuda-version=12.6"]);
}

#[test]
fn a_torch_from_source_brings_no_headers_of_cudas_libraries() {
    needs!("uv", "c++");
    let sandbox = crate::add::with_index("cuda = '12.6'\nhip = None");
    sandbox.sh("touch empty.py; python3 pack.py nvidia_cublas_cu12 empty.py");
    crate::add::environment(&sandbox, "venv", "dist/nvidia_*.whl");
    let plan = sandbox.run(&["plan", "torchvision", "--against=venv", "--arch=8.0", "--tool=cuda=12"]).success();
    assert!(plan.stderr.contains("libcusparse-dev") && !plan.stderr.contains("libcublas-dev"), "{}", plan.stderr);
}

#[test]
fn only_pypis_torch_is_known_to_need_one_cuda() {
    needs!("uv", "c++");
    let sandbox = Sandbox::named("kiln");
    let apex = ["plan", "apex", "--arch=8.0", "--set=torch=2.6.0", "--tool=cuda=12.6"];
    sandbox.run(&apex).fails(2, &["torch 2.6.0 was built with CUDA 12.4"]);
    for variable in ["PIP_INDEX_URL", "UV_DEFAULT_INDEX"] {
        Outcome::of(sandbox.wheelkiln(&apex).env(variable, "file:///wheels/cu126")).success();
    }
}

#[test]
fn a_gcc_without_the_standard_of_torchs_headers_is_refused_or_replaced() {
    needs!("uv", "g++");
    let sandbox = Sandbox::named("kiln");
    for (name, real) in [("gcc", "gcc"), ("cc", "gcc"), ("g++", "g++"), ("c++", "g++")] {
        let claim = "case $* in *-dM*) set -- \"$@\" -U__GNUC__ -D__GNUC__=9;; esac";
        sandbox.write_program(&format!("old/{name}"), &format!("{claim}; exec /usr/bin/{real} \"$@\""));
    }
    let path = format!("{}:{}", sandbox.path("old"), sandbox.sh("echo $PATH"));
    let run = |line: &str| Outcome::of(sandbox.wheelkiln(&line.split(' ').collect::<Vec<_>>()).env("PATH", &path));
    let vision = "torchvision --arch=cpu --set=compiler=gcc --set=torch=";
    run(&format!("doctor {vision}2.14.0")).fails(3, &["vision needs gcc 10 or later, and this is gcc 9."]);
    run(&format!("plan {vision}2.14.0 --provision")).success().says(&["gxx_impl"]);
    run("plan pytorch-cpu --only=torch --set=compiler=gcc --set=torch=2.14.0 --provision")
        .success()
        .says(&["gxx_impl"]);
    assert!(!run(&format!("plan {vision}2.11.0 --provision")).success().stderr.contains("gxx_impl"));
}

#[test]
fn a_jetson_gets_no_packages_for_servers() {
    needs!("uv", "c++", "unshare");
    let sandbox = Sandbox::named("kiln");
    let jetson = "cp -a /etc etc || true; touch etc/nv_tegra_release; mount --bind etc /etc
        \"$0\" plan hello --arch=11.0 --provision; \"$0\" plan hello --arch=8.7 --provision";
    crate::faults::with_mounts(&sandbox, jetson).fails(2, &["==13.0.*", "CUDA 12.4", "this is a Jetson", "JetPack"]);
}
