//! `wheelkiln plan`

use clap::Args;

use super::cells;
use super::follow::follow_notes;
use super::options::{Global, Selection};
use crate::error::{Error, Kind, Result};
use crate::plan::script;
use crate::resolve::matrix;
use crate::resolve::request::Purpose;
use crate::run::{self, Forecast};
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
    pub fn run(self, global: &Global) -> Result<()> {
        if self.script && global.json {
            return Err(Error::input("a plan is printed as a script or as JSON").help("leave out --script or --json"));
        }
        if self.script {
            let mut request = cells::one(global, self.selection)?;
            request.folders.work = request.folders.for_scripts();
            let Forecast { build, steps, .. } =
                follow_notes(global, move |events| run::forecast(&request, Purpose::Script, events))?;
            let steps: Vec<_> = steps.into_iter().map(|(step, _)| step).collect();
            ui::result(script::render(&build, &steps).trim_end());
            return Ok(());
        }
        let request = self.selection.request(global)?;
        if let Err(error) = cells::load_modules(&request) {
            if error.kind != Kind::Host {
                return Err(error);
            }
            ui::message(format_args!("note: {error}, so a build would stop here"));
        }
        cells::each(global, matrix::cells(&request, global.cell.as_deref())?, |request| {
            let forecast = follow_notes(global, move |events| run::forecast(&request, Purpose::Plan, events))?;
            let print = if global.json { ui::plan::print_json } else { ui::plan::print };
            print(&forecast);
            Ok(())
        })
    }
}
