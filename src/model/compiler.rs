//! A profile's choice between gcc and clang, and the flags that follow from it.

use serde::{Deserialize, Serialize};

use super::launch::Precompile;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Preference {
    /// clang where the host has a suitable one, else gcc.
    Auto,
    Gcc,
    Clang,
}

impl Preference {
    pub const NAMES: [(&str, Self); 3] = [("auto", Self::Auto), ("gcc", Self::Gcc), ("clang", Self::Clang)];
}

/// A component's `compiler` table. It is not recorded: the record holds the `CC`, `CXX` and flags that it led to.
#[derive(Clone, Debug)]
pub struct CompilerChoice {
    pub preference: Preference,
    /// The major version of gcc, where the host's default will not do.
    pub gcc: Option<u32>,
    /// The versions of clang that compile this source. `None` if no clang is known to.
    pub clang: Option<pep440_rs::VersionSpecifiers>,
    pub needs_openmp: bool,
    /// What clang saves, as in "half of the time".
    pub saves: Option<String>,
    /// With clang, these groups come before the component's own.
    pub precompile: Vec<Precompile>,
}

/// Flags that the launcher adds for the clang in `CC` and `CXX`. They go last, so that they win.
///
/// `CXXFLAGS` would not do: it replaces setuptools' own flags, comes before the project's, and reaches CMake's probes.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Flags {
    pub compile: Vec<String>,
    pub link: Vec<String>,
}

impl Flags {
    pub fn is_empty(&self) -> bool {
        self.compile.is_empty() && self.link.is_empty()
    }
}
