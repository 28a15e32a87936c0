//! The actions that installing a profile and adding a package share.

use camino::{Utf8Path, Utf8PathBuf};

use super::preload::Preload;
use super::wheels::Wheels;
use crate::model::component::{Component, Imports};
use crate::model::env::Origin;
use crate::model::feature::Feature;
use crate::model::step::{Action, Command};
use crate::plan::installer::Installer;
use crate::plan::stage::Stage;
use crate::plan::{builders, check, environment, toolkit};
use crate::python::{FEATURES_SCRIPT, IMPORTS_SCRIPT};
use crate::resolve::{BuildEnv, Resolved};

pub struct Installation<'a> {
    pub build: &'a Resolved,
    pub venv: &'a Utf8Path,
    pub wheels: &'a [Wheels<'a>],
    /// The step and its log belong to the last component.
    pub last: &'a Component,
    pub scratch: Utf8PathBuf,
}

impl<'a> Installation<'a> {
    pub fn new(build: &'a Resolved, wheels: &'a [Wheels<'a>], venv: &'a Utf8Path) -> Self {
        let last = build.profile.components.last().expect("a profile has a component");
        Self { build, venv, wheels, last, scratch: build.folders.component(&last.name).scratch() }
    }

    pub fn installer(&self) -> Installer<'_> {
        Installer::new(self.build, &self.scratch, self.venv.to_owned())
    }

    /// Moves the staged packages into the environment.
    pub fn commit(&self, stage: Stage) -> Vec<Action> {
        let changes = self.scratch.join("changes.json");
        let list = Stage { changes: changes.clone(), ..stage }.run("list", self.venv, &self.scratch);
        list.into_iter().chain([Action::Commit { environment: self.venv.to_owned(), changes }]).collect()
    }

    /// Imports `first` and then all modules in one process, which shows that the wheels work together.
    pub fn checks(&self, preload: &Preload, first: Option<&str>, features: &[Feature]) -> Vec<Action> {
        let scratch = &self.scratch;
        let mut modules = Vec::from_iter(first.map(str::to_owned));
        for wheels in self.wheels {
            match &wheels.component.check.imports {
                Imports::Named(names) => modules.extend_from_slice(names),
                Imports::FromWheel => modules.extend(wheels.paths.iter().map(Utf8PathBuf::to_string)),
            }
        }
        let mut env = environment::for_use(self.build, self.last);
        env.prepend("PATH", self.venv.join("bin"));
        // Bytecode would stay behind if the install were undone.
        env.set("PYTHONDONTWRITEBYTECODE", "1", Origin::Wheelkiln);
        let mut python = Command::new(["python", "-B"], scratch);
        match self.build.env(self.last) {
            BuildEnv::Over(against) => env.set_all(&against.variables, Origin::Shell),
            _ => python = python.args(["-I"]),
        }
        let mut commands = Vec::new();
        if !modules.is_empty() {
            commands.push(python.clone().args(["imports.py"]).args(modules));
        }
        if !features.is_empty() {
            commands.push(check::try_features(python, features, |_| true, &scratch.join("features.json")));
        }
        let scripts = self.wheels.iter().flat_map(|wheels| &wheels.component.check.commands);
        commands.extend(scripts.chain(&self.build.profile.install.checks).map(|code| builders::bash(code, scratch)));

        let mut actions = vec![
            Action::write(scratch.join("imports.py"), IMPORTS_SCRIPT),
            Action::write(scratch.join("features.py"), FEATURES_SCRIPT),
        ];
        actions.extend(toolkit::for_check(self.build, self.last, &mut env, scratch));
        if preload.needs_stubs {
            actions.extend(environment::with_driver_stubs(self.build, &mut env, scratch));
            let message = "this machine has no GPU driver, so the checks use the toolkit's stub; what links to the driver loads only where there is one";
            actions.push(Action::Note { message: message.into() });
        }
        let help = format!("the packages failed this check once they were in {}", self.venv);
        actions.extend(commands.into_iter().map(|command| Action::Run(command.env(&env).help(&help))));
        actions
    }
}
