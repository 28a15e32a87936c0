//! A project of PyTorch's shape: nested submodules, hipify, CMake, ninja and hipcc.

use crate::support::{Sandbox, amd_targets};

const FACTS: &str = "from minitorch import library as l; print(l.leaf(), l.flash(), l.hipify_runs())";

fn minitorch() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("origin/leaf/leaf.h", "#define LEAF 5\n");
    sandbox.commit("origin/leaf");
    sandbox.sh("git init -q origin/middle; git -C origin/middle submodule add -q ../leaf leaf");
    sandbox.commit("origin/middle");
    sandbox.fixture("minitorch", "origin/top");
    sandbox.sh("git init -q origin/top; git -C origin/top submodule add -q ../middle third_party/middle");
    sandbox.commit("origin/top");
    sandbox.sh("git -C origin/top tag v1");
    let profile = format!(
        "[target]\ngpu = 'rocm'\narch = ['gfx900', 'gfx906']\n[component.torch]\nsource = {{ git = '{}', ref = 'v1' }}\n\
         hipify = true\nenv = {{ USE_FLASH_ATTENTION = 'OFF' }}\ncheck = {{ imports = ['minitorch'], gpu-code = true }}",
        sandbox.url("origin/top")
    );
    sandbox.write("wheelkiln.toml", profile);
    sandbox
}

#[test]
fn a_changed_target_and_switch_reach_the_wheel() {
    needs!("git", "hipcc", "cmake", "ninja", "ccache");
    let sandbox = minitorch();
    let targets = || amd_targets(&sandbox.packed("minitorch/libminitorch.so"));
    let first = sandbox.build(&[]);
    assert_eq!(first.ran(), ["fetch", "source", "environment", "hipify", "build", "repack", "check", "publish"]);
    assert_eq!(targets(), ["gfx900", "gfx906"]);
    assert_eq!(sandbox.python(FACTS), "5 0 1");

    let changed = sandbox.build(&["--arch", "gfx900,gfx1030", "--env", "USE_FLASH_ATTENTION=ON"]);
    assert_eq!(changed.ran(), ["build", "repack", "check", "publish"]);
    assert!(changed.reason("build").contains("PYTORCH_ROCM_ARCH changed from `gfx900;gfx906` to `gfx1030;gfx900`"));
    assert!(changed.reason("build").contains("USE_FLASH_ATTENTION changed from `OFF` to `ON`"));
    assert_eq!(targets(), ["gfx103", "gfx900"]);
    assert_eq!(sandbox.python(FACTS), "5 1 1");

    let elsewhere = sandbox.build(&["--work", "deeper/other work"]);
    assert_eq!(elsewhere.compiled(), [("facts.cpp".into(), true), ("kernel.hip".into(), true)]);
    assert_eq!(targets(), ["gfx900", "gfx906"]);
}

#[test]
fn a_wheel_without_the_target_is_not_published() {
    needs!("git", "hipcc", "cmake", "ninja");
    let sandbox = minitorch();
    let outcome = sandbox.run(&["build", "--env", "HCC_AMDGPU_TARGET=gfx900"]);
    outcome.fails(1, &["holds no code for gfx906", "it has code for gfx900", "was not published"]);
    assert!(sandbox.wheels().is_empty());
}

#[test]
fn the_launcher_meets_a_hipcc_that_is_called_by_its_full_path() {
    needs!("hipcc");
    let sandbox = Sandbox::named("kiln");
    sandbox.fixture("pack", "source");
    sandbox.write("source/kernel.hip", "#include <hip/hip_runtime.h>\n__global__ void k(int* p) { *p = 1; }\n");
    // Debian's hipcc 5 would otherwise prefer a clang in /usr/bin to HIP_CLANG_PATH.
    let script =
        "HIP_ROCCLR_HOME=/none $ROCM_PATH/bin/hipcc -c $PWD/kernel.hip -o kernel.o; python pack.py demo kernel.o";
    sandbox.demo_profile("{ path = 'source' }", &format!("script = '{script}'"));
    let first = sandbox.build(&["--arch", "gfx900", "--no-compiler-cache"]);
    assert_eq!(first.compiled(), [("kernel.hip".into(), false)]);

    let object = sandbox.packed("kernel.o");
    sandbox.build(&["--arch", "gfx900", "--no-compiler-cache", "--work", "other"]);
    assert!(object == sandbox.packed("kernel.o"), "the object depends on the work folder");
}

#[test]
fn the_cache_never_serves_another_targets_object_for_the_same_command() {
    needs!("hipcc", "ccache");
    let sandbox = Sandbox::with_demo("script = 'hipcc -c kernel.hip -o kernel.o; python pack.py demo kernel.o'");
    sandbox.write("source/kernel.hip", "#include <hip/hip_runtime.h>\n__global__ void k(int* p) { *p = 1; }\n");
    for (target, cached) in [("gfx900", false), ("gfx906", false), ("gfx900", true)] {
        assert_eq!(sandbox.build(&["--arch", target]).compiled(), [("kernel.hip".into(), cached)]);
        assert_eq!(amd_targets(&sandbox.packed("kernel.o")), [target]);
    }
}
