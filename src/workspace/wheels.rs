//! The cache of the wheels that `add` has built.
//!
//! A wheel is reused only while two things hold: its [`WheelKey`], which is known beforehand, and all that its build was
//! seen to use. An entry is the folder `KEY/USED/`, with the wheel and the list of what it used.

use std::collections::BTreeMap;

use camino::{Utf8Path, Utf8PathBuf};
use serde::{Deserialize, Serialize};

use super::layout::{Folders, WHEELS};
use crate::error::Result;
use crate::model::against::{Against, Installed};
use crate::model::arch::Target;
use crate::model::component::Component;
use crate::model::digest::Digest;
use crate::model::env::Variables;
use crate::model::record::{self, Pin};
use crate::model::tools::Toolchain;
use crate::sys::hashing::DigestCache;
use crate::sys::observed::{Observed, State};
use crate::sys::{files, store};
use crate::wheel;

/// Raise this when the same key would give another wheel.
pub const KEY_FORMAT: u32 = 2;
/// It is written last, so an entry without it is incomplete.
const USED_FILE: &str = "used.json";

#[derive(Serialize)]
pub struct WheelKey<'a> {
    pub format: u32,
    /// The commit or digest, with the tags that the build could see.
    pub source: &'a Pin,
    pub recipe: Component,
    /// The profile's, the component's and those of `--env`. The recipe lacks their secrets, which may decide what is built.
    pub variables: [&'a Variables; 3],
    pub target: &'a Target,
    pub repair: bool,
    pub compilers: BTreeMap<String, String>,
    pub toolchain: Option<Toolchain>,
    /// The versions that the environment has of the declared requirements.
    pub requirements: Installed,
    pub torch: Option<&'a str>,
    pub python_abi: &'a str,
    pub search_paths: Variables,
    pub modules: Option<&'a Digest>,
    /// Any project may compile for the processor that it finds.
    pub processor: String,
}

#[derive(Serialize, Deserialize)]
struct Used {
    /// The folders of the environment that the wheel was built in. In another, the same files must be in the same places.
    folders: Vec<Utf8PathBuf>,
    packages: Installed,
    files: Observed,
}

/// The entries for one key.
pub struct CachedWheels(Utf8PathBuf);

impl CachedWheels {
    pub fn of(folders: &Folders, key: &WheelKey) -> Self {
        Self(folders.cache.join(WHEELS).join(Digest::of(record::to_json(key)).as_str()))
    }

    /// The wheel that a build against this environment would give again.
    pub fn find(&self, against: &Against) -> Result<Option<Utf8PathBuf>> {
        for entry in files::matching(&self.0, "*") {
            if let Some(used) = store::load::<Used>(&entry.join(USED_FILE))?
                && used.holds_in(&folders_of(against), &against.packages)
                && let Some(wheel) = wheel::list(&entry).pop().filter(|wheel| wheel::check_shape(wheel).is_ok())
            {
                return Ok(Some(wheel));
            }
        }
        Ok(None)
    }

    /// `packages` are those that own any of `files`.
    pub fn keep(&self, wheel: &Utf8Path, against: &Against, packages: Installed, files: Observed) -> Result<()> {
        // A large file is known by its time, which differs in each environment. Its package's version stands for it.
        let files = files.moved(|path, state| {
            let is_in_package = against.sites.iter().any(|site| path.starts_with(site));
            (!is_in_package || !matches!(state, State::LargeFile { .. })).then(|| path.to_owned())
        });
        let used = Used { folders: folders_of(against), packages, files };
        let entry = self.0.join(Digest::of(record::to_json(&used)).short());
        files::empty(&entry)?;
        files::share(wheel, &entry.join(wheel::file_name(wheel)))?;
        store::save(&entry.join(USED_FILE), &used)
    }

    pub fn clear(&self) -> Result<()> {
        files::remove(&self.0)
    }
}

impl Used {
    fn holds_in(self, folders: &[Utf8PathBuf], packages: &Installed) -> bool {
        let has_packages = self.packages.iter().all(|(name, version)| packages.get(name) == Some(version));
        let here = self.files.moved(|path, _| {
            let moved =
                self.folders.iter().zip(folders).find_map(|(old, new)| Some(new.join(path.strip_prefix(old).ok()?)));
            moved.or(Some(path.to_owned()))
        });
        has_packages && self.folders.len() == folders.len() && here.first_change(&DigestCache::default()).is_none()
    }
}

fn folders_of(against: &Against) -> Vec<Utf8PathBuf> {
    against.sites.iter().chain([&against.root]).cloned().collect()
}
