//! `wheelkiln build` and `wheelkiln fetch`

use std::num::NonZeroU32;

use clap::Args;

use super::cells;
use super::follow::follow_to_end;
use super::options::Global;
use super::requeue::Requeue;
use super::selection::Selection;
use crate::build;
use crate::error::{Error, Kind, Lack, Result};
use crate::model::env::Variables;
use crate::model::secrets::Secrets;
use crate::resolve::Draft;
use crate::run::FailedCheck;
use crate::sys::env;

#[derive(Args)]
pub struct Build {
    #[command(flatten)]
    selection: Selection,
    /// In a Slurm job, requeue it on USR1 or preemption, for up to this many tries in all
    #[arg(long, value_name = "TRIES", hide_short_help = true)]
    requeue: Option<NonZeroU32>,
}

impl Build {
    pub fn run(mut self, global: &Global) -> Result<()> {
        let mut requeue = Requeue::begin(self.requeue)?;
        let cells = cells::of(global, &mut self.selection)?;
        let outcome = cells::each(global, cells, |draft| {
            let folders = draft.request.folders.clone();
            requeue.follow(global, &folders, |events| build::build(draft, FailedCheck::Stops, events))
        });
        requeue.end(outcome.map_err(with_resume_command))
    }
}

pub fn fetch(global: &Global, mut selection: Selection) -> Result<()> {
    cells::each(global, cells::of(global, &mut selection)?, |draft| fetch_one(global, draft))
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
