//! Enforcing GPU targets, with the real compilers.

use crate::support::{Outcome, Sandbox, cuda};

const PLAIN: &str = "__global__ void plain(int *x) { *x += 1; }\n";

/// A kernel whose body is under `condition`.
fn guarded(condition: &str, otherwise: &str) -> String {
    format!("__global__ void guarded(int *x) {{\n#if {condition}\n*x += 2;\n#else\n{otherwise}\n#endif\n}}\n")
}

/// Runs `script`, and packs the objects that it leaves as one library. The source has `plain.cu` and `k.cu`.
struct Project {
    sandbox: Sandbox,
    options: Vec<String>,
}

impl Project {
    fn new(kernel: &str, script: &str, options: Vec<String>) -> Self {
        let sandbox = Sandbox::named("kiln");
        sandbox.fixture("pack", "source");
        let hip = if options.is_empty() { "#include <hip/hip_runtime.h>\n" } else { "" };
        sandbox.write("source/plain.cu", format!("{hip}{PLAIN}"));
        sandbox.write("source/k.cu", format!("{hip}{kernel}"));
        sandbox.write("source/demo.py", "");
        let script = format!(
            "N='nvcc -Xcompiler -fPIC' H='hipcc -fPIC'\n{script}\n\
             [ -e libk.so ] || c++ -shared *.o -o libk.so\npython pack.py demo demo.py libk.so $(ls *.ptx *.cubin 2>/dev/null)"
        );
        sandbox.write("source/build.sh", script);
        sandbox.demo_profile("{ path = 'source' }", "enforce.targets = true\nscript = 'bash -e build.sh'");
        Self { sandbox, options }
    }

    fn for_nvcc(kernel: &str, script: &str) -> Option<Self> {
        Some(Self::new(kernel, script, vec![format!("--toolkit={}", cuda()?)]))
    }

    fn build(&self, args: &[&str]) -> Outcome {
        self.sandbox.sh("rm -rf artifacts");
        Outcome::of(self.sandbox.wheelkiln(&["build"]).args(&self.options).args(args))
    }

    /// How many files of the wheel have machine code for each target, as in `sm_80:2 sm_90:2`.
    fn code(&self) -> String {
        let report = self.sandbox.run(&["verify", "--json", &self.sandbox.wheel()]).json();
        let counts = report["wheels"][0]["machine_code"].as_object().unwrap();
        counts.iter().map(|(target, count)| format!("{target}:{count}")).collect::<Vec<_>>().join(" ")
    }
}

#[test]
fn targets_in_nvccs_files_and_variables_give_way_and_other_options_there_stay() {
    let script = r#"printf '%s\r\n' '-DTEXT=\\\"a\\\" -optf=inner' >outer; echo '--gpu-architecture sm_35' >inner
        export NVCC_PREPEND_FLAGS='-DFIRST=1 -gencode arch=compute_75,code=sm_75' NVCC_APPEND_FLAGS='-DLAST="b c" --generate-code=arch=compute_80,code=sm_80'
        $N --options-file outer -c k.cu"#;
    let kernel = format!("static_assert(FIRST + sizeof(TEXT) + sizeof(LAST) == 7, \"\");\n{PLAIN}");
    let Some(project) = Project::for_nvcc(&kernel, script) else { return };
    project.build(&["--arch=8.6"]).success().says(&["compiling for sm86, where the project asks for sm35, sm75, sm80"]);
    assert_eq!(project.code(), "sm_86:1");
    if crate::support::has("ccache") {
        assert_eq!(
            project
                .build(&["--arch=8.6", "--work=second", "--json"])
                .success()
                .compiled()
                .iter()
                .filter(|job| job.1)
                .count(),
            1
        );
    }
}

#[test]
fn device_links_and_link_time_optimisation_serve_every_target() {
    let script = "$N -arch=sm_80 -dlto -dc plain.cu; $N -dlto -dlink plain.o -o link.o; $N -arch=sm_80 -dlto -shared k.cu -o libown.so";
    let Some(project) = Project::for_nvcc(PLAIN, script) else { return };
    for (arch, expected) in [("--arch=8.0", "sm_80:1"), ("--arch=8.0,9.0", "sm_80:1 sm_90:1")] {
        project.build(&[arch]).success();
        assert_eq!(project.code(), expected);
        assert!(memchr::memmem::find(&project.sandbox.packed("libk.so"), b".text._Z5plainPi").is_some());
    }
}

