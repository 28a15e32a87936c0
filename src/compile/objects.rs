//! The objects of a component's earlier runs, which a new build tree takes in place of compiling again.
//!
//! This does what ninja does in a tree that is kept, but by content, for every build system, and with no ccache.

use std::time::SystemTime;

use camino::{Utf8Path, Utf8PathBuf};
use serde::{Deserialize, Serialize};

use super::command::CompilerCommand;
use super::key::{self, Cacheable};
use super::report::Report;
use super::wrapper::Wrapper;
use crate::error::Result;
use crate::model::digest::Digest;
use crate::sys::{files, hashing, store};

/// The place of one output among the kept objects.
pub struct Slot<'a> {
    wrapper: &'a Wrapper,
    command: &'a CompilerCommand,
    output: &'a Utf8Path,
    kept: Utf8PathBuf,
    key: Digest,
}

#[derive(Serialize, Deserialize)]
struct Entry {
    key: Digest,
    report: Report,
    /// The kept object is a hard link, so the build may have changed it in place.
    object: Digest,
}

/// Whether `folder` has an object for the output of this name, which may or may not be out of date.
pub fn is_kept(folder: &Utf8Path, output: &str) -> bool {
    folder.join(Digest::of(output).short()).exists()
}

impl<'a> Slot<'a> {
    pub fn new(folder: &Utf8Path, wrapper: &'a Wrapper, command: &'a CompilerCommand, compile: &'a Cacheable) -> Self {
        let name = command.name_of(compile.output.as_std_path(), wrapper.dir.as_str());
        let key = Digest::of_parts([compile.key.as_str(), key::environment().as_str()]);
        Self { wrapper, command, output: &compile.output, kept: folder.join(Digest::of(name).short()), key }
    }

    /// Puts the kept object in place, if compiling would give the same one. Returns its report if it did.
    pub fn restore(&self) -> Result<Option<Report>> {
        let Some(entry) = store::load::<Entry>(&self.entry())?.filter(|entry| entry.key == self.key) else {
            return Ok(None);
        };
        let is_current = entry.report.holds_today(self.command, self.wrapper.root())?
            && hashing::file(&self.kept).is_ok_and(|digest| digest == entry.object);
        // Where the output cannot be written, the compiler gives the error that the build expects.
        Ok((is_current && self.put_in_place(&entry.report).is_ok()).then_some(entry.report))
    }

    fn put_in_place(&self, report: &Report) -> Result<()> {
        report.write_dependency_file(self.command, self.wrapper.root())?;
        files::share(&self.kept, self.output)?;
        files::set_time(self.output, SystemTime::now())
    }

    /// Keeps the object that the command has just written.
    pub fn keep(&self, report: Report) -> Result<()> {
        if report.digest.is_none() || !self.output.symlink_metadata().is_ok_and(|output| output.is_file()) {
            return Ok(());
        }
        store::save(&self.entry(), &Entry { key: self.key.clone(), report, object: hashing::file(self.output)? })?;
        files::share(self.output, &self.kept)
    }

    fn entry(&self) -> Utf8PathBuf {
        self.kept.with_extension("json")
    }
}
