//! Refuses a wheel whose compiled code was downloaded, since its record would say that it was built here.

use camino::Utf8Path;

use crate::error::{Error, Result};
use crate::model::step::{Output, Phase, Step};
use crate::resolve::Resolved;
use crate::sys::observed::Unseen;
use crate::wheel;
use crate::workspace::reads;

pub fn refuse(build: &Resolved, step: &Step) -> Result<()> {
    let Output::Products { wheels, .. } = &step.output else { return Ok(()) };
    if step.id.phase != Phase::Build || build.switches.force {
        return Ok(());
    }
    let used = reads::of_build(&build.folders, &step.id.component)?;
    if !used.unseen.contains(&Unseen::Network) || used.paths().any(|path| is_linker(path) && path.exists()) {
        return Ok(());
    }
    for wheel in wheel::list(wheels) {
        if let Some(library) = wheel::members::first_compiled(&wheel)? {
            return Err(Error::failed(format!("{} was downloaded, and not built here", step.id.component))
                .note(format!("its build used the network and linked nothing, yet its wheel holds {library}"))
                .help(
                    "give --env the project's own switch for building from source; --force takes the wheel as it is",
                ));
        }
    }
    Ok(())
}

/// The real name of `ld` is often one such as `x86_64-linux-gnu-ld.bfd`.
fn is_linker(path: &Utf8Path) -> bool {
    matches!(path.file_stem().and_then(|stem| stem.rsplit('-').next()), Some("ld" | "lld" | "mold" | "collect2"))
}
