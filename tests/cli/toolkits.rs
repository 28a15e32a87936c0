//! Layouts of ROCm and CUDA. Most are mock folders; `rocm` and `scripts/` build with real ones.

use crate::support::{Outcome, Sandbox, cuda};

fn rocm_at(sandbox: &Sandbox, root: &str, more: &str) {
    sandbox.write_program(&format!("{root}/bin/hipcc"), "");
    sandbox.write(
        &format!("{root}/include/hip/hip_version.h"),
        "#define HIP_VERSION_MAJOR 6\n#define HIP_VERSION_MINOR 4\n",
    );
    sandbox.sh(&format!("cd {root}; for file in {more}; do install -D /dev/null $file; done"));
}

const AMD: &str =
    "lib/llvm/bin/clang++ lib/cmake/hip/FindHIP.cmake amdgcn/bitcode/ocml.bc include/rocm-core/rocm_version.h";

fn with_programs(sandbox: &Sandbox, folder: &str, args: &[&str]) -> Outcome {
    Outcome::of(sandbox.wheelkiln(args).env("PATH", format!("{}:{}", sandbox.path(folder), sandbox.sh("echo $PATH"))))
        .success()
}

#[test]
fn amds_layout_is_taken_as_it_is_from_the_habitual_variables() {
    let sandbox = Sandbox::named("kiln");
    rocm_at(&sandbox, "rocm", AMD);
    let mut plan = sandbox.wheelkiln(&["plan", "--json", "pytorch-rocm"]);
    let plan =
        Outcome::of(plan.env("ROCM_PATH", sandbox.path("rocm")).env("PYTORCH_ROCM_ARCH", "gfx942;gfx90a")).success();
    plan.says(&["as --toolkit", "as --arch"]);
    let expected = [
        ("ROCM_PATH", sandbox.path("rocm").as_str().to_owned()),
        ("PYTORCH_ROCM_ARCH", "gfx90a;gfx942".into()),
        ("HCC_AMDGPU_TARGET", "gfx90a,gfx942".into()),
        ("USE_ROCM", "1".into()),
        ("USE_CUDA", "0".into()),
        ("USE_FLASH_ATTENTION", "OFF".into()),
    ];
    for (name, value) in expected {
        assert_eq!(plan.planned(name), Some(value));
    }
    assert_eq!(
        ["CMAKE_MODULE_PATH", "HIP_DEVICE_LIB_PATH", "ROCM_INCLUDE_DIRS"].map(|name| plan.planned(name)),
        [None, None, None]
    );
}

#[test]
fn pips_rocm_is_found_through_its_own_program() {
    let sandbox = Sandbox::new();
    rocm_at(&sandbox, "site/_rocm_sdk_devel", AMD);
    let root = sandbox.path("site/_rocm_sdk_devel");
    sandbox.write_program("bin/rocm-sdk", &format!("[ \"$*\" = 'path --root' ] && echo '{root}'"));
    assert_eq!(
        with_programs(&sandbox, "bin", &["plan", "--json", "--arch", "gfx1201"]).planned("ROCM_PATH").unwrap(),
        root
    );
}

#[test]
fn pips_rocm_is_never_unpacked_in_the_users_environment() {
    let sandbox = Sandbox::with_demo("script = 'python pack.py demo'");
    let archive = "env/lib/python3.12/site-packages/rocm_sdk_devel/_devel.tar";
    sandbox.write(archive, "");
    sandbox.write_program("env/bin/rocm-sdk", &format!("rm '{}'", sandbox.path(archive)));
    with_programs(&sandbox, "env/bin", &["plan", "--arch=gfx1201"]).says(&["has not been unpacked"]);
    let path = format!("{}:{}", sandbox.path("env/bin"), sandbox.sh("echo $PATH"));
    Outcome::of(sandbox.wheelkiln(&["build", "--arch=gfx1201"]).env("PATH", path)).fails(3, &["rocm-sdk init"]);
    assert!(sandbox.path(archive).exists());
}

#[test]
fn a_distributions_rocm_is_completed_in_the_work_folder() {
    let sandbox = Sandbox::with_demo(
        "script = '''cp \"$ROCM_INCLUDE_DIRS/rocm-core/rocm_version.h\" \"$CMAKE_MODULE_PATH/FindHIP.cmake\" \"$HIP_DEVICE_LIB_PATH/ocml.bc\" .\n\
         python pack.py demo rocm_version.h'''",
    );
    rocm_at(
        &sandbox,
        "usr",
        "lib/llvm-21/bin/clang++ lib/llvm-21/lib/clang/21/amdgcn/bitcode/ocml.bc lib/x86_64-linux-gnu/cmake/hip/FindHIP.cmake",
    );
    sandbox.write_program("usr/bin/hipconfig", &format!("echo '{}'", sandbox.path("usr/lib/llvm-21/bin")));
    with_programs(&sandbox, "usr/bin", &["build", "--arch", "gfx803"]);
    assert!(sandbox.packed_text("rocm_version.h").contains("#define ROCM_VERSION_MINOR 4"));
}

