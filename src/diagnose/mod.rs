//! Finds the cause of a failure in any build log, in one pass and in constant memory.

mod back_end;
mod batches;
mod line;
mod matcher;
mod rules;

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::io::{self, BufRead};

use serde::Serialize;

pub use self::back_end::BackEndWatch;
use self::line::Line;
use self::matcher::Meaning;
use self::rules::{Rank, Rule, TABLE};
use crate::model::text::printable;

/// The lines kept around an error, among which a wrapped message is looked for.
const WINDOW: usize = 13;
/// Beyond this many errors, the cause is not in a wrapped line further on.
const MOST_WINDOWS: usize = 500;
const LINES_AFTER_CAUSE: usize = 4;
const LONGEST_SHOWN_LINE: usize = 4096;

#[derive(Clone, Debug, Serialize)]
pub struct Cause {
    pub kind: &'static str,
    pub line_number: u64,
    pub line: String,
    pub advice: &'static str,
    /// The next few lines, where CMake and compilers go on with their message.
    pub following: Vec<String>,
}

pub struct Diagnosis {
    /// The likeliest cause comes first. A healthy build's log has none.
    pub causes: Vec<Cause>,
    pub last_lines: Vec<String>,
}

pub fn read(log: impl BufRead) -> io::Result<Diagnosis> {
    let mut scan = Scan::default();
    batches::each_line(log, |line, meanings| scan.take(line, meanings))?;
    Ok(scan.finish())
}

#[derive(Default)]
struct Scan {
    /// Each rule's first line, by the rule's place in the table.
    hits: BTreeMap<usize, Cause>,
    confirmed: BTreeSet<usize>,
    window: VecDeque<Line>,
    /// How many more lines until the last error is in the middle of the window.
    countdown: Option<usize>,
    windows: usize,
}

impl Scan {
    /// Returns a line that is no longer needed, to read the next one into.
    fn take(&mut self, line: Line, meanings: &[Meaning]) -> Line {
        // nvcc and older compilers quote a line of source with nothing but a caret below it.
        self.hits.retain(|_, hit| hit.line_number + 1 != line.number || !line.is_caret());
        for hit in self.hits.values_mut().filter(|hit| hit.following.len() < LINES_AFTER_CAUSE) {
            hit.following.push(shown(&line.text));
        }
        for &meaning in meanings {
            self.note(meaning, &line);
            if matches!(meaning, Meaning::Cause(_)) && self.windows < MOST_WINDOWS {
                self.countdown.get_or_insert(WINDOW / 2 + 1);
            }
        }
        self.window.push_back(line);
        let spare = (self.window.len() > WINDOW).then(|| self.window.pop_front()).flatten();
        self.countdown = self.countdown.map(|left| left - 1);
        if self.countdown.take_if(|left| *left == 0).is_some() {
            self.read_wrapped_lines();
        }
        spare.unwrap_or_default()
    }

    fn note(&mut self, meaning: Meaning, line: &Line) {
        match meaning {
            // Only a rule that waits for a failure to confirm it may start from a warning.
            Meaning::Cause(index) if line.is_warning && rule(index).with.is_empty() => {}
            Meaning::Cause(index) if self.hits.get(&index).is_none_or(|first| first.line_number > line.number) => {
                let rule = rule(index);
                let following = self.window.iter().filter(|other| other.number > line.number).take(LINES_AFTER_CAUSE);
                let following = following.map(|other| shown(&other.text)).collect();
                self.hits.insert(
                    index,
                    Cause {
                        kind: &rule.kind,
                        line_number: line.number,
                        line: shown(&line.text),
                        advice: &rule.advice,
                        following,
                    },
                );
            }
            Meaning::Confirmation(index) => {
                self.confirmed.insert(index);
            }
            // A script that goes on after a failure may still end with some success.
            Meaning::Success
                if !self.hits.keys().any(|index| rule(*index).rank == Rank::Aftermath && !rule(*index).transient) =>
            {
                self.hits.retain(|index, _| rule(*index).rank == Rank::Exhaustion || !rule(*index).with.is_empty());
            }
            Meaning::Recovery => self.hits.retain(|index, _| !rule(*index).transient),
            _ => {}
        }
    }

