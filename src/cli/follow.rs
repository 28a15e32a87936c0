//! Runs work on another thread, while this one shows its events.

use std::sync::mpsc::RecvTimeoutError;
use std::time::{Duration, Instant};

use super::options::Global;
use crate::error::Result;
use crate::event::{Event, Events};
use crate::model::step::Phase;
use crate::sys::signal;
use crate::ui::timeline::{Timeline, page};
use crate::ui::{Reporter, Style};
use crate::workspace::layout::Folders;

/// How long the worker thread gets to stop. If it hangs in a download it is left behind, and the guards end its children.
const TIME_TO_STOP: Duration = Duration::from_millis(1500);
const HEARTBEAT: Duration = Duration::from_mins(1);

pub fn follow<T: Send + 'static>(
    mut show: impl FnMut(&Event),
    work: impl FnOnce(&Events) -> Result<T> + Send + 'static,
) -> Result<T> {
    signal::listen()?;
    let (events, receiver) = Events::channel();
    let worker = std::thread::spawn(move || work(&events));
    let (mut stopped_at, mut last_news) = (None, Instant::now());
    loop {
        if last_news.elapsed() > HEARTBEAT {
            show(&Event::Heartbeat);
            last_news = Instant::now();
        }
        match receiver.recv_timeout(TIME_TO_STOP / 4) {
            Ok(event) => {
                if matches!(event, Event::StepStarted { .. } | Event::StepFinished { .. } | Event::Progress { .. }) {
                    last_news = Instant::now();
                }
                show(&event);
            }
            Err(RecvTimeoutError::Timeout) => {}
            Err(RecvTimeoutError::Disconnected) => break,
        }
        if let Err(stop) = signal::check()
            && stopped_at.get_or_insert_with(Instant::now).elapsed() > TIME_TO_STOP
        {
            return Err(stop);
        }
    }
    let outcome = worker.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
    // Ctrl-C reaches the children too, and one of them may fail before the signal is seen here.
    outcome.map_err(|error| signal::check().err().unwrap_or(error))
}

/// Shows only the work's notes, so that standard output is left to its result.
pub fn follow_notes<T: Send + 'static>(
    global: &Global,
    work: impl FnOnce(&Events) -> Result<T> + Send + 'static,
) -> Result<T> {
    let mut notes = Reporter::new(Style { json: false, ..global.style() });
    follow(|event| notes.show(event), work)
}

/// Follows a run of steps, and ends with a `finished` event. A run that builds also gets a timeline page.
pub fn follow_to_end(
    global: &Global,
    folders: &Folders,
    mut watch: impl FnMut(&Event),
    work: impl FnOnce(&Events) -> Result<()> + Send + 'static,
) -> Result<()> {
    let (start, mut reporter, mut timeline) = (Instant::now(), Reporter::new(global.style()), Timeline::start());
    let (path, mut has_page) = (folders.timeline(), true);
    let show = |event: &Event| {
        has_page &=
            !matches!(event, Event::StepStarted { step, .. } if matches!(step.phase, Phase::Packages | Phase::Install));
        reporter.show(event);
        timeline.record(event);
        watch(event);
    };
    let outcome = follow(show, work);

    let status = outcome.as_ref().map_or_else(|error| error.kind.exit_status(), |()| 0);
    let error = outcome.as_ref().err().map(ToString::to_string);
    if has_page {
        match page::save(&timeline, &path, error.as_deref()) {
            Ok(true) => reporter.show(&Event::Timeline { path }),
            Ok(false) => {}
            Err(error) => reporter.show(&Event::Note { message: format!("the timeline was not written: {error}") }),
        }
    }
    reporter.show(&Event::Finished { status, seconds: start.elapsed().as_secs_f64(), error });
    outcome
}
