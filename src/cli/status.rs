//! `wheelkiln status`

use std::collections::BTreeMap;
use std::fmt;

use camino::Utf8PathBuf;
use serde::Serialize;
use serde_json::json;

use super::options::Global;
use crate::error::Result;
use crate::model::step::StepId;
use crate::slurm::{Job, JobState};
use crate::sys::claim::Claim;
use crate::workspace;
use crate::workspace::journal::{self, State};
use crate::workspace::layout::Folders;
use crate::{ui, wheel};

#[derive(Serialize)]
struct Row {
    #[serde(flatten)]
    id: StepId,
    state: State,
    seconds: f64,
    log: Utf8PathBuf,
}

#[derive(Serialize)]
struct Status {
    running: bool,
    steps: Vec<Row>,
    wheels: Vec<Utf8PathBuf>,
    outdated: Vec<Utf8PathBuf>,
    job: Option<Queued>,
}

#[derive(Serialize)]
struct Queued {
    id: String,
    #[serde(flatten)]
    job_state: JobState,
}

pub fn run(global: &Global) -> Result<()> {
    let folders = global.folders()?;
    let cell = |name: String| Ok((name.clone(), read(&folders.cell(&name))?));
    let (own, cells) =
        (read(&folders)?, workspace::cells(&folders).into_iter().map(cell).collect::<Result<BTreeMap<_, _>>>()?);
    if global.json {
        let mut fields = json!(own);
        fields["cells"] = json!(cells);
        ui::result_json(&fields);
        return Ok(());
    }
    if own.steps.is_empty() && cells.is_empty() {
        ui::result(format_args!("nothing has been built in {}", folders.work));
    }
    print(&own);
    ui::table(cells.iter().map(|(name, status)| summary(name, status)));
    Ok(())
}

/// A cell's line: its job, its last step, and its wheels or else that step's log. `--cell` shows all steps.
fn summary(name: &str, Status { steps, wheels, outdated, job, .. }: &Status) -> [String; 5] {
    let open = steps.iter().find(|row| row.state != State::Done);
    let last = open.or(steps.iter().max_by_key(|row| row.id.phase));
    let current = wheels.iter().filter(|wheel| !outdated.contains(wheel)).map(|wheel| wheel.as_str());
    [
        format!("cell {name}"),
        job.as_ref().map(Queued::to_string).unwrap_or_default(),
        last.map_or("no step has run".into(), |row| format!("{} {}", row.id.phase, row.state)),
        ui::duration(steps.iter().fold(0.0, |sum, row| sum + row.seconds)),
        open.map_or_else(|| current.collect::<Vec<_>>().join(" "), |row| row.log.to_string()),
    ]
}

impl fmt::Display for Queued {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "job {}: {}", self.id, self.job_state.state)?;
        self.job_state.reason.iter().try_for_each(|reason| write!(f, " ({reason})"))
    }
}

fn read(folders: &Folders) -> Result<Status> {
    let running = Claim::is_held(&folders.lock());
    let steps = journal::all_entries(folders)?
        .into_iter()
        .map(|(id, entry)| match entry.state {
            State::Running if running => {
                Row { id, state: State::Running, seconds: entry.seconds_since_start(), log: entry.log }
            }
            // The step's driver was killed before it could update the journal.
            State::Running => Row { id, state: State::Stopped, seconds: entry.seconds, log: entry.log },
            state => Row { id, state, seconds: entry.seconds, log: entry.log },
        })
        .collect();
    // On a machine with no Slurm, the steps are still worth showing.
    let job = Job::of(folders)?.and_then(|job| Some(Queued { job_state: job.state().ok()??, id: job.id }));
    Ok(Status { running, steps, wheels: wheel::list(&folders.out), outdated: journal::outdated_wheels(folders)?, job })
}

fn print(Status { steps, wheels, outdated, job, .. }: &Status) {
    if let Some(job) = job {
        ui::result(job);
    }
    ui::table(steps.iter().map(|row| {
        let log = if row.state == State::Done { "" } else { row.log.as_str() };
        [
            row.id.component.clone(),
            row.id.phase.to_string(),
            row.state.to_string(),
            ui::duration(row.seconds),
            log.to_owned(),
        ]
    }));
    for wheel in wheels {
        ui::result(format_args!("{wheel}{}", if outdated.contains(wheel) { "  (out of date)" } else { "" }));
    }
}
