use crate::support::{Outcome, Sandbox};

/// A toolkit whose nvcc only writes down how it was called.
fn mock_cuda(sandbox: &Sandbox, version: u32, newest_gcc: u32) {
    sandbox.write_program("cuda/bin/nvcc", &format!("echo \"$@\" >> '{}'", sandbox.path("calls")));
    sandbox.write("cuda/include/cuda_runtime_api.h", format!("#define CUDART_VERSION {version}\n"));
    sandbox.write(
        "cuda/include/crt/host_config.h",
        format!("#error -- gcc versions later than {newest_gcc} are not supported!\n"),
    );
    sandbox.write("cuda/lib64/libcudart.so", "");
}

fn with_bin(sandbox: &Sandbox, args: &[&str]) -> Outcome {
    Outcome::of(sandbox.wheelkiln(args).env("PATH", format!("{}:{}", sandbox.path("bin"), sandbox.sh("echo $PATH"))))
}

#[test]
fn reports_every_problem_at_once_and_build_starts_nothing() {
    needs!("c++", "hipcc");
    let sandbox = Sandbox::with_demo(
        "host = { libraries = ['rccl', 'absent/a.h'], python = '<3', disk = '900T', memory = '900T' }",
    );
    for command in ["doctor", "build"] {
        sandbox.run(&[command, "--arch", "gfx900,gfx1999"]).fails(
            3,
            &[
                "6 problems",
                "cannot compile a kernel for gfx1999\n",
                "Debian, Ubuntu: librccl-dev; RHEL family: rccl-devel; Arch: rccl",
                "needs absent/a.h",
                "needs Python <3",
                "of disk",
                "of memory",
            ],
        );
    }
    assert!(!sandbox.path(".wheelkiln").exists());
    let report = sandbox.run(&["doctor", "--json"]).json();
    assert_eq!((&report["ready"], report["problems"].as_array().unwrap().len()), (&false.into(), 4));
    sandbox.build(&["--force"]).says(&["going ahead, although"]);
}

#[test]
fn what_is_missing_altogether_is_reported_together() {
    let sandbox = Sandbox::named("kiln");
    let mut doctor = sandbox.wheelkiln(&["doctor", "pytorch-rocm", "--arch", "gfx900", "--toolkit", "."]);
    Outcome::of(doctor.env("PATH", "/absent"))
        .fails(3, &["no python3", "no ROCm at", "no git", "no C++ compiler", "RHEL family: gcc-c++"]);
}

#[test]
fn missing_python_headers_are_found_by_a_real_compile() {
    needs!("g++");
    let sandbox = Sandbox::new();
    sandbox.run(&["doctor"]).success().says(&["this host can build hello"]);
    sandbox.write_program(
        "bin/blind++",
        "for word; do shift; [ -e \"$word/Python.h\" ] && word=/absent; set -- \"$@\" \"$word\"; done; exec g++ \"$@\"",
    );
    with_bin(&sandbox, &["doctor", "--env", "CXX=blind++"]).fails(3, &["Python.h", "Debian, Ubuntu: python3-dev"]);
    sandbox.run(&["doctor", "--env", "CC=false"]).fails(3, &["cannot build a C program"]);
    sandbox.run(&["doctor", "--env", "LDFLAGS=-labsent"]).fails(3, &["-labsent"]);
}

#[test]
fn results_are_kept_until_the_toolchain_or_a_header_goes() {
    needs!("g++");
    let sandbox = Sandbox::with_demo("host.libraries = ['mine.h']");

    let counting = format!("echo >> '{}'; exec g++ \"$@\"", sandbox.path("calls"));
    sandbox.write_program("bin/my++", &counting);
    let folder = sandbox.path("include");
    sandbox.write("include/mine.h", "");
    let doctor = || with_bin(&sandbox, &["doctor", "--env", "CXX=my++", "--env", &format!("CPATH={folder}")]);
    let calls = || {
        doctor().success();
        sandbox.read("calls").len()
    };
    assert_eq!([calls(), calls()], [2, 2]);
    sandbox.write_program("bin/my++", &format!("{counting} # upgraded"));
    assert_eq!(calls(), 4);
    sandbox.sh("rm include/mine.h");
    doctor().fails(3, &["needs mine.h"]);
}

