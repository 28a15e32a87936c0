//! The flow from a draft to published wheels, which `build`, `add`, `fetch`, `plan`, `doctor` and `reproduce` share.
//!
//! ```text
//! Request -> Draft -> Survey -> Provisioned -> Resolved -> steps -> run -> Wheels -> install
//! ```

mod fixes;
mod flow;
mod forecast;
mod incomplete;
mod package;
mod release;
mod summary;
pub mod wheel_cache;

use camino::Utf8PathBuf;

pub use self::fixes::answer as answer_failure;
pub use self::flow::resolve;
pub use self::forecast::{Forecast, examine, forecast};
pub use self::package::refuse_downgrade;
use crate::doctor::{self, Findings, Gate};
use crate::error::Result;
use crate::event::Events;
use crate::model::against::PackageFacts;
use crate::model::component::Component;
use crate::plan::{self, Unit};
use crate::provision::{Mode, Provisioner};
use crate::resolve::{Draft, Purpose, Resolved, Sources};
use crate::run::{self, FailedCheck, Session, locked, schedule};
use crate::sys::claim::Claim;
use crate::sys::{env, files};
use crate::workspace::layout::PACKAGES;
use crate::workspace::{WorkLock, Workspace, journal};

pub fn build(mut draft: Draft, failed_check: FailedCheck, events: &Events) -> Result<()> {
    let mut lock = WorkLock::new(&draft.request.folders);
    loop {
        let build = resolve(draft.clone(), Purpose::Build, Mode::Download, &mut lock, events)?;
        let gate = examine_host(&build, events)?;
        let mut session = Session::open(&build, lock.take(events)?, events)?;
        session.failed_check = failed_check;
        match from_source(&session, gate) {
            Ok(()) => {
                // A wheel that `--locked` has held to an older release's record is not what `add` would build.
                if !build.switches.locked {
                    wheel_cache::keep(&build, events);
                }
                return Ok(());
            }
            Err(error) => draft = answer_failure(error, &draft, &build, events)?,
        }
    }
}

/// Fetches a package's source, and reads what it says of itself.
pub fn inspect(draft: Draft, events: &Events) -> Result<Option<PackageFacts>> {
    let (mut lock, provisioner) =
        (WorkLock::new(&draft.request.folders), Provisioner::with_helpers(&draft, Mode::Download, events)?);
    let draft = package::read(draft, &provisioner.tools, Mode::Download, &mut lock, events)?;
    Ok(draft.profile.package.as_ref().and_then(|package| package.facts.clone()))
}

/// Refuses a build that cannot succeed, before any step runs.
pub fn examine_host<'a>(build: &Resolved, events: &'a Events) -> Result<Gate<'a>> {
    Workspace::check(&build.folders)?;
    let mut gate = Gate::new(doctor::examine(build, &Sources::default())?, build.switches.force, events);
    gate.pass()?;
    locked::check_settings(build).map(|()| gate)
}

/// Brings every component up to date, from its source to its published wheels.
pub fn from_source<'a>(session: &'a Session<'a>, gate: Gate<'a>) -> Result<()> {
    let Session { build, events, .. } = session;
    if build.switches.offline && !session.is_isolated {
        events.note("the build's commands can still reach the network: this host allows no network namespace, or distcc is in use");
    }
    files::link(&build.folders.launcher(), &env::current_exe()?)?;
    schedule::unpack(session).and_then(|sources| finish(session, &sources, gate)).inspect_err(|_| {
        for wheel in journal::outdated_wheels(&build.folders).unwrap_or_default() {
            events.note(format!("{wheel} is from an earlier build, and is out of date"));
        }
    })
}

/// Checks and publishes a wheel that was built before.
pub fn from_cache(session: &Session, component: &Component, wheel: Utf8PathBuf) -> Result<()> {
    let Session { build, events, .. } = session;
    locked::check_settings(build)?;
    let gate = Gate::new(Findings::of(build), build.switches.force, events);
    finish(session, &Sources::of_cached(component, wheel), gate)
}

fn finish<'a>(session: &'a Session<'a>, sources: &'a Sources, mut gate: Gate<'a>) -> Result<()> {
    doctor::examine_sources(session.build, sources, &mut gate.findings);
    gate.pass()?;
    schedule::run(session, sources, gate)?;
    summary::report(session, sources);
    session.fingerprints.save()
}

/// Brings every source and Python package into the cache.
pub fn fetch(draft: Draft, events: &Events) -> Result<()> {
    let mut lock = WorkLock::new(&draft.request.folders);
    let build = &resolve(draft, Purpose::Fetch, Mode::Download, &mut lock, events)?;
    let session = &Session::open(build, lock.take(events)?, events)?;
    let sources = &schedule::unpack(session)?;
    // Only one process on one node gathers packages at a time, since pip does not write its files atomically.
    let waiting = |node: &str| events.note(format!("waiting for another fetch of packages, on {node}"));
    let _claim = Claim::acquire(&build.folders.cache.join(PACKAGES).join(".claims"), waiting)?;
    for component in &build.profile.components {
        if !build.switches.offline
            && let Some(step) = plan::packages(build, &Unit::new(build, sources, component))
        {
            run::bring_up_to_date(session, &step)?;
        }
        if let Some(what) = &component.network
            && component.has_tree()
        {
            events.note(format!("{} cannot be built offline: it downloads {what}", component.name));
        }
    }
    session.fingerprints.save()
}
