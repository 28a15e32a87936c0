//! The interpreter, the compilers, the GPU toolkit and the helper programs.

use camino::Utf8PathBuf;

use super::compiler::names_compiler;
use super::request::Purpose;
use super::resolved::Python;
use super::surveyor::Surveyor;
use super::{against, recorded};
use crate::error::Result;
use crate::model::against::Torch;
use crate::model::arch::Gpu;
use crate::model::component::Component;
use crate::model::env::Variables;
use crate::model::profile::{Profile, ProfileSettings};
use crate::model::tools::Tool;
use crate::python::interpreter::{self, Interpreter};
use crate::sys::{env, files, lock};
use crate::toolchain::Toolkit;
use crate::toolchain::compilers::{self, Compilers};
use crate::toolchain::cuda::Cuda;
use crate::toolchain::downloaded::Downloaded;
use crate::toolchain::programs::Programs;
use crate::toolchain::rocm::{ProbeCache, Rocm};
use crate::workspace::layout::{PROBE_RESULTS, PYTHONS};

pub fn interpreter(surveyor: &mut Surveyor, wanted: Option<&str>) -> Result<Option<Interpreter>> {
    let found = surveyor.draft.interpreters.find(wanted, &surveyor.request.folders.cache.join(PYTHONS));
    if found.is_err() {
        surveyor.found.absent_python = wanted.filter(|wanted| interpreter::is_version(wanted)).map(str::to_owned);
    }
    let needs_it = if surveyor.purpose == Purpose::Install { Purpose::Install } else { Purpose::Fetch };
    surveyor.needed_by(needs_it, found)
}

/// `settings` are the component's variables, with all layers.
pub fn compilers(
    surveyor: &mut Surveyor,
    component: &mut Component,
    mut settings: Variables,
    toolkit: Option<&Toolkit>,
    python: Option<&Interpreter>,
) -> Result<Compilers> {
    if !component.compiles() {
        return Ok(Compilers::default());
    }
    let newest_gcc = if let Some(Toolkit::Cuda(cuda)) = toolkit { cuda.newest_gcc } else { None };
    let older_gcc = newest_gcc.and_then(|newest| compilers::older_gcc(newest, &settings["PATH"]));
    if let Some(version) = older_gcc.filter(|_| !names_compiler(&settings)) {
        surveyor.found.warnings.push(format!("the default gcc is too new for this nvcc, so gcc-{version} is used"));
        let chosen = [("CC".to_owned(), format!("gcc-{version}")), ("CXX".to_owned(), format!("g++-{version}"))];
        component.env.extend(chosen.clone());
        settings.extend(chosen);
    }
    let defaults = python.map_or(&[][..], |python| &python.compilers);
    let found = Compilers::find(&settings, defaults, &surveyor.request.folders.components());
    let mut found = surveyor.needed_by(Purpose::Build, found)?.unwrap_or_default();
    if let Some(version) = older_gcc {
        found.give_nvcc_gcc(version, &settings["PATH"]);
    }
    // FindHIP takes a C++ compiler that is called clang++ for ROCm's own, and looks for HIP's tools beside it.
    if matches!(toolkit, Some(Toolkit::Rocm(_))) && !component.flags.is_empty() {
        found.call_cxx_plainly();
    }
    Ok(found)
}

pub fn toolkit(
    surveyor: &mut Surveyor,
    profile: &Profile,
    settings: &ProfileSettings,
    gpu: Gpu,
    python: Option<&Interpreter>,
    torch: Option<&Torch>,
) -> Result<Option<Toolkit>> {
    let compiles = profile.components.iter().any(Component::compiles);
    // A ready wheel is checked in the environment with its toolkit too, if the host has one.
    if gpu == Gpu::None || (!compiles && surveyor.draft.against.is_none()) {
        return Ok(None);
    }
    surveyor.found.needs_toolkit = true;
    if surveyor.provisioned.awaited_toolkit(gpu).is_some() {
        return Ok(None);
    }
    let spellings = &recorded::TOOLKIT_VARIABLES[usize::from(gpu == Gpu::Cuda)];
    let request = surveyor.request;
    let set_in = |variables: &Variables| spellings.iter().find_map(|name| variables.get(*name)).map(Utf8PathBuf::from);
    let downloaded = surveyor.provisioned.toolchain.as_ref().and_then(Downloaded::toolkit);
    let named =
        downloaded.or(request.toolkit.clone()).or_else(|| set_in(&request.env)).or_else(|| set_in(&profile.env));
    let named = named
        .or_else(|| surveyor.take_exported(spellings, "--toolkit").map(Into::into))
        .or_else(|| profiles_toolkit(surveyor, settings))
        .map(|root| files::resolve(&root))
        .transpose()?;
    let folder = &request.folders.cache.join(PROBE_RESULTS);
    let cache = ProbeCache { folder, may_write: surveyor.purpose == Purpose::Build };
    let found = match gpu {
        Gpu::Rocm => {
            Rocm::find(named.as_deref(), python.map(|python| python.named.as_path()), cache).map(Toolkit::Rocm)
        }
        _ => Cuda::find(
            named.as_deref(),
            against::toolkit_folders(surveyor.draft),
            torch.and_then(|torch| torch.toolkit),
        )
        .map(Toolkit::Cuda),
    };
    // Most ready wheels get the GPU's runtime from torch, and the check names a library that is missing.
    if !compiles && named.is_none() {
        return Ok(found.ok());
    }
    surveyor.needed_by(Purpose::Script, found)
}

fn profiles_toolkit(surveyor: &mut Surveyor, settings: &ProfileSettings) -> Option<Utf8PathBuf> {
    let folder = settings.toolkit.as_ref()?;
    if !folder.is_dir() && matches!(surveyor.purpose, Purpose::Build | Purpose::Plan) {
        surveyor
            .note(format!("the profile is for the toolkit in {folder}, which is not there, so another is looked for"));
    }
    folder.is_dir().then(|| folder.clone())
}

pub fn programs(surveyor: &mut Surveyor, search_path: &str) -> Programs {
    let mut programs = Programs::find(search_path);
    // With the compilers pinned, the record pins these too, as Python packages.
    if surveyor.provisioned.toolchain.as_ref().is_some_and(|toolchain| toolchain.pins.uses(Tool::Gcc)) {
        (programs.cmake, programs.ninja) = (None, None);
    }
    if surveyor.request.switches.no_compiler_cache {
        programs.ccache = None;
    } else if programs.ccache.is_none() && surveyor.purpose == Purpose::Build {
        surveyor.note("ccache was not found, so a changed setting or a new work folder compiles every file again");
    }
    // pip needs no translation of the site's settings, which a script must not hold.
    programs.uv.take_if(|_| surveyor.purpose == Purpose::Script);
    let uv_cache = env::var("UV_CACHE_DIR").map(Into::into).or_else(|| env::xdg_folder("XDG_CACHE_HOME", ".cache"));
    if programs.uv.take_if(|_| uv_cache.is_some_and(|folder| lock::lacks_flock(&folder))).is_some() {
        surveyor.note("uv's cache is on a file system without flock, so pip is used");
    }
    programs
}

pub fn describe(found: Option<Interpreter>, wanted: Option<&str>) -> Python {
    let name = match wanted {
        Some(version) if version.starts_with(|c: char| c.is_ascii_digit()) => format!("python{version}"),
        other => other.unwrap_or("python3").to_owned(),
    };
    match found {
        Some(found) => Python { executable: found.executable, version: found.version, headers: Some(found.headers) },
        None => Python { executable: name.into(), version: "unknown".into(), headers: None },
    }
}
