//! Follows a running command, and turns its log and its compiles into events.
//!
//! The command writes to the log itself, so that it never waits for a slow terminal.

use std::collections::{BTreeSet, HashSet};
use std::fs::File;
use std::io::{BufRead, BufReader, Read, Seek, SeekFrom, Write};
use std::time::Instant;

use bytesize::ByteSize;

use super::estimate::Estimate;
use super::log::Log;
use super::progress::Tracker;
use super::session::Session;
use crate::compile::governor::News;
use crate::compile::objects;
use crate::diagnose::BackEndWatch;
use crate::error::Result;
use crate::event::Event;
use crate::model::costs::Costs;
use crate::model::job::{Compile, Interruption, Work};
use crate::model::step::{Phase, StepId};
use crate::model::text::printable;
use crate::python::NOTE_MARK;

const TRACE_HEADER: &str = "{\"format\":1}";
const LONGEST_LINE: u64 = 1 << 20;

pub struct Watch<'a> {
    session: &'a Session<'a>,
    step: &'a StepId,
    log: &'a Log,
    reader: BufReader<File>,
    line: Vec<u8>,
    /// Where `line` starts in the log.
    offset: u64,
    tracker: Tracker,
    /// The log's word alone is not enough: a project may print the same of a probe.
    said_it_gives_up: bool,
    pub has_failed_job: bool,
    /// The project's own files whose last compile has failed.
    pub failed_sources: BTreeSet<String>,
    back_end: Option<BackEndWatch>,
    /// Every compile may give the same note, which the user is shown once.
    notes: HashSet<String>,
}

impl<'a> Watch<'a> {
    /// Starts at the log's present end.
    pub fn new(
        session: &'a Session<'a>,
        step: &'a StepId,
        log: &'a Log,
        back_end: Option<BackEndWatch>,
    ) -> Result<Self> {
        let mut file = fs_err::File::open(log.open_path())?.into_file();
        let offset = file.seek(SeekFrom::End(0))?;
        let reader = BufReader::new(file);
        let mut pending =
            if step.phase == Phase::Build { session.governor.costs(&step.component) } else { Costs::new() };
        // An output that an earlier run has made is most likely not made again.
        let (dir, kept) = (session.build.folders.component(&step.component), session.build.folders.objects(step));
        pending.retain(|output, _| !dir.0.join(output).exists() && !objects::is_kept(&kept, output));
        Ok(Self {
            session,
            step,
            log,
            reader,
            line: Vec::new(),
            offset,
            tracker: Tracker::new(Estimate::new(pending, session.build.budget)),
            said_it_gives_up: false,
            has_failed_job: false,
            failed_sources: BTreeSet::new(),
            back_end,
            notes: HashSet::new(),
        })
    }

    /// Fails if the command is to be stopped.
    pub fn catch_up(&mut self) -> Result<()> {
        let news = self.session.governor.inbox.take(&self.step.component);
        // All news is handled, even after news that ends the build.
        let outcomes: Vec<_> = news.into_iter().map(|news| self.take_news(news)).collect();
        outcomes.into_iter().collect::<Result<()>>()?;
        while self.reader.by_ref().take(LONGEST_LINE).read_until(b'\n', &mut self.line)? > 0 {
            if self.line.ends_with(b"\n") || self.line.len() as u64 >= LONGEST_LINE {
                self.take_line()?;
            }
        }
        // Otherwise the build system would wait for every job that it has started, and a failure would show minutes late.
        if self.has_failed_job && std::mem::take(&mut self.said_it_gives_up) && !self.session.build.switches.keep_going
        {
            self.session.governor.dismiss(&self.step.component);
        }
        if let Some(progress) = self.tracker.news() {
            self.send(Event::Progress { step: self.step.clone(), progress });
        }
        Ok(())
    }

    /// Takes the rest, once the command has ended.
    pub fn finish(&mut self) -> Result<()> {
        self.catch_up()?;
        if self.line.is_empty() { Ok(()) } else { self.take_line() }
    }

    fn take_news(&mut self, news: News) -> Result<()> {
        let component = self.step.component.clone();
        match news {
            News::Started(output) => self.tracker.started(output),
            News::Ended(compile) => {
                self.has_failed_job |= compile.usage.status != 0;
                self.note_outcome(&compile);
                self.tracker.ended(&compile);
                if let Err(error) = self.trace(&compile) {
                    self.session.events.note(format!("a compile's figures were not recorded: {error}"));
                }
                self.send(Event::Compiled { component, compile });
            }
            News::Requeued(compile, reason) => {
                let (name, memory) = (compile.job.name(), ByteSize(compile.usage.peak_memory));
                match reason {
                    Interruption::Stopped => {
                        self.log.say(format_args!("{name} made room for older jobs, and waits again"))?;
                    }
                    Interruption::Remote => {
                        self.log.say(format_args!("{name} came back from its server, and runs here"))?;
                    }
                    Interruption::Killed => {
                        let message =
                            format!("{name} was ended from outside at {memory}, and runs again with more room");
                        self.log.say(&message)?;
                        self.session.events.note(message);
                    }
                }
                self.send(Event::Requeued { component, reason, compile });
            }
            News::Memory { used, limit } => self.send(Event::Memory { used, limit }),
            News::ServerFailed(server) => self.session.events.note(format!(
                "the distcc server {server} does not answer, or its compiler is another; it is tried again each minute"
            )),
            News::Fatal(error) => return Err(error),
        }
        Ok(())
    }

    /// A file that a build writes, or compiles into a temporary folder, only tries the compiler out.
    fn note_outcome(&mut self, Compile { job, usage, .. }: &Compile) {
        let (name, source) = (job.name(), self.session.build.folders.component(&self.step.component).source());
        let is_trial = job.output.starts_with("tmp/") || job.output.starts_with("/tmp") || job.output == "/dev/null";
        if usage.status == 0 {
            self.failed_sources.remove(name);
        } else if job.work == Work::Compile && !is_trial && source.join(name).is_file() {
            self.failed_sources.insert(name.to_owned());
        }
    }

    fn take_line(&mut self) -> Result<()> {
        let (line, offset) = (std::mem::take(&mut self.line), self.offset);
        self.offset += line.len() as u64;
        let line = self.log.mask(&line, offset)?.trim_end().to_owned();
        self.tracker.read(&line, Instant::now());
        self.said_it_gives_up |= is_giving_up(&line);
        if let Some(note) = line.strip_prefix(NOTE_MARK)
            && self.step.phase >= Phase::Build
            && self.notes.insert(note.to_owned())
        {
            self.session.events.note(format!("{}: {}", self.step.component, printable(note)));
        }
        let outcome = self.back_end.as_mut().map_or(Ok(()), |watch| watch.read(&line));
        self.send(Event::Output { component: self.step.component.clone(), line });
        outcome
    }

    fn send(&self, event: Event) {
        self.session.events.send(event);
    }

    /// The trace only grows, so a cache hit never replaces a measured figure.
    fn trace(&self, compile: &Compile) -> std::io::Result<()> {
        let path = self.session.build.folders.component(&self.step.component).trace();
        let header = if path.exists() { String::new() } else { format!("{TRACE_HEADER}\n") };
        let text = format!("{header}{}\n", serde_json::to_string(compile)?);
        fs_err::OpenOptions::new().create(true).append(true).open(path)?.write_all(text.as_bytes())
    }
}

/// Whether ninja or make says that a job failed, and that it starts no more.
fn is_giving_up(line: &str) -> bool {
    line.starts_with("FAILED: ") || line.ends_with("*** Waiting for unfinished jobs....")
}
