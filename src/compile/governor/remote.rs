//! The slots on distcc servers. They are counted apart from this machine's cores and memory.

use std::time::{Duration, Instant};

use crate::model::server::Server;

/// How long a server that failed is left alone.
const REST: Duration = Duration::from_mins(1);

struct Slots {
    server: Server,
    taken: usize,
    failed_at: Option<Instant>,
}

pub struct Remote(Vec<Slots>);

impl Remote {
    pub fn new(servers: &[Server]) -> Self {
        Self(servers.iter().map(|server| Slots { server: server.clone(), taken: 0, failed_at: None }).collect())
    }

    /// A slot on the server that is the least busy.
    pub fn take(&mut self) -> Option<String> {
        let is_free = |slots: &&mut Slots| {
            slots.taken < slots.server.slots && slots.failed_at.is_none_or(|failed| failed.elapsed() > REST)
        };
        let slots = self.0.iter_mut().filter(is_free).min_by_key(|slots| slots.taken * 1000 / slots.server.slots)?;
        slots.taken += 1;
        Some(slots.server.spec.clone())
    }

    /// Returns whether this is the server's first failure.
    pub fn give_back(&mut self, spec: &str, has_failed: bool) -> bool {
        let Some(slots) = self.0.iter_mut().find(|slots| slots.server.spec == spec && slots.taken > 0) else {
            return false;
        };
        slots.taken -= 1;
        has_failed && slots.failed_at.replace(Instant::now()).is_none()
    }
}
