//! What a build says at its end.

use crate::event::Event;
use crate::model::arch::Gpu;
use crate::model::component::GpuCode;
use crate::plan::Unit;
use crate::python;
use crate::resolve::Sources;
use crate::run::Session;
use crate::wheel::{self, publish};

pub fn report(session @ Session { build, events, .. }: &Session, sources: &Sources) {
    for component in &build.profile.components {
        let dir = build.folders.component(&component.name);
        let wheels: Vec<_> = wheel::list(&dir.wheels()).iter().map(|path| wheel::file_name(path).to_owned()).collect();
        let mut features = python::found_features(&dir.features());
        features.retain(|name, _| component.features.iter().any(|feature| feature.name == *name));
        let mut gpu_code = None;
        if build.target.gpu != Gpu::None && component.check.gpu_code != GpuCode::Unchecked {
            gpu_code =
                std::fs::read_to_string(dir.gpu_code()).ok().map(|text| text.lines().map(str::to_owned).collect());
        }
        if !wheels.is_empty() && build.in_place(component).is_none() {
            events.send(Event::Made { component: component.name.clone(), wheels, gpu_code, features });
        }
    }
    let last = build.profile.components.last().map(|last| Unit::new(build, sources, last));
    if let Some(Unit { component, dir, .. }) = last.filter(|last| last.installs() && !last.has_wheels()) {
        events.note(format!("{} makes no wheel; its files are in {}", component.name, dir.prefix()));
    }
    note_other_wheels(session);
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
