//! Does what a step's actions say.

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;

use camino::{Utf8Path, Utf8PathBuf};

use super::carryover::Carryover;
use super::command::Execution;
use super::log::Log;
use super::session::{FailedCheck, Session};
use super::{gpu_check, records};
use crate::error::{Error, Kind, Result};
use crate::model::arch::Arch;
use crate::model::source::Source;
use crate::model::step::{Action, Phase, Step, StepId};
use crate::model::text::printable;
use crate::python::transaction;
use crate::source::folder::Snapshot;
use crate::source::{self, edit};
use crate::sys::files;
use crate::sys::tree::Listing;
use crate::toolchain::layout;
use crate::wheel::coverage::Coverage;
use crate::wheel::inspect::inspect;
use crate::wheel::portability::Portability;
use crate::wheel::{self, publish};
use crate::workspace::history::{Recording, Removal};
use crate::workspace::tree;

pub struct Performer<'a> {
    session: &'a Session<'a>,
    step: &'a Step,
    log: &'a Log,
    carryover: &'a Carryover,
    /// Whether a compile or link of the last command failed.
    pub has_failed_job: Cell<bool>,
    removals: RefCell<Vec<Removal>>,
}

impl<'a> Performer<'a> {
    pub fn new(session: &'a Session<'a>, step: &'a Step, log: &'a Log, carryover: &'a Carryover) -> Self {
        Self { session, step, log, carryover, has_failed_job: Cell::new(false), removals: RefCell::default() }
    }

    /// Returns the step's result. `last_result` is the one that the same inputs gave before.
    pub fn perform(&self, last_result: Option<&str>) -> Result<String> {
        let mut recording = None;
        let outcome = self.do_actions(last_result, &mut recording);
        if let Some(recording) = recording {
            let dir = self.session.build.folders.component(&self.step.id.component);
            // Without a history, the next edit only costs a new tree.
            let _ = recording.finish(&dir, self.removals.take());
        }
        outcome
    }

    fn do_actions(&self, last_result: Option<&str>, recording: &mut Option<Recording>) -> Result<String> {
        let (fingerprints, mut pin) = (&self.session.fingerprints, None);
        let (cache, dir) = (&fingerprints.cache, self.session.build.folders.component(&self.step.id.component));
        for action in &self.step.actions {
            self.session.check_running()?;
            match action {
                Action::Download { tree, download } => source::supply(cache, download, tree)?,
                Action::Repack { from, to, local, record } => {
                    records::repack(self.session, [from, to], local, record.as_deref())?;
                }
                Action::Fetch { source, pin: recorded } => {
                    let fetched = match recorded {
                        Some(recorded) => source::fetch_recorded(cache, source, recorded)?,
                        None => source::fetch(cache, source, last_result)?,
                    };
                    self.log.say(format_args!("{source} is {fetched}"))?;
                    pin = Some(fetched);
                }
                Action::Unpack { source, into } => self.unpack(source, into)?,
                Action::Edit { tree, edit } => edit::apply(tree, edit)?,
                Action::Copy { from, to } => Listing::read(from)?.copy(from, to)?,
                Action::Sync { from, to } => {
                    let source = Listing::read(from)?;
                    source.restore(from, to)?;
                    *recording =
                        self.carryover.first_opens().and_then(|earlier| Recording::start(&dir, source, earlier));
                }
                Action::ClearOutputs { source, tree } => {
                    tree::clear_outputs(source, tree, &dir.tree())?;
                }
                Action::Empty { path } => files::empty(path)?,
                Action::Write { path, text, executable } | Action::Wrapper { path, text, executable, .. } => {
                    files::write(path, text, *executable)?;
                }
                Action::Deferred { .. } => unreachable!("the plan is made again once every source has been read"),
                Action::Link { path, target } => files::link(path, target)?,
                Action::LinkMissing { own, from, into } => layout::link_missing(own, from, into)?,
                Action::Run(command) if command.configures && matches!(self.carryover, Carryover::RolledBack(_)) => {}
                Action::Run(command) => {
                    let Self { session, step, log, has_failed_job, removals, .. } = self;
                    Execution { session, step: &step.id, log, command, has_failed_job, removals }.run()?;
                }
                Action::Collect { from, to, required } => self.collect(from, to, *required)?,
                Action::CheckGpuCode { wheels, arch, required } => self.check_gpu_code(wheels, arch, *required)?,
                Action::Note { message } => {
                    self.log.say(message)?;
                    self.session.events.note(message);
                }
                Action::Commit { environment, changes } => transaction::apply(environment, changes)?,
                Action::Move { from, to } => _ = std::fs::rename(from, to),
                Action::Publish { wheels, out } => {
                    for wheel in publish::publish(wheels, out, &fingerprints.digests)? {
                        self.session.events.note(format!(
                            "{wheel} is out of date now that {} has changed, and was moved to superseded/",
                            self.step.id.component
                        ));
                    }
                }
            }
        }
        pin.map_or_else(|| fingerprints.measure(&self.step.output), Ok)
    }

