//! A request with the profile that it names, before the host has been looked at.

use std::sync::Arc;

use camino::{Utf8Path, Utf8PathBuf};

use super::request::{Changes, Request};
use super::template_facts;
use crate::error::{Error, Result};
use crate::host;
use crate::index::PipSettings;
use crate::model::against::{Against, TORCH, Torch};
use crate::model::arch::Arch;
use crate::model::component::Component;
use crate::model::fix::Fix;
use crate::model::profile::{Profile, ProfileSettings};
use crate::model::record::{LockFile, Pin, Record, migrate};
use crate::model::source::{Builder, Source};
use crate::profile::{self, Located, Package, RawProfile};
use crate::python::environment;
use crate::python::interpreter::Interpreters;
use crate::source::folder;
use crate::sys::env;
use crate::wheel::{self, publish};

#[derive(Clone, Default)]
pub struct Draft {
    pub request: Request,
    pub profile: Arc<RawProfile>,
    /// The user's environment, if the build is against one.
    pub against: Option<Arc<Against>>,
    pub kind: BuildKind,
    /// The record to reproduce, which pins sources and packages.
    pub record: Option<Box<Record>>,
    /// A package's remote source, with the state that was fetched to choose its profile.
    pub fetched: Option<(Source, Pin)>,
    pub interpreters: Interpreters,
    /// The names in the request's `env` that the user has only exported.
    pub from_shell: Vec<String>,
    /// What the package's earlier failures have called for.
    pub fixes: Vec<Fix>,
    /// The targets of the installed copy, which the new one keeps.
    pub kept_targets: Vec<Arch>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum BuildKind {
    #[default]
    Wheel,
    /// The package is built and installed in its own folder.
    Editable { debug: bool, clang_cuda: bool },
}

impl BuildKind {
    pub fn is_editable(self) -> bool {
        self != Self::Wheel
    }
}

impl Draft {
    /// Examines the environment that the request names. The draft has no profile yet.
    pub fn new(request: Request) -> Result<Self> {
        let against = request.against.as_deref().map(environment::examine).transpose()?;
        Ok(Self { request, against: against.map(Arc::new), ..Self::default() })
    }

    /// Reads what the `PROFILE` argument names. Against an environment, whatever is not a profile is a package.
    pub fn with_profile(self, argument: Option<&str>) -> Result<Self> {
        match argument {
            Some(spec) if self.against.is_some() && !profile::names_profile(spec) => {
                self.with_package(Package::parse(spec)?)
            }
            _ => Ok(Self { profile: RawProfile::load(argument)?.into(), ..self }),
        }
    }

    /// A variable that the user has exported and the package's build files read counts as if it were given to `--env`.
    pub fn with_package(mut self, package: Package) -> Result<Self> {
        if let Some(facts) = &package.facts {
            let mut exported = host::shell::asked_for(&env::all(), &facts.variables);
            exported.retain(|name, _| !self.request.env.contains_key(name));
            self.from_shell.extend(exported.keys().cloned());
            self.request.env.extend(exported);
        }
        Ok(Self { profile: RawProfile::of_package(package, self.torch().is_some())?.into(), ..self })
    }

    /// The same draft, held to the source that was fetched for it.
    pub fn with_source(&self, package: Package, fetched: Option<(Source, Pin)>) -> Result<Self> {
        Self { fetched, ..self.clone() }.with_package(package)
    }

    pub fn with_record(self, record: Record) -> Self {
        Self { profile: RawProfile::of_record(&record).into(), record: Some(record.into()), ..self }
    }

    pub fn profile_settings(&self) -> Result<ProfileSettings> {
        template_facts::settings(&self.profile, &self.request.settings)
    }

    pub fn torch(&self) -> Option<&Torch> {
        self.against.as_ref()?.torch.as_ref()
    }

    /// The settings of the installers of the user's environment, or else the general ones.
    pub fn pip_settings(&self) -> PipSettings {
        PipSettings::with(
            &env::all(),
            self.against.as_ref().map(|against| against.root.as_path()),
            &self.request.installer,
        )
    }

    /// The lock that `--locked` holds the build to.
    pub fn lock(&self) -> Result<Option<LockFile>> {
        if !self.request.switches.locked {
            return Ok(None);
        }
        let path = self.request.folders.out.join(publish::LOCK);
        let lock = publish::read_lock(&path)?.ok_or_else(|| {
            Error::input(format!("--locked needs {path}")).help("build once without it, or put a lock there")
        })?;
        Ok(Some(lock))
    }

