//! The steps of `add -e`, which builds in the user's own folder and publishes nothing.

use camino::Utf8Path;

use super::builders::Builders;
use super::installer::Installer;
use super::setup::Setup;
use super::unit::Unit;
use super::venv;
use crate::error::{Error, Result};
use crate::model::env::Origin;
use crate::model::input::Input;
use crate::model::shell;
use crate::model::source::Builder;
use crate::model::step::{Action, Command, Output, Phase, Step};
use crate::python::EDITABLE_SCRIPT;
use crate::resolve::{BuildKind, Resolved};

/// The steps that leave an editable wheel.
pub fn steps(build: &Resolved, unit: &Unit, source: &Utf8Path) -> Result<[Step; 2]> {
    refuse_other_builds(unit)?;
    let (dir, mut setup) = (&unit.dir, Setup::new(build, unit));
    let (installer, settings) = (Installer::new(build, &dir.0, dir.venv()), dir.helpers().join("setup.cfg"));
    setup.env.set("DIST_EXTRA_CONFIG", settings.as_str(), Origin::Wheelkiln);
    // meson-python builds again when the package is imported, with the user's own PATH.
    if unit.project.is_some_and(|project| project.backend == "mesonpy") {
        for (name, default) in [("CC", "cc"), ("CXX", "c++")] {
            let command = unit.compilers.variables.get(name).map_or(default, String::as_str);
            setup.env.set(name, format!("{}/{command}", shell::quote(dir.wrappers())), Origin::Wheelkiln);
        }
    }
    let builders =
        Builders { unit, installer: &installer, env: &setup.env, target: &build.target, budget: build.budget };
    // setuptools would build in a new folder each time, and would not notice a changed header.
    let text = format!("[build_ext]\nbuild_temp = {}\nforce = 1\n", dir.build().as_str().replace('%', "%%"));
    let preparation = [&setup.actions[..], &[Action::write(settings, text)]].concat();

    // Asking the back end takes as long as importing torch, so it is done only with a new environment.
    let mut environment = venv::step(build, &builders);
    environment.actions.insert(0, Action::Link { path: dir.source(), target: source.to_owned() });
    environment.actions.extend(preparation.clone());
    environment.actions.extend(builders.install_asked("requires-editable", &builders.project()));

    let mut step = unit.step(Phase::Build, Output::InPlace { wheels: dir.wheels() });
    step.reuses = vec![dir.build()];
    step.actions = preparation;
    let script = dir.helpers().join("editable.py");
    let outdate = Command::new([installer.python().as_str(), "-I", script.as_str()], &dir.0);
    let outdate = outdate.args([source.to_owned(), dir.build(), dir.commands()]);
    step.actions.extend([Action::write(script, EDITABLE_SCRIPT), Action::Run(outdate)]);
    step.actions.push(Action::Empty { path: dir.wheels() });
    step.actions.extend(builders.editable(&dir.wheels()));
    setup.complete(unit, &mut step);
    step.input(Input::Debug, if matches!(build.kind, BuildKind::Editable { debug: true, .. }) { "on" } else { "off" });
    step.inputs.extend(build.cuda_clang.iter().map(|clang| (Input::CudaClang, clang.identity.clone())));
    step.input(Input::ProjectFolder, builders.project());
    Ok([environment, step])
}

fn refuse_other_builds(unit: &Unit) -> Result<()> {
    let component = unit.component;
    let changes_source = !component.patches.is_empty()
        || !component.edits.is_empty()
        || !component.prepare.is_empty()
        || !component.downloads.is_empty()
        || component.hipify;
    let fault = if changes_source {
        "its profile changes the source"
    } else if unit.builder().is_some_and(Builder::is_python) {
        return Ok(());
    } else {
        "it is not built by a pyproject.toml or setup.py"
    };
    Err(Error::input(format!("{} cannot be installed in place: {fault}", component.name)).help("add it without -e"))
}
