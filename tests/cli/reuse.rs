//! Objects that are taken from an earlier run or another work folder, with every compiler.

use crate::support::{Sandbox, cuda};

/// A GPU compiler, with what a build needs to use it.
struct Gpu {
    compiler: &'static str,
    source: &'static str,
    args: Vec<String>,
}

impl Gpu {
    fn nvcc() -> Option<Self> {
        let args = vec!["--arch=8.0".into(), format!("--toolkit={}", cuda()?)];
        Some(Self { compiler: "nvcc -arch=sm_80", source: "k.cu", args })
    }

    fn hipcc() -> Self {
        let args = ["--arch=gfx900", "--env=HIP_ROCCLR_HOME=/none"].map(str::to_owned).into();
        Self { compiler: "$ROCM_PATH/bin/hipcc", source: "k.hip", args }
    }

    /// A project with one kernel, whose `script` may use `$GPUCC`.
    fn project(&self, script: &str) -> Sandbox {
        let sandbox = Sandbox::named("kiln");
        sandbox.fixture("pack", "source");
        let script = script.replace("$GPUCC", self.compiler).replace("$KERNEL", self.source);
        let table =
            format!("script = '{script}; python pack.py demo k.o'\ncheck = {{ imports = false, gpu-code = false }}");
        sandbox.demo_profile("{ path = 'source' }", &table);
        let code = "#ifdef __HIP__\n#include <hip/hip_runtime.h>\n#endif\n#include \"scale.h\"\n\
                    __global__ void k(float* x) { x[0] = scale(x[1]); }\n";
        sandbox.write(&format!("source/{}", self.source), code);
        sandbox.write("source/scale.h", "__device__ inline float scale(float x) { return x * 2; }\n");
        sandbox.write("source/f.cpp", "int f = 1;\n");
        sandbox
    }

    /// What was compiled or taken from ccache. A kept object is neither.
    fn build(&self, sandbox: &Sandbox, more: &[&str]) -> Vec<(String, bool)> {
        let args: Vec<_> = self.args.iter().map(String::as_str).chain(more.iter().copied()).collect();
        sandbox.build(&args).compiled()
    }

    fn objects_are_reused(&self, options: &str) {
        let sandbox = self.project(&format!("$GPUCC {options} -c $PWD/$KERNEL -o $PWD/k.o; c++ -c f.cpp"));
        let (kernel, host) = (|cached| (self.source.to_owned(), cached), |cached| ("f.cpp".to_owned(), cached));
        assert_eq!(self.build(&sandbox, &[]), [host(false), kernel(false)]);
        let object = sandbox.packed("k.o");

        sandbox.write("source/f.cpp", "#error not yet\n");
        let args: Vec<_> = self.args.iter().map(String::as_str).collect();
        let failed = sandbox.run(&[&["build", "--json"], &args[..]].concat());
        assert_eq!((failed.status, failed.compiled()), (Some(1), vec![host(false)]));
        sandbox.write("source/f.cpp", "int f = 2;\n");
        assert_eq!(self.build(&sandbox, &[]), [host(false)]);

        sandbox.sh("rm -rf .wheelkiln");
        assert_eq!(self.build(&sandbox, &["--work", "deeper/other"]), [host(true), kernel(true)]);
        assert!(sandbox.packed("k.o") == object);
        assert_eq!(self.build(&sandbox, &["--work", "third", "--no-compiler-cache"]), [host(false), kernel(false)]);
        assert!(sandbox.packed("k.o") == object, "the object depends on its folder");

        sandbox.sh("sed -i 's/2/3/' source/scale.h");
        assert_eq!(self.build(&sandbox, &["--work", "third"]), [kernel(false)]);
        assert!(sandbox.packed("k.o") != object);
    }
}

#[test]
fn nvccs_objects_are_reused_and_the_same_in_any_folder() {
    needs!("ccache");
    let Some(nvcc) = Gpu::nvcc() else { return };
    nvcc.objects_are_reused("-lineinfo -g --generate-dependencies-with-compile --dependency-output $PWD/k.d");
}

#[test]
fn nvccs_line_information_holds_no_time() {
    let Some(nvcc) = Gpu::nvcc() else { return };
    let sandbox = nvcc.project("touch -d $DAY k.cu; $GPUCC -lineinfo -c k.cu");
    let [first, second] = ["2020-01-01", "2020-01-02"].map(|day| {
        nvcc.build(&sandbox, &["--no-compiler-cache", "--env", &format!("DAY={day}")]);
        sandbox.packed("k.o")
    });
    assert!(first == second);
}

