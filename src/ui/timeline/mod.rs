//! Gathers a build's events for its timeline.

pub mod page;

use super::tally::Tally;
use crate::event::Event;
use crate::model::job::{Compile, Work};
use crate::sys::env;

/// Past this many readings of memory, neighbours are merged.
const MOST_READINGS: usize = 2000;

/// A span's CSS class on the page.
#[derive(Clone, Copy, serde::Serialize)]
#[serde(rename_all = "lowercase")]
enum Kind {
    Step,
    Compile,
    Link,
    Cached,
    Requeued,
    Failed,
}

/// A step or a job. Times are seconds since the build began.
struct Span {
    component: String,
    name: String,
    kind: Kind,
    start: f64,
    seconds: f64,
    memory: u64,
}

#[derive(Clone, Copy)]
struct Reading {
    time: f64,
    used: u64,
    limit: u64,
}

pub struct Timeline {
    /// Seconds since 1970.
    began: f64,
    steps: Vec<Span>,
    jobs: Vec<Span>,
    memory: Vec<Reading>,
    /// The time that one reading stands for at least.
    resolution: f64,
    tally: Tally,
}

impl Timeline {
    pub fn start() -> Self {
        let (steps, jobs, memory) = Default::default();
        Self { began: now(), steps, jobs, memory, resolution: 0.0, tally: Tally::default() }
    }

    pub fn record(&mut self, event: &Event) {
        let time = now() - self.began;
        match event {
            Event::StepFinished { step, seconds } | Event::StepFailed { step, seconds } => self.steps.push(Span {
                component: step.component.clone(),
                name: step.phase.to_string(),
                kind: if matches!(event, Event::StepFailed { .. }) { Kind::Failed } else { Kind::Step },
                start: time - seconds,
                seconds: *seconds,
                memory: 0,
            }),
            Event::Compiled { component, compile } => {
                self.tally.count(compile);
                let kind = match compile.job.work {
                    _ if compile.usage.status != 0 => Kind::Failed,
                    _ if compile.usage.cached => Kind::Cached,
                    Work::Link => Kind::Link,
                    Work::Compile | Work::Scan => Kind::Compile,
                };
                self.add_job(component, compile, kind);
            }
            Event::Requeued { component, compile, .. } => {
                self.tally.count_requeued();
                self.add_job(component, compile, Kind::Requeued);
            }
            Event::Memory { used, limit } => self.add_reading(Reading { time, used: *used, limit: *limit }),
            _ => {}
        }
    }

    fn add_job(&mut self, component: &str, Compile { job, started, usage, .. }: &Compile, kind: Kind) {
        let (component, name) = (component.to_owned(), job.name().to_owned());
        let (start, seconds, memory) = (started - self.began, usage.seconds, usage.peak_memory);
        self.jobs.push(Span { component, name, kind, start, seconds, memory });
    }

    fn add_reading(&mut self, reading: Reading) {
        match self.memory.last_mut() {
            Some(last) if reading.time - last.time < self.resolution => {
                (last.used, last.limit) = (last.used.max(reading.used), last.limit.min(reading.limit));
            }
            _ => self.memory.push(reading),
        }
        if self.memory.len() > MOST_READINGS {
            self.resolution = reading.time / 1000.0;
            for reading in std::mem::take(&mut self.memory) {
                self.add_reading(reading);
            }
        }
    }
}

fn now() -> f64 {
    env::now().as_secs_f64()
}
