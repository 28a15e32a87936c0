//! The few lines of a command's output that its failure is shown with.

use std::collections::VecDeque;
use std::fmt;

const MARKS: &[&str] = &["error: ", "Error: ", "ERROR: ", "CMake Error"];
const FROM_FIRST_ERROR: usize = 6;
const FROM_END: usize = 8;
const LONGEST_LINE: usize = 300;

/// The first error with what follows it, since the end of a log is often only a traceback of the build's driver.
#[derive(Default)]
pub struct Excerpt {
    first_error: Vec<String>,
    end: VecDeque<String>,
    has_gap: bool,
}

impl Excerpt {
    pub fn read(&mut self, line: &str) {
        let line = console::strip_ansi_codes(line);
        let shown = line.chars().take(LONGEST_LINE).collect();
        if self.first_error.is_empty() && MARKS.iter().any(|mark| line.contains(mark)) {
            // The lines just before an error often say where it is.
            self.first_error.extend(self.end.drain(..).rev().take(2).rev());
            self.first_error.push(shown);
            self.has_gap = false;
        } else if (1..FROM_FIRST_ERROR + 2).contains(&self.first_error.len()) {
            self.first_error.push(shown);
        } else if !line.trim().is_empty() {
            self.end.push_back(shown);
            self.has_gap |= self.end.len() > FROM_END && self.end.pop_front().is_some();
        }
    }
}

impl fmt::Display for Excerpt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let gap = self.has_gap.then(|| "...".to_owned());
        self.first_error.iter().chain(&gap).chain(&self.end).try_for_each(|line| writeln!(f, "| {line}"))
    }
}
