//! Decides whether a build has made the GPU code that it should have.

use camino::{Utf8Path, Utf8PathBuf};

use super::failure;
use super::session::Session;
use crate::compile::gaps::{self, Listing};
use crate::diagnose::Success;
use crate::error::{Error, Result};
use crate::model::arch::{Arch, Gpu};
use crate::model::component::{Component, GpuCode};
use crate::model::env::GPUS_VARIABLE;
use crate::model::step::{Phase, StepId};
use crate::python::extension;
use crate::resolve::{BuildKind, Resolved};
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
    if is_unchecked
        && !listings.iter().any(|listing| listing.is_compile)
        && let Some(kernel) = first_needed_kernel(build, component)
    {
        let error = Error::failed(format!("{name} was built without its kernels, such as {kernel}"));
        return Err(with_reason_for_no_kernels(error, build, name));
    }
    if !enforced.allows_missing_kernels && component.fixes.iter().any(|fix| fix.env.contains_key(GPUS_VARIABLE)) {
        let is_compiled =
            |path: &Utf8PathBuf| listings.iter().any(|own| own.file.file_name() == path.as_std_path().file_name());
        let project = component.project_in(&dir.source());
        if let Some(kernel) = extension::kernels(&project).filter(|path| !is_compiled(path)).min() {
            return Err(Error::failed(format!(
                "{name} uses the GPU while it builds, and with none it leaves out {kernel}"
            ))
            .help("build it on a machine with a GPU, or give --force to do without that file"));
        }
    }
    for note in gaps::judge(&listings, enforced.allows_missing_kernels)? {
        session.events.note(format!("{name}: {note}"));
    }
    Ok(())
}

/// A file with kernels, if the component must not be built without them.
pub fn first_needed_kernel(build: &Resolved, component: &Component) -> Option<Utf8PathBuf> {
    let is_enforced = component.enforced.targets && !component.enforced.allows_missing_kernels;
    if !is_enforced || build.target.gpu == Gpu::None || component.check.gpu_code == GpuCode::Unchecked {
        return None;
    }
    extension::kernels(&component.project_in(&build.folders.component(&component.name).source())).min()
}

/// Gives advice that agrees with what the build has had, and shows an error that the project has swallowed.
pub fn with_reason_for_no_kernels(error: Error, build: &Resolved, name: &str) -> Error {
    let (component, log) =
        (build.component(name), build.folders.log(&StepId { component: name.to_owned(), phase: Phase::Build }));
    let facts = build.package.as_ref().and_then(|package| package.facts.as_ref());
    let is_set = |variable: &str| {
        [&build.profile.env, &component.env, &build.overrides].iter().any(|env| env.contains_key(variable))
    };
    let is_switch = |variable: &&String| {
        ["CUDA", "GPU", "HIP", "ROCM", "EXT", "OPS", "BUILD", "KERNEL"].iter().any(|word| variable.contains(word))
    };
    let is_ours =
        |variable: &str| variable.ends_with("_HOME") || variable.ends_with("_PATH") || variable.contains("ARCH");
    let switches = facts
        .iter()
        .flat_map(|facts| &facts.variables)
        .filter(is_switch)
        .filter(|name| !is_set(name) && !is_ours(name));
    let switches = switches.map(String::as_str).collect::<Vec<_>>().join(", ");
    let mut help = if !switches.is_empty() {
        format!("one of the variables that its build reads may switch them on, with --env NAME=1: {switches}")
    } else if is_set("FORCE_CUDA") {
        "no switch for them is known: look in its README for a variable (--env) or a setting (-C)".to_owned()
    } else {
        "switch them on in the component's `env`; a PyTorch extension that sees no GPU needs FORCE_CUDA = \"1\""
            .to_owned()
    };
    if component.enforced.targets {
        help += "; --arch cpu does without them";
    }
    if failure::swallowed(&log).is_none() {
        return error.help(help);
    }
    let error = error.note("the build went on after this error, which may be why:");
    failure::explain(error, Phase::Build, &log, Success::Ignored, help)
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
