//! Reads a package's source before the build is resolved, since the source decides which profile the package gets.

use pep440_rs::Version;
use serde::{Deserialize, Serialize};

use super::release;
use crate::error::{Error, Result};
use crate::event::Events;
use crate::model::against::PackageFacts;
use crate::model::companions;
use crate::model::component::Component;
use crate::model::record::{Pin, RELEASE};
use crate::model::requirement::package_of;
use crate::model::source::{Remote, Source};
use crate::profile::Package;
use crate::provision::Mode;
use crate::python::extension;
use crate::resolve::{self, Draft, Provisioned};
use crate::source::{self, Cache, download};
use crate::sys::{files, hashing, store};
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
    let Some(package) = draft.profile.package.clone().filter(|package| package.facts.is_none()) else {
        return Ok(draft);
    };
    let component = resolve::outline(&draft)?.component_mut(&package.name)?.clone();
    let address = match &component.source {
        Source::Path(folder) if folder.is_dir() => {
            let facts = extension::read(&component.project_in(folder));
            return with_facts(draft, package, &component.source, facts);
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
        // Like pip, `add` asks anew each time. `build` keeps its source until `--update`.
        let is_asked_anew = draft.request.switches.update || draft.request.switches.adding.is_some();
        let last = if is_asked_anew { None } else { inspected };
        let mut cache = tools.source_cache(&draft, events);
        cache.constraints = cache.pip.constraints();
        let matching = draft.torch().map(|torch| companions::requirements(&torch.release)).unwrap_or_default();
        cache.constraints.extend(matching.into_iter().filter(|line| package_of(line).as_ref() == Some(&package.name)));
        let fetch = |cache: &Cache| fetch_and_read(&draft, &component, None, cache);
        let (pin, facts) = if let Some(release) = release::preferred(&draft, &package, &mut cache, fetch)? {
            release
        } else {
            let newest = fetch_and_read(&draft, &component, last, &cache)?;
            release::that_fits(&draft, &component.source, newest, &mut cache, fetch)?
        };
        if !package.hashes.is_empty() && !package.hashes.contains(&pin.state) {
            return Err(Error::failed(format!(
                "the source of {} has none of the hashes that its line lists",
                package.name
            ))
            .note(format!("received sha256 {}", pin.state))
            .help("if you trust that file, add its hash to the line"));
        }
        // Some projects add a number of their own to the sdist's version, so there only the wheel can tell.
        if let Some(listed) = download::release(&cache, &component.source, &pin.state)
            && !installed(&draft)
                .is_some_and(|own| own.release()[..own.release().len() - 1].starts_with(listed.release()))
        {
            refuse_downgrade(&draft, &listed)?;
        }
        let new = InspectedSource { release: RELEASE.into(), address, pin, facts };
        store::save(&path, &new)?;
        inspected = Some(new);
    }
    let Some(InspectedSource { pin, facts, .. }) = inspected else { return Ok(draft) };
    let fetched = matches!(component.source, Source::Remote(_)).then(|| (component.source.clone(), pin));
    with_facts(Draft { fetched, ..draft }, package, &component.source, facts)
}

fn with_facts(draft: Draft, package: Package, source: &Source, mut facts: PackageFacts) -> Result<Draft> {
    facts.extends_torch |= facts.may_use_torch && draft.torch().is_some();
    if let Some(name) = &facts.name {
        package.check_name(source, name)?;
    }
    draft.with_package(package.with_facts(facts))
}

/// An installer would keep a version that meets the requirement, and never put an older one in its place.
pub fn refuse_downgrade(draft: &Draft, chosen: &Version) -> Result<()> {
    let Some((package, installed)) = draft.profile.package.as_ref().zip(installed(draft)) else { return Ok(()) };
    let (name, admits) = (&package.name, package.wanted().is_some_and(|wanted| wanted.admits(&installed)));
    let is_older = admits && *chosen < installed.clone().without_local();
    if !is_older || draft.request.switches.adding.is_none() || draft.request.switches.locked {
        return Ok(());
    }
    Err(Error::input(format!("the environment has {name} {installed}, and the newest sdist that fits is of {chosen}"))
        .help(format!("to go back to that one, ask for {name}=={chosen}; for a newer one, give its git URL")))
}

/// The environment's version of the package.
fn installed(draft: &Draft) -> Option<Version> {
    draft.against.as_ref()?.packages.get(&draft.profile.package.as_ref()?.name)?.parse().ok()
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
        let mut pin = Pin { extras: source::extras_of(&tree), ..source::describe(cache, remote, state)? };
        if let (Remote::Git { reference, .. }, true) = (remote, pin.is_tag) {
            pin.tag.clone_from(reference);
        }
        pin
    } else {
        source::unpack_file(component.source.to_string().as_ref(), &tree)?;
        Pin { state, ..Pin::default() }
    };
    let facts = extension::read(&project);
    files::remove(tree).map(|()| (pin, facts))
}
