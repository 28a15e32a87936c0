use std::collections::BTreeSet;

use camino::Utf8Path;
use serde_json::Value;

use crate::support::{Outcome, Sandbox};

const FAILURES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/failures");

fn causes(sandbox: &Sandbox, log: impl AsRef<[u8]>) -> Vec<Value> {
    sandbox.write("log", log);
    sandbox.run(&["diagnose", "--json", "log"]).success().json()["causes"].as_array().unwrap().clone()
}

fn sample(name: &str) -> String {
    std::fs::read_to_string(Utf8Path::new(FAILURES).join(name)).unwrap()
}

#[test]
fn is_right_on_every_sample() {
    let sandbox = Sandbox::new();
    let names = sandbox.sh(&format!("cd '{FAILURES}'; ls *.expect"));
    for name in names.lines() {
        let (expected, log) = (sample(name), sample(&name.replace(".expect", ".log")));
        let field = |key: &str| expected.lines().find_map(|line| line.strip_prefix(key)).unwrap();
        let cause = &causes(&sandbox, &log)[0];
        assert_eq!(cause["kind"], field("kind="), "{name}: {cause}");
        let line = log.lines().nth(usize::try_from(cause["line_number"].as_u64().unwrap()).unwrap() - 1).unwrap();
        assert!(line.contains(field("line=")) && cause["line"] == line, "{name}: {cause}");
        let advice = regex::bytes::Regex::new(&format!("(?i-u){}", field("advice="))).unwrap();
        assert!(advice.is_match(cause["advice"].as_str().unwrap().as_bytes()), "{name}: {cause}");
    }
}

#[test]
fn knows_other_wordings_of_every_kind_in_the_manual() {
    let (sandbox, wordings) = (Sandbox::new(), sample("wordings.txt"));
    let mut tested = BTreeSet::new();
    for (kind, log) in wordings.lines().map(|line| line.split_once('\t').unwrap()) {
        let found = causes(&sandbox, log.replace("\\n", "\n"));
        assert_eq!(found.first().map_or("healthy", |cause| cause["kind"].as_str().unwrap()), kind, "{log}");
        tested.extend(Some(kind).filter(|kind| *kind != "healthy"));
    }
    let in_rules = include_str!("../../src/diagnose/rules.toml")
        .lines()
        .filter_map(|line| line.strip_prefix("kind = \"")?.strip_suffix('"'));
    assert_eq!(in_rules.collect::<BTreeSet<_>>(), tested);
    let manual = include_str!("../../docs/failures.md");
    assert_eq!(tested.iter().find(|kind| !manual.contains(&format!("`{kind}`"))), None);
}

#[test]
fn advice_agrees_with_the_facts_in_the_log() {
    let sandbox = Sandbox::new();
    let cases = [
        ("+ export FORCE_CUDA=1", "RuntimeError: Not compiled with CUDA support", "FORCE_CUDA"),
        ("CUDA_HOME=/opt/cuda", "k.cu:1:10: fatal error: cusparse.h: No such file or directory", "Set CUDA_HOME"),
        ("pip install --no-build-isolation .", "ModuleNotFoundError: No module named 'einops'", "--no-build-isolation"),
        ("/usr/local/cuda-12.1/bin/nvcc -c k.cu", "k.cu(3): error: namespace \"cub\" has no member \"Sum\"", "CUDA 13"),
        ("wheelkiln: with Python 3.11.2", "ModuleNotFoundError: No module named 'pkg_resources'", "Python 3.12"),
        ("Using envvar MAX_JOBS (1) as the number of workers...", "Killed", "Fewer jobs"),
    ];
    for (fact, error, words) in cases {
        let says = |log: &str| causes(&sandbox, log)[0]["advice"].as_str().unwrap().contains(words);
        assert!(says(error) && !says(&format!("{fact}\n{error}")), "{fact}");
    }
}

#[test]
fn reads_through_prefixes_colours_wrapping_and_stray_bytes() {
    let (sandbox, log) = (Sandbox::new(), sample("cmake4-1.log"));
    sandbox.write("plain", &log);
    let prefixed = |text: &str, prefix: &str| {
        text.lines().flat_map(|line| [prefix, line, "\r\n"]).collect::<String>().into_bytes()
    };
    let forms = [
        prefixed(&log, "#33 891.8 "),
        prefixed(&log, "2026-01-02T03:04:05.6789012Z "),
        log.replace("has been", "\x1b[01;31m\x1b[Khas\x1b[m been").into_bytes(),
        [b"\xff\xc3 \0\n", log.as_bytes()].concat(),
        sandbox.sh("fold -w 44 plain").into_bytes(),
        prefixed(&sandbox.sh("fold -s -w 48 plain"), "#7 1.25 "),
    ];
    for form in forms {
        let cause = &causes(&sandbox, &form)[0];
        assert_eq!(cause["kind"], "cmake4-policy", "{}", String::from_utf8_lossy(&form));
        assert!(cause["line"].as_str().unwrap().contains("Compatibility with"), "{cause}");
    }
}

