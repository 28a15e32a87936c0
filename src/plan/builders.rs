//! The commands of each way to build.

use camino::{Utf8Path, Utf8PathBuf};

use super::Context;
use super::installer::Installer;
use super::layout::Home;
use crate::model::arch::{Arch, Gpu};
use crate::model::component::Component;
use crate::model::env::{Environment, Origin};
use crate::model::source::{Builder, Source};
use crate::model::step::{Action, Arg, Command};
use crate::python::{HOOKS_SCRIPT, PACK_SCRIPT, PARALLEL_PLUGIN, PARALLEL_VARIABLE};

/// Back ends that build in a temporary folder unless `build-dir` names one. A kept one lets a rerun go on.
const TAKE_BUILD_DIR: &[&str] = &["mesonpy", "scikit_build_core.build"];

/// The profile's choice, else the source's. `None` while the source is unknown, and for a ready wheel.
pub fn of(context: &Context, component: &Component) -> Option<Builder> {
    let from_source = match &context.facts(component).project {
        Some(project) => project.builder,
        // A script cannot look first, and PEP 517 builds every Python project.
        None => context.is_script().then_some(Builder::Pep517),
    };
    component.builder.or(from_source).filter(|_| component.has_tree())
}

/// Whether later components must be shown this one's prefix.
pub fn installs(context: &Context, component: &Component) -> bool {
    of(context, component).is_some_and(Builder::installs) && !is_cmakes_wheel(context, component)
}

/// Whether it makes or is a wheel. A script may also make none.
pub fn has_wheels(context: &Context, component: &Component) -> bool {
    match of(context, component) {
        _ if matches!(component.source, Source::Published(_)) => false,
        Some(Builder::Nothing) => component.wheel.pack.is_some(),
        Some(Builder::Cmake) => component.wheel.pack.is_some() || component.wheel.folder.is_some(),
        _ => true,
    }
}

/// Such a project has the wheel in place of an installation.
fn is_cmakes_wheel(context: &Context, component: &Component) -> bool {
    of(context, component) == Some(Builder::Cmake) && component.wheel.folder.is_some()
}

#[derive(Clone)]
pub struct Build<'a> {
    pub context: &'a Context,
    pub component: &'a Component,
    pub home: &'a Home,
    pub env: &'a Environment,
    pub installer: Installer<'a>,
}

