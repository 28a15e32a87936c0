//! Says in seconds whether this host can carry a plan out, and what to install or change if it cannot.

pub mod clang;
mod compiles;
mod packages;
mod probe;
mod resources;
mod versions;

pub use self::probe::Prober;
pub use self::versions::examine_environment;
use crate::error::{Error, Result};
use crate::model::source::{Remote, Source};
use crate::plan::Context;
use crate::sys::env;

#[derive(Default)]
pub struct Findings {
    /// Each of these would stop the build.
    pub problems: Vec<Error>,
    /// Guesses, and what has been mended.
    pub warnings: Vec<String>,
}

impl Findings {
    /// Components that share a toolchain share its problems, which are told once.
    pub fn refuse(&mut self, problem: Error) {
        if self.problems.iter().all(|other| other.message != problem.message) {
            let lacking = problem.lacking.clone().unwrap_or_default();
            self.problems.push(packages::name_for(problem, &lacking));
        }
    }

    pub fn warn(&mut self, warning: String) {
        if !self.warnings.contains(&warning) {
            self.warnings.push(warning);
        }
    }

    /// Fails if there is a problem, with all of them.
    pub fn verdict(&self) -> Result<()> {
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
        Err(error.help("mend these and run the same command again; `build --force` goes ahead regardless"))
    }
}

/// All that can be told before anything is fetched.
pub fn examine(context: &Context, findings: &mut Findings) -> Result<()> {
    resources::examine(context, findings);
    for component in context.profile.components.iter().filter(|component| component.has_tree()) {
        let needs_git = matches!(component.source, Source::Remote(Remote::Git { .. })) || !component.patches.is_empty();
        if needs_git && env::program("git").is_none() {
            findings.refuse(Error::host("there is no git on PATH").lacks("git").help("install it"));
        }
        if let Some(what) = component.network.as_ref().filter(|_| context.index.offline) {
            let problem = Error::host(format!("{} cannot be built offline: it downloads {what}", component.name));
            findings.refuse(problem.help("build it where there is a network, and hand its wheel on with --source"));
        }
        if component.compiles() {
            compiles::examine(context, component, findings)?;
        }
    }
    if !context.servers.is_empty() && context.programs.distcc.is_none() {
        findings.refuse(
            Error::host("there is no distcc on PATH").lacks("distcc").help("install it, or leave out --distcc"),
        );
    }
    examine_sources(context, findings);
    Ok(())
}

pub fn examine_sources(context: &Context, findings: &mut Findings) {
    for component in &context.profile.components {
        versions::examine(context, component, findings);
    }
}
