//! Gathers what a plan is made from: the profile with the options over it, and the facts of the host.

use camino::{Utf8Path, Utf8PathBuf};

use super::request::{Purpose, Request};
use crate::doctor::Findings;
use crate::error::{Error, Kind, Result};
use crate::event::Events;
use crate::host::compilers::Compilers;
use crate::host::cuda::Cuda;
use crate::host::rocm::{Answers, Rocm};
use crate::host::{self, Programs, Toolkit};
use crate::model::arch::{Arch, Gpu, Target};
use crate::model::budget::Budget;
use crate::model::env::Variables;
use crate::plan::layout::PROBE_RESULTS;
use crate::plan::{Context, Facts, Index, Python};
use crate::profile::{Component, Profile};
use crate::python::interpreter::Interpreter;
use crate::python::pip;
use crate::sys::{env, files};

/// What a build lacks does not end the survey, so that the doctor can report all of it at once.
pub fn context(request: &Request, purpose: Purpose, events: &Events) -> Result<(Context, Findings)> {
    let mut profile = request.load_profile()?;
    let mut survey = Survey { request, purpose, events, exported: env::all(), findings: Findings::default() };
    survey.temporary_folder()?;
    let shell = survey.allowed_variables();
    let target = survey.target(&profile)?;
    let budget = survey.budget()?;

    let wanted_python = request.python.clone().or(profile.python.clone());
    let interpreter = survey.needed_by(Purpose::Fetch, Interpreter::find(wanted_python.as_deref()))?;
    let toolkit = survey.toolkit(&profile, target.gpu, interpreter.as_ref())?;
    let mut facts = std::collections::BTreeMap::new();
    for component in &mut profile.components {
        let inherited = shell.clone().into_iter().chain(profile.env.clone()).collect();
        let compilers = survey.compilers(component, inherited, toolkit.as_ref(), interpreter.as_ref())?;
        facts.insert(component.name.clone(), Facts { compilers, ..Facts::default() });
    }
    survey.name_dropped_variables();

    let runs_kernels = profile.components.iter().any(|component| component.kernel.is_some());
    let context = Context {
        python: interpreter.map_or_else(
            || Python {
                executable: python_name(wanted_python.as_deref()).into(),
                version: "unknown".into(),
                headers: None,
            },
            |found| Python { executable: found.executable, version: found.version, headers: Some(found.headers) },
        ),
        programs: survey.programs(&shell["PATH"]),
        launcher: (purpose != Purpose::Script).then(env::current_exe).transpose()?,
        index: Index { offline: request.offline, disabled: pip::Settings::read(&env::all()).no_index() },
        gpus: if runs_kernels { host::gpus::find(target.gpu) } else { Vec::new() },
        folders: request.folders.clone(),
        overrides: request.env.clone(),
        keep_going: request.keep_going,
        profile,
        target,
        budget,
        toolkit,
        shell,
        facts,
    };
    Ok((context, survey.findings))
}

fn python_name(wanted: Option<&str>) -> String {
    match wanted {
        Some(version) if version.starts_with(|c: char| c.is_ascii_digit()) => format!("python{version}"),
        other => other.unwrap_or("python3").to_owned(),
    }
}

struct Survey<'a> {
    request: &'a Request,
    purpose: Purpose,
    events: &'a Events,
    /// The shell's variables that nothing has used yet.
    exported: Variables,
    findings: Findings,
}

