//! Connects a resolved build to the cache of wheels.

use crate::error::{Error, Result};
use crate::host::{limits, shell};
use crate::model::against::Against;
use crate::model::component::Component;
use crate::model::record::Record;
use crate::model::source::Source;
use crate::plan::{self, Unit};
use crate::resolve::{Resolved, Sources};
use crate::run::records;
use crate::wheel::{self, publish};
use crate::workspace::reads;
use crate::workspace::wheels::{CachedWheels, KEY_FORMAT, WheelKey};

/// `None` for a source on this machine, which may read any file beside it.
pub fn entries(build: &Resolved, against: &Against) -> Option<CachedWheels> {
    let [component] = &build.profile.components[..] else { return None };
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
        search_paths,
        modules: build.modules.identity.as_ref(),
        processor: limits::processor_features(),
    };
    Some(CachedWheels::of(&build.folders, &key))
}

/// Keeps the wheel that has just been built, with all that its build was seen to use.
pub fn keep(entries: &CachedWheels, build: &Resolved, against: &Against) -> Result<()> {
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
