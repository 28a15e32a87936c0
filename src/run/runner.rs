//! Runs a step unless it is fresh, and writes in the journal how it ended.

use std::time::{Instant, SystemTime};

use super::actions::Performer;
use super::carryover::Carryover;
use super::downloaded;
use super::gpu_check;
use super::log::Log;
use super::session::Session;
use crate::compile::header;
use crate::error::{Kind, Result};
use crate::event::Event;
use crate::model::against::TORCH;
use crate::model::step::{Phase, Step};
use crate::resolve::Resolved;
use crate::sys::{env, files, signal};
use crate::toolchain::Toolkit;
use crate::wheel::publish;
use crate::workspace::freshness::Freshness;
use crate::workspace::journal::{Entry, Journal, State};
use crate::workspace::reads;

pub fn bring_up_to_date(session: &Session, step: &Step) -> Result<()> {
    session.check_running()?;
    match session.fingerprints.check(step)? {
        Freshness::Fresh => session.events.send(Event::StepSkipped { step: step.id.clone() }),
        reason => run(session, step, &reason)?,
    }
    // `add` may build several times, and names only the wheel that it has installed.
    if step.id.phase == Phase::Publish && session.build.switches.adding.is_none() {
        announce_wheels(session, &step.id.component)?;
    }
    Ok(())
}

pub fn announce_wheels(Session { build, events, fingerprints, .. }: &Session, component: &str) -> Result<()> {
    let wheels = build.folders.component(component).wheels();
    for (path, sha256) in publish::published(&wheels, &build.folders.out, &fingerprints.digests)?.unwrap_or_default() {
        events.send(Event::Wheel { component: component.to_owned(), path, sha256 });
    }
    Ok(())
}

fn run(session: &Session, step: &Step, reason: &Freshness) -> Result<()> {
    let Session { build, events, fingerprints, .. } = session;
    let (folders, id, began) = (&build.folders, &step.id, Instant::now());
    let log = Log::create(folders.log(id), build.secrets.clone())?;
    events.send(Event::StepStarted {
        step: id.clone(),
        reason: build.secrets.mask(&reason.to_string()),
        log: log.path.clone(),
    });
    log.say(format_args!("{id}: {reason}"))?;
    if id.phase >= Phase::Prepare {
        // `diagnose` reads this line, so that its advice blames no version that is not in use.
        log.say(format_args!("with {}", versions(build, &id.component)))?;
    }

    // An update that fails must leave the earlier commit in place.
    let is_same_work = matches!(reason, Freshness::Unfinished | Freshness::OutputChanged | Freshness::Update);
    let entry = Entry {
        state: State::Running,
        inputs: build.secrets.conceal(fingerprints.inputs(step)),
        result: Journal::entry(folders, id)?.and_then(|last| last.result).filter(|_| is_same_work),
        started: env::now().as_secs(),
        seconds: 0.0,
        log: log.path.clone(),
    };
    let carryover = Carryover::prepare(session, step, reason, &entry)?;

    reads::begin(folders, step, &fingerprints.digests)?;
    let last_result = entry.result.as_deref().filter(|_| *reason != Freshness::Update);
    let mut outcome = perform(session, step, &log, &carryover, last_result);
    if id.phase == Phase::Build {
        outcome = outcome.and_then(|result| gpu_check::after_build(session, &id.component).map(|()| result));
    }
    // A signal makes files look unreadable, so after one the lists stay as they are.
    let finished = signal::check().and_then(|()| reads::finish(folders, id, &fingerprints.digests));
    let outcome = outcome.and_then(|result| finished.and_then(|()| downloaded::refuse(build, step)).map(|()| result));
    let seconds = began.elapsed().as_secs_f64();
    // A lost log is no reason to fail a step.
    let _ = log.restore();
    match outcome {
        Ok(result) => {
            Journal::record(
                folders,
                id,
                &Entry { state: State::Done, result: Some(result.clone()), seconds, ..entry },
            )?;
            fingerprints.set_result(id, result);
            events.send(Event::StepFinished { step: id.clone(), seconds });
            Ok(())
        }
        Err(error) => {
            let state = if error.is_stop() { State::Stopped } else { State::Failed };
            // On a full disk these writes fail too, and the first error is the one to report.
            let _ = log.say(&error);
            let _ = Journal::record(folders, id, &Entry { state, seconds, ..entry });
            events.send(Event::StepFailed { step: id.clone(), seconds });
            Err(error)
        }
    }
}

fn versions(build: &Resolved, component: &str) -> String {
    let torch = build.env(build.component(component)).packages().get(TORCH).map(|version| format!("torch {version}"));
    let toolkit = build.toolkit.as_ref().map(Toolkit::release);
    [format!("Python {}", build.python.version)].into_iter().chain(torch).chain(toolkit).collect::<Vec<_>>().join(", ")
}

/// Does the step's actions, and does them again in a new tree if a rollback has not given what a clean build would.
fn perform(
    session: &Session,
    step: &Step,
    log: &Log,
    carryover: &Carryover,
    last_result: Option<&str>,
) -> Result<String> {
    let (folders, began) = (&session.build.folders, SystemTime::now());
    let dir = folders.component(&step.id.component);
    if matches!(carryover, Carryover::RolledBack(_)) {
        log.say("keeping the configured tree, since configuring did not open the edited files")?;
    }
    let performer = Performer::new(session, step, log, carryover);
    let outcome = performer.perform(last_result);
    let Carryover::RolledBack(rollback) = carryover else {
        // Only in a new tree does every compile ask for its header.
        if outcome.is_ok() && step.id.phase == Phase::Build && matches!(carryover, Carryover::Nothing) {
            header::remove_unused(&dir.headers(), began)?;
        }
        return outcome;
    };

    let fault = match outcome {
        Err(error) if error.kind != Kind::Failed => return Err(error),
        // A mistake in the edit must not take a second build to report.
        Err(error) if performer.has_failed_job.get() && !rollback.is_cause_of(&error) => return Err(error),
        Err(_) => "the build failed there".to_owned(),
        Ok(result) => match rollback.check(&dir)? {
            Some(path) => format!("a second run changed {path}"),
            None => return files::remove(folders.unchecked(&step.id)).map(|()| result),
        },
    };
    let note = format!("{} is built again in a new tree: its old one was kept, but {fault}", step.id.component);
    log.say(&note)?;
    session.events.note(note);
    let result = perform(session, step, log, &Carryover::anew(session, step)?, last_result)?;
    // Only now is it clear that the kept tree was at fault, and not the edit.
    files::write(&dir.never_roll_back(), "", false)?;
    files::remove(dir.history()).map(|()| result)
}

/// Runs a step that was up to date earlier in this run, if its output has been removed since.
pub fn restore(session: &Session, step: &Step) -> Result<()> {
    match session.fingerprints.check(step)? {
        Freshness::Fresh => Ok(()),
        reason => run(session, step, &reason),
    }
}