#[test]
fn find_cuda_calls_nvcc_through_the_launcher() {
    needs!("cmake", "ninja");
    let Some(nvcc) = Gpu::nvcc() else { return };
    let sandbox = nvcc.project("cmake -GNinja -Bb; ninja -Cb; cp b/libk.a k.o");
    let lists =
        "cmake_minimum_required(VERSION 3.18)\nproject(k CXX)\nfind_package(CUDA REQUIRED)\ncuda_add_library(k k.cu)";
    sandbox.write("source/CMakeLists.txt", lists);
    assert_eq!(nvcc.build(&sandbox, &[]), [("k.cu".into(), false)]);
}

#[test]
fn hipccs_objects_are_reused_and_the_same_in_any_folder() {
    needs!("ccache", "hipcc");
    Gpu::hipcc().objects_are_reused("-g");
}

#[test]
fn the_cache_neither_drops_an_option_nor_overlooks_one() {
    needs!("ccache");
    let Some(nvcc) = Gpu::nvcc() else { return };
    // `nvcc -E` shows only the device's pass, in which this macro is not used.
    let sandbox = nvcc.project("$GPUCC -c k.cc -o k.o -x cu -DWORD=$WORD");
    sandbox.write("source/k.cc", "__global__ void k() {}\n#ifndef __CUDA_ARCH__\nint WORD;\n#endif\n");
    for word in ["first_word", "second_word"] {
        nvcc.build(&sandbox, &["--env", &format!("WORD={word}")]);
        assert!(memchr::memmem::find(&sandbox.packed("k.o"), word.as_bytes()).is_some(), "{word}");
    }
}

#[test]
fn cmake_reuses_cuda_objects_in_another_folder() {
    needs!("ccache", "cmake", "ninja");
    let Some(nvcc) = Gpu::nvcc() else { return };
    let sandbox = nvcc.project("cmake -GNinja -Bb; ninja -Cb; cp b/CMakeFiles/k.dir/k.cu.o k.o");
    let lists =
        "cmake_minimum_required(VERSION 3.18)\nproject(k CUDA)\nadd_library(k OBJECT k.cu)\ninclude_directories(.)";
    sandbox.write("source/CMakeLists.txt", lists);
    assert_eq!(nvcc.build(&sandbox, &["--env=CXX=g++"]), [("k.cu".into(), false)]);
    assert_eq!(nvcc.build(&sandbox, &["--env=CXX=g++", "--work=other"]), [("k.cu".into(), true)]);
}

