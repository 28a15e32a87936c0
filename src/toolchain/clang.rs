//! Finds the host's versions of clang, and knows the flags with which clang can replace gcc.

use std::cmp::Reverse;

use camino::{Utf8Path, Utf8PathBuf};

use super::compilers;
use crate::model::compiler::Flags;
use crate::sys::process::Process;
use crate::sys::{env, files};

/// The first version that can instantiate templates in a precompiled header.
const OLDEST: u32 = 11;
/// Later versions mangle some templates' names differently from gcc.
const LAST_WITH_GCC_NAMES: u32 = 17;

#[derive(Clone, Debug)]
pub struct Clang {
    pub version: u32,
    /// The names on PATH, such as `clang-21` and `clang++-21`.
    pub cc: String,
    pub cxx: String,
    /// Where `cxx` is.
    pub program: Utf8PathBuf,
}

impl Clang {
    /// Every clang on `search_path`, the newest first.
    pub fn all(search_path: &str) -> Vec<Self> {
        let programs = search_path.split(':').flat_map(|folder| files::matching(Utf8Path::new(folder), "clang++*"));
        let mut found: Vec<_> = programs.filter_map(|program| Self::named(program.file_name()?, search_path)).collect();
        found.retain(|clang| !env::programs(&clang.cc, search_path).is_empty());
        found.sort_by_key(|clang| Reverse(clang.version));
        found.dedup_by_key(|clang| clang.version);
        found
    }

    /// `cxx` is a name on `search_path`, or a full path.
    pub fn named(cxx: &str, search_path: &str) -> Option<Self> {
        let suffix = Utf8Path::new(cxx).file_name()?.strip_prefix("clang++")?;
        let program = compilers::find_real(cxx, search_path)?;
        let version = match suffix {
            "" => Process::new(&program).args(["-dumpversion"]).probe()?.split('.').next()?.parse().ok()?,
            suffix => suffix.strip_prefix('-')?.parse().ok()?,
        };
        (version >= OLDEST).then(|| Self { version, cc: format!("clang{suffix}"), cxx: cxx.to_owned(), program })
    }

    pub fn flags(&self, openmp: bool) -> Flags {
        // Projects set `-Werror` for gcc's warnings. `-w` alone would leave those that clang makes errors by default.
        let mut compile = vec!["-w".to_owned(), "-Wno-everything".to_owned()];
        if self.version > LAST_WITH_GCC_NAMES {
            compile.push(format!("-fclang-abi-compat={LAST_WITH_GCC_NAMES}"));
        }
        let mut link = Vec::new();
        if openmp {
            // This pass takes minutes on large files and gains nothing on a CPU. With one dash, ccache reads it as `-o`.
            compile.extend(["-mllvm", "--openmp-opt-disable"].map(str::to_owned));
            // Any library that is loaded globally then brings libomp, which also serves the OpenMP calls of
            // extensions that gcc compiled. A second runtime in the process would have another count of threads.
            link.push("-fopenmp".to_owned());
        }
        Flags { compile, link }
    }
}

/// The first clang that can read the headers of that major version of CUDA.
pub fn oldest_for_cuda(major: u32) -> u32 {
    match major {
        ..12 => 14,
        12 => 17,
        _ => 22,
    }
}