#[test]
fn finds_a_cause_far_from_either_end_on_standard_input() {
    let sandbox = Sandbox::new();
    let noise = "error_report.h:31:13: warning: 'error: Killed' is unused [-Wunused]\n   31 | #error Out of memory\n"
        .repeat(10_000);
    sandbox.write(
        "log",
        format!("{noise}a.c:1:10: fatal error: Python.h: No such file or directory\n{noise}ninja: build stopped\n"),
    );
    let outcome =
        Outcome::of(sandbox.wheelkiln(&["diagnose", "-"]).stdin(std::fs::File::open(sandbox.path("log")).unwrap()))
            .success();
    outcome.says(&["cause: python-headers, at line 20001", "python3-dev"]);
    assert_eq!(outcome.stdout.matches("help:").count(), 1);
}

#[test]
fn a_healthy_log_has_no_cause() {
    let sandbox = Sandbox::new();
    let healthy = "fatal: not a git repository (or any of the parent directories): .git\nNo CUDA runtime is found, using CUDA_HOME='/c'\n\
        -- ROCM_PATH environment variable is not set and /opt/rocm does not exist.\n-- Could NOT find NCCL (missing: NCCL_LIBRARY)\n\
        -- Could NOT find MPI (missing: MPI_C_FOUND)\n-- Performing Test HAS_AVX - Failed\nWARNING: Retrying after Connection refused\n\
        HEAD is now at 1a2b3c4 Fix out of memory\nld: cannot find -laio\ncollect2: error: ld returned 1 exit status\n\
        check.c:1:1: error: a probe that failed\nc++ -Werror=format -c error.cpp\nSuccessfully built demo\n";
    assert_eq!(causes(&sandbox, healthy), [Value::Null; 0]);
    let optional = "  CMake Warning at a.cmake:1 (find_package):\n\n    By not providing \"Findrccl.cmake\" in CMAKE_MODULE_PATH\n  -- Done\n";
    assert_eq!(causes(&sandbox, optional), [Value::Null; 0]);
    assert_eq!(causes(&sandbox, format!("{optional}{}", optional.replace("Warning", "Error")))[0]["line_number"], 7);
    assert_eq!(causes(&sandbox, ""), [Value::Null; 0]);

    sandbox.run(&["diagnose", "."]).fails(2, &["cannot read the log"]);
}

