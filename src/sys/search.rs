//! What the user's search paths lead to today. Two shells often differ in `PATH`, and still give a build the same things.

use camino::{Utf8Path, Utf8PathBuf};
use serde::{Deserialize, Serialize};

use super::{env, files};
use crate::model::digest::Digest;

/// Where the loader looks last, on Debian and on the RHEL family.
const SYSTEM_LIBRARIES: [&str; 5] =
    ["/usr/local/lib", "/usr/lib/x86_64-linux-gnu", "/usr/lib/aarch64-linux-gnu", "/usr/lib64", "/usr/lib"];
/// Where `find_package` looks, from each folder of `PATH`.
const CMAKE_PACKAGES: [&str; 4] = ["../lib*/cmake/*", "../share/cmake/*", "../share/*/cmake", "../*[cC]onfig.cmake"];

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Search {
    Program(String),
    Library(String),
}

impl Search {
    /// The real path of what is found, or else the bare name.
    pub fn result(&self) -> Utf8PathBuf {
        let (name, places) = match self {
            Self::Program(name) => (name, folders("PATH")),
            Self::Library(name) => {
                (name, [folders("LD_LIBRARY_PATH"), SYSTEM_LIBRARIES.map(Into::into).into()].concat())
            }
        };
        places.iter().find_map(|folder| folder.join(name).canonicalize_utf8().ok()).unwrap_or(name.into())
    }
}

/// CMake lists whole folders, so it is not known which package it was after.
pub fn cmake_packages() -> Digest {
    let found = |folder: &Utf8Path| CMAKE_PACKAGES.map(|pattern| files::matching(folder, pattern)).concat();
    let real = folders("PATH")
        .iter()
        .flat_map(|folder| found(folder))
        .filter_map(|path| path.canonicalize_utf8().ok())
        .collect::<Vec<_>>();
    let mut seen = std::collections::BTreeSet::new();
    Digest::of_parts(real.iter().map(|path| path.as_str()).filter(|path| seen.insert(*path)))
}

pub fn folders(variable: &str) -> Vec<Utf8PathBuf> {
    env::var(variable).unwrap_or_default().split(':').filter(|folder| folder.starts_with('/')).map(Into::into).collect()
}
