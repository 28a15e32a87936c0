//! `add`: builds a package against the user's environment, or takes it from the cache of wheels, and installs it there.

mod cache;
mod spec;

use std::sync::Arc;

use camino::{Utf8Path, Utf8PathBuf};

pub use self::spec::Spec;
use crate::build;
use crate::compile::database;
use crate::error::{Error, Kind, Result};
use crate::event::Events;
use crate::install::{self, Wheels};
use crate::model::against::{Against, TORCH};
use crate::model::component::normalise;
use crate::model::digest::Digest;
use crate::profile::Package;
use crate::provision::Mode;
use crate::resolve::{BuildKind, Draft, Purpose, Request, Resolved};
use crate::run::Session;
use crate::sys::{env, files};
use crate::wheel;
use crate::workspace::WorkLock;
use crate::workspace::layout::ADDED;

/// Builds and installs one package.
pub struct Addition {
    pub draft: Draft,
    against: Arc<Against>,
    /// Whether wheelkiln chose the work folder, and so may remove it.
    owns_work: bool,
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
        let folder = |named: &Option<Utf8PathBuf>, name: &str| match named {
            Some(folder) => Ok(folder.clone()),
            None => package_folder(&request.folders.cache, &against, &package).map(|folder| folder.join(name)),
        };
        (request.folders.work, request.folders.out) = (folder(&named.work, "work")?, folder(&named.out, "out")?);
        // An editable build has folders of its own, as a matrix cell does.
        if kind != BuildKind::Wheel {
            request.folders = request.folders.cell("editable");
        }
        request.against = Some(against.root.clone());

        let against = Arc::new(against);
        let draft = Draft { request, against: Some(against.clone()), kind, ..Draft::default() };
        Ok(Self { draft: draft.with_package(package)?, against, owns_work: named.work.is_none() })
    }

    pub fn run(self, events: &Events) -> Result<()> {
        let Self { draft, against, owns_work } = self;
        refuse_torch(draft.profile.name())?;
        if let Some(site) = against.sites.first().filter(|site| !files::is_writable(site)) {
            return Err(Error::host(format!("{site} cannot be written to"))
                .help("`python -m venv --system-site-packages DIR` makes a writable environment that sees its packages; `build --against` only builds"));
        }
        let mut lock = WorkLock::new(&draft.request.folders);
        let build = &build::resolve(draft, Purpose::Build, Mode::Download, &mut lock, events)?;
        check_installable(build, &against)?;

        let entries = cache::entries(build, &against);
        let cached = match &entries {
            Some(entries) if !build.switches.update && !build.switches.no_compiler_cache => entries.find(&against)?,
            _ => None,
        };
        let component = build.component(&build.profile.name);
        let session = if let Some(wheel) = cached {
            let name = &component.name;
            events.note(format!(
                "{name} was built before from the same inputs, so that wheel is reused; --update builds it again"
            ));
            let session = Session::open(build, lock.take(events)?, events)?;
            build::from_cache(&session, component, wheel).map(|()| session)?
        } else {
            let session = compile(build, &mut lock, events)?;
            if let Some(Err(error)) = entries.as_ref().map(|entries| cache::keep(entries, build, &against)) {
                events.note(format!("the wheel was not kept in the cache: {error}"));
            }
            session
        };

        let wheels = match build.kind {
            BuildKind::Wheel => Wheels::published(&session)?,
            BuildKind::Editable { .. } => vec![Wheels::editable(&build.folders, component)],
        };
        wheels
            .iter()
            .flat_map(|wheels| &wheels.paths)
            .try_for_each(|path| refuse_torch(wheel::name_and_version(path).0))?;
        install::install(&session, &wheels, &against.root)?;
        drop(session);
        // A local source has no cached wheel. Its work folder stays, so that the next build is incremental.
        if owns_work && entries.is_some() { lock.remove_folder(events) } else { Ok(()) }
    }
}

/// A shared cache may be read-only, and the user's own then serves.
fn package_folder(cache: &Utf8Path, against: &Against, package: &Package) -> Result<Utf8PathBuf> {
    let default_cache = env::xdg_folder("XDG_CACHE_HOME", ".cache").map(|folder| folder.join("wheelkiln"));
    let mut roots = [cache.to_owned()].into_iter().chain(default_cache).map(|cache| cache.join(ADDED));
    let root = roots.find(|folder| files::is_writable(folder)).ok_or_else(|| {
        Error::host(format!("{cache} cannot be written to")).help("choose a writable cache with --cache DIR")
    })?;
    let id = Digest::of_parts([against.root.as_str(), &package.place()]);
    Ok(root.join(format!("{}-{}", package.name, id.short())))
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
    let written =
        build.in_place(component).map(|source| database::write(&dir.commands(), &component.project_in(source)));
    outcome.and(written.unwrap_or(Ok(()))).map(|()| session)
}

fn refuse_torch(name: &str) -> Result<()> {
    if normalise(name) != TORCH {
        return Ok(());
    }
    Err(Error::input("`add` builds against torch, and never replaces it")
        .help("build it with one of the pytorch profiles, and use `wheelkiln install`"))
}
