//! Versions that must go together: Python with the package, and the CUDA toolkit with torch.

use pep440_rs::{Version, VersionSpecifiers};

use super::Findings;
use crate::error::Error;
use crate::host::Toolkit;
use crate::model::component::Component;
use crate::plan::Context;
use crate::python;

/// Uses what is known by now: the profile, the source once it is fetched, and the environment once it is made.
pub fn examine(context: &Context, component: &Component, findings: &mut Findings) {
    let project = context.facts[&component.name].project.as_ref();
    let wishes = [component.host.python.as_ref(), project.and_then(|project| project.requires_python.as_ref())];
    if let Ok(version) = context.python.version.parse::<Version>()
        && let Some(wish) = wishes
            .into_iter()
            .flatten()
            .find(|wish| wish.parse::<VersionSpecifiers>().is_ok_and(|wish| !wish.contains(&version)))
    {
        findings.refuse(
            Error::host(format!("{} needs Python {wish}, and this is {version}", component.name))
                .help("choose another with --python VERSION; `uv python install VERSION` gets one with no root"),
        );
    }
}

/// Only for an environment that is up to date: an old one may hold another torch.
pub fn examine_environment(context: &Context, component: &Component, findings: &mut Findings) {
    let Some(Toolkit::Cuda(cuda)) = &context.toolkit else { return };
    let Some(wanted) = python::torch_cuda_version(&context.folders.home(&component.name).venv()) else { return };
    let (ours, theirs) = (format!("{}.{}", cuda.version.0, cuda.version.1), format!("{}.{}", wanted.0, wanted.1));
    let mismatch =
        format!("the toolkit is CUDA {ours}, and the torch that {} builds against has CUDA {theirs}", component.name);
    if wanted.0 != cuda.version.0 {
        findings.refuse(Error::host(mismatch).help(format!(
            "name a CUDA {theirs} toolkit with --toolkit (from conda-forge, with no root: cuda-version={theirs} cuda-nvcc), or require a torch for CUDA {ours}"
        )));
    } else if wanted != cuda.version {
        findings.warn(format!("{mismatch}; most extensions accept that, but apex does not"));
    }
}
