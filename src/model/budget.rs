//! How much of the machine one build may use.

use std::num::NonZeroUsize;

use bytesize::{ByteSize, GIB, KIB, MIB, TIB};
use serde::Serialize;

use crate::error::{Error, Result};

/// Room for one compile. PyTorch's largest files need a little over 2 GiB.
const MEMORY_PER_JOB: u64 = 5 * GIB / 2;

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
}

impl Budget {
    pub fn new(limits: Limits, jobs: Option<NonZeroUsize>, memory: Option<u64>) -> Self {
        let memory = memory.unwrap_or(limits.memory);
        let fitting = usize::try_from(memory / MEMORY_PER_JOB).unwrap_or(usize::MAX);
        Self { jobs: jobs.map_or(limits.cores.min(fitting).max(1), NonZeroUsize::get), memory }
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
    fn the_scarcer_of_cores_and_memory_sets_the_jobs() {
        let jobs = |cores, memory| Budget::new(Limits { cores, memory }, None, None).jobs;
        assert_eq!([jobs(64, 32 * GIB), jobs(4, 32 * GIB), jobs(4, GIB)], [12, 4, 1]);
    }
}
