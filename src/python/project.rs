//! What a source tree says of how it is built.

use std::collections::BTreeSet;

use camino::Utf8Path;
use pep508_rs::Requirement;
use serde::Deserialize;

use crate::error::{Error, Result};
use crate::model::component::Component;
use crate::model::digest::Digest;
use crate::model::source::Builder;
use crate::sys::tree::Listing;
use crate::sys::{files, hashing};

const LEGACY_BACKEND: &str = "setuptools.build_meta:__legacy__";

#[derive(Clone, Debug)]
pub struct Project {
    /// `None` if the tree has none of the files that a builder starts from.
    pub builder: Option<Builder>,
    pub backend: String,
    pub backend_path: Vec<String>,
    pub requires: Vec<String>,
    pub requires_python: Option<String>,
    /// What its wheel will require, as far as the source states it.
    pub dependencies: Vec<String>,
    /// A digest of the requirement files that the profile names, those that they name, and the packages in local files.
    pub requirement_files: Digest,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
struct PyProject {
    build_system: Option<BuildSystem>,
    project: Option<Metadata>,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Metadata {
    #[serde(default)]
    dependencies: Vec<String>,
    requires_python: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
struct BuildSystem {
    requires: Vec<String>,
    build_backend: Option<String>,
    backend_path: Vec<String>,
}

impl Project {
    pub fn read(source: &Utf8Path, component: &Component) -> Result<Self> {
        let tree = &component.project_in(source);
        if !tree.is_dir() {
            return Err(Error::input(format!(
                "the source of {} has no folder {}",
                component.name,
                tree.strip_prefix(source).unwrap_or(tree)
            ))
            .help("correct the component's `subfolder`"));
        }
        let text =
            |name: &str| std::fs::read(tree.join(name)).ok().map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
        let pyproject: PyProject = toml::from_str(&text("pyproject.toml").unwrap_or_default()).map_err(|error| {
            Error::input(format!("cannot read {tree}/pyproject.toml"))
                .note(error)
                .help("fix it in the source, or with `edits` in a profile")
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
        let requirement_files = digest_requirement_files(source, &component.requires)?;
        let of_sdist = text("PKG-INFO").unwrap_or_default();
        let in_sdist =
            |field| of_sdist.lines().filter_map(move |line| Some(line.strip_prefix(field)?.trim().to_owned()));
        let (mut dependencies, requires_python) =
            pyproject.project.map(|project| (project.dependencies, project.requires_python)).unwrap_or_default();
        // The markers are read behind a dummy name, since old sdists have versions that PEP 508 forbids.
        let needs_no_extra = |line: &String| {
            let marker = line.split_once(';').and_then(|(_, marker)| format!("a;{marker}").parse::<Requirement>().ok());
            marker.is_none_or(|marked| marked.marker.evaluate_extras(&[]))
        };
        dependencies.extend(in_sdist("Requires-Dist:").filter(needs_no_extra));
        let requires_python = requires_python.or_else(|| in_sdist("Requires-Python:").next());
        Ok(Self {
            builder,
            backend,
            backend_path: system.backend_path,
            requires: system.requires,
            requires_python,
            dependencies,
            requirement_files,
        })
    }
}

/// Splits a line such as `-r requirements.txt` into the option and its value.
pub fn option_of(requirement: &str) -> Option<(&str, &str)> {
    let (option, value) = requirement.trim().split_once([' ', '='])?;
    option.starts_with('-').then(|| (option, value.trim()))
}

fn digest_requirement_files(tree: &Utf8Path, requires: &[String]) -> Result<Digest> {
    let mut lines: Vec<_> = requires.iter().map(|line| (tree.to_owned(), line.clone())).collect();
    let (mut seen, mut parts) = (BTreeSet::new(), Vec::new());
    while let Some((folder, line)) = lines.pop() {
        match option_of(&line) {
            Some((option, file)) if names_file(option) && !file.contains("://") => {
                let path = files::resolve(&folder.join(file))?;
                let text = fs_err::read(&path).map_err(|error| {
                    Error::input(format!("cannot read the requirements in {file}"))
                        .note(error)
                        .help("its path starts at the top of the source")
                })?;
                if seen.insert(path.clone()) {
                    lines.extend(
                        String::from_utf8_lossy(&text)
                            .lines()
                            .map(|line| (files::parent(&path).to_owned(), line.to_owned())),
                    );
                    parts.push(Digest::of(text).to_string());
                }
            }
            None if line.starts_with("./") || line.starts_with('/') => match tree.join(line.trim()) {
                path if path.is_dir() => parts.push(Listing::read(&path)?.digest().to_string()),
                path if path.is_file() => parts.push(hashing::file(&path)?.to_string()),
                _ => {}
            },
            _ => {}
        }
    }
    Ok(Digest::of_parts(parts))
}

/// Whether an installer's option is followed by a file of requirements.
pub fn names_file(option: &str) -> bool {
    matches!(option, "-r" | "--requirement" | "-c" | "--constraint")
}
