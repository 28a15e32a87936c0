//! Carries a plan out: it decides which steps are due, runs them, and keeps the journal and the logs.

mod actions;
mod command;
mod failure;
pub mod journal;
mod progress;
pub mod request;
mod runner;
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
use self::journal::Journal;
use self::request::{Purpose, Request};
use self::runner::Runner;
use self::session::Session;
use self::together::Start;
use self::verdict::Verdict;
use self::workspace::Workspace;
use crate::doctor::{self, Findings};
use crate::error::Result;
use crate::event::Events;
use crate::model::source::Builder;
use crate::model::step::{Phase, Step};
use crate::plan::{self, Context};
use crate::profile::Component;
use crate::sys::lock::hold;

pub fn build(request: &Request, events: &Events) -> Result<()> {
    let (mut context, mut findings) = survey::context(request, Purpose::Build, events)?;
    Workspace::check(&context.folders)?;
    doctor::examine(&context, &mut findings)?;
    let mut gate = Gate { findings, told: 0, force: request.force, events };
    gate.pass()?;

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
        }
        Ok(())
    })?;
    if let Some(last) =
        context.profile.components.last().filter(|last| plan::builder(&context, last) == Some(Builder::Cmake))
    {
        events.note(format!(
            "{} makes no wheel; its files are in {}",
            last.name,
            context.folders.home(&last.name).prefix()
        ));
    }
    runner.finish()
}

/// Fetches every source, and makes the environments that wait for no other component's wheel.
pub fn fetch(request: &Request, events: &Events) -> Result<()> {
    let (mut context, _) = survey::context(request, Purpose::Fetch, events)?;
    let runner = bring_sources(request, &mut context, events)?;
    let steps = plan::steps(&context)?;
    together::each(&runner, &context.profile.components, Start::AtOnce, |component| {
        match own(&steps, component).find(|step| step.id.phase == Phase::Environment) {
            Some(step) if step.after.is_empty() => runner.bring_up_to_date(step)?,
            Some(_) => events.note(format!(
                "the Python packages of {} were not fetched, as they depend on what it needs",
                component.name
            )),
            None => {}
        }
        Ok(())
    })?;
    events.note("packages that a build back end asks for late, or that the wheels require, are fetched by the build");
    runner.finish()
}

/// Every source comes first, so that a wrong ref or patch shows before hours of compiling.
fn bring_sources(request: &Request, context: &mut Context, events: &Events) -> Result<Runner> {
    let workspace = Workspace::open(&context.folders, events)?;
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
