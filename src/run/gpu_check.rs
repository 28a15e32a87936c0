//! Decides whether a wheel has the GPU code that it should have.

use camino::Utf8Path;

use crate::error::{Error, Result};
use crate::model::arch::Arch;
use crate::sys::files;
use crate::wheel;
use crate::wheel::coverage::Coverage;
use crate::wheel::inspect::Contents;

/// Kernels in such folders are no sign that the wheel should have any.
const NOT_THE_PRODUCT: &[&str] = &[
    "3rdparty",
    "benchmark",
    "benchmarks",
    "doc",
    "docs",
    "example",
    "examples",
    "extern",
    "external",
    "samples",
    "test",
    "tests",
    "third_party",
];

/// Returns notes on what is lacking and no reason to refuse it. Unless code is `required`, a wheel may have none at
/// all if `project`, its source, has no kernel to compile.
pub fn check(
    path: &Utf8Path,
    contents: &Contents,
    arch: &[Arch],
    required: bool,
    project: &Utf8Path,
) -> Result<Vec<String>> {
    let name = wheel::file_name(path);
    let coverage = Coverage::of(name, contents);
    let Err(error) = coverage.require(name, arch) else { return Ok(Coverage::gaps(name, contents, arch)) };
    let error = match (required, coverage.is_empty()) {
        (false, false) if coverage.runs_on(arch) => {
            return Ok(vec![format!("{error}, but its code for an older chip runs there")]);
        }
        (false, true) => match first_kernel(
            project,
            &if contents.libraries.is_empty() { wheel::file_names(path)? } else { Vec::new() },
        ) {
            Some(kernel) => error.note(format!("its source has kernels, such as {kernel}")),
            None => return Ok(vec![error.to_string()]),
        },
        _ => error,
    };
    let waiver = (!required).then_some("`check.gpu-code = false` in a profile takes it as it is");
    Err(waiver.into_iter().fold(error.note(format!("the wheel was not published, and is at {path}")), Error::note))
}

/// `packed` are the files of a wheel with no library, which compiles those kernels at run time.
fn first_kernel(project: &Utf8Path, packed: &[String]) -> Option<String> {
    let is_kernel = |path: &Utf8Path| match path.extension() {
        Some("cu" | "hip") => true,
        Some("cc" | "cpp" | "cxx") => std::fs::read(project.join(path))
            .is_ok_and(|text| memchr::memmem::find(&text, b"__global__ void").is_some()),
        _ => false,
    };
    let is_packed = |path: &Utf8Path| packed.iter().any(|name| Utf8Path::new(name).file_name() == path.file_name());
    let paths = files::below(project).filter_map(|path| Some(path.strip_prefix(project).ok()?.to_owned()));
    let own = paths.filter(|path| !path.iter().any(|part| NOT_THE_PRODUCT.contains(&part)));
    own.filter(|path| is_kernel(path) && !is_packed(path)).min().map(String::from)
}
