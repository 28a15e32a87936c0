//! Gathers what a plan is made from: the profile with the options over it, and the facts of the host.

use std::num::NonZeroUsize;

use camino::{Utf8Path, Utf8PathBuf};

use crate::error::{Error, Kind, Result};
use crate::event::Events;
use crate::host::compilers::Compilers;
use crate::host::cuda::Cuda;
use crate::host::rocm::Rocm;
use crate::host::{self, Programs, Toolkit};
use crate::model::arch::{Arch, Gpu, Target};
use crate::model::budget::Budget;
use crate::model::env::Variables;
use crate::model::source::Source;
use crate::plan::layout::Folders;
use crate::plan::{Context, Facts, Index, Python};
use crate::profile::{self, Profile};
use crate::python::interpreter::Interpreter;
use crate::python::pip;
use crate::python::project::Project;
use crate::source::folder::Snapshot;
use crate::sys::hashing::Memo;
use crate::sys::{env, files};
use crate::wheel;

/// What the user asked for.
#[expect(clippy::struct_excessive_bools, reason = "these are the command line's switches")]
pub struct Request {
    pub profile: Option<String>,
    pub arch: Option<String>,
    pub python: Option<String>,
    pub toolkit: Option<Utf8PathBuf>,
    pub settings: Variables,
    pub env: Variables,
    pub sources: Variables,
    pub only: Vec<String>,
    pub jobs: Option<NonZeroUsize>,
    pub memory: Option<u64>,
    pub folders: Folders,
    pub update: bool,
    pub offline: bool,
    pub compiler_cache: bool,
    pub keep_going: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    Build,
    /// Often on a login node, which has no GPU and no toolkit.
    Fetch,
    Plan,
    Script,
}

pub fn context(request: &Request, purpose: Purpose, events: &Events) -> Result<Context> {
    let profile = load_profile(request)?;
    let mut survey = Survey { request, purpose, events, exported: env::all() };
    let shell = survey.allowed_variables();
    let target = survey.target(&profile)?;
    let budget = survey.budget()?;

    let wanted_python = request.python.as_deref().or(profile.python.as_deref());
    let interpreter = survey.needed_by(&[Purpose::Build, Purpose::Fetch], Interpreter::find(wanted_python))?;
    let toolkit = survey.toolkit(&profile, target.gpu, interpreter.as_ref())?;
    let facts = profile
        .components
        .iter()
        .map(|component| {
            let layers = [&shell, &profile.env, &component.env, &request.env];
            let settings: Variables =
                layers.into_iter().flatten().map(|(name, value)| (name.clone(), value.clone())).collect();
            let defaults = interpreter.as_ref().map_or(&[][..], |python| &python.compilers);
            let compilers =
                survey.needed_by(&[Purpose::Build], Compilers::find(&settings, defaults, &settings["PATH"]))?;
            Ok((component.name.clone(), Facts { compilers: compilers.unwrap_or_default(), ..Facts::default() }))
        })
        .collect::<Result<_>>()?;
    survey.name_dropped_variables();

    Ok(Context {
        python: interpreter.map_or_else(
            || Python { executable: python_name(wanted_python).into(), version: "unknown".into() },
            |found| Python { executable: found.executable, version: found.version },
        ),
        programs: survey.programs(&shell["PATH"]),
        launcher: (purpose != Purpose::Script).then(env::current_exe).transpose()?,
        index: Index { offline: request.offline, disabled: pip::Settings::read(&env::all()).no_index() },
        folders: request.folders.clone(),
        overrides: request.env.clone(),
        keep_going: request.keep_going,
        profile,
        target,
        budget,
        toolkit,
        shell,
        facts,
    })
}

/// Notes the state of each source that is on this machine.
pub fn read_local_sources(context: &mut Context, memo: &mut Memo) -> Result<()> {
    for component in &context.profile.components {
        if let (Source::Path(path), Some(facts)) = (&component.source, context.facts.get_mut(&component.name)) {
            let digest = if path.is_dir() {
                Snapshot::take(path, &context.folders.all(), memo)?.digest()
            } else {
                memo.digest(path)?
            };
            facts.contents = Some(digest);
        }
    }
    Ok(())
}

