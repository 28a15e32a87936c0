//! The choice between gcc and clang.

use serde_json::Value;

use crate::support::{Outcome, Sandbox};

/// Only clang warns of the unused field, and only clang makes an error of the narrowing.
const LIBRARY: &str = r#"#include <omp.h>
#include "common.h"
class Idle { int unused; };
extern "C" const char* compiler() { return COMPILER; }
extern "C" int threads(long wanted) {
    int count = 0, asked[] = {wanted};
#pragma omp parallel num_threads(asked[0]) reduction(+ : count)
    count += 1;
    return count;
}
"#;
const COMMON: &str =
    "#pragma once\n#ifdef __clang__\n#define COMPILER \"clang\"\n#else\n#define COMPILER \"gcc\"\n#endif\n";

fn project(versions: &str) -> Sandbox {
    let sandbox = Sandbox::with_demo(&format!(
        "script = '''${{CXX:-c++}} -Wall -Werror -Wno-error=narrowing -fopenmp -fPIC -I. -c demo.cpp -o demo.o\n\
         ${{CXX:-c++}} -shared -fopenmp demo.o -o demo.so; python pack.py demo demo.so'''\n\
         [component.demo.compiler]\nuse = '{{{{ compiler }}}}'\nclang = '{versions}'\nopenmp = true\nsaves = 'an hour'\n\
         precompile = [{{ files = '*.cpp', include = 'common.h' }}]\n[vars]\ncompiler = 'auto'"
    ));
    sandbox.write("source/demo.cpp", LIBRARY);
    sandbox.write("source/common.h", COMMON);
    sandbox
}

/// Which compiler made the published library, and how many of three threads it runs.
fn made_by(sandbox: &Sandbox) -> String {
    sandbox.python(
        "import ctypes; demo = ctypes.CDLL('site/demo.so'); demo.compiler.restype = ctypes.c_char_p\n\
         print(demo.compiler().decode(), demo.threads(3))",
    )
}

fn recorded_recipe(sandbox: &Sandbox) -> Value {
    let lock: Value = serde_json::from_str(&sandbox.read("artifacts/wheelkiln.lock")).unwrap();
    lock["records"][0]["component"]["recipe"].clone()
}

/// Puts a clang first on PATH that is newer than any real one, and passes these options to the real one.
fn path_with_clang_99(sandbox: &Sandbox, options: &str) -> String {
    for name in ["clang", "clang++"] {
        let drop_newer_option =
            "for word; do shift; [ \"$word\" = -fclang-abi-compat=17 ] || set -- \"$@\" \"$word\"; done";
        let real = which::which(name).unwrap();
        sandbox.write_program(
            &format!("bin/{name}-99"),
            &format!("{drop_newer_option}\nexec {} \"$@\" {options}", real.display()),
        );
    }
    sandbox.sh("echo \"$PWD/bin:$PATH\"")
}

#[test]
fn clang_is_the_default_and_its_own_warnings_fail_nothing() {
    needs!("clang++", "g++");
    let sandbox = project(">=11");
    let build = sandbox.build(&[]);
    assert_eq!(made_by(&sandbox), "clang 3");
    assert_eq!(build.events("compiled")[0]["header"], "made");
    assert!(recorded_recipe(&sandbox)["env"]["CXX"].as_str().unwrap().starts_with("clang++"));
    assert!(sandbox.build(&[]).ran().is_empty());

    let reproduce = ["reproduce", &sandbox.wheel(), "--source", "demo=source", "--cache", "empty"];
    sandbox.run(&reproduce).fails(2, &["CXX=clang++", "-Wno-everything"]);
    sandbox.run(&[&reproduce[..], &["--yes"]].concat()).success().says(&["the same bytes"]);
}

