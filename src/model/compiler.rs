//! What a profile says of compilers: gcc or clang, the flags that follow from that, and precompiled headers.

use camino::Utf8PathBuf;
use serde::{Deserialize, Serialize};

/// Starts the entry that gives every `RUNPATH` a length that no folder's name can change.
pub const RUNPATH_PADDING: &str = "/wheelkiln-padding";

/// Which kind of program a compiler wrapper runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Role {
    /// gcc, clang, or a driver that takes their options.
    Compiler,
    Hipcc,
    Nvcc,
    Linker,
}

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
    /// What gcc needs in `CFLAGS` and `CXXFLAGS`, and clang would not understand.
    pub gcc_flags: Vec<String>,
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

/// A clang that compiles CUDA in nvcc's place.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CudaClang {
    pub program: Utf8PathBuf,
    pub identity: String,
    pub flags: Vec<String>,
}

/// What the launcher puts in the place of a project's own options.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Enforced {
    /// Whether GPU code is made for the build's targets alone.
    pub targets: bool,
    /// The oldest C++ standard, such as 17.
    pub cxx_standard: Option<u32>,
    /// Whether the build goes on where the source leaves kernels empty or out for one of the targets.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub allows_missing_kernels: bool,
    /// Whether each file is compiled without the parts of torch's headers that it does not use.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub slims_headers: bool,
}

impl Enforced {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}

/// Headers that are compiled once for a group of files.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Precompile {
    /// Patterns for the paths of sources or of their objects, from the top of the tree.
    pub files: Vec<String>,
    pub include: Vec<String>,
    /// Has no effect. Records of release 0.1 have it, and must be written again as they were.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub every_target: bool,
    /// Macros that the headers do not read, so that files which differ only in those share a precompiled header.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub ignores: Vec<String>,
}

impl Precompile {
    pub fn covers(&self, path: &str) -> bool {
        let options = glob::MatchOptions { require_literal_separator: true, ..glob::MatchOptions::new() };
        self.files.iter().any(|files| glob::Pattern::new(files).is_ok_and(|files| files.matches_with(path, options)))
    }
}
