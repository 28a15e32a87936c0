//! `add`: builds a package against the user's environment, or takes it from the cache of wheels, and installs it there.

mod cache;
mod dependency;
mod editable;
mod run_time;
mod spec;

use std::sync::Arc;

use camino::{Utf8Path, Utf8PathBuf};
use pep440_rs::Version;

use self::editable::Backup;
pub use self::run_time::RunTime;
pub use self::spec::Spec;
use crate::build;
use crate::compile::database;
use crate::error::{Error, Kind, Result};
use crate::event::Events;
use crate::install::{self, EnvironmentLock, Wheels};
use crate::model::against::{Against, TORCH};
use crate::model::component::normalise;
use crate::model::digest::Digest;
use crate::model::env::Variables;
use crate::profile::Package;
use crate::provision::Mode;
use crate::python::{environment, transaction};
use crate::resolve::{Adding, BuildKind, Draft, Purpose, Request, Resolved, Switches};
use crate::run::{self, Session};
use crate::sys::claim::Claim;
use crate::sys::tree::Listing;
use crate::sys::{files, hashing};
use crate::wheel;
use crate::workspace::layout::ADDED;
use crate::workspace::reads;
use crate::workspace::wheels::CachedWheels;
use crate::workspace::{self, WorkLock};

/// Builds and installs one package.
pub struct Addition {
    pub draft: Draft,
    package: Package,
    against: Arc<Against>,
    /// The folder in the cache that has the work and output folders, unless the user has named both.
    home: Option<Utf8PathBuf>,
    /// For a dependency, the packages on the way to it, and the folder in which the last of them takes its wheel.
    required_by: Option<(Vec<String>, Utf8PathBuf)>,
}

/// How one attempt has ended, if not with an error.
enum Attempt {
    Done,
    /// Another command has changed the environment since the wheel's check began.
    Outdated(Box<Against>),
    /// This dependency must be built first, and its wheel put in that folder.
    Lacks(Box<Package>, Utf8PathBuf),
    /// The project's code has asked for these exported variables, which its files do not name.
    Reads(Variables),
    /// The build has failed, and this draft has a fix for that.
    Fixed(Box<Draft>),
}

/// `--work` and `--out`, if they were given. They default to the cache, so that nothing is left in the current folder.
pub struct NamedFolders {
    pub work: Option<Utf8PathBuf>,
    pub out: Option<Utf8PathBuf>,
}

impl Addition {
    pub fn new(
        mut request: Request,
        named: &NamedFolders,
        against: Against,
        package: Package,
        kind: BuildKind,
    ) -> Result<Self> {
        let home = (named.work.is_none() || named.out.is_none())
            .then(|| own_folder(&request.folders.cache, &against, &package.name, &package.place()))
            .transpose()?;
        let folder = |named: &Option<Utf8PathBuf>, name| named.clone().or(home.as_ref().map(|home| home.join(name)));
        request.folders.work = folder(&named.work, "work").unwrap_or_default();
        request.folders.out = folder(&named.out, "out").unwrap_or_default();
        // An editable build has folders of its own, as a matrix cell does.
        if kind != BuildKind::Wheel {
            request.folders = request.folders.cell("editable");
        }
        request.against = Some(against.root.clone());

        let against = Arc::new(against);
        let draft = Draft { request, against: Some(against.clone()), kind, ..Draft::default() };
        Ok(Self { draft: draft.with_package(package.clone())?, package, against, home, required_by: None })
    }

