//! Interpreters, their environments, and what a source says of how it is built.

pub mod environment;
pub mod extension;
pub mod interpreter;
pub mod packages;
pub mod project;
mod requirements;
mod sdist;
pub mod transaction;
mod uv_sources;
mod variables;

use std::collections::BTreeMap;

use camino::Utf8Path;

use crate::model::packages::{KNOWN, toolkit_version};
use crate::sys::files;

/// Calls a PEP 517 back end's hooks.
pub const HOOKS_SCRIPT: &str = include_str!("hooks.py");
/// Completes installed packages, and lists what they change in the user's environment.
pub const STAGE_SCRIPT: &str = include_str!("stage.py");
/// Refuses a build's writes to the user's environment.
pub const PROTECT_MODULE: &str = include_str!("protect.py");
/// Has make compile again what an earlier editable build left in the project.
pub const EDITABLE_SCRIPT: &str = include_str!("editable.py");
/// Imports modules from installed wheels.
pub const IMPORTS_SCRIPT: &str = include_str!("imports.py");

/// Tries the features of an installed wheel.
pub const FEATURES_SCRIPT: &str = include_str!("features.py");
/// Makes an environment a layer over the user's.
pub const LAYER_SCRIPT: &str = include_str!("layer.py");
/// Lists what a build imports.
pub const OBSERVE_MODULE: &str = include_str!("observe.py");
/// Answers a build script's questions about the GPU.
pub const GPU_QUERIES_MODULE: &str = include_str!("gpu_queries.py");
/// Marks a command whose imports are listed, and names the list.
pub const IMPORTS_VARIABLE: &str = "WHEELKILN_IMPORTS";
/// Starts a line of a check's or a launcher's output that the user is to see.
pub const NOTE_MARK: &str = "wheelkiln: note: ";
/// Packs loose files as a wheel.
pub const PACK_SCRIPT: &str = include_str!("pack.py");
/// Loads the libraries of private prefixes and of the toolkit for the modules that need them.
pub const PRELOAD_MODULE: &str = include_str!("preload.py");

/// wheelkiln's plugins for setuptools, as the files of a folder for `PYTHONPATH`.
pub const SETUPTOOLS_PLUGINS: [(&str, &str); 5] = [
    ("wheelkiln_with_ninja.py", include_str!("with_ninja.py")),
    ("wheelkiln_parallel.py", include_str!("parallel.py")),
    ("wheelkiln_sources.py", include_str!("sources.py")),
    ("wheelkiln_parallel-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: wheelkiln-parallel\nVersion: 1\n"),
    (
        "wheelkiln_parallel-1.dist-info/entry_points.txt",
        "[setuptools.finalize_distribution_options]\n\
         wheelkiln_parallel = wheelkiln_parallel:install\n\
         wheelkiln_sources = wheelkiln_sources:install\n\
         wheelkiln_with_ninja = wheelkiln_with_ninja:install\n",
    ),
];
/// Tells the plugin how many files to start at once.
pub const PARALLEL_VARIABLE: &str = "WHEELKILN_SETUPTOOLS_JOBS";

/// The CUDA version that a package in the environment was built with.
pub fn cuda_version(venv: &Utf8Path, package: &str) -> Option<(u32, u32)> {
    let file = &KNOWN.version_file;
    let path = files::matching(venv, &format!("lib/*/site-packages/{package}/{}", file.path)).pop()?;
    toolkit_version(&std::fs::read_to_string(path).ok()?, &file.cuda)
}

/// Whether each feature was on, as [`FEATURES_SCRIPT`] wrote it down. Empty if the script has not run.
pub fn found_features(path: &Utf8Path) -> BTreeMap<String, bool> {
    std::fs::read(path).ok().and_then(|bytes| serde_json::from_slice(&bytes).ok()).unwrap_or_default()
}
