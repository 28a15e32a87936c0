//! How much of the machine one build may use.

use std::num::NonZeroUsize;

use bytesize::{ByteSize, GIB, KIB, MIB, TIB};
use serde::Serialize;

use crate::error::{Error, Result};

/// Room for a compile that nobody watches. PyTorch's largest files need a little over 2 GiB.
const MEMORY_PER_JOB: u64 = 5 * GIB / 2;
/// A job that waits takes a few processes, and login nodes often allow 4,096.
const MOST_WAITING: usize = 1024;
/// Generous memory for a job that waits, or that is paused because it passes no launcher.
const MEMORY_PER_WAITING: u64 = 64 * MIB;

/// What this process is allowed.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    pub cores: usize,
    pub memory: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct Budget {
    pub jobs: usize,
    pub memory: u64,
    /// The job count that upstream is given, so that the governor has files to choose from.
    pub lookahead: usize,
    /// A job count that is safe with no governor.
    pub unwatched_jobs: usize,
    /// Compiles on other machines, which take no local core or memory.
    pub remote_jobs: usize,
}

impl Budget {
    pub fn new(limits: Limits, jobs: Option<NonZeroUsize>, memory: Option<u64>) -> Self {
        let memory = memory.unwrap_or(limits.memory);
        let count = |memory: u64, each: u64| usize::try_from(memory / each).unwrap_or(usize::MAX);
        let unwatched_jobs = jobs.map_or(limits.cores.min(count(memory, MEMORY_PER_JOB)).max(1), NonZeroUsize::get);
        let jobs = jobs.map_or(limits.cores, NonZeroUsize::get);
        let waiting = jobs.saturating_add(4).saturating_mul(16);
        let lookahead = waiting.min(MOST_WAITING).min(count(limits.memory, MEMORY_PER_WAITING)).max(jobs);
        Self { jobs, memory, lookahead, unwatched_jobs, remote_jobs: 0 }
    }

    pub fn with_remote_jobs(self, remote_jobs: usize) -> Self {
        Self { remote_jobs, lookahead: self.lookahead + remote_jobs.min(MOST_WAITING), ..self }
    }

    /// Says where this budget asks for more than the process is allowed.
    pub fn excess(self, limits: Limits) -> Vec<String> {
        let mut warnings = Vec::new();
        if self.jobs > limits.cores {
            warnings
                .push(format!("{} jobs is more than the {} cores that this process may use", self.jobs, limits.cores));
        }
        if self.memory > limits.memory {
            let (asked, allowed) = (ByteSize(self.memory), ByteSize(limits.memory));
            warnings.push(format!("{asked} is more than the {allowed} of memory that this process may use"));
        }
        warnings
    }
}

/// Reads a size such as `16G` or `1.5GiB`. Units are powers of 1024, as Slurm's and `free`'s are.
pub fn parse_size(text: &str) -> Result<u64> {
    let lower = text.trim().to_lowercase();
    let (number, unit) = lower.split_at(lower.find(char::is_alphabetic).unwrap_or(lower.len()));
    let scale = match unit.trim_end_matches('b').trim_end_matches('i') {
        "k" => Some(KIB),
        "m" => Some(MIB),
        "g" => Some(GIB),
        "t" => Some(TIB),
        _ => None,
    };
    scale
        .and_then(|scale| format!("{} KiB", number.trim()).parse::<ByteSize>().ok()?.0.checked_mul(scale / KIB))
        .filter(|bytes| *bytes > 0)
        .ok_or_else(|| Error::input("a size is a number above zero with a unit, such as 16G or 512M"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_are_binary_and_need_a_unit() {
        assert_eq!(["16G", "16 GiB", "16gb", "16384M"].map(|text| parse_size(text).unwrap()), [16 * GIB; 4]);
        assert_eq!(parse_size("1.5G").unwrap(), 3 * GIB / 2);
        for text in ["", "16", "0G", "-1G", "G", "16X", "99999999999999T"] {
            assert!(parse_size(text).is_err(), "{text}");
        }
    }

    #[test]
    fn the_scarcer_of_cores_and_memory_sets_the_unwatched_jobs() {
        let jobs = |cores, memory| Budget::new(Limits { cores, memory }, None, None).unwatched_jobs;
        assert_eq!([jobs(64, 32 * GIB), jobs(4, 32 * GIB), jobs(4, GIB)], [12, 4, 1]);
    }
}
