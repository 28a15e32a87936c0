//! What the searches of the host share: the draft, the user's shell, and what they have to report.

use pep440_rs::VersionSpecifiers;

use super::draft::Draft;
use super::request::{Purpose, Request};
use super::resolved::Provisioned;
use crate::error::{Error, Kind, Result};
use crate::model::env::Variables;
use crate::sys::env;

pub struct Surveyor<'a> {
    pub draft: &'a Draft,
    pub request: &'a Request,
    pub purpose: Purpose,
    pub provisioned: &'a Provisioned,
    /// The shell's variables that nothing has used yet.
    pub exported: Variables,
    pub found: Observations,
}

/// A download may yet make up for any of this, so none of it is shown or acted on until the build is resolved.
#[derive(Default)]
pub struct Observations {
    pub notes: Vec<String>,
    /// Only the doctor reports these.
    pub warnings: Vec<String>,
    /// What the host lacks, each with the command besides `build` that cannot do without it.
    pub lacks: Vec<(Error, Purpose)>,
    /// Combinations that are known not to build.
    pub version_conflicts: Vec<Error>,
    /// The version of Python that was asked for, if the host has none of it.
    pub absent_python: Option<String>,
    pub needs_toolkit: bool,
    /// The versions of clang with which a component would build faster, if the host has none of them.
    pub wanted_clang: Option<VersionSpecifiers>,
}

impl<'a> Surveyor<'a> {
    pub fn new(draft: &'a Draft, purpose: Purpose, provisioned: &'a Provisioned) -> Self {
        let (exported, found) = (env::all(), Observations::default());
        Self { draft, request: &draft.request, purpose, provisioned, exported, found }
    }

    /// Goes on if the host lacks something that a build, and the command `other`, cannot do without.
    pub fn needed_by<T>(&mut self, other: Purpose, search: Result<T>) -> Result<Option<T>> {
        match search {
            Err(error) if error.kind == Kind::Host => self.found.lacks.push((error, other)),
            search => return search.map(Some),
        }
        Ok(None)
    }

    pub fn note(&mut self, note: impl Into<String>) {
        self.found.notes.push(note.into());
    }

    pub fn warn(&mut self, warning: String) {
        self.found.warn(self.purpose, warning);
    }

    /// Like [`Self::take_exported`], but a value that `--env` gives comes first.
    pub fn take_variable(&mut self, names: &[&str], option: &str) -> Option<String> {
        names.iter().find_map(|name| self.request.env.get(*name).cloned()).or_else(|| self.take_exported(names, option))
    }

    /// Takes a variable that users are used to exporting, such as `MAX_JOBS`, as the option that it stands for.
    pub fn take_exported(&mut self, names: &[&str], option: &str) -> Option<String> {
        let (name, value) = names
            .iter()
            .find_map(|name| Some((name, self.exported.remove(*name).filter(|value| !value.trim().is_empty())?)))?;
        self.note(format!("taking {name}={value} from the shell as {option}"));
        Some(value)
    }
}

impl Observations {
    /// The doctor reports a build's warnings. Other commands have no doctor, and give a note.
    pub fn warn(&mut self, purpose: Purpose, warning: String) {
        match purpose {
            Purpose::Build => self.warnings.push(warning),
            Purpose::Install => {}
            Purpose::Fetch | Purpose::Plan | Purpose::Script => self.notes.push(warning),
        }
    }

    /// A build collects all that the host lacks for the doctor. Another command fails at the first thing that it needs itself.
    pub fn take_problems(&mut self, purpose: Purpose) -> Result<Vec<Error>> {
        let mut problems = Vec::new();
        for (error, needed_by) in self.lacks.drain(..) {
            match purpose {
                Purpose::Build => problems.push(error),
                _ if purpose == needed_by => return Err(error),
                Purpose::Install | Purpose::Fetch => {}
                Purpose::Plan | Purpose::Script => self.notes.push(format!("{error}, so a build would stop here")),
            }
        }
        Ok(problems)
    }
}

#[cfg(test)]
mod tests {
    use super::Purpose::{Build, Fetch, Install, Plan, Script};
    use super::*;

    #[test]
    fn a_lack_stops_only_the_commands_that_need_it() {
        // The command, the one that needs the tool, and then the counts of problems and notes, or `None` for a failure.
        let cases = [
            (Build, Script, Some((1, 0))),
            (Script, Script, None),
            (Plan, Script, Some((0, 1))),
            (Fetch, Script, Some((0, 0))),
            (Fetch, Fetch, None),
            (Install, Fetch, Some((0, 0))),
        ];
        for (number, (purpose, needed_by, expected)) in cases.into_iter().enumerate() {
            let mut found = Observations { lacks: vec![(Error::host("no tool"), needed_by)], ..Default::default() };
            let problems = found.take_problems(purpose).ok();
            assert_eq!(problems.map(|problems| (problems.len(), found.notes.len())), expected, "case {number}");
        }
    }
}
