//! Counts what came of a step's compiles.

use std::fmt;

use crate::model::job::{Compile, Header, Work};

#[derive(Clone, Copy, Default)]
pub struct Tally {
    compiles: u64,
    cache_hits: u64,
    failed_headers: u64,
    full_headers: u64,
    requeued: u64,
}

impl Tally {
    pub fn count(&mut self, compile: &Compile) {
        if compile.job.work == Work::Compile && compile.usage.status == 0 {
            self.compiles += 1;
            self.cache_hits += u64::from(compile.usage.cached);
            self.failed_headers += u64::from(compile.usage.header == Some(Header::Failed));
            self.full_headers += u64::from(compile.usage.header == Some(Header::Full));
        }
    }

    pub fn count_requeued(&mut self) {
        self.requeued += 1;
    }

    pub fn is_empty(self) -> bool {
        self.compiles == 0
    }
}

impl fmt::Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let rate = (self.cache_hits * 100).checked_div(self.compiles).unwrap_or(0);
        write!(f, "{} compiled, {} of them from the cache: {rate}%", self.compiles, self.cache_hits)?;
        if self.failed_headers > 0 {
            write!(f, "; {} without their precompiled header", self.failed_headers)?;
        }
        if self.full_headers > 0 {
            write!(f, "; {} again with torch's full headers", self.full_headers)?;
        }
        if self.requeued > 0 {
            write!(f, "; {} stopped and started again", self.requeued)?;
        }
        Ok(())
    }
}
