//! The cache of the wheels that `add` has built.
//!
//! A wheel is reused if its [`WheelKey`] matches, and all that its build read is unchanged. An entry is a folder with the
//! wheel and `used.json`. Its path is the digest of the key, and then the digest of that file.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashSet};
use std::os::unix::fs::MetadataExt;
use std::time::SystemTime;

use camino::{Utf8Path, Utf8PathBuf};
use serde::{Deserialize, Serialize};

use super::cache;
use super::layout::{Folders, WHEELS};
use super::search_paths::SearchPaths;
use crate::error::Result;
use crate::model::against::{Against, Installed};
use crate::model::arch::Target;
use crate::model::component::Component;
use crate::model::digest::Digest;
use crate::model::env::Variables;
use crate::model::record::{self, Pin};
use crate::model::tools::Toolchain;
use crate::sys::hashing::{self, DigestCache};
use crate::sys::observed::{Observed, State};
use crate::sys::{files, store};
use crate::wheel;

/// Increment this when a change to wheelkiln alters the wheel that the same inputs give.
pub const KEY_FORMAT: u32 = 4;

/// Past this size, the wheels that were used longest ago are removed.
const SIZE_LIMIT: u64 = 20 << 30;
/// It is written last, so an entry without it is incomplete. Its time is that of the entry's last use.
const USED_FILE: &str = "used.json";

#[derive(Serialize)]
pub struct WheelKey<'a> {
    pub format: u32,
    /// The commit or digest, with the tags that the build could see.
    pub source: &'a Pin,
    /// The component's table in the profile, filled in.
    pub recipe: Component,
    /// The variables of the profile, the component and `--env`. `recipe` omits secrets, which can affect the wheel.
    pub variables: [&'a Variables; 3],
    pub target: &'a Target,
    pub repair: bool,
    pub compilers: BTreeMap<String, String>,
    pub toolchain: Option<Toolchain>,
    /// The versions that the environment has of the declared requirements.
    pub requirements: Installed,
    pub hooks: Vec<String>,
    pub torch: Option<&'a str>,
    pub python_abi: &'a str,
    /// What the loaded modules set, as far as it is known to matter.
    pub modules: Variables,
    /// The processor's features, since a project may use `-march=native`.
    pub processor: String,
}

#[derive(Serialize, Deserialize)]
struct Used {
    /// The site-packages and root of the environment that it was built in. Paths below them are mapped to the new environment.
    folders: Vec<Utf8PathBuf>,
    packages: Installed,
    files: Observed,
    #[serde(default)]
    search_paths: SearchPaths,
}

/// The entries for one key.
pub struct CachedWheels {
    /// In each cache. Only the first is written.
    folders: Vec<Utf8PathBuf>,
    search_paths: SearchPaths,
}

impl CachedWheels {
    pub fn of(folders: &Folders, key: &WheelKey, search_paths: SearchPaths) -> Self {
        let key = Digest::of(record::to_json(key));
        Self {
            folders: cache::all(folders, WHEELS).iter().map(|folder| folder.join(key.as_str())).collect(),
            search_paths,
        }
    }

    /// The wheel that a build against this environment would give again.
    pub fn find(&self, against: &Against) -> Result<Option<Utf8PathBuf>> {
        for entry in self.folders.iter().flat_map(|folder| files::matching(folder, "*")) {
            if let Some(used) = store::load::<Used>(&entry.join(USED_FILE))?
                && used.search_paths.give_the_same(&self.search_paths, &used.files)
                && used.matches(&folders_of(against), &against.packages)
                && let Some(wheel) = wheel::list(&entry).pop().filter(|wheel| wheel::check_shape(wheel).is_ok())
            {
                // The cache may be read-only.
                let _ = files::set_time(&entry.join(USED_FILE), SystemTime::now());
                return Ok(Some(wheel));
            }
        }
        Ok(None)
    }

    /// `packages` are those that own any of `files`.
    pub fn insert(&self, wheel: &Utf8Path, against: &Against, packages: Installed, files: Observed) -> Result<()> {
        // Large files are compared by size and time, which differs between installs. So their package's version is compared instead.
        let files = files.filter_map_paths(|path, state| {
            let is_in_package = against.sites.iter().any(|site| path.starts_with(site));
            (!is_in_package || !matches!(state, State::LargeFile { .. })).then(|| path.to_owned())
        });
        let used = Used { folders: folders_of(against), packages, files, search_paths: self.search_paths.clone() };
        let entry = self.folders[0].join(Digest::of(record::to_json(&used)).short());
        files::empty(&entry)?;
        // Builds that used other files often give the same bytes.
        let (root, name, digest) = (files::parent(&self.folders[0]), wheel::file_name(wheel), hashing::file(wheel)?);
        let mut namesakes = files::matching(root, &format!("*/*/{}", glob::Pattern::escape(name))).into_iter();
        let twin = namesakes.find(|other| hashing::file(other).is_ok_and(|other| other == digest));
        files::share(twin.as_deref().unwrap_or(wheel), &entry.join(name))?;
        store::save(&entry.join(USED_FILE), &used)?;
        trim(root)
    }

    pub fn clear(&self) -> Result<()> {
        files::remove(&self.folders[0])
    }
}

/// Removes entries until the rest fit in the limit. The latest always stays.
fn trim(root: &Utf8Path) -> Result<()> {
    let mut entries = files::matching(root, "*/*");
    entries.sort_by_cached_key(|entry| {
        Reverse(entry.join(USED_FILE).metadata().or_else(|_| entry.metadata()).and_then(|file| file.modified()).ok())
    });
    let (mut counted, mut size) = (HashSet::new(), 0);
    for (index, entry) in entries.iter().enumerate() {
        let files = files::below(entry).filter_map(|path| path.metadata().ok());
        size += files.filter(|file| counted.insert(file.ino())).map(|file| file.len()).sum::<u64>();
        if index > 0 && size > SIZE_LIMIT {
            files::remove(entry)?;
            // This fails, as it should, while the key has other entries.
            let _ = std::fs::remove_dir(files::parent(entry));
        }
    }
    Ok(())
}

impl Used {
    fn matches(self, folders: &[Utf8PathBuf], packages: &Installed) -> bool {
        let has_packages = self.packages.iter().all(|(name, version)| packages.get(name) == Some(version));
        let here = self.files.filter_map_paths(|path, _| {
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
