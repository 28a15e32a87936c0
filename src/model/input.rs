//! The names under which a step lists everything that decides its result.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

pub type Inputs = BTreeMap<Input, String>;

/// Journals hold the serialised names, so changing one would rebuild every work folder. Messages show an input through `Display`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Input {
    #[serde(rename = "the source")]
    Source,
    #[serde(rename = "the address")]
    Address,
    #[serde(rename = "the pinned state")]
    PinnedState,
    #[serde(rename = "the pinned tags")]
    PinnedTags,
    #[serde(rename = "the fetched state")]
    FetchedState,
    #[serde(rename = "the cache folder")]
    CacheFolder,
    #[serde(rename = "the patches")]
    Patches,
    #[serde(rename = "the edits")]
    Edits,
    #[serde(rename = "Python")]
    Python,
    #[serde(rename = "the installer")]
    Installer,
    #[serde(rename = "the work folder")]
    WorkFolder,
    #[serde(rename = "the requirements")]
    Requirements,
    #[serde(rename = "the requirement files")]
    RequirementFiles,
    #[serde(rename = "pip's constraints")]
    SiteConstraints,
    #[serde(rename = "the Python packages")]
    Packages,
    #[serde(rename = "the environment")]
    UsersEnvironment,
    #[serde(rename = "the environment's packages")]
    UsersPackages,
    #[serde(rename = "the compiler")]
    Compiler,
    #[serde(rename = "the compiler's flags")]
    CompilerFlags,
    #[serde(rename = "the GPU toolkit")]
    Toolkit,
    #[serde(rename = "the toolchain")]
    Toolchain,
    #[serde(rename = "the modules")]
    Modules,
    #[serde(rename = "what the modules set")]
    ModuleVariables,
    #[serde(rename = "what is enforced")]
    Enforced,
    #[serde(rename = "the precompiled headers")]
    Headers,
    #[serde(rename = "the commands")]
    Commands,
    #[serde(rename = "--debug")]
    Debug,
    #[serde(rename = "--clang-cuda")]
    CudaClang,
    #[serde(rename = "the folder")]
    ProjectFolder,
    #[serde(rename = "the wheel")]
    Wheel,
    #[serde(rename = "the record")]
    Record,
    #[serde(rename = "the targets")]
    Targets,
    #[serde(rename = "the dependencies")]
    Dependencies,
    #[serde(rename = "the constraints")]
    Constraints,
    #[serde(rename = "the checks")]
    Checks,
    #[serde(rename = "the extras")]
    Extras,
    #[serde(rename = "the libraries to load")]
    Preloaded,
    /// An input of which a step can have many, or one that only another release knows.
    #[serde(untagged)]
    Other(String),
}

impl Input {
    pub fn variable(name: &str) -> Self {
        Self::Other(format!("${name}"))
    }

    pub fn component(name: &str) -> Self {
        Self::Other(format!("the component {name}"))
    }

    pub fn download(path: &camino::Utf8Path) -> Self {
        Self::Other(format!("the download {path}"))
    }

    pub fn is_variable(&self) -> bool {
        matches!(self, Self::Other(name) if name.starts_with('$'))
    }
}

impl fmt::Display for Input {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Enforced => f.write_str("the `enforce` table"),
            Self::Other(name) => f.write_str(name.trim_start_matches('$')),
            _ => self.serialize(f),
        }
    }
}
