//! Finds the environment variables that a project's build files read.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use camino::Utf8Path;
use regex::Regex;

use crate::sys::files;

/// What decides where pkg-config and CMake look, in any project.
const OF_TOOLS: [&str; 5] =
    ["PKG_CONFIG_", "CMAKE_INCLUDE_PATH", "CMAKE_LIBRARY_PATH", "CMAKE_PROGRAM_PATH", "CMAKE_TOOLCHAIN_FILE"];
/// What build back ends read on a project's behalf, by a word of its build files.
const OF_BACK_ENDS: [(&str, &[&str]); 3] = [
    ("scikit-build", &["CMAKE_ARGS", "SKBUILD_"]),
    ("setuptools-scm", &["SETUPTOOLS_SCM_"]),
    ("hatch-vcs", &["SETUPTOOLS_SCM_"]),
];

/// A script often hands the name to a helper, so any quoted name counts.
static IN_SCRIPT: LazyLock<Regex> =
    LazyLock::new(|| pattern(r#"["']([A-Z][A-Za-z0-9_]*)["'{%]|\$\{?([A-Z][A-Z0-9_]*)"#));
static IN_CMAKE: LazyLock<Regex> = LazyLock::new(|| pattern(r"ENV(?:\{| )([A-Z][A-Za-z0-9_]*)"));
static IN_MAKE: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?:\$[({]?|ifn?def +)([A-Z][A-Za-z0-9_]*)"));

/// CMake reads variables that are named after each package.
static PACKAGE: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?i-u)(?:find_package|dependency)\s*\(\s*'?(\w+)"));

/// `scripts` are the texts of `setup.py`, the project's modules that it imports, and `pyproject.toml`.
/// A name that ends in `_` stands for all that start with it, as in `f"BUILD_{name}"`.
pub fn read_by(project: &Utf8Path, scripts: &[String]) -> BTreeSet<String> {
    let mut names: BTreeSet<_> = scripts.iter().flat_map(|text| found(&IN_SCRIPT, text)).collect();
    names.extend(OF_TOOLS.map(str::to_owned));
    for path in files::below(project) {
        let pattern = match (path.file_name().unwrap_or_default(), path.extension()) {
            ("CMakeLists.txt", _) | (_, Some("cmake")) => &IN_CMAKE,
            ("Makefile" | "makefile" | "GNUmakefile", _) | (_, Some("mk")) => &IN_MAKE,
            ("build.rs" | "meson.build", _) => &IN_SCRIPT,
            (name @ "configure", _) | (name, Some("sh" | "bash")) if scripts.iter().any(|text| text.contains(name)) => {
                &IN_MAKE
            }
            _ => continue,
        };
        let text = String::from_utf8_lossy(&std::fs::read(path).unwrap_or_default()).into_owned();
        names.extend(found(pattern, &text));
        for package in found(&PACKAGE, &text) {
            names.extend([
                format!("{package}_ROOT"),
                format!("{}_ROOT", package.to_uppercase()),
                format!("{package}_DIR"),
            ]);
        }
    }
    for (back_end, own) in OF_BACK_ENDS {
        if scripts.iter().any(|text| text.replace('_', "-").contains(back_end)) {
            names.extend(own.iter().map(|name| (*name).to_owned()));
        }
    }
    names
}

fn found(pattern: &Regex, text: &str) -> Vec<String> {
    pattern.captures_iter(text).filter_map(|found| Some(found.get(1).or(found.get(2))?.as_str().to_owned())).collect()
}

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("the patterns above are valid")
}
