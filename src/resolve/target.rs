//! The GPU targets: from the options, the shell, the profile, or this machine.

use super::request::Purpose;
use super::surveyor::Surveyor;
use crate::error::{Error, Result};
use crate::host;
use crate::model::arch::{Arch, Gpu, Target};
use crate::model::profile::{Profile, ProfileSettings};

/// `default` is the GPU platform where neither the profile nor a target names one.
pub fn choose(surveyor: &mut Surveyor, name: &str, profile: &ProfileSettings, default: Option<Gpu>) -> Result<Target> {
    if surveyor.request.arch.as_deref().is_some_and(|list| list.eq_ignore_ascii_case("cpu"))
        && profile.gpu.is_none_or(|gpu| gpu == Gpu::None)
    {
        return Ok(Target { gpu: Gpu::None, arch: Vec::new() });
    }
    let variables = if surveyor.draft.record.is_some() { &[] } else { arch_variables(profile.gpu.or(default)) };
    let mut arch = match surveyor.request.arch.clone().or_else(|| surveyor.take_variable(variables, "--arch")) {
        Some(list) => Arch::parse_some(&list)?,
        None => profile.arch.clone(),
    };
    let gpu = profile.gpu.or(arch.first().map(Arch::gpu)).or(default).unwrap_or(Gpu::None);
    let facts = surveyor.draft.profile.package.as_ref().and_then(|package| package.facts.as_ref());
    if arch.is_empty() && profile.gpu.or(default).is_none() && facts.is_some_and(|facts| facts.has_kernels) {
        let none = Error::host("the package has GPU kernels, and this machine has no GPU to take the target from")
            .help("name the targets, as in --arch 8.0 or --arch gfx90a; --arch cpu builds it without its kernels");
        surveyor.needed_by::<()>(Purpose::Script, Err(none))?;
    }
    if let Some(other) = arch.first().filter(|first| first.gpu() != gpu) {
        return Err(Error::input(format!("{other} is a target for {}, and {name} builds for {gpu}", other.gpu()))
            .help("choose targets that fit, or change `gpu` in the profile's [target]"));
    }
    // `fetch` often runs on a login node, whose GPU is not the job's. But the choice of a toolkit to download needs targets.
    let downloads_tools = surveyor.request.switches.provision || !surveyor.request.tools.is_empty();
    if arch.is_empty() && gpu != Gpu::None && (surveyor.purpose != Purpose::Fetch || downloads_tools) {
        arch = host::gpus::find(gpu);
        if let Some(version) = host::gpus::amd_override(&surveyor.exported, None).filter(|_| gpu == Gpu::Rocm) {
            arch = if arch.is_empty() { Arch::parse_list(&version)? } else { arch };
            surveyor.note(format!("{} makes the GPU run as {version}, so that is the target", host::gpus::OVERRIDE));
        }
        let example = if gpu == Gpu::Rocm { "gfx90a" } else { "8.0" };
        let none = Error::host(format!("this machine has no GPU for {gpu} to take the target from"))
            .help(format!("name the targets, as in --arch {example}"));
        surveyor.needed_by(Purpose::Script, arch.first().ok_or(none))?;
    }
    let is_kept = |kept: &&Arch| kept.gpu() == gpu && arch.iter().all(|own| own.plain() != kept.plain());
    let kept: Vec<_> = surveyor.draft.kept_targets.iter().filter(is_kept).cloned().collect();
    if !kept.is_empty() && !arch.is_empty() {
        let names = Target { gpu, arch: kept.clone() }.join(Arch::to_string, ", ");
        surveyor
            .note(format!("the installed {name} has code for {names}, which it keeps; --drop-targets leaves that out"));
        arch.extend(kept);
        arch.sort();
    }
    Ok(Target { gpu, arch })
}

/// `--force` becomes a setting, so that the record holds it, and no build without it gets such a wheel from a cache.
pub fn apply_force(surveyor: &Surveyor, profile: &mut Profile, target: &Target) {
    if surveyor.request.switches.force && surveyor.draft.record.is_none() && target.gpu != Gpu::None {
        for enforced in profile.components.iter_mut().map(|component| &mut component.enforced) {
            enforced.allows_missing_kernels |= enforced.targets;
        }
    }
}

pub fn note_overriding_variables(surveyor: &mut Surveyor, profile: &Profile, target: &Target) {
    let (variables, arch) = (arch_variables(Some(target.gpu)), &target.arch);
    let layers = profile.components.iter().map(|component| &component.env).chain([&profile.env, &surveyor.request.env]);
    for (name, list) in layers.flatten().filter(|(name, _)| variables.contains(&name.as_str())) {
        if Arch::parse_list(list).ok().as_ref() != Some(arch) {
            surveyor.note(format!("{name} is set to {list}, which wins over the build's own targets"));
        }
    }
}

fn arch_variables(gpu: Option<Gpu>) -> &'static [&'static str] {
    match gpu {
        Some(Gpu::Rocm) => &["PYTORCH_ROCM_ARCH"],
        Some(Gpu::Cuda) => &["TORCH_CUDA_ARCH_LIST"],
        Some(Gpu::None) => &[],
        None => &["PYTORCH_ROCM_ARCH", "TORCH_CUDA_ARCH_LIST"],
    }
}
