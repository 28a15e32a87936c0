//! The order of a build's steps, once its sources are unpacked: whatever can fail quickly comes before any compile.

use std::sync::Mutex;

use super::actions::Performer;
use super::carryover::Carryover;
use super::gate::Gate;
use super::log::Log;
use super::parallel::{self, Start};
use super::session::Session;
use super::{locked, runner};
use crate::doctor;
use crate::error::Result;
use crate::model::component::Component;
use crate::model::input::Input;
use crate::model::step::{Phase, Step};
use crate::plan::{self, Unit};
use crate::resolve::sources::Sources;
use crate::sys::files;
use crate::sys::lock::hold;
use crate::workspace::freshness::Freshness;
use crate::workspace::journal::{Journal, State};

pub struct Schedule<'a> {
    pub session: &'a Session<'a>,
    pub sources: &'a Sources,
    pub steps: Vec<Step>,
    pub gate: Mutex<Gate<'a>>,
}

impl Schedule<'_> {
    pub fn run(&self) -> Result<()> {
        let components = &self.session.build.profile.components;
        parallel::each(self.session, components, Start::AtOnce, |component| {
            Journal::keep_only(
                &self.session.build.folders,
                &component.name,
                self.own(component).map(|step| step.id.phase),
            )?;
            if component.needs.is_empty() { self.environment(component) } else { self.preflight(component) }
        })?;
        parallel::each(self.session, components, Start::AfterNeeds, |component| {
            if !component.needs.is_empty() {
                self.environment(component)?;
            }
            self.rest(component)
        })?;
        // The output folder may have been removed since the first wheels went there.
        let mut publishing = self.steps.iter().filter(|step| step.id.phase == Phase::Publish);
        publishing.try_for_each(|step| runner::restore(self.session, step))
    }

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
            runner::bring_up_to_date(self.session, step)?;
            locked::check_after(self.session, &unit, step.id.phase)?;
        }
        Ok(())
    }
}
