//! Keeps the first line of each rule while a log goes by, and ranks those lines at its end.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use super::advice::{self, Facts};
use super::cause::{Cause, Diagnosis};
use super::line::{self, Line};
use super::matcher::{self, Meaning};
use super::remedy;
use super::rules::{Rank, Rule, Shape, TABLE, rule};
use super::subject::Subject;

/// The lines kept around an error, among which a wrapped message is looked for.
const WINDOW: usize = 13;
/// Beyond this many errors, the cause is not in a wrapped line or a new subject further on.
const MOST_WINDOWS: usize = 500;
const MOST_SUBJECTS: usize = 20_000;
/// A compiler's error this soon after another is taken to follow from it.
const CASCADE: u64 = 60;
const LINES_AFTER_CAUSE: usize = 4;
const LONGEST_SHOWN_LINE: usize = 4096;

/// Whether a build that reaches its end has got over the errors before.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Success {
    #[default]
    Counts,
    /// For a project that may have swallowed an error.
    Ignored,
}

#[derive(Default)]
pub struct Scan {
    success: Success,
    facts: Facts,
    /// Each rule's first line, by the rule's place in the table.
    hits: BTreeMap<usize, Cause>,
    confirmed: BTreeSet<usize>,
    window: VecDeque<Line>,
    /// How many more lines until the last error is in the middle of the window.
    countdown: Option<usize>,
    windows: usize,
    subjects: usize,
    /// The line of the last compiler error, until a build tool says that the compile has ended.
    last_compile_error: Option<u64>,
}

impl Scan {
    pub fn new(success: Success) -> Self {
        Self { success, ..Self::default() }
    }

    /// Returns a line that is no longer needed, to read the next one into.
    pub fn take(&mut self, line: Line, meanings: &[Meaning]) -> Line {
        // nvcc and older compilers quote a line of source with nothing but a caret below it.
        self.hits.retain(|_, hit| hit.line_number + 1 != line.number || !line.is_caret());
        for hit in self.hits.values_mut().filter(|hit| hit.following.len() < LINES_AFTER_CAUSE) {
            hit.following.push(shown(&line.text));
        }
        if !meanings.is_empty() || line.is_cmake_error {
            self.read_line(&line, meanings);
        }
        self.window.push_back(line);
        let spare = (self.window.len() > WINDOW).then(|| self.window.pop_front()).flatten();
        self.countdown = self.countdown.map(|left| left - 1);
        if self.countdown.take_if(|left| *left == 0).is_some() {
            self.read_wrapped_lines();
        }
        spare.unwrap_or_default()
    }

    fn read_line(&mut self, line: &Line, meanings: &[Meaning]) {
        self.note(meanings, line, &line.text);
        let passes_on = meanings
            .iter()
            .any(|meaning| matches!(meaning, Meaning::Cause(index) if rule(*index).rank == Rank::Aftermath));
        if passes_on {
            self.last_compile_error = None;
        } else if line.is_cmake_error {
            TABLE.rules.iter().position(Rule::is_catch_all).into_iter().for_each(|index| self.hit(index, line, None));
        }
        if meanings.contains(&Meaning::Shape(Shape::Place)) {
            self.last_compile_error = Some(line.number);
        }
        if self.windows < MOST_WINDOWS
            && meanings.iter().any(|meaning| matches!(meaning, Meaning::Cause(_) | Meaning::Shape(_)))
        {
            self.countdown.get_or_insert(WINDOW / 2 + 1);
        }
    }