#[test]
fn a_gcc_that_fits_nvcc_is_chosen_and_said() {
    needs!("g++");
    let sandbox = Sandbox::with_demo("script = 'echo $CC $CXX > seen; python pack.py demo seen'");
    mock_cuda(&sandbox, 11_080, 6);
    for name in ["gcc-5", "g++-5", "gcc-6", "g++-6", "gcc-7", "g++-7"] {
        sandbox.write_program(&format!("bin/{name}"), "exec g++ \"$@\"");
    }
    with_bin(&sandbox, &["build", "--arch", "8.0", "--toolkit", "cuda"]).success().says(&["so gcc-6 is used"]);
    assert_eq!(sandbox.packed_text("seen"), "gcc-6 g++-6");
    assert!(sandbox.read("calls").contains("bin/g++-6 -gencode=arch=compute_80,code=sm_80"));
}

#[test]
fn the_toolkit_must_fit_the_torch_that_is_built_against() {
    let sandbox = Sandbox::with_demo(
        "script = 'python pack.py demo demo.py'\nneeds = ['torch']\n[component.torch]\nsource.path = 'given/torch-1.0-py3-none-any.whl'",
    );
    sandbox.write("source/torch/version.py", "cuda: Optional[str] = '12.4'\n");
    sandbox.sh("cd source; python3 pack.py torch torch/version.py; mv dist ../given");
    let run = |command, version| {
        mock_cuda(&sandbox, version, 99);
        sandbox.run(&[command, "--arch", "8.0", "--toolkit", "cuda"])
    };
    for command in ["build", "doctor"] {
        run(command, 11_080).fails(3, &["the toolkit is CUDA 11.8", "has CUDA 12.4"]);
    }
    run("build", 12_060).success().says(&["most extensions accept that"]);
}

#[test]
fn the_sources_own_range_of_pythons_is_kept() {
    needs!("c++");
    let sandbox = Sandbox::new();
    sandbox.write("p/pyproject.toml", "[project]\nrequires-python = '>=4'");
    sandbox.sh("tar -czf p.tar.gz p");
    let outcome = sandbox.run(&["build", "--json", "p.tar.gz"]);
    outcome.fails(3, &["p needs Python >=4"]);
    assert_eq!(outcome.ran(), ["source"]);
}

#[test]
fn a_low_soft_limit_and_a_bad_temporary_folder_are_mended() {
    let sandbox = Sandbox::with_demo("script = '[ $(ulimit -n) -gt 200 ]; python pack.py demo demo.py'");
    let program = env!("CARGO_BIN_EXE_wheelkiln");
    let said = sandbox.sh(&format!("ulimit -Sn 200; TMPDIR=/absent '{program}' build 2>&1"));
    assert!(said.contains("raised the limit on open files from 200") && said.contains("TMPDIR is /absent"), "{said}");
}

#[test]
fn a_kernel_is_run_only_where_a_gpu_of_the_targets_is_present() {
    let sandbox = Sandbox::with_demo("check.kernel = 'import demo; assert demo.value == 2'");
    mock_cuda(&sandbox, 12_040, 99);
    sandbox.write_program("bin/nvidia-smi", "echo 9.0");
    let build = |arch| with_bin(&sandbox, &["build", "--arch", arch, "--toolkit", "cuda"]);
    build("9.0").fails(1, &["AssertionError", "failed to run a kernel"]);
    assert!(sandbox.wheels().is_empty());
    build("8.0").success().says(&["no kernel of demo was run"]);
}
