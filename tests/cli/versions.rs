//! The table of what each torch builds with, against mock toolkits.

use crate::support::{Outcome, Sandbox};

/// Makes a toolkit such as `rocm6.4` or `cuda12.4`, in a folder of that name.
fn mock(sandbox: &Sandbox, name: &str) {
    let (major, minor) = name[4..].split_once('.').unwrap();
    if name.starts_with("rocm") {
        sandbox.write_program(&format!("{name}/bin/hipcc"), "");
        let header = format!("#define HIP_VERSION_MAJOR {major}\n#define HIP_VERSION_MINOR {minor}\n");
        sandbox.write(&format!("{name}/include/hip/hip_version.h"), header);
    } else {
        sandbox.write_program(&format!("{name}/bin/nvcc"), "");
        let number = major.parse::<u32>().unwrap() * 1000 + minor.parse::<u32>().unwrap() * 10;
        sandbox.write(&format!("{name}/include/cuda_runtime_api.h"), format!("#define CUDART_VERSION {number}\n"));
        sandbox.write(&format!("{name}/lib64/libcudart.so"), "");
    }
}

/// `case` is a toolkit, then more options. No Python or compiler is found, so that the host's do not count.
fn plan(sandbox: &Sandbox, profile: Option<&str>, case: &str) -> Outcome {
    let words: Vec<_> = case.split(' ').collect();
    mock(sandbox, words[0]);
    let own = format!("pytorch-{}", &case[..4]);
    let mut command = sandbox.wheelkiln(&["plan", "--json", profile.unwrap_or(&own), "--toolkit"]);
    command.args(&words);
    if !case.contains("--arch") {
        command.args(["--arch", if case.starts_with("rocm") { "gfx90a" } else { "8.0" }]);
    }
    Outcome::of(command.env("PATH", "/absent"))
}

fn doubts(outcome: &Outcome) -> bool {
    outcome.stderr.contains("if the build fails")
}

#[test]
fn each_row_accepts_one_pair_and_refuses_another() {
    let sandbox = Sandbox::named("kiln");
    let rows = [
        ("2.2.2", ["rocm5.7", "cuda12.3"], ["rocm7.0", "cuda12.1 --arch 9.0a"]),
        ("2.3.1", ["rocm6.4", "cuda11.8"], ["rocm7.0", "cuda12.9"]),
        ("2.4.1", ["rocm6.0", "cuda12.8 --arch 9.0a"], ["rocm7.1", "cuda12.9"]),
        ("2.5.1", ["rocm6.1", "cuda12.4"], ["cuda13.0", "cuda12.8 --arch 10.0"]),
        ("2.6.0", ["rocm6.4", "cuda12.8 --arch 10.0"], ["rocm7.2", "cuda12.8 --arch 12.0"]),
        ("2.7.1", ["rocm6.3", "cuda12.8 --arch 12.0a+PTX"], ["rocm6.4 --arch gfx1010", "cuda12.8 --arch 12.1"]),
        ("2.8.0", ["rocm6.4", "cuda12.9 --arch 12.1"], ["rocm7.0", "cuda13.0"]),
        ("2.9.1", ["rocm7.0 --arch gfx1010", "cuda13.0 --arch 11.0"], ["cuda11.8", "cuda12.9 --arch 10.1"]),
        ("2.10.0", ["rocm7.1", "cuda12.0"], ["cuda11.8", "cuda13.0 --arch 12.0f"]),
        ("2.11.0", ["rocm7.2", "cuda12.0"], ["cuda11.8", "cuda13.4 --arch 10.7"]),
        ("2.12.1", ["rocm7.2", "cuda12.1"], ["cuda12.0", "cuda13.4 --arch 10.7"]),
        ("2.13.0", ["rocm6.3", "cuda13.2"], ["cuda12.0", "cuda13.4 --arch 10.7a"]),
        ("2.14.0", ["rocm7.14", "cuda13.4 --arch 10.7"], ["cuda12.5", "cuda13.4 --arch 10.0f"]),
        ("2.16.0", ["rocm10.1", "cuda12.6"], ["cuda12.4", "cuda13.4 --arch 10.7f"]),
        ("2.17.0", ["rocm10.1", "cuda13.4 --arch 13.0"], ["cuda12.4", "cuda11.8"]),
    ];
    let table = include_str!("../../profiles/data/versions.toml");
    assert_eq!(rows.len(), table.matches("\ncuda = ").count());
    for (torch, accepted, refused) in rows {
        for case in accepted {
            let outcome = plan(&sandbox, None, &format!("{case} --set torch={torch}")).success();
            assert!(!doubts(&outcome), "{torch} {case}: {}", outcome.stderr);
        }
        for case in refused {
            let outcome = plan(&sandbox, None, &format!("{case} --set torch={torch}"));
            outcome.fails(2, &[&format!("torch {torch} ")]);
            // Whatever release a refusal offers for this toolkit must be accepted.
            if let Some((offer, _)) =
                outcome.stderr.split_once("use --set ").and_then(|(_, rest)| rest.split_once(", or"))
                && !offer.contains(' ')
            {
                plan(&sandbox, None, &format!("{case} --set {offer}")).success();
            }
        }
    }
}

