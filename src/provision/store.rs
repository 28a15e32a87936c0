//! The cache's folder of toolchains, with what the providers need to fill it.

use camino::{Utf8Path, Utf8PathBuf};

use crate::error::{Error, Result};
use crate::event::Event;
use crate::model::shell;
use crate::source::Cache;
use crate::sys::claim::Claim;
use crate::sys::files;

pub struct Store {
    /// Holds the packages. Its root is the folder of the toolchains.
    pub files: Cache,
    pub uv: Utf8PathBuf,
    /// An interpreter for the environment of NVIDIA's or AMD's wheels.
    pub python: Option<Utf8PathBuf>,
}

impl Store {
    pub fn folder(&self) -> &Utf8Path {
        &self.files.root
    }

    pub(super) fn note(&self, message: String) {
        self.files.events.note(message);
    }

    pub(super) fn report(&self, done: u64, total: u64) {
        self.files.events.send(Event::Download { done: done.min(total), total });
    }

    /// One process at a time changes the folder. `what` names the toolchain in an error.
    pub(super) fn claim(&self, what: &str) -> Result<Claim> {
        let folder = self.folder();
        // gcc's and nvcc's own configuration files name the prefix with no quotes.
        if shell::quote(folder) != *folder || folder.as_str().contains([',', ':', '=', '%']) {
            return Err(Error::input(format!("compilers cannot be installed in {folder}"))
                .help("choose a folder with only letters, digits, dots and dashes in its path, with --cache"));
        }
        if !files::is_writable(folder) {
            return Err(Error::host(format!("{folder} cannot be written to, and does not have {what}")).help(
                "ask its owner to run `wheelkiln fetch` with the same options, or choose another folder with --cache",
            ));
        }
        Claim::acquire(&folder.join("claims"), |node| {
            self.note(format!("waiting for another download of tools, on {node}"));
        })
    }

    pub(super) fn require_network(&self, what: &str) -> Result<()> {
        if !self.files.offline {
            return Ok(());
        }
        Err(Error::host(format!("the cache does not have {what}, and --offline was given"))
            .note(
                "--provision downloads what the host that runs it lacks, so name with --tool what only this host lacks",
            )
            .help("run `wheelkiln fetch` with the same options where there is a network"))
    }
}
