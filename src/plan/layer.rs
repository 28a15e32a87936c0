//! A build against the user's environment: what it lacks goes into a layer of our own, and the environment is only read.

use camino::{Utf8Path, Utf8PathBuf};
use serde_json::json;

use super::installer::Installer;
use super::unit::Unit;
use crate::model::against::{Against, Installed, TORCH};
use crate::model::component::normalise;
use crate::model::digest::Digest;
use crate::model::env::{Environment, Origin};
use crate::model::input::{Input, Inputs};
use crate::model::requirement::package_of;
use crate::model::step::{Action, Arg, Command, StepId};
use crate::model::{companions, record, shell};
use crate::python::interpreter::minor_version;
use crate::python::{IMPORTS_VARIABLE, LAYER_SCRIPT, OBSERVE_MODULE, PROTECT_MODULE};
use crate::resolve::{BuildEnv, Resolved};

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
pub fn installed_packages(unit: &Unit) -> Inputs {
    inputs(unit, &other_packages(unit))
}

/// The same, without what adding this very component has installed. That must not make the next `add` compile again.
pub fn all_packages(unit: &Unit) -> Inputs {
    let mut packages = other_packages(unit);
    if let BuildEnv::Over(against) = unit.env {
        packages.retain(|name, _| against.added.get(name) != Some(&unit.component.name));
    }
    inputs(unit, &packages)
}

fn other_packages(unit: &Unit) -> Installed {
    let mut packages = unit.env.packages().clone();
    let own = installed_in_place(unit);
    packages.retain(|name, _| *name != normalise(&unit.component.name) && Some(name) != own);
    packages
}

/// Requirements for the packages that must match the torch below the layer, and are not there yet.
pub fn companions(unit: &Unit) -> Vec<String> {
    let packages = unit.env.packages();
    let mut lines = packages.get(TORCH).map(|torch| companions::requirements(torch)).unwrap_or_default();
    let is_open = |name: String| !packages.contains_key(&name) && name != normalise(&unit.component.name);
    lines.retain(|line| package_of(line).is_some_and(is_open));
    lines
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
fn installed_in_place<'a>(unit: &Unit<'a>) -> Option<&'a String> {
    let (BuildEnv::Over(against), Some(source)) = (unit.env, unit.in_place) else { return None };
    let project = unit.component.project_in(source);
    against.editable.iter().find(|(_, folder)| **folder == project).map(|(name, _)| name)
}

/// Gives a build the user's programs, and has it list what it imports, since no project declares all of that.
pub fn expose(unit: &Unit, installer: &Installer, env: &mut Environment) -> Vec<Action> {
    let BuildEnv::Over(against) = unit.env else { return Vec::new() };
    let (folder, list, site) = (unit.dir.helpers().join("observe"), unit.dir.imports(), installer.site());
    env.append("PATH", against.root.join("bin"));
    env.prepend("PYTHONPATH", &folder);
    env.set(IMPORTS_VARIABLE, list.as_str(), Origin::Wheelkiln);
    // JSON strings and lists are also Python literals.
    let module = format!("{OBSERVE_MODULE}\n\nimport wheelkiln_protect\nstart({})\n", json!(list));
    let protected = protected(against, &[&unit.dir.0, unit.in_place.unwrap_or(&unit.dir.0)]);
    let protection = format!("{PROTECT_MODULE}\n\nprotect({})\n", json!(protected));
    let mut actions = vec![
        Action::write(folder.join("wheelkiln_protect.py"), &protection),
        Action::write(folder.join("sitecustomize.py"), &module),
        Action::write(site.join("wheelkiln_protect.py"), protection),
        Action::write(site.join("wheelkiln_observe.py"), module),
        // It comes after the layer's own .pth file, which runs those of the user's environment.
        Action::write(site.join("zz_wheelkiln_observe.pth"), "import wheelkiln_observe\n"),
    ];
    let link = |path| Action::Link { path: installer.venv.join(path), target: against.root.join(path) };
    actions.extend(against.native.iter().map(link));
    // Otherwise a `setup.py` that runs pip would find the one of the user's environment.
    let pip = format!("{} -m pip", shell::quote(installer.python()));
    for name in ["pip".to_owned(), "pip3".to_owned(), format!("pip{}", minor_version(&installer.base.version))] {
        actions.push(Action::script(unit.dir.wrappers().join(name), &pip));
    }
    actions
}

/// The folders that a command must not change. An installer is included, since it may run a `setup.py` too.
pub fn read_only(build: &Resolved, step: &StepId, command: &Command) -> Vec<Utf8PathBuf> {
    let component = build.component(&step.component);
    let BuildEnv::Over(against) = build.env(component) else { return Vec::new() };
    // A check leaves Python's bytecode there, as the user's own first import would. That saves seconds on every later one.
    if command.env.as_ref().is_some_and(|env| env.iter().all(|(name, _)| name != IMPORTS_VARIABLE)) {
        return Vec::new();
    }
    protected(against, &build.folders.all().into_iter().chain(build.in_place(component)).collect::<Vec<_>>())
}

/// The environment's top is not among these, since projects and other environments may be below it.
fn protected(against: &Against, written: &[&Utf8Path]) -> Vec<Utf8PathBuf> {
    let is_project = written.contains(&against.root.as_path());
    let names: &[_] = if is_project { &["bin"] } else { &["bin", "etc", "include", "lib", "share", "conda-meta"] };
    let folders = names.iter().map(|name| against.root.join(name)).chain(against.sites.clone());
    folders.filter(|folder| !written.iter().any(|own| own.starts_with(folder))).collect()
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
pub fn over(unit: &Unit, installer: &Installer, purpose: &str, links: &Utf8Path, wheels: Option<Arg>) -> Vec<Action> {
    let restored = [installer.with_venv(unit.dir.restored()).site()];
    let (own, sites) = match unit.env {
        BuildEnv::Own => return Vec::new(),
        BuildEnv::Over(against) => (&against.site, &against.sites[..]),
        BuildEnv::Restored(_) => (&restored[0], &restored[..]),
    };
    over_sites(installer, purpose, links, [own].into_iter().chain(sites).map(Arg::from).chain(wheels))
}

/// `arguments` are as `layer.py over` takes them after the links.
pub fn over_sites(
    installer: &Installer,
    purpose: &str,
    links: &Utf8Path,
    arguments: impl IntoIterator<Item = Arg>,
) -> Vec<Action> {
    vec![
        Action::Empty { path: links.to_owned() },
        Action::write(installer.venv.join("layer.py"), LAYER_SCRIPT),
        Action::Run(script(installer).args(["over", purpose, links.as_str()]).args(arguments)),
    ]
}

/// Writes the requirement for `extras` of the component's wheels to `file`.
pub fn require_extras(unit: &Unit, installer: &Installer, extras: &str, file: &Utf8Path) -> Action {
    Action::Run(script(installer).args(["extras", file.as_str(), extras]).args([Arg::WheelsIn(unit.dir.wheels())]))
}

pub fn script(installer: &Installer) -> Command {
    Command::new([installer.python().as_str(), "-I", "layer.py"], &installer.venv)
}

/// The links through which a build sees the folders of packages below its layer.
pub fn sites(unit: &Unit) -> Vec<Utf8PathBuf> {
    let count = match unit.env {
        BuildEnv::Own => 0,
        BuildEnv::Over(against) => against.sites.len(),
        BuildEnv::Restored(_) => 1,
    };
    (0..count).map(|number| unit.dir.against().join(number.to_string())).collect()
}
