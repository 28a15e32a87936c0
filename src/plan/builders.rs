//! The commands of each way to build.

use camino::{Utf8Path, Utf8PathBuf};

use super::Context;
use super::installer::Installer;
use super::layout::Home;
use crate::model::arch::{Arch, Gpu};
use crate::model::env::{Environment, Origin};
use crate::model::source::Builder;
use crate::model::step::{Action, Command};
use crate::profile::Component;
use crate::python::{HOOKS_SCRIPT, PARALLEL_PLUGIN, PARALLEL_VARIABLE};

/// Back ends that build in a temporary folder unless `build-dir` names one. A kept one lets a rerun go on.
const TAKE_BUILD_DIR: &[&str] = &["mesonpy", "scikit_build_core.build"];

/// The profile's choice, else the source's. `None` while the source is unknown, and for a ready wheel.
pub fn of(context: &Context, component: &Component) -> Option<Builder> {
    let from_source = match &context.facts(component).project {
        Some(project) => project.builder,
        // A script cannot look first, and PEP 517 builds every Python project.
        None => context.is_script().then_some(Builder::Pep517),
    };
    component.builder.or(from_source).filter(|_| !component.source.is_wheel())
}

/// Whether later components must be shown this one's prefix.
pub fn installs(context: &Context, component: &Component) -> bool {
    of(context, component).is_some_and(Builder::installs)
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
    /// They leave any wheels in the tree's `dist`.
    pub fn actions(&self, builder: Builder) -> Vec<Action> {
        if self.context.is_script() || builder.installs() {
            return self.commands(builder);
        }
        // It changes no result, so its variables are added here, past the step's inputs.
        let (folder, mut env) = (self.home.helpers().join("python"), self.env.clone());
        env.prepend("PYTHONPATH", &folder);
        // Fewer than ninja gets, since setuptools finishes all that it has started before it tells of a failure.
        let budget = self.context.budget;
        env.set(PARALLEL_VARIABLE, budget.jobs.saturating_mul(4).min(budget.lookahead).to_string(), Origin::Budget);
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
            Builder::Script => {
                let script = self.component.script.as_deref().unwrap_or_default();
                vec![Action::Run(
                    bash(script, &self.home.tree())
                        .args([&self.component.name])
                        .args(&self.component.args)
                        .env(self.env),
                )]
            }
        }
    }

    fn command<'w>(&self, argv: impl IntoIterator<Item = &'w str>) -> Command {
        Command::new(argv, self.home.tree()).env(self.env)
    }

    /// Installs what the source's pyproject.toml requires, for a plan that was made without seeing it.
    pub fn install_declared(&self) -> Vec<Action> {
        self.install_asked("declared", &self.home.source())
    }

    fn pep517(&self) -> Vec<Action> {
        let tree = self.home.tree();
        let mut actions = self.install_asked("requires", &tree);
        actions.push(self.hook("wheel", &tree.join("dist"), &tree));
        actions
    }

    fn install_asked(&self, hook: &str, tree: &Utf8Path) -> Vec<Action> {
        let asked = self.home.helpers().join("requires.txt");
        vec![
            Action::Write { path: self.hooks_script(), text: HOOKS_SCRIPT.to_owned(), executable: false },
            self.hook(hook, &asked, tree),
            self.installer.install(
                vec!["-r".into(), asked.into()],
                "the build back end asked for these packages: check the package index",
            ),
        ]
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
        let (tree, build) = (self.home.tree(), self.home.build());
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
        [
            self.command(["cmake", "-S", tree.as_str(), "-B", build.as_str(), "-G", "Ninja"])
                .args(options)
                .args(&self.component.args),
            self.command(["cmake", "--build", build.as_str()]),
            self.command(["cmake", "--install", build.as_str()]),
        ]
        .map(Action::Run)
        .into()
    }
}

/// Runs a profile's shell code, which stops at its first failing command.
pub fn bash(code: &str, cwd: &Utf8Path) -> Command {
    Command::new(["bash", "-e", "-o", "pipefail", "-c", code], cwd)
}