#[test]
fn gcc_can_be_chosen_and_its_wheel_is_reproduced_with_gcc() {
    needs!("clang++", "g++");
    let sandbox = project(">=11");
    sandbox.build(&["--set", "compiler=GCC"]);
    assert_eq!(made_by(&sandbox), "gcc 3");
    let recipe = recorded_recipe(&sandbox);
    assert_eq!((&recipe["flags"], &recipe["precompile"]), (&Value::Null, &serde_json::json!([])));
    let reproduce = ["reproduce", &sandbox.wheel(), "--source", "demo=source", "--cache", "empty", "--yes"];
    sandbox.run(&reproduce).success().says(&["the same bytes"]);
    sandbox.run(&["build", "--set", "compiler=icc"]).fails(2, &["`icc` is not a choice of compiler"]);
}

#[test]
fn a_standard_for_the_other_language_is_ignored_as_gcc_would() {
    needs!("clang", "clang++");
    let sandbox = Sandbox::with_demo(
        "script = 'for file in \"$CC a.c\" \"$CXX b.cpp\"; do $file -std=c99 -std=c++11 -c; done; python pack.py demo a.o b.o'\n\
         compiler = { use = 'clang', clang = '>=11' }",
    );
    sandbox.write("source/a.c", "char c99[__STDC_VERSION__ == 199901 ? 1 : -1];\n");
    sandbox.write("source/b.cpp", "static_assert(__cplusplus == 201103, \"\");\n");
    assert_eq!(sandbox.build(&[]).compiled().len(), 2);
}

#[test]
fn the_users_own_compiler_wins() {
    needs!("clang++", "g++");
    let sandbox = project(">=11");
    sandbox.build(&["--env", "CXX=g++", "--set", "compiler=clang"]).says(&["CC or CXX is set, and wins"]);
    assert_eq!(made_by(&sandbox), "gcc 3");

    sandbox.build(&["--env", "CXX=clang++"]);
    assert_eq!(made_by(&sandbox), "clang 3");

    Outcome::of(sandbox.wheelkiln(&["build"]).env("CXX", "g++")).success().says(&["taking CXX=g++ from the shell"]);
    assert_eq!(made_by(&sandbox), "gcc 3");
}

#[test]
fn a_source_that_does_not_suit_the_clang_gets_gcc_and_a_note() {
    needs!("clang++", "g++");
    let sandbox = project(">=200");
    sandbox.build(&[]).says(&["clang would save an hour, but it needs clang >=200, and this host has clang"]);
    assert_eq!(made_by(&sandbox), "gcc 3");

    sandbox.build(&["--set", "compiler=clang"]).says(&["is not known to build with clang"]);
    assert_eq!(made_by(&sandbox), "clang 3");
}

#[test]
fn a_work_folder_or_lock_from_before_clang_keeps_gcc() {
    needs!("clang++", "g++");
    let sandbox = project(">=200");
    sandbox.build(&[]);
    sandbox.sh("sed -i 's/>=200/>=11/' wheelkiln.toml");
    let again = sandbox.build(&[]);
    again.says(&["as it was before in this work folder"]);
    assert!(again.ran().is_empty());
    sandbox.build(&["--locked", "--work", "other"]).says(&["as the lock says"]);
    assert_eq!(made_by(&sandbox), "gcc 3");

    sandbox.build(&["--set", "compiler=clang"]);
    sandbox.build(&["--set", "compiler=gcc"]);
    sandbox.build(&[]);
    assert_eq!(made_by(&sandbox), "clang 3");
}

#[test]
fn a_vendors_compiler_in_the_shell_is_not_taken() {
    needs!("clang++");
    let sandbox = project(">=11");
    let plan = Outcome::of(sandbox.wheelkiln(&["plan", "--json"]).env("CC", "cc").env("CXX", "nvc++")).success();
    assert!(plan.planned("CXX").unwrap().starts_with("clang++"));
}

#[test]
fn torchaudio_shares_the_openmp_of_a_published_torch() {
    needs!("clang++");
    assert_eq!(Sandbox::named("kiln").run(&["plan", "--json", "torchaudio"]).success().planned("CXX"), None);
}

