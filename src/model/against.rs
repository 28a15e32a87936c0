//! An environment of the user's that a package is built against.

use std::collections::{BTreeMap, BTreeSet};

use camino::Utf8PathBuf;
use pep508_rs::MarkerEnvironment;
use serde::{Deserialize, Serialize};

use super::arch::Gpu;
pub use super::component::TORCH;
use super::component::normalise;
use super::env::Variables;

/// The top one of AMD's wheels, whose extras bring the others.
pub const ROCM_PACKAGE: &str = "rocm";

/// Versions, by normalised name.
pub type Installed = BTreeMap<String, String>;

#[derive(Clone, Debug, Deserialize, PartialEq)]
pub struct Against {
    pub root: Utf8PathBuf,
    /// The tag of its Python's extensions, such as `cpython-311-x86_64-linux-gnu`.
    pub abi: String,
    /// The folder that packages are installed in.
    pub site: Utf8PathBuf,
    /// The real paths of all folders of packages that its Python searches, in that order.
    pub sites: Vec<Utf8PathBuf>,
    pub packages: Installed,
    /// The folders of the packages that are installed in place, by normalised name.
    pub editable: BTreeMap<String, Utf8PathBuf>,
    /// What takes part in a build without being imported by name: `.pth` files by file name, and build plugins by package.
    pub hooks: BTreeMap<String, String>,
    /// The headers and libraries below its top, which a project may look for in `sys.prefix`.
    pub native: Vec<Utf8PathBuf>,
    /// For each package that `add` has installed, the component that it was adding.
    pub added: BTreeMap<String, String>,
    /// The variables with which its Python sees those folders.
    #[serde(skip)]
    pub variables: Variables,
    pub markers: MarkerEnvironment,
    pub torch: Option<Torch>,
}

#[derive(Clone, Debug, Serialize, Deserialize, PartialEq)]
pub struct Torch {
    /// Without its local part.
    pub release: String,
    pub gpu: Gpu,
    /// The major and minor version of the CUDA or HIP that it was built with.
    pub toolkit: Option<(u32, u32)>,
    /// Tells two builds of one version apart, as by their C++ ABI.
    pub digest: String,
}

impl Against {
    pub fn python(&self) -> Utf8PathBuf {
        self.root.join("bin/python")
    }

    /// The hooks and the native files as text, without those that installing `package` itself adds.
    pub fn hooks_except(&self, package: &str) -> Vec<String> {
        let own = format!("-{}-", normalise(package));
        let is_own = |name: &str| format!("-{}-", normalise(name)).contains(&own);
        let hooks = self.hooks.iter().filter(|(name, _)| !is_own(name)).map(|(name, text)| format!("{name} {text}"));
        hooks.chain(self.native.iter().map(Utf8PathBuf::to_string)).collect()
    }
}

/// What a package's source tells of how to build it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[expect(clippy::struct_excessive_bools, reason = "these are independent facts")]
pub struct PackageFacts {
    pub name: Option<String>,
    pub extends_torch: bool,
    pub has_kernels: bool,
    /// The variables that its build files read. A name that ends in `_` stands for all that start with it.
    pub variables: BTreeSet<String>,
    pub no_simd_with_epoch: bool,
    /// Whether one of its CMake files looks for torch, perhaps only for an optional part.
    #[serde(default)]
    pub may_use_torch: bool,
    /// Whether it has any file for a compiler.
    #[serde(default)]
    pub has_native_code: bool,
    #[serde(default)]
    pub sdist: Option<SdistFacts>,
}

/// What an sdist's metadata says.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct SdistFacts {
    pub name: String,
    pub version: String,
    pub requires_python: Option<String>,
    /// Without those of its extras.
    pub dependencies: Vec<String>,
    /// As it would follow `git+`.
    pub repository: Option<String>,
}
