//! The problems and warnings that the doctor collects, so that a user learns of all of them at once.

use crate::error::{Error, Lack, Result};
use crate::model::providers::PROVIDERS;
use crate::model::system;
use crate::resolve::Resolved;

#[derive(Default)]
pub struct Findings {
    /// Each of these would stop the build.
    pub problems: Vec<Error>,
    /// What may go wrong, and what wheelkiln has worked around.
    pub warnings: Vec<String>,
    /// Whether `--provision` was given already.
    provisions: bool,
    keeps_toolkit: bool,
}

impl Findings {
    /// Starts with what was found while the build was resolved.
    pub fn of(build: &Resolved) -> Self {
        let mut findings =
            Self { provisions: build.switches.provision, keeps_toolkit: build.keeps_toolkit, ..Self::default() };
        build.problems.iter().for_each(|problem| findings.refuse(problem.clone()));
        build.warnings.iter().for_each(|warning| findings.warn(warning.clone()));
        findings
    }

    /// Components that share a toolchain share its problems, which are reported once.
    pub fn refuse(&mut self, problem: Error) {
        if self.problems.iter().all(|other| other.message != problem.message) {
            let package = problem.lack.as_ref().and_then(system::providing);
            self.problems.push(package.into_iter().fold(problem, Error::note));
        }
    }

    pub fn warn(&mut self, warning: String) {
        if !self.warnings.contains(&warning) {
            self.warnings.push(warning);
        }
    }

    /// Whether `--provision` would download something that is lacking.
    pub fn offers_provision(&self) -> bool {
        !self.provisions && self.problems.iter().any(|problem| can_be_provided(problem, self.keeps_toolkit))
    }

    /// Drops the problems that a download will mend.
    pub(super) fn await_download(&mut self) {
        self.problems.retain(|problem| !can_be_provided(problem, self.keeps_toolkit));
    }

    /// Fails if there is a problem, with all of them.
    pub fn to_result(&self) -> Result<()> {
        let count = match self.problems.len() {
            0 => return Ok(()),
            1 => "1 problem".to_owned(),
            count => format!("{count} problems"),
        };
        let mut error = Error::host(format!("this host is not ready: {count}"));
        for problem in &self.problems {
            let help = problem.help.iter().map(|help| format!("fix: {help}"));
            error = problem
                .notes
                .iter()
                .cloned()
                .chain(help)
                .fold(error.note(format!("- {problem}")), |error, line| error.note(format!("    {line}")));
        }
        if self.offers_provision() {
            error = error.lacks(Lack::Toolchain);
        }
        Err(error.help("fix these and run the same command again; `build --force` goes ahead regardless"))
    }
}

fn can_be_provided(problem: &Error, keeps_toolkit: bool) -> bool {
    let Some(lack) = &problem.lack else { return false };
    let is_of_toolkit = match lack {
        Lack::Library(name) => PROVIDERS.cuda.libraries.contains(name),
        lack => matches!(lack, Lack::Cuda | Lack::Rocm),
    };
    system::can_be_downloaded(lack) && !(keeps_toolkit && is_of_toolkit)
}