impl Build<'_> {
    /// The folder in which the build runs.
    pub fn project(&self) -> Utf8PathBuf {
        self.component.project_in(&self.home.tree())
    }

    /// Where the paths in the component's `wheel` table start.
    fn results(&self) -> Utf8PathBuf {
        if of(self.context, self.component) == Some(Builder::Cmake) { self.home.build() } else { self.project() }
    }

    pub fn wheel_folder(&self) -> Utf8PathBuf {
        self.component
            .wheel
            .folder
            .as_ref()
            .map_or_else(|| self.project().join("dist"), |folder| self.results().join(folder))
    }

    /// Makes a wheel of the loose files that the profile names.
    pub fn pack(&self) -> Vec<Action> {
        let Some(pack) = &self.component.wheel.pack else { return Vec::new() };
        let script = self.home.helpers().join("pack.py");
        let command = Command::new([self.installer.python(), script.clone(), self.wheel_folder()], self.results())
            .args([pack.name.as_str(), &pack.version, pack.into.as_deref().map_or("", Utf8Path::as_str)])
            .args(&pack.files)
            .env(self.env);
        vec![Action::Write { path: script, text: PACK_SCRIPT.into(), executable: false }, Action::Run(command)]
    }

    pub fn actions(&self, builder: Builder) -> Vec<Action> {
        if self.context.is_script() || !builder.is_python() {
            return self.commands(builder);
        }
        // It changes no result, so its variables are added here, past the step's inputs.
        let (folder, mut env) = (self.home.helpers().join("python"), self.env.clone());
        env.prepend("PYTHONPATH", &folder);
        // Fewer than ninja gets, since setuptools finishes all that it has started before it tells of a failure.
        let budget = self.context.budget;
        let at_once = budget.jobs.saturating_mul(4).saturating_add(budget.remote_jobs).min(budget.lookahead);
        env.set(PARALLEL_VARIABLE, at_once.to_string(), Origin::Budget);
        let plugin = PARALLEL_PLUGIN.map(|(name, text)| Action::Write {
            path: folder.join(name),
            text: text.into(),
            executable: false,
        });
        plugin.into_iter().chain(Build { env: &env, ..self.clone() }.commands(builder)).collect()
    }

    fn commands(&self, builder: Builder) -> Vec<Action> {
        match builder {
            Builder::SetupPy => vec![Action::Run(
                self.command([self.installer.python().as_str(), "setup.py", "bdist_wheel"]).args(&self.component.args),
            )],
            Builder::Pep517 => self.pep517(),
            Builder::Cmake => self.cmake(),
            Builder::Nothing => Vec::new(),
            Builder::Script => {
                let script = self.component.script.as_deref().unwrap_or_default();
                vec![Action::Run(
                    bash(script, &self.project()).args([&self.component.name]).args(&self.component.args).env(self.env),
                )]
            }
        }
    }

    fn command<'w>(&self, argv: impl IntoIterator<Item = &'w str>) -> Command {
        Command::new(argv, self.project()).env(self.env)
    }

    /// Installs what the source's pyproject.toml requires, for a plan that was made without seeing it.
    pub fn install_declared(&self) -> Vec<Action> {
        self.install_asked("declared", &self.component.project_in(&self.home.source()))
    }

    fn pep517(&self) -> Vec<Action> {
        let tree = self.project();
        let mut actions = self.install_asked("requires", &tree);
        actions.push(self.hook("wheel", &self.wheel_folder(), &tree));
        actions
    }

    fn install_asked(&self, hook: &str, tree: &Utf8Path) -> Vec<Action> {
        let (mut actions, asked) = self.ask(hook, tree);
        actions.push(
            self.installer.install(asked, "the build back end asked for these packages: check the package index"),
        );
        actions
    }

    /// What asks the back end for its requirements, and the arguments that hand them to an installer.
    pub fn ask(&self, hook: &str, tree: &Utf8Path) -> (Vec<Action>, Vec<Arg>) {
        let asked = self.home.helpers().join("requires.txt");
        let script = Action::Write { path: self.hooks_script(), text: HOOKS_SCRIPT.to_owned(), executable: false };
        (vec![script, self.hook(hook, &asked, tree)], vec!["-r".into(), asked.into()])
    }

    fn hook(&self, name: &str, result: &Utf8Path, tree: &Utf8Path) -> Action {
        let project = self.context.facts(self.component).project.as_ref();
        let backend = project.map_or("", |project| &project.backend);
        let backend_path = project.map(|project| project.backend_path.join(":")).unwrap_or_default();
        let names_folder = self.component.args.iter().any(|setting| setting.starts_with("build-dir="));
        let build_dir =
            (TAKE_BUILD_DIR.contains(&backend) && !names_folder).then(|| format!("build-dir={}", self.home.build()));
        let command = Command::new([self.installer.python(), self.hooks_script()], tree).args([
            name,
            result.as_str(),
            backend,
            &backend_path,
        ]);
        Action::Run(command.args(build_dir).args(&self.component.args).env(self.env))
    }

    fn hooks_script(&self) -> Utf8PathBuf {
        self.home.helpers().join("hooks.py")
    }

    fn cmake(&self) -> Vec<Action> {
        let (tree, build) = (self.project(), self.home.build());
        let mut options = vec![
            "-DCMAKE_BUILD_TYPE=Release".to_owned(),
            format!("-DCMAKE_INSTALL_PREFIX={}", self.home.prefix()),
            "-DCMAKE_INSTALL_LIBDIR=lib".to_owned(),
        ];
        // CMake reads CUDA's targets from the environment, but not ROCm's.
        if self.context.target.gpu == Gpu::Rocm {
            let targets = self.context.target.join(Arch::for_cmake, ";");
            options.extend(
                ["AMDGPU_TARGETS", "GPU_TARGETS", "CMAKE_HIP_ARCHITECTURES"].map(|name| format!("-D{name}={targets}")),
            );
        }
        if !self.component.args.iter().any(|arg| arg.starts_with("-G")) {
            options.push("-GNinja".into());
        }
        let configure = self.command(["cmake", "-S", tree.as_str(), "-B", build.as_str()]);
        let commands =
            [configure.args(options).args(&self.component.args), self.command(["cmake", "--build", build.as_str()])];
        let install = installs(self.context, self.component).then(|| self.cmake_install());
        commands.into_iter().map(Action::Run).chain(install.into_iter().flatten()).collect()
    }

    /// Some projects install to full paths of their own. `DESTDIR` catches those, while a link lets the prefix's files through.
    fn cmake_install(&self) -> [Action; 3] {
        let (outside, prefix, mut env) = (self.home.outside(), self.home.prefix(), self.env.clone());
        env.set("DESTDIR", outside.as_str(), Origin::Wheelkiln);
        [
            Action::Empty { path: outside.clone() },
            Action::Link { path: format!("{outside}{prefix}").into(), target: prefix },
            Action::Run(self.command(["cmake", "--install", self.home.build().as_str()]).env(&env)),
        ]
    }
}

/// Runs a profile's shell code, which stops at its first failing command.
pub fn bash(code: &str, cwd: &Utf8Path) -> Command {
    Command::new(["bash", "-e", "-o", "pipefail", "-c", code], cwd)
}