    pub fn run(mut self, events: &Events) -> Result<()> {
        refuse_torch(self.draft.profile.name())?;
        if !files::is_writable(&self.against.site) {
            return Err(Error::host(format!("{} cannot be written to", self.against.site))
                .help("`python -m venv --system-site-packages DIR` makes a writable environment that sees its packages; `build --against` only builds"));
        }
        // The work folder's own lock goes when that folder is removed.
        let (name, root, mut may_have_changed) = (self.package.name.clone(), self.against.root.clone(), false);
        let waiting = |node: &str| {
            events.note(format!("waiting for another wheelkiln, on {node}, that adds {name}"));
            may_have_changed = true;
        };
        let _claim = self.home.as_ref().map(|home| Claim::acquire(&home.join("claims"), waiting)).transpose()?;
        if may_have_changed || transaction::is_pending(&root) {
            let _lock = EnvironmentLock::acquire(&root, &self.draft.request.folders.cache, events)?;
            self.change_environment(environment::examine(&root)?)?;
        }

        let mut built = Vec::new();
        loop {
            match self.attempt(built.is_empty(), events)? {
                Attempt::Done => return Ok(()),
                Attempt::Outdated(against) => {
                    events.note(format!("{root} has changed meanwhile, so {name} is checked again"));
                    self.change_environment(*against)?;
                    built.clear();
                }
                Attempt::Reads(variables) => {
                    self.draft.from_shell.extend(variables.keys().cloned());
                    self.draft.request.env.extend(variables);
                    continue;
                }
                Attempt::Fixed(draft) => self.draft = *draft,
                Attempt::Lacks(package, folder) => {
                    let place = package.place();
                    self.add_dependency(*package, folder, built.contains(&place), events)?;
                    built.push(place);
                }
            }
            self.draft.request.switches.update = false;
        }
    }

    fn change_environment(&mut self, against: Against) -> Result<()> {
        self.against = Arc::new(against);
        self.draft =
            Draft { against: Some(self.against.clone()), ..self.draft.clone() }.with_package(self.package.clone())?;
        Ok(())
    }

    fn add_dependency(&self, package: Package, folder: Utf8PathBuf, was_built: bool, events: &Events) -> Result<()> {
        let mut chain = self.required_by.as_ref().map(|(chain, _)| chain.clone()).unwrap_or_default();
        chain.push(self.package.name.clone());
        let why = format!("{} requires {}, which has no wheel", self.package.name, package.name);
        if was_built || chain.contains(&package.name) {
            return Err(Error::failed(format!("{why} that the installer takes"))
                .help(format!("add {} first, with --no-deps", package.name)));
        }
        events.note(format!("{why}, so that is built first"));
        // The options that choose within a profile are for the named package alone.
        let mut request = self.draft.request.clone();
        request.folders.outer = None;
        request.switches = Switches { adding: Some(Adding::Dependency), locked: false, ..request.switches };
        (request.settings, request.sources, request.only, request.changes) = Default::default();
        let (named, against) = (NamedFolders { work: None, out: None }, Against::clone(&self.against));
        let addition = Self::new(request, &named, against, package, BuildKind::Wheel)?;
        Self { required_by: Some((chain, folder)), ..addition }.run(events).map_err(|error| error.note(why))
    }

