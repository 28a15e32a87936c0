//! What a source tree says of how it is built.

use std::collections::{BTreeMap, BTreeSet};

use camino::{Utf8Path, Utf8PathBuf};
use serde::Deserialize;

use super::requirements::LocalFiles;
use super::uv_sources::UvSources;
use super::{extension, sdist};
use crate::error::{Error, Result};
use crate::model::component::{Component, is_name, normalise};
use crate::model::packages::KNOWN;
use crate::model::source::{Builder, Source};
use crate::sys::hashing::DigestCache;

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
    pub requirement_files: LocalFiles,
    /// The lines that `[tool.uv.sources]` puts in the place of some of `requires`.
    pub redirected: BTreeMap<String, Vec<String>>,
    /// The dependencies that it takes from folders.
    pub local_dependencies: Vec<String>,
    /// What of the project's own settings is not followed.
    pub warnings: Vec<String>,
    /// Its wheel's name is among these.
    pub possible_names: BTreeSet<String>,
    /// Whether its build files have a path that starts with `..`.
    pub names_parent: bool,
    /// The build file that turns SIMD off where `SOURCE_DATE_EPOCH` is set.
    pub no_simd_with_epoch: Option<Utf8PathBuf>,
    pub has_setup_py: bool,
    pub has_cmake_lists: bool,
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
    pub fn read(source: &Utf8Path, component: &Component, digests: &DigestCache) -> Result<Self> {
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
        let pyproject_text = text("pyproject.toml").unwrap_or_default();
        let pyproject: PyProject = toml::from_str(&pyproject_text).map_err(|error| {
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
        let has_cmake_lists = tree.join("CMakeLists.txt").is_file();
        let builder = if setup_py.is_some() && backend.starts_with("setuptools.") && !asks_late {
            Some(Builder::SetupPy)
        } else if is_python {
            Some(Builder::Pep517)
        } else {
            has_cmake_lists.then_some(Builder::Cmake)
        };
        let original = if let Source::Path(folder) = &component.source { folder } else { source };
        let (uv, mut redirected, mut warnings) = (UvSources::read(source, original, tree), BTreeMap::new(), Vec::new());
        for line in &system.requires {
            // An sdist often lacks the folder.
            match uv.redirect(line) {
                Ok(lines) => redirected.extend(lines.map(|lines| (line.clone(), lines))),
                Err(error) => warnings.push(format!(
                    "{error}, so the index is asked; `subfolder` builds a project within a larger source"
                )),
            }
            warnings.extend(uv.index_of(line).map(|index| {
        format!("[tool.uv.sources] takes {line} from the index `{index}`, which is not followed; `requires` can name it with --extra-index-url")
    }));
        }
        let all = component.requires.iter().chain(&system.requires).chain(redirected.values().flatten());
        let requirement_files = LocalFiles::read(source, all, digests)?;
        let sdist = sdist::read(tree).unwrap_or_default();
        let (mut dependencies, requires_python) =
            pyproject.project.map(|project| (project.dependencies, project.requires_python)).unwrap_or_default();
        dependencies.extend(sdist.dependencies);
        let requires_python = requires_python.or(sdist.requires_python);
        let mut local_dependencies: Vec<_> =
            dependencies.iter().filter_map(|line| uv.redirect(line).ok()?).flatten().collect();
        local_dependencies.retain(|line| line.contains("@ file:"));
        let mut possible_names =
            possible_names(setup_py.as_ref(), &[&pyproject_text, setup_cfg.as_deref().unwrap_or_default()]);
        possible_names.extend(is_name(&sdist.name).then(|| normalise(&sdist.name)));
        let build_files =
            [setup_py.clone(), Some(pyproject_text), text("CMakeLists.txt"), text("meson.build"), text("Makefile")];
        let names_parent = build_files
            .iter()
            .flatten()
            .any(|text| ["../", "\"..\"", "'..'", "parent.parent", "parents["].iter().any(|sign| text.contains(sign)));
        Ok(Self {
            names_parent,
            redirected,
            local_dependencies,
            warnings,
            possible_names,
            no_simd_with_epoch: extension::find_sign(tree, &KNOWN.no_simd_with_epoch),
            has_setup_py: setup_py.is_some(),
            has_cmake_lists,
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

/// The quoted words in `setup.py`, and the values of `name` in the other files.
fn possible_names(setup_py: Option<&String>, others: &[&str]) -> BTreeSet<String> {
    let quoted = setup_py.into_iter().flat_map(|text| text.split(['"', '\'']));
    let assigned = others.iter().flat_map(|text| text.lines()).filter_map(|line| {
        let (key, value) = line.split_once(['=', ':'])?;
        key.trim().eq_ignore_ascii_case("name").then(|| value.trim_matches([' ', '"', '\'']))
    });
    quoted.chain(assigned).filter(|word| is_name(word)).map(normalise).collect()
}
