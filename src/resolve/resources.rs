//! The cores, memory, distcc servers and temporary space that a build may use.

use bytesize::ByteSize;
use camino::Utf8Path;

use super::surveyor::Surveyor;
use crate::error::{Error, Result};
use crate::host;
use crate::model::budget::Budget;
use crate::model::server::{self, Server};
use crate::sys::env;

pub fn budget(surveyor: &mut Surveyor) -> Result<Budget> {
    let parse = |count: String| {
        let wrong = Error::input(format!("MAX_JOBS is `{count}`")).help("set it to a number above zero, or unset it");
        count.trim().parse().map_err(|_| wrong)
    };
    let given = surveyor.request.jobs.map(Ok);
    let jobs = given.or_else(|| surveyor.take_variable(&["MAX_JOBS"], "--jobs").map(parse)).transpose()?;
    let (limits, [of_cores, of_memory]) = host::limits::find(&surveyor.exported);
    let budget = Budget::new(limits, jobs, surveyor.request.memory);
    if host::batch::is_inside(&surveyor.exported) {
        let of_cores = if jobs.is_some() { "--jobs" } else { of_cores };
        let of_memory = if surveyor.request.memory.is_some() { "--memory" } else { of_memory };
        let (cores, memory) = (budget.jobs, ByteSize(budget.memory));
        surveyor.note(format!("in a batch job: {cores} cores (from {of_cores}) and {memory} (from {of_memory})"));
    }
    budget.excess(limits).into_iter().for_each(|warning| surveyor.note(warning));
    Ok(budget)
}

pub fn servers(surveyor: &mut Surveyor) -> Result<Vec<Server>> {
    let list = surveyor.request.distcc.clone().or_else(|| surveyor.take_exported(&["DISTCC_HOSTS"], "--distcc"));
    server::parse_list(&list.unwrap_or_default())
}

pub fn temporary_folder(surveyor: &mut Surveyor) -> Result<()> {
    let folder = env::temporary_folder()?;
    if let Some(wanted) = env::var("TMPDIR").filter(|wanted| Utf8Path::new(wanted) != folder) {
        surveyor.note(format!(
            "TMPDIR is {wanted}, which cannot be written to or is not on this node, so {folder} is used"
        ));
    }
    Ok(())
}
