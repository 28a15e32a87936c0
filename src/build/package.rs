//! Reads a package's source before the build is resolved, since the source decides which profile the package gets.

use serde::{Deserialize, Serialize};

use crate::error::Result;
use crate::event::Events;
use crate::index::PipSettings;
use crate::model::against::PackageFacts;
use crate::model::component::Component;
use crate::model::record::{Pin, RELEASE};
use crate::model::source::Source;
use crate::provision::Mode;
use crate::python::extension;
use crate::resolve::{self, Draft, Provisioned};
use crate::source::{self, Cache};
use crate::sys::{env, files, hashing, store};
use crate::workspace::WorkLock;
use crate::workspace::cache::CacheUse;

/// Saved in the work folder, so that a rerun uses the same commit or archive without unpacking it again.
#[derive(Serialize, Deserialize)]
struct InspectedSource {
    release: String,
    address: String,
    pin: Pin,
    facts: PackageFacts,
}

/// With [`Mode::DryRun`] nothing is fetched, so unless the source has been read before, the package's name alone chooses the profile.
pub fn read(draft: Draft, tools: &Provisioned, mode: Mode, work_lock: &mut WorkLock, events: &Events) -> Result<Draft> {
    let Some(package) = draft.profile.package.clone() else { return Ok(draft) };
    let component = resolve::outline(&draft)?.component_mut(&package.name)?.clone();
    let address = match &component.source {
        Source::Path(folder) if folder.is_dir() => {
            let facts = extension::read(folder, &component.project_in(folder));
            return draft.with_package(package.with_facts(facts));
        }
        _ if !component.has_tree() => return Ok(draft),
        Source::Remote(remote) => remote.key(),
        other => other.to_string(),
    };
    let address = format!("{address} {}", component.project_in(".".as_ref()));
    if mode == Mode::Download {
        work_lock.take(events)?;
    }
    let path = draft.request.folders.component(&package.name).package();
    let mut inspected = store::load::<InspectedSource>(&path)?.filter(|last| last.address == address);
    if mode == Mode::Download {
        let last = if draft.request.switches.update { None } else { inspected };
        let (pin, facts) = fetch_and_read(&draft, &component, last, &source_cache(&draft, tools, events))?;
        let new = InspectedSource { release: RELEASE.into(), address, pin, facts };
        store::save(&path, &new)?;
        inspected = Some(new);
    }
    let Some(InspectedSource { pin, facts, .. }) = inspected else { return Ok(draft) };
    let fetched = matches!(component.source, Source::Remote(_)).then_some((component.source, pin));
    Draft { fetched, ..draft }.with_package(package.with_facts(facts))
}

fn fetch_and_read(
    draft: &Draft,
    component: &Component,
    last: Option<InspectedSource>,
    cache: &Cache,
) -> Result<(Pin, PackageFacts)> {
    let _in_use = CacheUse::begin(&draft.request.folders)?;
    // A lock of another version is refused later, and its pin must not be saved for this one.
    let lockfile = draft.lock()?;
    let locked =
        lockfile.as_ref().and_then(|lockfile| lockfile.record(&component.name)).map(|record| &record.component);
    let locked = locked.filter(|built| built.recipe.source.to_string() == component.source.to_string());
    let locked = locked.map(|built| &built.source);
    let state = match (&component.source, locked.or(last.as_ref().map(|last| &last.pin))) {
        (Source::Remote(remote), Some(pin)) => source::fetch_recorded(cache, remote, pin)?,
        (Source::Remote(remote), None) => source::fetch(cache, remote, None)?,
        (archive, _) => hashing::file(archive.to_string().as_ref())?.to_string(),
    };
    if let Some(last) = last.filter(|last| last.pin.state == state && last.release == RELEASE) {
        return Ok((last.pin, last.facts));
    }

    let tree = draft.request.folders.component(&component.name).scratch().join("source");
    let project = component.project_in(&tree);
    let pin = if let Source::Remote(remote) = &component.source {
        source::unpack(cache, remote, &state, &tree)?;
        source::complete(cache, remote, locked, &tree, &project)?;
        Pin { extras: source::extras_of(&tree), ..source::describe(cache, remote, state)? }
    } else {
        source::unpack_file(component.source.to_string().as_ref(), &tree)?;
        Pin { state, ..Pin::default() }
    };
    let facts = extension::read(&tree, &project);
    files::remove(tree).map(|()| (pin, facts))
}

fn source_cache(draft: &Draft, tools: &Provisioned, events: &Events) -> Cache {
    let downloaded_git = tools.helpers.as_ref().map(|helpers| helpers.programs().join("git"));
    Cache {
        root: draft.request.folders.cache.clone(),
        offline: draft.request.switches.offline,
        update: draft.request.switches.update,
        git: env::program("git").or(downloaded_git).unwrap_or("git".into()),
        pip: PipSettings::read(&env::all()),
        events: events.clone(),
    }
}
