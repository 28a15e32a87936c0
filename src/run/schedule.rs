//! The order of a build's steps: whatever can fail quickly comes before any compile.

use std::sync::Mutex;

use super::actions::Performer;
use super::carryover::Carryover;
use super::log::Log;
use super::parallel::{self, Start};
use super::session::{FailedCheck, Session};
use super::{locked, runner};
use crate::doctor::{self, Gate};
use crate::error::{Kind, Result};
use crate::model::component::Component;
use crate::model::input::Input;
use crate::model::step::{Phase, Step};
use crate::plan::{self, Unit};
use crate::resolve::{BuildKind, Sources};
use crate::sys::files;
use crate::sys::lock::hold;
use crate::workspace::freshness::Freshness;
use crate::workspace::journal::{Journal, State};

struct Schedule<'a> {
    session: &'a Session<'a>,
    sources: &'a Sources,
    steps: Vec<Step>,
    gate: Mutex<Gate<'a>>,
}

/// Every source comes first, so that a wrong ref or patch shows before hours of compiling.
pub fn unpack(session: &Session) -> Result<Sources> {
    let (build, digests) = (session.build, &session.fingerprints.digests);
    if build.kind != BuildKind::Wheel {
        return Sources::default().with_projects(build, digests, |_| false);
    }
    let sources = Sources::read_local(build, digests)?;
    // The digests are saved now, so that a build that is stopped need not read its sources again.
    session.fingerprints.save()?;
    let steps = plan::steps(build, &sources)?;
    parallel::each(session, &build.profile.components, Start::AtOnce, |component| {
        let mut early =
            steps.iter().filter(|step| step.id.component == component.name && step.id.phase <= Phase::Source);
        early.try_for_each(|step| runner::bring_up_to_date(session, step))
    })?;
    sources.with_projects(build, digests, |_| true)
}

/// Runs all later steps. The doctor looks at each Python environment once it is made, and reports through `gate`.
pub fn run<'a>(session: &'a Session<'a>, sources: &'a Sources, gate: Gate<'a>) -> Result<()> {
    let build = session.build;
    let schedule = Schedule { session, sources, steps: plan::steps(build, sources)?, gate: gate.into() };
    parallel::each(session, &build.profile.components, Start::AtOnce, |component| {
        let mut phases: Vec<_> = schedule.own(component).map(|step| step.id.phase).collect();
        // An editable package is installed again only if its wheel has changed.
        phases.extend(build.in_place(component).map(|_| Phase::Install));
        Journal::keep_only(&build.folders, &component.name, &phases)?;
        if component.needs.is_empty() { schedule.environment(component) } else { schedule.preflight(component) }
    })?;
    parallel::each(session, &build.profile.components, Start::AfterNeeds, |component| {
        if !component.needs.is_empty() {
            schedule.environment(component)?;
        }
        schedule.rest(component)
    })?;
    // The output folder may have been removed since the first wheels went there.
    let mut publishing = schedule.steps.iter().filter(|step| step.id.phase == Phase::Publish);
    publishing.try_for_each(|step| runner::restore(session, step))
}

impl Schedule<'_> {
    fn own<'s>(&'s self, component: &'s Component) -> impl Iterator<Item = &'s Step> {
        self.steps.iter().filter(|step| step.id.component == component.name)
    }

    fn step<'s>(&'s self, component: &'s Component, phase: Phase) -> Option<&'s Step> {
        self.own(component).find(|step| step.id.phase == phase)
    }

    fn preflight(&self, component: &Component) -> Result<()> {
        let (session, build) = (self.session, self.session.build);
        let Some(real) = self.step(component, Phase::Environment) else { return Ok(()) };
        let has_passed = Journal::entry(&build.folders, &real.id)?.is_some_and(|last| {
            last.state == State::Done && last.inputs.get(&Input::Requirements) == real.inputs.get(&Input::Requirements)
        });
        match plan::preflight(build, &Unit::new(build, self.sources, component))
            .filter(|_| !has_passed && !build.switches.force)
        {
            Some(step) => {
                let log = Log::create(build.folders.log(&step.id), build.secrets.clone())?;
                Performer::new(session, &step, &log, &Carryover::Nothing).perform(None).map(drop)
            }
            None => Ok(()),
        }
    }

    fn environment(&self, component: &Component) -> Result<()> {
        let (build, Some(step)) = (self.session.build, self.step(component, Phase::Environment)) else { return Ok(()) };
        if self.has_leftover_packages(component, step)? {
            let dir = build.folders.component(&component.name);
            [dir.prepared(), dir.venv()].iter().try_for_each(files::remove)?;
        }
        runner::bring_up_to_date(self.session, step)?;

        let (unit, mut gate) = (Unit::new(build, self.sources, component), hold(&self.gate));
        doctor::examine_environment(build, component, &mut gate.findings);
        gate.pass()?;
        doctor::check_pins(build, component, unit.builder())?;
        locked::check_after(self.session, &unit, Phase::Environment)
    }

    /// Whether the build starts over in an environment to which an earlier build has added, unlike a clean build.
    fn has_leftover_packages(&self, component: &Component, environment: &Step) -> Result<bool> {
        let fingerprints = &self.session.fingerprints;
        if fingerprints.check(environment)? != Freshness::Fresh {
            return Ok(false);
        }
        for step in self.own(component).filter(|step| (Phase::Prepare..=Phase::Build).contains(&step.id.phase)) {
            match fingerprints.check(step)? {
                Freshness::Fresh => {}
                Freshness::Unfinished if step.id.phase == Phase::Build => return Ok(false),
                _ => {
                    return Ok(Some(fingerprints.measure(&environment.output)?) != fingerprints.result(&environment.id));
                }
            }
        }
        Ok(false)
    }

    fn rest(&self, component: &Component) -> Result<()> {
        let unit = Unit::new(self.session.build, self.sources, component);
        for step in self.own(component).filter(|step| step.id.phase > Phase::Environment) {
            let is_only_reported =
                step.id.phase == Phase::Check && self.session.failed_check == FailedCheck::IsReported;
            match runner::bring_up_to_date(self.session, step) {
                Err(error) if is_only_reported && error.kind == Kind::Failed => {
                    let log = self.session.build.folders.log(&step.id);
                    self.session
                        .events
                        .note(format!("{error}; the bytes are compared all the same, and the log is at {log}"));
                }
                outcome => outcome?,
            }
            locked::check_after(self.session, &unit, step.id.phase)?;
        }
        Ok(())
    }
}
