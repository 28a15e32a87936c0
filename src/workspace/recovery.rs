//! Clears up after a build whose processes were all killed at once, as on a node that died.
//!
//! make and ninja delete half-written files only if they live to do so, and make takes an empty object for a fresh one.

use std::collections::HashMap;
use std::io::{BufRead, BufReader};
use std::time::SystemTime;

use camino::Utf8Path;

use super::layout::ComponentDir;
use super::tree;
use crate::error::Result;
use crate::model::job::{self, Compile};
use crate::sys::files;

/// Allows for a file server's clock, and for the moment that a report takes.
const SLACK_SECONDS: f64 = 2.0;

/// Removes the objects and libraries, written from `since` on, that the trace does not show to have been finished.
pub fn remove_unfinished(dir: &ComponentDir, since: f64) -> Result<()> {
    let lines = std::fs::File::open(dir.trace())
        .into_iter()
        .flat_map(|trace| BufReader::new(trace).lines().map_while(Result::ok));
    let done = lines.filter_map(|line| serde_json::from_str::<Compile>(&line).ok()).filter(|job| job.usage.status == 0);
    let ends: HashMap<_, _> = done.map(|done| (done.job.output, done.started + done.usage.seconds)).collect();

    let is_unfinished = |path: &Utf8Path| {
        let written = path.metadata().ok()?.modified().ok()?.duration_since(SystemTime::UNIX_EPOCH).ok()?.as_secs_f64();
        let end = ends.get(&job::name_in_job(path.as_str(), dir.0.as_str())).filter(|end| **end >= since);
        Some(written >= since && end.is_none_or(|end| written > end + SLACK_SECONDS))
    };
    tree::all_files(dir)
        .filter(|path| matches!(path.extension(), Some("o" | "so")) && is_unfinished(path) == Some(true))
        .try_for_each(files::remove)
}
