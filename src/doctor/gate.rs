//! Reports each of the doctor's findings once, and stops the build at a problem.

use super::findings::Findings;
use crate::error::Result;
use crate::event::Events;

pub struct Gate<'a> {
    pub findings: Findings,
    /// The count of warnings that have been reported.
    reported: usize,
    force: bool,
    events: &'a Events,
}

impl<'a> Gate<'a> {
    pub fn new(findings: Findings, force: bool, events: &'a Events) -> Self {
        Self { findings, reported: 0, force, events }
    }

    pub fn pass(&mut self) -> Result<()> {
        if self.force {
            for problem in std::mem::take(&mut self.findings.problems) {
                self.findings.warn(format!("going ahead, although {problem}"));
            }
        }
        self.findings.warnings[self.reported..].iter().for_each(|warning| self.events.note(warning));
        self.reported = self.findings.warnings.len();
        self.findings.to_result()
    }
}