#[test]
fn a_hit_from_another_folder_gets_a_dependency_file_for_this_one() {
    needs!("cc", "ccache");
    let sandbox = Sandbox::with_demo(r#"script = 'cc -MD -c a.c -o "$PWD/a.o"; python pack.py demo a.d'"#);
    sandbox.write("source/a.c", "int a;\n");
    sandbox.build(&[]);
    assert_eq!(sandbox.build(&["--work", "other"]).compiled(), [("a.c".into(), true)]);
    let target = sandbox.path("other/components/demo/tree/a.o").as_str().replace(' ', "\\ ");
    assert!(sandbox.packed_text("a.d").starts_with(&format!("{target}:")), "{}", sandbox.packed_text("a.d"));
}

#[test]
fn a_compiler_that_is_given_a_folder_of_programs_is_cached_until_they_change() {
    needs!("gcc", "ccache");
    let sandbox = Sandbox::with_demo(r#"script = 'gcc -B "$TOOLS" -c a.c; python pack.py demo a.o'"#);
    sandbox.write("source/a.c", "int a;\n");
    let tools = format!("--env=TOOLS={}", sandbox.path("tools"));
    let is_cached = |work| sandbox.build(&[&tools, "--work", work]).compiled() == [("a.c".into(), true)];
    sandbox.write_program("tools/as", "exec /usr/bin/as \"$@\"");
    assert_eq!(["1", "2"].map(is_cached), [false, true]);
    sandbox.write_program("tools/as", "exec /usr/bin/as --noexecstack \"$@\"");
    assert!(!is_cached("3"));
}

#[test]
fn a_full_path_in_a_generated_source_or_a_precompiled_header_stays_out_of_the_object() {
    needs!("g++", "clang++");
    let script = r##"echo "#include \"$PWD/a.h\"" > a.cpp; $CXX -I. -c a.cpp; python pack.py demo a.o"##;
    let sandbox =
        Sandbox::with_demo(&format!("script = '{script}'\nprecompile = [{{ files = '*.cpp', include = 'b.h' }}]"));
    sandbox.write("source/a.h", "const char *a = __FILE__, *b = name();\n");
    sandbox.write("source/b.h", "inline const char* name() { return __FILE__; }\n");
    for compiler in ["--env=CXX=g++", "--env=CXX=clang++"] {
        let objects = ["first", "second/deeper"].map(|work| {
            sandbox.build(&[compiler, "--work", work, "--no-compiler-cache"]);
            sandbox.packed("a.o")
        });
        assert!(objects[0] == objects[1], "{compiler}");
    }
}

#[test]
fn a_gcc_too_old_for_the_file_prefix_map_still_compiles() {
    needs!("gcc");
    let sandbox = Sandbox::with_demo("script = '$CC -g -c a.c; python pack.py demo a.o'");
    sandbox.write("source/a.c", "int a;\n");
    let refusal = "echo \"gcc: error: unrecognized command line option '-ffile-prefix-map=a=b'\" >&2; exit 1";
    sandbox.write_program(
        "bin/old-gcc",
        &format!("case \"$*\" in *-ffile-prefix-map*) {refusal};; esac; exec gcc \"$@\""),
    );
    sandbox.build(&["--env", &format!("CC={}", sandbox.path("bin/old-gcc"))]);
    assert!(memchr::memmem::find(&sandbox.packed("a.o"), b"/wheelkiln/demo/tree").is_some());
}

/// The shell code `change` must reach the object.
fn rerun_sees(sandbox: &Sandbox, args: &[&str], change: &str) {
    sandbox.build(args);
    let before = sandbox.packed("a.o");
    sandbox.sh(change);
    sandbox.build(args);
    assert!(sandbox.packed("a.o") != before, "{} missed `{change}`", sandbox.read("wheelkiln.toml"));
}

fn with_header(command: &str) -> Sandbox {
    let sandbox = Sandbox::named("kiln");
    sandbox.fixture("pack", "source");
    let checks = "check = { imports = false, gpu-code = false }";
    sandbox.demo_profile(
        "{ path = 'source' }",
        &format!("script = '{command} -c a.c; python pack.py demo a.o'\n{checks}"),
    );
    sandbox.write("source/a.c", "#include <v.h>\nint a = V;\n");
    sandbox.write("source/second/v.h", "#define V 1\n");
    sandbox
}

const SHADOW: &str = "mkdir source/first; echo '#define V 2' > source/first/v.h";

#[test]
fn a_header_counts_however_its_folder_and_the_dependency_file_are_spelt() {
    needs!("gcc");
    let edit = "echo '#define V 2' > source/second/v.h";
    let cases = [
        ("gcc --include-directory=first -Isecond", SHADOW),
        ("gcc -Wp,-Ifirst -idirafter second", SHADOW),
        ("gcc -Wp,-MMD,a.d -isystem second", edit),
        ("echo -MMD -isystem second > options; gcc @options", edit),
    ];
    for (command, change) in cases {
        rerun_sees(&with_header(command), &[], change);
    }
}

#[test]
fn a_header_counts_in_nvccs_lists_of_options() {
    let Some(nvcc) = Gpu::nvcc() else { return };
    for command in ["nvcc -Ifirst,second", "nvcc -Xcompiler=-Ifirst,-fPIC -Xcompiler -Isecond"] {
        rerun_sees(&with_header(command), &[&nvcc.args[0], &nvcc.args[1]], SHADOW);
    }
}

#[test]
fn a_link_to_another_version_of_system_headers_is_seen() {
    needs!("gcc");
    let sandbox = with_header("gcc -isystem $SDK/current");
    sandbox.sh("mkdir -p sdk/1 sdk/2; for n in 1 2; do echo \"#define V $n\" > sdk/$n/v.h; done; ln -s 1 sdk/current");
    rerun_sees(&sandbox, &[&format!("--env=SDK={}", sandbox.path("sdk"))], "ln -sfn 2 sdk/current");
}

#[test]
fn a_link_with_lto_and_debug_information_is_the_same_in_any_folder() {
    needs!("gcc");
    let script = "gcc -flto -g -fPIC -c a.c; gcc -flto -g -shared a.o -o a.bin; python pack.py demo a.bin";
    let sandbox = Sandbox::with_demo(&format!("script = '{script}'"));
    sandbox.write("source/a.c", "int a(void) { return 1; }\n");
    let [first, second] = ["first", "second"].map(|work| {
        sandbox.build(&["--work", work, "--no-compiler-cache"]);
        sandbox.packed("a.bin")
    });
    assert!(first == second);
}
