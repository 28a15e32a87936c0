//! `wheelkiln logs`

use std::time::Duration;

use clap::Args;

use super::options::Global;
use crate::error::{Error, Result};
use crate::model::step::Phase;
use crate::sys::claim::Claim;
use crate::ui;
use crate::workspace;
use crate::workspace::journal::{self, Journal, State};

#[derive(Args)]
pub struct Logs {
    /// The component [default: the last one that was worked on]
    component: Option<String>,
    /// The step [default: the one that runs or failed, else the build]
    step: Option<String>,
    /// Keep printing for as long as the step runs
    #[arg(short, long)]
    follow: bool,
    /// Print where the log is, not what it says
    #[arg(long, conflicts_with = "follow")]
    path: bool,
}

impl Logs {
    pub fn run(self, global: &Global) -> Result<()> {
        let folders = global.folders()?;
        let mut entries = journal::all_entries(&folders)?;
        if let Some(name) = &self.component {
            workspace::require_component(&folders, name)?;
            entries.retain(|(id, _)| id.component == *name);
        }
        if let Some(name) = &self.step {
            let known: Vec<_> = entries.iter().map(|(id, _)| id.phase.to_string()).collect();
            if !known.contains(name) {
                return Err(Error::input(format!("no step `{name}` has run for that component")).suggest(name, known));
            }
            entries.retain(|(id, _)| id.phase.to_string() == *name);
        }
        let (id, entry) = entries
            .into_iter()
            .max_by_key(|(id, entry)| {
                (entry.state != State::Done, entry.state == State::Done && id.phase == Phase::Build, entry.started)
            })
            .ok_or_else(|| {
                Error::input(format!("nothing has been built in {}", folders.work))
                    .help("run `wheelkiln build` first, or name that build's folder with --work")
            })?;
        if global.json {
            ui::result_json(&serde_json::json!({ "component": id.component, "step": id.phase, "log": entry.log }));
            return Ok(());
        }
        if self.path {
            ui::result(entry.log);
            return Ok(());
        }

        let log = fs_err::File::open(&entry.log).map_err(|error| {
            Error::input(format!("the log of {id} is gone"))
                .note(error)
                .help("the step writes a new one when it next runs")
        })?;
        loop {
            let goes_on = self.follow
                && Claim::is_held(&folders.lock())
                && Journal::entry(&folders, &id)?.is_some_and(|entry| entry.state == State::Running);
            if !ui::result_stream(&log) || !goes_on {
                return Ok(());
            }
            std::thread::sleep(Duration::from_millis(200));
        }
    }
}