#[test]
fn the_default_follows_the_toolkit_and_says_so() {
    let sandbox = Sandbox::named("kiln");
    let defaults = [
        ("rocm5.7", "2.2.2"),
        ("rocm6.1", "2.5.1"),
        ("rocm6.4", "2.6.0"),
        ("rocm7.0", "2.10.0"),
        ("rocm7.2", "2.11.0"),
        ("rocm10.1", "2.14.0"),
        ("cuda12.4", "2.6.0"),
        ("cuda12.9", "2.8.0"),
        ("cuda13.0", "2.9.1"),
        ("cuda13.2", "2.12.1"),
    ];
    for (toolkit, torch) in defaults {
        let outcome = plan(&sandbox, None, toolkit).success();
        outcome.says(&[&format!("torch {torch} is the default for"), &toolkit[4..]]);
        assert!(outcome.stdout.contains(&format!("{torch}+{toolkit}")) && !doubts(&outcome));
    }
    plan(&sandbox, None, "cuda12.8 --set vision=0.21.0").success().says(&["torch 2.6.0 suits this build"]);
    plan(&sandbox, None, "rocm7.0 --set vision=0.25.0").success();
    plan(&sandbox, Some("torchvision"), "cuda12.8").success().says(&["torch==2.6.0"]);
    plan(&sandbox, Some("torchvision"), "cuda13.0").success().says(&["torch==2.11.0"]);
}

#[test]
fn a_refusal_names_what_works_and_a_doubt_or_a_fork_only_warns() {
    let sandbox = Sandbox::named("kiln");
    plan(&sandbox, None, "rocm7.2 --set torch=2.6.0").fails(2, &["needs ROCm <7", "--set torch=2.9.1"]);
    plan(&sandbox, Some("torchvision"), "cuda12.4 --arch 12.0").fails(2, &["--set torch=2.7.1 with CUDA 12.8"]);
    plan(&sandbox, None, "rocm7.2 --set torch=2.6.0 --force").success().says(&["going ahead, although"]);
    sandbox.sh("mkdir fork; touch fork/setup.py fork/requirements.txt");
    for case in [
        "rocm7.2 --set torch=2.8.0 --source torch=fork",
        "rocm6.1 --set torch=2.2.2",
        "rocm6.2 --set torch=2.10.0",
        "cuda12.4 --set torch=2.3.1",
        "cuda12.9 --set torch=2.7.1",
    ] {
        assert!(doubts(&plan(&sandbox, None, case).success()), "{case}");
    }
    sandbox.write_program("old++", "echo '#define __GNUC__ 8'; echo '#define __GNUC_MINOR__ 5'");
    plan(&sandbox, None, "rocm6.4 --env CXX=./old++").fails(2, &["needs gcc >=9.3, and this is gcc 8.5", "--env CC="]);
    plan(&sandbox, Some("torchvision"), "rocm6.4").fails(2, &["built for CUDA", "--source torch=WHEEL"]);
}

