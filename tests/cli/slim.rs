//! Slim headers, with the real compilers and a small library in torch's place.

use crate::support::{Outcome, Sandbox, cuda};

/// With `POISON` the library has unused code that does not compile. So a build that passes has dropped it.
const FLAGS: &str = "-std=c++17 -w -Iinclude -DPOISON";
const MAIN: &str = "#include <cstdio>\nint main() { printf(\"%d\", answer()); }\n";

fn project(script: &str) -> Sandbox {
    let sandbox = Sandbox::named("kiln");
    sandbox.fixture("slim", "p");
    sandbox.write("p/build.sh", script);
    let component = "[component.p]\nsource.path = 'p'\nenforce.slim-headers = true\nscript = 'bash -e build.sh'";
    sandbox.write("wheelkiln.toml", component);
    sandbox
}

fn outcomes(build: &Outcome) -> Vec<String> {
    let compiles = build.events("compiled").into_iter().filter(|event| event["work"] == "compile");
    compiles.map(|event| event["header"].as_str().unwrap_or("none").to_owned()).collect()
}

fn no_file_changes_its_meaning(compiler: &str) {
    let sandbox = project(&format!(
        "for file in *.cpp; do {compiler} {FLAGS} -c $file -o case.o; {compiler} case.o -o $WHEELKILN_PREFIX/${{file%.*}}; done"
    ));
    let (text, mut answers) = (sandbox.read("p/cases.txt"), Vec::new());
    for case in text.split("\n== ").skip(1) {
        let (title, code) = case.split_once('\n').unwrap();
        let (name, answer) = title.split_once(' ').unwrap();
        sandbox.write(&format!("p/{name}.cpp"), format!("#include <torch/extension.h>\n{code}\n{MAIN}"));
        answers.push((name, answer));
    }
    assert_eq!(outcomes(&sandbox.build(&["--no-compiler-cache"])), ["slim"; 32]);
    for (name, answer) in answers {
        assert_eq!(sandbox.sh(&format!(".wheelkiln/components/p/prefix/{name}")), answer, "{name}");
    }
}

#[test]
fn no_file_changes_its_meaning_under_gcc() {
    needs!("g++");
    no_file_changes_its_meaning("g++");
}

#[test]
fn no_file_changes_its_meaning_under_clang() {
    needs!("clang++");
    no_file_changes_its_meaning("clang++");
}

#[test]
fn clang_keeps_a_macro_in_a_pragma() {
    needs!("clang++");
    let sandbox = project("clang++ -std=c++17 -Iinclude -c a.cpp; clang++ a.o -o $WHEELKILN_PREFIX/a");
    let code = "#define ONE 1\n#pragma pack(ONE)\nstruct S { char a; int b; };\nint answer() { return sizeof(S); }";
    sandbox.write("p/a.cpp", format!("#include <torch/extension.h>\n{code}\n#pragma pack()\n{MAIN}"));
    assert_eq!(outcomes(&sandbox.build(&[])), ["none"]);
    assert_eq!(sandbox.sh(".wheelkiln/components/p/prefix/a"), "5");
}

#[test]
fn an_error_is_that_of_the_full_headers_and_a_changed_header_is_seen() {
    needs!("g++");
    let sandbox = project("g++ -std=c++17 -Iinclude -MD -c a.cpp; grep -q '^a.o:' a.d; g++ a.o -o $WHEELKILN_PREFIX/a");
    let answer = |code: &str| {
        sandbox.write("p/a.cpp", format!("#include <torch/extension.h>\nint answer() {{ return {code}; }}\n{MAIN}"));
        (outcomes(&sandbox.build(&[])), sandbox.sh(".wheelkiln/components/p/prefix/a"))
    };
    assert_eq!(answer("torch::scale(1.0)"), (vec!["slim".into()], "3".into()));
    sandbox.sh("sed -i 's/scale(double) { return 3/scale(double) { return 4/' p/include/torch/extension.h");
    assert_eq!(answer("torch::scale(1.0)"), (vec!["slim".into()], "4".into()));

    // The operator fits only through a conversion to a type that the file never uses.
    assert_eq!(answer("c10::Device() % 1"), (vec!["full".into()], "2".into()));
    assert!(sandbox.read("artifacts/logs/p/build.log").contains("compiled with torch's full headers, after:"));
    sandbox.write("p/a.cpp", "#include <torch/extension.h>\nint a = torch::scael(1);\n");
    sandbox.run(&["build"]).fails(1, &["a.cpp:2:", "scael"]);
}

#[test]
fn nvcc_makes_the_same_kernels() {
    let Some(cuda) = cuda() else { return };
    let sandbox =
        project(&format!("nvcc {FLAGS} --expt-relaxed-constexpr -arch=sm_80 -cubin k.cu -o $WHEELKILN_PREFIX/k.bin"));
    makes_the_same_kernels(&sandbox, "k.cu", "", &["--toolkit", &cuda, "--arch", "8.0"]);
}

#[test]
fn hipcc_makes_the_same_kernels() {
    needs!("hipcc");
    let sandbox = project(&format!(
        "hipcc {FLAGS} --offload-arch=gfx803 --offload-arch=gfx906 -c k.hip -o k.o
        objcopy -O binary --only-section=.hip_fatbin k.o $WHEELKILN_PREFIX/k.bin"
    ));
    makes_the_same_kernels(&sandbox, "k.hip", "#include <hip/hip_runtime.h>", &["--arch", "gfx803"]);
}

fn makes_the_same_kernels(sandbox: &Sandbox, file: &str, first_line: &str, options: &[&str]) {
    let kernel = "__global__ void fill(int* x) { using namespace c10; *x = Traits<Device>::value * 1_kib; }";
    sandbox.write(&format!("p/{file}"), format!("{first_line}\n#include <torch/extension.h>\n{kernel}\n"));
    assert_eq!(outcomes(&sandbox.build(options)), ["slim"]);

    sandbox
        .sh("cp .wheelkiln/components/p/prefix/k.bin .; sed -i s/-DPOISON// p/build.sh; sed -i /slim/d wheelkiln.toml");
    assert_eq!(outcomes(&sandbox.build(options)), ["none"]);
    sandbox.sh("grep -q fill k.bin; cmp k.bin .wheelkiln/components/p/prefix/k.bin");
}
