//! Explains a failed command from its log.

use std::io::BufReader;

use camino::Utf8Path;

use crate::diagnose::{self, Diagnosis};
use crate::error::Error;

const MOST_OTHER_CAUSES: usize = 2;

/// Adds the cause and the fix to `error`. `help` is the command's own, for a failure that no rule knows.
pub fn explain(error: Error, log: &Utf8Path, help: String) -> Error {
    let diagnosis = std::fs::File::open(log).and_then(|file| diagnose::read(BufReader::new(file)));
    let Ok(Diagnosis { causes, last_lines }) = diagnosis else {
        return error.help(help);
    };
    let error = match causes.split_first() {
        Some((first, others)) => {
            others.iter().take(MOST_OTHER_CAUSES).fold(error.note(first.excerpt()), |error, other| {
                error.note(format!(
                    "also, at line {} ({}): {}",
                    other.line_number,
                    other.kind,
                    diagnose::printable(other.line.trim())
                ))
            })
        }
        None => {
            let own = last_lines.iter().filter(|line| !line.starts_with("wheelkiln: "));
            own.fold(error, |error, line| error.note(format!("| {}", diagnose::printable(line))))
        }
    };
    let error = error.note(format!("the whole log is at {log}"));
    match causes.first().filter(|cause| cause.is_known()) {
        Some(cause) => error.note(help).help(format!("({}) {}", cause.kind, cause.advice)),
        None => error.help(help),
    }
}
