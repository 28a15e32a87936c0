//! Carries a plan out: runs the steps that are not fresh, and reports on them in logs and events.

mod actions;
mod add;
mod carryover;
mod command;
mod editable;
mod estimate;
mod failure;
mod forecast;
mod gate;
mod gpu_check;
mod install;
mod installer;
mod locked;
mod log;
mod parallel;
mod preload;
mod progress;
pub mod records;
mod runner;
mod schedule;
mod session;
mod sources;
mod toolchain;
mod watch;

pub use self::forecast::{Forecast, examine, forecast};
use self::gate::Gate;
pub use self::install::install;
use self::schedule::Schedule;
use self::session::Session;
use self::sources::unpack_sources;
use crate::doctor;
use crate::error::Result;
use crate::event::Events;
use crate::python;
use crate::wheel::publish;

use crate::model::against::Against;
use crate::plan::{self, Unit};
use crate::resolve::request::{Purpose, Request};
use crate::resolve::resolve;
use crate::resolve::sources::Sources;
use crate::sys::claim::Claim;

use crate::sys::{env, files};
use crate::workspace::Workspace;
use crate::workspace::journal;
use crate::workspace::layout::PACKAGES;

pub fn build(request: &Request, events: &Events) -> Result<()> {
    let request = &sources::prepare(request, events)?;
    let build = &resolve(request, Purpose::Build, events)?;
    Workspace::check(&build.folders)?;
    let mut gate = Gate::new(doctor::examine(build, &Sources::default())?, build.switches.force, events);
    gate.pass()?;
    locked::check_settings(build)?;

    let session = &Session::open(build, events)?;
    if build.switches.offline && !session.is_isolated {
        events.note("the build's commands can still reach the network: this host allows no network namespace, or distcc is in use");
    }
    files::link(&build.folders.launcher(), &env::current_exe()?)?;
    build_in(session, gate).inspect_err(|_| {
        for wheel in journal::outdated_wheels(&build.folders).unwrap_or_default() {
            events.note(format!("{wheel} is from an earlier build, and is out of date"));
        }
    })
}

pub fn add(request: &Request, against: &Against, is_temporary: bool, events: &Events) -> Result<()> {
    add::add(request, against, is_temporary, build, events)
}

fn build_in<'a>(session: &'a Session<'a>, mut gate: Gate<'a>) -> Result<()> {
    let (build, sources) = (session.build, &unpack_sources(session)?);
    doctor::examine_sources(build, sources, &mut gate.findings);
    gate.pass()?;
    Schedule { session, sources, steps: plan::steps(build, sources)?, gate: gate.into() }.run()?;

    let last = build.profile.components.last().map(|last| Unit::new(build, sources, last));
    if let Some(Unit { component, dir, .. }) = last.filter(|last| last.installs() && !last.has_wheels()) {
        session.events.note(format!("{} makes no wheel; its files are in {}", component.name, dir.prefix()));
    }
    note_features(session);
    note_other_wheels(session);
    session.fingerprints.save()
}

fn note_features(Session { build, events, .. }: &Session) {
    for component in build.profile.components.iter().filter(|component| !component.features.is_empty()) {
        let found = python::found_features(&build.folders.component(&component.name).features());
        let list = |is_on| {
            let names = component.features.iter().map(|feature| feature.name.as_str());
            let names: Vec<_> = names.filter(|name| found.get(*name) == Some(&is_on)).collect();
            if names.is_empty() { "none".to_owned() } else { names.join(", ") }
        };
        if !found.is_empty() {
            events.note(format!("features of {}: on: {}; off: {}", component.name, list(true), list(false)));
        }
    }
}

/// A wheel of a component that the profile has lost cannot be told from another profile's, so it stays and is named.
fn note_other_wheels(Session { build, events, .. }: &Session) {
    let lock = publish::read_lock(&build.folders.out.join(publish::LOCK)).ok().flatten();
    let records = lock.iter().flat_map(|lock| &lock.records);
    let others = records.filter(|record| build.profile.components.iter().all(|own| own.name != record.name()));
    let wheels =
        others.flat_map(|record| record.component.wheels.keys()).filter(|name| build.folders.out.join(name).exists());
    let wheels: Vec<_> = wheels.map(String::as_str).collect();
    if !wheels.is_empty() {
        events.note(format!(
            "the output folder also holds wheels that are no part of this build, and may be out of date: {}",
            wheels.join(", ")
        ));
    }
}

/// Brings every source and Python package into the cache.
pub fn fetch(request: &Request, events: &Events) -> Result<()> {
    let request = &sources::prepare(request, events)?;
    let build = &resolve(request, Purpose::Fetch, events)?;
    let session = &Session::open(build, events)?;
    let sources = &unpack_sources(session)?;
    // Only one process on one node gathers packages at a time, since pip does not write its files atomically.
    let waiting = |node: &str| events.note(format!("waiting for another fetch of packages, on {node}"));
    let _claim = Claim::acquire(&build.folders.cache.join(PACKAGES).join(".claims"), waiting)?;
    for component in &build.profile.components {
        if let Some(step) =
            plan::packages(build, &Unit::new(build, sources, component)).filter(|_| !build.switches.offline)
        {
            runner::bring_up_to_date(session, &step)?;
        }
        if let Some(what) = component.network.as_ref().filter(|_| component.has_tree()) {
            events.note(format!("{} cannot be built offline: it downloads {what}", component.name));
        }
    }
    session.fingerprints.save()
}
