//! Turns a resolved build into steps. Planning reads and changes nothing.

mod build;
pub mod builders;
pub mod check;
mod editable;
pub mod environment;
mod gpu_queries;
pub mod installer;
pub mod layer;
mod packages;
mod preflight;
pub mod record;
mod repack;
pub mod script;
mod setup;
mod source;
pub mod stage;
pub mod toolkit;
mod unit;
mod venv;

use self::builders::Builders;
use self::installer::Installer;
pub use self::packages::step as packages;
pub use self::preflight::step as preflight;
use self::setup::Setup;
pub use self::unit::Unit;
use crate::error::Result;
use crate::model::arch::Gpu;
use crate::model::input::Input;
use crate::model::step::{Action, Output, Phase, Step};
use crate::resolve::Resolved;
use crate::resolve::Sources;

/// Every step, each after the steps whose results it uses.
pub fn steps(build: &Resolved, sources: &Sources) -> Result<Vec<Step>> {
    let mut steps = Vec::new();
    for component in &build.profile.components {
        let (unit, folders) = (Unit::new(build, sources, component), &build.folders);
        let installer = Installer::new(build, &unit.dir.0, unit.dir.venv());
        let env = environment::for_check(build, &unit);
        if let Some(source) = unit.in_place {
            steps.extend(editable::steps(build, &unit, source)?);
            steps.extend(check::step(build, &unit, env, &installer));
            continue;
        }
        let draft = record::draft(build, &unit);
        if let Some(wheel) = unit.cached {
            steps.push(repack::take_cached(&unit, wheel, draft));
        } else {
            steps.extend(source::fetch(build, &unit));
            if component.source.is_wheel() {
                steps.push(source::take_wheel(&unit, &folders.cache));
            } else if component.has_tree() {
                steps.extend(from_source(build, &unit, &installer)?);
            }
            steps.push(repack::step(build, &unit, draft, build.switches.repair.then_some((&installer, &env))));
        }
        steps.extend(check::step(build, &unit, env, &installer));

        let (wheels, out) = (unit.dir.wheels(), folders.out.clone());
        let mut publish = unit.step(Phase::Publish, Output::Published { wheels: wheels.clone(), out: out.clone() });
        publish.actions.push(Action::Publish { wheels, out });
        unit.follow(&mut publish, Input::Wheel, Phase::Repack);
        steps.push(publish);
    }
    Ok(steps)
}

fn from_source(build: &Resolved, unit: &Unit, installer: &Installer) -> Result<Vec<Step>> {
    let (component, dir) = (unit.component, &unit.dir);
    let (setup, plain) = (Setup::new(build, unit), environment::for_source(build, dir));
    let builders = Builders { unit, installer, env: &setup.env, target: &build.target, budget: build.budget };
    let mut steps = vec![source::unpack(unit, &build.folders.cache, &plain), venv::step(build, &builders)];
    let mut stage = (Phase::Source, dir.source());
    if !component.prepare.is_empty() {
        steps.push(source::prepare(unit, &stage, &setup));
        stage = (Phase::Prepare, dir.prepared());
    }
    if component.hipify && build.target.gpu == Gpu::Rocm {
        steps.push(source::hipify(unit, &stage, &plain));
        stage = (Phase::Hipify, dir.hipified());
    }
    steps.push(build::step(&builders, &stage, &setup)?);
    Ok(steps)
}
