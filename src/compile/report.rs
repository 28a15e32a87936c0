//! What the tracer tells the launcher about a compile.
//!
//! A report is the last line of the compiler's messages, which ccache stores and prints again. So the launcher can check
//! a cache hit against today's files. It names no work folder, since a hit may come from another.

use std::fmt;

use camino::{Utf8Path, Utf8PathBuf};
use serde::{Deserialize, Serialize};

use super::command::CompilerCommand;
use super::gaps::Gap;
use super::includes::{self, Files};
use super::paths;
use crate::error::Result;
use crate::model::digest::Digest;
use crate::model::job::Header;

const MARK: &str = "\nwheelkiln-read: ";

#[derive(Serialize, Deserialize)]
pub struct Report {
    pub files: Files,
    /// The digest of the [`includes`] after the compile. `None` if they do not cover all that it read.
    pub digest: Option<Digest>,
    pub header: Option<Header>,
    #[serde(default)]
    pub gaps: Vec<Gap>,
    /// The text of the command's own dependency file.
    dependency_file: Option<String>,
}

impl Report {
    /// Describes a compile that has just ended. `is_listed` says whether `files` are all that it read.
    pub fn new(
        command: &CompilerCommand,
        root: &Utf8Path,
        mut files: Files,
        is_listed: bool,
        header: Option<Header>,
    ) -> Result<Self> {
        let includes = includes::scan_new(command, &mut files, root)?;
        let text = own_dependency_file(command).and_then(|path| std::fs::read_to_string(path).ok());
        Ok(Self {
            files,
            digest: (is_listed && includes.is_complete).then_some(includes.digest),
            header,
            gaps: Vec::new(),
            dependency_file: text.map(|text| paths::hide(&text, root)),
        })
    }

    /// Takes the report off the end of a compiler's messages.
    pub fn take_from(messages: &mut String) -> Option<Self> {
        let report = messages.split_off(messages.rfind(MARK)?);
        messages.truncate(messages.trim_end().len());
        serde_json::from_str(report[MARK.len()..].lines().next()?).ok()
    }

    /// Whether the compile would see the same text today.
    pub fn holds_today(&self, command: &CompilerCommand, root: &Utf8Path) -> Result<bool> {
        let Some(digest) = &self.digest else { return Ok(false) };
        Ok(includes::scan(command, &self.files, root)?.digest == *digest)
    }

    pub fn write_dependency_file(&self, command: &CompilerCommand, root: &Utf8Path) -> Result<()> {
        let Some((path, text)) = own_dependency_file(command).zip(self.dependency_file.as_ref()) else { return Ok(()) };
        Ok(fs_err::write(path, paths::restore(text, root))?)
    }
}

/// A scan's dependency file is its output.
fn own_dependency_file(command: &CompilerCommand) -> Option<Utf8PathBuf> {
    command.dependency_file().filter(|path| Some(path) != command.object().as_ref())
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{MARK}{}", serde_json::to_string(self).map_err(|_| fmt::Error)?)
    }
}
