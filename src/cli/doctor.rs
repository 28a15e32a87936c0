//! `wheelkiln doctor`

use serde_json::json;

use super::cells;
use super::follow::follow_notes;
use super::options::{Global, Selection};
use crate::error::Result;
use crate::resolve::Draft;
use crate::{build, ui};

pub fn run(global: &Global, selection: Selection) -> Result<()> {
    cells::each(global, cells::of(global, selection)?, |draft| examine(global, draft))
}

fn examine(global: &Global, draft: Draft) -> Result<()> {
    let (build, findings) = follow_notes(global, move |events| build::examine(draft, events))?;
    if global.json {
        let problems = findings
            .problems
            .iter()
            .map(|problem| json!({ "problem": problem.message, "notes": problem.notes, "fix": problem.help }));
        ui::result_json(
            &json!({ "ready": findings.problems.is_empty(), "problems": problems.collect::<Vec<_>>(), "warnings": findings.warnings, "without_root": findings.offers_provision().then(super::build::provision_command), "provision": findings.offers_provision() }),
        );
        return findings.to_result();
    }
    for warning in &findings.warnings {
        ui::message(format_args!("note: {warning}"));
    }
    findings.to_result()?;
    let (python, jobs) = (&build.python.version, build.budget.jobs);
    ui::result(format_args!(
        "this host can build {} for {}, with Python {python} and {jobs} jobs",
        build.profile.name, build.target
    ));
    Ok(())
}