#[test]
fn cuda_gets_one_layout_whether_it_is_nvidias_or_condas() {
    let sandbox = Sandbox::with_demo(
        "script = '''ls \"$CUDA_HOME\"/{include/cuda_runtime_api.h,lib64/libcudart.so}\n\
         (\"$CUDA_HOME/bin/nvcc\" --version; echo $TORCH_CUDA_ARCH_LIST $CUDAARCHS) > seen; python pack.py demo seen'''",
    );
    for (root, include, libraries) in
        [("nvidia", "include", "lib64"), ("conda", "targets/x86_64-linux/include", "targets/x86_64-linux/lib")]
    {
        sandbox.write_program(&format!("{root}/bin/nvcc"), &format!("echo {root}"));
        sandbox.write(&format!("{root}/{include}/cuda_runtime_api.h"), "#define CUDART_VERSION  12040\n");
        sandbox.write(&format!("{root}/{libraries}/libcudart.so"), "");
        sandbox.write_program(&format!("{root}/bin/nvidia-smi"), "echo 9.0; echo 8.6; echo 9.0");
        with_programs(&sandbox, &format!("{root}/bin"), &["build", "--arch", "sm_80,8.6+ptx"]);
        assert_eq!(sandbox.packed_text("seen"), format!("{root}\n8.0;8.6+PTX 80-real;86"));
    }
    sandbox.sh("printf '[target]\\ngpu = \"cuda\"' >> wheelkiln.toml");
    with_programs(&sandbox, "conda/bin", &["build"]);
    assert_eq!(sandbox.packed_text("seen"), "conda\n8.6;9.0 86-real;90-real");

    sandbox.write_program("conda/bin/nvidia-smi", "exit 9");
    let mut build = sandbox.wheelkiln(&["build"]);
    Outcome::of(build.env("PATH", sandbox.path("conda/bin"))).fails(3, &["no GPU for CUDA", "--arch 8.0"]);
}

#[test]
fn rocm_has_its_own_version_and_may_be_in_a_folder_for_that_version() {
    let sandbox = Sandbox::named("kiln");
    for (major, minor) in [(7, 9), (10, 1), (7, 14)] {
        let root = format!("rocm/core-{major}.{minor}");
        rocm_at(&sandbox, &root, AMD);
        let header = format!("#define ROCM_VERSION_MAJOR {major}\n#define ROCM_VERSION_MINOR {minor}\n");
        sandbox.write(&format!("{root}/include/rocm-core/rocm_version.h"), header);
    }
    let mut plan = sandbox.wheelkiln(&["plan", "--json", "pytorch-rocm", "--toolkit", "rocm"]);
    let plan =
        Outcome::of(plan.env("HSA_OVERRIDE_GFX_VERSION", "10.3.0").env("NCCL_ROOT", "/a").env("NCCL_DEBUG", "1"))
            .success();

    plan.says(&["2.14.0+rocm10.1.gfx1030", "makes the GPU run as gfx1030", "build: NCCL_ROOT;"]);
}

#[test]
fn an_old_nvcc_gets_no_option_that_it_does_not_know() {
    let sandbox = Sandbox::with_demo(
        "check.gpu-code = false\nscript = 'touch a.cu; nvcc -c a.cu -o a.o; python pack.py demo seen'",
    );
    sandbox.write_program("cuda/bin/nvcc", "case $* in *a.cu*) echo \"$@\" > seen; touch a.o; esac");
    sandbox.write("cuda/lib64/libcudart.so", "");
    for (version, knows) in [(11040, false), (11060, true)] {
        sandbox.write("cuda/include/cuda_runtime_api.h", format!("#define CUDART_VERSION {version}\n"));
        sandbox.build(&["--toolkit", "cuda", "--arch", "7.5", "--no-compiler-cache"]);
        assert_eq!(sandbox.packed_text("seen").contains("orig_src_path_name"), knows);
    }
}

#[test]
fn cuda_12_compiles_with_a_glibc_that_declares_its_functions_differently() {
    let Some(cuda) = cuda() else { return };
    let sandbox = Sandbox::with_demo("script = 'nvcc -arch=sm_80 -c kernel.cu; python pack.py demo kernel.o'");
    sandbox.write("source/kernel.cu", "__global__ void kernel(float* x) { *x = cospif(*x) + rsqrt(1.0 + *x); }\n");
    sandbox.write(
        "new/bits/mathcalls.h",
        "#include_next <bits/mathcalls.h>\n__MATHCALL (cospi,, (_Mdouble_));\n__MATHCALL (rsqrt,, (_Mdouble_));\n",
    );
    let build = |glibc: &str| {
        sandbox.write_program("bin/getconf", &format!("echo glibc {glibc}"));
        let mut command = sandbox.wheelkiln(&["build", "--arch", "8.0", "--toolkit", &cuda]);
        let programs = format!("{}:{}", sandbox.path("bin"), sandbox.sh("echo $PATH"));
        Outcome::of(command.env("PATH", programs).env("CPLUS_INCLUDE_PATH", sandbox.path("new")))
    };
    build("2.40").fails(3, &["nvcc cannot compile a kernel", "exception specification"]);
    build("2.42").success();
}

#[test]
fn nvcc_without_ccbin_gets_a_gcc_that_it_takes() {
    needs!("gcc-12", "g++-12");
    let Some(cuda) = cuda() else { return };
    let sandbox =
        Sandbox::with_demo("check.gpu-code = false\nscript = 'touch k.cu; nvcc -c k.cu; python pack.py demo demo.py'");
    for name in ["gcc", "g++"] {
        sandbox.write_program(&format!("new/{name}"), "[ \"$1\" = -dumpversion ] && echo 99");
    }
    with_programs(&sandbox, "new", &["build", "--arch=8.0", "--toolkit", &cuda]).says(&["gcc-12 is used"]);
}
