//! Has a build script's questions about the GPU answered with the targets, so that a login node builds what a GPU node would.

use super::installer::Installer;
use super::unit::Unit;
use crate::model::arch::{Arch, Gpu};
use crate::model::env::{Environment, GPUS_VARIABLE, Origin};
use crate::model::shell;
use crate::model::step::Action;
use crate::python::GPU_QUERIES_MODULE;
use crate::resolve::Resolved;
use crate::toolchain::Toolkit;

pub fn answer(build: &Resolved, unit: &Unit, installer: &Installer, env: &mut Environment) -> Vec<Action> {
    match env.get(GPUS_VARIABLE) {
        Some(own) if own.value == "off" => return Vec::new(),
        Some(_) => {}
        None => env.set(GPUS_VARIABLE, build.target.join(Arch::for_torch, " "), Origin::Target),
    }
    let programs: &[_] = match build.target.gpu {
        Gpu::Cuda => &["nvidia-smi", "nvptx-arch", "__nvcc_device_query"],
        Gpu::Rocm => &["rocminfo", "rocm_agent_enumerator", "amdgpu-arch", "offload-arch"],
        Gpu::None => &[],
    };
    let (site, version) = (installer.site(), build.toolkit.as_ref().map(Toolkit::version).unwrap_or_default());
    let module = site.join("wheelkiln_gpus.py");
    let script = |name: &&str| {
        let command = shell::join([installer.python().as_str(), "-I", "-S", module.as_str(), name, &version]);
        Action::script(unit.dir.wrappers().join(name), &command)
    };
    let mut actions: Vec<_> = programs.iter().map(script).collect();
    actions.push(Action::write(site.join("wheelkiln_gpus.pth"), "import wheelkiln_gpus; wheelkiln_gpus.start()\n"));
    actions.push(Action::write(module, GPU_QUERIES_MODULE));
    actions
}
