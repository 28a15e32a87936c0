//! `wheelkiln status`

use camino::Utf8PathBuf;
use serde::Serialize;
use serde_json::json;

use super::options::Global;
use crate::error::Result;
use crate::model::step::StepId;
use crate::run::journal::{self, State};
use crate::sys::lock::Lock;
use crate::{ui, wheel};

#[derive(Serialize)]
struct Row {
    #[serde(flatten)]
    id: StepId,
    state: State,
    seconds: f64,
    log: Utf8PathBuf,
}

pub fn run(global: &Global) -> Result<()> {
    let folders = global.folders()?;
    let running = Lock::is_held(&folders.lock());
    let rows: Vec<_> = journal::all_entries(&folders)?
        .into_iter()
        .map(|(id, entry)| match entry.state {
            State::Running if running => {
                Row { id, state: State::Running, seconds: entry.seconds_since_start(), log: entry.log }
            }
            // Its driver was killed, and could not say so.
            State::Running => Row { id, state: State::Stopped, seconds: entry.seconds, log: entry.log },
            state => Row { id, state, seconds: entry.seconds, log: entry.log },
        })
        .collect();
    let wheels = wheel::list(&folders.out);

    if global.json {
        ui::result_json(&json!({ "running": running, "steps": rows, "wheels": wheels }));
        return Ok(());
    }
    if rows.is_empty() {
        ui::result(format_args!("nothing has been built in {}", folders.work));
    }
    ui::table(rows.iter().map(|row| {
        let log = if row.state == State::Done { "" } else { row.log.as_str() };
        [
            row.id.component.clone(),
            row.id.phase.to_string(),
            row.state.to_string(),
            ui::duration(row.seconds),
            log.to_owned(),
        ]
    }));
    wheels.iter().for_each(ui::result);
    Ok(())
}
