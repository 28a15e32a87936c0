//! Gathers what a plan is made from: the profile with the options over it, and the facts of the host.

use std::collections::BTreeMap;

use bytesize::ByteSize;
use camino::{Utf8Path, Utf8PathBuf};

use super::locked::Locked;
use super::request::{Purpose, Request};
use super::{facts, portable};
use crate::doctor::Findings;
use crate::error::{Error, Kind, Result};
use crate::event::Events;
use crate::host::compilers::Compilers;
use crate::host::cuda::Cuda;
use crate::host::modules::Modules;
use crate::host::rocm::{Answers, Rocm};
use crate::host::{self, Programs, Toolkit};
use crate::model::arch::{Arch, Gpu, Target};
use crate::model::budget::Budget;
use crate::model::component::Component;
use crate::model::env::Variables;
use crate::model::places::Places;
use crate::model::record::Built;
use crate::model::secrets::Secrets;
use crate::model::server::{self, Server};
use crate::plan::layout::{COMPILER_CACHE, PROBE_RESULTS, PYTHONS};
use crate::plan::{Context, Facts, Index, Portable, Python};
use crate::profile::{Profile, Settings};
use crate::python::interpreter::{self, Interpreter};
use crate::python::pip;
use crate::sys::{env, files};

/// What a build lacks does not end the survey, so that the doctor can report all of it at once.
pub fn context(request: &Request, purpose: Purpose, events: &Events) -> Result<(Context, Findings)> {
    let draft = request.draft()?;
    let settings = facts::settings(&draft)?;
    let mut survey = Survey { request, purpose, events, exported: env::all(), findings: Findings::default() };
    let pip = pip::Settings::read(&survey.exported);
    let given = [&survey.exported, pip.options(), &request.env, &request.settings, &request.sources];
    let mut known: Vec<_> = given.into_iter().flatten().map(|(name, value)| (name.clone(), value.clone())).collect();
    survey.temporary_folder()?;
    let shell = survey.allowed_variables();
    let modules = survey.needed_by(Purpose::Script, Modules::loaded(&survey.exported))?.unwrap_or_default();
    let target = survey.target(&draft.name, &settings)?;
    let servers = survey.servers()?;
    let budget = survey.budget()?.with_remote_jobs(servers.iter().map(|server| server.slots).sum());

    // Now, so that variables that cannot go together are refused before a Python is downloaded.
    let mut early = draft.resolve(&facts::of(&draft, &request.sources, &target, None, ""))?;
    request.narrow(&mut early)?;
    let wanted_python = request.python.clone().or(settings.python.clone());
    let interpreter = survey.interpreter(wanted_python.as_deref())?;
    let python = describe(interpreter.clone(), wanted_python.as_deref());
    let toolkit = survey.toolkit(&early, &settings, target.gpu, interpreter.as_ref())?;
    let written = draft.resolve(&facts::of(&draft, &request.sources, &target, toolkit.as_ref(), &python.version))?;
    known.extend(written.components.iter().flat_map(|component| component.env.clone()).chain(written.env.clone()));
    let secrets = Secrets::among(known.iter().map(|(name, value)| (name, value)));
    let (mut profile, overrides, portable) = survey.both_forms(written, toolkit.as_ref(), &secrets)?;

    let mut facts = BTreeMap::new();
    for component in &mut profile.components {
        let layers = [&shell, &modules.variables, &profile.env, &component.env, &overrides];
        let settings = layers.into_iter().flat_map(Clone::clone).collect();
        let compilers = survey.compilers(component, settings, toolkit.as_ref(), interpreter.as_ref())?;
        facts.insert(component.name.clone(), Facts { compilers, ..Facts::default() });
    }
    survey.name_other_targets(&profile, &target);
    survey.name_dropped_variables(&modules);

    let runs_kernels = profile.components.iter().any(|component| component.check.kernel.is_some());
    let context = Context {
        programs: survey.programs(&shell["PATH"]),
        launcher: (purpose != Purpose::Script).then(env::current_exe).transpose()?,
        index: Index { offline: request.offline, disabled: pip.no_index() },
        gpus: if runs_kernels { host::gpus::find(target.gpu) } else { Vec::new() },
        folders: request.folders.clone(),
        pinned: pinned(request)?,
        keep_going: request.keep_going,
        repair: request.repair,
        is_cache_read_only: !files::is_writable(&request.folders.cache.join(COMPILER_CACHE)),
        profile,
        portable,
        overrides,
        python,
        target,
        budget,
        toolkit,
        shell,
        modules,
        secrets,
        servers,
        facts,
    };
    Ok((context, survey.findings))
}

fn pinned(request: &Request) -> Result<BTreeMap<String, Built>> {
    let built: Vec<Built> = match &request.record {
        Some(record) => record.all().cloned().collect(),
        None if request.locked => {
            Locked::read(&request.folders)?.0.records.into_iter().map(|record| record.component).collect()
        }
        None => Vec::new(),
    };
    Ok(built.into_iter().map(|built| (built.recipe.name.clone(), built)).collect())
}

fn describe(found: Option<Interpreter>, wanted: Option<&str>) -> Python {
    match found {
        Some(found) => Python { executable: found.executable, version: found.version, headers: Some(found.headers) },
        None => Python { executable: python_name(wanted).into(), version: "unknown".into(), headers: None },
    }
}

