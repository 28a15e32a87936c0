//! A build against the user's environment: what it lacks goes into a layer of our own, and the environment is only read.

use camino::{Utf8Path, Utf8PathBuf};

use super::installer::Installer;
use super::unit::Unit;
use crate::model::against::{Installed, TORCH};
use crate::model::component::normalise;
use crate::model::digest::Digest;
use crate::model::input::{Input, Inputs};
use crate::model::packages::KNOWN;
use crate::model::record;
use crate::model::requirement::package_of;
use crate::model::step::{Action, Arg, Command};
use crate::python::LAYER_SCRIPT;
use crate::python::interpreter::minor_version;
use crate::resolve::Resolved;
use crate::toolchain::Toolkit;

/// Extensions are built against these wherever they find them, declared or not.
const ALWAYS_USED: [&str; 2] = ["numpy", "pybind11"];

/// The packages below the layer: the environment's, or for a reproduction without one those that its record names.
pub fn below<'a>(build: &'a Resolved, unit: &Unit<'a>) -> Option<&'a Installed> {
    let recorded = || unit.pinned.map(|built| &built.against).filter(|packages| !packages.is_empty());
    build.against.as_ref().map(|against| &against.packages).or_else(recorded)
}

/// Those of them that a record must name.
pub fn used(build: &Resolved, unit: &Unit, requires: &[String]) -> Installed {
    let mut packages = below(build, unit).cloned().unwrap_or_default();
    let pinned = unit.component.wheel.pin.iter().map(|name| normalise(name));
    let named: Vec<_> = requires.iter().filter_map(|line| package_of(line)).chain(pinned).collect();
    packages.retain(|name, _| named.contains(name) || ALWAYS_USED.contains(&name.as_str()));
    packages
}

/// Any package may be read, so any change builds again, except to the package itself.
pub fn inputs(build: &Resolved, unit: &Unit) -> Inputs {
    let Some(mut packages) = below(build, unit).cloned() else { return Inputs::new() };
    let own = installed_in_place(build, unit);
    packages.retain(|name, _| *name != normalise(&unit.component.name) && Some(name) != own);
    let of_torch = build.against.iter().flat_map(|against| &against.torch).map(|torch| torch.digest.clone());
    let digest = Digest::of_parts([record::to_json(&packages)].into_iter().chain(of_torch));
    [(Input::UsersPackages, digest.to_string())].into()
}

/// The name under which the environment has an editable install of this very folder.
pub fn installed_in_place<'a>(build: &'a Resolved, unit: &Unit) -> Option<&'a String> {
    let project = unit.component.project_in(unit.in_place?);
    build.against.as_ref()?.editable.iter().find(|(_, folder)| **folder == project).map(|(name, _)| name)
}

/// Stands in for the user's environment in a reproduction that has none.
pub fn restore(build: &Resolved, unit: &Unit, installer: &Installer) -> Vec<Action> {
    let Some(packages) = below(build, unit).filter(|_| build.against.is_none()) else { return Vec::new() };
    let installer = installer.with_venv(unit.dir.restored());
    let packages = packages.iter().map(|(name, version)| format!("{name}=={version}").into()).collect();
    let help = "the wheel was built against these packages; name an environment that has them with --against";
    installer.create().into_iter().chain([installer.install(packages, help)]).collect()
}

/// Puts the new environment of `installer` over the user's, through links in `links`. `wheels` will replace their packages.
pub fn over(
    build: &Resolved,
    unit: &Unit,
    installer: &Installer,
    links: &Utf8Path,
    wheels: Option<Arg>,
) -> Vec<Action> {
    if below(build, unit).is_none() {
        return Vec::new();
    }
    let restored =
        || vec![unit.dir.restored().join(format!("lib/python{}/site-packages", minor_version(&build.python.version)))];
    let sites = build.against.as_ref().map_or_else(restored, |against| against.sites.clone());
    let command = script(installer).args(["over", links.as_str()]).args(sites).args(wheels);
    vec![
        Action::Empty { path: links.to_owned() },
        Action::write(installer.venv.join("layer.py"), LAYER_SCRIPT),
        Action::Run(command),
    ]
}

/// Lists what the environment lacks of the layer's packages, and fails if they would replace another package's files.
pub fn list_missing(unit: &Unit, installer: &Installer, links: &Utf8Path) -> Action {
    let command = script(installer)
        .args(["missing", unit.dir.missing().as_str(), links.as_str()])
        .args([Arg::WheelsIn(unit.dir.wheels())]);
    Action::Run(command.help("nothing was changed in the environment"))
}

/// Writes the requirement for `extras` of the component's wheels to `file`.
pub fn require_extras(unit: &Unit, installer: &Installer, extras: &str, file: &Utf8Path) -> Action {
    Action::Run(script(installer).args(["extras", file.as_str(), extras]).args([Arg::WheelsIn(unit.dir.wheels())]))
}

fn script(installer: &Installer) -> Command {
    Command::new([installer.python().as_str(), "-I", "layer.py"], &installer.venv)
}

/// Where torch's own dependencies have the headers of the CUDA libraries, if the toolkit lacks them.
pub fn header_folders(build: &Resolved, unit: &Unit) -> Vec<Utf8PathBuf> {
    let known = &KNOWN.package[TORCH].extensions;
    let lacks_them = matches!(&build.toolkit, Some(Toolkit::Cuda(cuda)) if !cuda.has_libraries);
    let folders = known
        .cuda_folders
        .iter()
        .filter(|_| lacks_them && unit.component.extends_torch() && below(build, unit).is_some());
    folders.map(|folder| unit.dir.against().join("0").join(folder)).collect()
}