#[test]
fn explains_what_real_tools_say() {
    needs!("g++", "clang++", "hipcc", "cmake", "make");
    let sandbox = Sandbox::new();
    let cmake = |body: &str| {
        format!(
            "rm -rf b; printf 'cmake_minimum_required(VERSION 3.18)\\nproject(p NONE)\\n{body}' > CMakeLists.txt; cmake -B b"
        )
    };
    let compile = |source: &str, command: &str| format!("printf '{source}\\n' > a.cpp; {command} a.cpp");
    let cases = [
        ("oom", compile("int a;", "g++ -wrapper 'sh,-c,kill -9 $$' -c")),
        ("oom", "ulimit -v 900000; python3 -c 'bytearray(2**33)'".to_owned()),
        ("disk-full", compile("int a;", "g++ -S -o /dev/full")),
        ("too-many-open-files", "ulimit -n 20; python3 -c '[open(\"/dev/null\") for _ in range(30)]'".to_owned()),
        ("python-headers", compile("#include <Python.h>", "clang++ -c")),
        ("missing-include", compile("uint8_t a;", "g++ -c")),
        ("missing-include", compile("uint8_t a;", "clang++ -c")),
        ("werror-new-gcc", compile("int f() { int a; return a; }", "g++ -Wall -Werror -fdiagnostics-color=always -c")),
        ("cxx-standard", compile("#include <optional>\\nstd::optional<int> a;", "g++ -std=c++14 -c")),
        ("gcc-too-old", compile("", "g++ -std=c++47 -c")),
        ("clang-libstdcxx-headers", compile("#include <cmath>", "clang++ -nostdinc++ -c")),
        ("system-library-missing", compile("int main() {}", "g++ -labsent")),
        ("relocation-overflow", compile("char a[1L<<31], b[1L<<31]; int main() { return a[0] + b[0]; }", "g++")),
        ("illegal-instruction", compile("int main() { __builtin_trap(); }", "g++") + "; ./a.out; true"),
        (
            "cxx11-abi",
            compile("namespace c10 { extern int a; } int f() { return c10::a; }", "g++ -shared -fPIC -o m.so")
                + "; python3 -c 'import m'",
        ),
        ("unsupported-gfx-arch", compile("", "hipcc --offload-arch=gfx1999 -c")),
        (
            "rocm-device-libs-missing",
            compile("", "DEVICE_LIB_PATH=/absent HIP_DEVICE_LIB_PATH=/absent hipcc --offload-arch=gfx900 -c"),
        ),
        ("rocm-component-missing", cmake("find_package(rocabsent REQUIRED)")),
        ("hipify-not-run", cmake("add_subdirectory(c10/hip)")),
        ("submodule", format!("mkdir -p third_party/fmt; {}", cmake("add_subdirectory(third_party/fmt)"))),
        ("stale-build-directory", "mkdir empty; make -C empty install".to_owned()),
        ("setuptools-removal", "python3 -S -c 'import pkg_resources'".to_owned()),
        ("unknown", compile("int a = ;", "g++ -c")),
    ];
    for (kind, commands) in cases {
        let log =
            Outcome::of(sandbox.command("bash").env("LC_ALL", "C").args(["-c", &format!("exec 2>&1; {commands}")]))
                .stdout;
        assert_eq!(causes(&sandbox, &log).first().map(|cause| &cause["kind"]), Some(&kind.into()), "{commands}\n{log}");
    }
}

#[test]
fn a_failed_build_is_explained_on_one_screen() {
    needs!("cc");
    let sandbox = Sandbox::with_demo("script = 'seq 3000; cc -c a.c || { seq 3000; exit 1; }'");
    sandbox.write("source/a.c", "#include <absent/nccl.h>\n");
    let outcome = sandbox.run(&["build", "-q", "--env", "A=b c"]);
    outcome.fails(
        1,
        &[
            "demo build failed",
            "3004 | a.c:1:10: fatal error",
            "NCCL_ROOT",
            "logs/demo/build.log",
            "wheelkiln build -q --env 'A=b c'",
        ],
    );
    assert!(outcome.stderr.lines().count() <= 40);
}

#[test]
fn a_build_stops_as_soon_as_configuring_turns_the_gpu_off() {
    needs!("hipcc");
    let configure = "echo '-- Could NOT find HIP (missing: HIP_ROOT_DIR)'; echo '--   USE_ROCM              : OFF'";
    let sandbox = Sandbox::with_demo(&format!("script = \"{configure}; sleep $PAUSE; python pack.py demo demo.py\""));
    sandbox
        .run(&["build", "--arch", "gfx900", "--env", "PAUSE=600"])
        .fails(1, &["turned USE_ROCM off", "Could NOT find HIP"]);
    sandbox.build(&["--arch", "gfx900", "--env", "PAUSE=0", "--env", "USE_ROCM=0"]);
}

#[test]
fn reads_logs_as_ci_systems_store_them() {
    needs!("gzip", "xz", "bzip2", "iconv");
    let sandbox = Sandbox::new();
    sandbox.write("log", sample("cmake4-1.log"));
    sandbox.write("setup.txt", "all is well\n");
    sandbox.sh("gzip -k log; xz -k log; bzip2 -k log; iconv -t UTF-16 log > log.utf16; python3 -m zipfile -c logs.zip setup.txt log");
    for file in ["log.gz", "log.xz", "log.bz2", "log.utf16", "logs.zip"] {
        assert_eq!(
            sandbox.run(&["diagnose", "--json", file]).success().json()["causes"][0]["kind"],
            "cmake4-policy",
            "{file}"
        );
    }
}

#[test]
fn an_unknown_failure_gets_no_advice_but_the_programs_own() {
    let sandbox = Sandbox::new();
    let cause = &causes(&sandbox, "RuntimeError: the frobnicator is off. Please set FROB=1\n")[0];
    assert_eq!(cause["advice"], "No rule knows this failure. The program itself says: Please set FROB=1");
}
