//! The commands of each way to build.

use camino::{Utf8Path, Utf8PathBuf};

use super::installer::Installer;
use super::unit::Unit;
use crate::model::arch::{Arch, Gpu, Target};
use crate::model::budget::Budget;
use crate::model::env::{Environment, Origin};
use crate::model::source::Builder;
use crate::model::step::{Action, Arg, Command};
use crate::python::{HOOKS_SCRIPT, PACK_SCRIPT, PARALLEL_VARIABLE, SETUPTOOLS_PLUGINS};

/// Back ends that build in a temporary folder unless `build-dir` names one. A rerun can resume in a kept folder.
const TAKE_BUILD_DIR: &[&str] = &["mesonpy", "scikit_build_core.build"];

#[derive(Clone, Copy)]
pub struct Builders<'a> {
    pub unit: &'a Unit<'a>,
    pub installer: &'a Installer<'a>,
    pub env: &'a Environment,
    pub target: &'a Target,
    pub budget: Budget,
}

impl Builders<'_> {
    /// The folder in which the build runs.
    pub fn project(&self) -> Utf8PathBuf {
        self.unit.component.project_in(self.unit.in_place.unwrap_or(&self.unit.dir.tree()))
    }

    /// Where the paths in the component's `wheel` table start.
    fn results(&self) -> Utf8PathBuf {
        if self.unit.builder() == Some(Builder::Cmake) { self.unit.dir.build() } else { self.project() }
    }

    pub fn wheel_folder(&self) -> Utf8PathBuf {
        self.unit
            .component
            .wheel
            .folder
            .as_ref()
            .map_or_else(|| self.project().join("dist"), |folder| self.results().join(folder))
    }

    /// Makes a wheel of the loose files that the profile names.
    pub fn pack(&self) -> Vec<Action> {
        let Some(pack) = &self.unit.component.wheel.pack else { return Vec::new() };
        let script = self.unit.dir.helpers().join("pack.py");
        let command = Command::new([self.installer.python(), script.clone(), self.wheel_folder()], self.results())
            .args([pack.name.as_str(), &pack.version, pack.into.as_deref().map_or("", Utf8Path::as_str)])
            .args(&pack.files)
            .env(self.env);
        vec![Action::write(script, PACK_SCRIPT), Action::Run(command)]
    }

    pub fn actions(&self, builder: Builder) -> Vec<Action> {
        if builder.is_python() {
            self.with_plugin(|builders| builders.commands(builder))
        } else {
            self.commands(builder)
        }
    }

    /// Calls the back end's hook of PEP 660, which leaves an editable wheel in `wheels`.
    pub fn editable(&self, wheels: &Utf8Path) -> Vec<Action> {
        self.with_plugin(|builders| vec![builders.hook("editable", wheels, &self.project())])
    }

    fn with_plugin(&self, commands: impl FnOnce(&Builders) -> Vec<Action>) -> Vec<Action> {
        // How many files the plugin compiles at once changes no result, so that variable is no input.
        let (folder, mut env) = (self.unit.dir.helpers().join("python"), self.env.clone());
        env.prepend("PYTHONPATH", &folder);
        // setuptools gets fewer jobs than ninja, since it finishes all that it has started before it reports a failure.
        let budget = self.budget;
        let at_once = budget.jobs.saturating_mul(4).saturating_add(budget.remote_jobs).min(budget.lookahead);
        env.set(PARALLEL_VARIABLE, at_once.to_string(), Origin::Budget);
        let plugin = SETUPTOOLS_PLUGINS.map(|(name, text)| Action::write(folder.join(name), text));
        plugin.into_iter().chain(commands(&Builders { env: &env, ..*self })).collect()
    }

    fn commands(&self, builder: Builder) -> Vec<Action> {
        match builder {
            Builder::SetupPy => vec![Action::Run(
                self.command([self.installer.python().as_str(), "setup.py", "bdist_wheel"])
                    .args(&self.unit.component.args),
            )],
            Builder::Pep517 => self.pep517(),
            Builder::Cmake => self.cmake(),
            Builder::Nothing => Vec::new(),
            Builder::Script => {
                let script = self.unit.component.script.as_deref().unwrap_or_default();
                vec![Action::Run(
                    bash(script, &self.project())
                        .args([&self.unit.component.name])
                        .args(&self.unit.component.args)
                        .env(self.env),
                )]
            }
        }
    }

    fn command<'w>(&self, argv: impl IntoIterator<Item = &'w str>) -> Command {
        Command::new(argv, self.project()).env(self.env)
    }

    fn pep517(&self) -> Vec<Action> {
        let tree = self.project();
        let mut actions = self.install_asked("requires", &tree);
        actions.push(self.hook("wheel", &self.wheel_folder(), &tree));
        actions
    }

    /// Installs what a hook of `hooks.py` asks for.
    pub fn install_asked(&self, hook: &str, tree: &Utf8Path) -> Vec<Action> {
        let (mut actions, asked) = self.ask(hook, tree);
        actions.push(
            self.installer.install(asked, "the build back end asked for these packages: check the package index"),
        );
        actions
    }

    /// The actions that ask the back end for its requirements, and the arguments that hand them to an installer.
    pub fn ask(&self, hook: &str, tree: &Utf8Path) -> (Vec<Action>, Vec<Arg>) {
        let asked = self.unit.dir.helpers().join("requires.txt");
        let script = Action::write(self.hooks_script(), HOOKS_SCRIPT);
        (vec![script, self.hook(hook, &asked, tree)], vec!["-r".into(), asked.into()])
    }

    fn hook(&self, name: &str, result: &Utf8Path, tree: &Utf8Path) -> Action {
        let project = self.unit.project;
        let backend = project.map_or("", |project| &project.backend);
        let backend_path = project.map(|project| project.backend_path.join(":")).unwrap_or_default();
        let names_folder = self.unit.component.args.iter().any(|setting| setting.starts_with("build-dir="));
        let build_dir = (TAKE_BUILD_DIR.contains(&backend) && !names_folder)
            .then(|| format!("build-dir={}", self.unit.dir.build()));
        let command = Command::new([self.installer.python(), self.hooks_script()], tree).args([
            name,
            result.as_str(),
            backend,
            &backend_path,
        ]);
        Action::Run(command.args(build_dir).args(&self.unit.component.args).env(self.env))
    }

    fn hooks_script(&self) -> Utf8PathBuf {
        self.unit.dir.helpers().join("hooks.py")
    }

    fn cmake(&self) -> Vec<Action> {
        let (tree, build) = (self.project(), self.unit.dir.build());
        let mut options = vec![
            "-DCMAKE_BUILD_TYPE=Release".to_owned(),
            format!("-DCMAKE_INSTALL_PREFIX={}", self.unit.dir.prefix()),
            "-DCMAKE_INSTALL_LIBDIR=lib".to_owned(),
        ];
        // CMake reads CUDA's targets from the environment, but not ROCm's.
        if self.target.gpu == Gpu::Rocm {
            let targets = self.target.join(Arch::for_cmake, ";");
            options.extend(
                ["AMDGPU_TARGETS", "GPU_TARGETS", "CMAKE_HIP_ARCHITECTURES"].map(|name| format!("-D{name}={targets}")),
            );
        }
        if !self.unit.component.args.iter().any(|arg| arg.starts_with("-G")) {
            options.push("-GNinja".into());
        }
        let configure = self.command(["cmake", "-S", tree.as_str(), "-B", build.as_str()]);
        let commands = [
            Command { configures: true, ..configure.args(options).args(&self.unit.component.args) },
            self.command(["cmake", "--build", build.as_str()]),
        ];
        let install = self.unit.installs().then(|| self.cmake_install());
        commands.into_iter().map(Action::Run).chain(install.into_iter().flatten()).collect()
    }

    /// Some projects install to full paths of their own. `DESTDIR` catches those, while a link lets the prefix's files through.
    fn cmake_install(&self) -> [Action; 3] {
        let (outside, prefix, mut env) = (self.unit.dir.outside(), self.unit.dir.prefix(), self.env.clone());
        env.set("DESTDIR", outside.as_str(), Origin::Wheelkiln);
        [
            Action::Empty { path: outside.clone() },
            Action::Link { path: format!("{outside}{prefix}").into(), target: prefix },
            Action::Run(self.command(["cmake", "--install", self.unit.dir.build().as_str()]).env(&env)),
        ]
    }
}

/// Runs a profile's shell code, which stops at its first failing command.
pub fn bash(code: &str, cwd: &Utf8Path) -> Command {
    Command::new(["bash", "-e", "-o", "pipefail", "-c", code], cwd)
}
