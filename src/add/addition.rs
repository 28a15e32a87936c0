//! Builds one package against the user's environment, or takes its wheel from a site or a cache, and installs it there.

use std::sync::Arc;

use camino::Utf8PathBuf;
use pep440_rs::Version;
use serde_json::json;

use super::added::{self, Note};
use super::editable::Backup;
use super::folders::{self, NamedFolders};
use super::options::Options;
use super::{dependency, from_site};
use crate::build::{self, wheel_cache};
use crate::compile::database;
use crate::error::{Error, Kind, Result};
use crate::event::Events;
use crate::install::{self, EnvironmentLock, Wheels};
use crate::model::against::{Against, TORCH};
use crate::model::component::normalise;
use crate::model::env::Variables;
use crate::model::shell;
use crate::model::source::Source;
use crate::profile::Package;
use crate::provision::Mode;
use crate::python::{environment, transaction};
use crate::resolve::{Adding, BuildKind, Draft, Purpose, Request, Resolved, Switches};
use crate::run::{self, Session};
use crate::sys::claim::Claim;
use crate::sys::tree::Listing;
use crate::sys::{files, store};
use crate::wheel;
use crate::workspace::WorkLock;
use crate::workspace::reads;
use crate::workspace::wheels::CachedWheels;

#[derive(Clone)]
pub struct Addition {
    pub draft: Draft,
    package: Package,
    against: Arc<Against>,
    /// The parent of the work and output folders, in the cache. `None` if the user named both.
    home: Option<Utf8PathBuf>,
    /// For a dependency: the chain of packages that require it, and the folder to put its wheel in.
    required_by: Option<(Vec<String>, Utf8PathBuf)>,
    /// The package as the user named it, and the URL of the site's wheel that takes its place.
    from_site: Option<(Package, String)>,
    /// A folder that gets the installed wheels too.
    pub copies_to: Option<Utf8PathBuf>,
}

/// How one attempt has ended, if not with an error.
enum Attempt {
    Done,
    /// Another command has changed the environment since the wheel's check began.
    Outdated(Box<Against>),
    /// This dependency must be built first, and its wheel put in that folder.
    NeedsDependency(Box<Package>, Utf8PathBuf),
    /// The build tried to read these variables of the user's shell, which the project's files do not mention.
    NeedsVariables(Variables),
    /// The build has failed, and this draft has a fix for that.
    Fixed(Box<Draft>),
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
            .then(|| folders::in_cache(&request.folders, &against, &package.name, &package.place()))
            .transpose()?;
        let folder = |named: &Option<Utf8PathBuf>, name| named.clone().or(home.as_ref().map(|home| home.join(name)));
        request.folders.work = folder(&named.work, "work").unwrap_or_default();
        request.folders.out = folder(&named.out, "out").unwrap_or_default();
        // An editable build gets its own folders, like each build of a matrix.
        if kind != BuildKind::Wheel {
            request.folders = request.folders.cell("editable");
        }
        request.against = Some(against.root.clone());

