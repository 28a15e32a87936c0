//! Which fix answers which line of a log, and what it makes of a source.

use camino::Utf8PathBuf;

use super::*;
use crate::model::source::Source;
use crate::source::edit;

/// The fix, and the text of `file` after its edits. A second failure with the same line must find nothing new in that fix.
fn fixed(stage: Stage, log: &str, file: &str, text: &str) -> Option<(Fix, String)> {
    let folder = tempfile::tempdir().unwrap();
    let source = Utf8PathBuf::try_from(folder.path().canonicalize().unwrap()).unwrap();
    files::write(&source.join(file), text, false).unwrap();
    let causes = crate::diagnose::read(log.as_bytes()).unwrap().causes;
    let symptoms: Vec<_> = causes.iter().map(crate::diagnose::Cause::symptom).collect();
    let mut component = Component::new("demo", Source::Path(source.clone()));
    component.wheel.pin.push("torch".into());
    let propose = |component: &Component| {
        propose(&Failure {
            stage,
            symptoms: &symptoms,
            component,
            source: &source,
            may_download: true,
            may_add_dependency: true,
        })
    };

    let (fix, _) = propose(&component)?;
    for own in &fix.edits {
        edit::apply(&source, &crate::model::source::Edit { is_optional: false, ..own.clone() }).unwrap();
    }
    component.fixes.push(fix.clone());
    assert_ne!(propose(&component.with_fixes_applied()).map(|(next, _)| next.name), Some(fix.name.clone()), "{log}");
    Some((fix, std::fs::read_to_string(source.join(file)).unwrap()))
}

#[test]
fn a_failure_gets_the_packages_that_the_table_names() {
    let cases = [
        ("ModuleNotFoundError: No module named 'yaml'", Some("PyYAML")),
        ("/v/bin/python: No module named pip", Some("pip")),
        ("ModuleNotFoundError: No module named 'reqeusts'", None),
        ("ModuleNotFoundError: No module named 'yaml.private'", None),
        ("ModuleNotFoundError: No module named 'pkg_resources'", Some("setuptools<81")),
        ("ImportError: cannot import name 'packaging' from 'pkg_resources'", Some("setuptools<70")),
        ("ModuleNotFoundError: No module named 'distutils.msvccompiler'", Some("setuptools<70")),
        ("configuration error: `project.license` must be valid", Some("setuptools>=77 packaging>=24.2")),
        ("  Compatibility with CMake < 3.5 has been removed from CMake.", Some("cmake<4")),
        ("k.cu:1:10: fatal error: glm/gtc/type_ptr.hpp: No such file or directory", Some("glm")),
        ("k.cu:1:10: fatal error: Eigen/Dense: No such file or directory", Some("eigen")),
        ("k.cu:1:10: fatal error: google/dense_hash_map: No such file or directory", Some("sparsehash")),
        ("k.cu:1:10: fatal error: cusparse.h: No such file or directory", Some("cublas cusolver cusparse")),
        ("k.cu:1:10: fatal error: nvml.h: No such file or directory", Some("nvml")),
        ("k.cu:1:10: fatal error: mine.h: No such file or directory", None),
    ];
    for (log, expected) in cases {
        let packages =
            fixed(Stage::Build, log, "a.py", "").map(|(fix, _)| [fix.requires, fix.libraries].concat().join(" "));
        assert_eq!(packages.as_deref(), expected, "{log}");
    }
    let at_import = |log| fixed(Stage::Check, log, "a.py", "").map(|(fix, _)| (fix.requires, fix.dependencies));
    assert_eq!(at_import(cases[0].0), Some((Vec::new(), vec!["PyYAML".to_owned()])));
    assert_eq!(at_import(cases[2].0), None);
}