    fn attempt(&self, is_first: bool, events: &Events) -> Result<Attempt> {
        let mut lock = WorkLock::new(&self.draft.request.folders);
        let build = &build::resolve(self.draft.clone(), Purpose::Build, Mode::Download, &mut lock, events)?;
        check_installable(build, &self.against)?;
        let component = build.component(&build.profile.name);
        let dir = build.folders.component(&component.name);
        if dir.0.exists() {
            lock.take(events)?;
            install::unhide(&dir)?;
            files::remove(dir.offered())?;
            if is_first && !wheel::list(&dir.dependencies()).is_empty() {
                files::remove(dir.dependencies())?;
            }
        }
        let [owns_work, owns_out] = [&build.folders.work, &build.folders.out]
            .map(|folder| self.home.as_ref().is_some_and(|home| files::parent(folder) == home));
        if owns_out {
            wheel::list(&build.folders.out).iter().filter(|path| path.is_symlink()).try_for_each(files::remove)?;
        }
        let project = build.in_place(component).map(|source| component.project_in(source));
        let is_in_use = |project: &Utf8PathBuf| self.against.editable.values().any(|folder| folder == project);
        let backup = match project.filter(is_in_use) {
            Some(project) => Some(lock.take(events).and_then(|_| Backup::take(&project, dir.0.join("backup")))?),
            None => None,
        };

        let entries = cache::entries(build, &self.against);
        let outcome = match self.checked_wheels(build, entries.as_ref(), &mut lock, events) {
            Ok(session) => self.deliver(&session),
            Err(error) if error.kind == Kind::Failed => self.after_failure(build, error, events),
            Err(error) => Err(error),
        };
        if !matches!(outcome, Ok(Attempt::Done)) {
            backup.iter().try_for_each(Backup::restore)?;
            return outcome;
        }
        if owns_out {
            link_to_cache(build, entries.as_ref().and_then(|entries| entries.find(&self.against).ok()?))?;
        }
        // A local source has no cached wheel. Its work folder stays, so that the next build is incremental.
        if owns_work && entries.is_some() {
            lock.remove_folder(events)?;
        }
        outcome
    }

    fn checked_wheels<'a>(
        &self,
        build: &'a Resolved,
        entries: Option<&CachedWheels>,
        lock: &'a mut WorkLock,
        events: &'a Events,
    ) -> Result<Session<'a>> {
        let cached = match entries {
            Some(entries) if !build.switches.update && !build.switches.no_compiler_cache => {
                entries.find(&self.against)?
            }
            _ => None,
        };
        let component = build.component(&build.profile.name);
        if let Some(wheel) = cached {
            let name = &component.name;
            events.note(format!(
                "{name} was built before from the same inputs, so that wheel is reused; --update builds it again"
            ));
            let session = Session::open(build, lock.take(events)?, events)?;
            return build::from_cache(&session, component, wheel).map(|()| session);
        }
        let session = compile(build, lock, events)?;
        if let Some(Err(error)) = entries.map(|entries| cache::keep(entries, build, &self.against)) {
            events.note(format!("the wheel was not kept in the cache: {error}"));
        }
        Ok(session)
    }

    fn after_failure(&self, build: &Resolved, error: Error, events: &Events) -> Result<Attempt> {
        let name = &build.profile.name;
        let next = if build.folders.component(name).offered().exists() {
            self.after_failed_check(build)?
        } else {
            let mut variables = reads::of_build(&build.folders, name)?.withheld_variables();
            variables.retain(|name, _| !build.overrides.contains_key(name));
            (!variables.is_empty()).then_some(Attempt::Reads(variables))
        };
        let fixed =
            || build::answer_failure(error, &self.draft, build, events).map(|draft| Attempt::Fixed(draft.into()));
        next.map_or_else(fixed, Ok)
    }

    /// `None` if the wheel itself is at fault.
    fn after_failed_check(&self, build: &Resolved) -> Result<Option<Attempt>> {
        let now = environment::examine(&self.against.root)?;
        if now != *self.against {
            return Ok(Some(Attempt::Outdated(now.into())));
        }
        let folder = build.folders.component(&build.profile.name).dependencies();
        Ok(dependency::wanted(build, &self.against)?.map(|package| Attempt::Lacks(package.into(), folder)))
    }

    /// Installs the wheels, or hands them to the package that requires them.
    fn deliver(&self, session @ Session { build, events, .. }: &Session) -> Result<Attempt> {
        let component = build.component(&build.profile.name);
        let wheels = match build.kind {
            BuildKind::Wheel => Wheels::published(session)?,
            BuildKind::Editable { .. } => vec![Wheels::editable(&build.folders, component)],
        };
        for (name, version) in wheels.iter().flat_map(|wheels| &wheels.paths).map(|path| wheel::name_and_version(path))
        {
            refuse_torch(name)?;
            if let Some(version) = version.parse::<Version>().ok().filter(|_| normalise(name) == component.name) {
                build::refuse_downgrade(&self.draft, &version.without_local())?;
            }
        }
        if let Some((_, folder)) = &self.required_by {
            let own = build.folders.component(&component.name).dependencies();
            if own.is_dir() {
                Listing::read(&own)?.restore(&own, folder)?;
            }
            return install::export(build, &wheels, folder).map(|()| Attempt::Done);
        }
        // The lock is not held during the build, which may take hours. So the environment is compared instead.
        let root = &self.against.root;
        let _lock = EnvironmentLock::acquire(root, &build.folders.cache, events)?;
        let now = environment::examine(root)?;
        if now != *self.against {
            return Ok(Attempt::Outdated(now.into()));
        }
        install::install(session, &wheels, root)?;
        if build.kind == BuildKind::Wheel {
            run::announce_wheels(session, &component.name)?;
        }
        Ok(Attempt::Done)
    }
}

