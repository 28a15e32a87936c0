//! The step that puts a profile's published wheels in a user's environment.

use std::collections::BTreeMap;

use camino::{Utf8Path, Utf8PathBuf};

use super::installer::{self, Installer};
use super::{builders, check, environment};
use crate::model::against::TORCH;
use crate::model::component::{Component, Imports};
use crate::model::feature::Feature;
use crate::model::step::{Action, Arg, Command, Output, Phase, Step};
use crate::python::interpreter::minor_version;
use crate::python::{FEATURES_SCRIPT, IMPORTS_SCRIPT, PACK_SCRIPT, PRELOAD_MODULE};
use crate::resolve::Resolved;
use crate::wheel;

/// Where an environment keeps the private prefixes.
pub const PREFIXES: &str = "wheelkiln";

/// What has been built of one component.
pub struct Part<'a> {
    pub component: &'a Component,
    /// Each wheel with its version.
    pub wheels: Vec<(Utf8PathBuf, String)>,
    pub has_prefix: bool,
    /// The features that were on when the wheel was checked.
    pub features: Vec<Feature>,
}

pub struct Installation<'a> {
    pub build: &'a Resolved,
    pub venv: &'a Utf8Path,
    pub is_new: bool,
    pub parts: Vec<Part<'a>>,
    pub preload: Preload,
}

/// The libraries that the wheels need and the loader would not find.
#[derive(Default)]
pub struct Preload {
    /// The wheels' top modules.
    pub modules: Vec<String>,
    /// In loading order. A prefix's libraries are named from the environment's top, and a toolkit's by their full paths.
    pub libraries: Vec<Utf8PathBuf>,
    /// What the environment gets of a downloaded toolchain, which may be removed: each file or folder with its place there.
    pub files: BTreeMap<Utf8PathBuf, Utf8PathBuf>,
    pub folders: BTreeMap<Utf8PathBuf, Utf8PathBuf>,
    /// Whether the wheels need a library of the GPU's driver that this host lacks.
    pub needs_stubs: bool,
}

