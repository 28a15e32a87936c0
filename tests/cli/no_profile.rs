//! Packages as people write them, against a small stand-in for torch. `scripts/real/no-profile` builds real ones.

use crate::add::{MODULE, command, environment, run, with_index};
use crate::support::{Outcome, Sandbox, cuda};

const SITE: &str = "first/lib/*/site-packages";
const KERNEL: &str = "__global__ void twice(int *x) { *x *= 2; }\n";
/// Compiles `k.cu` with nvcc, and links it into the extension.
const WITH_KERNEL: &str = "import subprocess\n\
    if subprocess.call('nvcc -Xcompiler -fPIC -c k.cu -o k.o', shell=True) == 0:\n    extension.extra_objects = ['k.o']\n\
    extension.libraries += ['cudart_static', 'rt']\nextension.library_dirs += [os.environ['CUDA_HOME'] + '/lib64']\n";

/// The extension has one file, and torch has no GPU in sight.
fn sandbox(facts: &str) -> Sandbox {
    let sandbox = with_index(facts);
    environment(&sandbox, "first", "");
    sandbox.write("source/needs.txt", "");
    sandbox.write(
        "cuda.py",
        "def is_available(): return False\ndef get_device_capability(): raise RuntimeError('no driver')\n",
    );
    sandbox.sh(&format!(
        "rm source/[123].cpp; cd {SITE}/torch; cp ../../../../../cuda.py .; echo 'from . import cuda' > __init__.py"
    ));
    sandbox
}

/// Puts `code` in front of the call of `setup`.
fn in_setup(sandbox: &Sandbox, code: &str) {
    sandbox.write("source/setup.py", sandbox.read("source/setup.py").replace("\nsetup(", &format!("\n{code}\nsetup(")));
}

fn sdist(sandbox: &Sandbox, version: &str, metadata: &str) {
    sandbox.write("source/PKG-INFO", format!("Metadata-Version: 2.1\nName: kilnext\nVersion: {version}\n{metadata}\n"));
    sandbox.sh(&format!("tar czf dist/kilnext-{version}.tar.gz --transform s/source/kilnext-{version}/ source"));
}

#[test]
fn fixes_are_named_remembered_and_reproduced_and_the_folder_stays() {
    needs!("uv", "c++");
    let sandbox = sandbox("cuda = None");
    in_setup(&sandbox, "import six");
    sandbox.write("source/a.cpp", "int first() { return 1; }\n");
    let old = format!("#define TORCH_CHECK(x) (void)(x)\n{MODULE}void check() {{ AT_CHECK(1); }}\n");
    sandbox.write("source/module.cpp", &old);

    run(&sandbox, &["add", "../source", "--no-fix"])
        .fails(1, &["No module named 'six'", "would try the fix build-requirement"]);
    let first = run(&sandbox, &["add", "../source", "--json", "-k"]).success();
    first.says(&["the fix build-requirement", "the fix old-torch-api", "(module.cpp)"]);
    assert_eq!(first.compiled().iter().filter(|(name, _)| name == "a.cpp").count(), 1);
    assert_eq!(sandbox.read("source/module.cpp"), old);
    sandbox.sh("! first/bin/python -c 'import six' 2>/dev/null");

    let again = run(&sandbox, &["add", "../source", "--json"]).success();
    again.says(&["starts with the fixes that it has needed before: build-requirement, old-torch-api"]);
    assert!(again.compiled().is_empty());
    let wheel = first.events("wheel")[0]["path"].as_str().unwrap().to_owned();
    let reproduced = run(&sandbox, &["reproduce", &wheel, "--yes", "--source=source=../source"]).success();
    reproduced.says(&["has the fixes", "the same bytes"]);
    assert!(!reproduced.stderr.contains("tried again"));
    run(&sandbox, &["add", "-e", "../source"]).fails(1, &["your folder is never edited"]);
    assert_eq!(sandbox.read("source/module.cpp"), old);
}

