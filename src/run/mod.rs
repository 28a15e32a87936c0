//! Carries a plan out: it decides which steps are due, runs them, and keeps the journal and the logs.

mod actions;
mod command;
mod excerpt;
pub mod journal;
mod progress;
mod runner;
mod session;
pub mod survey;
mod tree;
pub mod verdict;
pub mod workspace;

pub use self::command::Surroundings;
use self::runner::Runner;
use self::session::Session;
use self::survey::{Purpose, Request};
use self::verdict::Verdict;
use self::workspace::Workspace;
use crate::error::Result;
use crate::event::Events;
use crate::model::step::{Phase, Step};
use crate::plan::{self, Context};

pub fn build(request: &Request, events: &Events) -> Result<()> {
    carry_out(request, events, Purpose::Build, |_| true)
}

/// Fetches every source, and makes the environments that wait for no other component's wheel.
pub fn fetch(request: &Request, events: &Events) -> Result<()> {
    carry_out(request, events, Purpose::Fetch, |step| step.id.phase == Phase::Environment && step.after.is_empty())
}

fn carry_out(request: &Request, events: &Events, purpose: Purpose, is_wanted: fn(&Step) -> bool) -> Result<()> {
    let mut context = survey::context(request, purpose, events)?;
    let workspace = Workspace::open(&context.folders, events)?;
    let mut session = Session::new(request, &context.folders, events)?;
    survey::read_local_sources(&mut context, &mut session.memo)?;
    let mut runner = Runner::new(session, workspace, context.budget);

    // Every source comes first, so that a wrong ref or patch shows before hours of compiling.
    let is_early = |step: &Step| step.id.phase <= Phase::Source;
    for step in plan::steps(&context)?.iter().filter(|step| is_early(step)) {
        runner.bring_up_to_date(step)?;
    }
    survey::read_projects(&mut context, |_| true)?;
    for step in plan::steps(&context)?.iter().filter(|step| !is_early(step) && is_wanted(step)) {
        runner.bring_up_to_date(step)?;
    }
    runner.finish()
}

/// What a build would do now, and why.
pub struct Forecast {
    pub context: Context,
    pub steps: Vec<(Step, Verdict)>,
}

/// Changes nothing, and needs neither the network nor a toolkit.
pub fn forecast(request: &Request, purpose: Purpose, events: &Events) -> Result<Forecast> {
    let mut context = survey::context(request, purpose, events)?;
    let mut session = Session::new(request, &context.folders, events)?;
    survey::read_local_sources(&mut context, &mut session.memo)?;

    let mut judge_all = |context: &Context| -> Result<Vec<(Step, Verdict)>> {
        plan::steps(context)?.into_iter().map(|step| session.judge(&step).map(|verdict| (step, verdict))).collect()
    };
    let first_look = judge_all(&context)?;
    let is_unpacked = |name: &str| {
        first_look.iter().any(|(step, verdict)| {
            step.id.component == name && step.id.phase == Phase::Source && *verdict == Verdict::Fresh
        })
    };
    survey::read_projects(&mut context, is_unpacked)?;
    Ok(Forecast { steps: judge_all(&context)?, context })
}
