//! Shows a run's events: live on a terminal, as plain lines in a job's log, or as JSON.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use bytesize::ByteSize;

use super::bar::{Bar, Bars};
use super::output::{duration, is_terminal, message, result, result_json};
use super::tally::Tally;
use crate::event::{Event, Progress};
use crate::host::batch;
use crate::model::step::Phase;
use crate::sys::env;

/// How often a job's log hears of progress.
const PLAIN_PACE: Duration = Duration::from_secs(30);
/// In seconds. A quicker step gets no line, unless it is the build itself.
const SHORTEST_SHOWN_STEP: f64 = 2.0;

#[derive(Clone, Copy, Debug, Default)]
pub struct Style {
    pub json: bool,
    pub verbose: bool,
    pub quiet: bool,
}

pub struct Reporter {
    style: Style,
    /// `None` unless there is a terminal.
    bars: Option<Bars>,
    /// Keyed by the component's name.
    running: BTreeMap<String, Running>,
    has_run_a_step: bool,
    /// The tenths of the current download that have been shown.
    downloaded: u64,
    /// A batch job's log is read long after, so its lines say when.
    has_times: bool,
}

struct Running {
    step: String,
    began: Instant,
    bar: Option<Bar>,
    last_line: Instant,
    tally: Tally,
}

impl Reporter {
    pub fn new(style: Style) -> Self {
        let bars = is_terminal().then(Bars::default);
        let has_times = bars.is_none() && batch::is_inside(&env::all());
        Self { style, bars, running: BTreeMap::new(), has_run_a_step: false, downloaded: 0, has_times }
    }

    pub fn show(&mut self, event: &Event) {
        match event {
            Event::Output { .. } | Event::Memory { .. } if !self.style.verbose => {}
            _ if self.style.json => result_json(event),
            Event::Wheel { path, .. } => {
                self.bars.iter().for_each(Bars::clear);
                result(path);
            }
            _ if self.style.quiet => {}
            Event::Output { component, line } if self.running.len() > 1 => self.say(&format!("{component} | {line}")),
            Event::Output { line, .. } => self.say(line),
            Event::Note { message } => self.say(&format!("note: {message}")),
            Event::StepSkipped { step } if self.style.verbose => self.say(&format!("{step}: up to date")),
            Event::StepStarted { step, reason, .. } => {
                if self.style.verbose || step.phase == Phase::Build {
                    self.say(&format!("{step}: starting, as {reason}"));
                }
                self.has_run_a_step = true;
                let bar = self.bars.as_ref().map(|bars| bars.add(step.to_string()));
                let running = Running {
                    step: step.to_string(),
                    began: Instant::now(),
                    bar,
                    last_line: Instant::now(),
                    tally: Tally::default(),
                };
                self.running.insert(step.component.clone(), running);
            }
            Event::Progress { step, progress } => match self.running.get_mut(&step.component) {
                Some(Running { bar: Some(bar), .. }) => bar.update(*progress, describe(*progress)),
                Some(running) if running.last_line.elapsed() >= PLAIN_PACE => {
                    running.last_line = Instant::now();
                    self.say(&format!("{step}: {}", describe(*progress)));
                }
                _ => {}
            },
            Event::Compiled { component, compile } => self.count(component, |tally| tally.count(compile)),
            Event::Requeued { component, .. } => self.count(component, Tally::count_requeued),
            Event::StepFinished { step, seconds } => {
                let tally = self.running.remove(&step.component).map(|running| running.tally);
                let tally = tally.filter(|tally| !tally.is_empty()).map(|tally| format!(" ({tally})"));
                if self.style.verbose || step.phase == Phase::Build || *seconds >= SHORTEST_SHOWN_STEP {
                    self.say(&format!("{step}: done in {}{}", duration(*seconds), tally.unwrap_or_default()));
                }
            }
            Event::Download { done, total } => {
                let tenths = done.saturating_mul(10).checked_div(*total).unwrap_or(0);
                if std::mem::replace(&mut self.downloaded, tenths) < tenths {
                    self.say(&format!(
                        "downloaded {} of {}",
                        ByteSize(*done).display().si(),
                        ByteSize(*total).display().si()
                    ));
                }
            }
            Event::Made { wheels, gpu_code, features, .. } => {
                let verb = if self.has_run_a_step { "made" } else { "kept" };
                self.say(&format!("{verb} {}", describe_wheels(wheels, gpu_code.as_deref(), features)));
            }
            Event::Cell { name } => self.say(&format!("cell {name}")),
            Event::Heartbeat if self.bars.is_none() => {
                let steps = self
                    .running
                    .values()
                    .map(|running| format!("{} for {}", running.step, duration(running.began.elapsed().as_secs_f64())));
                let steps = steps.collect::<Vec<_>>().join(", ");
                self.say(&if steps.is_empty() { "still waiting".into() } else { format!("still running: {steps}") });
            }
            Event::Timeline { path } => self.say(&format!("timeline: {path}")),
            Event::StepFailed { step, .. } => drop(self.running.remove(&step.component)),
            Event::Finished { status, seconds, .. } => {
                self.running.clear();
                match (status, self.has_run_a_step) {
                    (0, true) => self.say(&format!("finished in {}", duration(*seconds))),
                    (0, false) => self.say("everything is up to date"),
                    _ => {}
                }
            }
            Event::StepSkipped { .. } | Event::Memory { .. } | Event::Heartbeat => {}
        }
    }

    fn count(&mut self, component: &str, change: impl FnOnce(&mut Tally)) {
        if let Some(running) = self.running.get_mut(component) {
            change(&mut running.tally);
        }
    }

    fn say(&self, line: &str) {
        if self.has_times {
            let now = env::now().as_secs();
            return message(format_args!("[{:02}:{:02}:{:02}Z] {line}", now / 3600 % 24, now / 60 % 60, now % 60));
        }
        match self.bars.as_ref().filter(|_| !self.running.is_empty()) {
            Some(bars) => bars.say(line),
            None => message(line),
        }
    }
}

fn describe_wheels(wheels: &[String], gpu_code: Option<&[String]>, features: &BTreeMap<String, bool>) -> String {
    let mut parts = vec![wheels.join(", ")];
    parts.extend(gpu_code.map(|targets| match targets {
        [] => "no GPU code".to_owned(),
        _ => format!("GPU code for {}", targets.join(", ")),
    }));
    for (word, is_on) in [("with", true), ("without", false)] {
        let names: Vec<_> = features.iter().filter(|(_, on)| **on == is_on).map(|(name, _)| name.as_str()).collect();
        if !names.is_empty() {
            parts.push(format!("{word} {}", names.join(", ")));
        }
    }
    parts.join("; ")
}

fn describe(progress: Progress) -> String {
    let left = progress
        .seconds_left
        .filter(|seconds| *seconds > 0)
        .map(|seconds| format!(", about {} left", duration(Duration::from_secs(seconds).as_secs_f64())));
    match progress.total {
        Some(total) => format!("{} of {total} files{}", progress.done, left.unwrap_or_default()),
        None => format!("{} compiled", progress.done),
    }
}
