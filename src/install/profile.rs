//! The step that installs a whole profile. It makes the environment if need be, and replaces what has the wheels' names.

use super::installation::Installation;
use super::wheels::Wheels;
use crate::model::step::{Action, Arg, Command, Step};
use crate::plan::installer;
use crate::python::{PACK_SCRIPT, environment};
use crate::wheel;

pub fn step(installation: &Installation) -> Step {
    let mut step = installation.empty_step();
    if !environment::is_one(installation.venv) {
        step.actions.push(installation.installer().create_in_place());
    }
    step.actions.extend(packages(installation));
    step.actions.extend(installation.libraries(&installation.last.name));
    let features: Vec<_> = installation.wheels.iter().flat_map(|wheels| wheels.features.clone()).collect();
    step.actions.extend(installation.checks(None, &features));
    step
}

fn packages(installation @ Installation { build, wheels, scratch, .. }: &Installation) -> Vec<Action> {
    let installer = installation.installer();
    let mut actions = vec![Action::write(scratch.join("pack.py"), PACK_SCRIPT)];
    let mut markers = Vec::new();
    // An empty package under the replaced name removes the real one, and keeps installers from bringing it back.
    for Wheels { component, paths, .. } in *wheels {
        let Some((_, version)) = paths.first().map(|path| wheel::name_and_version(path)) else { continue };
        for name in &component.wheel.replaces {
            let pack = Command::new([installer.python().as_str(), "pack.py", "markers", name, version, ""], scratch);
            actions.push(Action::Run(pack));
            markers = vec![Arg::WheelsIn(scratch.join("markers"))];
        }
    }
    let built: Vec<_> = wheels.iter().flat_map(|wheels| &wheels.paths).map(Arg::from).collect();
    for group in [&markers, &built].into_iter().filter(|group| !group.is_empty()) {
        let options = ["--no-deps", "--force-reinstall"].map(Arg::from);
        let help = "the wheels must be for this environment's Python: choose another folder with --into";
        actions.push(installer.install(options.into_iter().chain(group.clone()).collect(), help));
    }

    // With the wheels named, a package that wants another version of one is an error and no replacement.
    let unbuilt = wheels.iter().filter(|wheels| wheels.paths.is_empty());
    let published = unbuilt.filter_map(|wheels| installer::published(wheels.component)).flatten();
    let others: Vec<_> = published.chain(build.profile.install.requires.clone()).collect();
    let all = [markers, built, installer::arguments(&others, ".")].concat();
    if !all.is_empty() {
        let help =
            "a package may want another version of a built one: give it a version that fits in `install.requires`";
        actions.push(installer.install(all, help));
    }
    actions
}