#[test]
fn a_clang_whose_openmp_has_one_thread_is_passed_over() {
    needs!("clang++", "g++");
    let sandbox = project(">=99");
    let path = path_with_clang_99(&sandbox, "-fopenmp=libgomp -D_OPENMP -include omp.h");
    let build = |options: &[&str]| Outcome::of(sandbox.wheelkiln(&["build"]).args(options).env("PATH", &path));
    build(&[]).success().says(&["clang++-99 does not work here: its OpenMP runs on one thread"]);
    assert_eq!(made_by(&sandbox), "gcc 3");
}

#[test]
fn gccs_openmp_is_not_linked_beside_clangs() {
    needs!("clang++", "g++");
    for library in ["-lgomp", "$(g++ -print-file-name=libgomp.so)", "@libraries"] {
        let sandbox = project(">=11");
        sandbox.write("source/demo.cpp", LIBRARY.replace("count += 1", "count += omp_get_thread_num()"));
        sandbox.write("source/libraries", sandbox.sh("g++ -print-file-name=libgomp.so"));
        sandbox
            .write("wheelkiln.toml", sandbox.read("wheelkiln.toml").replace("-shared", &format!("-shared {library}")));
        sandbox.build(&[]);
        assert_eq!(made_by(&sandbox), "clang 3", "the sum of the threads' numbers, with {library}");
    }
}

#[test]
fn a_newer_clang_keeps_gccs_names_for_templates() {
    needs!("clang++", "g++");
    let sandbox = project(">=11");
    Outcome::of(sandbox.wheelkiln(&["build"]).env("PATH", path_with_clang_99(&sandbox, ""))).success();
    let recipe = recorded_recipe(&sandbox);
    assert_eq!(recipe["env"]["CXX"], "clang++-99");
    assert!(recipe["flags"]["compile"].as_array().unwrap().contains(&"-fclang-abi-compat=17".into()), "{recipe}");
}

#[test]
fn asking_for_a_clang_that_is_absent_is_refused() {
    needs!("g++");
    let sandbox = project(">=11");
    let path = sandbox.path_without(&[]);
    sandbox.sh("rm -f only/clang*");
    let build = Outcome::of(sandbox.wheelkiln(&["build", "--set", "compiler=clang"]).env("PATH", path));
    build.fails(3, &["clang was asked for, but there is no clang >=11 on PATH", "libomp-dev", "--set compiler=gcc"]);
}

#[test]
fn a_failure_under_clang_offers_gcc() {
    needs!("clang++");
    let sandbox = project(">=11");
    sandbox.write("source/demo.cpp", "#ifdef __clang__\n#error not this one\n#endif\n");
    sandbox.run(&["build"]).fails(1, &["not this one", "--set compiler=gcc"]);
}

/// The name decides whether `FindHIP` takes the C++ compiler's folder for that of ROCm's clang.
#[test]
fn a_rocm_build_does_not_call_its_cxx_compiler_clang() {
    needs!("clang++", "hipcc");
    let sandbox = project(">=11");
    let plan = sandbox.run(&["plan", "--json", "--arch", "gfx900"]).success();
    assert_eq!(plan.planned("CXX").as_deref(), Some("c++"));
    sandbox.build(&["--arch", "gfx900"]);
    assert_eq!(made_by(&sandbox), "clang 3");
}

#[test]
fn each_torch_profile_takes_the_choice() {
    needs!("clang++");
    let sandbox = Sandbox::named("kiln");
    for profile in ["pytorch-cpu", "torchvision", "torchaudio"] {
        let cxx =
            |options: &[&str]| sandbox.run(&[&["plan", "--json", profile], options].concat()).success().planned("CXX");
        assert!(cxx(&["--set", "compiler=clang"]).unwrap().starts_with("clang++"), "{profile}");
        assert_eq!(cxx(&["--set", "compiler=gcc"]), None, "{profile}");
    }
}
