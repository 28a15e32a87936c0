//! Tools that wheelkiln downloads: as a user names them, as providers are asked for them, and as a record pins them.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use pep440_rs::Version;
use serde::{Deserialize, Serialize};

use super::arch::Gpu;
use super::component::is_name;
use super::digest::Digest;
use super::providers::PLATFORM;
use crate::error::{Error, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Tool {
    Gcc,
    Clang,
    Glibc,
    Cuda,
    Cudnn,
    Nccl,
    Rocm,
    Python,
}

/// A version may leave out its later parts.
pub type Tools = BTreeMap<Tool, Version>;

/// How a build uses a toolchain's packages.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Usage {
    /// The tools that replace the host's. Others may be there only as dependencies.
    pub tools: BTreeSet<Tool>,
    /// Whether its headers and libraries are on the search paths.
    pub libraries: bool,
    pub static_libstdcxx: bool,
}

/// What the providers are asked for.
#[derive(Debug, Default, Serialize)]
pub struct ToolRequest {
    pub usage: Usage,
    /// Match specs for conda-forge.
    pub conda: BTreeSet<String>,
    /// A requirement for NVIDIA's or AMD's wheels.
    pub pip: Option<String>,
}

/// Records hold this, so it is a stored format. It names no mirror.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Toolchain {
    #[serde(flatten)]
    pub usage: Usage,
    pub conda: BTreeMap<String, Pinned>,
    pub pip: BTreeMap<String, Pinned>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Pinned {
    pub version: String,
    /// conda's build string, or a wheel's tags.
    pub build: String,
    /// The file's name, which for conda comes after its platform's folder.
    pub file: String,
    pub sha256: Digest,
    pub size: u64,
}

impl Tool {
    pub const NAMES: [(&str, Self); 8] = [
        ("gcc", Self::Gcc),
        ("clang", Self::Clang),
        ("glibc", Self::Glibc),
        ("cuda", Self::Cuda),
        ("cudnn", Self::Cudnn),
        ("nccl", Self::Nccl),
        ("rocm", Self::Rocm),
        ("python", Self::Python),
    ];

    pub fn with_version(name: &str, version: &str) -> Result<(Self, Version)> {
        let known = Self::NAMES.iter().find(|(known, _)| known.eq_ignore_ascii_case(name.trim()));
        let (_, tool) = known.ok_or_else(|| {
            Error::input(format!("`{name}` is no tool that can be downloaded"))
                .suggest(name, Self::NAMES.map(|row| row.0))
        })?;
        let numbers = version.trim().trim_end_matches(".*").split('.').map(str::parse).collect::<Result<Vec<u64>, _>>();
        let numbers = numbers.map_err(|_| {
            Error::input(format!("`{version}` is no version of {tool}")).help("give numbers alone, such as 12 or 12.4")
        })?;
        Ok((*tool, Version::new(numbers)))
    }

    /// The back end that it is for, unless every build can use it.
    pub fn gpu(self) -> Option<Gpu> {
        match self {
            Self::Cuda | Self::Cudnn | Self::Nccl => Some(Gpu::Cuda),
            Self::Rocm => Some(Gpu::Rocm),
            Self::Gcc | Self::Clang | Self::Glibc | Self::Python => None,
        }
    }

    /// The package whose version is the tool's.
    pub fn package(self) -> String {
        match self {
            Self::Gcc => format!("gxx_impl_{PLATFORM}"),
            Self::Glibc => format!("sysroot_{PLATFORM}"),
            Self::Clang => "clangxx".into(),
            Self::Cuda => "cuda-version".into(),
            Self::Cudnn | Self::Nccl | Self::Rocm | Self::Python => self.to_string(),
        }
    }
}

impl fmt::Display for Tool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl ToolRequest {
    pub fn is_empty(&self) -> bool {
        self.conda.is_empty() && self.pip.is_none()
    }
}

impl fmt::Display for ToolRequest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.conda.iter().chain(&self.pip).map(String::as_str).collect::<Vec<_>>().join(" "))
    }
}

impl Toolchain {
    pub fn digest(&self) -> Digest {
        Digest::of(serde_json::json!(self).to_string())
    }

    pub fn uses(&self, tool: Tool) -> bool {
        self.usage.tools.contains(&tool)
    }

    pub fn version(&self, tool: Tool) -> Option<Version> {
        let of_pip = || self.pip.get(if tool == Tool::Cuda { "cuda-toolkit" } else { "rocm" });
        let of_pip = matches!(tool, Tool::Cuda | Tool::Rocm).then(of_pip).flatten();
        of_pip.or(self.conda.get(&tool.package()))?.version.parse().ok()
    }

    pub fn packages(&self) -> impl Iterator<Item = (&String, &Pinned)> {
        self.conda.iter().chain(&self.pip)
    }

    /// A record is untrusted, and these texts become paths and addresses.
    pub fn has_plain_names(&self) -> bool {
        let is_plain = |text: &str| is_name(&format!("a{}", text.replace(['+', '!'], "_"))) && !text.starts_with('.');
        let has_plain_file =
            |pin: &Pinned, parts| pin.file.split('/').count() == parts && pin.file.split('/').all(is_plain);
        self.packages().all(|(name, pin)| is_plain(name) && is_plain(&pin.version))
            && self.conda.values().all(|pin| has_plain_file(pin, 2))
            && self.pip.values().all(|pin| has_plain_file(pin, 1))
    }
}

/// Names the tools, or with none in use the programs that help a build.
impl fmt::Display for Toolchain {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let tools = Tool::NAMES.iter().filter_map(|(name, tool)| Some(format!("{name} {}", self.version(*tool)?)));
        let helpers = HELPERS.iter().filter_map(|name| Some(format!("{name} {}", self.conda.get(*name)?.version)));
        let names: Vec<_> = tools.chain(helpers).chain(self.usage.libraries.then(|| "libraries".into())).collect();
        f.write_str(&names.join(", "))
    }
}

impl Pinned {
    pub fn file_name(&self) -> &str {
        self.file.rsplit('/').next().unwrap_or_default()
    }
}

/// Programs that do not change a wheel, so no record pins them. conda-forge's packages have the same names.
pub const HELPERS: [&str; 4] = ["uv", "ccache", "git", "make"];
