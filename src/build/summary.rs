//! What a build says at its end.

use crate::plan::Unit;
use crate::python;
use crate::resolve::Sources;
use crate::run::Session;
use crate::wheel::publish;

pub fn report(session: &Session, sources: &Sources) {
    let build = session.build;
    let last = build.profile.components.last().map(|last| Unit::new(build, sources, last));
    if let Some(Unit { component, dir, .. }) = last.filter(|last| last.installs() && !last.has_wheels()) {
        session.events.note(format!("{} makes no wheel; its files are in {}", component.name, dir.prefix()));
    }
    note_features(session);
    note_other_wheels(session);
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
