//! Reads from a package's source whether it extends torch or has kernels.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use camino::{Utf8Path, Utf8PathBuf};
use regex::Regex;

use crate::model::against::{PackageFacts, TORCH};
use crate::model::packages::{KNOWN, Sign};
use crate::sys::files;

/// The modules in which setuptools, hatchling, pdm and poetry let a project run its own code.
const BUILD_SCRIPTS: [&str; 4] = ["setup", "hatch_build", "pdm_build", "build"];
/// What is in such folders says nothing of the wheel.
const NOT_THE_PRODUCT: &str = "3rdparty benchmark benchmarks doc docs example examples extern external samples site-packages test tests third_party";

pub fn read(project: &Utf8Path) -> PackageFacts {
    let known = &KNOWN.package[TORCH].extensions;
    let (mut imports, mut build_files) =
        (BTreeSet::new(), ["pyproject.toml", "CMakeLists.txt"].map(|name| text(&project.join(name))).to_vec());
    for script in BUILD_SCRIPTS {
        follow_imports(project, script, &mut imports, &mut build_files);
    }
    let extends_torch = imports.contains(TORCH)
        || Regex::new(&known.sign).is_ok_and(|sign| build_files.iter().any(|text| sign.is_match(text)));
    let sdist = super::sdist::read(project);
    let mut cmake_files =
        own_files(project).filter(|path| path.ends_with("CMakeLists.txt") || path.extension() == Some("cmake"));
    let may_use_torch = !extends_torch
        && Regex::new(&known.cmake_sign)
            .is_ok_and(|sign| cmake_files.any(|path| sign.is_match(&text(&project.join(path)))));
    let declared = || {
        Some(
            text(&project.join("pyproject.toml"))
                .parse::<toml::Table>()
                .ok()?
                .get("project")?
                .get("name")?
                .as_str()?
                .to_owned(),
        )
    };
    PackageFacts {
        name: sdist.as_ref().map(|sdist| sdist.name.clone()).or_else(declared),
        sdist,
        may_use_torch,
        has_native_code: own_files(project)
            .any(|path| matches!(path.extension(), Some("c" | "cc" | "cpp" | "cxx" | "cu" | "hip" | "pyx"))),
        extends_torch,
        variables: super::variables::read_by(project, &build_files),
        has_kernels: kernels(project).next().is_some(),
        no_simd_with_epoch: find_sign(project, &KNOWN.no_simd_with_epoch).is_some(),
    }
}

/// The files of the product itself, by their paths from `project`.
fn own_files(project: &Utf8Path) -> impl Iterator<Item = Utf8PathBuf> {
    let is_other = |part: &str| {
        part.starts_with('.') || NOT_THE_PRODUCT.split(' ').any(|folder| folder.eq_ignore_ascii_case(part))
    };
    let paths = files::below(project).filter_map(move |path| Some(path.strip_prefix(project).ok()?.to_owned()));
    paths.filter(move |path| !path.iter().any(is_other))
}

/// The files that hold the project's own GPU kernels, by their paths from `project`.
pub fn kernels(project: &Utf8Path) -> impl Iterator<Item = Utf8PathBuf> {
    own_files(project).filter(move |path| match path.extension() {
        // CMake leaves a file of its own in a build folder.
        Some("cu" | "hip") => !path.iter().any(|part| part == "CMakeFiles"),
        Some("cc" | "cpp" | "cxx") => text(&project.join(path)).contains("__global__ void"),
        _ => false,
    })
}

/// The first such file, by its path from `project`.
pub fn find_sign(project: &Utf8Path, sign: &Sign) -> Option<Utf8PathBuf> {
    let mut paths = sign.files.iter().flat_map(|pattern| files::matching(project, pattern));
    let found = paths.find(|path| sign.words.iter().all(|word| text(path).contains(word)))?;
    Some(found.strip_prefix(project).ok()?.to_owned())
}

/// Gathers the modules that `module` imports, and the texts of those that are the project's own.
fn follow_imports(project: &Utf8Path, module: &str, imports: &mut BTreeSet<String>, texts: &mut Vec<String>) {
    static IMPORT: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?m)^\s*(?:from +(\.?)([\w.]*) +)?import +\(?([\w., ]*)").expect("this pattern is valid")
    });
    let path = project.join(module.replace('.', "/"));
    let code = text(&path.with_extension("py")) + &text(&path.join("__init__.py"));
    let package = if path.is_dir() { module } else { module.rsplit_once('.').map_or("", |(package, _)| package) };
    for found in IMPORT.captures_iter(&code) {
        let part = |number| found.get(number).map_or("", |part| part.as_str());
        let (start, from) = (if part(1).is_empty() { "" } else { package }, part(2));
        // What is imported from a package may be a module of it.
        for last in part(3).split(',').filter_map(|item| item.split_whitespace().next()).chain([""]) {
            let name =
                [start, from, last].iter().filter(|part| !part.is_empty()).copied().collect::<Vec<_>>().join(".");
            if !name.is_empty() && !name.starts_with('.') && imports.insert(name.clone()) {
                follow_imports(project, &name, imports, texts);
            }
        }
    }
    texts.push(code);
}

fn text(path: &Utf8Path) -> String {
    String::from_utf8_lossy(&std::fs::read(path).unwrap_or_default()).into_owned()
}
