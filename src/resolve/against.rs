//! Holds the GPU platform and the toolkit to the torch of the environment that a build is against.

use camino::Utf8PathBuf;

use super::draft::Draft;
use super::request::Purpose;
use super::surveyor::Surveyor;
use super::template_facts;
use crate::error::{Error, Lack, Result};
use crate::host;
use crate::model::against::{ROCM_PACKAGE, Torch};
use crate::model::arch::Gpu;
use crate::model::component::Component;
use crate::model::profile::Profile;
use crate::sys::files;
use crate::toolchain::Toolkit;

/// The environment's torch, if the profile builds anything that extends it.
pub fn torch<'a>(draft: &'a Draft, profile: &Profile) -> Option<&'a Torch> {
    draft.torch().filter(|_| profile.components.iter().any(Component::extends_torch))
}

/// The GPU platform where neither the profile nor a target names one: torch's, or for other packages with kernels this machine's.
pub fn default_gpu(draft: &Draft) -> Result<Option<Gpu>> {
    if draft.against.is_none() {
        return Ok(None);
    }
    let profile = template_facts::for_cpu(&draft.profile, &draft.request.settings, draft.torch())?;
    let of_machine = || {
        draft.profile.package.as_ref()?.facts.as_ref().filter(|facts| facts.has_kernels)?;
        [Gpu::Cuda, Gpu::Rocm].into_iter().find(|gpu| !host::gpus::find(*gpu).is_empty())
    };
    Ok(torch(draft, &profile).map(|torch| torch.gpu).or_else(of_machine))
}

pub fn check_platform(draft: &Draft, profile: &Profile, gpu: Gpu) -> Result<()> {
    // Until its source has been read, it is only a guess that a package extends torch.
    let is_guess = draft.profile.package.as_ref().is_some_and(|package| package.facts.is_none());
    match torch(draft, profile).filter(|torch| gpu != Gpu::None && gpu != torch.gpu && !is_guess) {
        Some(torch) => Err(Error::input(format!(
            "the environment's torch {} is built for {}, and the targets are for {gpu}",
            torch.release, torch.gpu
        ))
        .help(format!("choose targets that fit with --arch, or install a torch for {gpu}"))),
        None => Ok(()),
    }
}

/// Where the environment itself may hold a CUDA toolkit, from pip or from conda.
pub fn toolkit_folders(draft: &Draft) -> Vec<Utf8PathBuf> {
    let Some(against) = &draft.against else { return Vec::new() };
    let from_pip = against.sites.iter().flat_map(|site| files::matching(site, "nvidia/cu[0-9]*"));
    from_pip.chain([against.root.clone()]).collect()
}

pub fn check_toolkit(surveyor: &mut Surveyor, profile: &Profile, toolkit: Option<&Toolkit>) -> Result<()> {
    let Some((torch, toolkit)) = torch(surveyor.draft, profile).zip(toolkit) else { return Ok(()) };
    let (own, gpu) = (toolkit.runtime_version(), torch.gpu);
    let Some(wanted @ (major, minor)) = torch.toolkit.filter(|wanted| *wanted != own) else { return Ok(()) };
    // torch states the version of HIP, which is not always ROCm's.
    let runtime = if gpu == Gpu::Rocm { "HIP " } else { "" };
    let mismatch = format!(
        "the toolkit is {gpu} {}, and the environment's torch {} was built with {runtime}{major}.{minor}",
        toolkit.version(),
        torch.release
    );
    if !profile.components.iter().any(Component::compiles) {
        return Ok(());
    }
    if wanted.0 == own.0 && !profile.components.iter().any(|component| component.host.same_toolkit) {
        surveyor.warn(format!("{mismatch}; most extensions accept that"));
        return Ok(());
    }
    let error = Error::host(mismatch);
    let error = match (gpu, surveyor.draft.against.as_ref().and_then(|against| against.packages.get(ROCM_PACKAGE))) {
        (Gpu::Cuda, _) => error.lacks(Lack::Cuda).help(format!("name a CUDA {major}.{minor} with --toolkit")),
        (_, Some(rocm)) => error.help(format!("install `rocm[devel]=={rocm}` in the environment, or give --provision")),
        (_, None) => error.help(format!("name a ROCm that has HIP {major}.{minor} with --toolkit")),
    };
    surveyor.needed_by::<()>(Purpose::Script, Err(error)).map(drop)
}
