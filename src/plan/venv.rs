//! The step that makes a component's Python environment.

use super::builders::Builders;
use super::unit::Unit;
use super::{installer, layer};
use crate::model::against::TORCH;
use crate::model::input::Input;
use crate::model::record::{self, migrate};
use crate::model::requirement::package_of;
use crate::model::source::Builder;
use crate::model::step::{Action, Output, Phase, Step};
use crate::resolve::Resolved;

pub const HELP: &str = "check the component's `requires`, and that pip can reach its index from here";

pub fn step(build: &Resolved, builders: &Builders) -> Step {
    let (unit, installer) = (builders.unit, builders.installer);
    let mut step = unit.step(Phase::Environment, Output::Venv { path: unit.dir.venv() });
    let mut requires = requirements(build, unit);
    if let Some(version) = unit.env.packages().get(TORCH) {
        // Whichever torch the project declares, it is built against the one that is there.
        requires.retain(|line| package_of(line).as_deref() != Some(TORCH));
        requires.push(format!("{TORCH}=={version}"));
        let named: Vec<_> = requires.iter().filter_map(|line| package_of(line)).collect();
        let is_named = |line: &String| package_of(line).is_some_and(|name| named.contains(&name));
        requires.extend(layer::companions(unit).into_iter().filter(is_named));
    }
    // The wheels go first, or pip would ask its index for a package that one of them provides.
    let mut packages: Vec<_> = unit.needs.iter().flat_map(Unit::wheels).collect();
    packages.extend(installer::arguments(&requires, "source"));
    step.actions.extend(layer::restore(unit, installer));
    step.actions.extend(installer.create());
    step.actions.extend(layer::over(unit, installer, "build", &unit.dir.against(), None));
    step.inputs.extend(layer::installed_packages(unit));
    if !packages.is_empty() {
        // uv would reuse the wheel that it once built of a folder, until that folder's pyproject.toml changes.
        let has_folders = unit.project.is_some_and(|project| project.requirement_files.has_folders);
        if has_folders && installer.uv.is_some() && !unit.env.is_layer() {
            packages.push("--reinstall".into());
        }
        step.actions.push(installer.install(packages, HELP));
        step.reads = build.pip.local_files();
        step.inputs.extend(build.constraints.iter().map(|digest| (Input::SiteConstraints, digest.to_string())));
    }

    step.inputs.extend([
        installer.base.as_input(),
        (Input::Installer, if installer.uv.is_some() { "uv" } else { "pip" }.into()),
        (Input::WorkFolder, build.folders.work.to_string()),
        (Input::Requirements, requires.join(", ")),
    ]);

    if let Some(project) = unit.project {
        step.input(Input::RequirementFiles, &project.requirement_files.digest);
    } else if unit.builder().is_none_or(Builder::is_python) {
        step.unknown = Some("the requirements in the source's pyproject.toml".into());
        let generic = builders.install_asked("declared", &unit.component.project_in(&unit.dir.source()));
        step.actions.push(Action::Deferred { generic });
    }
    unit.follow_needs(&mut step);
    step
}

pub fn requirements(build: &Resolved, unit: &Unit) -> Vec<String> {
    let programs = &build.programs;
    let (component, builder, project) = (unit.component, unit.builder(), unit.project);
    let mut requires = component.requires.clone();
    if let Some(project) = project
        && builder.is_some_and(Builder::is_python)
    {
        for line in &project.requires {
            let ignores_source = |(pinned, name): (_, String)| migrate::ignores_uv_source(pinned, &name);
            match project.redirected.get(line) {
                Some(lines) if !unit.pinned.zip(package_of(line)).is_some_and(ignores_source) => {
                    requires.extend_from_slice(lines);
                }
                _ => requires.push(line.clone()),
            }
        }
    }
    let is_setuptools =
        builder == Some(Builder::Pep517) && project.is_some_and(|project| project.backend.starts_with("setuptools."));
    if builder == Some(Builder::SetupPy) || is_setuptools {
        requires.extend(["setuptools".into(), "wheel".into()]);
        // Older versions have no editable wheels, or do not read DIST_EXTRA_CONFIG.
        if unit.in_place.is_some() {
            requires.push("setuptools>=66".into());
        }
    }
    let mut words = component.prepare.iter().chain(&component.script).flat_map(|code| code.split_whitespace());
    if programs.uv.is_some() && words.any(|word| matches!(word, "pip" | "pip3")) {
        requires.push("pip".into());
    }
    if component.compiles() {
        let tools = [("cmake", &programs.cmake), ("ninja", &programs.ninja)];
        requires.extend(tools.into_iter().filter(|(_, found)| found.is_none()).map(|(name, _)| name.to_owned()));
    }
    requires.extend(unit.pinned.into_iter().flat_map(|built| record::requirements(&built.packages)));
    let mut seen = std::collections::BTreeSet::new();
    requires.retain(|line| !line.is_empty() && seen.insert(line.clone()));
    requires
}
