//! The step that adds wheels to the environment that they were built and checked against.

use camino::{Utf8Path, Utf8PathBuf};

use super::installation::Installation;
use super::preload::{self, Preload};
use super::wheels::Wheels;
use crate::error::Result;
use crate::model::against::TORCH;
use crate::model::component::normalise;
use crate::model::step::{Action, Arg};
use crate::plan::Unit;
use crate::plan::stage::Stage;
use crate::resolve::{Resolved, Sources};
use crate::sys::files;
use crate::wheel;
use crate::workspace::layout::ComponentDir;

/// The check has resolved the dependencies against this environment, so nothing here can replace another package.
/// This also puts the wheels' libraries in the scratch folder.
pub fn actions(installation @ Installation { build, wheels, last, scratch, .. }: &Installation) -> Result<Vec<Action>> {
    let (sources, installer) = (Sources::default(), installation.installer());
    let (unit, prefix, libraries) =
        (Unit::new(build, &sources, last), scratch.join("stage"), scratch.join("libraries"));
    let preload = write_libraries(build, wheels, &libraries)?;
    let dependencies = unit.dir.dependencies();

    // pip would otherwise uninstall the environment's copy.
    let anew = if installer.uv.is_some() { "--reinstall" } else { "--ignore-installed" };
    let mut arguments = Vec::from(["--no-deps", anew, "--prefix", prefix.as_str()].map(Arg::from));
    let paths: Vec<_> = wheels.iter().flat_map(|wheels| &wheels.paths).collect();
    let names: Vec<_> = paths.iter().map(|path| normalise(wheel::name_and_version(path).0)).collect();
    for wheels in wheels.iter().filter(|wheels| !wheels.paths.is_empty()) {
        arguments.extend(["-r".into(), build.folders.component(&wheels.component.name).missing().into()]);
    }
    arguments.extend(paths.into_iter().map(Arg::from).chain([Arg::WheelsIn(dependencies.clone())]));
    let mut actions = vec![installer.install(arguments, "check that the package index can be reached")];
    actions.extend(installation.commit(Stage {
        prefix,
        replaces: Some(names),
        libraries: vec![libraries, dependencies],
        component: Some(last.name.clone()),
        note: Some(unit.dir.note()).filter(|note| note.exists()),
        editable: unit.in_place.map(|source| last.project_in(source)),
        ..Stage::of(build, &unit)
    }));

    // The package must work once its work folder is gone. An editable one may import from there.
    if unit.in_place.is_none() {
        actions.push(Action::Empty { path: unit.dir.0.join(HIDDEN) });
        actions.extend(hidden(&unit.dir).map(|(from, to)| Action::Move { from, to }));
    }
    // The features have just been checked in a layer that was as this environment is now.
    actions.extend(installation.checks(&preload, last.extends_torch().then_some(TORCH), &[]));
    Ok(actions)
}

/// Copies a dependency's wheels and libraries to `folder`, from where the package that requires it is installed with them.
pub fn export(build: &Resolved, wheels: &[Wheels], folder: &Utf8Path) -> Result<()> {
    fs_err::create_dir_all(folder)?;
    for path in wheels.iter().flat_map(|wheels| &wheels.paths) {
        files::share(path, &folder.join(wheel::file_name(path)))?;
    }
    write_libraries(build, wheels, folder).map(drop)
}

fn write_libraries(build: &Resolved, wheels: &[Wheels], folder: &Utf8Path) -> Result<Preload> {
    // A package's component may be named after its folder, and only its wheel has its real name.
    let wheel = wheels.iter().flat_map(|wheels| &wheels.paths).next_back();
    let owner = wheel.map_or(build.profile.name.as_str(), |path| wheel::name_and_version(path).0);
    let preload = preload::find(build, wheels, owner, None)?;
    preload.write(&folder.join(normalise(owner))).map(|()| preload)
}

const HIDDEN: &str = "hidden";

/// The folders that a build could have named in its wheel, each with where it is during the last check.
fn hidden(dir: &ComponentDir) -> impl DoubleEndedIterator<Item = (Utf8PathBuf, Utf8PathBuf)> {
    // Without the first, the steps that make the others run again.
    let sources = [dir.source(), dir.prepared(), dir.hipified(), dir.tree(), dir.build(), dir.prefix()];
    let folders =
        [dir.venv(), dir.against(), dir.toolkit(), dir.wrappers(), dir.temporary()].into_iter().chain(sources);
    folders.map(|folder| (folder.clone(), dir.0.join(HIDDEN).join(folder.file_name().unwrap_or_default())))
}

/// Brings back what the last check has hidden, also after a run that was killed in it.
pub fn unhide(dir: &ComponentDir) -> Result<()> {
    for (folder, hidden) in hidden(dir).rev().filter(|(folder, hidden)| hidden.exists() && !folder.exists()) {
        fs_err::rename(hidden, folder)?;
    }
    files::remove(dir.0.join(HIDDEN))
}
