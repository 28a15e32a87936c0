//! Writes results to standard output, and progress and messages to standard error.

use std::fmt::Display;
use std::io::{ErrorKind, IsTerminal, Write};
use std::sync::OnceLock;
use std::time::Duration;

use serde::Serialize;

use crate::error::{Error, Result};
use crate::sys::env;

static FULL_DISK: OnceLock<std::io::Error> = OnceLock::new();

pub fn result(text: impl Display) {
    result_stream(format!("{text}\n").as_bytes());
}

/// Fails if a full disk has cut the results short.
pub fn finish() -> Result<()> {
    FULL_DISK.get().map_or(Ok(()), |error| {
        Err(Error::host(format!("cannot write to standard output: {error}"))
            .help("free some space, or send it elsewhere"))
    })
}

pub fn result_json(value: &impl Serialize) {
    if let Ok(text) = serde_json::to_string(value) {
        result(text);
    }
}

/// Returns whether anybody is still reading. A failed write is no reason to lose a build, so it does not end one.
pub fn result_stream(mut from: impl std::io::Read) -> bool {
    let Err(error) = std::io::copy(&mut from, &mut std::io::stdout().lock()) else { return true };
    if matches!(error.kind(), ErrorKind::StorageFull | ErrorKind::QuotaExceeded) {
        FULL_DISK.get_or_init(|| error);
    }
    false
}

pub fn message_stream(mut from: impl std::io::Read) {
    let _ = std::io::copy(&mut from, &mut std::io::stderr());
}

pub fn table<const N: usize>(rows: impl IntoIterator<Item = [String; N]>) {
    let rows: Vec<_> = rows.into_iter().collect();
    let widths: [usize; N] = std::array::from_fn(|column| rows.iter().map(|row| row[column].len()).max().unwrap_or(0));
    for row in rows {
        let cells: Vec<_> = row.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}")).collect();
        result(cells.join("  ").trim_end());
    }
}

pub fn message(text: impl Display) {
    let _ = writeln!(std::io::stderr(), "{text}");
}

/// `None` if there is nobody to ask.
pub fn confirm(question: &str) -> Option<bool> {
    let mut answer = String::new();
    std::io::stdin().is_terminal().then(|| {
        let _ = write!(std::io::stderr(), "{question} [y/N] ");
        std::io::stdin().read_line(&mut answer).is_ok() && matches!(answer.trim().to_lowercase().as_str(), "y" | "yes")
    })
}

pub fn is_terminal() -> bool {
    std::io::stderr().is_terminal() && env::var("TERM").as_deref() != Some("dumb")
}

pub fn wants_colour() -> bool {
    is_terminal() && env::var("NO_COLOR").is_none()
}

/// A length of time, to the precision that a person wants: `0.4s`, `3m 20s`, `2h 5m`.
pub fn duration(seconds: f64) -> String {
    match Duration::try_from_secs_f64(seconds).unwrap_or_default().as_secs() {
        0..60 => format!("{seconds:.1}s"),
        whole @ 60..3600 => format!("{}m {}s", whole / 60, whole % 60),
        whole => format!("{}h {}m", whole / 3600, whole % 3600 / 60),
    }
}