#[test]
fn an_undeclared_import_becomes_a_dependency_only_if_the_table_has_it() {
    needs!("uv", "c++");
    let sandbox = sandbox("cuda = None");
    sandbox.sh("sed -i 's/name=\"kilnext\"/name=\"kilntop\", py_modules=[\"kilntop\"]/' source/setup.py");
    sandbox.write("source/kilntop.py", "import kilndep\n");
    run(&sandbox, &["add", "../source"]).fails(1, &["No module named 'kilndep'"]);

    sandbox.write("source/kilntop.py", "import six\n");
    run(&sandbox, &["add", "../source", "--no-deps"]).fails(1, &["No module named 'six'"]);
    let added = run(&sandbox, &["add", "../source", "--json"]).success();
    added.says(&["its wheel now requires six"]);
    assert!(added.compiled().is_empty());
    sandbox.sh("first/bin/python -c 'import kilntop'");
    let wheel = added.events("wheel")[0]["path"].as_str().unwrap().to_owned();
    run(&sandbox, &["reproduce", &wheel, "--yes", "--source=source=../source"]).success().says(&["the same bytes"]);
}

#[test]
fn a_patch_a_requirement_and_a_setting_need_no_profile() {
    needs!("uv", "c++", "git");
    let sandbox = sandbox("cuda = None");
    in_setup(&sandbox, "import kilndep");
    sandbox.sh("cp -r source a; cp -r source b; sed -i 's/torch_answer()/torch_answer() + MORE/' b/module.cpp
        diff -u a/module.cpp b/module.cpp | sed 's/$/\\r/' > here/more.patch");
    run(&sandbox, &["add", "../source"]).fails(1, &["No module named 'kilndep'", "--with"]);
    let setting = "--global-option=build_ext --define=MORE";
    run(&sandbox, &["add", "../source", "--patch", "more.patch", "--with", "kilndep<2", "-C", setting]).success();
    assert_eq!(sandbox.sh("first/bin/python -c 'import kilnext; print(kilnext.answer)'"), "43");
    run(&sandbox, &["add", "../source", "--patch", "absent"]).fails(2, &["cannot read the patch absent"]);
    run(&sandbox, &["build", "hello", "--with", "six"]).fails(2, &["this is a profile"]);
}

#[test]
fn the_newest_release_that_fits_is_taken_and_an_incomplete_one_is_refused() {
    needs!("uv", "c++");
    let sandbox = sandbox("cuda = None");
    sdist(&sandbox, "1.0", "Requires-Dist: torch>=2");
    sdist(&sandbox, "3", "Requires-Dist: torch>=2.8");
    sandbox.write("source/kilnext.egg-info/requires.txt", "torch>=2.7\n\n[more]\nsix\n");
    sdist(&sandbox, "2", "");
    run(&sandbox, &["add", "kilnext"])
        .success()
        .says(&["3 requires torch>=2.8", "the newest release that fits is 1.0"]);
    run(&sandbox, &["add", "kilnext==2"]).fails(3, &["requires torch>=2.7"]);

    sandbox.sh("rm -r source/*.egg-info");
    sandbox.write(
        "source/z.cpp",
        "#ifdef _WIN32\n#include \"windows.h\"\n#endif\n#include \"stdio.h\"\n#include \"z.h\"\n",
    );
    sandbox.write("source/z.h", "#ifndef Z\n#define Z\n// #include \"old.h\"\n#include \"lost.h\"\n#endif\n");
    sdist(&sandbox, "4", "Home-page: https://github.com/kiln/ext/tree/main/python");
    let refused = run(&sandbox, &["add", "kilnext==4", "--json"]);
    refused
        .fails(1, &["z.h: fatal error: lost.h", "wheelkiln add 'git+https://github.com/kiln/ext#subdirectory=python'"]);
    assert!(refused.compiled().is_empty());
}

#[test]
fn every_file_gets_torchs_abi_and_only_its_users_get_its_standard() {
    needs!("uv", "c++", "cmake");
    let sandbox = sandbox("cuda = None");
    sandbox.sh(&format!(
        "cd {SITE}/torch; mkdir -p share/cmake/Torch; echo 'set(TORCH_CXX_FLAGS -D_GLIBCXX_USE_CXX11_ABI=0)' > share/cmake/Torch/TorchConfig.cmake"
    ));
    sandbox.write(
        "source/CMakeLists.txt",
        "cmake_minimum_required(VERSION 3.18)\nproject(demo NONE)\nfind_package(Torch REQUIRED)\n",
    );
    sandbox.write(
        "source/old.cc",
        "#include <string>\nstatic_assert(!_GLIBCXX_USE_CXX11_ABI, \"\");\nvoid f() throw(int) {}\n",
    );
    in_setup(&sandbox, "assert os.system('cmake -B found && c++ -std=c++11 -c old.cc') == 0");
    run(&sandbox, &["add", "../source"]).success();
}

#[test]
fn a_build_script_sees_the_target_and_a_check_sees_the_machine() {
    needs!("uv", "c++");
    let Some(cuda) = cuda() else { return };
    let sandbox = sandbox("cuda = '12.4'");
    let add = || run(&sandbox, &["add", "../source", "--arch", "8.6", "--toolkit", &cuda]);
    sandbox.sh(&format!(
        "cd {SITE}; mkdir -p nvidia/curand/include nvidia/curand/lib; cd nvidia/curand; touch include/curand.h
        echo '#error not the toolkits own' > include/cuda_runtime.h; cc -shared -x c /dev/null -o lib/libcurand.so.10"
    ));
    sandbox.write("source/k.cu", format!("#include <curand.h>\n#include <absent.h>\n{KERNEL}"));
    sandbox.write(
        "source/kilnext_gpu.py",
        "import torch\nif not torch.cuda.is_available():\n    raise OSError('no GPU')\n",
    );
    let asks = "assert torch.cuda.is_available() and torch.cuda.get_device_capability() == (8, 6)\n\
        assert os.popen('nvidia-smi --query-gpu=compute_cap --format=csv,noheader').read() == '8.6\\n'\n\
        extension.libraries += ['curand']\n";
    in_setup(&sandbox, &[asks, WITH_KERNEL].concat());
    sandbox.sh("sed -i 's/name=\"kilnext\"/name=\"kilnext-gpu\", py_modules=[\"kilnext_gpu\"]/' source/setup.py");
    add().fails(1, &["went on although k.cu did not compile", "absent.h: No such file"]);

    sandbox.sh("sed -i /absent/d source/k.cu");
    add().success().says(&["kilnext_gpu needs a GPU to be imported (no GPU)", "sm_86"]);
    sandbox.write(
        "source/kilnext_gpu.py",
        "import torch\ntorch.cuda.is_available()\n\n\nraise OSError('CUDA part is broken')\n",
    );
    add().fails(1, &["CUDA part is broken"]);
}

#[test]
fn a_build_that_needs_a_real_gpu_for_some_kernels_is_refused() {
    needs!("uv", "c++");
    let Some(cuda) = cuda() else { return };
    let sandbox = sandbox("cuda = '12.4'");
    sandbox.write("source/k.cu", KERNEL);
    sandbox.write("source/fast.cu", KERNEL);
    let tries_gpu = "if torch.cuda.is_available():\n    raise RuntimeError('Found no NVIDIA driver on your system')\n";
    in_setup(&sandbox, &[tries_gpu, WITH_KERNEL].concat());
    let add = || run(&sandbox, &["add", "../source", "--arch", "8.6", "--toolkit", &cuda]);
    add().fails(1, &["uses the GPU while it builds", "leaves out fast.cu"]);
    sandbox.sh("rm source/fast.cu");
    add().success().says(&["sm_86"]);
}

#[test]
fn run_gives_a_program_the_toolkit_and_the_targets() {
    needs!("uv", "c++");
    let Some(cuda) = cuda() else { return };
    let sandbox = sandbox("cuda = '12.4'");
    sandbox.write("here/k.cu", KERNEL);
    let code = "$CUDA_HOME/bin/nvcc -ptx k.cu && python -c 'import torch' && echo $TORCH_CUDA_ARCH_LIST $MINE; exit 7";
    let mut command = command(&sandbox, &["run", "--arch", "8.6", "--toolkit", &cuda, "--", "sh", "-c", code]);
    let outcome = Outcome::of(command.env("MINE", "kept"));
    assert_eq!((outcome.status, outcome.stdout.as_str()), (Some(7), "8.6 kept\n"), "{}", outcome.stderr);
}
