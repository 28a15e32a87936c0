//! Puts checked wheels in an environment: a whole profile's, or the one that `add` has built.

mod addition;
mod installation;
mod lock;
mod preload;
mod profile;
mod wheels;

use camino::Utf8Path;

pub use self::addition::{export, unhide};
use self::installation::Installation;
pub use self::lock::EnvironmentLock;
pub use self::preload::libraries_below;
pub use self::wheels::Wheels;
use crate::error::{Error, Result};
use crate::event::Events;
use crate::model::arch::Arch;
use crate::model::component::Component;
use crate::model::record::{self, LockFile};
use crate::model::shell;
use crate::model::source::Source;
use crate::model::step::{Output, Phase, Step};
use crate::model::tools::Tool;
use crate::provision::Provisioner;
use crate::python::interpreter::minor_version;
use crate::python::{environment, packages, transaction};
use crate::resolve::{BuildEnv, Draft, Purpose, Sources, Survey};
use crate::run::{self, Session};
use crate::sys::files;
use crate::workspace::last_build::LastBuild;
use crate::workspace::{Workspace, journal};

/// `wheelkiln install`, which takes the wheels of an earlier build.
pub fn from_lock(mut draft: Draft, venv: &Utf8Path, events: &Events) -> Result<()> {
    let lock = wheels::read_lock(&draft.request.folders)?;
    let exists = environment::is_one(venv);
    if !exists && (venv.is_file() || !files::matching(venv, "*").is_empty()) {
        return Err(Error::input(format!("{venv} is no Python environment")).help("give --into one, or a new folder"));
    }

    // The wheels say what they were built for, so that the build's options need not be repeated.
    let (names, request) = (draft.profile.component_names(), &mut draft.request);
    let record = names.iter().rev().find_map(|name| lock.record(name));
    if let Some(record) = record {
        request.python.get_or_insert(minor_version(&record.wanted_python()));
        if !record.target.arch.is_empty() {
            request.arch.get_or_insert(record.target.join(Arch::to_string, ","));
        }
    }
    let last_toolkit = names.iter().find_map(|name| LastBuild::load(&request.folders.component(name)).ok()??.toolkit);
    request.toolkit = request.toolkit.take().or(last_toolkit.filter(|root| root.is_dir() && request.tools.is_empty()));
    if exists {
        request.python = Some(venv.join("bin/python").into());
    }
    // The environment's Python is not the toolchain's, which `clean` may remove.
    request.tools.remove(&Tool::Python);

    let mut provisioner = Provisioner::restore(&draft, record.and_then(|record| record.provisioned.as_ref()), events)?;
    let mut survey = Survey::of(&draft, Purpose::Install, &provisioner.tools)?;
    provisioner.download_python(&draft, &mut survey)?;
    let build = survey.resolve(&draft, provisioner.tools, events)?;
    let workspace = Workspace::open(&build.folders, events)?;
    let session = Session::open(&build, &workspace, events)?;
    let wheels = Wheels::published(&session)?;
    note_changed_sources(&session, &lock);
    // uv takes the lock itself where it writes to the environment, and refuses to make one in a folder that has a lock file.
    let needs_lock = exists && profile::is_transaction(&build);
    let _lock = needs_lock.then(|| EnvironmentLock::acquire(venv, &build.folders.cache, events)).transpose()?;
    install(&session, &wheels, venv)
}

/// `wheels` has an entry for each component of the session's build. The caller holds the environment's lock.
pub fn install(session: &Session, wheels: &[Wheels], venv: &Utf8Path) -> Result<()> {
    let Session { build, events, .. } = session;
    let installation = Installation::new(build, wheels, venv);
    let (dir, scratch) = (build.folders.component(&installation.last.name), &installation.scratch);
    let is_addition = matches!(build.env(installation.last), BuildEnv::Over(_));
    files::empty(scratch)?;
    let mut step = Step::new(&installation.last.name, Phase::Install, Output::Elsewhere);
    step.actions = if is_addition { addition::actions(&installation)? } else { profile::actions(&installation)? };
    let before = packages::in_environment(venv)?;
    let outcome = run::bring_up_to_date(session, &step);
    let ended = if outcome.is_ok() { transaction::finish(venv) } else { transaction::undo(venv) };
    let tidied = unhide(&dir).and_then(|()| files::remove(scratch));
    match (outcome, ended) {
        (Err(error), Ok(())) if profile::is_transaction(build) => {
            return Err(error.note(format!("the packages in {venv} are as they were")));
        }
        (outcome, ended) => ended.and(outcome).and(tidied)?,
    }

    let mut added = Vec::new();
    for (name, now) in packages::in_environment(venv)? {
        match before.get(&name) {
            Some(old) if old.version != now.version => {
                events.note(format!("replaced {name} {} with {}", old.version, now.version));
            }
            Some(_) if name != build.profile.name => continue,
            _ => {}
        }
        added.push(format!("{name} {}", now.version));
    }
    events.note(match build.in_place(installation.last) {
        Some(source) => format!("{} is installed in place in {venv}", installation.last.project_in(source)),
        None if !is_addition => {
            format!("installed and checked; to use it: source {}", shell::quote(venv.join("bin/activate")))
        }
        None if added.is_empty() => format!("installed in {venv}"),
        None => format!("installed in {venv}: {}", added.join(", ")),
    });
    session.fingerprints.save()
}

fn note_changed_sources(session: &Session, lock: &LockFile) {
    let build = session.build;
    // A source that is gone has not changed.
    let sources = Sources::read_local(build, &session.fingerprints.digests).unwrap_or_default();
    let outdated = journal::outdated_wheels(&build.folders).unwrap_or_default();
    for (component, now) in build.profile.components.iter().zip(&build.recorded.profile.components) {
        let Some(last) = lock.record(&component.name).map(|record| &record.component) else { continue };
        // The build may have been given another source with --source, which `install` does not need.
        let has_changed = match (&now.source, &last.recipe.source) {
            (Source::Remote(now), Source::Remote(then)) => now != then,
            (Source::Path(_), Source::Path(_)) => {
                sources.local(component).is_some_and(|local| local.state.as_str() != last.source.state)
            }
            _ => false,
        };
        let changes = |recipe: &Component| record::to_json(&(&recipe.patches, &recipe.edits, &recipe.prepare));
        let has_failed = last.wheels.keys().any(|name| outdated.contains(&build.folders.out.join(name)));
        if has_changed || has_failed || changes(now) != changes(&last.recipe) {
            session.events.note(format!(
                "{} has changed since it was built, so what is installed is out of date; run `wheelkiln build` first",
                component.name
            ));
        }
    }
}
