//! Connects a resolved build to the cache of wheels.

use std::collections::BTreeSet;

use crate::error::{Error, Result};
use crate::event::Events;
use crate::host::{limits, shell};
use crate::model::against::Against;
use crate::model::component::Component;
use crate::model::env::Variables;
use crate::model::record::Record;
use crate::model::source::Source;
use crate::plan::{self, Unit};
use crate::resolve::{BuildEnv, Resolved, Sources};
use crate::run::records;
use crate::sys::files;
use crate::toolchain::Toolkit;
use crate::wheel::{self, publish};
use crate::workspace::reads;
use crate::workspace::search_paths::SearchPaths;
use crate::workspace::wheels::{CachedWheels, KEY_FORMAT, WheelKey};

/// The compiler drivers of Cray and of MPI read variables that start so.
const STEERING_PREFIXES: [&str; 5] = ["CRAY_", "I_MPI_", "MPICH_", "OMPI_", "PE_"];

/// `None` for a source on this machine, which may read any file beside it.
pub fn entries(build: &Resolved) -> Option<CachedWheels> {
    let [component] = &build.profile.components[..] else { return None };
    let BuildEnv::Over(against) = build.env(component) else { return None };
    let source = build.fetched(component)?;
    let draft = plan::record::draft(build, &Unit::new(build, &Sources::default(), component));
    let Record { component: recorded, provisioned, .. } = records::with_toolchain(&draft);
    let mut search_paths = build.shell.clone();
    search_paths.retain(|name, _| !shell::is_incidental(name));
    let key = WheelKey {
        format: KEY_FORMAT,
        source,
        // The same source may be named in many ways.
        recipe: Component { source: Source::Embedded(Vec::new()), ..recorded.recipe },
        variables: [&build.profile.env, &component.env, &build.overrides],
        target: &build.target,
        repair: build.switches.repair,
        compilers: recorded.toolchain,
        toolchain: provisioned,
        requirements: recorded.against,
        hooks: against.hooks_except(&component.name),
        torch: against.torch.as_ref().map(|torch| torch.digest.as_str()),
        python_abi: &against.abi,
        modules: of_modules(build, component),
        processor: limits::processor_features(),
    };
    let search_paths = SearchPaths::new(&search_paths, build.toolkit.as_ref().map(Toolkit::root));
    Some(CachedWheels::of(&build.folders, &key, search_paths))
}

/// The variables of modules that the project's files name, or that build tools read. What its code asks for is observed.
fn of_modules(build: &Resolved, component: &Component) -> Variables {
    let (all, compilers) = (&build.modules.variables, &build.compilers[&component.name]);
    // A site's compiler is often a script, which any variable may steer.
    let is_script = |words: &&Vec<String>| words.first().is_some_and(|program| files::is_script(program.as_ref()));
    if [&compilers.cc, &compilers.cxx].iter().any(is_script) {
        return all.clone();
    }
    let mut names: BTreeSet<_> = shell::dropped(all).into_iter().chain(STEERING_PREFIXES).map(str::to_owned).collect();
    names.extend(build.package.iter().flat_map(|package| &package.facts).flat_map(|facts| facts.variables.clone()));
    shell::asked_for(all, &names)
}

/// Keeps the wheel that has just been built, with all that its build was seen to use. A failure is only a note.
pub fn keep(build: &Resolved, events: &Events) {
    let against = build.profile.components.first().map(|component| build.env(component));
    if let (Some(entries), Some(BuildEnv::Over(against))) = (entries(build), against)
        && let Err(error) = insert(&entries, build, against)
    {
        events.note(format!("the wheel was not kept in the cache: {error}"));
    }
}

fn insert(entries: &CachedWheels, build: &Resolved, against: &Against) -> Result<()> {
    let name = &build.profile.name;
    let folder = build.folders.component(name).wheels();
    let [wheel] = &wheel::list(&folder)[..] else { return Ok(()) };
    if build.switches.update {
        entries.clear()?;
    }
    let used = reads::of_build(&build.folders, name)?;
    if let Some(unseen) = used.unseen.first() {
        return Err(Error::failed(unseen.to_string()));
    }
    let packages = publish::read_record(&folder)?.component.against;
    entries.insert(wheel, against, packages, used)
}
