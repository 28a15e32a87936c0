//! Runs one of a step's commands, and turns its log and its compiles into events.

use std::fmt::Display;
use std::fs::File;
use std::io::{BufRead, BufReader, Read, Seek, SeekFrom, Write};
use std::time::Instant;

use camino::Utf8PathBuf;
use serde::{Deserialize, Serialize};

use super::excerpt::Excerpt;
use super::progress::Tracker;
use super::session::Session;
use crate::error::{Error, Result};
use crate::event::Event;
use crate::governor::Governor;
use crate::model::compile::{Compile, Work};
use crate::model::env::{Environment, Variables};
use crate::model::launch::SOCKET_VARIABLE;
use crate::model::step::{Arg, Command, Phase, StepId};
use crate::sys::lock::Lock;
use crate::sys::process::Process;
use crate::sys::{files, store};
use crate::wheel;

/// They would send an installer to another environment than the one that it is told.
const FOREIGN_TO_INSTALLERS: &[&str] =
    &["PYTHONPATH", "PYTHONHOME", "VIRTUAL_ENV", "PIP_TARGET", "PIP_PREFIX", "PIP_ROOT", "UV_PYTHON"];
const TRACE_HEADER: &str = "{\"format\":1}";
const LONGEST_LINE: u64 = 1 << 20;

pub struct Log {
    pub path: Utf8PathBuf,
    file: File,
}

impl Log {
    /// Starts a new log, and keeps the one before it.
    pub fn create(path: Utf8PathBuf) -> Result<Self> {
        fs_err::create_dir_all(files::parent(&path))?;
        if path.exists() {
            fs_err::rename(&path, path.with_extension("previous.log"))?;
        }
        let file = fs_err::OpenOptions::new().create(true).append(true).open(&path)?.into_file();
        Ok(Self { path, file })
    }

    /// Adds a line of wheelkiln's own.
    pub fn say(&self, line: impl Display) -> Result<()> {
        Ok(writeln!(&self.file, "wheelkiln: {line}")?)
    }
}

/// Where and with what a component was last built.
#[derive(Serialize, Deserialize)]
pub struct Surroundings {
    pub cwd: Utf8PathBuf,
    pub env: Variables,
}

pub struct Execution<'a> {
    pub session: &'a Session,
    pub step: &'a StepId,
    pub log: &'a Log,
    pub command: &'a Command,
}

impl Execution<'_> {
    pub fn run(&self, lock: &Lock, jobs: usize) -> Result<()> {
        let argv: Vec<String> = self.command.argv.iter().flat_map(expand).collect();
        let process = Process::new(&argv[0]).args(&argv[1..]).cwd(&self.command.cwd);
        let governor = Governor::start(jobs)?;
        let process = match self.command.env.as_ref().map(Environment::values) {
            Some(env) => {
                let process = process.only_envs(&env).env(SOCKET_VARIABLE, governor.socket());
                if self.step.phase == Phase::Build {
                    store::save(
                        &self.session.folders.home(&self.step.component).shell(),
                        &Surroundings { cwd: self.command.cwd.clone(), env },
                    )?;
                }
                process
            }
            None => process.without(FOREIGN_TO_INSTALLERS).envs(&self.session.pip.for_uv()),
        };

        self.log.say(format_args!("in {}: {}", self.command.cwd, self.command))?;
        let mut watch = Watch::new(self)?;
        let status = process.run_logged(&self.log.file, lock, || watch.catch_up(&governor));
        // Also after a stop, so that no finished compile's figures are lost.
        watch.catch_up(&governor);
        watch.take_line();
        match status? {
            0 => Ok(()),
            status => Err(self.failure(&argv[0], status, &watch.excerpt)),
        }
    }

    fn failure(&self, program: &str, status: u8, excerpt: &Excerpt) -> Error {
        let program = program.rsplit('/').next().unwrap_or(program);
        let retry = format!(
            "mend the cause and run the same command to go on; `wheelkiln shell {}` opens the build's environment",
            self.step.component
        );
        Error::failed(format!("{} failed: {program} ended with status {status}", self.step))
            .note(excerpt)
            .note(format!("the whole log is at {}", self.log.path))
            .help(self.command.help.clone().unwrap_or(retry))
    }
}

fn expand(arg: &Arg) -> Vec<String> {
    match arg {
        Arg::Text(text) => vec![text.clone()],
        Arg::WheelsIn(folder) => wheel::list(folder).into_iter().map(String::from).collect(),
    }
}

/// Follows a running command. It writes to the log itself, so that it never waits for a slow terminal.
struct Watch<'a> {
    execution: &'a Execution<'a>,
    reader: BufReader<File>,
    line: Vec<u8>,
    excerpt: Excerpt,
    tracker: Tracker,
}

impl<'a> Watch<'a> {
    fn new(execution: &'a Execution<'a>) -> Result<Self> {
        let mut file = fs_err::File::open(&execution.log.path)?.into_file();
        file.seek(SeekFrom::End(0))?;
        Ok(Self {
            execution,
            reader: BufReader::new(file),
            line: Vec::new(),
            excerpt: Excerpt::default(),
            tracker: Tracker::default(),
        })
    }

    fn catch_up(&mut self, governor: &Governor) {
        let (before, events) = (self.tracker.progress(), &self.execution.session.events);
        while self.reader.by_ref().take(LONGEST_LINE).read_until(b'\n', &mut self.line).is_ok_and(|length| length > 0) {
            if self.line.ends_with(b"\n") || self.line.len() as u64 >= LONGEST_LINE {
                self.take_line();
            }
        }
        for compile in governor.finished() {
            if compile.job.work == Work::Compile {
                self.tracker.compiled(compile.usage.cached);
            }
            if let Err(error) = self.trace(&compile) {
                events.note(format!("a compile's figures were not recorded: {error}"));
            }
            events.send(Event::Compiled(compile));
        }
        if self.tracker.progress() != before {
            events.send(Event::Progress { step: self.execution.step.clone(), progress: self.tracker.progress() });
        }
    }

    fn take_line(&mut self) {
        if self.line.is_empty() {
            return;
        }
        let line = String::from_utf8_lossy(&std::mem::take(&mut self.line)).trim_end().to_owned();
        self.tracker.read(&line, Instant::now());
        self.excerpt.read(&line);
        self.execution.session.events.send(Event::Output { line });
    }

    /// The trace only grows, so a cache hit never replaces a measured figure.
    fn trace(&self, compile: &Compile) -> std::io::Result<()> {
        let path = self.execution.session.folders.home(&self.execution.step.component).trace();
        let header = if path.exists() { String::new() } else { format!("{TRACE_HEADER}\n") };
        let text = format!("{header}{}\n", serde_json::to_string(compile)?);
        fs_err::OpenOptions::new().create(true).append(true).open(path)?.write_all(text.as_bytes())
    }
}
