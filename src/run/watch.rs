//! Follows a running command, and turns its log and its compiles into events.
//!
//! The command writes to the log itself, so that it never waits for a slow terminal.

use std::fs::File;
use std::io::{BufRead, BufReader, Read, Seek, SeekFrom, Write};
use std::time::Instant;

use camino::Utf8Path;

use super::progress::Tracker;
use super::session::Session;
use crate::diagnose::BackEndWatch;
use crate::error::Result;
use crate::event::Event;
use crate::governor::Governor;
use crate::model::compile::{Compile, Work};
use crate::model::step::StepId;

const TRACE_HEADER: &str = "{\"format\":1}";
const LONGEST_LINE: u64 = 1 << 20;

pub struct Watch<'a> {
    session: &'a Session,
    step: &'a StepId,
    reader: BufReader<File>,
    line: Vec<u8>,
    tracker: Tracker,
    back_end: Option<BackEndWatch>,
}

impl<'a> Watch<'a> {
    /// Starts at the log's present end.
    pub fn new(session: &'a Session, step: &'a StepId, log: &Utf8Path, back_end: Option<BackEndWatch>) -> Result<Self> {
        let mut file = fs_err::File::open(log)?.into_file();
        file.seek(SeekFrom::End(0))?;
        Ok(Self {
            session,
            step,
            reader: BufReader::new(file),
            line: Vec::new(),
            tracker: Tracker::default(),
            back_end,
        })
    }

    /// Fails if the command is to be stopped.
    pub fn catch_up(&mut self, governor: &Governor) -> Result<()> {
        let (before, events) = (self.tracker.progress(), &self.session.events);
        for compile in governor.finished() {
            if compile.job.work == Work::Compile {
                self.tracker.compiled(compile.usage.cached);
            }
            if let Err(error) = self.trace(&compile) {
                events.note(format!("a compile's figures were not recorded: {error}"));
            }
            events.send(Event::Compiled(compile));
        }
        while self.reader.by_ref().take(LONGEST_LINE).read_until(b'\n', &mut self.line)? > 0 {
            if self.line.ends_with(b"\n") || self.line.len() as u64 >= LONGEST_LINE {
                self.take_line()?;
            }
        }
        if self.tracker.progress() != before {
            events.send(Event::Progress { step: self.step.clone(), progress: self.tracker.progress() });
        }
        Ok(())
    }

    /// Takes the rest, once the command has ended.
    pub fn finish(mut self, governor: &Governor) -> Result<()> {
        self.catch_up(governor)?;
        if self.line.is_empty() { Ok(()) } else { self.take_line() }
    }

    fn take_line(&mut self) -> Result<()> {
        let line = String::from_utf8_lossy(&std::mem::take(&mut self.line)).trim_end().to_owned();
        self.tracker.read(&line, Instant::now());
        let outcome = self.back_end.as_mut().map_or(Ok(()), |watch| watch.read(&line));
        self.session.events.send(Event::Output { line });
        outcome
    }

    /// The trace only grows, so a cache hit never replaces a measured figure.
    fn trace(&self, compile: &Compile) -> std::io::Result<()> {
        let path = self.session.folders.home(&self.step.component).trace();
        let header = if path.exists() { String::new() } else { format!("{TRACE_HEADER}\n") };
        let text = format!("{header}{}\n", serde_json::to_string(compile)?);
        fs_err::OpenOptions::new().create(true).append(true).open(path)?.write_all(text.as_bytes())
    }
}