/// Reads how each source is built: from the work folder where `is_unpacked`, else from a folder that nothing changes.
pub fn read_projects(context: &mut Context, is_unpacked: impl Fn(&str) -> bool) -> Result<()> {
    for component in context.profile.components.iter().filter(|component| !component.source.is_wheel()) {
        let is_unchanged = component.patches.is_empty() && component.edits.is_empty();
        let tree = match &component.source {
            _ if is_unpacked(&component.name) => context.folders.home(&component.name).source(),
            Source::Path(folder) if folder.is_dir() && is_unchanged => folder.clone(),
            _ => continue,
        };
        if let Some(facts) = context.facts.get_mut(&component.name) {
            facts.project = Some(Project::read(&tree, &component.requires)?);
        }
    }
    Ok(())
}

fn load_profile(request: &Request) -> Result<Profile> {
    let mut profile = Profile::load(request.profile.as_deref(), &request.settings)?;
    for (name, place) in &request.sources {
        profile.component_mut(name)?.source = profile::locate_source(place)?;
    }
    if !request.only.is_empty() {
        profile.keep_only(&request.only)?;
    }
    let work = &request.folders.work;
    for component in &profile.components {
        let name = &component.name;
        if let Source::Path(path) = &component.source
            && component.source.is_wheel()
            && path.is_file()
        {
            wheel::check_shape(path).map_err(|error| error.kind(Kind::Input))?;
        }
        match &component.source {
            Source::Path(path) if !path.exists() => {
                return Err(Error::input(format!("the source of {name} is not at {path}")).help(format!(
                    "correct its `path`, which starts at the profile's folder, or give --source {name}=PATH"
                )));
            }
            Source::Path(path)
                if path.starts_with(request.folders.components())
                    || request.folders.all().contains(&path.as_path()) =>
            {
                return Err(Error::input(format!(
                    "the source of {name} is in a folder that wheelkiln writes to: {path}"
                ))
                .help("copy it elsewhere, or choose other folders with --work, --out and --cache"));
            }
            source if !component.allow_spaces && !source.is_wheel() && work.as_str().contains(char::is_whitespace) => {
                return Err(Error::input(format!("{name} cannot be built in a folder with spaces in its path"))
                    .note(format!("the work folder is {work}"))
                    .help("choose another with --work DIR; the wheels can still go anywhere"));
            }
            _ => {}
        }
    }
    Ok(profile)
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
}

impl Survey<'_> {
    /// What the host lacks stops only the commands that need it.
    fn needed_by<T>(&self, purposes: &[Purpose], found: Result<T>) -> Result<Option<T>> {
        match found {
            Err(error) if error.kind == Kind::Host && !purposes.contains(&self.purpose) => {
                self.events.note(format!("{error}, so a build would stop here"));
                Ok(None)
            }
            found => found.map(Some),
        }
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
            Some(list) => Some(Arch::parse_list(&list)?).filter(|arch| !arch.is_empty()).ok_or_else(|| {
                Error::input(format!("`{list}` names no target"))
                    .help("name some, as in --arch gfx90a, or leave the option out")
            })?,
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
            self.needed_by(&[Purpose::Build, Purpose::Script], arch.first().ok_or(none))?;
        }
        Ok(Target { gpu, arch })
    }

    fn budget(&mut self) -> Result<Budget> {
        let mut jobs = self.request.jobs;
        if jobs.is_none()
            && let Some(count) = self.habit(&["MAX_JOBS"], "--jobs")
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
        let found = match gpu {
            Gpu::Rocm => Rocm::find(named.as_deref(), python.map(|python| python.named.as_path())).map(Toolkit::Rocm),
            _ => Cuda::find(named.as_deref()).map(Toolkit::Cuda),
        };
        self.needed_by(&[Purpose::Build, Purpose::Script], found)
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
