//! Decides whether a build has made the GPU code that it should have.

use camino::Utf8Path;

use super::session::Session;
use crate::compile::gaps::{self, Listing};
use crate::error::{Error, Result};
use crate::model::arch::{Arch, Gpu};
use crate::model::component::GpuCode;
use crate::python::extension;
use crate::resolve::BuildKind;
use crate::sys::files;
use crate::wheel;
use crate::wheel::coverage::Coverage;
use crate::wheel::inspect::Contents;

/// Judges what the launchers of a finished build have found out about its kernels.
pub fn after_build(session: &Session, name: &str) -> Result<()> {
    let build = session.build;
    let (component, dir) = (build.component(name), build.folders.component(name));
    let enforced = component.enforced;
    if !enforced.targets || build.target.gpu == Gpu::None {
        return Ok(());
    }
    let mut listings = Listing::all_in(&dir.listings())?;
    if matches!(build.kind, BuildKind::Editable { .. }) {
        // Its build folder outlasts the sources that are removed.
        listings.retain(|listing| listing.file.exists());
    }
    // The check of the wheel misses these two: an editable build has no wheel, and a link by nvcc always makes some GPU code.
    let is_unchecked = !files::names_in(&dir.commands()).is_empty() || !listings.is_empty();
    let needs_kernels = !enforced.allows_missing_kernels && component.check.gpu_code != GpuCode::Unchecked;
    if is_unchecked
        && needs_kernels
        && !listings.iter().any(|listing| listing.is_compile)
        && let Some(kernel) = extension::kernels(&component.project_in(&dir.source())).min()
    {
        return Err(Error::failed(format!("{name} was built without its kernels, such as {kernel}"))
            .note("its build probably looks for a GPU, and leaves them out if it sees none")
            .help("switch them on with --env, or pass --arch cpu or --force to do without them"));
    }
    for note in gaps::judge(&listings, enforced.allows_missing_kernels)? {
        session.events.note(format!("{name}: {note}"));
    }
    Ok(())
}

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
    let is_packed = |path: &Utf8Path| packed.iter().any(|name| Utf8Path::new(name).file_name() == path.file_name());
    extension::kernels(project).filter(|path| !is_packed(path)).min().map(String::from)
}
