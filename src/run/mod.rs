//! Carries a plan out: it decides which steps are due, runs them, and keeps the journal and the logs.

mod actions;
mod command;
mod estimate;
pub mod facts;
mod failure;
mod install;
pub mod journal;
mod locked;
pub mod matrix;
mod portable;
mod progress;
pub mod records;
pub mod request;
mod runner;
mod salvage;
mod session;
mod sources;
mod survey;
mod together;
mod tree;
pub mod verdict;
mod watch;
pub mod workspace;

use std::sync::Mutex;

pub use self::command::Surroundings;
pub use self::install::install;
use self::journal::Journal;
use self::locked::Locked;
use self::request::{Purpose, Request};
use self::runner::Runner;
use self::session::Session;
use self::together::Start;
use self::verdict::Verdict;
use self::workspace::Workspace;
use crate::doctor::{self, Findings};
use crate::error::Result;
use crate::event::Events;
use crate::model::component::Component;
use crate::model::step::{Phase, Step};
use crate::plan::layout::PACKAGES;
use crate::plan::{self, Context};
use crate::sys::claim::Claim;
use crate::sys::lock::hold;

pub fn build(request: &Request, events: &Events) -> Result<()> {
    let (mut context, mut findings) = survey::context(request, Purpose::Build, events)?;
    Workspace::check(&context.folders)?;
    doctor::examine(&context, &mut findings)?;
    let mut gate = Gate { findings, told: 0, force: request.force, events };
    gate.pass()?;

    let locked = request.locked.then(|| Locked::read(&context.folders)).transpose()?;
    locked.iter().try_for_each(|locked| locked.check_settings(&context))?;

    let runner = bring_sources(request, &mut context, events)?;
    doctor::examine_sources(&context, &mut gate.findings);
    gate.pass()?;

    let (steps, gate) = (plan::steps(&context)?, Mutex::new(gate));
    together::each(&runner, &context.profile.components, Start::AfterNeeds, |component| {
        Journal::keep_only(&context.folders, &component.name, own(&steps, component).map(|step| step.id.phase))?;
        for step in own(&steps, component).filter(|step| step.id.phase > Phase::Source) {
            runner.bring_up_to_date(step)?;
            if step.id.phase == Phase::Environment {
                let mut gate = hold(&gate);
                doctor::examine_environment(&context, component, &mut gate.findings);
                gate.pass()?;
            }
            match (&locked, step.id.phase) {
                (Some(locked), Phase::Environment) => locked.check_inputs(&context, component, &runner.session)?,
                (Some(locked), Phase::Repack) => locked.check_result(&context, component)?,
                _ => {}
            }
        }
        Ok(())
    })?;
    if let Some(last) = context
        .profile
        .components
        .last()
        .filter(|last| plan::installs(&context, last) && !plan::has_wheels(&context, last))
    {
        events.note(format!(
            "{} makes no wheel; its files are in {}",
            last.name,
            context.folders.home(&last.name).prefix()
        ));
    }
    runner.finish()
}

/// Brings every source and Python package into the cache.
pub fn fetch(request: &Request, events: &Events) -> Result<()> {
    let (mut context, _) = survey::context(request, Purpose::Fetch, events)?;
    let runner = bring_sources(request, &mut context, events)?;
    // One at a time, and on one node at a time: pip does not write its files atomically.
    let waiting = |node: &str| events.note(format!("waiting for another fetch of packages, on {node}"));
    let _claim = Claim::acquire(&context.folders.cache.join(PACKAGES).join(".claims"), waiting)?;
    for component in &context.profile.components {
        if let Some(step) = plan::packages(&context, component).filter(|_| !request.offline) {
            runner.bring_up_to_date(&step)?;
        }
        if let Some(what) = component.network.as_ref().filter(|_| component.has_tree()) {
            events.note(format!("{} cannot be built offline: it downloads {what}", component.name));
        }
    }
    runner.finish()
}

/// Every source comes first, so that a wrong ref or patch shows before hours of compiling.
fn bring_sources(request: &Request, context: &mut Context, events: &Events) -> Result<Runner> {
    let workspace = Workspace::open(&context.folders, events)?;
    if request.offline {
        // uv fails at a folder of links that is not there. With a read-only cache it may still need none.
        let _ = std::fs::create_dir_all(context.folders.cache.join(PACKAGES));
    }
    let session = Session::new(request, events)?;
    sources::read_local(context, &session.memo)?;
    // Now, so that a build that is stopped need not read its sources again.
    session.memo.save(&context.folders.digests())?;
    let (runner, steps) = (Runner::new(session, workspace, context)?, plan::steps(context)?);
    together::each(&runner, &context.profile.components, Start::AtOnce, |component| {
        let mut early = own(&steps, component).filter(|step| step.id.phase <= Phase::Source);
        early.try_for_each(|step| runner.bring_up_to_date(step))
    })?;
    sources::read_projects(context, |_| true)?;
    Ok(runner)
}

fn own<'a>(steps: &'a [Step], component: &Component) -> impl Iterator<Item = &'a Step> {
    steps.iter().filter(|step| step.id.component == component.name)
}

/// Tells each of the doctor's findings once, and stops the build at a problem.
struct Gate<'a> {
    findings: Findings,
    told: usize,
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
        for warning in &self.findings.warnings[self.told..] {
            self.events.note(warning);
        }
        self.told = self.findings.warnings.len();
        self.findings.verdict()
    }
}

/// What a build would do now, and why.
pub struct Forecast {
    pub context: Context,
    pub steps: Vec<(Step, Verdict)>,
    findings: Findings,
}

/// Changes nothing, and needs neither the network nor a toolkit.
pub fn forecast(request: &Request, purpose: Purpose, events: &Events) -> Result<Forecast> {
    let (mut context, findings) = survey::context(request, purpose, events)?;
    let session = Session::new(request, events)?;
    sources::read_local(&mut context, &session.memo)?;

    let judge_all = |context: &Context| -> Result<Vec<(Step, Verdict)>> {
        plan::steps(context)?.into_iter().map(|step| session.judge(&step).map(|verdict| (step, verdict))).collect()
    };
    let first_look = judge_all(&context)?;
    sources::read_projects(&mut context, |name| is_fresh(&first_look, name, Phase::Source))?;
    Ok(Forecast { steps: judge_all(&context)?, context, findings })
}

/// Examines the host, and what the work folder already holds of the sources and environments.
pub fn examine(request: &Request, events: &Events) -> Result<(Context, Findings)> {
    let Forecast { context, steps, mut findings } = forecast(request, Purpose::Build, events)?;
    doctor::examine(&context, &mut findings)?;
    for component in
        context.profile.components.iter().filter(|component| is_fresh(&steps, &component.name, Phase::Environment))
    {
        doctor::examine_environment(&context, component, &mut findings);
    }
    Ok((context, findings))
}

fn is_fresh(steps: &[(Step, Verdict)], component: &str, phase: Phase) -> bool {
    steps
        .iter()
        .any(|(step, verdict)| step.id.component == component && step.id.phase == phase && *verdict == Verdict::Fresh)
}
