//! `wheelkiln plan`

use clap::Args;

use super::cells;
use super::follow::follow_notes;
use super::options::Global;
use super::selection::Selection;
use crate::build::{self, Forecast};
use crate::error::{Error, Kind, Result};
use crate::plan::script;
use crate::resolve::Purpose;
use crate::resolve::matrix;
use crate::ui;

#[derive(Args)]
pub struct Plan {
    #[command(flatten)]
    selection: Selection,
    /// Print a plain bash script that does the same build
    #[arg(long)]
    script: bool,
}

impl Plan {
    pub fn run(mut self, global: &Global) -> Result<()> {
        if self.script && global.json {
            return Err(Error::input("a plan is printed as a script or as JSON").help("leave out --script or --json"));
        }
        if self.script {
            let mut draft = cells::one(global, self.selection)?;
            draft.request.folders.work = draft.request.folders.for_scripts();
            let Forecast { build, steps, .. } =
                follow_notes(global, move |events| build::forecast(draft, Purpose::Script, events))?;
            let steps: Vec<_> = steps.into_iter().map(|(step, _)| step).collect();
            ui::result(script::render(&build, &steps).trim_end());
            return Ok(());
        }
        let drafts = self.selection.drafts(global)?;
        if let Err(error) = cells::load_modules(&drafts[0]) {
            if error.kind != Kind::Host {
                return Err(error);
            }
            ui::message(format_args!("note: {error}, so a build would stop here"));
        }
        cells::each(global, matrix::cells(&drafts, global.cell.as_deref())?, |draft| {
            let forecast = follow_notes(global, move |events| build::forecast(draft, Purpose::Plan, events))?;
            if global.json {
                ui::plan::print_json(&forecast);
            } else {
                ui::plan::print(&forecast, global.style().verbose);
            }
            Ok(())
        })
    }
}
