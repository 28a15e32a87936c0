//! What ROCm and CUDA have in common.

use camino::{Utf8Path, Utf8PathBuf};

use super::compilers::Compilers;
use super::cuda::Cuda;
use super::layout::Layout;
use super::rocm::{self, Rocm};
use crate::model::arch::{Arch, Gpu, Target};
use crate::sys::files;

#[derive(Clone, Debug)]
pub enum Toolkit {
    Rocm(Rocm),
    Cuda(Cuda),
}

impl Toolkit {
    pub fn root(&self) -> &Utf8Path {
        match self {
            Self::Rocm(rocm) => &rocm.root,
            Self::Cuda(cuda) => files::parent(files::parent(&cuda.nvcc)),
        }
    }

    /// The folders of its headers.
    pub fn headers(&self) -> Vec<Utf8PathBuf> {
        let own = if let Self::Cuda(cuda) = self { cuda.headers.clone() } else { self.root().join("include") };
        [own].into_iter().chain(files::matching(self.root(), "extras/CUPTI/include")).collect()
    }

    /// The folders of its libraries, unless the loader looks there anyway.
    pub fn run_time_libraries(&self) -> Vec<Utf8PathBuf> {
        let own = if let Self::Cuda(cuda) = self { cuda.libraries.clone() } else { self.root().join("lib") };
        let folders = [own].into_iter().chain(files::matching(self.root(), "extras/CUPTI/lib64"));
        folders.filter(|folder| !folder.starts_with("/usr/lib") && !folder.starts_with("/usr/lib64")).collect()
    }

    pub fn version(&self) -> String {
        let (Self::Rocm(Rocm { version, .. }) | Self::Cuda(Cuda { version, .. })) = self;
        format!("{}.{}", version.0, version.1)
    }

    /// The version of CUDA or HIP, as torch states its own.
    pub fn runtime_version(&self) -> (u32, u32) {
        match self {
            Self::Rocm(rocm) => (rocm.hip[0], rocm.hip[1]),
            Self::Cuda(cuda) => cuda.version,
        }
    }

    /// The name and version in a record, such as `HIP 6.4.43483`.
    pub fn release(&self) -> String {
        match self {
            Self::Rocm(Rocm { hip: [major, minor, patch], .. }) => format!("HIP {major}.{minor}.{patch}"),
            Self::Cuda(_) => format!("CUDA {}", self.version()),
        }
    }

    /// Changes whenever the toolkit could compile differently.
    pub fn identity(&self) -> String {
        let (Self::Rocm(Rocm { programs, .. }) | Self::Cuda(Cuda { programs, .. })) = self;
        format!("{}; {programs}", self.release())
    }

    /// The compiler that tells the toolkit's exact version, with its name in a record.
    pub fn compiler(&self) -> Option<(&'static str, Utf8PathBuf)> {
        match self {
            Self::Cuda(cuda) => Some(("nvcc", cuda.nvcc.clone())),
            Self::Rocm(rocm) => Some(("hip-clang", rocm.llvm_tools.iter().find(|tool| rocm::is_clang(tool))?.clone())),
        }
    }

    /// `folder` is the component's folder for the toolkit, and `bin` holds the wrappers of its `compilers`.
    pub fn layout(&self, folder: &Utf8Path, bin: &Utf8Path, compilers: &Compilers, target: &Target) -> Layout {
        match self {
            Self::Rocm(rocm) => rocm.layout(folder, bin, compilers, target),
            Self::Cuda(cuda) => cuda.layout(folder, bin, compilers),
        }
    }
}

/// The variables from which build systems read the GPU platform and its targets.
pub fn target_variables(target: &Target) -> Vec<(&'static str, String)> {
    // Both switches are always set: PyTorch takes either for on unless it is told otherwise.
    let switch = |gpu| u8::from(target.gpu == gpu).to_string();
    [vec![("USE_ROCM", switch(Gpu::Rocm)), ("USE_CUDA", switch(Gpu::Cuda))], arch_variables(target)].concat()
}

/// Those for the targets alone.
pub fn arch_variables(target: &Target) -> Vec<(&'static str, String)> {
    let (list, mut variables) = (target.join(Arch::for_torch, ";"), Vec::new());
    match target.gpu {
        Gpu::Rocm => {
            variables.push(("HCC_AMDGPU_TARGET", target.join(Arch::for_torch, ",")));
            variables.extend(["PYTORCH_ROCM_ARCH", "AMDGPU_TARGETS", "GPU_TARGETS"].map(|name| (name, list.clone())));
        }
        Gpu::Cuda => {
            variables.extend([("TORCH_CUDA_ARCH_LIST", list), ("CUDAARCHS", target.join(Arch::for_cmake, ";"))]);
        }
        Gpu::None => {}
    }
    variables
}
