//! Versions that must go together: Python with the package, and the CUDA toolkit with the packages that a build links to.

use camino::Utf8Path;
use pep440_rs::{Version, VersionSpecifiers};

use super::findings::Findings;
use crate::error::Error;
use crate::model::component::{Component, TORCH};
use crate::model::env::EPOCH_VARIABLE;
use crate::model::packages::KNOWN;
use crate::model::source::Source;
use crate::model::tools::Tool;
use crate::resolve::Resolved;
use crate::resolve::Sources;
use crate::toolchain::Toolkit;
use crate::toolchain::compilers::Compilers;
use crate::{python, wheel};

/// Checks the Python versions that the profile asks for, and that each source does once it is fetched.
pub fn examine_sources(build: &Resolved, sources: &Sources, findings: &mut Findings) {
    let Ok(version) = build.python.version.parse::<Version>() else { return };
    let excludes = |wish: &&String| wish.parse::<VersionSpecifiers>().is_ok_and(|wish| !wish.contains(&version));
    for component in &build.profile.components {
        sources
            .project(component)
            .iter()
            .flat_map(|project| &project.warnings)
            .for_each(|warning| findings.warn(warning.clone()));
        if let Some(file) = sources.project(component).and_then(|project| project.no_simd_with_epoch.as_ref()) {
            warn_of_lost_simd(build, component, file, findings);
        }
        let dependencies = sources.project(component).into_iter().flat_map(|project| &project.dependencies);
        for line in dependencies.filter(|_| !build.switches.no_deps) {
            if let Some(installed) = build.env(component).clash(line) {
                findings.refuse(
                    Error::host(format!("{} requires {line}, and the environment has {installed}", component.name))
                        .help(
                            "change that package yourself, choose another version of this one, or give `add` --no-deps",
                        ),
                );
            }
        }
        if let Some(oldest) = build.profile.oldest_gcc(component)
            && build.provisioned.awaited(Tool::Gcc).is_none()
            && let Some(own) = build.compilers.get(&component.name).and_then(Compilers::gcc_version)
            && own.release()[0] < oldest
        {
            findings.refuse(
                Error::host(format!("{} needs gcc {oldest} or later, and this is gcc {own}", component.name))
                    .help("name another with --env CC=NAME --env CXX=NAME, or give --provision"),
            );
        }
        // A download may yet replace this Python.
        if build.provisioned.pending.is_empty() {
            examine_given_wheel(build, component, findings);
        }
        let of_source = sources.project(component).and_then(|project| project.requires_python.as_ref());
        if let Some(wish) = component.host.python.iter().chain(of_source).find(excludes) {
            findings.refuse(
                Error::host(format!("{} needs Python {wish}, and this is {version}", component.name))
                    .help("choose another with --python VERSION; `uv python install VERSION` gets one with no root"),
            );
        }
    }
}

fn examine_given_wheel(build: &Resolved, component: &Component, findings: &mut Findings) {
    let python = &build.python;
    if let Source::Path(path) = &component.source
        && component.source.is_wheel()
        && let Some(wanted) = wheel::python_version(path).filter(|wanted| *wanted != python.minor_version())
    {
        let (name, threading) = (&component.name, if python.is_free_threaded() { "t" } else { "" });
        findings.refuse(
            Error::host(format!(
                "the wheel of {name} is for Python {wanted}, and this is {}{threading}",
                python.version
            ))
            .help(format!("give --python {wanted}, or another wheel")),
        );
    }
}

/// Only a package for an environment gets this processor's instruction sets unasked, since another wheel may travel.
fn warn_of_lost_simd(build: &Resolved, component: &Component, file: &Utf8Path, findings: &mut Findings) {
    if ![&build.profile.env, &component.env, &build.overrides].iter().any(|env| env.contains_key(EPOCH_VARIABLE)) {
        findings.warn(format!(
            "{file} takes {EPOCH_VARIABLE} for a cross build, so {} has no SIMD unless its options ask for it; \
             `--env {EPOCH_VARIABLE}=` builds it for this processor",
            component.name
        ));
    }
}

/// Call this only for an environment that is up to date: an old one may hold other versions.
pub fn examine_environment(build: &Resolved, component: &Component, findings: &mut Findings) {
    let Some(Toolkit::Cuda(cuda)) = &build.toolkit else { return };
    let venv = build.folders.component(&component.name).venv();
    // A torch that is installed or given as a file was compared with the toolkit when the build was resolved.
    let is_checked = |name: &str| name == TORCH && build.ready_torch.is_some();
    let mut binding = KNOWN.package.iter().filter(|(name, package)| package.sets_cuda_version && !is_checked(name));
    let Some((name, wanted)) = binding.find_map(|(name, _)| Some((name, python::cuda_version(&venv, name)?))) else {
        return;
    };
    let (ours, theirs) = (format!("{}.{}", cuda.version.0, cuda.version.1), format!("{}.{}", wanted.0, wanted.1));
    let mismatch =
        format!("the toolkit is CUDA {ours}, and the {name} that {} builds against has CUDA {theirs}", component.name);
    if wanted.0 != cuda.version.0 || (component.host.same_toolkit && wanted != cuda.version) {
        findings.refuse(Error::host(mismatch).help(format!(
            "name a CUDA {theirs} toolkit with --toolkit (from conda-forge, with no root: cuda-version={theirs} cuda-nvcc), or require a {name} for CUDA {ours}"
        )));
    } else if wanted != cuda.version {
        findings.warn(format!("{mismatch}; most extensions accept that"));
    }
}
