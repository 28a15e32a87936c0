//! The step that a wheel must pass before it is published.

use super::steps::Planner;
use super::{builders, environment, installer};
use crate::model::arch::Gpu;
use crate::model::component::{GpuCode, Imports};
use crate::model::env::{Environment, Origin};
use crate::model::step::{Action, Arg, Command, Output, Phase, Step};
use crate::python::IMPORTS_SCRIPT;

impl Planner<'_> {
    /// `None` if the profile asks for no check.
    pub(super) fn check(&self) -> Option<Step> {
        let mut step = self.step(Phase::Check, Output::Nothing);
        let (target, gpu_code) = (&self.context.target, self.component.check.gpu_code);
        let mut trials = Vec::from_iter(self.import());
        trials.extend(self.component.check.commands.iter().map(|code| {
            let command = builders::bash(code, &self.home.check()).env(&self.trial_environment());
            command.help(self.help_after("failed a check"))
        }));
        if target.gpu != Gpu::None && gpu_code != GpuCode::Unchecked {
            let required = gpu_code == GpuCode::Required;
            step.inputs.insert("the targets".into(), format!("{target}{}", if required { "" } else { ", if any" }));
            step.actions.push(Action::CheckGpuCode { wheels: self.home.wheels(), arch: target.arch.clone(), required });
        }
        if target.gpu != Gpu::None && (gpu_code == GpuCode::Required || self.component.check.kernel.is_some()) {
            match self.kernel() {
                Ok(command) => trials.push(command),
                Err(why) => step
                    .actions
                    .push(Action::Note { message: format!("no kernel of {} was run: {why}", self.component.name) }),
            }
        }
        if !trials.is_empty() {
            self.try_installed(&mut step, trials);
        }
        self.follow(&mut step, "the wheel", Phase::Repack);
        self.follow_needs(&mut step);
        (!step.actions.is_empty()).then_some(step)
    }

    fn import(&self) -> Option<Command> {
        let modules: Vec<Arg> = match &self.component.check.imports {
            Imports::Named(names) => names.iter().map(Arg::from).collect(),
            Imports::FromWheel => vec![Arg::WheelsIn(self.home.wheels())],
        };
        (!modules.is_empty())
            .then(|| self.trial("does not import").args([self.home.check().join("imports.py")]).args(modules))
    }

    fn kernel(&self) -> Result<Command, &'static str> {
        let code = self.component.check.kernel.as_ref().ok_or("the profile has no `check.kernel`")?;
        let has_gpu = self.context.gpus.iter().any(|gpu| self.context.target.arch.iter().any(|arch| arch.serves(gpu)));
        has_gpu
            .then(|| self.trial("failed to run a kernel").args(["-c", code]))
            .ok_or("this machine has no GPU of its targets")
    }

    /// Python in the check's own environment, with no arguments yet.
    fn trial(&self, failure: &str) -> Command {
        let python = Command::new([self.home.check().join("venv/bin/python").as_str(), "-I"], self.home.check());
        python.env(&self.trial_environment()).help(self.help_after(failure))
    }

    fn trial_environment(&self) -> Environment {
        let mut env = environment::for_check(self.context, self.component, &self.home);
        env.set("TMPDIR", self.home.check(), Origin::Wheelkiln);
        env.prepend("PATH", self.home.check().join("venv/bin"));
        env
    }

    fn help_after(&self, failure: &str) -> String {
        let (folder, wheels) = (self.home.check(), self.home.wheels());
        format!("the wheel {failure}, so it was not published; it is in {wheels}, and installed in {folder}/venv")
    }

    /// Runs `trials` beside the wheel in a new environment, which is removed once they have passed.
    fn try_installed(&self, step: &mut Step, trials: Vec<Command>) {
        let folder = self.home.check();
        let installer = self.installer(folder.join("venv"));
        let constraints = installer::constraints(&self.component.requires);
        // A relative path, since uv splits this option's value at spaces.
        let mut packages = vec!["-c".into(), "check/constraints.txt".into()];
        packages.extend(self.wheels_of(self.component));
        packages.extend(self.needed_wheels());
        packages.extend(installer::arguments(installer::index_options(&self.component.requires), "source"));
        let help = format!(
            "the wheel, or what it requires, cannot be installed, so it was not published; it is in {}",
            self.home.wheels()
        );

        self.depend_on_python(step);
        step.inputs.insert("the checks".into(), trials.iter().map(Command::to_string).collect::<Vec<_>>().join("\n"));
        step.inputs.insert("the constraints".into(), constraints.clone());
        step.actions.extend(installer.create());
        step.actions.extend([
            Action::Write { path: folder.join("constraints.txt"), text: constraints, executable: false },
            installer.install(packages, &help),
            Action::Write { path: folder.join("imports.py"), text: IMPORTS_SCRIPT.to_owned(), executable: false },
        ]);
        step.actions.extend(trials.into_iter().map(Action::Run));
        step.actions.push(Action::Empty { path: folder });
    }
}
