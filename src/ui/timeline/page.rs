//! Lays a timeline out as one page, with no script and nothing to load. Places are in percent of a chart.

use std::cmp::Reverse;

use bytesize::ByteSize;
use camino::Utf8Path;
use minijinja::{AutoEscape, Environment};
use serde::Serialize;

use super::{Kind, Reading, Span, Timeline, now};
use crate::error::Result;
use crate::sys::files;
use crate::ui::output::duration;

/// Keeps the page small. The shorter jobs would be narrower than a pixel.
const MOST_DRAWN: usize = 3000;
const LISTED: usize = 15;
/// While anything runs, the governor reads the memory at least every two seconds.
const LONGEST_GAP: f64 = 3.0;

#[derive(Serialize)]
struct Page<'a> {
    error: Option<&'a str>,
    time: String,
    tally: String,
    ticks: Vec<String>,
    components: Vec<&'a str>,
    steps: Vec<Bar<'a>>,
    jobs: Vec<Bar<'a>>,
    lanes: usize,
    undrawn: usize,
    memory: Memory,
    slowest: Vec<Bar<'a>>,
    largest: Vec<Bar<'a>>,
}

#[derive(Serialize)]
struct Bar<'a> {
    component: &'a str,
    name: &'a str,
    kind: Kind,
    lane: usize,
    left: String,
    width: String,
    time: String,
    memory: String,
}

#[derive(Serialize)]
struct Memory {
    /// The points of two lines.
    used: String,
    limit: String,
    most_used: String,
    highest_limit: String,
}

/// Writes the page, and keeps the one before it. A build that ran no step leaves both, and returns `false`.
pub fn save(timeline: &Timeline, path: &Utf8Path, error: Option<&str>) -> Result<bool> {
    if timeline.steps.is_empty() {
        return Ok(false);
    }
    if path.exists() {
        fs_err::rename(path, path.with_extension("previous.html"))?;
    }
    files::write(path, render(timeline, now() - timeline.began, error), false).map(|()| true)
}

fn render(timeline: &Timeline, seconds: f64, error: Option<&str>) -> String {
    let mut components: Vec<_> = timeline.steps.iter().map(|step| step.component.as_str()).collect();
    components.sort_unstable();
    components.dedup();
    let row = |step: &Span| components.binary_search(&step.component.as_str()).unwrap_or(0);

    let mut jobs: Vec<_> = timeline.jobs.iter().collect();
    jobs.sort_by_key(|job| Reverse(job.memory));
    let largest = first_measured(&jobs, seconds);
    jobs.sort_by(|first, second| second.seconds.total_cmp(&first.seconds));
    let slowest = first_measured(&jobs, seconds);
    jobs.truncate(MOST_DRAWN);
    let jobs = in_lanes(jobs, seconds);

    let page = Page {
        error,
        time: duration(seconds),
        tally: timeline.tally.to_string(),
        ticks: (0..=4).map(|quarter| duration(seconds * f64::from(quarter) / 4.0)).collect(),
        steps: timeline.steps.iter().map(|step| Bar::of(step, row(step), seconds)).collect(),
        lanes: jobs.iter().map(|job| job.lane + 1).max().unwrap_or(0),
        undrawn: timeline.jobs.len() - jobs.len(),
        memory: Memory::of(timeline, seconds),
        components,
        jobs,
        slowest,
        largest,
    };
    let mut templates = Environment::new();
    templates.set_auto_escape_callback(|_| AutoEscape::Html);
    templates.render_str(include_str!("page.html"), minijinja::value::Serde(&page)).expect("the template fits the page")
}

fn first_measured<'a>(jobs: &[&'a Span], seconds: f64) -> Vec<Bar<'a>> {
    let measured = jobs.iter().filter(|job| matches!(job.kind, Kind::Compile | Kind::Link));
    measured.take(LISTED).map(|job| Bar::of(job, 0, seconds)).collect()
}

/// Puts each job in the first lane that is free at its start.
fn in_lanes<'a>(mut jobs: Vec<&'a Span>, seconds: f64) -> Vec<Bar<'a>> {
    /// A start is worked out from a report, which takes a moment to arrive.
    const SLACK: f64 = 0.02;
    jobs.sort_by(|first, second| first.start.total_cmp(&second.start));
    let mut ends: Vec<f64> = Vec::new();
    let place = |job: &'a Span| {
        let lane = ends.iter().position(|end| *end <= job.start + SLACK).unwrap_or(ends.len());
        ends.resize(ends.len().max(lane + 1), 0.0);
        ends[lane] = job.start + job.seconds;
        Bar::of(job, lane, seconds)
    };
    jobs.into_iter().map(place).collect()
}

impl<'a> Bar<'a> {
    fn of(span: &'a Span, lane: usize, seconds: f64) -> Self {
        Self {
            component: &span.component,
            name: &span.name,
            kind: span.kind,
            lane,
            left: percent(span.start, seconds),
            width: percent(span.seconds, seconds),
            time: duration(span.seconds),
            memory: ByteSize(span.memory).to_string(),
        }
    }
}

impl Memory {
    #[expect(clippy::cast_precision_loss, reason = "these are places on a chart")]
    fn of(timeline: &Timeline, seconds: f64) -> Self {
        let readings = &timeline.memory;
        let highest = |of: fn(&Reading) -> u64| readings.iter().map(of).max().unwrap_or(0);
        let (most_used, highest_limit) = (highest(|reading| reading.used), highest(|reading| reading.limit));
        let top = most_used.max(highest_limit) as f64;
        let point = |time, bytes: u64| format!("{},{} ", percent(time, seconds), percent(top - bytes as f64, top));

        let mut used = String::new();
        for run in readings.chunk_by(|first, second| second.time - first.time < LONGEST_GAP + timeline.resolution) {
            used.extend(run.first().map(|first| point(first.time, 0)));
            used.extend(run.iter().map(|reading| point(reading.time, reading.used)));
            used.extend(run.last().map(|last| point(last.time, 0)));
        }
        Self {
            used,
            limit: readings.iter().map(|reading| point(reading.time, reading.limit)).collect(),
            most_used: ByteSize(most_used).to_string(),
            highest_limit: ByteSize(highest_limit).to_string(),
        }
    }
}

fn percent(part: f64, whole: f64) -> String {
    format!("{:.3}", 100.0 * part / whole)
}
