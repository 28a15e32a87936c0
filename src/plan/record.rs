//! A component's record, as far as it is known before anything has run.

use std::collections::BTreeMap;

use camino::Utf8PathBuf;

use super::unit::Unit;
use super::{layer, venv};
use crate::model::record::{self, Built, Packages, Pin, Record, migrate};
use crate::model::source::Source;
use crate::model::step::DraftRecord;
use crate::resolve::Resolved;
use crate::toolchain::Toolkit;

pub fn draft(build: &Resolved, unit: &Unit) -> DraftRecord {
    let Unit { component, compilers, .. } = unit;
    let recipe = build.recorded.profile.components.iter().find(|recipe| recipe.name == component.name);
    let mut recipe = recipe.expect("both forms of a profile have the same components").clone();
    let mut wheelkiln = Some(record::RELEASE.to_owned());
    if let Some(pinned) = unit.pinned {
        // An upgrade alone must not change the bytes of a wheel that is locked or reproduced.
        wheelkiln.clone_from(&pinned.wheelkiln);
        migrate::conform(&mut recipe, pinned);
    }
    let (mut toolchain, mut tools) = (BTreeMap::new(), BTreeMap::new());
    if component.compiles() {
        let chosen = [("cc", &compilers.cc), ("c++", &compilers.cxx)];
        let chosen = chosen.into_iter().filter_map(|(name, words)| Some((name, Utf8PathBuf::from(words.first()?))));
        let linker = compilers.tools.get("ld").map(|tool| ("ld", tool.program.clone()));
        let all = chosen.chain(linker).chain(build.toolkit.as_ref().and_then(Toolkit::compiler));
        tools.extend(all.map(|(name, program)| (name.to_owned(), program)));
        toolchain.insert("machine".to_owned(), std::env::consts::ARCH.to_owned());
        toolchain.extend(build.toolkit.as_ref().map(|toolkit| ("toolkit".to_owned(), toolkit.release())));
    }
    let source = match unit.local {
        Some(local) => Pin { state: local.state.to_string(), ..Pin::default() },
        None => build.fetched(component).cloned().unwrap_or_default(),
    };
    let record = Record {
        format: record::FORMAT,
        target: build.target.clone(),
        python: build.python.version.clone(),
        free_threaded: build.python.is_free_threaded(),
        modules: build.modules.names.clone(),
        env: build.recorded.profile.env.clone(),
        overrides: build.recorded.overrides.clone(),
        repair: build.switches.repair,
        provisioned: build.provisioned.toolchain.as_ref().map(|toolchain| toolchain.pins.clone()),
        needs: Vec::new(),
        component: Built {
            wheelkiln,
            recipe,
            source,
            toolchain,
            packages: Packages::new(),
            against: layer::declared(unit, &venv::requirements(build, unit)),
            repair_packages: Packages::new(),
            wheels: BTreeMap::new(),
        },
    };
    let needs = unit.needs.iter().map(|need| need.component.name.clone()).collect();
    let remote = if let Source::Remote(remote) = &component.source { Some(remote.clone()) } else { None };
    DraftRecord { record, remote, tools, needs, is_given: component.source.is_wheel() || unit.cached.is_some() }
}
