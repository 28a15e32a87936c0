//! `wheelkiln plan`

use clap::Args;

use super::follow::follow;
use super::options::{Global, Selection};
use crate::error::{Error, Result};
use crate::plan::script;
use crate::run::request::Purpose;
use crate::run::{self, Forecast};
use crate::ui::{self, Reporter, Style};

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
        let mut request = self.selection.request(global)?;
        if self.script {
            request.folders.work = request.folders.for_scripts();
        }
        let purpose = if self.script { Purpose::Script } else { Purpose::Plan };
        // Standard output holds the plan alone.
        let mut notes = Reporter::new(Style { json: false, ..global.style() });
        let forecast = follow(|event| notes.show(event), move |events| run::forecast(&request, purpose, events))?;
        if self.script {
            let Forecast { context, steps, .. } = forecast;
            let steps: Vec<_> = steps.into_iter().map(|(step, _)| step).collect();
            ui::whole_result(&script::render(&context, &steps))?;
        } else if global.json {
            ui::plan::print_json(&forecast);
        } else {
            ui::plan::print(&forecast);
        }
        Ok(())
    }
}
