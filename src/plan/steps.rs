//! The order of one component's steps, its build step, and what the steps have in common.

use camino::Utf8PathBuf;

use super::builders::{self, Build};
use super::installer::Installer;
use super::layout::Home;
use super::source::Stage;
use super::{Context, Facts, environment, stand_ins, toolkit};
use crate::error::{Error, Result};
use crate::model::arch::Gpu;
use crate::model::compiler::Flags;
use crate::model::component::Component;
use crate::model::digest::Digest;
use crate::model::env::Environment;
use crate::model::source::Builder;
use crate::model::step::{Action, Command, Output, Phase, SOURCE_INPUT, Step, StepId};

pub struct Planner<'a> {
    pub(super) context: &'a Context,
    pub(super) component: &'a Component,
    pub(super) facts: &'a Facts,
    pub(super) home: Home,
    pub(super) env: Environment,
}

impl<'a> Planner<'a> {
    pub fn new(context: &'a Context, component: &'a Component) -> Self {
        let home = context.folders.home(&component.name);
        let env = environment::for_build(context, component, &home);
        Self { context, component, facts: context.facts(component), home, env }
    }

    pub fn steps(&self) -> Result<Vec<Step>> {
        let mut steps = Vec::from_iter(self.fetch());
        if self.component.source.is_wheel() {
            steps.push(self.take_wheel());
        } else if self.component.has_tree() {
            steps.extend([self.source(), self.environment()]);
            let mut stage = (Phase::Source, self.home.source());
            if !self.component.prepare.is_empty() {
                steps.push(self.prepare(&stage));
                stage = (Phase::Prepare, self.home.prepared());
            }
            if self.component.hipify && self.context.target.gpu == Gpu::Rocm {
                steps.push(self.hipify(&stage));
                stage = (Phase::Hipify, self.home.hipified());
            }
            steps.push(self.build(&stage)?);
        }
        steps.push(self.repack());
        steps.extend(self.check().filter(|_| builders::has_wheels(self.context, self.component)));
        steps.push(self.publish());
        for action in steps.iter_mut().filter(|step| self.may_download(step)).flat_map(|step| &mut step.actions) {
            if let Action::Run(command) = action {
                command.proxies = true;
            }
        }
        Ok(steps)
    }

    fn may_download(&self, step: &Step) -> bool {
        self.component.network.is_some() && matches!(step.id.phase, Phase::Prepare | Phase::Build)
    }

    fn build(&self, (from_phase, from): &Stage) -> Result<Step> {
        let mut step = self.step(Phase::Build, self.products());
        let tree = self.home.tree();
        step.reuses = vec![tree.clone(), self.home.build(), self.home.headers()];
        if !self.component.precompile.is_empty() {
            let groups = self.component.precompile.iter().flat_map(|group| {
                let every_target = group.every_target.then(|| "every target".to_owned());
                [group.files.join("\n"), group.include.join("\n")].into_iter().chain(every_target)
            });
            step.inputs.insert("the precompiled headers".into(), Digest::of_parts(groups).to_string());
        }
        if !self.component.flags.is_empty() {
            let Flags { compile, link } = &self.component.flags;
            step.inputs.insert("the compiler's flags".into(), format!("{}; {}", compile.join(" "), link.join(" ")));
        }
        step.actions = vec![
            Action::Sync { from: from.clone(), to: tree.clone() },
            Action::ClearOutputs { source: self.component.project_in(from), tree: self.builder().project() },
            Action::Empty { path: self.home.prefix() },
        ];
        step.actions.extend(self.toolchain());

        let builder = builders::of(self.context, self.component);
        match (builder, &self.facts.project) {
            (None, Some(_)) => {
                return Err(Error::input(format!("there is nothing to build in {}", self.component.source))
                    .note("it has no pyproject.toml, setup.py or CMakeLists.txt at its top")
                    .help("name the project's own folder, or give the component a `script` in a profile"));
            }
            (None, None) => step.unknown = Some("how it is built".into()),
            (Some(Builder::Pep517), None) if !self.context.is_script() => {
                step.unknown = Some("its build back end".into());
            }
            (Some(builder), _) => step.actions.extend(self.builder().actions(builder)),
        }
        step.actions.extend(self.builder().pack());
        if builder == Some(Builder::Nothing) && self.component.wheel.pack.is_none() {
            step.actions.push(Action::Empty { path: self.home.built() });
            step.output = Output::Tree { path: tree };
        } else {
            let required = builders::has_wheels(self.context, self.component) && builder != Some(Builder::Script);
            step.actions.push(Action::Collect { from: self.builder().wheel_folder(), to: self.home.built(), required });
        }
        self.depend_on_settings(&mut step);
        self.follow(&mut step, SOURCE_INPUT, *from_phase);
        if !self.component.flags.is_empty() {
            self.offer_gcc(&mut step);
        }
        Ok(step)
    }

