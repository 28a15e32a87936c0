//! Runs work on another thread, while this one shows its events.

use std::sync::mpsc::RecvTimeoutError;
use std::time::{Duration, Instant};

use super::options::{Global, Selection};
use crate::error::Result;
use crate::event::{Event, Events};
use crate::run::request::Request;
use crate::sys::signal;
use crate::ui::Reporter;

/// How long work gets to stop by itself. One that hangs in a download is left behind; the guards end its children.
const TIME_TO_STOP: Duration = Duration::from_millis(1500);

pub fn follow<T: Send + 'static>(
    reporter: &mut Reporter,
    work: impl FnOnce(&Events) -> Result<T> + Send + 'static,
) -> Result<T> {
    signal::listen()?;
    let (events, receiver) = Events::channel();
    let worker = std::thread::spawn(move || work(&events));
    let mut stopped_at = None;
    loop {
        match receiver.recv_timeout(Duration::from_millis(100)) {
            Ok(event) => reporter.show(&event),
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

/// Follows a run of steps, and ends its events with one that says how it went.
pub fn follow_to_end(global: &Global, selection: Selection, work: fn(&Request, &Events) -> Result<()>) -> Result<()> {
    let (start, mut reporter) = (Instant::now(), Reporter::new(global.style()));
    let request = selection.request(global);
    let outcome = follow(&mut reporter, move |events| work(&request?, events));
    let error = outcome.as_ref().err();
    reporter.show(&Event::Finished {
        status: error.map_or(0, |error| error.kind.exit_status()),
        seconds: start.elapsed().as_secs_f64(),
        error: error.map(ToString::to_string),
    });
    outcome
}
