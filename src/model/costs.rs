//! What the compiles and links of a component are expected to cost, from a profile or from earlier builds.

use std::collections::HashMap;
use std::time::Duration;

use camino::Utf8Path;

/// By the path of the job's output, from the component's folder.
pub type Costs = HashMap<String, Expected>;

#[derive(Clone, Copy, Debug)]
pub struct Expected {
    pub time: Duration,
    pub memory: u64,
    /// The time of the longest chain of commands that must wait for this job.
    pub chain_after: Duration,
}

/// Groups the outputs whose costs change alike with the compiler and the targets: `cpp` for `a.cpp.o`, `hip` for `a.hip.o`.
pub fn language(output: &str) -> &str {
    Utf8Path::new(output).file_stem().and_then(|stem| Utf8Path::new(stem).extension()).unwrap_or_default()
}

/// How measured costs compare with expected ones, for each language.
#[derive(Default)]
pub struct Calibration {
    by_language: HashMap<String, Sums>,
    all: Sums,
}

#[derive(Clone, Copy, Default)]
struct Sums {
    measured: f64,
    expected: f64,
    count: f64,
}

impl Sums {
    fn add(&mut self, measured: f64, expected: f64) {
        *self =
            Self { measured: self.measured + measured, expected: self.expected + expected, count: self.count + 1.0 };
    }

    /// Moves from `prior` to the measured ratio as jobs come in, so that one odd file does not decide it.
    fn ratio(self, prior: f64) -> f64 {
        const PRIOR_JOBS: f64 = 3.0;
        if self.expected == 0.0 {
            return prior;
        }
        (self.count * self.measured / self.expected + PRIOR_JOBS * prior) / (self.count + PRIOR_JOBS)
    }
}

impl Calibration {
    pub fn learn(&mut self, output: &str, measured: f64, expected: f64) {
        self.all.add(measured, expected);
        self.by_language.entry(language(output).to_owned()).or_default().add(measured, expected);
    }

    /// What to multiply this output's expected cost by. A language that has not been seen yet follows the others.
    pub fn factor(&self, output: &str) -> f64 {
        let overall = self.all.ratio(1.0);
        self.by_language.get(language(output)).map_or(overall, |sums| sums.ratio(overall))
    }
}
