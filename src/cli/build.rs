//! `wheelkiln build` and `wheelkiln fetch`

use std::num::NonZeroU32;

use clap::Args;

use super::cells;
use super::follow::follow_to_end;
use super::options::{Global, Selection};
use crate::error::{Error, Kind, Lack, Result};
use crate::event::Event;
use crate::model::env::Variables;
use crate::model::secrets::Secrets;
use crate::resolve::Draft;
use crate::run::FailedCheck;
use crate::slurm::requeue::Try;
use crate::sys::env;
use crate::{build, workspace};

#[derive(Args)]
pub struct Build {
    #[command(flatten)]
    selection: Selection,
    /// In a Slurm job, requeue it on USR1 or preemption, for up to this many tries in all
    #[arg(long, value_name = "TRIES", hide_short_help = true)]
    requeue: Option<NonZeroU32>,
}

impl Build {
    pub fn run(self, global: &Global) -> Result<()> {
        let this_try = self.requeue.map(|most| Try::begin(most.get())).transpose()?;
        let cells = cells::of(global, self.selection)?;
        // Progress is counted in files. Some compiles pass no launcher, and others only redo what an earlier try had done.
        let watched: Vec<_> =
            cells.iter().filter(|_| this_try.is_some()).map(|cell| cell.draft.request.folders.clone()).collect();
        let count_files = || watched.iter().map(workspace::built_files).sum::<usize>();
        let (files_before, mut finished_a_step) = (count_files(), false);
        let mut watch = |event: &Event| finished_a_step |= matches!(event, Event::StepFinished { .. });
        let outcome = cells::each(global, cells, |draft| {
            let folders = draft.request.folders.clone();
            follow_to_end(global, &folders, &mut watch, |events| build::build(draft, FailedCheck::Stops, events))
        });
        outcome.map_err(with_resume_command).map_err(|error| match &this_try {
            Some(this_try) => this_try.end(error, finished_a_step || count_files() != files_before),
            None => error,
        })
    }
}

pub fn fetch(global: &Global, selection: Selection) -> Result<()> {
    cells::each(global, cells::of(global, selection)?, |draft| fetch_one(global, draft))
}

pub fn fetch_one(global: &Global, draft: Draft) -> Result<()> {
    let folders = draft.request.folders.clone();
    follow_to_end(global, &folders, |_| {}, |events| build::fetch(draft, events))
}

/// Adds the command that resumes a failed build.
fn with_resume_command(error: Error) -> Error {
    if error.kind != Kind::Failed {
        return error;
    }
    error.note(format!("after fixing it, resume with: wheelkiln {}", own_arguments().join(" ")))
}

/// Adds the command that downloads what the host lacks, if that would help.
pub fn with_provision_command(error: Error) -> Error {
    if error.lack != Some(Lack::Toolchain) {
        return error;
    }
    error.note(format!("to have wheelkiln download the tools, with no root, run:\n    {}", provision_command()))
}

/// This command, as a build with `--provision`.
pub fn provision_command() -> String {
    let mut words = own_arguments();
    if let Some(command) = words.iter_mut().find(|word| *word == "doctor") {
        *command = "build".into();
    }
    words.insert(words.iter().position(|word| word == "--").unwrap_or(words.len()), "--provision".into());
    format!("wheelkiln {}", words.join(" "))
}

/// This command's arguments, quoted for a shell and with no secrets.
fn own_arguments() -> Vec<String> {
    let words: Vec<_> = std::env::args_os().skip(1).map(|arg| arg.to_string_lossy().into_owned()).collect();
    let secrets = Secrets::in_arguments(&words, &env::all());
    words.iter().scan(Variables::new(), |needed, word| Some(secrets.quote(word, needed))).collect()
}
