//! Decides which waiting jobs may start. It knows nothing of sockets, processes or the clock.

use std::collections::{BTreeSet, VecDeque};

pub type Ticket = u64;

/// Admits jobs in the order of their arrival, up to a fixed count.
pub struct Policy {
    limit: usize,
    waiting: VecDeque<Ticket>,
    running: BTreeSet<Ticket>,
}

impl Policy {
    pub fn new(limit: usize) -> Self {
        Self { limit, waiting: VecDeque::new(), running: BTreeSet::new() }
    }

    /// Queues a job, and returns those that may start now.
    pub fn arrive(&mut self, ticket: Ticket) -> Vec<Ticket> {
        self.waiting.push_back(ticket);
        self.admit()
    }

    /// Forgets a job, running or still waiting, and returns those that may start now.
    pub fn leave(&mut self, ticket: Ticket) -> Vec<Ticket> {
        if !self.running.remove(&ticket) {
            self.waiting.retain(|waiting| *waiting != ticket);
        }
        self.admit()
    }

    fn admit(&mut self) -> Vec<Ticket> {
        let room = self.limit.saturating_sub(self.running.len()).min(self.waiting.len());
        let admitted: Vec<_> = self.waiting.drain(..room).collect();
        self.running.extend(&admitted);
        admitted
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]
        /// Each move is an arrival, or the end of one of the jobs that are there.
        #[test]
        fn never_passes_the_limit_idles_or_overtakes(limit in 1..5_usize, moves in prop::collection::vec(any::<Option<prop::sample::Index>>(), 0..80)) {
            let mut policy = Policy::new(limit);
            let (mut present, mut started) = (Vec::new(), Vec::new());
            for (ticket, leaving) in (0..).zip(moves) {
                if let Some(index) = leaving.filter(|_| !present.is_empty()) {
                    started.extend(policy.leave(present.remove(index.index(present.len()))));
                } else {
                    present.push(ticket);
                    started.extend(policy.arrive(ticket));
                }
                let running = present.iter().filter(|ticket| started.contains(ticket)).count();
                prop_assert_eq!(running, present.len().min(limit));
            }
            prop_assert!(started.is_sorted_by(|first, second| first < second));
        }
    }
}
