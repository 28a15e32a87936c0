//! The step that makes a component's Python environment.

use camino::Utf8Path;

use super::builders::Builders;
use super::installer;
use super::unit::Unit;
use crate::model::record;
use crate::model::source::Builder;
use crate::model::step::{Action, Output, Phase, Step};
use crate::toolchain::programs::Programs;

pub const HELP: &str = "check the component's `requires`, and that pip can reach its index from here";

pub fn step(builders: &Builders, programs: &Programs, work: &Utf8Path) -> Step {
    let (unit, installer) = (builders.unit, builders.installer);
    let mut step = unit.step(Phase::Environment, Output::Venv { path: unit.dir.venv() });
    let requires = requirements(unit, programs);
    // The wheels go first, or pip would ask its index for a package that one of them provides.
    let mut packages: Vec<_> = unit.needs.iter().flat_map(Unit::wheels).collect();
    packages.extend(installer::arguments(&requires, "source"));
    step.actions.extend(installer.create());
    step.actions.extend((!packages.is_empty()).then(|| installer.install(packages, HELP)));

    step.inputs.extend([
        installer.base.as_input(),
        ("the installer".into(), if installer.uv.is_some() { "uv" } else { "pip" }.into()),
        ("the work folder".into(), work.to_string()),
        ("the requirements".into(), requires.join(", ")),
    ]);
    if let Some(project) = unit.project {
        step.inputs.insert("the requirement files".into(), project.requirement_files.to_string());
    } else if unit.builder().is_none_or(Builder::is_python) {
        step.unknown = Some("the requirements in the source's pyproject.toml".into());
        let generic = builders.install_asked("declared", &unit.component.project_in(&unit.dir.source()));
        step.actions.push(Action::Deferred { generic });
    }
    unit.follow_needs(&mut step);
    step
}

pub fn requirements(unit: &Unit, programs: &Programs) -> Vec<String> {
    let (component, builder, project) = (unit.component, unit.builder(), unit.project);
    let mut requires = component.requires.clone();
    if builder.is_some_and(Builder::is_python) {
        requires.extend(project.iter().flat_map(|project| project.requires.clone()));
    }
    let is_setuptools =
        builder == Some(Builder::Pep517) && project.is_some_and(|project| project.backend.starts_with("setuptools."));
    if builder == Some(Builder::SetupPy) || is_setuptools {
        requires.extend(["setuptools".into(), "wheel".into()]);
    }
    let mut words = component.prepare.iter().chain(&component.script).flat_map(|code| code.split_whitespace());
    if programs.uv.is_some() && words.any(|word| matches!(word, "pip" | "pip3")) {
        requires.push("pip".into());
    }
    let lacking =
        [("cmake", &programs.cmake), ("ninja", &programs.ninja)].into_iter().filter(|(_, found)| found.is_none());
    requires.extend(lacking.map(|(name, _)| name.to_owned()).filter(|_| component.compiles()));
    requires.extend(unit.pinned.into_iter().flat_map(|built| record::requirements(&built.packages)));
    let mut seen = std::collections::BTreeSet::new();
    requires.retain(|line| !line.is_empty() && seen.insert(line.clone()));
    requires
}
