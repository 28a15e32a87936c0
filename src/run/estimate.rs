//! Estimates the time left in a build from what its remaining jobs are expected to cost.
//!
//! This module has no clock and reads no file, so the replay of a trace runs this very code.
#![expect(clippy::cast_precision_loss, reason = "an estimate")]

use std::collections::HashMap;
use std::time::Duration;

use crate::model::budget::Budget;
use crate::model::costs::{Calibration, Costs};

pub struct Estimate {
    /// The jobs that have not ended yet.
    pending: Costs,
    /// When each running job started, in seconds on the caller's clock.
    running: HashMap<String, f64>,
    budget: Budget,
    times: Calibration,
    /// The count and the seconds of the jobs that had no expected cost.
    unexpected: (f64, f64),
}

impl Estimate {
    pub fn new(pending: Costs, budget: Budget) -> Self {
        Self { pending, running: HashMap::new(), budget, times: Calibration::default(), unexpected: (0.0, 0.0) }
    }

    pub fn started(&mut self, output: String, now: f64) {
        self.running.insert(output, now);
    }

    /// `seconds` is `None` for a cache hit, which says nothing of the machine's speed.
    pub fn ended(&mut self, output: &str, seconds: Option<f64>) {
        self.running.remove(output);
        match (self.pending.remove(output), seconds) {
            (Some(expected), Some(seconds)) => self.times.learn(output, seconds, expected.time.as_secs_f64()),
            (None, Some(seconds)) => self.unexpected = (self.unexpected.0 + 1.0, self.unexpected.1 + seconds),
            (_, None) => {}
        }
    }

    /// `commands` is how many the build tool still has to run. `None` if the expected jobs are far more than that.
    pub fn time_left(&self, commands: u64, now: f64) -> Option<Duration> {
        let (commands, pending) = (commands as f64, self.pending.len() as f64);
        if self.pending.is_empty() || pending > 2.0 * commands {
            return None;
        }
        let (mut work, mut memory_seconds, mut chain) = (0.0, 0.0, 0.0_f64);
        for (output, expected) in &self.pending {
            let factor = self.times.factor(output);
            let elapsed = self.running.get(output).map_or(0.0, |start| now - start);
            let seconds = (expected.time.as_secs_f64() * factor - elapsed).max(0.0);
            work += seconds;
            memory_seconds += seconds * expected.memory as f64;
            chain = chain.max(seconds + expected.chain_after.as_secs_f64() * factor);
        }
        // Another version or other options have more or fewer files. An unexpected job is taken to cost the mean so far.
        let each_other = (self.unexpected.1 + work / pending) / (self.unexpected.0 + 1.0);
        let all_work =
            if commands < pending { work * commands / pending } else { work + (commands - pending) * each_other };

        let by_cores = all_work / (self.budget.jobs + self.budget.remote_jobs) as f64;
        let by_memory = memory_seconds / self.budget.memory as f64;
        Duration::try_from_secs_f64(by_cores.max(by_memory).max(chain)).ok()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::budget::Limits;
    use crate::model::costs::Expected;

    /// A hundred light C++ files, and ten heavy HIP files with a link after them.
    fn estimate(cores: usize, gib: u64) -> Estimate {
        let cost = |seconds, after| Expected {
            time: Duration::from_secs(seconds),
            memory: 1 << 30,
            chain_after: Duration::from_secs(after),
        };
        let light = (0..100).map(|number| (format!("{number}.cpp.o"), cost(1, 0)));
        let heavy = (0..10).map(|number| (format!("{number}.hip.o"), cost(90, 30)));
        Estimate::new(light.chain(heavy).collect(), Budget::new(Limits { cores, memory: gib << 30 }, None, None))
    }

    fn seconds(estimate: &Estimate, commands: u64) -> u64 {
        estimate.time_left(commands, 0.0).unwrap().as_secs()
    }

    #[test]
    fn the_tightest_of_cores_memory_and_the_longest_chain_counts() {
        assert_eq!(
            [(2, 64), (64, 4), (64, 64)].map(|(cores, gib)| seconds(&estimate(cores, gib), 110)),
            [500, 250, 120]
        );
    }

    #[test]
    fn heavy_files_at_the_end_are_foreseen_at_this_machines_speed() {
        let mut estimate = estimate(2, 64);
        (0..100).for_each(|number| estimate.ended(&format!("{number}.cpp.o"), (number < 97).then_some(2.0)));
        assert!((880..=900).contains(&seconds(&estimate, 10)), "{}", seconds(&estimate, 10));
    }

    #[test]
    fn what_running_jobs_have_done_is_not_counted_again() {
        let mut estimate = estimate(64, 64);
        (0..10).for_each(|number| estimate.started(format!("{number}.hip.o"), -80.0));
        assert_eq!(seconds(&estimate, 110), 40);
    }

    #[test]
    fn files_that_were_not_expected_cost_what_their_like_did() {
        let mut estimate = estimate(2, 64);
        (0..999).for_each(|number| estimate.ended(&format!("{number}.c.o"), Some(0.1)));
        assert_eq!(seconds(&estimate, 1110), 554);
        assert_eq!(estimate.time_left(4, 0.0), None);
    }
}
