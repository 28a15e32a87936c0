//! The actions that installing a profile and adding a package share.

use camino::{Utf8Path, Utf8PathBuf};

use super::preload::{self, PREFIXES, Preload};
use super::wheels::Wheels;
use crate::error::Result;
use crate::model::component::{Component, Imports};
use crate::model::feature::Feature;
use crate::model::step::{Action, Command, Output, Phase, Step};
use crate::plan::installer::Installer;
use crate::plan::{builders, check, environment};
use crate::python::{FEATURES_SCRIPT, IMPORTS_SCRIPT, PRELOAD_MODULE};
use crate::resolve::Resolved;

pub struct Installation<'a> {
    pub build: &'a Resolved,
    pub venv: &'a Utf8Path,
    pub wheels: &'a [Wheels<'a>],
    /// The step and its log belong to the last component.
    pub last: &'a Component,
    pub scratch: Utf8PathBuf,
    pub preload: Preload,
}

impl<'a> Installation<'a> {
    pub fn new(build: &'a Resolved, wheels: &'a [Wheels<'a>], venv: &'a Utf8Path) -> Result<Self> {
        let last = build.profile.components.last().expect("a profile has a component");
        let scratch = build.folders.component(&last.name).scratch();
        Ok(Self { build, venv, wheels, last, scratch, preload: preload::find(build, wheels)? })
    }

    pub fn empty_step(&self) -> Step {
        let mut step = Step::new(&self.last.name, Phase::Install, Output::Elsewhere);
        step.actions.push(Action::Empty { path: self.scratch.clone() });
        step
    }

    pub fn installer(&self) -> Installer<'_> {
        Installer::new(self.build, &self.scratch, self.venv.to_owned())
    }

    /// Copies the libraries that the wheels need into the environment. `owner` names the `.pth` file that loads them.
    pub fn libraries(&self, owner: &str) -> Vec<Action> {
        let mut actions = Vec::new();
        for name in self.wheels.iter().filter(|wheels| wheels.has_prefix).map(|wheels| &wheels.component.name) {
            let from = self.build.folders.component(name).prefix();
            actions.push(Action::Copy { from, to: self.venv.join(PREFIXES).join(name) });
        }
        let Preload { files, folders, modules, libraries, .. } = &self.preload;
        actions.extend(folders.iter().map(|(from, to)| Action::Copy { from: from.clone(), to: self.venv.join(to) }));
        let env = environment::for_use(self.build, self.last);
        for (from, to) in files {
            actions.push(Action::Run(
                Command::new(["install", "-D"], self.venv).args([from, &self.venv.join(to)]).env(&env),
            ));
        }
        if !actions.is_empty() || !libraries.is_empty() {
            // A JSON list of strings is also a Python literal.
            let (modules, libraries) = (serde_json::json!(modules), serde_json::json!(libraries));
            let start = format!("import wheelkiln_preload; wheelkiln_preload.install({modules}, {libraries})\n");
            let site = self.installer().site();
            actions.push(Action::write(site.join("wheelkiln_preload.py"), PRELOAD_MODULE));
            actions.push(Action::write(site.join(format!("wheelkiln_preload_{owner}.pth")), start));
        }
        actions
    }

    /// Imports `first` and then all modules in one process, which shows that the wheels work together.
    pub fn checks(&self, first: Option<&str>, features: &[Feature]) -> Vec<Action> {
        let scratch = &self.scratch;
        let mut modules = Vec::from_iter(first.map(str::to_owned));
        for wheels in self.wheels {
            match &wheels.component.check.imports {
                Imports::Named(names) => modules.extend_from_slice(names),
                Imports::FromWheel => modules.extend(wheels.paths.iter().map(Utf8PathBuf::to_string)),
            }
        }
        let python = Command::new(["python", "-I"], scratch);
        let mut commands = Vec::new();
        if !modules.is_empty() {
            commands.push(python.clone().args(["imports.py"]).args(modules));
        }
        if !features.is_empty() {
            commands.push(check::try_features(python, features, |_| true, &scratch.join("features.json")));
        }
        let scripts = self.wheels.iter().flat_map(|wheels| &wheels.component.check.commands);
        commands.extend(scripts.chain(&self.build.profile.install.checks).map(|code| builders::bash(code, scratch)));

        let mut env = environment::for_use(self.build, self.last);
        env.prepend("PATH", self.venv.join("bin"));
        let mut actions = vec![
            Action::write(scratch.join("imports.py"), IMPORTS_SCRIPT),
            Action::write(scratch.join("features.py"), FEATURES_SCRIPT),
        ];
        if self.preload.needs_stubs {
            actions.extend(environment::with_driver_stubs(self.build, &mut env, scratch));
            let message = "this machine has no GPU driver, so the checks use the toolkit's stub; the wheels import only where there is one";
            actions.push(Action::Note { message: message.into() });
        }
        let help = format!("the packages are installed in {}, and failed this check", self.venv);
        actions.extend(commands.into_iter().map(|command| Action::Run(command.env(&env).help(&help))));
        actions
    }
}
