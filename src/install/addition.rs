//! The step that adds wheels to the environment that they were built and checked against.

use super::installation::Installation;
use crate::model::against::TORCH;
use crate::model::input::Input;
use crate::model::record;
use crate::model::step::{Action, Arg, Command, Output, Phase, Step};
use crate::plan::{Unit, layer};
use crate::python::EDITABLE_SCRIPT;
use crate::resolve::Sources;
use crate::wheel;

/// The check has resolved the dependencies against this environment, so nothing here can replace another package.
pub fn step(installation @ Installation { build, wheels, last, .. }: &Installation) -> Step {
    let mut step = installation.empty_step();
    for wheels in wheels.iter().filter(|wheels| !wheels.paths.is_empty()) {
        let missing = build.folders.component(&wheels.component.name).missing();
        let options = ["--no-deps", "--force-reinstall", "-r", missing.as_str()].map(Arg::from);
        let arguments = options.into_iter().chain(wheels.paths.iter().map(Arg::from)).collect();
        step.actions.push(installation.installer().install(arguments, "check that the package index can be reached"));
    }
    // A package's component may be named after its folder, and only its wheel has its real name.
    let wheel = wheels.last().and_then(|wheels| wheels.paths.first());
    step.actions.extend(installation.libraries(wheel.map_or(&last.name, |path| wheel::name_and_version(path).0)));
    // The features have just been checked in this very environment.
    step.actions.extend(installation.checks(last.extends_torch().then_some(TORCH), &[]));
    mark_editable(installation, &mut step);
    step
}

/// Records an editable install as one. Its step runs only if the wheel has changed, or the environment does not have it.
fn mark_editable(Installation { build, venv, last, preload, .. }: &Installation, step: &mut Step) {
    let Some(source) = build.in_place(last) else { return };
    let sources = Sources::default();
    let unit = Unit::new(build, &sources, last);
    let script = unit.dir.helpers().join("editable.py");
    let mark = Command::new([venv.join("bin/python").as_str(), "-I", script.as_str()], &unit.dir.0)
        .args([last.project_in(source).into(), Arg::WheelsIn(unit.dir.wheels())]);
    step.actions.extend([Action::write(script, EDITABLE_SCRIPT), Action::Run(mark)]);

    step.input(Input::Preloaded, record::to_json(&preload.libraries));
    step.inputs.extend(build.extras().map(|extras| (Input::Extras, extras.to_owned())));
    step.inputs.extend(layer::all_packages(&unit));
    unit.follow(step, Input::Wheel, Phase::Build);
    if layer::installed_in_place(&unit).is_some() {
        step.output = Output::Nothing;
    }
}