impl Installation<'_> {
    pub fn step(&self) -> Step {
        let last = self.build.profile.components.last().expect("a profile has a component");
        let (dir, mut step) =
            (self.build.folders.component(&last.name), Step::new(&last.name, Phase::Install, Output::Elsewhere));
        let scratch = dir.scratch();
        let installer = Installer::new(self.build, &scratch, self.venv.to_owned());
        step.actions.push(Action::Empty { path: scratch.clone() });
        step.actions.extend(self.is_new.then(|| installer.create_in_place()));
        step.actions.extend(self.packages(&installer, &scratch));
        step.actions.extend(self.libraries(last));
        step.actions.push(Action::write(scratch.join("imports.py"), IMPORTS_SCRIPT));
        step.actions.extend(self.checks(last, &scratch));
        step
    }

    fn packages(&self, installer: &Installer, scratch: &Utf8Path) -> Vec<Action> {
        if self.build.against.is_some() {
            return self.additions(installer);
        }
        let mut actions = vec![Action::write(scratch.join("pack.py"), PACK_SCRIPT)];
        // An empty package under the replaced name removes the real one, and keeps installers from bringing it back.
        for Part { component, wheels, .. } in &self.parts {
            for (name, (_, version)) in component.wheel.replaces.iter().zip(wheels.iter().take(1).cycle()) {
                let pack =
                    Command::new([installer.python().as_str(), "pack.py", "markers", name, version, ""], scratch);
                actions.push(Action::Run(pack));
            }
        }
        let markers = Vec::from_iter((actions.len() > 1).then(|| Arg::WheelsIn(scratch.join("markers"))));
        let wheels: Vec<Arg> = self.parts.iter().flat_map(|part| &part.wheels).map(|(path, _)| path.into()).collect();
        for group in [&markers, &wheels].into_iter().filter(|group| !group.is_empty()) {
            let options = ["--no-deps", "--force-reinstall"].map(Arg::from);
            let help = "the wheels must be for this environment's Python: choose another folder with --into";
            actions.push(installer.install(options.into_iter().chain(group.clone()).collect(), help));
        }

        // With the wheels named, a package that wants another version of one is an error and no replacement.
        let published = self
            .parts
            .iter()
            .filter(|part| part.wheels.is_empty())
            .filter_map(|part| installer::published(part.component))
            .flatten();
        let others: Vec<_> = published.chain(self.build.profile.install.requires.clone()).collect();
        let all = [markers, wheels, installer::arguments(&others, ".")].concat();
        let help =
            "a package may want another version of a built one: give it a version that fits in `install.requires`";
        actions.extend((!all.is_empty()).then(|| installer.install(all, help)));
        actions
    }

    /// The check has resolved the dependencies against this environment, so nothing here can replace another package.
    fn additions(&self, installer: &Installer) -> Vec<Action> {
        let help = "check that the package index can be reached";
        let install = |part: &Part| {
            let missing = self.build.folders.component(&part.component.name).missing();
            let wheels = part.wheels.iter().map(|(path, _)| Arg::from(path));
            let options = ["--no-deps", "--force-reinstall", "-r", missing.as_str()].map(Arg::from);
            installer.install(options.into_iter().chain(wheels).collect(), help)
        };
        self.parts.iter().filter(|part| !part.wheels.is_empty()).map(install).collect()
    }

    fn libraries(&self, last: &Component) -> Vec<Action> {
        let with_prefix = self.parts.iter().filter(|part| part.has_prefix).map(|part| &part.component.name);
        let copy = |name: &String| Action::Copy {
            from: self.build.folders.component(name).prefix(),
            to: self.venv.join(PREFIXES).join(name),
        };
        let mut actions: Vec<_> = with_prefix.map(copy).collect();
        let Preload { files, folders, .. } = &self.preload;
        actions.extend(folders.iter().map(|(from, to)| Action::Copy { from: from.clone(), to: self.venv.join(to) }));
        let env = environment::for_use(self.build, last);
        let copy_file =
            |(from, to)| Command::new(["install", "-D"], self.venv).args([from, &self.venv.join(to)]).env(&env);
        actions.extend(files.iter().map(copy_file).map(Action::Run));
        if !actions.is_empty() || !self.preload.libraries.is_empty() {
            let minor = minor_version(&self.build.python.version);
            let site = self.venv.join(format!("lib/python{minor}/site-packages"));
            // A JSON list of strings is also a Python literal.
            let (modules, libraries) =
                (serde_json::json!(self.preload.modules), serde_json::json!(self.preload.libraries));
            let start = format!("import wheelkiln_preload; wheelkiln_preload.install({modules}, {libraries})\n");
            // Each profile and each added package has a file of its own. A package's component may be named after its folder.
            let wheel = self.parts.last().and_then(|part| part.wheels.first()).filter(|_| self.build.against.is_some());
            let name = wheel.map_or(last.name.as_str(), |(path, _)| wheel::name_and_version(path).0);
            let files = [
                ("wheelkiln_preload.py".to_owned(), PRELOAD_MODULE.to_owned()),
                (format!("wheelkiln_preload_{name}.pth"), start),
            ];
            actions.extend(files.map(|(name, text)| Action::write(site.join(name), text)));
        }
        actions
    }

    /// Imports all modules in one process, which shows that the wheels work together.
    fn checks(&self, last: &Component, scratch: &Utf8Path) -> Vec<Action> {
        let modules = |part: &Part| match &part.component.check.imports {
            Imports::Named(names) => names.clone(),
            Imports::FromWheel => part.wheels.iter().map(|(path, _)| path.to_string()).collect(),
        };
        let first = (self.build.against.is_some() && last.extends_torch()).then(|| TORCH.to_owned());
        let modules: Vec<_> = first.into_iter().chain(self.parts.iter().flat_map(modules)).collect();
        let imports =
            (!modules.is_empty()).then(|| Command::new(["python", "-I", "imports.py"], scratch).args(modules));
        let scripts = self.parts.iter().flat_map(|part| &part.component.check.commands);
        let scripts = scripts.chain(&self.build.profile.install.checks).map(|code| builders::bash(code, scratch));

        let features: Vec<_> = self.parts.iter().flat_map(|part| part.features.clone()).collect();
        let python = Command::new(["python", "-I"], scratch);
        // A wheel that is added has just had its features checked in this environment.
        let features = (!features.is_empty() && self.build.against.is_none())
            .then(|| check::try_features(python, &features, |_| true, &scratch.join("features.json")));

        let mut env = environment::for_use(self.build, last);
        env.prepend("PATH", self.venv.join("bin"));
        let help = format!("the packages are installed in {}, and failed this check", self.venv);
        let mut actions = vec![Action::write(scratch.join("features.py"), FEATURES_SCRIPT)];
        if self.preload.needs_stubs {
            actions.extend(environment::with_driver_stubs(self.build, &mut env, scratch));
            let message = "this machine has no GPU driver, so the checks use the toolkit's stub; the wheels import only where there is one";
            actions.push(Action::Note { message: message.into() });
        }
        let commands = imports.into_iter().chain(features).chain(scripts);
        actions.extend(commands.map(|command| Action::Run(command.env(&env).help(&help))));
        actions
    }
}
