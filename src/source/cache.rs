//! The part of the shared cache that holds sources.

use std::time::Duration;

use camino::Utf8PathBuf;

use crate::error::{Kind, Result};
use crate::event::Events;
use crate::index::{PipSettings, Uv};
use crate::sys::signal;

pub const GIT: &str = "git-v1";
pub const FILES: &str = "files-v1";
pub const PINS: &str = "pins-v1";
/// Holds the uv of a host that has none.
const UV: &str = "uv-v1";
/// What this module keeps in the cache folder.
pub const CACHE_FOLDERS: [&str; 4] = [GIT, FILES, PINS, UV];

const FIRST_TIMEOUT: Duration = Duration::from_secs(30);
const PAUSES_BETWEEN_TRIES: [Duration; 2] = [Duration::from_secs(1), Duration::from_secs(4)];

/// The cache that builds share. A *pin* names one state of a source in it: a commit, or a file's digest.
pub struct Cache {
    pub root: Utf8PathBuf,
    pub offline: bool,
    pub git: Utf8PathBuf,
    pub uv: Option<Utf8PathBuf>,
    /// The interpreter that a package from an index must suit.
    pub python: Option<Utf8PathBuf>,
    pub pip: PipSettings,
    /// The lines that limit the versions of an sdist.
    pub constraints: Vec<String>,
    pub events: Events,
}

impl Cache {
    pub fn uv(&self) -> Result<Uv<'_>> {
        Uv::new(&self.uv_program()?, &self.pip, self.python.as_deref())
    }

    pub fn uv_program(&self) -> Result<Utf8PathBuf> {
        Uv::program(self.uv.as_deref(), &self.root.join(UV), &self.pip, self.python.as_deref())
    }

    /// Tries again after a plain failure. Wrong input would be just as wrong the next time.
    ///
    /// `attempt` is told how long a server may be silent. A stall is soon given up the first time, and a server that is
    /// only slow gets the whole timeout afterwards.
    pub fn with_retries<T>(&self, mut attempt: impl FnMut(Duration) -> Result<T>) -> Result<T> {
        let mut timeout = self.pip.timeout().min(FIRST_TIMEOUT);
        for pause in PAUSES_BETWEEN_TRIES {
            match attempt(timeout) {
                Err(error) if error.kind == Kind::Failed => {
                    self.events.note(format!("{error}; trying again in {} s", pause.as_secs()));
                    signal::sleep(pause)?;
                }
                outcome => return outcome,
            }
            timeout = self.pip.timeout();
        }
        attempt(timeout)
    }
}