    /// Puts `--source` and `--only` over the profile.
    pub fn apply_source_and_only(&self, profile: &mut Profile) -> Result<()> {
        for (name, place) in &self.request.sources {
            let (component, Located { mut source, subfolder }) =
                (profile.component_mut(name)?, profile::locate(place)?);
            // The project's own folder may be given, as it was to the build that a record is of.
            if let (Source::Path(path), Some(inside), None) = (&mut source, &component.subfolder, &subfolder)
                && path.ends_with(inside)
                && !path.join(inside).exists()
            {
                inside.iter().for_each(|_| _ = path.pop());
            }
            (component.source, component.subfolder) = (source, subfolder.or(component.subfolder.take()));
        }
        // The environment's torch stands for the published one.
        let is_replaced = |component: &Component| {
            self.torch().is_some() && component.name == TORCH && matches!(component.source, Source::Published(_))
        };
        if profile.components.extract_if(.., |component| is_replaced(component)).count() > 0 {
            profile.components.iter_mut().for_each(|component| component.needs.retain(|need| need != TORCH));
        }
        if self.request.only.is_empty() { Ok(()) } else { profile.keep_only(&self.request.only) }
    }

    /// Puts `--patch`, `--with`, `-C` and the fixes over the profile of a package or project.
    pub fn apply_changes(&self, profile: &mut Profile) -> Result<()> {
        let Changes { patches, requires, settings } = &self.request.changes;
        if self.request.changes.is_empty() && self.fixes.is_empty() {
            return Ok(());
        }
        if self.profile.is_written() {
            return Err(Error::input("--patch, --with and -C are for a package or a project, and this is a profile")
                .help("give its component `patches`, `requires` or `args`"));
        }
        let component = profile.component_mut(self.profile.name())?;
        if !settings.is_empty() {
            if component.builder.is_some_and(|builder| builder != Builder::Pep517) {
                return Err(Error::input(format!(
                    "{} is not built through a back end that -C could reach",
                    component.name
                ))
                .help("give its switches with --env or --set"));
            }
            component.builder = Some(Builder::Pep517);
        }
        component.patches.extend_from_slice(patches);
        component.requires.extend_from_slice(requires);
        component.args.extend_from_slice(settings);
        component.fixes.extend_from_slice(&self.fixes);
        Ok(())
    }

    /// Gives a folder that has no profile the git checkout around it, since pip builds in place and so sees all of that.
    pub fn use_enclosing_checkout(&self, profile: &mut Profile, lock: Option<&LockFile>) {
        if self.profile.is_written() || self.record.is_some() || !self.request.sources.is_empty() {
            return;
        }
        for component in &mut profile.components {
            let is_locked_alone = lock
                .and_then(|lock| lock.record(&component.name))
                .is_some_and(|locked| migrate::lacks_checkout(&locked.component));
            let Source::Path(folder) = &component.source else { continue };
            let is_too_much = |top: &Utf8PathBuf| {
                self.request.folders.all().contains(&top.as_path()) || *top == env::expand_home("~")
            };
            if let Some(top) = folder::enclosing_checkout(folder).filter(|top| !is_too_much(top) && !is_locked_alone) {
                component.subfolder = component.project_in(folder).strip_prefix(&top).ok().map(Utf8Path::to_owned);
                component.source = Source::Path(top);
            }
        }
    }

    /// Fails if the component cannot be built from where its source is, in these folders.
    pub fn check(&self, component: &Component) -> Result<()> {
        let (name, work) = (&component.name, &self.request.folders.work);
        match &component.source {
            Source::Path(path) if !path.exists() => Err(Error::input(format!("the source of {name} is not at {path}"))
                .help(format!(
                    "correct its `path`, which starts at the profile's folder, or give --source {name}=PATH"
                ))),
            Source::Path(path)
                if path.starts_with(self.request.folders.components())
                    || self.request.folders.all().contains(&path.as_path()) =>
            {
                Err(Error::input(format!("the source of {name} is in a folder that wheelkiln writes to: {path}"))
                    .help("copy it elsewhere, or choose other folders with --work, --out and --cache"))
            }
            Source::Path(path) if component.source.is_wheel() && path.is_file() => wheel::check_shape(path),
            _ if !component.allow_spaces && component.has_tree() && work.as_str().contains(char::is_whitespace) => {
                Err(Error::input(format!("{name} cannot be built in a folder with spaces in its path"))
                    .note(format!("the work folder is {work}"))
                    .help("choose another with --work DIR; the wheels can still go anywhere"))
            }
            _ => Ok(()),
        }
    }
}
