//! What the GPU ecosystem reads: variables for the target, and a toolkit in the layout that it expects.

use camino::Utf8PathBuf;

use super::layout::Home;
use super::{Context, stand_ins};
use crate::host::Toolkit;
use crate::host::cuda::Cuda;
use crate::host::rocm::{self, Rocm};
use crate::model::arch::{Arch, Gpu};
use crate::model::component::Component;
use crate::model::env::{Environment, Origin};
use crate::model::launch::{ANCHOR_HEADER, Role};
use crate::model::step::Action;
use crate::sys::files;

pub fn set_variables(env: &mut Environment, context: &Context, component: &Component, home: &Home) {
    let mut set = |names: &[&str], value: &str| names.iter().for_each(|name| env.set(name, value, Origin::Target));
    let target = &context.target;
    // Both are always set: PyTorch takes either for on unless it is told otherwise.
    set(&["USE_ROCM"], if target.gpu == Gpu::Rocm { "1" } else { "0" });
    set(&["USE_CUDA"], if target.gpu == Gpu::Cuda { "1" } else { "0" });
    match target.gpu {
        Gpu::Rocm => {
            set(&["PYTORCH_ROCM_ARCH", "AMDGPU_TARGETS", "GPU_TARGETS"], &target.join(Arch::for_torch, ";"));
            set(&["HCC_AMDGPU_TARGET"], &target.join(Arch::for_torch, ","));
        }
        Gpu::Cuda => {
            set(&["TORCH_CUDA_ARCH_LIST"], &target.join(Arch::for_torch, ";"));
            set(&["CUDAARCHS"], &target.join(Arch::for_cmake, ";"));
        }
        Gpu::None => {}
    }
    match &context.toolkit {
        Some(Toolkit::Rocm(rocm)) => {
            set(&["ROCM_PATH", "ROCM_HOME"], rocm.root.as_str());
            set(&["ROCM_TARGET_LST"], home.toolkit().join("target.lst").as_str());
            let optional = [
                ("CMAKE_MODULE_PATH", rocm.cmake_modules.clone()),
                ("HIP_DEVICE_LIB_PATH", rocm.device_libraries.clone()),
                ("ROCM_INCLUDE_DIRS", (!rocm.has_version_header).then(|| home.toolkit().join("include"))),
                ("HIP_CLANG_PATH", clang_stand_ins(context, rocm, home)),
            ];
            for (name, folder) in optional {
                if let Some(folder) = folder {
                    set(&[name], folder.as_str());
                }
            }
        }
        Some(Toolkit::Cuda(_)) => {
            set(&["CUDA_HOME", "CUDA_PATH"], home.toolkit().as_str());
            set(&["CUDACXX"], home.toolkit().join("bin/nvcc").as_str());
            // nvcc would take `gcc` whatever compiles the rest.
            if let Some(command) =
                context.facts(component).compilers.variables.get("CXX").filter(|_| !context.is_script())
            {
                set(&["CUDAHOSTCXX"], home.stand_ins().join(command.split(' ').next().unwrap_or_default()).as_str());
            }
        }
        None => {}
    }
}

pub fn add_search_paths(env: &mut Environment, context: &Context, home: &Home) {
    match &context.toolkit {
        Some(Toolkit::Rocm(rocm)) => {
            if rocm.root != "/usr" {
                env.prepend("PATH", rocm.root.join("bin"));
                env.prepend("CMAKE_PREFIX_PATH", &rocm.root);
            }
            if !rocm.has_version_header {
                env.prepend("CPATH", home.toolkit().join("include"));
            }
        }
        Some(Toolkit::Cuda(_)) => env.prepend("PATH", home.toolkit().join("bin")),
        None => {}
    }
}

