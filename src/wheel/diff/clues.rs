//! Guesses why a file differs, from the texts in it that look like a path, a time or a compiler's name.

use std::collections::BTreeSet;
use std::io::{self, Write};
use std::sync::LazyLock;

use regex::bytes::{RegexSet, RegexSetBuilder};
use serde::Serialize;

use crate::model::drift::Drift;

const SHORTEST_TEXT: usize = 6;
const LONGEST_TEXT: usize = 300;
const MOST_CLUES: usize = 100_000;

/// An earlier cause is likely to explain the later causes too.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Kind {
    Targets,
    Compiler,
    Source,
    Settings,
    Path,
    Time,
    Packing,
}

#[derive(Serialize)]
pub struct Cause {
    pub kind: Kind,
    pub evidence: String,
}

const PATTERNS: [(Kind, &str); 3] = [
    (Kind::Compiler, r"^GCC: \(|clang version \d|^Linker: |Cuda compilation tools"),
    (Kind::Path, r#"(^|[ "'=:]|-[IL])/[A-Za-z0-9_.][^/]*/[A-Za-z0-9_.]{2}"#),
    (
        Kind::Time,
        r"[0-2][0-9]:[0-5][0-9]:[0-6][0-9]|20[0-9]{2}-[01][0-9]-[0-3][0-9]|[A-Z][a-z]{2} [ 0-3][0-9] 20[0-9]{2}",
    ),
];

static MATCHER: LazyLock<RegexSet> = LazyLock::new(|| {
    RegexSetBuilder::new(PATTERNS.map(|(_, pattern)| pattern)).unicode(false).build().expect("these patterns are valid")
});

/// Gathers them from the bytes that are written to it.
#[derive(Default)]
pub struct Clues {
    found: BTreeSet<(Kind, String)>,
    text: Vec<u8>,
}

impl Write for Clues {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        for byte in bytes {
            if !matches!(byte, b' '..=b'~') {
                self.end_text();
            } else if self.text.len() < LONGEST_TEXT {
                self.text.push(*byte);
            }
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.end_text();
        Ok(())
    }
}

impl Clues {
    fn end_text(&mut self) {
        if self.text.len() >= SHORTEST_TEXT && self.found.len() < MOST_CLUES && MATCHER.is_match(&self.text) {
            let text = String::from_utf8_lossy(&self.text);
            self.found.extend(MATCHER.matches(&self.text).iter().map(|index| (PATTERNS[index].0, text.to_string())));
        }
        self.text.clear();
    }

    /// Gives a cause for each kind of clue of which each wheel has a text that the other wheel lacks.
    pub fn against(&self, other: &Self, file: &str) -> Vec<Cause> {
        let only = |own: &Self, other: &Self, kind: Kind| {
            own.found.difference(&other.found).find(|clue| clue.0 == kind).map(|(_, text)| text.clone())
        };
        let cause = |(kind, _)| {
            let (first, second) = match (only(self, other, kind), only(other, self, kind)) {
                (Some(first), Some(second)) => (first, second),
                // Every library names the gcc of the C library's start-up files too.
                (first, second) if kind == Kind::Compiler && first != second => {
                    (first.unwrap_or_default(), second.unwrap_or_default())
                }
                _ => return None,
            };
            Some(Cause { kind, evidence: format!("{file} holds `{first}` against `{second}`") })
        };
        PATTERNS.into_iter().filter_map(cause).collect()
    }
}

impl Cause {
    pub(super) fn of_drift(Drift { field, message }: &Drift) -> Self {
        let kind = match field.as_str() {
            "target" => Kind::Targets,
            "toolchain" => Kind::Compiler,
            "source" => Kind::Source,
            _ => Kind::Settings,
        };
        Self { kind, evidence: format!("by the records, {message}") }
    }

    pub fn title(&self) -> &'static str {
        match self.kind {
            Kind::Targets => "other GPU targets",
            Kind::Compiler => "another compiler",
            Kind::Source => "another source",
            Kind::Settings => "other settings or packages",
            Kind::Path => "a path",
            Kind::Time => "a time",
            Kind::Packing => "the packing",
        }
    }
}
