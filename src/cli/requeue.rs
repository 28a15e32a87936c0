//! `--requeue`: watches whether a job's builds move on, and puts the job back in the queue when its time is up.

use std::num::NonZeroU32;

use super::follow::follow_to_end;
use super::options::Global;
use crate::error::Result;
use crate::event::{Event, Events};
use crate::slurm::requeue::Try;
use crate::workspace::{self, layout::Folders};

pub struct Requeue {
    /// `None` without the option.
    this_try: Option<Try>,
    has_moved_on: bool,
}

impl Requeue {
    pub fn begin(tries: Option<NonZeroU32>) -> Result<Self> {
        Ok(Self { this_try: tries.map(|most| Try::begin(most.get())).transpose()?, has_moved_on: false })
    }

    pub fn follow(
        &mut self,
        global: &Global,
        folders: &Folders,
        work: impl FnOnce(&Events) -> Result<()> + Send + 'static,
    ) -> Result<()> {
        // Progress is counted in files. Some compiles pass no launcher, and others only redo what an earlier try had done.
        let is_job = self.this_try.is_some();
        let count_files = || is_job.then(|| workspace::built_files(folders));
        let before = count_files();
        let watch = |event: &Event| self.has_moved_on |= matches!(event, Event::StepFinished { .. });
        let outcome = follow_to_end(global, folders, watch, work);
        self.has_moved_on |= count_files() != before;
        outcome
    }

    pub fn end(self, outcome: Result<()>) -> Result<()> {
        outcome.map_err(|error| match self.this_try {
            Some(this_try) => this_try.end(error, self.has_moved_on),
            None => error,
        })
    }
}