    /// `text` is what has these meanings: the line, or the line with those that it runs on into.
    fn note(&mut self, meanings: &[Meaning], line: &Line, text: &[u8]) {
        let counts = |index: &usize| !meanings.contains(&Meaning::Exception(*index));
        let follows_error = self.last_compile_error.is_some_and(|last| line.number.saturating_sub(last) < CASCADE);
        for meaning in meanings {
            match *meaning {
                Meaning::Cause(index) if counts(&index) => self.hit(index, line, None),
                Meaning::Shape(Shape::Identifier | Shape::Place) if follows_error => {}
                Meaning::Shape(shape) if self.subjects < MOST_SUBJECTS => {
                    self.subjects += 1;
                    if let Some(subject) = Subject::read(shape, text) {
                        subject.owners().filter(counts).for_each(|index| self.hit(index, line, Some(&subject)));
                    }
                }
                Meaning::Confirmation(index) => _ = self.confirmed.insert(index),
                Meaning::Fact(name) => _ = self.facts.insert(name),
                Meaning::Success if self.success == Success::Ignored => {}
                // A script that goes on after a failure may still end with some success.
                Meaning::Success
                    if !self
                        .hits
                        .keys()
                        .any(|index| rule(*index).rank == Rank::Aftermath && !rule(*index).transient) =>
                {
                    self.hits.retain(|index, _| rule(*index).rank == Rank::Exhaustion || rule(*index).awaits_failure());
                }
                Meaning::Recovery => self.hits.retain(|index, _| !rule(*index).transient),
                _ => {}
            }
        }
    }

    fn hit(&mut self, index: usize, line: &Line, subject: Option<&Subject>) {
        let rule = rule(index);
        if (line.is_warning && !rule.awaits_failure())
            || self.hits.get(&index).is_some_and(|first| first.line_number <= line.number)
        {
            return;
        }
        let following = self.window.iter().filter(|other| other.number > line.number).take(LINES_AFTER_CAUSE);
        let cause = Cause {
            kind: &rule.kind,
            line_number: line.number,
            line: shown(&line.text),
            advice: String::new(),
            subject: subject.cloned(),
            following: following.map(|other| shown(&other.text)).collect(),
        };
        self.hits.insert(index, cause);
    }

    fn read_wrapped_lines(&mut self) {
        self.windows += 1;
        let lines = Vec::from(self.window.clone());
        let mut seen: Vec<_> = lines.iter().flat_map(|line| matcher::meanings(&line.text)).collect();
        // The lines are tried from the end, so that a message is put down to the last line from which it can be read whole.
        for (start, first) in lines.iter().enumerate().rev() {
            for joined in line::unwrapped(&lines, start).into_iter().flatten() {
                let mut meanings = matcher::meanings(&joined);
                meanings.retain(|meaning| match *meaning {
                    Meaning::Cause(index) => rule(index).rank <= Rank::Known && !seen.contains(meaning),
                    // Compilers wrap no lines.
                    Meaning::Shape(shape) => shape < Shape::Identifier && !seen.contains(meaning),
                    other => matches!(other, Meaning::Confirmation(_) | Meaning::Exception(_)),
                });
                self.note(&meanings, first, &joined);
                seen.extend(meanings);
            }
        }
    }

    pub fn finish(mut self) -> Diagnosis {
        self.read_wrapped_lines();
        self.hits.retain(|index, _| {
            let is_contradicted = rule(*index).without.iter().any(|fact| self.facts.contains(fact.as_str()));
            (rule(*index).with.is_empty() || self.confirmed.contains(index)) && !is_contradicted
        });
        for (index, cause) in &mut self.hits {
            cause.advice = advice::of(&rule(*index).advice, &self.facts, cause.subject.as_ref());
        }
        let mut hits: Vec<_> = self.hits.into_iter().map(|(index, cause)| (rule(index).rank, cause)).collect();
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
        for cause in causes.iter_mut().filter(|cause| !cause.is_known()) {
            if let Some(remedy) = remedy::among(std::iter::once(&cause.line).chain(&cause.following)) {
                cause.advice = format!("No rule knows this failure. The program itself says: {remedy}");
            }
        }
        Diagnosis { causes, last_lines: self.window.iter().map(|line| shown(&line.text)).collect() }
    }
}

fn shown(text: &[u8]) -> String {
    String::from_utf8_lossy(&text[..text.len().min(LONGEST_SHOWN_LINE)]).into_owned()
}
