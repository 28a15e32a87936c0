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
mod tree;
pub mod verdict;
mod watch;
pub mod workspace;

pub use self::command::Surroundings;
use self::journal::Journal;
use self::request::{Purpose, Request};
use self::runner::Runner;
use self::session::Session;
use self::verdict::Verdict;
use self::workspace::Workspace;
use crate::doctor::{self, Findings};
use crate::error::Result;
use crate::event::Events;
use crate::model::source::Builder;
use crate::model::step::{Phase, Step};
use crate::plan::{self, Context};

pub fn build(request: &Request, events: &Events) -> Result<()> {
    let (mut context, mut findings) = survey::context(request, Purpose::Build, events)?;
    Workspace::check(&context.folders)?;
    doctor::examine(&context, &mut findings)?;
    let mut gate = Gate { findings, told: 0, force: request.force, events };
    gate.pass()?;

    let mut runner = bring_sources(request, &mut context, events)?;
    doctor::examine_sources(&context, &mut gate.findings);
    gate.pass()?;

    let steps = plan::steps(&context)?;
    for component in &context.profile.components {
        let own = steps.iter().filter(|step| step.id.component == component.name);
        Journal::keep_only(&context.folders, &component.name, own.clone().map(|step| step.id.phase))?;
        for step in own.filter(|step| step.id.phase > Phase::Source) {
            runner.bring_up_to_date(step)?;
            if step.id.phase == Phase::Environment {
                doctor::examine_environment(&context, component, &mut gate.findings);
                gate.pass()?;
            }
        }
    }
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
    let mut runner = bring_sources(request, &mut context, events)?;
    for step in plan::steps(&context)?.iter().filter(|step| step.id.phase == Phase::Environment) {
        if step.after.is_empty() {
            runner.bring_up_to_date(step)?;
        } else {
            events.note(format!(
                "the Python packages of {} were not fetched, as they depend on what it needs",
                step.id.component
            ));
        }
    }
    events.note("packages that a build back end asks for late, or that the wheels require, are fetched by the build");
    runner.finish()
}

/// Every source comes first, so that a wrong ref or patch shows before hours of compiling.
fn bring_sources(request: &Request, context: &mut Context, events: &Events) -> Result<Runner> {
    let workspace = Workspace::open(&context.folders, events)?;
    let mut session = Session::new(request, events)?;
    sources::read_local(context, &mut session.memo)?;
    // Now, so that a build that is stopped need not read its sources again.
    session.memo.save(&context.folders.digests())?;
    let mut runner = Runner::new(session, workspace, context.budget);
    for step in plan::steps(context)?.iter().filter(|step| step.id.phase <= Phase::Source) {
        runner.bring_up_to_date(step)?;
    }
    sources::read_projects(context, |_| true)?;
    Ok(runner)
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
    let mut session = Session::new(request, events)?;
    sources::read_local(&mut context, &mut session.memo)?;

    let mut judge_all = |context: &Context| -> Result<Vec<(Step, Verdict)>> {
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
