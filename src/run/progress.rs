//! Tells how far a build is, and how long it has left.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use super::estimate::Estimate;
use crate::event::Progress;
use crate::model::job::{Compile, Work};

/// With no expected costs, the pace is that of this many recent files, since a project's parts differ in weight.
const WINDOW: usize = 400;
/// A pace from less time than this would be noise.
const SHORTEST_SAMPLE: Duration = Duration::from_secs(2);

pub struct Tracker {
    estimate: Estimate,
    began: Instant,
    has_news: bool,
    compiles: u64,
    cache_hits: u64,
    samples: VecDeque<Sample>,
}

/// One of ninja's status lines.
struct Sample {
    time: Instant,
    done: u64,
    total: u64,
    cache_hits: u64,
}

impl Tracker {
    pub fn new(estimate: Estimate) -> Self {
        Self { estimate, began: Instant::now(), has_news: false, compiles: 0, cache_hits: 0, samples: VecDeque::new() }
    }

    pub fn started(&mut self, output: String) {
        self.estimate.started(output, self.began.elapsed().as_secs_f64());
    }

    pub fn ended(&mut self, Compile { job, usage, .. }: &Compile) {
        if job.work != Work::Scan {
            self.estimate.ended(&job.output, (!usage.cached).then_some(usage.seconds));
        }
        if job.work == Work::Compile {
            self.compiled(usage.cached);
        }
    }

    fn compiled(&mut self, cached: bool) {
        self.compiles += 1;
        self.cache_hits += u64::from(cached);
        // Where ninja counts, its own line follows.
        self.has_news |= self.samples.is_empty();
    }

    /// Looks for ninja's `[done/total]` at the start of a line.
    pub fn read(&mut self, line: &str, time: Instant) {
        let Some((done, total)) = count(line) else { return };
        // A count that goes back is another ninja's.
        if self.samples.back().is_some_and(|last| done < last.done) {
            self.samples.clear();
        }
        if self.samples.len() == WINDOW {
            self.samples.pop_front();
        }
        self.samples.push_back(Sample { time, done, total, cache_hits: self.cache_hits });
        self.has_news = true;
    }

    /// The progress, if there has been any since the last call.
    pub fn news(&mut self) -> Option<Progress> {
        std::mem::take(&mut self.has_news).then(|| self.progress())
    }

    fn progress(&self) -> Progress {
        let (Some(first), Some(last)) = (self.samples.front(), self.samples.back()) else {
            return Progress { done: self.compiles, total: None, seconds_left: None };
        };
        // Hits cost almost nothing, and say nothing of the files that are left.
        let compiled = (last.done - first.done).saturating_sub(last.cache_hits - first.cache_hits);
        let elapsed = Some(last.time - first.time).filter(|elapsed| *elapsed >= SHORTEST_SAMPLE);
        let left = last.total - last.done;
        let by_pace = elapsed.and_then(|elapsed| elapsed.as_secs().saturating_mul(left).checked_div(compiled));
        let seconds_left =
            self.estimate.time_left(left, self.began.elapsed().as_secs_f64()).map(|time| time.as_secs()).or(by_pace);
        Progress { done: last.done, total: Some(last.total), seconds_left }
    }
}

fn count(line: &str) -> Option<(u64, u64)> {
    let (count, action) = line.trim_start().strip_prefix('[')?.split_once(']')?;
    // Cython counts in the same way, but the compiles come after its last file.
    let (done, total) = count.split_once('/').filter(|_| !action.starts_with(" Cythonizing"))?;
    Some((done.parse().ok()?, total.parse().ok()?)).filter(|(done, total)| done <= total)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::budget::{Budget, Limits};
    use crate::model::costs::Costs;

    #[test]
    fn cache_hits_do_not_count_towards_the_pace() {
        let budget = Budget::new(Limits { cores: 1, memory: 1 << 30 }, None, None);
        let (mut tracker, start) = (Tracker::new(Estimate::new(Costs::new(), budget)), Instant::now());
        tracker.read("[1/121] first", start);
        (0..90).for_each(|_| tracker.compiled(true));
        tracker.read("[91/121] hits", start + Duration::from_secs(3));
        assert_eq!(tracker.progress().seconds_left, None);
        tracker.read("[101/121] ten real ones", start + Duration::from_secs(100));
        tracker.read("[18/62] Cythonizing a.pyx", start + Duration::from_secs(400));
        tracker.read("[see/this] is no count", start + Duration::from_secs(500));
        assert_eq!(tracker.progress(), Progress { done: 101, total: Some(121), seconds_left: Some(200) });

        tracker.read("[1/5] another ninja", start + Duration::from_mins(10));
        assert_eq!(tracker.progress(), Progress { done: 1, total: Some(5), seconds_left: None });
    }
}
