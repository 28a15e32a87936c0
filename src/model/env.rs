//! An environment that remembers where each variable came from.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// The names under which build systems read a count of compiles, besides `MAKEFLAGS`.
pub const JOB_COUNTS: &[&str] =
    &["MAX_JOBS", "CMAKE_BUILD_PARALLEL_LEVEL", "MAX_CONCURRENCY", "NPY_NUM_BUILD_JOBS", "MESON_NUM_PROCESSES"];
/// With an empty value, only compilers get this variable.
pub const EPOCH_VARIABLE: &str = "SOURCE_DATE_EPOCH";
/// The GPUs that a build script is told of, or `off`.
pub const GPUS_VARIABLE: &str = "WHEELKILN_GPUS";
/// The start of 1980, the earliest time that a zip archive can hold.
pub const EPOCH: &str = "315532800";
/// The wrapper for ninja adds these options.
pub const NINJA_OPTIONS_VARIABLE: &str = "WHEELKILN_NINJA_OPTIONS";
/// Names the distcc program. Without this variable, nothing is compiled on another machine.
pub const DISTCC_VARIABLE: &str = "WHEELKILN_DISTCC";
/// Names the ccache program. Without this variable, nothing is cached.
pub const CCACHE_VARIABLE: &str = "WHEELKILN_CCACHE";
/// Like the job counts, these variables change how a build goes and not what it makes.
const SPEED_SETTINGS: &[&str] = &[
    "PIP_REQUIRE_VIRTUALENV",
    "MAKEFLAGS",
    "CARGO_BUILD_JOBS",
    "NVCC_THREADS",
    "TORCH_NO_COMPILER_WRAPPER",
    NINJA_OPTIONS_VARIABLE,
    CCACHE_VARIABLE,
    DISTCC_VARIABLE,
];

/// Plain names and values.
pub type Variables = BTreeMap<String, String>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Origin {
    Shell,
    Module,
    Wheelkiln,
    Budget,
    Target,
    Profile,
    Component,
    CommandLine,
}

impl std::fmt::Display for Origin {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Variable {
    pub value: String,
    pub origin: Origin,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Environment(BTreeMap<String, Variable>);

impl Environment {
    pub fn set(&mut self, name: &str, value: impl Into<String>, origin: Origin) {
        self.0.insert(name.to_owned(), Variable { value: value.into(), origin });
    }

    pub fn set_all(&mut self, variables: &Variables, origin: Origin) {
        for (name, value) in variables {
            self.set(name, value, origin);
        }
    }

    pub fn get(&self, name: &str) -> Option<&Variable> {
        self.0.get(name)
    }

    pub fn remove_if_empty(&mut self, name: &str) {
        self.0.retain(|other, variable| other != name || !variable.value.is_empty());
    }

    /// Puts `folder` first in a search path. No empty element is left, since that means the current folder.
    pub fn prepend(&mut self, name: &str, folder: impl AsRef<str>) {
        let variable =
            self.0.entry(name.to_owned()).or_insert(Variable { value: String::new(), origin: Origin::Wheelkiln });
        let rest = variable.value.split(':').filter(|element| !element.is_empty());
        variable.value = std::iter::once(folder.as_ref()).chain(rest).collect::<Vec<_>>().join(":");
    }

    /// Puts `folder` last in a search path.
    pub fn append(&mut self, name: &str, folder: impl AsRef<str>) {
        match self.0.get_mut(name).filter(|variable| !variable.value.is_empty()) {
            Some(variable) => variable.value = format!("{}:{}", variable.value, folder.as_ref()),
            None => self.prepend(name, folder),
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &Variable)> {
        self.0.iter().map(|(name, variable)| (name.as_str(), variable))
    }

    pub fn values(&self) -> Variables {
        self.iter().map(|(name, variable)| (name.to_owned(), variable.value.clone())).collect()
    }
}

/// Whether a variable can change what is built, and not only how fast.
pub fn is_input(name: &str) -> bool {
    !JOB_COUNTS.contains(&name) && !SPEED_SETTINGS.contains(&name) && !name.starts_with("CCACHE_")
}

/// Whether a shell could hold a variable of this name.
pub fn is_name(name: &str) -> bool {
    name.starts_with(|c: char| !c.is_ascii_digit()) && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}