#[test]
fn a_hosts_cuda_must_suit_pypis_torch() {
    let sandbox = Sandbox::named("kiln");
    mock(&sandbox, "cuda13.0");
    sandbox.write("links/torch-2.6.0-py3-none-any.whl", "");
    let doctor = |torch: &str, links: &str| {
        let mut command =
            sandbox.wheelkiln(&["doctor", "torchvision", "--arch=8.0", "--toolkit=cuda13.0", "--set", torch]);
        command.env("PIP_CONFIG_FILE", "/dev/null").env_remove("PIP_INDEX_URL").env_remove("PIP_EXTRA_INDEX_URL");
        Outcome::of(command.env("PIP_FIND_LINKS", sandbox.path(links))).stderr
    };
    let mismatch = "the toolkit is CUDA 13.0, and PyPI's torch 2.6.0 was built with 12.4";
    assert!(doctor("torch=2.6.0", "cuda13.0").contains(&format!("- {mismatch}\n")));
    assert!(doctor("torch=2.6.0", "links").contains(&format!("{mismatch}; the build needs another torch")));
    assert!(!doctor("torch=2.11.0", "cuda13.0").contains("PyPI's torch"));
}

#[test]
fn no_download_is_offered_for_what_a_named_toolkit_lacks() {
    needs!("uv", "c++");
    let sandbox = Sandbox::with_demo("script = 'true'\nhost.libraries = ['cusolver']");
    mock(&sandbox, "cuda12.4");
    for more in [&[][..], &["--provision", "--tool=gcc=12"]] {
        let doctor = sandbox.run(&[&["doctor", "--arch=8.0", "--toolkit=cuda12.4"], more].concat());
        doctor.fails(3, &["needs cusolver"]);
        assert!(!doctor.stderr.contains("--provision"), "{}", doctor.stderr);
    }
}

#[test]
fn upstreams_traps_are_switched_off() {
    let sandbox = Sandbox::named("kiln");
    let new = plan(&sandbox, None, "rocm7.0 --arch gfx1010").success();
    new.says(&["without attention", "--set attention=true"]);
    for (name, value) in [
        ("USE_ROCM_CK_GEMM", "0"),
        ("USE_FLASH_ATTENTION", "OFF"),
        ("TORCH_NO_COMPILER_WRAPPER", "1"),
        ("ROCM_SOURCE_DIR", sandbox.path("rocm7.0").as_str()),
    ] {
        assert_eq!(new.planned(name).unwrap(), value);
    }
    assert!(new.planned("CXXFLAGS").unwrap().contains("-Wno-error=maybe-uninitialized"));
    let with_attention = plan(&sandbox, None, "rocm7.0 --set attention=true").success();
    assert_eq!(with_attention.planned("USE_MEM_EFF_ATTENTION").unwrap(), "ON");
    assert_eq!(with_attention.planned("USE_ROCM_CK_GEMM"), None);
    plan(&sandbox, None, "rocm6.0 --set torch=2.4.1 --set attention=false").fails(2, &["AOTriton"]);
    plan(&sandbox, None, "rocm6.4 --set torch=2.7.1").success().says(&["third_party/nccl", "cstdint"]);
    plan(&sandbox, Some("flash-attention"), "cuda13.0 --set torch=2.14.0").success().says(&["-std=c++20"]);
}

#[test]
fn the_doctor_asks_for_what_this_torch_needs_of_rocm() {
    let sandbox = Sandbox::named("kiln");
    mock(&sandbox, "rocm7.14");
    let doctor = |more: &[&str]| {
        sandbox.run(&[&["doctor", "pytorch-rocm", "--toolkit=rocm7.14", "--arch=gfx90a"], more].concat())
    };
    let old = doctor(&["--set=torch=2.12.1"]);
    old.fails(3, &["needs amd_comgr", "needs hiprtc", "needs rocm_smi", "--set rccl=false"]);
    let new = doctor(&["--set=rccl=false"]);
    new.fails(3, &["needs hipfile"]);
    assert!(!old.stderr.contains("hipfile") && !new.stderr.contains("rocm_smi") && !new.stderr.contains("needs rccl"));
}
