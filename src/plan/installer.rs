//! The commands that make a Python environment and fill it: uv's, else those of venv and pip.

use camino::{Utf8Path, Utf8PathBuf};

use super::Context;
use crate::model::step::{Action, Arg, Command};
use crate::python::project::{names_file, option_of};

#[derive(Clone)]
pub struct Installer<'a> {
    pub context: &'a Context,
    /// Never the source: uv would take the project's own settings from there.
    pub cwd: &'a Utf8Path,
    pub venv: Utf8PathBuf,
}

impl Installer<'_> {
    pub fn name(&self) -> &'static str {
        if self.context.programs.uv.is_some() { "uv" } else { "pip" }
    }

    pub fn python(&self) -> Utf8PathBuf {
        self.venv.join("bin/python")
    }

    pub fn create(&self) -> [Action; 2] {
        let base = self.context.python.executable.as_str();
        let command = match &self.context.programs.uv {
            Some(uv) => Command::new([uv.as_str(), "venv", "--no-project", "--python", base], self.cwd),
            None => Command::new([base, "-m", "venv"], self.cwd)
                .help("install uv, or this Python's venv module (on Debian and Ubuntu: python3-venv)"),
        };
        [Action::Empty { path: self.venv.clone() }, Action::Run(command.args([&self.venv]))]
    }

    pub fn install(&self, packages: Vec<Arg>, help: &str) -> Action {
        let (python, index) = (self.python(), self.context.index);
        let command = match &self.context.programs.uv {
            Some(uv) => Command::new([uv.as_str(), "pip", "install", "--python", python.as_str()], self.cwd)
                .args(index.offline.then_some("--offline"))
                .args(index.disabled.then_some("--no-index")),
            None => Command::new([python.as_str(), "-m", "pip", "install", "--no-user", "--no-compile"], self.cwd)
                .args(index.offline.then_some("--no-index")),
        };
        Action::Run(command.args(packages).help(help))
    }
}

/// Turns lines of `requires` into arguments. Their files are in `source`, a folder beside the environment.
pub fn arguments<'a>(requires: impl IntoIterator<Item = &'a String>, source: &str) -> Vec<Arg> {
    let words = |line: &String| match option_of(line) {
        Some((option, file))
            if !file.contains("://") && (names_file(option) || matches!(option, "-f" | "--find-links")) =>
        {
            vec![option.into(), Utf8Path::new(source).join(file).into()]
        }
        Some((option, value)) => vec![option.into(), value.into()],
        None if line.starts_with("./") => vec![format!("./{source}/{line}").into()],
        None => vec![line.into()],
    };
    requires.into_iter().flat_map(words).collect()
}

/// The lines of `requires` that say where packages come from.
pub fn index_options(requires: &[String]) -> impl Iterator<Item = &String> {
    requires
        .iter()
        .filter(|line| line.starts_with('-') && !option_of(line).is_some_and(|(option, _)| names_file(option)))
}

/// The lines of `requires` that a constraints file can hold.
pub fn constraints(requires: &[String]) -> String {
    let plain = requires.iter().filter(|line| !line.starts_with('-') && !line.contains(['[', '/']));
    plain.flat_map(|line| [line, "\n"]).collect()
}