#[test]
fn a_device_link_that_leaves_an_object_out_is_refused() {
    let Some(cuda) = cuda() else { return };
    let script = format!(
        "{cuda}/bin/nvcc -Xcompiler -fPIC -arch=compute_75 -code=sm_75 -dc k.cu; $N -dlink k.o -o link.o; $N -c plain.cu"
    );
    let project = Project::for_nvcc(&guarded("1", ""), &script).unwrap();
    project.build(&["--arch=8.0"]).fails(1, &["k.o has no code for sm_80", "--force"]);
}

#[test]
fn a_link_by_nvcc_does_not_stand_in_for_kernels() {
    let Some(project) = Project::for_nvcc(PLAIN, "touch a.c; cc -c a.c; $N -shared a.o -o libk.so") else { return };
    project.build(&["--arch=8.0"]).fails(1, &["without its kernels, such as k.cu"]);
}

#[test]
fn outputs_for_one_target_get_one() {
    let script = "$N -arch=compute_75 -ptx k.cu -o old.ptx; $N -arch=sm_86 --ptx k.cu -o new.ptx; $N -optix-ir k.cu\n\
                  $N -arch=sm_75 -cubin k.cu; $N -c k.cu";
    let Some(project) = Project::for_nvcc(PLAIN, script) else { return };
    project.build(&["--arch=8.0,9.0"]).success().says(&["k.cu", "has no code for sm90"]);
    assert!(project.sandbox.packed_text("old.ptx").contains(".target sm_75"));
    assert!(project.sandbox.packed_text("new.ptx").contains(".target sm_80"));
    assert!(project.sandbox.packed("k.cubin").starts_with(b"\x7fELF"));
}

#[test]
fn cmakes_tests_pass_with_a_target_that_nvcc_lacks_and_its_check_of_a_flag_does_not() {
    needs!("cmake", "make");
    let Some(project) = Project::for_nvcc(PLAIN, "cmake -B made; cmake --build made; cp made/libk.so .") else {
        return;
    };
    project.sandbox.write(
        "source/CMakeLists.txt",
        "cmake_minimum_required(VERSION 3.22)\nset(CMAKE_CUDA_ARCHITECTURES 35 80)\nproject(k CUDA)\ninclude(CheckCompilerFlag)\n\
         check_compiler_flag(CUDA -lineinfo REAL)\ncheck_compiler_flag(CUDA -gencode=arch=compute_37,code=sm_37 GONE)\n\
         if(GONE OR NOT REAL)\nmessage(FATAL_ERROR wrong)\nendif()\nadd_library(k SHARED k.cu)\n",
    );
    project.build(&["--arch=8.6"]).success();
    assert!(project.code().starts_with("sm_86:") && !project.code().contains(' '));
}

#[test]
fn a_kernel_that_an_older_gpu_would_lose_is_refused_every_time_but_with_force() {
    let script = "$N -gencode arch=compute_80,code=sm_80 -gencode arch=compute_90,code=sm_90 -c k.cu; $N -arch=sm_80 -c plain.cu";
    let Some(project) = Project::for_nvcc(&guarded("__CUDA_ARCH__ >= 800", ""), script) else { return };
    let refusal = ["lacks kernels for sm_75", "k.cu is written for sm_80, sm_90", "guarded", "--force"];
    for work in ["--work=first", "--work=first", "--work=second"] {
        project.build(&["--arch=7.5", work]).fails(1, &refusal);
    }
    project.build(&["--arch=7.5", "--force"]).success().says(&["empty or out for sm_75"]);
    assert_eq!(project.code(), "sm_75:2");
    let toolkit = &project.options[0];
    project
        .sandbox
        .run(&["reproduce", &project.sandbox.wheel(), toolkit, "--source=demo=source", "--yes", "--out=again"])
        .success();
    project.build(&["--arch=7.5"]).fails(1, &refusal);

    project.sandbox.write("source/k.cu", guarded("__CUDA_ARCH__ >= 800", "atomicAdd(x, 2);"));
    project.build(&["--arch=7.5"]).success();
    assert_eq!(project.code(), "sm_75:2");
}

