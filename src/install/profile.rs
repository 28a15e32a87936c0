//! The step that installs a whole profile. It makes the environment if need be, and replaces what has the wheels' names.

use super::installation::Installation;
use super::preload;
use super::wheels::Wheels;
use crate::error::Result;
use crate::model::step::{Action, Arg, Command};
use crate::plan::installer::{self, Installer};
use crate::plan::layer;
use crate::plan::stage::Stage;
use crate::python::{PACK_SCRIPT, environment};
use crate::resolve::Resolved;
use crate::wheel;

/// The folder at an environment's top that has the private prefixes, and the libraries of a downloaded toolchain.
const LIBRARIES: &str = "wheelkiln";

/// The scripts of a transaction need Python 3.8. For an older one, the installer writes to the environment itself.
pub fn is_transaction(build: &Resolved) -> bool {
    build.python.version.split('.').nth(1).and_then(|minor| minor.parse::<u32>().ok()) >= Some(8)
}

/// Also puts the wheels' libraries in the scratch folder.
pub fn actions(
    installation @ Installation { build, venv, wheels, last, scratch }: &Installation,
) -> Result<Vec<Action>> {
    let (installer, libraries) = (installation.installer(), scratch.join("libraries"));
    let preload = preload::find(build, wheels, &last.name, Some(LIBRARIES))?;
    fs_err::create_dir_all(&libraries)?;
    preload.write(&libraries)?;
    let mut actions = Vec::from_iter((!environment::is_one(venv)).then(|| installer.create_in_place()));
    if is_transaction(build) {
        // The installer works in a layer, where it sees what the environment has and leaves only what changes.
        let own = installer.site();
        let sites = environment::examine(venv).map_or_else(|_| vec![own.clone()], |found| found.sites);
        let (layer, prefix) = (installer.with_venv(scratch.join("venv")), scratch.join("venv"));
        actions.extend(layer.create());
        let sites = [own].into_iter().chain(sites).map(Arg::from);
        actions.extend(layer::over_sites(&layer, "install", &scratch.join("against"), sites));
        actions.extend(packages(installation, &layer));
        actions.push(Action::Run(layer::script(&layer).args(["prune"])));
        actions.extend(installation.commit(Stage { prefix, shared: Some(libraries), ..Stage::default() }));
    } else {
        actions.extend(packages(installation, &installer));
        actions.push(Action::Run(Command::new(["cp", "-Rf", "libraries/.", venv.as_str()], scratch)));
    }
    let features: Vec<_> = wheels.iter().flat_map(|wheels| wheels.features.clone()).collect();
    actions.extend(installation.checks(&preload, None, &features));
    Ok(actions)
}

fn packages(Installation { build, wheels, scratch, .. }: &Installation, installer: &Installer) -> Vec<Action> {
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
