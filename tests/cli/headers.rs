//! Precompiled headers.

use crate::support::{Outcome, Sandbox, amd_targets};

fn project() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write(
        "p/CMakeLists.txt",
        "cmake_minimum_required(VERSION 3.18)\nproject(p CXX)\ninclude_directories(.)\n\
         add_executable(p main.cpp lib/a.cpp lib/b.cpp lib/clash.cpp)\ninstall(TARGETS p)",
    );
    sandbox.write("p/common.h", "#pragma once\n#include <cstddef>\nconstexpr int base = 1;\n");
    sandbox.write("p/lib/a.cpp", "#include <common.h>\nint a() { return base; }\n");
    sandbox.write("p/lib/b.cpp", "#include <common.h>\nint b() { return base * 10; }\n");
    sandbox.write("p/lib/clash.cpp", "static int base = 100;\nint clash() { return base; }\n");
    sandbox.write(
        "p/main.cpp",
        "#include <cstdio>\nint a(), b(), clash();\nint main() { printf(\"%d\", a() + b() + clash()); }\n",
    );
    sandbox.write(
        "wheelkiln.toml",
        "[component.p]\nsource.path = 'p'\nprecompile = [{ files = 'lib/*.cpp', include = 'common.h' }]",
    );
    sandbox
}

fn outcomes(build: &Outcome) -> Vec<String> {
    let mut all: Vec<_> =
        build.events("compiled").iter().filter_map(|event| Some(event["header"].as_str()?.to_owned())).collect();
    all.sort();
    all
}

fn made_once_and_never_stale(options: &[&str]) -> Sandbox {
    let sandbox = project();
    let first = sandbox.build(&[options, &["-j1"]].concat());
    // The file that fails may be the one that makes it.
    let outcomes = outcomes(&first);
    assert!(outcomes == ["failed", "made", "used"] || outcomes == ["failed", "used", "used"], "{outcomes:?}");
    assert_eq!(sandbox.sh("ls .wheelkiln/components/p/headers/*/*.?ch | wc -l"), "1");
    assert!(sandbox.read("artifacts/logs/p/build.log").contains("compiling without the precompiled header"));
    assert_eq!(sandbox.sh(".wheelkiln/components/p/prefix/bin/p"), "111");

    // A new file makes a new tree, in which common.h has a new time and the same text.
    sandbox.sh("touch p/new.txt p/common.h; echo 'int more;' >> p/lib/a.cpp");
    assert_eq!(self::outcomes(&sandbox.build(options)), ["used"]);

    sandbox.sh("sed -i 's/= 1/= 2/' p/common.h");
    sandbox.build(options);
    assert_eq!(sandbox.sh(".wheelkiln/components/p/prefix/bin/p"), "122");
    sandbox
}

#[test]
fn gcc_makes_a_header_once_and_a_warm_cache_needs_none() {
    needs!("g++", "cmake", "ninja", "ccache");
    let sandbox = made_once_and_never_stale(&["--env", "CXX=g++"]);
    let warm = sandbox.build(&["--env", "CXX=g++", "--work", "other"]);
    let hits: Vec<_> = warm.compiled().into_iter().map(|(_, cached)| cached).collect();
    assert_eq!(hits, [true; 4]);
    assert!(outcomes(&warm).is_empty());
}

#[test]
fn clang_makes_a_header_once_with_no_cache() {
    needs!("clang++", "cmake", "ninja");
    made_once_and_never_stale(&["--env", "CXX=clang++", "--no-compiler-cache"]);
}

#[test]
fn a_header_that_no_compile_asks_for_any_more_is_removed() {
    needs!("c++", "cmake", "ninja");
    let sandbox = project();
    sandbox.build(&[]);
    sandbox.sh("sed -i 's/^include_dir/add_compile_options(-DOTHER)\\n&/' p/CMakeLists.txt");
    assert_eq!(sandbox.build(&[]).compiled().len(), 4);
    assert_eq!(sandbox.sh("ls .wheelkiln/components/p/headers/*/*.?ch | wc -l"), "1");
}

#[test]
fn a_header_that_does_not_compile_costs_only_time() {
    needs!("c++", "cmake", "ninja");
    let sandbox = project();
    sandbox.sh("sed -i s/common.h/absent.h/ wheelkiln.toml");
    assert_eq!(outcomes(&sandbox.build(&[])), ["failed", "failed", "failed"]);
    assert_eq!(sandbox.sh(".wheelkiln/components/p/prefix/bin/p"), "111");
}

#[test]
fn hip_files_get_a_header_for_each_pass() {
    needs!("hipcc");
    let sandbox = Sandbox::named("kiln");
    sandbox.fixture("pack", "source");
    for name in ["a", "b"] {
        sandbox.write(
            &format!("source/{name}.hip"),
            "#include <hip/hip_runtime.h>\n__global__ void k(int* p) { *p = threadIdx.x; }\n",
        );
    }
    sandbox.demo_profile(
        "{ path = 'source' }",
        "precompile = [{ files = '*.hip', include = 'hip/hip_runtime.h' }]\nenv.HIP_ROCCLR_HOME = '/none'\n\
         script = 'for f in a b; do $ROCM_PATH/bin/hipcc -c $f.hip -o $f.o; done; python pack.py demo b.o'",
    );
    assert_eq!(outcomes(&sandbox.build(&["--arch", "gfx900"])), ["made", "used"]);
    assert_eq!(amd_targets(&sandbox.packed("b.o")), ["gfx900"]);
}

#[test]
fn each_of_several_hip_targets_gets_its_own_header() {
    needs!("hipcc");
    let sandbox = Sandbox::named("kiln");
    sandbox.fixture("pack", "source");
    sandbox.write(
        "source/target.h",
        "#pragma once\n#include <hip/hip_runtime.h>\n#if __gfx900__\n#define NAME \"header for 900\"\n\
         #elif __gfx906__\n#define NAME \"header for 906\"\n#else\n#define NAME \"header for host\"\n#endif\n",
    );
    // It compiles only in a pass that is given the header.
    sandbox.write("source/a.hip", "__device__ char name[32] = NAME;\n__global__ void k(int* p) { *p = name[*p]; }\n");
    sandbox.demo_profile(
        "{ path = 'source' }",
        "precompile = [{ files = '*.hip', include = 'target.h', every-target = true }]\nenv.HIP_ROCCLR_HOME = '/none'\n\
         script = '$ROCM_PATH/bin/hipcc -I. -c a.hip -o a.o; python pack.py demo a.o'",
    );
    assert_eq!(outcomes(&sandbox.build(&["--arch", "gfx900,gfx906", "--no-compiler-cache"])), ["made"]);
    assert_eq!(sandbox.sh("ls .wheelkiln/components/demo/headers/*/*.pch | wc -l"), "3");
    let object = sandbox.packed("a.o");
    assert_eq!(amd_targets(&object), ["gfx900", "gfx906"]);
    for text in ["header for 900", "header for 906"] {
        assert!(memchr::memmem::find(&object, text.as_bytes()).is_some(), "{text}");
    }
}
