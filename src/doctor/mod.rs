//! Says in seconds whether this host can carry a plan out, and what to install or change if it cannot.

pub mod compiles;
mod findings;
mod gate;
mod recipe;
mod resources;
mod versions;

pub use self::findings::Findings;
pub use self::gate::Gate;
pub use self::recipe::check_pins;
pub use self::versions::{examine_environment, examine_sources};
use crate::error::{Error, Lack, Result};
use crate::resolve::Resolved;
use crate::resolve::Sources;

/// Checks all that can be known before anything is fetched.
pub fn examine(build: &Resolved, sources: &Sources) -> Result<Findings> {
    recipe::check_shell_code(build)?;
    let mut findings = Findings::of(build);
    resources::examine(build, &mut findings);
    for component in build.profile.components.iter().filter(|component| component.has_tree()) {
        if component.needs_git() && build.programs.git.is_none() {
            findings.refuse(Error::host("there is no git on PATH").lacks(Lack::Program("git")).help("install it"));
        }
        if let Some(what) = component.network.as_ref().filter(|_| build.switches.offline) {
            let problem = Error::host(format!("{} cannot be built offline: it downloads {what}", component.name));
            findings.refuse(problem.help("build it where there is a network, and hand its wheel on with --source"));
        }
        if component.compiles() {
            compiles::examine(build, component, &mut findings)?;
        }
    }
    if !build.servers.is_empty() && build.programs.distcc.is_none() {
        findings.refuse(
            Error::host("there is no distcc on PATH")
                .lacks(Lack::Program("distcc"))
                .help("install it, or leave out --distcc"),
        );
    }
    examine_sources(build, sources, &mut findings);
    if !build.provisioned.pending.is_empty() {
        findings.await_download();
    }
    Ok(findings)
}