#[test]
fn old_code_gets_the_new_names() {
    let dispatch = "k.cu(3): error: no suitable conversion function from \"const at::DeprecatedTypeProperties\" to \"c10::ScalarType\" exists";
    let header = "k.cu:1:10: fatal error: THC/THC.h: No such file or directory";
    let cases = [
        (
            dispatch,
            "AT_DISPATCH_ALL_TYPES(\r\n  x[0].type(), \"f\", g); x.type().is_cuda();",
            "AT_DISPATCH_ALL_TYPES(\r\n  x[0].scalar_type(), \"f\", g); x.type().is_cuda();",
        ),
        (
            dispatch,
            "AT_DISPATCH_ALL_TYPES_AND(kHalf, p->type(), \"f\", g)",
            "AT_DISPATCH_ALL_TYPES_AND(kHalf, p->scalar_type(), \"f\", g)",
        ),
        (
            header,
            "f(\"AT_CHECK(a)\"); AT_CHECK(a); AT_CHECK(b); // AT_CHECK(a)",
            "f(\"AT_CHECK(a)\"); TORCH_CHECK(a); TORCH_CHECK(b); // AT_CHECK(a)",
        ),
        (header, "AT_CHECK (a); MY_AT_CHECK (a);", "TORCH_CHECK (a); MY_AT_CHECK (a);"),
        (
            header,
            "#define AT_CHECK(a) log(a)\nAT_CHECK(THCCeilDiv(a, b));",
            "#define AT_CHECK(a) log(a)\nAT_CHECK(at::ceil_div(a, b));",
        ),
        (header, "extern THCState *state;THCudaFree(state, p);", "c10::cuda::CUDACachingAllocator::raw_delete(p);"),
        (
            "k.cu:2:1: error: no matching function for call to 'at::Tensor::data<float>()'",
            "x.data<float>(); v.data();",
            "x.data_ptr<float>(); v.data();",
        ),
    ];
    for (log, text, expected) in cases {
        assert_eq!(fixed(Stage::Build, log, "k.cu", text).unwrap().1, expected);
    }
    let (fix, text) =
        fixed(Stage::Build, dispatch, "k.cu", "#include <ATen/ATen.h>\nAT_DISPATCH_ALL_TYPES(type, \"f\", g)").unwrap();
    assert!(fix.name == "dispatch-on-tensor-type" && text.contains("#endif\n#include <ATen/ATen.h>\n"), "{text}");
}

#[test]
fn a_header_is_included_after_the_macros_that_configure_it() {
    let standard = "../tree/src/k.h:4:1: error: 'uint32_t' does not name a type";
    let thrust = "src/k.h(9): error: namespace \"thrust\" has no member \"device\"";
    let cases = [
        (standard, "\u{feff}// Mine.\nuint32_t n;", "\u{feff}#include <stdint.h>\n// Mine.\nuint32_t n;"),
        (
            standard,
            "/* Mine. */\n#pragma once\n#define A \\\n 1\nuint32_t n;",
            "/* Mine. */\n#pragma once\n#define A \\\n 1\n#include <stdint.h>\nuint32_t n;",
        ),
        (
            thrust,
            "#include <thrust/sort.h>\nthrust::sort(thrust::device, a); thrust::device_id;",
            "#if defined(__CUDACC__) || defined(__HIPCC__)\n#include <thrust/execution_policy.h>\n#endif\n#include <thrust/sort.h>\nthrust::sort(thrust::device, a); thrust::device_id;",
        ),
    ];
    for (log, text, expected) in cases {
        assert_eq!(fixed(Stage::Build, log, "src/k.h", text).unwrap().1, expected);
    }
    assert!(fixed(Stage::Build, standard, "other/k.h", "uint32_t n;").is_none());
}

#[test]
#[expect(clippy::disallowed_methods, reason = "the guard of a `Process` is this program, which a unit test is not")]
fn an_import_gets_the_new_names() {
    let missing = "ModuleNotFoundError: No module named 'pkg_resources'";
    let start = "from pkg_resources import get_distribution\r\n";
    let (_, text) = fixed(Stage::Check, missing, "a.py", &format!("{start}get_distribution('a').version")).unwrap();
    assert!(text.starts_with("from importlib.metadata import distribution as get_distribution\r\n"), "{text}");
    assert!(fixed(Stage::Check, missing, "a.py", &format!("{start}get_distribution('a').location")).is_none());

    let moved = "ImportError: cannot import name 'Sequence' from 'collections' (/usr/lib/collections/__init__.py)";
    let run = |code: &str| {
        let text = fixed(Stage::Check, moved, "a.py", code).unwrap().1;
        let answer = std::process::Command::new("python3").args(["-IS", "-c", &text]).output().unwrap();
        assert!(answer.status.success(), "{text}\n{answer:?}");
    };
    run("from collections import namedtuple, Sequence\nassert isinstance([], Sequence) and namedtuple");
    run("import collections\nassert isinstance({}, collections.Mapping) and 'collections.Mapping'.count('.') == 1");
    run("np = None\nif np:\n  import numpy as np\ndef f(int=0): return np.int\nassert f()('1') == 1");
    assert!(fixed(Stage::Check, moved, "a.py", "from . import collections\ncollections.Mapping").is_none());
}

#[test]
fn every_rule_names_files_that_the_table_has() {
    let named = TABLE.rules.iter().flat_map(|rule| rule.edits.iter().map(|edit| &edit.files).chain(&rule.files));
    assert_eq!(named.collect::<std::collections::BTreeSet<_>>(), TABLE.files.keys().collect());
}