#[test]
fn kernels_are_seen_to_be_lost_however_the_source_loses_them() {
    let cases = [
        ("sm_86", format!("#if !defined(__CUDA_ARCH__) || __CUDA_ARCH__ >= 860\n{PLAIN}#endif\n")),
        ("sm_86 -G", format!("#include <cassert>\n{}", guarded("__CUDA_ARCH__ >= 860", "assert(false);"))),
        ("sm_90a", guarded("defined(__CUDA_ARCH_FEAT_SM90_ALL)", "__trap();")),
        ("sm_190", guarded("__CUDA_ARCH__ >= 1900", "")),
        ("sm_80", "__global__ void k(int *x) { *x = __reduce_add_sync(~0u, *x); }".to_owned()),
    ];
    let Some(project) = Project::for_nvcc("", "$N -arch=$(cat own) -c k.cu") else { return };
    for (own, kernel) in cases {
        project.sandbox.write("source/own", own);
        project.sandbox.write("source/k.cu", kernel);
        project.build(&["--arch=7.5"]).fails(1, &["lacks kernels for sm_75"]);
    }
}

#[test]
fn a_file_for_newer_gpus_stays_so_beside_files_for_the_users() {
    let script = "$N -arch=sm_89 -c k.cu; $N -arch=sm_80 -c plain.cu";
    let Some(project) = Project::for_nvcc(&guarded("__CUDA_ARCH__ >= 890", ""), script) else { return };
    project.build(&["--arch=8.6,8.9"]).success().says(&["k.cu is written for sm_89"]);
    assert_eq!(project.code(), "sm_86:1 sm_89:2");
}

#[test]
fn a_file_for_one_older_gpu_keeps_the_code_that_runs_on_the_users() {
    let script = "$N -arch=sm_80 -c k.cu; $N -arch=sm_80 -c plain.cu";
    let Some(project) = Project::for_nvcc(&guarded("__CUDA_ARCH__ == 800", ""), script) else { return };
    project.build(&["--arch=8.6"]).success().says(&["keeps sm_80, which runs there"]);
    assert_eq!(project.code(), "sm_80:1 sm_86:1");
}

#[test]
fn clang_compiles_cuda_for_the_wanted_target() {
    needs!("clang++");
    let script =
        "clang++ -fPIC -nocudainc -nocudalib --cuda-gpu-arch=sm_86 --cuda-device-only -S k.cu -o k.ptx; $N -c plain.cu";
    let kernel = |otherwise| {
        format!("#define __global__ __attribute__((global))\n{}", guarded("__CUDA_ARCH__ >= 860", otherwise))
    };
    let Some(project) = Project::for_nvcc(&kernel("*x += 3;"), script) else { return };
    project.build(&["--arch=8.0"]).success();
    assert!(project.sandbox.packed_text("k.ptx").contains(".target sm_80"));
    project.sandbox.write("source/k.cu", kernel(""));
    project.build(&["--arch=8.0"]).fails(1, &["lacks kernels for sm_80"]);
}

#[test]
fn targets_in_hipccs_variables_and_older_spellings_give_way() {
    needs!("hipcc");
    let script = "echo --offload-arch=gfx908 >list; HIPCC_COMPILE_FLAGS_APPEND='-DSEEN --offload-arch=gfx803' $H --amdgpu-target=gfx900 @list -c k.cu\n\
                  cp plain.cu plain.cpp; HCC_AMDGPU_TARGET=gfx900 $H -c plain.cpp";
    let project = Project::new(&guarded("defined(SEEN)", "#error lost"), script, Vec::new());
    project.build(&["--arch=gfx906"]).success();
    assert_eq!(project.code(), "gfx906:2");
}