    /// For a build in which clang replaces gcc.
    fn offer_gcc(&self, step: &mut Step) {
        let shell = format!("`wheelkiln shell {}` opens the build's folder and environment", self.component.name);
        for action in &mut step.actions {
            if let Action::Run(command) = action {
                command
                    .help
                    .get_or_insert(format!("it was compiled with clang, and `--set compiler=gcc` tries gcc; {shell}"));
            }
        }
    }

    pub(super) fn toolchain(&self) -> Vec<Action> {
        let mut actions = vec![Action::Empty { path: self.home.temporary() }];
        actions.extend(stand_ins::actions(self.context, self.component, &self.home));
        actions.extend(toolkit::actions(self.context, self.component, &self.home));
        actions
    }

    pub(super) fn depend_on_settings(&self, step: &mut Step) {
        let commands: Vec<_> =
            step.commands().filter(|command| command.env.is_some()).map(Command::to_string).collect();
        step.inputs.extend(environment::inputs(&self.env, self.context));
        step.inputs.insert("the commands".into(), commands.join("\n"));
        step.inputs.insert("the compiler".into(), self.facts.compilers.identity.clone());
        self.depend_on_python(step);
        self.follow(step, "the Python packages", Phase::Environment);
        self.follow_needs(step);
    }

    pub(super) fn depend_on_python(&self, step: &mut Step) {
        let python = &self.context.python;
        step.inputs.insert("Python".into(), format!("{} at {}", python.version, python.executable));
    }

    fn publish(&self) -> Step {
        let (wheels, out) = (self.home.wheels(), self.context.folders.out.clone());
        let mut step = self.step(Phase::Publish, Output::Published { wheels: wheels.clone(), out: out.clone() });
        step.actions.push(Action::Publish { wheels, out });
        self.follow(&mut step, "the wheel", Phase::Repack);
        step
    }

    pub(super) fn step(&self, phase: Phase, output: Output) -> Step {
        Step::new(&self.component.name, phase, output)
    }

    pub(super) fn products(&self) -> Output {
        Output::Products { wheels: self.home.built(), prefix: self.home.prefix() }
    }

    pub(super) fn builder(&self) -> Build<'_> {
        Build {
            context: self.context,
            component: self.component,
            home: &self.home,
            env: &self.env,
            installer: self.installer(self.home.venv()),
        }
    }

    pub(super) fn installer(&self, venv: Utf8PathBuf) -> Installer<'_> {
        Installer { context: self.context, cwd: &self.home.0, venv }
    }

    pub(super) fn follow(&self, step: &mut Step, input: &str, phase: Phase) {
        step.after.insert(input.to_owned(), StepId { component: self.component.name.clone(), phase });
    }

    pub(super) fn follow_needs(&self, step: &mut Step) {
        for need in self.context.profile.all_needs(self.component) {
            step.after.insert(
                format!("the component {}", need.name),
                StepId { component: need.name.clone(), phase: Phase::Repack },
            );
        }
    }
}
