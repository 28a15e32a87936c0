//! Tells which dependency a check has stopped at, because the installer would have had to build it.

use crate::error::{Error, Result};
use crate::model::against::Against;
use crate::model::component::normalise;
use crate::model::requirement::{self, Requirement};
use crate::profile::Package;
use crate::resolve::Resolved;
use crate::sys::files;

/// `None` if the check has failed for another reason.
pub fn wanted(build: &Resolved, against: &Against) -> Result<Option<Package>> {
    let offered = build.folders.component(&build.profile.name).offered();
    let Some(asked) = files::read_if_there(&offered.join("asked.txt"))? else { return Ok(None) };
    // Only an sdist says what it is. So the sources that a URL or a folder names are built first.
    let sources = files::read_if_there(&offered.join("sources.txt"))?.unwrap_or_default();
    let extras = build.extras().into_iter().flat_map(|extras| extras.split(','));
    let extras: Vec<_> = extras.filter_map(|extra| normalise(extra).parse().ok()).collect();
    let applies = |line: &String| Requirement::parse(line).condition().evaluate(&against.markers, &extras);
    let line = requirement::lines(&sources).into_iter().chain(requirement::lines(&asked)).find(applies);
    let line = line.ok_or_else(|| {
        Error::failed(format!("{} has a dependency whose source does not tell its name", build.profile.name))
            .help("add that dependency first")
    })?;
    Package::parse(&line).map(Some)
}
