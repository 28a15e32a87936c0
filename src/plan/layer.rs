//! A build against the user's environment: what it lacks goes into a layer of our own, and the environment is only read.

use camino::{Utf8Path, Utf8PathBuf};

use super::installer::Installer;
use super::unit::Unit;
use crate::model::against::{Installed, TORCH};
use crate::model::component::normalise;
use crate::model::digest::Digest;
use crate::model::env::{Environment, Origin};
use crate::model::input::{Input, Inputs};
use crate::model::packages::KNOWN;
use crate::model::record;
use crate::model::requirement::package_of;
use crate::model::step::{Action, Arg, Command};
use crate::python::{IMPORTS_VARIABLE, LAYER_SCRIPT, OBSERVE_MODULE};
use crate::resolve::{BuildEnv, Resolved};
use crate::toolchain::Toolkit;

/// Extensions are built against these wherever they find them, declared or not.
const ALWAYS_USED: [&str; 2] = ["numpy", "pybind11"];

/// The packages below the layer that the build is known to use before it runs.
pub fn declared(unit: &Unit, requires: &[String]) -> Installed {
    let mut packages = unit.env.packages().clone();
    if let Some(pinned) = unit.pinned.filter(|pinned| !pinned.against.is_empty()) {
        packages.retain(|name, _| pinned.against.contains_key(name));
    } else {
        let pinned = unit.component.wheel.pin.iter().map(|name| normalise(name));
        let named: Vec<_> = requires.iter().filter_map(|line| package_of(line)).chain(pinned).collect();
        packages.retain(|name, _| named.contains(name) || ALWAYS_USED.contains(&name.as_str()));
    }
    packages
}

/// Every package below the layer, except the one that is built.
pub fn all_packages(unit: &Unit) -> Inputs {
    let mut packages = unit.env.packages().clone();
    let own = installed_in_place(unit);
    packages.retain(|name, _| *name != normalise(&unit.component.name) && Some(name) != own);
    inputs(unit, &packages)
}

/// For an editable build, whose build folder must outlive the packages that come and go around it.
pub fn declared_packages(unit: &Unit, requires: &[String]) -> Inputs {
    inputs(unit, &declared(unit, requires))
}

fn inputs(unit: &Unit, packages: &Installed) -> Inputs {
    let mut inputs = Inputs::new();
    let mut parts = vec![record::to_json(packages)];
    if let BuildEnv::Over(against) = unit.env {
        inputs.insert(Input::UsersEnvironment, against.root.to_string());
        parts.extend(against.torch.iter().map(|torch| torch.digest.clone()));
        parts.extend(against.hooks_except(installed_in_place(unit).unwrap_or(&unit.component.name)));
    }
    if unit.env.is_layer() {
        inputs.insert(Input::UsersPackages, Digest::of_parts(parts).to_string());
    }
    inputs
}

/// The name under which the environment has an editable install of this very folder.
pub fn installed_in_place<'a>(unit: &Unit<'a>) -> Option<&'a String> {
    let (BuildEnv::Over(against), Some(source)) = (unit.env, unit.in_place) else { return None };
    let project = unit.component.project_in(source);
    against.editable.iter().find(|(_, folder)| **folder == project).map(|(name, _)| name)
}

/// Gives a build the user's programs, and has it list what it imports, since no project declares all of that.
pub fn expose(unit: &Unit, installer: &Installer, env: &mut Environment) -> Vec<Action> {
    let BuildEnv::Over(against) = unit.env else { return Vec::new() };
    let (folder, list) = (unit.dir.helpers().join("observe"), unit.dir.imports());
    env.append("PATH", against.root.join("bin"));
    env.prepend("PYTHONPATH", &folder);
    env.set(IMPORTS_VARIABLE, list.as_str(), Origin::Wheelkiln);
    // A JSON string is also a Python literal.
    let module = format!("{OBSERVE_MODULE}\n\nstart({})\n", serde_json::json!(list));
    vec![
        Action::write(folder.join("sitecustomize.py"), &module),
        Action::write(installer.site().join("wheelkiln_observe.py"), module),
        // It comes after the layer's own .pth file, which runs those of the user's environment.
        Action::write(installer.site().join("zz_wheelkiln_observe.pth"), "import wheelkiln_observe\n"),
    ]
}

/// Stands in for the user's environment in a reproduction that has none.
pub fn restore(unit: &Unit, installer: &Installer) -> Vec<Action> {
    let BuildEnv::Restored(packages) = unit.env else { return Vec::new() };
    let installer = installer.with_venv(unit.dir.restored());
    let packages = packages.iter().map(|(name, version)| format!("{name}=={version}").into()).collect();
    let help = "the wheel was built against these packages; name an environment that has them with --against";
    installer.create().into_iter().chain([installer.install(packages, help)]).collect()
}

/// Puts the new environment of `installer` over the user's, through links in `links`. `wheels` will replace their packages.
pub fn over(unit: &Unit, installer: &Installer, links: &Utf8Path, wheels: Option<Arg>) -> Vec<Action> {
    let sites = match unit.env {
        BuildEnv::Own => return Vec::new(),
        BuildEnv::Over(against) => against.sites.clone(),
        BuildEnv::Restored(_) => vec![installer.with_venv(unit.dir.restored()).site()],
    };
    let command = script(installer).args(["over", links.as_str()]).args(sites).args(wheels);
    vec![
        Action::Empty { path: links.to_owned() },
        Action::write(installer.venv.join("layer.py"), LAYER_SCRIPT),
        Action::Run(command),
    ]
}

/// Lists what the user's environment lacks of the layer's packages, and fails if they would replace another package's files.
pub fn list_missing(unit: &Unit, installer: &Installer, links: &Utf8Path) -> Option<Action> {
    let command = script(installer)
        .args(["missing", unit.dir.missing().as_str(), links.as_str()])
        .args([Arg::WheelsIn(unit.dir.wheels())])
        .help("nothing was changed in the environment");
    matches!(unit.env, BuildEnv::Over(_)).then_some(Action::Run(command))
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
    let lacks_them = matches!(&build.toolkit, Some(Toolkit::Cuda(cuda)) if !cuda.has_libraries);
    if !lacks_them || !unit.component.extends_torch() || !unit.env.is_layer() {
        return Vec::new();
    }
    let folders = &KNOWN.package[TORCH].extensions.cuda_folders;
    folders.iter().map(|folder| unit.dir.against().join("0").join(folder)).collect()
}
