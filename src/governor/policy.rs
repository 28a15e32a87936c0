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
