//! Brings sources into the shared cache, and from there into a work folder.

mod archive;
mod download;
pub mod edit;
pub mod folder;
mod git;
mod history;
mod sdist;
mod submodules;

use std::time::Duration;

use camino::{Utf8Path, Utf8PathBuf};
use serde::{Deserialize, Serialize};

pub use self::archive::unpack_file;
use crate::error::{Error, Kind, Result};
use crate::event::Events;
use crate::model::component::Download;
use crate::model::digest::Digest;
use crate::model::record::Pin;
use crate::model::source::Remote;
use crate::sys::{files, signal, store};

const GIT: &str = "git-v1";
const FILES: &str = "files-v1";
const PINS: &str = "pins-v1";
/// What this module keeps in the cache folder.
pub const CACHE_FOLDERS: [&str; 3] = [GIT, FILES, PINS];

const PAUSES_BETWEEN_TRIES: [Duration; 2] = [Duration::from_secs(1), Duration::from_secs(4)];

/// Lists the pages and folders that may hold a project's sdists.
pub type Listings = dyn Fn(&str) -> Vec<String> + Send + Sync;

/// The cache that builds share. A *pin* names one state of a source in it: a commit, or a file's digest.
pub struct Cache {
    pub root: Utf8PathBuf,
    pub offline: bool,
    pub listings: Box<Listings>,
    pub events: Events,
}

/// What a source's name stood for when it was last fetched.
#[derive(Serialize, Deserialize)]
struct LastPin {
    pin: String,
}

impl Cache {
    pub fn holds(&self, remote: &Remote, pin: &str) -> bool {
        match remote {
            Remote::Git { url, .. } => git::holds(self, url, pin),
            Remote::File { .. } | Remote::Sdist { .. } => download::cached(self, pin).is_some(),
        }
    }

    /// Fetches the state that `pin` names, or else the current one, and returns its pin.
    pub fn fetch(&self, remote: &Remote, pin: Option<&str>) -> Result<String> {
        let last_pin = self.root.join(PINS).join(Digest::of(remote.key()).short());
        let is_current = pin.is_none();
        let known = match (pin, remote) {
            (Some(pin), _) => Some(pin.to_owned()),
            (None, Remote::File { sha256: Some(sha256), .. }) => Some(sha256.to_string()),
            // Only a release's file cannot have changed since it was last fetched.
            (None, _) if self.offline || matches!(remote, Remote::Sdist { version: Some(_), .. }) => {
                store::load::<LastPin>(&last_pin)?.map(|last| last.pin)
            }
            (None, _) => None,
        };
        if let Some(known) = known.filter(|known| self.holds(remote, known)) {
            return Ok(known);
        }
        if self.offline {
            return Err(Error::failed(format!("{remote} is not in the cache, and --offline forbids fetching it"))
                .help("run `wheelkiln fetch` with the same arguments where there is a network"));
        }
        let digest = pin.and_then(Digest::parse);
        let pin = match remote {
            Remote::Git { url, reference } => git::fetch(self, url, reference.as_deref(), pin)?,
            Remote::File { url, sha256 } => {
                download::fetch(self, url, sha256.as_ref().or(digest.as_ref()))?.to_string()
            }
            Remote::Sdist { name, version } => {
                sdist::fetch(self, name, version.as_deref(), digest.as_ref())?.to_string()
            }
        };
        // An earlier state that was asked for is not what the name stands for now.
        if is_current {
            store::save(&last_pin, &LastPin { pin: pin.clone() })?;
        }
        Ok(pin)
    }

    /// Fetches the state that a record holds, wherever its ref points now.
    pub fn fetch_recorded(&self, remote: &Remote, pin: &Pin) -> Result<String> {
        let state = self.fetch(remote, Some(&pin.state))?;
        if let (Remote::Git { url, reference: Some(name) }, true) = (remote, pin.is_tag) {
            git::remember_tag(self, url, name, &state)?;
        }
        Ok(state)
    }

    pub fn describe(&self, remote: &Remote, state: String) -> Result<Pin> {
        let (is_tag, submodules) = match remote {
            Remote::Git { url, reference } => git::describe(self, url, reference.as_deref(), &state)?,
            Remote::File { .. } | Remote::Sdist { .. } => Default::default(),
        };
        Ok(Pin { state, is_tag, submodules })
    }

    /// Puts a fetched source's files in a new folder.
    pub fn unpack(&self, remote: &Remote, pin: &str, into: &Utf8Path) -> Result<()> {
        let Remote::Git { url, reference } = remote else {
            return unpack_file(&self.sound_file(remote, pin)?, into);
        };
        let check_out = || git::check_out(self, url, reference.as_deref(), pin, into);
        match check_out() {
            Err(error) if error.kind == Kind::Failed && !self.offline => {
                let described = self.describe(remote, pin.to_owned());
                self.events.note(format!("the cache's copy of {url} is damaged, and is fetched again"));
                git::discard(self, url, pin)?;
                self.fetch_recorded(remote, &described.unwrap_or(Pin { state: pin.to_owned(), ..Pin::default() }))?;
                check_out()
            }
            outcome => outcome,
        }
    }

    /// Puts a file that upstream would download in its place in `tree`.
    pub fn supply(&self, download: &Download, tree: &Utf8Path) -> Result<()> {
        let remote = Remote::File { url: download.url.clone(), sha256: Some(download.sha256.clone()) };
        let file = self.sound_file(&remote, &self.fetch(&remote, None)?)?;
        let to = files::resolve(&tree.join(&download.to))?;
        if !to.starts_with(tree) {
            return Err(Error::input(format!("{} leads out of the source", download.to)).help("choose another `to`"));
        }
        fs_err::create_dir_all(files::parent(&to))?;
        files::remove(&to)?;
        Ok(fs_err::copy(file, to).map(drop)?)
    }

    fn sound_file(&self, remote: &Remote, pin: &str) -> Result<Utf8PathBuf> {
        if let Some(file) = download::verified(self, pin)? {
            return Ok(file);
        }
        self.events.note(format!("the cache's copy of {remote} is damaged, and is fetched again"));
        download::discard(self, pin)?;
        download::verified(self, &self.fetch(remote, Some(pin))?)?.ok_or_else(|| {
            Error::host(format!("{} does not keep what is written to it", self.root))
                .help("choose another with --cache")
        })
    }

    /// Tries again after a plain failure. Wrong input would be just as wrong the next time.
    fn with_retries<T>(&self, mut attempt: impl FnMut() -> Result<T>) -> Result<T> {
        for pause in PAUSES_BETWEEN_TRIES {
            match attempt() {
                Err(error) if error.kind == Kind::Failed => {
                    self.events.note(format!("{error}; trying again in {} s", pause.as_secs()));
                    signal::sleep(pause)?;
                }
                outcome => return outcome,
            }
        }
        attempt()
    }
}

impl From<git2::Error> for Error {
    fn from(error: git2::Error) -> Self {
        Self::failed(format!("cannot read a git repository: {}", error.message()))
            .help("if it is one of the cache's, `wheelkiln clean --all` empties the cache")
    }
}