    fn unpack(&self, source: &Source, into: &Utf8Path) -> Result<()> {
        self.log.say(format_args!("taking {source}"))?;
        let Session { build, fingerprints, .. } = self.session;
        let component = build.component(&self.step.id.component);
        match source {
            Source::Remote(remote) => {
                let fetch = StepId { phase: Phase::Fetch, ..self.step.id.clone() };
                let state = fingerprints.result(&fetch).expect("a source is fetched first");
                source::unpack(&fingerprints.cache, remote, &state, into)?;
                let pinned =
                    build.pinned.get(&component.name).map(|built| &built.source).filter(|pin| pin.state == state);
                source::complete(&fingerprints.cache, remote, pinned, into, &component.project_in(into))
            }
            Source::Path(folder) if folder.is_dir() => {
                let snapshot = Snapshot::take(folder, &build.folders.all(), &fingerprints.digests)?;
                self.note_left_out(&snapshot.left_out)?;
                snapshot.copy(into)
            }
            Source::Path(file) => source::unpack_file(file, into),
            Source::Published(_) => Ok(()),
            Source::Embedded(embedded) => {
                files::empty(into)?;
                embedded.iter().try_for_each(|(path, text)| files::write(&into.join(path), text, false))
            }
        }
    }

    fn note_left_out(&self, paths: &[Utf8PathBuf]) -> Result<()> {
        const MOST_SHOWN: usize = 5;
        if !paths.is_empty() {
            let shown: Vec<_> = paths.iter().take(MOST_SHOWN).map(|path| printable(path.as_str())).collect();
            let more = if paths.len() > MOST_SHOWN {
                format!(", and more that {} lists", self.log.path)
            } else {
                String::new()
            };
            self.session.events.note(format!(
                "left out of {}, as ignored by git or made by an earlier build: {}{more}",
                self.step.id.component,
                shown.join(", ")
            ));
        }
        paths.iter().try_for_each(|path| self.log.say(format_args!("left out {path}")))
    }

    fn check_gpu_code(&self, wheels: &Utf8Path, arch: &[Arch], required: bool) -> Result<()> {
        let (build, name) = (self.session.build, &self.step.id.component);
        let dir = build.folders.component(name);
        let project = build.component(name).project_in(&dir.source());
        let mut found = BTreeSet::new();
        for path in wheel::list(wheels) {
            let (file, contents) = (wheel::file_name(&path), inspect(&path, &dir.0)?);
            let coverage = Coverage::of(file, &contents);
            let notes = gpu_check::check(&path, &contents, arch, required, &project).map_err(|error| {
                if coverage.is_empty() { gpu_check::with_reason_for_no_kernels(error, build, name) } else { error }
            })?;
            if notes.is_empty() {
                self.log.say(format_args!("{file} holds code for every target"))?;
            }
            for note in notes {
                self.session.events.note(note);
            }
            found.extend(coverage.machine_code.keys().map(|target| format!("{target}\n")));
        }
        files::write(&dir.gpu_code(), String::from_iter(found), false)
    }

    fn check_wheel(&self, made: &Utf8Path, scratch: &Utf8Path) -> Result<()> {
        wheel::check_shape(made)?;
        let (name, contents) = (wheel::file_name(made), inspect(made, scratch)?);
        if let Some(fault) = contents.faults.first() {
            return Err(Error::failed(format!("{made} is damaged"))
                .note(fault.escape_debug())
                .help("`wheelkiln verify` lists all of its faults"));
        }
        let build = self.session.build;
        if let Some(pointer) = contents.lfs_pointers.first()
            && self.session.failed_check == FailedCheck::Stops
            && !build.switches.force
        {
            // The next run must unpack the source again, though its commit is the same.
            files::remove(build.folders.component(&self.step.id.component).source())?;
            return Err(Error::failed(format!(
                "{name} holds a Git LFS pointer in place of {}",
                pointer.escape_debug()
            ))
            .help("install git-lfs, and for a folder run `git lfs pull` in it; --force publishes the pointer"));
        }
        if let Some(warning) = contents.record_warnings.first() {
            self.session.events.note(format!("in {name}, {}", warning.escape_debug()));
        }
        Portability::of(name, &contents)
            .warnings
            .iter()
            .try_for_each(|warning| self.log.say(format_args!("warning: {warning}")))
    }

    fn collect(&self, from: &Utf8Path, to: &Utf8Path, required: bool) -> Result<()> {
        let wheels = wheel::list(from);
        let dir = self.session.build.folders.component(&self.step.id.component);
        if wheels.is_empty() && (required || files::matching(&dir.prefix(), "*").is_empty()) {
            return Err(Error::failed(format!("{} ended without making anything", self.step.id))
                .note(format!("the log is at {}", self.log.path))
                .help(format!("a build must leave a wheel in {from}/, or install files into $WHEELKILN_PREFIX")));
        }
        let strays = files::below(&dir.outside()).count();
        if strays > 0 {
            let (name, folder) = (&self.step.id.component, dir.outside());
            self.session
                .events
                .note(format!("{name} installs {strays} files outside its prefix; they were kept in {folder}"));
        }
        files::empty(to)?;
        for made in wheels {
            self.check_wheel(&made, files::parent(to))
                .map_err(|error| if error.kind == Kind::Input { error.kind(Kind::Failed) } else { error })?;
            // CMake would not make a wheel again that had gone from its folder.
            let taken = to.join(wheel::file_name(&made));
            if from.ends_with("dist") && !from.starts_with(dir.build()) {
                fs_err::rename(&made, taken)?;
            } else {
                fs_err::copy(&made, taken)?;
            }
        }
        Ok(())
    }
}
