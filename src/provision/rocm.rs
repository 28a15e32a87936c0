//! Chooses the wheels of ROCm to download, by the targets and the environment.

use std::collections::BTreeSet;

use pep440_rs::Version;

use crate::error::{Error, Result};
use crate::model::against::ROCM_PACKAGE;
use crate::model::arch::Arch;
use crate::model::providers::PROVIDERS;
use crate::model::versions::toolkit_version;
use crate::resolve::Resolved;
use crate::sys::env;
use crate::toolchain::Toolkit;

/// Names a mirror of AMD's index, or the index of its nightly builds.
const INDEX_VARIABLE: &str = "WHEELKILN_ROCM_INDEX";
/// Starts the name of the extra that brings one target's kernels.
const DEVICE_EXTRA: &str = "device-";
/// AMD's wheels have no earlier target.
const OLDEST_TARGET: &str = "gfx900";

pub struct Needs {
    processors: BTreeSet<String>,
    /// The version of AMD's wheels in the environment.
    installed: Option<Version>,
    /// The HIP of a torch that is already built, whose extensions need the same major version.
    of_torch: Option<(u32, u32)>,
}

impl Needs {
    pub fn of(build: &Resolved) -> Self {
        let components = &build.profile.components;
        let installed = components.iter().find_map(|own| build.env(own).packages().get(ROCM_PACKAGE)?.parse().ok());
        let of_torch = build.ready_torch.as_ref().and_then(|torch| torch.toolkit);
        Self { processors: build.target.arch.iter().map(Arch::processor).collect(), installed, of_torch }
    }

    /// Whether a toolkit of the host's will do.
    pub fn are_met_by(&self, toolkit: &Toolkit) -> bool {
        self.of_torch.is_none_or(|(major, _)| major == toolkit.runtime_version().0)
    }

    /// The version that the user named, or else the environment's. `None` stands for the newest.
    pub fn version(&self, named: Option<&Version>) -> Option<Version> {
        let of_torch = self.of_torch.map(toolkit_version);
        named.or(self.installed.as_ref()).cloned().or(of_torch)
    }

    pub fn requirement(&self, version: Option<&Version>) -> Result<String> {
        if let Some(name) =
            self.processors.iter().find(|name| (name.len(), &name[..]) < (OLDEST_TARGET.len(), OLDEST_TARGET))
        {
            return Err(absent(&format!("for {name}")));
        }
        let versions = match version {
            Some(version) if version.any_prerelease() && env::var(INDEX_VARIABLE).is_none() => {
                return Err(Error::input(format!("ROCm {version} is not in the index of AMD's releases"))
                    .help(format!("set {INDEX_VARIABLE} to the index that it came from")));
            }
            Some(version) if version.any_prerelease() => format!("=={version}"),
            Some(version) if index(Some(version)).is_none() => return Err(absent(&version.to_string())),
            Some(version) => format!("=={}.*", Version::new(version.release())),
            None => String::new(),
        };
        let devices: String = self.processors.iter().flat_map(|name| [",", DEVICE_EXTRA, name]).collect();
        Ok(format!("{ROCM_PACKAGE}[libraries,devel{devices}]{versions}"))
    }
}

pub fn index(version: Option<&Version>) -> Option<String> {
    env::var(INDEX_VARIABLE).or(PROVIDERS.rocm_index(version).map(str::to_owned))
}

/// uv only warns of an extra that does not exist. `solved` names the packages that it chose for `requirement`.
pub fn require_devices(requirement: &str, solved: &[&str]) -> Result<()> {
    let mut processors = requirement.split([',', ']']).filter_map(|extra| extra.strip_prefix(DEVICE_EXTRA));
    let unsolved = processors.find(|processor| !solved.iter().any(|name| name.ends_with(processor)));
    unsolved.map_or(Ok(()), |processor| Err(absent(&format!("for {processor}"))))
}

fn absent(what: &str) -> Error {
    Error::input(format!("AMD's wheels have no ROCm {what}")).help("install one, and name its folder with --toolkit")
}
