//! Whether a clang can replace gcc for a build, shown by compiling and running a small program.

use super::clang::Clang;
use super::probe::{Probe, Prober};
use super::toolkit::Toolkit;
use crate::error::Result;
use crate::model::compiler::Flags;
use crate::model::text::printable;

/// Wheels share C++ objects with gcc's code, so the standard library must be gcc's too.
const PROGRAM: &str = r#"#include <cstdio>
#include <cstdlib>
#include <string>
#ifndef __GLIBCXX__
#error this clang does not use libstdc++
#endif
#ifdef _OPENMP
#include <dlfcn.h>
#include <omp.h>
#endif
static int fail(const char* why) { return std::fprintf(stderr, "error: %s\n", why), 1; }
int main() {
#ifdef _OPENMP
    int threads = 0;
#pragma omp parallel num_threads(2) reduction(+ : threads)
    threads += 1;
    if (threads != 2) return fail("its OpenMP runs on one thread");
    Dl_info library;
    const std::string home = std::string(std::getenv("HOME") ? std::getenv("HOME") : "") + "/";
    dladdr(dlsym(RTLD_DEFAULT, "omp_get_max_threads"), &library);
    if (home.size() > 2 && std::string(library.dli_fname).rfind(home, 0) == 0)
        return fail("its OpenMP library is in the home folder, where a wheel does not look");
#endif
}
"#;
const KERNEL: &str = "#include <string>\n__global__ void probe() {}\n";

/// Why `clang` cannot be used with these flags and this toolkit, or `None` if it can.
pub fn fault(prober: &Prober, clang: &Clang, flags: &Flags, toolkit: Option<&Toolkit>) -> Result<Option<String>> {
    let words = |words: &[&str]| words.iter().map(|word| (*word).to_owned()).collect::<Vec<_>>();
    let compiler = clang.program.as_str();
    let files =
        words(&["-std=c++17", "-MD", "-MF", "probe.d", "-Wl,-Map=probe.map", "probe.cpp", "-ldl", "-o", "probe"]);
    // ROCm's CMake package links the runtime library of any clang that it meets.
    let runtime: &[&str] =
        if matches!(toolkit, Some(Toolkit::Rocm(_))) { &["--rtlib=compiler-rt", "--unwindlib=libgcc"] } else { &[] };
    let commands = vec![
        [words(&[compiler]), words(runtime), flags.link.clone(), files, flags.compile.clone()].concat(),
        // The wheel must work in a shell that has none of the build's modules.
        words(&["env", "-u", "LD_LIBRARY_PATH", "./probe"]),
    ];
    let mut said = prober.failure(&Probe::new("probe.cpp", PROGRAM, commands))?;
    if let Some(Toolkit::Cuda(cuda)) = toolkit.filter(|_| said.is_none()) {
        said = prober.failure(&cuda.probe(KERNEL, words(&["-ccbin", compiler, "-std=c++17"])))?;
    }
    Ok(said.map(|said| {
        let line = said.lines().find(|line| line.contains("error")).or(said.trim().lines().next()).unwrap_or_default();
        printable(line.split_once("error: ").map_or(line, |(_, cause)| cause))
    }))
}
