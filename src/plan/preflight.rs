//! Asks the index for a component's requirements, long before the wheels that its environment needs are built.

use super::installer::{self, Installer};
use super::unit::Unit;
use super::venv::{self, HELP};
use crate::model::component::normalise;
use crate::model::requirement::{Requirement, Supplier, package_of};
use crate::model::source::Builder;
use crate::model::step::{Action, Output, Phase, Step};
use crate::resolve::Resolved;

/// `None` if there is nothing to ask for.
pub fn step(build: &Resolved, unit: &Unit) -> Option<Step> {
    let requires = venv::requirements(build, unit);
    let declared = unit.project.iter().flat_map(|project| &project.requires);
    let is_plain =
        |line: &&String| matches!(Requirement::parse(line).from, Supplier::Index(_)) && requires.contains(line);
    let is_built =
        |line: &&String| package_of(line).is_some_and(|name| unit.needs.iter().any(|need| may_provide(need, &name)));
    let wanted: Vec<_> =
        unit.component.requires.iter().chain(declared).filter(is_plain).filter(|line| !is_built(line)).collect();
    // A file of requirements may name another index.
    let names_files =
        requires.iter().filter(|line| line.starts_with('-')).count() > installer::index_options(&requires).count();
    if wanted.is_empty() || names_files {
        return None;
    }
    let (scratch, mut step) = (unit.dir.scratch(), unit.step(Phase::Environment, Output::Nothing));
    let installer = Installer::new(build, &unit.dir.0, scratch.join("venv"));
    let packages = installer::arguments(installer::index_options(&requires).chain(wanted), "source");
    step.actions.extend(installer.create());
    step.actions.extend([installer.look_up(packages, HELP), Action::Empty { path: scratch }]);
    Some(step)
}

/// A wheel's name is known only once it is built, so any name in a project's build files counts.
fn may_provide(need: &Unit, package: &str) -> bool {
    let pack = need.component.wheel.pack.as_ref();
    let is_unknown = pack.is_none() && need.has_wheels() && !need.builder().is_some_and(Builder::is_python);
    let mut names = pack.iter().map(|pack| &pack.name).chain([&need.component.name]).chain(need.component.env.values());
    is_unknown
        || installer::published(need.component)
            .is_some_and(|lines| lines.iter().any(|line| package_of(line).as_deref() == Some(package)))
        || names.any(|name| normalise(name) == package)
        || need.project.is_some_and(|project| project.possible_names.contains(package))
}
