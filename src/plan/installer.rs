//! The commands that make a Python environment and fill it: with uv, or else with venv and pip.

use camino::{Utf8Path, Utf8PathBuf};

use crate::model::component::Component;
use crate::model::requirement::{Line, Requirement, Supplier};
use crate::model::source::Source;
use crate::model::step::{Action, Arg, Command};
use crate::resolve::{Python, Resolved};
use crate::workspace::layout::PACKAGES;

#[derive(Clone)]
pub struct Installer<'a> {
    pub base: &'a Python,
    pub uv: Option<&'a Utf8Path>,
    /// Where `fetch` gathers wheels.
    pub fetched: Utf8PathBuf,
    offline: bool,
    /// Whether the site's pip is set to use its folders of wheels alone.
    no_index: bool,
    /// This is never the source's folder, where uv would find the project's own settings.
    cwd: &'a Utf8Path,
    pub venv: Utf8PathBuf,
}

impl<'a> Installer<'a> {
    pub fn new(build: &'a Resolved, cwd: &'a Utf8Path, venv: Utf8PathBuf) -> Self {
        let (uv, fetched) = (build.programs.uv.as_deref(), build.folders.cache.join(PACKAGES));
        Self {
            base: &build.python,
            uv,
            fetched,
            offline: build.switches.offline,
            no_index: build.pip.no_index(),
            cwd,
            venv,
        }
    }

    /// The same installer for another environment.
    pub fn with_venv(&self, venv: Utf8PathBuf) -> Self {
        Self { venv, ..self.clone() }
    }

    pub fn python(&self) -> Utf8PathBuf {
        self.venv.join("bin/python")
    }

    pub fn site(&self) -> Utf8PathBuf {
        self.venv.join(format!("lib/python{}/site-packages", self.base.minor_version()))
    }

    pub fn create(&self) -> [Action; 2] {
        [Action::Empty { path: self.venv.clone() }, self.create_in_place()]
    }

    pub fn create_in_place(&self) -> Action {
        let base = self.base.executable.as_str();
        let command = match self.uv {
            Some(uv) => Command::new([uv.as_str(), "venv", "--no-project", "--python", base], self.cwd),
            None => Command::new([base, "-m", "venv"], self.cwd)
                .help("install uv, or this Python's venv module (on Debian and Ubuntu: python3-venv)"),
        };
        Action::Run(command.args([&self.venv]))
    }

    pub fn install(&self, packages: Vec<Arg>, help: &str) -> Action {
        self.run(&[], &["install", "--no-user", "--no-compile"], packages, help)
    }

    /// Fails unless the packages themselves can be had, and installs nothing.
    pub fn look_up(&self, packages: Vec<Arg>, help: &str) -> Action {
        self.run(&["--dry-run", "--no-deps"], &["download", "--no-deps", "--dest", self.venv.as_str()], packages, help)
    }

    fn run(&self, for_uv: &[&str], for_pip: &[&str], packages: Vec<Arg>, help: &str) -> Action {
        let python = self.python();
        let command = match self.uv {
            Some(uv) => Command::new([uv.as_str(), "pip", "install", "--python", python.as_str()], self.cwd)
                .args(for_uv)
                .args(self.offline.then_some("--offline"))
                .args((self.no_index && !self.offline).then_some("--no-index")),
            None => Command::new([python.as_str(), "-m", "pip"], self.cwd).args(for_pip),
        };
        if !self.offline {
            return Action::Run(command.args(packages).help(help));
        }
        let help = "run `wheelkiln fetch` with the same arguments where there is a network; \
                    if a package is still missing, add it to the component's `requires`";
        Action::Run(command.args(self.only_fetched()).args(packages).help(help))
    }

    /// The options for taking packages from what `fetch` has gathered.
    pub fn only_fetched(&self) -> [String; 3] {
        // A URL, since installers split a path at spaces.
        let url = url::Url::from_directory_path(&self.fetched).map_or_else(|()| self.fetched.to_string(), String::from);
        ["--no-index".into(), "--find-links".into(), url]
    }
}

/// Turns lines of `requires` into arguments. Their files are in `source`, a folder beside the environment.
pub fn arguments<'a>(requires: impl IntoIterator<Item = &'a String>, source: &str) -> Vec<Arg> {
    let in_source = |path: &str| Arg::from(Utf8Path::new(source).join(path));
    let words = |line: &String| match Line::parse(line) {
        Line::File { option, path } => vec![option.into(), in_source(path)],
        Line::FindLinks(url) if url.contains("://") => vec!["--find-links".into(), url.into()],
        Line::FindLinks(folder) => vec!["--find-links".into(), in_source(folder)],
        Line::Editable(place) => vec!["-e".into(), place.into()],
        Line::Option { option, value } => [option].into_iter().chain(value).map(Arg::from).collect(),
        Line::Package(_) if line.starts_with("./") => vec![format!("./{source}/{line}").into()],
        Line::Package(_) => vec![line.into()],
    };
    requires.into_iter().flat_map(words).collect()
}

/// For a component that is a published package: its requirement, and where that comes from.
pub fn published(component: &Component) -> Option<Vec<String>> {
    let Source::Published(requirement) = &component.source else { return None };
    Some(index_options(&component.requires).chain([requirement]).cloned().collect())
}

/// The lines of `requires` that say where packages come from.
pub fn index_options(requires: &[String]) -> impl Iterator<Item = &String> {
    requires.iter().filter(|line| match Line::parse(line) {
        Line::Option { option, .. } => !matches!(option, "-r" | "--requirement" | "-c" | "--constraint"),
        line => matches!(line, Line::FindLinks(_)),
    })
}

/// The lines of `requires` that a constraints file can hold.
pub fn constraints(requires: &[String]) -> String {
    let is_plain =
        |line: &&String| matches!(Requirement::parse(line), Requirement { extras: None, from: Supplier::Index(_), .. });
    requires.iter().filter(is_plain).flat_map(|line| [line, "\n"]).collect()
}
