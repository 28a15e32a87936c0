//! Shows a run's events: live on a terminal, as plain lines in a job's log, or as JSON.

use std::time::{Duration, Instant};

use super::bar::Bar;
use super::{duration, message, result, result_json};
use crate::event::{Event, Progress};
use crate::model::compile::Work;

/// How often a job's log hears of progress.
const PLAIN_PACE: Duration = Duration::from_secs(30);

#[derive(Clone, Copy, Debug, Default)]
pub struct Style {
    pub json: bool,
    pub verbose: bool,
    pub quiet: bool,
}

pub struct Reporter {
    style: Style,
    bar: Option<Bar>,
    last_line: Instant,
    has_run_a_step: bool,
    /// Of the current step.
    compiles: u64,
    cache_hits: u64,
}

impl Reporter {
    pub fn new(style: Style) -> Self {
        Self { style, bar: None, last_line: Instant::now(), has_run_a_step: false, compiles: 0, cache_hits: 0 }
    }

    pub fn show(&mut self, event: &Event) {
        match event {
            Event::Output { .. } if !self.style.verbose => {}
            _ if self.style.json => result_json(event),
            Event::Wheel { path, .. } => result(path),
            _ if self.style.quiet => {}
            Event::Output { line } => self.say(line),
            Event::Note { message } => self.say(&format!("note: {message}")),
            Event::StepSkipped { step } if self.style.verbose => self.say(&format!("{step}: up to date")),
            Event::StepStarted { step, reason, .. } => {
                self.say(&format!("{step}: starting, as {reason}"));
                (self.has_run_a_step, self.compiles, self.cache_hits) = (true, 0, 0);
                self.bar = super::is_terminal().then(|| Bar::new(step.to_string()));
            }
            Event::Progress { step, progress } => match &self.bar {
                Some(bar) => bar.update(*progress, describe(*progress)),
                None if self.last_line.elapsed() >= PLAIN_PACE => self.say(&format!("{step}: {}", describe(*progress))),
                None => {}
            },
            Event::Compiled(compile) if compile.job.work == Work::Compile => {
                self.compiles += 1;
                self.cache_hits += u64::from(compile.usage.cached);
            }
            Event::StepFinished { step, seconds } => {
                self.bar = None;
                let compiles = match self.compiles {
                    0 => String::new(),
                    count => format!(" ({count} compiled, {} of them from the cache)", self.cache_hits),
                };
                self.say(&format!("{step}: done in {}{compiles}", duration(*seconds)));
            }
            Event::Finished { status, seconds, .. } => {
                self.bar = None;
                match (status, self.has_run_a_step) {
                    (0, true) => self.say(&format!("finished in {}", duration(*seconds))),
                    (0, false) => self.say("everything is up to date"),
                    _ => {}
                }
            }
            Event::StepSkipped { .. } | Event::Compiled(_) => {}
        }
    }

    fn say(&mut self, line: &str) {
        self.last_line = Instant::now();
        match &self.bar {
            Some(bar) => bar.above(|| message(line)),
            None => message(line),
        }
    }
}

fn describe(progress: Progress) -> String {
    let left = progress
        .seconds_left
        .map(|seconds| format!(", about {} left", duration(Duration::from_secs(seconds).as_secs_f64())));
    match progress.total {
        Some(total) => format!("{} of {total} files{}", progress.done, left.unwrap_or_default()),
        None => format!("{} compiled", progress.done),
    }
}
