//! Carries a plan out: runs the steps that are not fresh, and reports on them in logs and events.

mod actions;
mod command;
mod estimate;
mod failure;
mod forecast;
mod install;
mod locked;
mod log;
mod parallel;
mod progress;
pub mod records;
mod runner;
mod session;
mod watch;

use std::sync::Mutex;

pub use self::command::LastBuild;
pub use self::forecast::{Forecast, examine, forecast};
pub use self::install::install;
use self::parallel::Start;
use self::session::Session;
use crate::doctor::{self, Findings};
use crate::error::Result;
use crate::event::Events;
use crate::model::component::Component;
use crate::model::step::{Phase, Step};
use crate::plan::{self, Unit};
use crate::resolve::request::{Purpose, Request};
use crate::resolve::resolve;
use crate::resolve::sources::Sources;
use crate::sys::claim::Claim;
use crate::sys::lock::hold;
use crate::sys::{env, files};
use crate::workspace::Workspace;
use crate::workspace::journal::Journal;
use crate::workspace::layout::PACKAGES;

pub fn build(request: &Request, events: &Events) -> Result<()> {
    let build = &resolve(request, Purpose::Build, events)?;
    Workspace::check(&build.folders)?;
    let findings = doctor::examine(build, &Sources::default())?;
    let mut gate = Gate { findings, reported: 0, force: build.switches.force, events };
    gate.pass()?;
    locked::check_settings(build)?;

    let session = &Session::open(build, events)?;
    files::link(&build.folders.launcher(), &env::current_exe()?)?;
    let sources = &unpack_sources(session)?;
    doctor::examine_sources(build, sources, &mut gate.findings);
    gate.pass()?;

    let (steps, gate) = (plan::steps(build, sources)?, Mutex::new(gate));
    parallel::each(session, &build.profile.components, Start::AfterNeeds, |component| {
        Journal::keep_only(&build.folders, &component.name, own(&steps, component).map(|step| step.id.phase))?;
        for step in own(&steps, component).filter(|step| step.id.phase > Phase::Source) {
            runner::bring_up_to_date(session, step)?;
            if step.id.phase == Phase::Environment {
                let mut gate = hold(&gate);
                doctor::examine_environment(build, component, &mut gate.findings);
                gate.pass()?;
            }
            locked::check_after(session, &Unit::new(build, sources, component), step.id.phase)?;
        }
        Ok(())
    })?;
    let last = build.profile.components.last().map(|last| Unit::new(build, sources, last));
    if let Some(Unit { component, dir, .. }) = last.filter(|last| last.installs() && !last.has_wheels()) {
        events.note(format!("{} makes no wheel; its files are in {}", component.name, dir.prefix()));
    }
    session.fingerprints.save()
}

/// Brings every source and Python package into the cache.
pub fn fetch(request: &Request, events: &Events) -> Result<()> {
    let build = &resolve(request, Purpose::Fetch, events)?;
    let session = &Session::open(build, events)?;
    let sources = &unpack_sources(session)?;
    // Only one process on one node gathers packages at a time, since pip does not write its files atomically.
    let waiting = |node: &str| events.note(format!("waiting for another fetch of packages, on {node}"));
    let _claim = Claim::acquire(&build.folders.cache.join(PACKAGES).join(".claims"), waiting)?;
    for component in &build.profile.components {
        if let Some(step) =
            plan::packages(build, &Unit::new(build, sources, component)).filter(|_| !build.switches.offline)
        {
            runner::bring_up_to_date(session, &step)?;
        }
        if let Some(what) = component.network.as_ref().filter(|_| component.has_tree()) {
            events.note(format!("{} cannot be built offline: it downloads {what}", component.name));
        }
    }
    session.fingerprints.save()
}

/// Every source comes first, so that a wrong ref or patch shows before hours of compiling.
fn unpack_sources(session: &Session) -> Result<Sources> {
    let build = session.build;
    if build.switches.offline {
        // uv fails at a folder of links that is not there. With a read-only cache, uv may still not be needed.
        let _ = std::fs::create_dir_all(build.folders.cache.join(PACKAGES));
    }
    let sources = Sources::read_local(build, &session.fingerprints.digests)?;
    // The digests are saved now, so that a build that is stopped need not read its sources again.
    session.fingerprints.save()?;
    let steps = plan::steps(build, &sources)?;
    parallel::each(session, &build.profile.components, Start::AtOnce, |component| {
        let mut early = own(&steps, component).filter(|step| step.id.phase <= Phase::Source);
        early.try_for_each(|step| runner::bring_up_to_date(session, step))
    })?;
    sources.with_projects(build, |_| true)
}

fn own<'a>(steps: &'a [Step], component: &Component) -> impl Iterator<Item = &'a Step> {
    steps.iter().filter(|step| step.id.component == component.name)
}

/// Reports each of the doctor's findings once, and stops the build at a problem.
struct Gate<'a> {
    findings: Findings,
    /// The count of warnings that have been reported.
    reported: usize,
    force: bool,
    events: &'a Events,
}

impl Gate<'_> {
    fn pass(&mut self) -> Result<()> {
        if self.force {
            for problem in std::mem::take(&mut self.findings.problems) {
                self.findings.warn(format!("going ahead, although {problem}"));
            }
        }
        self.findings.warnings[self.reported..].iter().for_each(|warning| self.events.note(warning));
        self.reported = self.findings.warnings.len();
        self.findings.to_result()
    }
}
