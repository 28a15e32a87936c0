//! Runs the steps that are due, and writes down how each ended.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Instant;

use super::actions::Performer;
use super::command::Log;
use super::journal::{Entry, Journal, State};
use super::session::Session;
use super::verdict::Verdict;
use super::workspace::Workspace;
use crate::error::{Error, Kind, Result};
use crate::event::Event;
use crate::governor::{Governor, Settings};
use crate::host::{batch, limits};
use crate::model::budget::Budget;
use crate::model::secrets::Secrets;
use crate::model::step::{Output, Step};
use crate::plan::Context;
use crate::sys::{env, files, signal};
use crate::wheel;

/// The threads of all components share one.
pub struct Runner {
    pub session: Session,
    pub budget: Budget,
    pub governor: Governor,
    /// In a batch job, where compilers keep their temporary files.
    pub node_scratch: Option<tempfile::TempDir>,
    secrets: Secrets,
    /// Last, so that the folder is held until the governor is done.
    pub workspace: Workspace,
    is_halted: AtomicBool,
}

impl Runner {
    pub fn new(session: Session, workspace: Workspace, context: &Context) -> Result<Self> {
        let governor = Governor::start(Settings {
            budget: context.budget,
            servers: context.servers.clone(),
            history: context.folders.history(&context.target),
            costs: context
                .profile
                .components
                .iter()
                .map(|component| (component.name.clone(), component.costs.clone()))
                .collect(),
            available: Box::new(limits::available_memory()),
        })?;
        let scratch = || tempfile::Builder::new().prefix("wheelkiln-").tempdir();
        let node_scratch = batch::is_inside(&env::all()).then(scratch).transpose()?;
        let secrets = context.secrets.clone();
        Ok(Self {
            session,
            budget: context.budget,
            governor,
            node_scratch,
            secrets,
            workspace,
            is_halted: AtomicBool::new(false),
        })
    }

    /// Stops the commands that run, and lets no step start.
    pub fn halt(&self) {
        self.is_halted.store(true, Ordering::Relaxed);
    }

    /// Fails once the run is to stop.
    pub fn check(&self) -> Result<()> {
        if self.is_halted.load(Ordering::Relaxed) {
            return Err(Error::failed("stopped, as another component failed").kind(Kind::Stopped(0)));
        }
        signal::check()
    }

    pub fn bring_up_to_date(&self, step: &Step) -> Result<()> {
        self.check()?;
        match self.session.judge(step)? {
            Verdict::Fresh => self.session.events.send(Event::StepSkipped { step: step.id.clone() }),
            verdict => self.run(step, &verdict)?,
        }
        if let Output::Published { wheels, out } = &step.output {
            for (path, sha256) in wheel::publish::published(wheels, out, &self.session.memo)?.unwrap_or_default() {
                self.session.events.send(Event::Wheel { component: step.id.component.clone(), path, sha256 });
            }
        }
        Ok(())
    }

    pub fn finish(self) -> Result<()> {
        self.session.memo.save(&self.session.folders.digests())
    }

    fn run(&self, step: &Step, verdict: &Verdict) -> Result<()> {
        let (folders, start) = (self.session.folders.clone(), Instant::now());
        let log = Log::create(folders.log(&step.id), self.secrets.clone())?;
        self.session.events.send(Event::StepStarted {
            step: step.id.clone(),
            reason: self.secrets.mask(&verdict.to_string()),
            log: log.path.clone(),
        });
        log.say(format_args!("{}: {verdict}", step.id))?;

        // Before the journal takes the new inputs, or a stop in between would pass old folders off as new.
        if !verdict.allows_reuse() {
            step.reuses.iter().try_for_each(files::remove)?;
        }
        let last = Journal::entry(&folders, &step.id)?;
        if let Some(killed) = last.as_ref().filter(|last| last.state == State::Running && !step.reuses.is_empty()) {
            let since = std::time::Duration::from_secs(killed.started).as_secs_f64();
            super::salvage::remove_unfinished(&folders.home(&step.id.component), since)?;
        }
        // An update that fails must leave the earlier commit in place.
        let is_same_work = matches!(verdict, Verdict::Unfinished | Verdict::OutputChanged | Verdict::Update);
        let mut entry = Entry {
            state: State::Running,
            inputs: self.session.inputs(step),
            result: last.and_then(|last| last.result).filter(|_| is_same_work),
            started: env::now().as_secs(),
            seconds: 0.0,
            log: log.path.clone(),
        };
        Journal::record(&folders, &step.id, &entry)?;

        let performer = Performer { runner: self, session: &self.session, step, log: &log };
        let outcome = performer.perform(entry.result.as_deref().filter(|_| *verdict != Verdict::Update));
        entry.seconds = start.elapsed().as_secs_f64();
        match outcome {
            Ok(result) => {
                Journal::record(
                    &folders,
                    &step.id,
                    &Entry { state: State::Done, result: Some(result.clone()), ..entry },
                )?;
                self.session.set_result(&step.id, result);
                self.session
                    .events
                    .send(Event::StepFinished { step: step.id.clone(), seconds: start.elapsed().as_secs_f64() });
                Ok(())
            }
            Err(error) => {
                // On a full disk these fail too, and the first error is the one to tell.
                let _ = log.say(&error);
                self.session.events.send(Event::StepFailed { step: step.id.clone(), seconds: entry.seconds });
                let _ = Journal::record(
                    &folders,
                    &step.id,
                    &Entry { state: if error.is_stop() { State::Stopped } else { State::Failed }, ..entry },
                );
                Err(error)
            }
        }
    }
}
