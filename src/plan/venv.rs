//! The step that makes a component's Python environment.

use super::builders;
use super::installer;
use super::steps::Planner;
use crate::model::component::Component;
use crate::model::record;
use crate::model::source::Builder;
use crate::model::step::{Arg, Output, Phase, Step};

impl Planner<'_> {
    pub(super) fn environment(&self) -> Step {
        let mut step = self.step(Phase::Environment, Output::Venv { path: self.home.venv() });
        let installer = self.installer(self.home.venv());
        let requires = self.requirements();
        let builder = builders::of(self.context, self.component);
        let mut packages = installer::arguments(&requires, "source");
        packages.extend(self.needed_wheels());
        step.actions.extend(installer.create());
        if !packages.is_empty() {
            step.actions.push(
                installer
                    .install(packages, "check the component's `requires`, and that pip can reach its index from here"),
            );
        }

        self.depend_on_python(&mut step);
        step.inputs.insert("the installer".into(), installer.name().into());
        step.inputs.insert("the work folder".into(), self.context.folders.work.to_string());
        step.inputs.insert("the requirements".into(), requires.join(", "));
        match &self.facts.project {
            Some(project) => {
                step.inputs.insert("the requirement files".into(), project.requirement_files.to_string());
            }
            None if builder.is_some_and(|builder| !builder.is_python()) => {}
            None if self.context.is_script() => step.actions.extend(self.builder().install_declared()),
            None => step.unknown = Some("the requirements in the source's pyproject.toml".into()),
        }
        self.follow_needs(&mut step);
        step
    }

    pub(super) fn requirements(&self) -> Vec<String> {
        let mut requires = self.component.requires.clone();
        let (builder, project) = (builders::of(self.context, self.component), self.facts.project.as_ref());
        if builder.is_some_and(Builder::is_python) {
            requires.extend(project.iter().flat_map(|project| project.requires.clone()));
        }
        let is_setuptools = builder == Some(Builder::Pep517)
            && project.is_some_and(|project| project.backend.starts_with("setuptools."));
        if builder == Some(Builder::SetupPy) || is_setuptools {
            requires.extend(["setuptools".into(), "wheel".into()]);
        }
        let programs = &self.context.programs;
        let words =
            self.component.prepare.iter().chain(&self.component.script).flat_map(|code| code.split_whitespace());
        if programs.uv.is_some() && words.into_iter().any(|word| matches!(word, "pip" | "pip3")) {
            requires.push("pip".into());
        }
        let lacking =
            [("cmake", &programs.cmake), ("ninja", &programs.ninja)].into_iter().filter(|(_, found)| found.is_none());
        requires.extend(lacking.map(|(name, _)| name.to_owned()).filter(|_| self.component.compiles()));
        let pinned = self.context.pinned.get(&self.component.name);
        requires.extend(pinned.into_iter().flat_map(|built| record::requirements(&built.packages)));
        let mut seen = std::collections::BTreeSet::new();
        requires.retain(|line| !line.is_empty() && seen.insert(line.clone()));
        requires
    }

    pub(super) fn needed_wheels(&self) -> impl Iterator<Item = Arg> {
        self.context.profile.all_needs(self.component).into_iter().flat_map(|need| self.wheels_of(need))
    }

    /// What tells an installer to take a component's wheels.
    pub(super) fn wheels_of(&self, component: &Component) -> Vec<Arg> {
        let wheels = Arg::WheelsIn(self.context.folders.home(&component.name).wheels());
        if let Some(lines) = installer::published(component) {
            return installer::arguments(&lines, "source");
        }
        match builders::of(self.context, component) {
            _ if !builders::has_wheels(self.context, component) => Vec::new(),
            // A script may make none, and an installer that is given nothing at all fails.
            Some(Builder::Script) => vec![wheels, "-r".into(), "/dev/null".into()],
            _ => vec![wheels],
        }
    }
}
