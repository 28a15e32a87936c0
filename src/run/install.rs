//! Finds what `install` has to put in an environment: the lock's wheels, and the prefixes that they need.

use camino::Utf8Path;

use super::session::Session;
use super::{preload, runner, toolchain};
use crate::error::{Error, Result};
use crate::event::Events;
use crate::model::arch::Arch;
use crate::model::component::Component;
use crate::model::record::{self, Built, InstalledPackage, LockFile};
use crate::model::source::Source;
use crate::plan::install::{Installation, Part};
use crate::python::interpreter::minor_version;
use crate::python::{self, packages};
use crate::resolve::request::{Purpose, Request};
use crate::resolve::resolve;
use crate::resolve::sources::Sources;
use crate::sys::files;
use crate::sys::hashing::DigestCache;
use crate::wheel::{self, publish};
use crate::workspace::journal;
use crate::workspace::last_build::LastBuild;
use crate::workspace::layout::Folders;

pub fn install(request: &Request, venv: &Utf8Path, events: &Events) -> Result<()> {
    let lock = publish::read_lock(&request.folders.out.join(publish::LOCK))?;
    let lock = lock.ok_or_else(|| not_built(format!("nothing has been published in {}", request.folders.out)))?;
    let is_new = !python::environment::is_one(venv);
    if is_new && (venv.is_file() || !files::matching(venv, "*").is_empty()) {
        return Err(Error::input(format!("{venv} is no Python environment")).help("give --into one, or a new folder"));
    }

    // The wheels say what they were built for, so that the build's options need not be repeated.
    let mut request = request.clone();
    if let Some(record) = request.profile.component_names().into_iter().rev().find_map(|name| lock.record(name)) {
        if request.provisioned.is_none() {
            request = toolchain::restore(&request, record.provisioned.as_ref(), events)?;
        }
        request.arch = request.arch.or(Some(record.target.join(Arch::to_string, ",")).filter(|list| !list.is_empty()));
        request.python = request.python.or(Some(minor_version(&record.python)));
    }
    let last_toolkit = |name| LastBuild::load(&request.folders.component(name)).ok()??.toolkit;
    let last_toolkit =
        request.profile.component_names().into_iter().find_map(last_toolkit).filter(|root| root.is_dir());
    request.toolkit = request.toolkit.or(last_toolkit);
    if !is_new {
        request.python = Some(venv.join("bin/python").into());
    }
    let build = resolve(&request, Purpose::Install, events)?;
    let session = Session::open(&build, events)?;

    let part = |component| part(component, &lock, &build.folders, &session.fingerprints.digests);
    let parts = build.profile.components.iter().map(part).collect::<Result<Vec<_>>>()?;
    let preload = preload::find(&build, &parts, &[])?;
    note_changed_sources(&session, &lock);
    let before = packages::in_environment(venv)?;
    let outcome =
        runner::bring_up_to_date(&session, &Installation { build: &build, venv, is_new, parts, preload }.step());
    for (name, now) in packages::in_environment(venv)? {
        if let Some(old) = before.get(&name).filter(|old| old.version != now.version) {
            events.note(format!("replaced {name} {} with {}", old.version, now.version));
        }
    }
    outcome?;
    if build.against.is_some() {
        let after = packages::in_environment(venv)?;
        let is_new = |(name, now): &(&String, &InstalledPackage)| {
            before.get(*name).is_none_or(|old| old.version != now.version) || *name == build.profile.name.as_str()
        };
        let added: Vec<_> =
            after.iter().filter(is_new).map(|(name, package)| format!("{name} {}", package.version)).collect();
        events.note(format!("installed in {venv}{}{}", if added.is_empty() { "" } else { ": " }, added.join(", ")));
    } else {
        events.note(format!(
            "installed and checked; to use it: source {}",
            crate::model::shell::quote(venv.join("bin/activate"))
        ));
    }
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

fn part<'a>(
    component: &'a Component,
    lock: &'a LockFile,
    folders: &Folders,
    digests: &DigestCache,
) -> Result<Part<'a>> {
    let name = &component.name;
    let is_published = |component: &Component| matches!(component.source, Source::Published(_));
    // Another profile may have taken the published package under the same name since.
    let record = lock.record(name).filter(|record| is_published(component) || !is_published(&record.component.recipe));
    let record = record.ok_or_else(|| {
        not_built(format!("{name} has not been built"))
            .note("or what it was built against has changed since, or another profile's has replaced it")
    })?;
    let is_stale =
        |need: &&Built| lock.record(&need.recipe.name).is_some_and(|now| now.component.wheels != need.wheels);
    if let Some(need) = record.needs.iter().find(is_stale) {
        return Err(not_built(format!("{name} was built against another {} than is there now", need.recipe.name)));
    }
    let built = &record.component;
    let mut wheels = Vec::new();
    for (file, sha256) in &built.wheels {
        let path = folders.out.join(file);
        if !path.is_file() || digests.digest(&path)? != *sha256 {
            return Err(not_built(format!("{path} is missing, or is not the wheel that was built")));
        }
        wheels.push((path.clone(), wheel::name_and_version(&path).1.to_owned()));
    }
    let has_prefix = !files::matching(&folders.component(name).prefix(), "*").is_empty();
    if wheels.is_empty() && built.recipe.compiles() && !has_prefix {
        return Err(not_built(format!("the files of {name} are no longer in {}", folders.work)));
    }

    let found = python::found_features(&folders.component(name).features());
    let features =
        component.features.iter().filter(|feature| found.get(&feature.name) == Some(&true)).cloned().collect();
    Ok(Part { component, wheels, has_prefix, features })
}

fn not_built(message: String) -> Error {
    Error::input(message).help("run `wheelkiln build` first; give `install` the same --out, --work, --set and --only")
}