fn arch_variables(gpu: Option<Gpu>) -> &'static [&'static str] {
    match gpu {
        Some(Gpu::Rocm) => &["PYTORCH_ROCM_ARCH"],
        Some(Gpu::Cuda) => &["TORCH_CUDA_ARCH_LIST"],
        Some(Gpu::None) => &[],
        None => &["PYTORCH_ROCM_ARCH", "TORCH_CUDA_ARCH_LIST"],
    }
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
            Err(error)
                if error.kind == Kind::Host
                    && matches!(self.purpose, Purpose::Install | Purpose::Fetch)
                    && other != self.purpose => {}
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
            self.events.note(format!(
                "TMPDIR is {wanted}, which cannot be written to or is not on this node, so {folder} is used"
            ));
        }
        Ok(())
    }

    fn interpreter(&mut self, wanted: Option<&str>) -> Result<Option<Interpreter>> {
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

    /// The profile and `--env` for this host, and then for the record.
    fn both_forms(
        &self,
        written: Profile,
        toolkit: Option<&Toolkit>,
        secrets: &Secrets,
    ) -> Result<(Profile, Variables, Portable)> {
        let request = self.request;
        let places = Places {
            work: request.folders.work.to_string(),
            toolkit: toolkit.map_or("/nonexistent", |toolkit| toolkit.root().as_str()).to_owned(),
            home: env::var("HOME").map(|home| home.trim_end_matches('/').to_owned()).filter(|home| !home.is_empty()),
            user: env::var("USER").or_else(|| env::var("LOGNAME")),
        };
        let (mut profile, mut overrides) = (written.clone(), request.env.clone());
        request.narrow(&mut profile)?;
        // A record keeps its sources, so that the same one from another place gives the same bytes.
        let recorded = if request.record.is_some() { written } else { profile.clone() };
        let portable = portable::hide(recorded, overrides.clone(), &places, secrets);
        portable::fill(&mut profile, &mut overrides, &places);
        if self.purpose != Purpose::Install {
            profile.components.iter().try_for_each(|component| request.check(component))?;
        }
        Ok((profile, overrides, portable))
    }

    fn servers(&mut self) -> Result<Vec<Server>> {
        let list = self.request.distcc.clone().or_else(|| self.habit(&["DISTCC_HOSTS"], "--distcc"));
        server::parse_list(&list.unwrap_or_default())
    }

    /// `settings` are the component's variables, with all layers.
    fn compilers(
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
        Ok(self.needed_by(Purpose::Build, found)?.unwrap_or_default())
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

    fn name_dropped_variables(&self, modules: &Modules) {
        let mut dropped = host::shell::dropped(&self.exported);
        dropped.retain(|name| !self.request.env.contains_key(*name) && !modules.variables.contains_key(*name));
        if !dropped.is_empty() && self.purpose != Purpose::Fetch {
            self.events.note(format!(
                "not passed from the shell to the build: {}; --env NAME=VALUE passes one",
                dropped.join(", ")
            ));
        }
    }

    fn target(&mut self, name: &str, profile: &Settings) -> Result<Target> {
        let habits = if self.request.record.is_some() { &[] } else { arch_variables(profile.gpu) };
        let given =
            self.request.arch.clone().or_else(|| habits.iter().find_map(|name| self.request.env.get(*name).cloned()));
        let mut arch = match given.or_else(|| self.habit(habits, "--arch")) {
            Some(list) => Arch::parse_some(&list)?,
            None => profile.arch.clone(),
        };
        let gpu = profile.gpu.or(arch.first().map(Arch::gpu)).unwrap_or(Gpu::None);
        if let Some(other) = arch.first().filter(|first| first.gpu() != gpu) {
            return Err(Error::input(format!("{other} is a target for {}, and {name} builds for {gpu}", other.gpu()))
                .help("choose targets that fit, or change `gpu` in the profile's [target]"));
        }
        if arch.is_empty() && gpu != Gpu::None && self.purpose != Purpose::Fetch {
            arch = host::gpus::find(gpu);
            let example = if gpu == Gpu::Rocm { "gfx90a" } else { "8.0" };
            let none = Error::host(format!("this machine has no GPU for {gpu} to take the target from"))
                .help(format!("name the targets, as in --arch {example}"));
            self.needed_by(Purpose::Script, arch.first().ok_or(none))?;
        }
        Ok(Target { gpu, arch })
    }

    fn name_other_targets(&self, profile: &Profile, target: &Target) {
        let (habits, arch) = (arch_variables(Some(target.gpu)), &target.arch);
        let layers = profile.components.iter().map(|component| &component.env).chain([&profile.env, &self.request.env]);
        for (name, list) in layers.flatten().filter(|(name, _)| habits.contains(&name.as_str())) {
            if Arch::parse_list(list).ok().as_ref() != Some(arch) {
                self.events.note(format!("{name} is set to {list}, which wins over the build's own targets"));
            }
        }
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
        let (limits, [of_cores, of_memory]) = host::limits::find(&self.exported);
        let budget = Budget::new(limits, jobs, self.request.memory);
        if host::batch::is_inside(&self.exported) {
            let of_cores = if jobs.is_some() { "--jobs" } else { of_cores };
            let of_memory = if self.request.memory.is_some() { "--memory" } else { of_memory };
            let (cores, memory) = (budget.jobs, ByteSize(budget.memory));
            self.events
                .note(format!("in a batch job: {cores} cores (from {of_cores}) and {memory} (from {of_memory})"));
        }
        budget.excess(limits).into_iter().for_each(|warning| self.events.note(warning));
        Ok(budget)
    }

    fn toolkit(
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
