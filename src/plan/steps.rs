//! The steps of one component.

use camino::{Utf8Path, Utf8PathBuf};

use super::builders::{self, Build};
use super::installer::{self, Installer};
use super::layout::Home;
use super::{Context, Facts, environment, stand_ins, toolkit};
use crate::error::{Error, Result};
use crate::model::arch::Gpu;
use crate::model::component::Component;
use crate::model::digest::Digest;
use crate::model::env::Environment;
use crate::model::record;
use crate::model::source::{Builder, Remote, Source};
use crate::model::step::{Action, Arg, Command, Output, Phase, SOURCE_INPUT, Step, StepId};

const HIPIFY_SCRIPT: &str = "tools/amd_build/build_amd.py";

pub struct Planner<'a> {
    pub(super) context: &'a Context,
    pub(super) component: &'a Component,
    pub(super) facts: &'a Facts,
    pub(super) home: Home,
    env: Environment,
}

/// A state of the source, and the step that leaves it.
type Stage = (Phase, Utf8PathBuf);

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

    fn fetch(&self) -> Option<Step> {
        let Source::Remote(remote) = &self.component.source else {
            return None;
        };
        let mut step = self.step(Phase::Fetch, Output::Cached { source: remote.clone() });
        step.inputs.insert("the address".into(), remote.key());
        let pin = self
            .context
            .pinned
            .get(&self.component.name)
            .map(|built| built.source.clone())
            .filter(|pin| !pin.state.is_empty());
        step.inputs.extend(pin.iter().map(|pin| ("the pinned state".into(), pin.state.clone())));
        step.actions.push(Action::Fetch { source: remote.clone(), pin });
        Some(step)
    }

    fn take_wheel(&self) -> Step {
        let mut step = self.step(Phase::Build, self.products());
        let unpacked = self.home.source();
        self.unpack(&mut step, &unpacked);
        step.actions.push(Action::Empty { path: self.home.prefix() });
        step.actions.push(Action::Collect { from: unpacked, to: self.home.built(), required: true });
        step
    }

    fn source(&self) -> Step {
        let tree = self.home.source();
        let mut step = self.step(Phase::Source, Output::Tree { path: tree.clone() });
        self.unpack(&mut step, &tree);
        for download in &self.component.downloads {
            step.inputs.insert(format!("the download {}", download.to), download.sha256.to_string());
            step.actions.push(Action::Download { tree: tree.clone(), download: download.clone() });
        }
        for (index, patch) in self.component.patches.iter().enumerate() {
            let path = self.home.helpers().join(format!(
                "{}-{}",
                index + 1,
                Utf8Path::new(&patch.name).file_name().unwrap_or_default()
            ));
            let apply = Command::new(["git", "apply", "--verbose", path.as_str()], &tree)
                .env(&environment::for_source(self.context, &self.home))
                .help(format!(
                    "the source is not the one that {} was written for: correct the patch or remove it",
                    patch.name
                ));
            step.actions
                .extend([Action::Write { path, text: patch.text.clone(), executable: false }, Action::Run(apply)]);
        }
        step.actions
            .extend(self.component.edits.iter().map(|edit| Action::Edit { tree: tree.clone(), edit: edit.clone() }));

        let patches = self.component.patches.iter().map(|patch| &patch.text);
        let edits = self.component.edits.iter().flat_map(|edit| {
            [edit.file.as_str(), if edit.is_pattern { "pattern" } else { "text" }, &edit.find, &edit.replace]
        });
        step.inputs.insert("the patches".into(), Digest::of_parts(patches).to_string());
        step.inputs.insert("the edits".into(), Digest::of_parts(edits).to_string());
        step
    }

    fn unpack(&self, step: &mut Step, into: &Utf8Path) {
        let source = &self.component.source;
        step.actions.push(Action::Unpack { source: source.clone(), into: into.to_owned() });
        let contents = match source {
            Source::Remote(remote) => {
                step.inputs.insert("the address".into(), remote.key());
                if matches!(remote, Remote::Git { .. }) {
                    // The checkout reads its objects from there.
                    step.inputs.insert("the cache folder".into(), self.context.folders.cache.to_string());
                }
                return self.follow(step, SOURCE_INPUT, Phase::Fetch);
            }
            _ => self.facts.contents.clone(),
        };
        step.inputs.extend(contents.map(|digest| (SOURCE_INPUT.to_owned(), digest.to_string())));
    }

    fn environment(&self) -> Step {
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

    fn prepare(&self, from: &Stage) -> Step {
        let tree = self.home.prepared();
        let mut step = self.transform(Phase::Prepare, from, &tree);
        step.actions.extend(self.toolchain());
        step.actions
            .extend(self.component.prepare.iter().map(|code| Action::Run(builders::bash(code, &tree).env(&self.env))));
        self.depend_on_settings(&mut step);
        step
    }

    /// It depends on the source alone, and always starts from a fresh copy: a second run would change the result.
    fn hipify(&self, from: &Stage) -> Step {
        let tree = self.home.hipified();
        let mut step = self.transform(Phase::Hipify, from, &tree);
        let command = Command::new([self.home.venv().join("bin/python").as_str(), "-B", HIPIFY_SCRIPT], &tree)
            .env(&environment::for_source(self.context, &self.home))
            .help(format!(
                "`hipify = true` is for sources that have {HIPIFY_SCRIPT}; PyTorch's extensions hipify themselves"
            ));
        step.actions.push(Action::Run(command));
        step
    }

    fn transform(&self, phase: Phase, (from_phase, from): &Stage, to: &Utf8Path) -> Step {
        let mut step = self.step(phase, Output::Tree { path: to.to_owned() });
        step.actions.push(Action::Copy { from: from.clone(), to: to.to_owned() });
        self.follow(&mut step, SOURCE_INPUT, *from_phase);
        step
    }

    fn build(&self, (from_phase, from): &Stage) -> Result<Step> {
        let mut step = self.step(Phase::Build, self.products());
        let tree = self.home.tree();
        step.reuses = vec![tree.clone(), self.home.build(), self.home.headers()];
        if !self.component.precompile.is_empty() {
            let groups =
                self.component.precompile.iter().flat_map(|group| [group.files.join("\n"), group.include.join("\n")]);
            step.inputs.insert("the precompiled headers".into(), Digest::of_parts(groups).to_string());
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
        Ok(step)
    }

    fn toolchain(&self) -> Vec<Action> {
        let mut actions = vec![Action::Empty { path: self.home.temporary() }];
        actions.extend(stand_ins::actions(self.context, self.component, &self.home));
        actions.extend(toolkit::actions(self.context, self.component, &self.home));
        actions
    }

    fn depend_on_settings(&self, step: &mut Step) {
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

    fn products(&self) -> Output {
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
