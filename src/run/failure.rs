//! Explains a failed command from its log.

use std::io::BufReader;

use camino::Utf8Path;

use crate::diagnose::{self, Cause, Diagnosis};
use crate::error::Error;
use crate::model::text::printable;

const MOST_OTHER_CAUSES: usize = 2;

/// Adds the cause and the fix to `error`. `help` is the command's own, for a failure that no rule knows.
pub fn explain(error: Error, log: &Utf8Path, help: String) -> Error {
    let diagnosis = std::fs::File::open(log).and_then(|file| diagnose::read(BufReader::new(file)));
    let Ok(Diagnosis { causes, last_lines }) = diagnosis else {
        return error.help(help);
    };
    let others =
        causes.iter().skip(1).take(MOST_OTHER_CAUSES).map(|other| {
            format!("also, at line {} ({}): {}", other.line_number, other.kind, printable(other.line.trim()))
        });
    let end = last_lines.iter().filter(|line| causes.is_empty() && !line.starts_with("wheelkiln: "));
    let end = end.map(|line| format!("| {}", printable(line)));
    let notes = causes.first().map(Cause::excerpt).into_iter().chain(others).chain(end);
    let error = notes.fold(error, Error::note).note(format!("the whole log is at {log}"));
    match causes.first().filter(|cause| cause.is_known()) {
        Some(cause) => error.note(help).help(format!("({}) {}", cause.kind, cause.advice)),
        None => error.help(help),
    }
}