/// Leaves no copy of a wheel in the output folder that `add` has chosen. The path that it has printed stays valid.
fn link_to_cache(build: &Resolved, cached: Option<Utf8PathBuf>) -> Result<()> {
    files::remove(build.folders.out.join("superseded"))?;
    let Some(cached) = cached else { return Ok(()) };
    let copy = build.folders.out.join(wheel::file_name(&cached));
    if copy.is_file() && hashing::file(&copy)? == hashing::file(&cached)? {
        files::link(&copy, &cached)
    } else {
        Ok(())
    }
}

/// A shared cache may be read-only, and the user's own then serves.
fn own_folder(cache: &Utf8Path, against: &Against, name: &str, place: &str) -> Result<Utf8PathBuf> {
    let mut roots =
        [cache.to_owned()].into_iter().chain(workspace::cache::default_folder()).map(|cache| cache.join(ADDED));
    let root = roots.find(|folder| files::is_writable(folder)).ok_or_else(|| {
        Error::host(format!("{cache} cannot be written to")).help("choose a writable cache with --cache DIR")
    })?;
    let id = Digest::of_parts([against.root.as_str(), place]);
    Ok(root.join(format!("{name}-{}", id.short())))
}

fn check_installable(build: &Resolved, against: &Against) -> Result<()> {
    let declared_name = build.package.as_ref().and_then(|package| package.facts.as_ref()?.name.as_deref());
    declared_name.map_or(Ok(()), refuse_torch)?;
    if build.programs.uv.is_none() && !against.packages.contains_key("pip") {
        return Err(Error::host(format!("{} has no pip, and there is no uv on PATH", against.root))
            .help("install uv, or run `python -m ensurepip` in it"));
    }
    Ok(())
}

fn compile<'a>(build: &'a Resolved, lock: &'a mut WorkLock, events: &'a Events) -> Result<Session<'a>> {
    let gate = build::examine_host(build, events)?;
    let session = Session::open(build, lock.take(events)?, events)?;
    let component = build.component(&build.profile.name);
    let dir = build.folders.component(&component.name);
    if build.switches.update {
        files::remove(dir.built())?;
    }
    let outcome = build::from_source(&session, gate).map_err(|error| {
        let folders = format!("--work {} --out {}", build.folders.work, build.folders.out);
        if error.kind == Kind::Failed {
            error.note(format!("to inspect this build, give `wheelkiln shell` or `logs`: {folders}"))
        } else {
            error
        }
    });
    // An editor needs `compile_commands.json` most when a file does not compile.
    let written = build
        .in_place(component)
        .map(|source| database::write(&dir.commands(), &component.project_in(source), &build.secrets));
    outcome.and(written.unwrap_or(Ok(()))).map(|()| session)
}

fn refuse_torch(name: &str) -> Result<()> {
    if normalise(name) != TORCH {
        return Ok(());
    }
    Err(Error::input("`add` builds against torch, and never replaces it")
        .help("build it with one of the pytorch profiles, and use `wheelkiln install`"))
}