/// Where the GPU runtime's libraries are, unless the loader looks there anyway.
pub fn run_time_libraries(context: &Context) -> Option<Utf8PathBuf> {
    let folder = match context.toolkit.as_ref()? {
        Toolkit::Rocm(rocm) => rocm.root.join("lib"),
        Toolkit::Cuda(cuda) => cuda.libraries.clone(),
    };
    (!folder.starts_with("/usr/lib") && !folder.starts_with("/usr/lib64")).then_some(folder)
}

/// Makes the component's toolkit folder.
pub fn actions(context: &Context, component: &Component, home: &Home) -> Vec<Action> {
    match &context.toolkit {
        Some(Toolkit::Rocm(rocm)) => rocm_actions(context, component, rocm, home),
        Some(Toolkit::Cuda(cuda)) => cuda_actions(context, component, cuda, home),
        None => Vec::new(),
    }
}

/// PyTorch calls hipcc by its full path and takes no launcher for it, so the launcher stands in for hipcc's clang.
/// hipcc gives that path to a shell unquoted, which rules out some folders.
fn clang_stand_ins(context: &Context, rocm: &Rocm, home: &Home) -> Option<Utf8PathBuf> {
    let folder = home.toolkit().join("llvm/bin");
    let is_safe = crate::model::shell::quote(&folder) == folder;
    (!context.is_script() && is_safe && !rocm.llvm_tools.is_empty()).then_some(folder)
}

fn rocm_actions(context: &Context, component: &Component, rocm: &Rocm, home: &Home) -> Vec<Action> {
    let write = |name: &str, text| Action::Write { path: home.toolkit().join(name), text, executable: false };
    // What `rocm_agent_enumerator` reports in place of the machine's GPUs.
    let mut actions = vec![write("target.lst", context.target.join(Arch::for_torch, "\n") + "\n")];
    if !rocm.has_version_header {
        let (major, minor) = rocm.version;
        // A distribution's packages do not tell ROCm's patch level.
        let header = format!(
            "#pragma once\n#define ROCM_VERSION_MAJOR {major}\n#define ROCM_VERSION_MINOR {minor}\n\
             #define ROCM_VERSION_PATCH 0\n#define ROCM_BUILD_INFO \"{major}.{minor}.0\"\n"
        );
        actions.push(write("include/rocm-core/rocm_version.h", header));
    }
    if !context.is_script() && !context.facts(component).compilers.tools.contains_key("hipcc") {
        actions.push(stand_ins::for_gpu(
            context,
            component,
            home.stand_ins().join("hipcc"),
            Role::Hipcc,
            &rocm.root.join("bin/hipcc"),
        ));
    }
    if let Some(folder) = clang_stand_ins(context, rocm, home) {
        actions.extend(rocm.llvm_tools.iter().map(|tool| {
            let path = folder.join(tool.file_name().unwrap_or_default());
            if rocm::is_clang(tool) {
                stand_ins::for_gpu(context, component, path, Role::Compiler, tool)
            } else {
                Action::Link { path, target: tool.clone() }
            }
        }));
        // Old versions of hipcc look for clang's headers from the folder of its program.
        let libraries = rocm.llvm_tools.first().map(|tool| files::parent(tool).with_file_name("lib"));
        actions.extend(libraries.map(|target| Action::Link { path: folder.with_file_name("lib"), target }));
    }
    actions
}

/// Always a folder of links: conda's prefix is no `CUDA_HOME`, and builds call `$CUDA_HOME/bin/nvcc` by its full path.
fn cuda_actions(context: &Context, component: &Component, cuda: &Cuda, home: &Home) -> Vec<Action> {
    let links =
        cuda.parts.iter().map(|(part, real)| Action::Link { path: home.toolkit().join(part), target: real.clone() });
    let (name, text) = ANCHOR_HEADER;
    links
        .chain([Action::Write { path: home.headers().join(name), text: text.into(), executable: false }])
        .chain([stand_ins::for_gpu(context, component, home.toolkit().join("bin/nvcc"), Role::Nvcc, &cuda.nvcc)])
        .collect()
}
