//! The interpreter, the compilers, the GPU toolkit and the helper programs.

use camino::Utf8PathBuf;

use super::Survey;
use crate::error::Result;
use crate::host::compilers::Compilers;
use crate::host::cuda::Cuda;
use crate::host::rocm::{Answers, Rocm};
use crate::host::{self, Programs, Toolkit};
use crate::model::arch::Gpu;
use crate::model::component::Component;
use crate::model::env::Variables;
use crate::plan::Python;
use crate::plan::layout::{PROBE_RESULTS, PYTHONS};
use crate::profile::{Profile, Settings};
use crate::python::interpreter::{self, Interpreter};
use crate::run::portable;
use crate::run::request::Purpose;
use crate::sys::{env, files};

impl Survey<'_> {
    pub(super) fn interpreter(&mut self, wanted: Option<&str>) -> Result<Option<Interpreter>> {
        let downloads = self.request.folders.cache.join(PYTHONS);
        let mut found = Interpreter::find(wanted, &downloads);
        let may_download = !self.request.offline && !matches!(self.purpose, Purpose::Plan | Purpose::Script);
        if let Err(missing) = &found
            && let Some(version) = wanted.filter(|wanted| may_download && interpreter::is_version(wanted))
            && let Some(uv) = env::program("uv")
        {
            self.events.note(format!("this host has no Python {version}, so uv is asked for it"));
            found = match Interpreter::download(&uv, version, &downloads) {
                Ok(()) => Interpreter::find(wanted, &downloads),
                Err(error) if error.is_stop() => Err(error),
                Err(error) => Err(missing.clone().note(error)),
            };
        }
        let needs_it = if self.purpose == Purpose::Install { Purpose::Install } else { Purpose::Fetch };
        self.needed_by(needs_it, found)
    }

    /// `settings` are the component's variables, with all layers.
    pub(super) fn compilers(
        &mut self,
        component: &mut Component,
        mut settings: Variables,
        toolkit: Option<&Toolkit>,
        python: Option<&Interpreter>,
    ) -> Result<Compilers> {
        if !component.compiles() {
            return Ok(Compilers::default());
        }
        if let Some(Toolkit::Cuda(cuda)) = toolkit
            && !settings.contains_key("CC")
            && !settings.contains_key("CXX")
            && let Some(version) =
                cuda.newest_gcc.and_then(|newest| host::compilers::older_gcc(newest, &settings["PATH"]))
        {
            self.findings.warn(format!("the default gcc is too new for this nvcc, so gcc-{version} is used"));
            let chosen = [("CC".to_owned(), format!("gcc-{version}")), ("CXX".to_owned(), format!("g++-{version}"))];
            component.env.extend(chosen.clone());
            settings.extend(chosen);
        }
        let defaults = python.map_or(&[][..], |python| &python.compilers);
        let found = Compilers::find(&settings, defaults, &self.request.folders.components());
        let mut found = self.needed_by(Purpose::Build, found)?.unwrap_or_default();
        // FindHIP takes a C++ compiler that is called clang++ for ROCm's own, and looks for HIP's tools beside it.
        if matches!(toolkit, Some(Toolkit::Rocm(_))) && !component.flags.is_empty() {
            found.call_cxx_plainly();
        }
        Ok(found)
    }

    pub(super) fn toolkit(
        &mut self,
        profile: &Profile,
        settings: &Settings,
        gpu: Gpu,
        python: Option<&Interpreter>,
    ) -> Result<Option<Toolkit>> {
        let compiles = profile.components.iter().any(Component::compiles);
        if gpu == Gpu::None || !compiles {
            return Ok(None);
        }
        let habits = &portable::TOOLKIT_VARIABLES[usize::from(gpu == Gpu::Cuda)];
        let request = self.request;
        let set_in = |variables: &Variables| habits.iter().find_map(|name| variables.get(*name)).map(Utf8PathBuf::from);
        let named = request.toolkit.clone().or_else(|| set_in(&request.env)).or_else(|| set_in(&profile.env));
        let named = named
            .or_else(|| self.habit(habits, "--toolkit").map(Into::into))
            .or_else(|| self.profiles_toolkit(settings))
            .map(|root| files::resolve(&root))
            .transpose()?;
        let folder = &request.folders.cache.join(PROBE_RESULTS);
        let answers = Answers { folder, may_write: self.purpose == Purpose::Build };
        let found = match gpu {
            Gpu::Rocm => {
                Rocm::find(named.as_deref(), python.map(|python| python.named.as_path()), answers).map(Toolkit::Rocm)
            }
            _ => Cuda::find(named.as_deref()).map(Toolkit::Cuda),
        };
        self.needed_by(Purpose::Script, found)
    }

    fn profiles_toolkit(&self, settings: &Settings) -> Option<Utf8PathBuf> {
        let folder = settings.toolkit.as_ref()?;
        if !folder.is_dir() && matches!(self.purpose, Purpose::Build | Purpose::Plan) {
            self.events.note(format!(
                "the profile is for the toolkit in {folder}, which is not there, so another is looked for"
            ));
        }
        folder.is_dir().then(|| folder.clone())
    }

    pub(super) fn programs(&self, search_path: &str) -> Programs {
        let mut programs = Programs::find(search_path);
        if !self.request.compiler_cache {
            programs.ccache = None;
        } else if programs.ccache.is_none() && self.purpose == Purpose::Build {
            self.events
                .note("ccache was not found, so a changed setting or a new work folder compiles every file again");
        }
        // pip needs no translation of the site's settings, which a script must not hold.
        programs.uv.take_if(|_| self.purpose == Purpose::Script);
        programs
    }
}

pub(super) fn describe(found: Option<Interpreter>, wanted: Option<&str>) -> Python {
    match found {
        Some(found) => Python { executable: found.executable, version: found.version, headers: Some(found.headers) },
        None => Python { executable: python_name(wanted).into(), version: "unknown".into(), headers: None },
    }
}

fn python_name(wanted: Option<&str>) -> String {
    match wanted {
        Some(version) if version.starts_with(|c: char| c.is_ascii_digit()) => format!("python{version}"),
        other => other.unwrap_or("python3").to_owned(),
    }
}