    fn read_wrapped_lines(&mut self) {
        self.windows += 1;
        let lines = Vec::from(self.window.clone());
        let alone: Vec<_> = lines.iter().map(|line| matcher::meanings(&line.text)).collect();
        // The lines are tried from the end, so that a message is put down to the last line from which it can be read whole.
        let mut seen = alone.concat();
        for (start, first) in lines.iter().enumerate().rev() {
            for meaning in line::unwrapped(&lines, start).iter().flatten().flat_map(|joined| matcher::meanings(joined))
            {
                let is_known = matches!(meaning, Meaning::Cause(index) if rule(index).rank <= Rank::Known);
                if (is_known || matches!(meaning, Meaning::Confirmation(_))) && !seen.contains(&meaning) {
                    seen.push(meaning);
                    self.note(meaning, first);
                }
            }
        }
    }

    fn finish(mut self) -> Diagnosis {
        self.read_wrapped_lines();
        let counts = |index: &usize| rule(*index).with.is_empty() || self.confirmed.contains(index);
        let mut hits: Vec<_> = self
            .hits
            .into_iter()
            .filter(|(index, _)| counts(index))
            .map(|(index, cause)| (rule(index).rank, cause))
            .collect();
        hits.sort_by_key(|(rank, cause)| (*rank, cause.line_number));

        let mut causes: Vec<Cause> = Vec::new();
        for (rank, cause) in hits {
            let is_new = causes.iter().all(|other| other.kind != cause.kind && other.line_number != cause.line_number);
            // A rule can be wrong, so an error that it does not account for is shown too.
            let stands_apart = causes.iter().all(|other| other.line_number.abs_diff(cause.line_number) > WINDOW as u64);
            if is_new && (rank <= Rank::Known || causes.is_empty() || (rank == Rank::Error && stands_apart)) {
                causes.push(cause);
            }
        }
        Diagnosis { causes, last_lines: self.window.iter().map(|line| shown(&line.text)).collect() }
    }
}

fn rule(index: usize) -> &'static Rule {
    &TABLE.rules[index]
}

fn shown(text: &[u8]) -> String {
    String::from_utf8_lossy(&text[..text.len().min(LONGEST_SHOWN_LINE)]).into_owned()
}

impl Cause {
    /// Whether a specific rule matched, and not only the catch-all for errors.
    pub fn is_known(&self) -> bool {
        self.kind != "unknown"
    }

    /// The line with its number, and those that follow it.
    pub fn excerpt(&self) -> String {
        let lines = std::iter::once(&self.line).chain(&self.following).zip(self.line_number..);
        lines.map(|(line, number)| format!("{number:>6} | {}", printable(line))).collect::<Vec<_>>().join("\n")
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]
        #[test]
        fn a_cause_is_found_at_its_line_among_any_bytes(
            before in prop::collection::vec(prop::sample::select(b"\n\n\r\x1b[0m \xff\xe2#1:a".to_vec()), 0..300),
            after in prop::collection::vec(any::<u8>(), 0..300),
        ) {
            let cause = b"c++: \x1b[01;31mfatal error: \x1b[mKilled signal terminated program cc1plus";
            let found = read(&[&before[..], b"\n", cause, b"\r\n", &after].concat()[..]).unwrap().causes;
            prop_assert_eq!(found[0].kind, "oom");
            prop_assert_eq!(found[0].line_number, before.split(|byte| *byte == b'\n').count() as u64 + 1);
            prop_assert_eq!(&found[0].line, "c++: fatal error: Killed signal terminated program cc1plus");
        }
    }
}
