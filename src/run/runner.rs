//! Runs the steps that are due, and writes down how each ended.

use std::time::{Instant, SystemTime};

use super::actions::Performer;
use super::command::Log;
use super::journal::{Entry, Journal, State};
use super::session::Session;
use super::verdict::Verdict;
use super::workspace::Workspace;
use crate::error::Result;
use crate::event::Event;
use crate::model::budget::Budget;
use crate::model::step::{Output, Step};
use crate::sys::{files, signal};
use crate::wheel;

pub struct Runner {
    session: Session,
    workspace: Workspace,
    budget: Budget,
}

impl Runner {
    pub fn new(session: Session, workspace: Workspace, budget: Budget) -> Self {
        Self { session, workspace, budget }
    }

    pub fn bring_up_to_date(&mut self, step: &Step) -> Result<()> {
        signal::check()?;
        match self.session.judge(step)? {
            Verdict::Fresh => self.session.events.send(Event::StepSkipped { step: step.id.clone() }),
            verdict => self.run(step, &verdict)?,
        }
        if let Output::Published { wheels, out } = &step.output {
            for (path, sha256) in wheel::publish::published(wheels, out, &mut self.session.memo)?.unwrap_or_default() {
                self.session.events.send(Event::Wheel { component: step.id.component.clone(), path, sha256 });
            }
        }
        Ok(())
    }

    pub fn finish(mut self) -> Result<()> {
        self.session.memo.save(&self.session.folders.digests())
    }

    fn run(&mut self, step: &Step, verdict: &Verdict) -> Result<()> {
        let (folders, start) = (self.session.folders.clone(), Instant::now());
        let log = Log::create(folders.log(&step.id))?;
        self.session.events.send(Event::StepStarted {
            step: step.id.clone(),
            reason: verdict.to_string(),
            log: log.path.clone(),
        });
        log.say(format_args!("{}: {verdict}", step.id))?;

        // Before the journal takes the new inputs, or a stop in between would pass old folders off as new.
        if !verdict.allows_reuse() {
            step.reuses.iter().try_for_each(files::remove)?;
        }
        // An update that fails must leave the earlier commit in place.
        let is_same_work = matches!(verdict, Verdict::Unfinished | Verdict::OutputChanged | Verdict::Update);
        let mut entry = Entry {
            state: State::Running,
            inputs: self.session.inputs(step),
            result: Journal::entry(&folders, &step.id)?.and_then(|last| last.result).filter(|_| is_same_work),
            started: SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs(),
            seconds: 0.0,
            log: log.path.clone(),
        };
        Journal::record(&folders, &step.id, &entry)?;

        let performer = Performer {
            session: &mut self.session,
            lock: &self.workspace.lock,
            jobs: self.budget.jobs,
            step,
            log: &log,
        };
        let outcome = performer.perform(entry.result.as_deref().filter(|_| *verdict != Verdict::Update));
        entry.seconds = start.elapsed().as_secs_f64();
        match outcome {
            Ok(result) => {
                Journal::record(
                    &folders,
                    &step.id,
                    &Entry { state: State::Done, result: Some(result.clone()), ..entry },
                )?;
                self.session.results.insert(step.id.clone(), result);
                self.session
                    .events
                    .send(Event::StepFinished { step: step.id.clone(), seconds: start.elapsed().as_secs_f64() });
                Ok(())
            }
            Err(error) => {
                // On a full disk these fail too, and the first error is the one to tell.
                let _ = log.say(&error);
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
