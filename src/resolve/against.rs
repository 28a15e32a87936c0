//! Holds the GPU platform and the toolkit to the torch that a build extends, where that is installed or given as a file.

use camino::Utf8PathBuf;

use super::draft::Draft;
use super::request::Purpose;
use super::surveyor::Surveyor;
use super::template_facts;
use crate::error::{Error, Lack, Result};
use crate::host;
use crate::model::against::{ROCM_PACKAGE, TORCH, Torch};
use crate::model::arch::Gpu;
use crate::model::component::Component;
use crate::model::profile::Profile;
use crate::model::source::Source;
use crate::model::versions::toolkit_version;
use crate::sys::files;
use crate::toolchain::Toolkit;
use crate::wheel::foreign;

/// The environment's torch or a given wheel's, if the profile builds anything that extends it.
pub fn torch(draft: &Draft, profile: &Profile) -> Option<Torch> {
    let given = || match &profile.components.iter().find(|component| component.name == TORCH)?.source {
        source @ Source::Path(wheel) if source.is_wheel() => foreign::torch(wheel),
        _ => None,
    };
    profile.components.iter().any(Component::extends_torch).then(|| given().or(draft.torch().cloned())).flatten()
}

fn describe(draft: &Draft, torch: &Torch) -> String {
    format!("the {} torch {}", if draft.torch() == Some(torch) { "environment's" } else { "given" }, torch.release)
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

pub fn check_platform(draft: &Draft, torch: Option<&Torch>, gpu: Gpu) -> Result<()> {
    // Until its source has been read, it is only a guess that a package extends torch.
    let is_guess = draft.profile.package.as_ref().is_some_and(|package| package.facts.is_none());
    match torch.filter(|torch| gpu != Gpu::None && gpu != torch.gpu && !is_guess) {
        Some(torch) => Err(Error::input(format!(
            "{} is built for {}, and the targets are for {gpu}",
            describe(draft, torch),
            torch.gpu
        ))
        .help(format!("choose targets that fit with --arch, or use a torch for {gpu}"))),
        None => Ok(()),
    }
}

/// Where the environment itself may hold a CUDA toolkit, from pip or from conda.
pub fn toolkit_folders(draft: &Draft) -> Vec<Utf8PathBuf> {
    let Some(against) = &draft.against else { return Vec::new() };
    let from_pip = against.sites.iter().flat_map(|site| files::matching(site, "nvidia/cu[0-9]*"));
    from_pip.chain([against.root.clone()]).collect()
}

pub fn check_toolkit(
    surveyor: &mut Surveyor,
    profile: &Profile,
    torch: Option<&Torch>,
    toolkit: Option<&Toolkit>,
) -> Result<()> {
    let Some((torch, toolkit)) = torch.zip(toolkit) else { return Ok(()) };
    let (own, gpu) = (toolkit.runtime_version(), torch.gpu);
    let Some(wanted @ (major, minor)) = torch.toolkit.filter(|wanted| *wanted != own) else { return Ok(()) };
    // torch states the version of HIP, which is not always ROCm's.
    let runtime = if gpu == Gpu::Rocm { "HIP " } else { "" };
    let mismatch = format!(
        "the toolkit is {gpu} {}, and {} was built with {runtime}{major}.{minor}",
        toolkit.version(),
        describe(surveyor.draft, torch)
    );
    if !profile.components.iter().any(Component::compiles) {
        return Ok(());
    }
    if profile.can_mix_toolkits(&toolkit_version(wanted), &toolkit_version(own)) {
        surveyor.warn(format!("{mismatch}; most extensions accept that"));
        return Ok(());
    }
    let error = Error::host(mismatch);
    let error = match (gpu, surveyor.draft.against.as_ref().and_then(|against| against.packages.get(ROCM_PACKAGE))) {
        // `--provision` never replaces a toolkit that was named.
        _ if surveyor.request.toolkit.is_some() => {
            error.help("name another with --toolkit, or give --provision in its place")
        }
        (Gpu::Cuda, _) => error.lacks(Lack::Cuda).help(format!("name a CUDA {major}.{minor} with --toolkit")),
        (_, Some(rocm)) => error.help(format!("install `rocm[devel]=={rocm}` in the environment, or give --provision")),
        (_, None) => error.help(format!("name a ROCm that has HIP {major}.{minor} with --toolkit")),
    };
    surveyor.needed_by::<()>(Purpose::Script, Err(error)).map(drop)
}
