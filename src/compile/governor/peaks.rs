//! Guesses the memory of a job that has no history, from what similar jobs have needed so far.

use std::collections::{HashMap, VecDeque};

/// The memory that a compiler needs for a small file.
const LEAST: u64 = 64 << 20;
/// A project's parts differ, so only a family's recent jobs count.
const REMEMBERED: usize = 64;

/// The groups that a job belongs to: its neighbours, then all that its tool does with such files.
pub type Families = [String; 2];

#[derive(Default)]
pub struct Peaks {
    by_family: HashMap<String, VecDeque<u64>>,
}

impl Peaks {
    pub fn learn(&mut self, families: &Families, peak: u64) {
        for family in families {
            let peaks = self.by_family.entry(family.clone()).or_default();
            if peaks.len() == REMEMBERED {
                peaks.pop_front();
            }
            peaks.push_back(peak);
        }
    }

    /// The mean peak of the similar jobs that grew as far as `reached`.
    /// So a job that outgrows the light files is at once expected to need as much as the heavy files did.
    pub fn expect(&self, families: &Families, reached: u64) -> Option<u64> {
        let mean = |peaks: &VecDeque<u64>| {
            let alike = peaks.iter().filter(|peak| **peak >= reached - reached / 10);
            let (count, sum) = alike.fold((0, 0), |(count, sum), peak| (count + 1, sum + peak));
            u64::checked_div(sum, count)
        };
        self.known(families).find_map(mean)
    }

    /// What the job needs if it is as light as any of its kind.
    pub fn least(&self, families: &Families) -> u64 {
        self.known(families).flatten().copied().min().unwrap_or(LEAST)
    }

    fn known(&self, families: &Families) -> impl Iterator<Item = &VecDeque<u64>> {
        families.iter().filter_map(|family| self.by_family.get(family))
    }
}
