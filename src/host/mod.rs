//! Facts about this machine. Nothing here changes it.

pub mod batch;
pub mod clang;
pub mod compilers;
pub mod cuda;
pub mod gpus;
pub mod limits;
pub mod modules;
pub mod rocm;
pub mod shell;

use std::os::unix::fs::MetadataExt;

use camino::{Utf8Path, Utf8PathBuf};

use crate::sys::{env, files};

#[derive(Clone, Debug)]
pub enum Toolkit {
    Rocm(rocm::Rocm),
    Cuda(cuda::Cuda),
}

impl Toolkit {
    pub fn headers(&self) -> Utf8PathBuf {
        match self {
            Self::Rocm(rocm) => rocm.root.join("include"),
            Self::Cuda(cuda) => cuda.headers.clone(),
        }
    }

    pub fn root(&self) -> &Utf8Path {
        match self {
            Self::Rocm(rocm) => &rocm.root,
            Self::Cuda(cuda) => files::parent(files::parent(&cuda.nvcc)),
        }
    }

    pub fn version(&self) -> String {
        let (Self::Rocm(rocm::Rocm { version, .. }) | Self::Cuda(cuda::Cuda { version, .. })) = self;
        format!("{}.{}", version.0, version.1)
    }

    /// The programs that tell its exact version, by their names in a record.
    pub fn compilers(&self) -> Vec<(&'static str, Utf8PathBuf)> {
        match self {
            Self::Cuda(cuda) => vec![("nvcc", cuda.nvcc.clone())],
            Self::Rocm(rocm) => {
                let clang = rocm.llvm_tools.iter().find(|tool| rocm::is_clang(tool));
                clang.map(|clang| ("hip-clang", clang.clone())).into_iter().collect()
            }
        }
    }

    /// Changes whenever the toolkit could compile differently.
    pub fn identity(&self) -> String {
        match self {
            Self::Rocm(rocm) => rocm.identity.clone(),
            Self::Cuda(cuda) => cuda.identity.clone(),
        }
    }
}

/// The helpers that a build uses where the host has them.
#[derive(Clone, Debug, Default)]
pub struct Programs {
    pub uv: Option<Utf8PathBuf>,
    pub cmake: Option<Utf8PathBuf>,
    pub ninja: Option<Utf8PathBuf>,
    pub ccache: Option<Utf8PathBuf>,
    pub distcc: Option<Utf8PathBuf>,
}

impl Programs {
    pub fn find(search_path: &str) -> Self {
        let find = |name| env::programs(name, search_path).into_iter().next();
        Self {
            uv: find("uv"),
            cmake: find("cmake"),
            ninja: find("ninja"),
            ccache: find("ccache"),
            distcc: find("distcc"),
        }
    }
}

/// Tells one program from another without running or reading it. Packages keep their files' times,
/// so nodes with the same package agree.
pub fn identity(program: &Utf8Path) -> String {
    let real = program.canonicalize_utf8().unwrap_or_else(|_| program.to_owned());
    match real.metadata() {
        Ok(metadata) => {
            format!("{real}, {} bytes, written at {}.{}", metadata.len(), metadata.mtime(), metadata.mtime_nsec())
        }
        Err(_) => real.into(),
    }
}

/// The line in which a program states its version.
pub fn version_of(program: &Utf8Path) -> Option<String> {
    let text = crate::sys::process::Process::new(program).args(["--version"]).env("LC_ALL", "C").probe()?;
    let has_version = |line: &&str| {
        line.as_bytes().array_windows().any(|[a, dot, b]| a.is_ascii_digit() && *dot == b'.' && b.is_ascii_digit())
    };
    text.lines().find(has_version).map(str::to_owned)
}

/// The first path below `root` that matches one of `patterns`, tried in order.
fn first_match(root: &Utf8Path, patterns: &[&str]) -> Option<Utf8PathBuf> {
    patterns.iter().find_map(|pattern| files::matching(root, pattern).pop())
}

/// The installation that holds a program on PATH: by its own path, then by where its link leads.
fn roots_of(program: &str) -> Vec<Utf8PathBuf> {
    let found = env::program(program);
    let real = found.as_ref().and_then(|path| path.canonicalize_utf8().ok());
    [real, found].into_iter().flatten().filter_map(|path| Some(path.parent()?.parent()?.to_owned())).collect()
}

/// The number that a C header defines as `name`.
fn defined_number(header: &str, name: &str) -> Option<u32> {
    header.lines().find_map(|line| match line.split_whitespace().collect::<Vec<_>>()[..] {
        ["#define", defined, value, ..] if defined == name => value.parse().ok(),
        _ => None,
    })
}
