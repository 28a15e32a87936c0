//! Runs a command for each cell of a matrix, with the modules that the profile asks for.

use std::time::Instant;

use serde_json::json;

use super::options::Global;
use super::selection::Selection;
use crate::error::{Error, Result};
use crate::event::Event;
use crate::host::modules;
use crate::resolve::Draft;
use crate::resolve::matrix::{self, Cell};
use crate::sys::env;
use crate::sys::process::Process;
use crate::ui::{self, Reporter};

/// Lists the modules that an earlier image of this process has loaded, whose names may have been aliases.
const LOADED_VARIABLE: &str = "WHEELKILN_MODULES";

/// Where there is no matrix, this gives one cell with no name.
pub fn of(global: &Global, selection: &mut Selection) -> Result<Vec<Cell>> {
    let drafts = selection.drafts(global)?;
    drafts.iter().take(1).try_for_each(load_modules)?;
    matrix::cells(&drafts, global.cell.as_deref())
}

/// The only cell's draft, for a command that cannot work on a whole matrix.
pub fn one(global: &Global, mut selection: Selection) -> Result<Draft> {
    match &of(global, &mut selection)?[..] {
        [cell] => Ok(cell.draft.clone()),
        cells => {
            let names: Vec<_> = cells.iter().filter_map(|cell| cell.name.as_deref()).collect();
            Err(Error::input("this is a matrix").help(format!("choose one with --cell: {}", names.join(", "))))
        }
    }
}

/// Starts this program again with the build's modules loaded, so that every search for a program or toolkit sees them.
pub fn load_modules(draft: &Draft) -> Result<()> {
    let mut wanted = draft.profile_settings()?.modules;
    wanted.extend(draft.request.modules.iter().cloned());
    let mut exported = env::all();
    if wanted.iter().all(|name| modules::is_loaded(name, &exported))
        || env::var(LOADED_VARIABLE) == Some(wanted.join(" "))
    {
        return Ok(());
    }
    for name in &wanted {
        exported = modules::load(name, &exported)?;
    }
    let again = Process::new(env::current_exe()?).args(std::env::args_os().skip(1));
    Err(again.only_envs(&exported).env(LOADED_VARIABLE, wanted.join(" ")).exec())
}

/// Cells run one after the other, so that each has the whole budget and finds the others' objects in the cache.
pub fn each(global: &Global, cells: Vec<Cell>, mut work: impl FnMut(Draft) -> Result<()>) -> Result<()> {
    let mut rows = Vec::new();
    let is_alone = cells.len() == 1;
    for Cell { name, draft } in cells {
        let Some(name) = name.filter(|_| !is_alone) else { return work(draft) };
        Reporter::new(global.style()).show(&Event::Cell { name: name.clone() });
        let start = Instant::now();
        match work(draft) {
            Err(error) if error.is_stop() => return Err(error),
            outcome => rows.push(Row {
                name,
                seconds: start.elapsed().as_secs_f64(),
                error: outcome.inspect_err(ui::print_error).err(),
            }),
        }
    }
    sum_up(global, rows)
}

pub struct Row {
    pub name: String,
    pub seconds: f64,
    pub error: Option<Error>,
}

/// Fails as the first cell that failed did.
pub fn sum_up(global: &Global, rows: Vec<Row>) -> Result<()> {
    if global.json {
        let describe = |row: &Row| {
            let (status, error) = (
                row.error.as_ref().map_or(0, |error| error.kind.exit_status()),
                row.error.as_ref().map(Error::to_string),
            );
            json!({ "name": row.name, "status": status, "seconds": row.seconds, "error": error })
        };
        ui::result_json(&json!({ "event": "matrix", "cells": rows.iter().map(describe).collect::<Vec<_>>() }));
    } else {
        ui::table(rows.iter().map(|row| {
            let outcome = row.error.as_ref().map_or("done".into(), |error| format!("failed: {error}"));
            [row.name.clone(), ui::duration(row.seconds), outcome]
        }));
    }
    let count = rows.len();
    let failed: Vec<_> = rows.into_iter().filter_map(|row| Some((row.name, row.error?))).collect();
    failed.first().map_or(Ok(()), |(name, error)| {
        Err(Error::failed(format!("{} of {count} cells failed", failed.len()))
            .kind(error.kind)
            .help(format!("`wheelkiln logs --cell {name}` prints the first one's log; --cell also builds one alone")))
    })
}
