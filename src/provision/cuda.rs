//! Chooses the version of CUDA to download, by the targets and the torch.

use pep440_rs::Version;

use crate::error::{Error, Result};
use crate::model::arch::{Arch, Gpu};
use crate::model::providers::PROVIDERS;
use crate::model::versions::{Aspect, Combination, VERSIONS, toolkit_version};
use crate::resolve::{Resolved, takes_pypis_torch};

const JETSON_MARK: &str = "/etc/nv_tegra_release";

pub struct Needs<'a> {
    build: &'a Resolved,
    /// The version of the torch that is built or extended.
    torch: Option<Version>,
    /// The CUDA of a torch that is already built, whose extensions need the same major version.
    of_torch: Option<Version>,
}

impl<'a> Needs<'a> {
    pub fn of(build: &'a Resolved) -> Self {
        if let Some(torch) = &build.ready_torch {
            let of_torch = torch.toolkit.map(toolkit_version);
            return Self { build, torch: torch.release.parse().ok(), of_torch };
        }
        let torch = build.profile.torch().cloned();
        let published = torch.as_ref().filter(|_| takes_pypis_torch(&build.profile, Gpu::Cuda, &build.pip));
        let of_torch = published.map(|torch| PROVIDERS.cuda.of_torch(torch).clone());
        Self { build, torch, of_torch }
    }

    /// Whether a toolkit of the host's will do.
    pub fn are_met_by(&self, cuda: &Version) -> bool {
        let with = Combination {
            gpu: self.build.target.gpu,
            arch: Vec::new(),
            toolkit: Some(cuda.clone()),
            gcc: None,
            python: None,
        };
        let builds_torch = |torch: &Version| VERSIONS.series(torch).suits(&[Aspect::Toolkit], &with);
        self.clash(cuda).is_none() && (self.of_torch.is_some() || self.torch.as_ref().is_none_or(builds_torch))
    }

    /// The version that the user named, made whole, or else the closest to torch's that knows the targets.
    pub fn choose(&self, named: Option<&Version>) -> Result<Version> {
        let table = &PROVIDERS.cuda;
        let usual = self.torch.as_ref().map_or(&table.default, |torch| table.of_torch(torch));
        let installed = self.of_installed_torch();
        let usual = self.of_torch.as_ref().or(installed.as_ref()).unwrap_or(usual);
        let all = table.releases.iter().map(|release| &release.version);
        let (later, earlier): (Vec<_>, Vec<_>) = all.partition(|version| *version > usual);
        let mut candidates: Vec<_> =
            [usual].into_iter().chain(later).chain(earlier.into_iter().rev()).cloned().collect();
        match named.map(Version::release) {
            Some([major, minor, ..]) => candidates = vec![Version::new([*major, *minor])],
            Some([major]) => {
                candidates.retain(|version| version.release()[0] == *major);
                candidates.push(Version::new([*major, 0]));
            }
            _ => {}
        }
        let fault = |version: &Version| {
            let absent = || table.release(version).is_none().then(|| "no provider has its nvcc".to_owned());
            self.clash(version).or_else(absent)
        };
        candidates.iter().find(|version| fault(version).is_none()).cloned().ok_or_else(|| {
            let (first, others) = (&candidates[0], &candidates[1..]);
            let other =
                others.iter().find(|version| self.target_clash(version).is_none() && fault(version) != fault(first));
            let reasons = [first]
                .into_iter()
                .chain(other)
                .filter_map(|version| Some(format!("CUDA {version}: {}", fault(version)?)));
            reasons
                .fold(Error::input("no CUDA that can be downloaded suits this build"), Error::note)
                .help("change the targets, the torch or --tool cuda, or name a toolkit of the host's with --toolkit")
        })
    }

    /// A package that does not extend torch still shares CUDA's libraries with it, once both are imported.
    fn of_installed_torch(&self) -> Option<Version> {
        let torch = self.build.profile.components.iter().find_map(|component| self.build.env(component).torch())?;
        torch.toolkit.filter(|_| torch.gpu == Gpu::Cuda).map(toolkit_version)
    }

    fn clash(&self, cuda: &Version) -> Option<String> {
        let of_torch = self
            .of_torch
            .as_ref()
            .filter(|own| !self.build.profile.can_mix_toolkits(own, cuda))
            .zip(self.torch.as_ref());
        self.target_clash(cuda).or(of_torch.map(|(own, torch)| format!("torch {torch} was built with CUDA {own}")))
    }

    fn target_clash(&self, cuda: &Version) -> Option<String> {
        let oldest = PROVIDERS.cuda.release(cuda).map_or(0, |release| release.oldest_target);
        self.build.target.arch.iter().find_map(|arch| match VERSIONS.first_cuda(std::slice::from_ref(arch)) {
            Some(first) if first > cuda => Some(format!("the target {} needs CUDA {first} or later", arch.for_torch())),
            _ => matches!(arch, Arch::Nvidia { number, .. } if *number < oldest)
                .then(|| format!("it no longer compiles for {}", arch.for_torch())),
        })
    }
}

/// Before CUDA 13, a Jetson has its own builds of CUDA and of its libraries.
pub fn refuse_on_jetson(cuda: &Version) -> Result<()> {
    if cuda.release()[0] >= 13 || !std::path::Path::new(JETSON_MARK).exists() {
        return Ok(());
    }
    Err(Error::input(format!(
        "the Arm packages of CUDA {cuda} and its libraries are for servers, and this is a Jetson"
    ))
    .help("install JetPack's, and name its toolkit with --toolkit"))
}
