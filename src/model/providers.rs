//! What conda-forge, NVIDIA and AMD provide, from `profiles/data/toolchains.toml`.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use pep440_rs::{Version, VersionSpecifiers};
use serde::Deserialize;

use super::digest::Digest;

pub static PROVIDERS: LazyLock<Providers> = LazyLock::new(|| {
    toml::from_str(include_str!("../../profiles/data/toolchains.toml")).expect("a test reads this table")
});

/// conda's name for this platform.
pub const PLATFORM: &str = if cfg!(target_arch = "aarch64") { "linux-aarch64" } else { "linux-64" };

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
pub struct Providers {
    /// conda's default for its setting of this name.
    pub channel_alias: String,
    pub micromamba: Micromamba,
    pub gcc: Gcc,
    pub cuda: Cuda,
    rocm: Vec<RocmIndex>,
}

#[derive(Deserialize)]
pub struct Micromamba {
    pub file: String,
    /// By platform.
    pub sha256: BTreeMap<String, Digest>,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
pub struct Gcc {
    pub oldest: u64,
    pub oldest_for_torch: u64,
    /// The newest that is chosen when no version is named.
    pub newest_unasked: u64,
    /// For each gcc, the N of the `libstdc++.so.6.0.N` that its output needs.
    libstdcxx: BTreeMap<u64, u64>,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
pub struct Cuda {
    /// For a build with no torch.
    pub default: Version,
    /// The packages of the compiler and the runtime.
    pub conda: Vec<String>,
    /// The names in `host.libraries` that are parts of the toolkit.
    pub libraries: Vec<String>,
    /// The packages that come with any of those libraries.
    pub with_libraries: Vec<String>,
    /// The first version whose compiler is on the package index.
    pub pip_from: Version,
    pub pip: String,
    /// In order. Each row holds up to the next.
    pub releases: Vec<Release>,
    of_torch: Vec<OfTorch>,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
pub struct Release {
    pub version: Version,
    /// The newest host compilers that its nvcc takes.
    pub gcc: u64,
    pub clang: u64,
    pub oldest_target: u32,
}

#[derive(Deserialize)]
struct OfTorch {
    torch: VersionSpecifiers,
    cuda: Version,
}

#[derive(Deserialize)]
struct RocmIndex {
    from: Version,
    index: String,
}

impl Providers {
    /// The newest ROCm is at least this one.
    pub fn last_known_rocm(&self) -> Option<&Version> {
        self.rocm.last().map(|row| &row.from)
    }

    /// With no version, the index of the newest.
    pub fn rocm_index(&self, version: Option<&Version>) -> Option<&str> {
        self.rocm.iter().rfind(|row| version.is_none_or(|version| *version >= row.from)).map(|row| row.index.as_str())
    }
}

impl Gcc {
    /// The newest gcc whose output runs with `libstdc++.so.6.0.N`.
    pub fn newest_for(&self, libstdcxx: u64) -> Option<u64> {
        self.libstdcxx.iter().rfind(|(_, needed)| **needed <= libstdcxx).map(|(gcc, _)| *gcc)
    }
}

impl Cuda {
    /// `None` for a version that no provider has.
    pub fn release(&self, version: &Version) -> Option<&Release> {
        self.releases.iter().rfind(|release| release.version <= *version)
    }

    /// The CUDA of the package index's torch.
    pub fn of_torch(&self, torch: &Version) -> &Version {
        self.of_torch.iter().find(|row| row.torch.contains(torch)).map_or(&self.default, |row| &row.cuda)
    }
}
