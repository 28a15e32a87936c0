//! Explains a failed command from its log.

use std::io::BufReader;

use camino::Utf8Path;

use crate::diagnose::{self, Cause, Diagnosis, Success};
use crate::error::{Error, Stage};
use crate::model::step::Phase;
use crate::model::text::printable;

const MOST_OTHER_CAUSES: usize = 2;

/// Adds the cause and the fix to `error`. `help` is the command's own, for a failure that no rule knows.
pub fn explain(error: Error, phase: Phase, log: &Utf8Path, success: Success, help: String) -> Error {
    let Some(Diagnosis { causes, last_lines }) = read(log, success) else { return error.help(help) };
    let others =
        causes.iter().skip(1).take(MOST_OTHER_CAUSES).map(|other| {
            format!("also, at line {} ({}): {}", other.line_number, other.kind, printable(other.line.trim()))
        });
    let end = last_lines.iter().filter(|line| causes.is_empty() && !line.starts_with("wheelkiln: "));
    let end = end.map(|line| format!("| {}", printable(line)));
    let notes = causes.first().map(Cause::excerpt).into_iter().chain(others).chain(end);
    let error = notes.fold(error, Error::note).note(format!("the whole log is at {log}"));
    let stage = match phase {
        Phase::Environment => Stage::Environment,
        Phase::Build => Stage::Build,
        Phase::Check => Stage::Check,
        _ => Stage::Other,
    };
    let error = error.shows(stage, causes.iter().map(Cause::symptom).collect());
    match causes.first().filter(|cause| cause.is_known()) {
        Some(cause) => error.note(help).help(format!("({}) {}", cause.kind, cause.advice)),
        None => error.help(help),
    }
}

/// The first error in the log of a build that has ended well all the same.
pub fn swallowed(log: &Utf8Path) -> Option<Cause> {
    read(log, Success::Ignored)?.causes.into_iter().next()
}

fn read(log: &Utf8Path, success: Success) -> Option<Diagnosis> {
    diagnose::read_with(BufReader::new(std::fs::File::open(log).ok()?), success).ok()
}
