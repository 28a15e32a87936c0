//! Sorts the user's shell variables into those that reach a build and those that do not.

use std::collections::BTreeSet;

use crate::model::env::{Variables, is_input, is_name};
use crate::model::packages::KNOWN;

/// These variables reach build steps, and differ from shell to shell without changing what is built.
const INCIDENTAL: &[&str] = &[
    "PATH",
    "HOME",
    "USER",
    "LOGNAME",
    "LD_LIBRARY_PATH",
    "CARGO_HOME",
    "RUSTUP_HOME",
    "PYENV_VERSION",
    "CUDA_VISIBLE_DEVICES",
    "HIP_VISIBLE_DEVICES",
    "ROCR_VISIBLE_DEVICES",
];
/// These variables reach build steps, and changing any starts a new build. Environment modules work through them.
const SEARCH_PATHS: &[&str] =
    &["CPATH", "C_INCLUDE_PATH", "CPLUS_INCLUDE_PATH", "LIBRARY_PATH", "PKG_CONFIG_PATH", "CMAKE_PREFIX_PATH"];

const BUILD_NAMES: &[&str] = &[
    "BLAS",
    "CC",
    "CFLAGS",
    "CPPFLAGS",
    "CXX",
    "CXXFLAGS",
    "DEBUG",
    "FORCE_CUDA",
    "GPU_TARGETS",
    "AMDGPU_TARGETS",
    "LDFLAGS",
    "MAKEFLAGS",
    "MAX_JOBS",
    "PYTHONPATH",
    "SOURCE_DATE_EPOCH",
    "CUDAARCHS",
    "CUDACXX",
    "CUDAHOSTCXX",
    "CUDA_HOME",
    "CUDA_PATH",
    // Most other variables that start with these libraries' names are for run time.
    "CUDNN_INCLUDE_DIR",
    "CUDNN_LIBRARY",
    "CUDNN_LIB_DIR",
    "CUDNN_ROOT",
    "CUDNN_ROOT_DIR",
    "CUSPARSELT_ROOT_DIR",
    "INTEL_MKL_DIR",
    "MAGMA_HOME",
    "NCCL_INCLUDE_DIR",
    "NCCL_LIB_DIR",
    "NCCL_ROOT",
    "NCCL_ROOT_DIR",
    "OpenBLAS_HOME",
];
const BUILD_PREFIXES: &[&str] = &[
    "AOTRITON_",
    "BUILD_",
    "CCACHE_",
    "CMAKE_",
    "HCC_",
    "HIPCC_",
    "HIP_CLANG",
    "NVCC_",
    "ROCM_",
    "SETUPTOOLS_",
    "USE_",
];

/// wheelkiln sets these itself or takes them as options, or they only describe the shell. Each is the start of a name.
const NEVER_PASSED: &[&str] = &[
    "AMDGPU_TARGETS",
    "CUDAARCHS",
    "CUDACXX",
    "CUDA_HOME",
    "CUDA_PATH",
    "GPU_TARGETS",
    "HCC_AMDGPU_TARGET",
    "HIP_CLANG_PATH",
    "HIP_PLATFORM",
    "PYTORCH_ROCM_ARCH",
    "ROCM_HOME",
    "ROCM_PATH",
    "TORCH_CUDA_ARCH_LIST",
    "HOSTNAME",
    "LANG",
    "LC_",
    "OLDPWD",
    "PWD",
    "PYTHONHOME",
    "PYTHONPATH",
    "SHELL",
    "SLURM_",
    "SOURCE_DATE_EPOCH",
    "TERM",
    "TMPDIR",
    "VIRTUAL_ENV",
    "WHEELKILN_",
];

/// The variables among `names` that the shell has, and that a build would not get otherwise.
pub fn asked_for(shell: &Variables, names: &BTreeSet<String>) -> Variables {
    let is_named = |name: &str| names.iter().any(|own| own == name || (own.ends_with('_') && name.starts_with(own)));
    let mut asked = shell.clone();
    asked.retain(|name, _| is_named(name) && may_pass(name));
    asked
}

/// Whether a project that reads this variable gets the shell's value for that reason alone.
pub fn may_pass(name: &str) -> bool {
    let is_own = is_allowed(name) || !is_input(name) || NEVER_PASSED.iter().any(|start| name.starts_with(start));
    is_name(name) && !is_own && !name.to_lowercase().ends_with("_proxy")
}

/// The site's proxies and certificates, for a build that downloads.
pub fn proxies(shell: &Variables) -> Variables {
    const CERTIFICATES: &[&str] =
        &["SSL_CERT_FILE", "SSL_CERT_DIR", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "SSH_AUTH_SOCK"];
    let mut kept = shell.clone();
    kept.retain(|name, _| {
        name.to_lowercase().ends_with("_proxy")
            || CERTIFICATES.contains(&name.as_str())
            || ["GIT_SSL_", "GIT_CONFIG_", "GIT_SSH", "PIP_INDEX", "PIP_EXTRA", "PIP_CERT"]
                .iter()
                .any(|start| name.starts_with(start))
    });
    kept
}

pub fn is_incidental(name: &str) -> bool {
    INCIDENTAL.contains(&name) || name.starts_with(super::gpus::OVERRIDE)
}

pub fn is_allowed(name: &str) -> bool {
    is_incidental(name) || SEARCH_PATHS.contains(&name)
}

pub fn allowed(shell: &Variables) -> Variables {
    let mut allowed = shell.clone();
    allowed.retain(|name, value| is_allowed(name) && !value.is_empty());
    allowed.entry("PATH".to_owned()).or_insert_with(|| "/usr/local/bin:/usr/bin:/bin".to_owned());
    allowed
}

/// The variables that were probably exported for a build, and that it will not see.
pub fn dropped(shell: &Variables) -> Vec<&str> {
    let of_packages = KNOWN.package.values().flat_map(|package| &package.variable_prefixes).map(String::as_str);
    let prefixes: Vec<_> = of_packages.chain(BUILD_PREFIXES.iter().copied()).collect();
    let is_for_builds =
        |name: &&str| BUILD_NAMES.contains(name) || prefixes.iter().any(|prefix| name.starts_with(prefix));
    shell.keys().map(String::as_str).filter(|name| !is_allowed(name)).filter(is_for_builds).collect()
}
