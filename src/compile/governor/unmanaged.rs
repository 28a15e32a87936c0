//! Holds back the build's workers that pass no launcher, such as code generators and compilers called by a full path.
//!
//! Upstream starts many more of them than is safe, since it is given a high job count. They cannot be queued again,
//! so those beyond a safe count are paused.

use std::collections::HashSet;

use nix::sys::signal::Signal;

use crate::sys::process_tree::{self, Sample};

/// Shells, wrappers and launchers stay below this much memory of their own.
const SMALLEST_WORKER: u64 = 16 << 20;

pub struct Unmanaged {
    allowed: usize,
    paused: HashSet<u32>,
}

impl Unmanaged {
    pub fn new(allowed: usize) -> Self {
        Self { allowed, paused: HashSet::new() }
    }

    pub fn any_paused(&self) -> bool {
        !self.paused.is_empty()
    }

    /// Lets the oldest workers among `processes` run, and returns the memory that all of them hold.
    pub fn hold(&mut self, processes: &[u32]) -> u64 {
        let mut was_paused = std::mem::take(&mut self.paused);
        // A sleeping process does not count, since it may be waiting for a paused process.
        let is_worker = |(pid, sample): &(u32, Sample)| {
            sample.own > SMALLEST_WORKER && (sample.is_busy || was_paused.contains(pid))
        };
        let workers: Vec<_> =
            processes.iter().filter_map(|pid| Some((*pid, Sample::of(*pid)?))).filter(is_worker).collect();
        for (pid, _) in workers.iter().skip(self.allowed) {
            self.paused.insert(*pid);
            if !was_paused.remove(pid) {
                process_tree::signal(*pid, Signal::SIGSTOP);
            }
        }
        for pid in was_paused {
            process_tree::signal(pid, Signal::SIGCONT);
        }
        workers.iter().map(|(_, sample)| sample.own).sum()
    }
}

impl Drop for Unmanaged {
    fn drop(&mut self) {
        self.hold(&[]);
    }
}