#[test]
fn a_kernel_that_another_amd_gpu_would_lose_is_refused() {
    needs!("hipcc");
    let kernel = |otherwise| guarded("defined(__gfx90a__)", otherwise);
    let project = Project::new(&kernel("printf(\"no\"); assert(0);"), "$H --offload-arch=gfx90a -c k.cu", Vec::new());
    project.build(&["--arch=gfx906"]).fails(1, &["lacks kernels for gfx906", "--force"]);
    project.sandbox.write("source/k.cu", format!("#include <hip/hip_runtime.h>\n{}", kernel("atomicAdd(x, 2);")));
    project.build(&["--arch=gfx906"]).success();
    assert_eq!(project.code(), "gfx906:1");
}

/// A package with a C module, and a kernel that its build leaves out.
fn package_with_kernel() -> Sandbox {
    let sandbox = Sandbox::named("kiln");
    sandbox.sh("uv venv -q env");
    sandbox.write(
        "p/m.c",
        "#include <Python.h>\nstatic PyModuleDef d = {PyModuleDef_HEAD_INIT, \"m\", 0, -1};\n\
         PyMODINIT_FUNC PyInit_m(void) { return PyModule_Create(&d); }\n",
    );
    sandbox.write(
        "p/setup.py",
        "from setuptools import *\nsetup(name='m', version='1', ext_modules=[Extension('m', ['m.c'])])",
    );
    sandbox.write("p/kernel.cpp", PLAIN);
    sandbox
}

#[test]
fn a_package_with_kernels_asks_for_targets_where_no_gpu_is_in_sight() {
    needs!("uv", "cc");
    let sandbox = package_with_kernel();
    sandbox.write_program("bin/nvidia-smi", "exit 9");
    let path = format!("{}:{}", sandbox.path("bin"), sandbox.sh("echo \"$PATH\""));
    if !std::path::Path::new("/sys/class/kfd").exists() {
        Outcome::of(sandbox.wheelkiln(&["add", "./p", "--into=env"]).env("PATH", path))
            .fails(3, &["has GPU kernels", "--arch cpu"]);
    }
    sandbox.run(&["add", "./p", "--into=env", "--arch=cpu"]).success();
}

#[test]
fn an_editable_build_that_leaves_its_kernels_out_is_refused() {
    needs!("uv", "hipcc");
    let sandbox = package_with_kernel();
    sandbox
        .run(&["add", "-e", "./p", "--into=env", "--arch=gfx906"])
        .fails(1, &["without its kernels, such as kernel.cpp"]);
}

#[test]
fn the_packages_profiles_set_their_switches_and_refuse_what_cannot_build() {
    needs!("uv");
    let sandbox = Sandbox::named("kiln");
    sandbox.sh(
        r#"uv venv -q env; cd env/lib/*/site-packages; mkdir torch torch-2.6.0.dist-info; touch torch/__init__.py
        printf '__version__ = "2.6.0"\ncuda = None\nhip = "5.2.0"\n' >torch/version.py
        printf 'Metadata-Version: 2.1\nName: torch\nVersion: 2.6.0\n' >torch-2.6.0.dist-info/METADATA"#,
    );
    let plan = |line: &str| Outcome::of(sandbox.wheelkiln(&["plan", "--against=env"]).args(line.split(' ')));
    plan("flash-attn --arch=gfx1030").fails(2, &["gfx90a gfx942 gfx950 only"]);
    plan("flash-attn --arch=gfx90a:xnack-").success();
    plan("flash-attn --arch=gfx1030 --set=amd_targets=gfx1030").success();
    plan("gsplat --arch=gfx90a").fails(2, &["--set rocm=true"]);
    plan("gsplat --arch=gfx90a --set=rocm=true").success();
    assert!(plan("vllm --arch=gfx90a --json").success().stdout.contains("VLLM_DISABLE_SCCACHE"));
    assert_eq!(plan("deepspeed --arch=cpu --set=ops=cpu_adam --json").success().planned("OPS").unwrap(), "cpu_adam");
    let checks_code = |ops| {
        plan(&format!("deepspeed --arch=gfx90a --set=ops={ops} --json")).success().stdout.contains("check-gpu-code")
    };
    assert_eq!([checks_code("cpu_adam,async_io"), checks_code("cpu_adam,fused_adam")], [false, true]);
}