impl Survey<'_> {
    /// What the host lacks is a problem for a build, an error for `other`, and only a note for the rest.
    fn needed_by<T>(&mut self, other: Purpose, found: Result<T>) -> Result<Option<T>> {
        match found {
            Err(error) if error.kind == Kind::Host && self.purpose == Purpose::Build => self.findings.refuse(error),
            Err(error) if error.kind == Kind::Host && self.purpose != other => {
                self.events.note(format!("{error}, so a build would stop here"));
            }
            found => return found.map(Some),
        }
        Ok(None)
    }

    fn temporary_folder(&self) -> Result<()> {
        let folder = env::temporary_folder()?;
        if let Some(wanted) = env::var("TMPDIR").filter(|wanted| Utf8Path::new(wanted) != folder) {
            self.events.note(format!("TMPDIR is {wanted}, which cannot be written to, so {folder} is used"));
        }
        Ok(())
    }

    /// `inherited` are the variables below the component's own.
    fn compilers(
        &mut self,
        component: &mut Component,
        inherited: Variables,
        toolkit: Option<&Toolkit>,
        python: Option<&Interpreter>,
    ) -> Result<Compilers> {
        let mut settings: Variables =
            inherited.into_iter().chain(component.env.clone()).chain(self.request.env.clone()).collect();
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
        Ok(self.needed_by(Purpose::Build, Compilers::find(&settings, defaults, &settings["PATH"]))?.unwrap_or_default())
    }

    /// Takes a variable that users export from habit as the option that it stands for.
    fn habit(&mut self, names: &[&str], option: &str) -> Option<String> {
        let (name, value) = names
            .iter()
            .find_map(|name| Some((name, self.exported.remove(*name).filter(|value| !value.trim().is_empty())?)))?;
        self.events.note(format!("taking {name}={value} from the shell as {option}"));
        Some(value)
    }

    fn allowed_variables(&self) -> Variables {
        let mut allowed = host::shell::allowed(&self.exported);
        // Inside `wheelkiln shell` the stand-ins are on PATH, and must not be taken for the compilers.
        let components = self.request.folders.components();
        for value in allowed.values_mut().filter(|value| value.contains(components.as_str())) {
            *value = value
                .split(':')
                .filter(|folder| !Utf8Path::new(folder).starts_with(&components))
                .collect::<Vec<_>>()
                .join(":");
        }
        allowed
    }

    fn name_dropped_variables(&self) {
        let mut dropped = host::shell::dropped(&self.exported);
        dropped.retain(|name| !self.request.env.contains_key(*name));
        if !dropped.is_empty() && self.purpose != Purpose::Fetch {
            self.events.note(format!(
                "not passed from the shell to the build: {}; --env NAME=VALUE passes one",
                dropped.join(", ")
            ));
        }
    }

    fn target(&mut self, profile: &Profile) -> Result<Target> {
        let habits: &[&str] = match profile.gpu {
            Some(Gpu::Rocm) => &["PYTORCH_ROCM_ARCH"],
            Some(Gpu::Cuda) => &["TORCH_CUDA_ARCH_LIST"],
            Some(Gpu::None) => &[],
            None => &["PYTORCH_ROCM_ARCH", "TORCH_CUDA_ARCH_LIST"],
        };
        let given =
            self.request.arch.clone().or_else(|| habits.iter().find_map(|name| self.request.env.get(*name).cloned()));
        let mut arch = match given.or_else(|| self.habit(habits, "--arch")) {
            Some(list) => Arch::parse_some(&list)?,
            None => profile.arch.clone(),
        };
        let gpu = profile.gpu.or(arch.first().map(Arch::gpu)).unwrap_or(Gpu::None);
        if let Some(other) = arch.first().filter(|first| first.gpu() != gpu) {
            return Err(Error::input(format!(
                "{other} is a target for {}, and {} builds for {gpu}",
                other.gpu(),
                profile.name
            ))
            .help("choose targets that fit, or change `gpu` in the profile's [target]"));
        }
        if arch.is_empty() && gpu != Gpu::None && self.purpose != Purpose::Fetch {
            arch = host::gpus::find(gpu);
            let example = if gpu == Gpu::Rocm { "gfx90a" } else { "8.0" };
            let none = Error::host(format!("this machine has no GPU for {gpu} to take the target from"))
                .help(format!("name the targets, as in --arch {example}"));
            self.needed_by(Purpose::Script, arch.first().ok_or(none))?;
        }
        let layers = profile.components.iter().map(|component| &component.env).chain([&profile.env, &self.request.env]);
        for (name, list) in layers.flatten().filter(|(name, _)| habits.contains(&name.as_str())) {
            if Arch::parse_list(list).ok().as_ref() != Some(&arch) {
                self.events.note(format!("{name} is set to {list}, which wins over the build's own targets"));
            }
        }
        Ok(Target { gpu, arch })
    }

    fn budget(&mut self) -> Result<Budget> {
        let mut jobs = self.request.jobs;
        if jobs.is_none()
            && let Some(count) =
                self.request.env.get("MAX_JOBS").cloned().or_else(|| self.habit(&["MAX_JOBS"], "--jobs"))
        {
            jobs = Some(count.trim().parse().map_err(|_| {
                Error::input(format!("MAX_JOBS is `{count}`")).help("set it to a number above zero, or unset it")
            })?);
        }
        let limits = host::limits::find();
        let budget = Budget::new(limits, jobs, self.request.memory);
        budget.excess(limits).into_iter().for_each(|warning| self.events.note(warning));
        Ok(budget)
    }

    fn toolkit(&mut self, profile: &Profile, gpu: Gpu, python: Option<&Interpreter>) -> Result<Option<Toolkit>> {
        let compiles = profile.components.iter().any(|component| !component.source.is_wheel());
        if gpu == Gpu::None || self.purpose == Purpose::Fetch || !compiles {
            return Ok(None);
        }
        let habits: &[&str] = if gpu == Gpu::Rocm { &["ROCM_PATH", "ROCM_HOME"] } else { &["CUDA_HOME", "CUDA_PATH"] };
        let request = self.request;
        let set_in = |variables: &Variables| habits.iter().find_map(|name| variables.get(*name)).map(Utf8PathBuf::from);
        let named = request.toolkit.clone().or_else(|| set_in(&request.env)).or_else(|| set_in(&profile.env));
        let named = named
            .or_else(|| self.habit(habits, "--toolkit").map(Into::into))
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

    fn programs(&self, search_path: &str) -> Programs {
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
