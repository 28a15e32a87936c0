//! Adds the modules that a command imports from the user's environment to what its step has read.

use std::io::{BufRead, BufReader};

use camino::Utf8Path;

use crate::compile::outside::Recorder;
use crate::error::Result;
use crate::model::step::StepId;
use crate::resolve::Resolved;
use crate::sys::files;

pub struct ImportWatch<'a> {
    list: BufReader<fs_err::File>,
    line: Vec<u8>,
    recorder: Recorder,
    /// The folder of an editable build, whose own modules are edited all the time.
    in_place: Option<&'a Utf8Path>,
}

impl<'a> ImportWatch<'a> {
    /// The command's interpreters append paths to `list`.
    pub fn start(build: &'a Resolved, step: &StepId, list: &Utf8Path) -> Result<Self> {
        files::write(list, "", false)?;
        Ok(Self {
            list: BufReader::new(fs_err::File::open(list)?),
            line: Vec::new(),
            recorder: Recorder::new(build.folders.reads(step), build.folders.components()),
            in_place: build.in_place(build.component(&step.component)),
        })
    }

    /// Call this often: a file is digested now, and must still be as it was imported.
    pub fn catch_up(&mut self) -> Result<()> {
        while self.list.read_until(b'\n', &mut self.line)? > 0 && self.line.ends_with(b"\n") {
            let line = String::from_utf8_lossy(&self.line);
            let path = Utf8Path::new(line.trim_end());
            if !self.in_place.is_some_and(|folder| path.starts_with(folder)) {
                self.recorder.add(path);
            }
            self.line.clear();
        }
        self.recorder.save()
    }
}
