//! `wheelkiln doctor`

use serde_json::json;

use super::cells;
use super::follow::follow_notes;
use super::options::Global;
use super::selection::Selection;
use crate::add::added;
use crate::error::Result;
use crate::python::environment;
use crate::resolve::Draft;
use crate::{build, ui};

pub fn run(global: &Global, mut selection: Selection) -> Result<()> {
    cells::each(global, cells::of(global, &mut selection)?, |draft| examine(global, draft))
}

fn examine(global: &Global, draft: Draft) -> Result<()> {
    let active = || Some(environment::examine(&environment::active().ok()?).ok()?.into());
    let reminder = draft.against.clone().or_else(active).and_then(|against| added::reminder(&against));
    let (build, mut findings) = follow_notes(global, move |events| build::examine(draft, events))?;
    findings.warnings.extend(reminder);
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
