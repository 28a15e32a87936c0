//! `wheelkiln doctor`

use serde_json::json;

use super::follow::follow;
use super::options::{Global, Selection};
use crate::error::Result;
use crate::run;
use crate::ui::{self, Reporter, Style};

pub fn run(global: &Global, selection: Selection) -> Result<()> {
    let request = selection.request(global)?;
    let mut notes = Reporter::new(Style { json: false, ..global.style() });
    let (context, findings) = follow(|event| notes.show(event), move |events| run::examine(&request, events))?;
    if global.json {
        let problems = findings
            .problems
            .iter()
            .map(|problem| json!({ "problem": problem.message, "notes": problem.notes, "fix": problem.help }));
        ui::result_json(
            &json!({ "ready": findings.problems.is_empty(), "problems": problems.collect::<Vec<_>>(), "warnings": findings.warnings }),
        );
        return findings.verdict();
    }
    for warning in &findings.warnings {
        ui::message(format_args!("note: {warning}"));
    }
    findings.verdict()?;
    let (python, jobs) = (&context.python.version, context.budget.jobs);
    ui::result(format_args!(
        "this host can build {} for {}, with Python {python} and {jobs} jobs",
        context.profile.name, context.target
    ));
    Ok(())
}