        let mut kept_targets = Vec::new();
        if !request.switches.drop_targets && !request.switches.locked && !package.source().is_wheel() {
            let installed = added::all(&against)?
                .into_values()
                .find(|own| [&own.name, &own.note.component].contains(&&package.name));
            kept_targets = installed.map(|own| own.targets().to_vec()).unwrap_or_default();
        }
        let against = Arc::new(against);
        let draft = Draft { request, against: Some(against.clone()), kind, kept_targets, ..Draft::default() };
        let draft = draft.with_package(package.clone())?;
        Ok(Self { draft, package, against, home, required_by: None, from_site: None, copies_to: None })
    }

    pub fn run(mut self, events: &Events) -> Result<()> {
        refuse_torch(self.draft.profile.name())?;
        refuse_read_only(&self.against)?;
        if let Some(found) = from_site::find(&self.draft, events)? {
            let (path, url) = (from_site::fetch(&self.draft, &found, events)?, found.link.url);
            events.note(format!(
                "{} is taken from the site, as {url}; --update builds it from source, with your exported variables",
                self.package.name
            ));
            let mut ready = Self { from_site: Some((self.package.clone(), url.to_string())), ..self.clone() };
            ready.package = self.package.as_wheel(path);
            ready.draft = Draft { kept_targets: Vec::new(), ..ready.draft }.with_package(ready.package.clone())?;
            ready.draft.request.arch = Some(found.target.as_option());
            match ready.build_and_install(events) {
                Err(error) if error.kind == Kind::Failed => {
                    events.note(format!("the site's wheel does not work here ({error}), so it is built from source"));
                }
                outcome => return outcome,
            }
        } else if let Source::Path(path) = self.package.source()
            && self.package.source().is_wheel()
            && from_site::targets(&self.draft)?.is_none()
        {
            // With no GPU and no targets given, a prebuilt wheel is checked for the targets that it was built for.
            self.draft.request.arch = wheel::record_in(path)?.map(|record| record.target.as_option());
        }
        self.build_and_install(events)
    }

    fn build_and_install(mut self, events: &Events) -> Result<()> {
        // This is a separate lock, since the work folder's lock is deleted with that folder.
        let (name, root, mut may_have_changed) = (self.package.name.clone(), self.against.root.clone(), false);
        let waiting = |node: &str| {
            events.note(format!("waiting for another wheelkiln, on {node}, that adds {name}"));
            may_have_changed = true;
        };
        let _claim = self.home.as_ref().map(|home| Claim::acquire(&home.join("claims"), waiting)).transpose()?;
        if may_have_changed || transaction::is_pending(&root) {
            let _lock = EnvironmentLock::acquire(&root, &self.draft.request.folders.cache, events)?;
            self.set_environment(environment::examine(&root)?)?;
        }

        let mut built = Vec::new();
        loop {
            match self.attempt(built.is_empty(), events)? {
                Attempt::Done => return Ok(()),
                Attempt::Outdated(against) => {
                    events.note(format!("{root} has changed meanwhile, so {name} is checked again"));
                    self.set_environment(*against)?;
                    built.clear();
                }
                Attempt::NeedsVariables(variables) => {
                    self.draft.from_shell.extend(variables.keys().cloned());
                    self.draft.request.env.extend(variables);
                    continue;
                }
                Attempt::Fixed(draft) => self.draft = *draft,
                Attempt::NeedsDependency(package, folder) => {
                    let place = package.place();
                    self.add_dependency(*package, folder, built.contains(&place), events)?;
                    built.push(place);
                }
            }
            self.draft.request.switches.update = false;
        }
    }

    fn set_environment(&mut self, against: Against) -> Result<()> {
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
            return Err(Error::failed(format!("{why} that pip or uv accepts"))
                .help(format!("add {} first, with --no-deps", package.name)));
        }
        events.note(format!("{why}, so that is built first"));
        // Options such as --set and --source apply only to the package that the user named.
        let mut request = self.draft.request.clone();
        request.folders.outer = None;
        request.switches = Switches { adding: Some(Adding::Dependency), locked: false, ..request.switches };
        (request.settings, request.sources, request.only, request.changes) = Default::default();
        let (named, against) = (NamedFolders::default(), Against::clone(&self.against));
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

        let entries = wheel_cache::entries(build);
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
            folders::link_to_cache(
                &build.folders,
                entries.as_ref().and_then(|entries| entries.find(&self.against).ok()?),
            )?;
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
        wheel_cache::keep(build, events);
        Ok(session)
    }

    fn after_failure(&self, build: &Resolved, error: Error, events: &Events) -> Result<Attempt> {
        let name = &build.profile.name;
        let next = if build.folders.component(name).offered().exists() {
            self.after_failed_check(build)?
        } else {
            let mut variables = reads::of_build(&build.folders, name)?.withheld_variables();
            variables.retain(|name, _| !build.overrides.contains_key(name));
            (!variables.is_empty()).then_some(Attempt::NeedsVariables(variables))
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
        Ok(dependency::wanted(build, &self.against)?.map(|package| Attempt::NeedsDependency(package.into(), folder)))
    }

    fn note(&self, build: &Resolved) -> Note {
        let (named, url) = self.from_site.clone().unzip();
        let mut options = Options::of(&self.draft, named.as_ref().unwrap_or(&self.package), build);
        options.site_wheel = url;
        let component = build.component(&build.profile.name);
        // A prebuilt wheel's own record says whether it extends torch.
        let torch = self.against.torch.clone().filter(|_| component.extends_torch() && component.has_tree());
        Note { options, component: component.name.clone(), python_abi: self.against.abi.clone(), torch }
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
        let dir = build.folders.component(&component.name);
        store::save(&dir.note(), &self.note(build))?;
        install::install(session, &wheels, root)?;
        if let Some(folder) = self.copies_to.as_ref().filter(|_| build.kind == BuildKind::Wheel) {
            for path in wheels.iter().flat_map(|wheels| wheels.paths.clone()).chain(wheel::list(&dir.dependencies())) {
                files::share(&path, &folder.join(wheel::file_name(&path)))?;
            }
        }
        if build.kind == BuildKind::Wheel {
            run::announce_wheels(session, &component.name)?;
        }
        Ok(Attempt::Done)
    }
}

pub fn refuse_read_only(against: &Against) -> Result<()> {
    if files::is_writable(&against.site) {
        return Ok(());
    }
    // `--system-site-packages` would show the packages of the base Python, and not those of this environment.
    let lines = against.sites.iter().map(|site| shell::quote(format!("import site; site.addsitedir({})", json!(site))));
    let command = format!(
        "{} -m venv --without-pip own && printf '%s\\n' {} > \"$(echo own/lib/*/site-packages)/shared.pth\"",
        shell::quote(against.python()),
        lines.collect::<Vec<_>>().join(" ")
    );
    Err(Error::host(format!("{} cannot be written to", against.site))
        .note(format!("this makes an environment of your own that sees its packages:\n    {command}"))
        .help("make that one, and give it to --into; `build --against` only builds"))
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
