//! What a source tree says of how it is built.

use camino::Utf8Path;
use serde::Deserialize;

use crate::error::{Error, Result};
use crate::model::digest::Digest;
use crate::model::source::Builder;
use crate::sys::files;

const LEGACY_BACKEND: &str = "setuptools.build_meta:__legacy__";

#[derive(Clone, Debug)]
pub struct Project {
    /// `None` if the tree has none of the files that a builder starts from.
    pub builder: Option<Builder>,
    pub backend: String,
    pub backend_path: Vec<String>,
    pub requires: Vec<String>,
    /// Stands for the requirement files that the profile names, and those that they name.
    pub requirement_files: Digest,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
struct PyProject {
    build_system: Option<BuildSystem>,
    project: Option<serde::de::IgnoredAny>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
struct BuildSystem {
    requires: Vec<String>,
    build_backend: Option<String>,
    backend_path: Vec<String>,
}

impl Project {
    /// `requires` is the profile's list, which may name files in the tree.
    pub fn read(tree: &Utf8Path, requires: &[String]) -> Result<Self> {
        let text =
            |name: &str| std::fs::read(tree.join(name)).ok().map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
        let pyproject: PyProject = toml::from_str(&text("pyproject.toml").unwrap_or_default()).map_err(|error| {
            Error::input(format!("cannot read {tree}/pyproject.toml"))
                .note(error)
                .help("mend it in the source, or with `edits` in a profile")
        })?;
        let (setup_py, setup_cfg) = (text("setup.py"), text("setup.cfg"));
        let is_python = pyproject.build_system.is_some()
            || pyproject.project.is_some()
            || setup_py.is_some()
            || setup_cfg.as_ref().is_some_and(|text| text.contains("[metadata]"));
        let system = pyproject.build_system.unwrap_or_default();
        let backend = system.build_backend.unwrap_or_else(|| LEGACY_BACKEND.to_owned());

        // Only the PEP 517 hooks tell what `setup_requires` holds, before setuptools tries to download it.
        let asks_late = [&setup_py, &setup_cfg].into_iter().flatten().any(|text| text.contains("setup_requires"));
        let builder = if setup_py.is_some() && backend.starts_with("setuptools.") && !asks_late {
            Some(Builder::SetupPy)
        } else if is_python {
            Some(Builder::Pep517)
        } else {
            tree.join("CMakeLists.txt").is_file().then_some(Builder::Cmake)
        };
        let requirement_files = digest_requirement_files(tree, requires);
        Ok(Self { builder, backend, backend_path: system.backend_path, requires: system.requires, requirement_files })
    }
}

/// Splits a line such as `-r requirements.txt` into the option and its value.
pub fn option_of(requirement: &str) -> Option<(&str, &str)> {
    let (option, value) = requirement.trim().split_once([' ', '='])?;
    option.starts_with('-').then(|| (option, value.trim()))
}

fn digest_requirement_files(tree: &Utf8Path, requires: &[String]) -> Digest {
    let named = |folder: &Utf8Path, line: &str| match option_of(line)? {
        ("-r" | "--requirement" | "-c" | "--constraint", file) => folder.join(file).canonicalize_utf8().ok(),
        _ => None,
    };
    let mut paths: Vec<_> = requires.iter().filter_map(|line| named(tree, line)).collect();
    let mut texts = Vec::new();
    while let Some(path) = paths.get(texts.len()).cloned() {
        let text = std::fs::read_to_string(&path).unwrap_or_default();
        for nested in text.lines().filter_map(|line| named(files::parent(&path), line)) {
            if !paths.contains(&nested) {
                paths.push(nested);
            }
        }
        texts.push(text);
    }
    Digest::of_parts(texts)
}
