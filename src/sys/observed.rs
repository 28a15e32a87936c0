//! The state in which a step found the files and folders outside its work folder.

use std::collections::BTreeSet;
use std::os::unix::fs::MetadataExt;

use camino::{Utf8Path, Utf8PathBuf};
use serde::{Deserialize, Serialize};

use super::hashing::DigestCache;
use super::store;
use crate::error::Result;
use crate::model::digest::Digest;

/// A larger file is known by its size and time. A toolkit's libraries would take longer to read than to link.
const LARGEST_DIGESTED: u64 = 16 << 20;

/// A path that changed while the step ran is listed with each of its states.
#[derive(Default, Serialize, Deserialize)]
pub struct Observed {
    paths: BTreeSet<(Utf8PathBuf, State)>,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum State {
    Absent,
    File(Digest),
    LargeFile {
        size: u64,
        written: (i64, i64),
    },
    /// A digest of the names in the folder.
    Folder(Digest),
}

impl State {
    /// What cannot be read counts as absent, as it does for a compiler.
    pub fn of(path: &Utf8Path, digests: &DigestCache) -> Self {
        match path.metadata() {
            Ok(metadata) if metadata.is_dir() => Self::Folder(Digest::of_parts(super::files::names_in(path))),
            Ok(metadata) if metadata.len() > LARGEST_DIGESTED => {
                Self::LargeFile { size: metadata.len(), written: (metadata.mtime(), metadata.mtime_nsec()) }
            }
            Ok(metadata) if metadata.is_file() => digests.digest_with(path, &metadata).map_or(Self::Absent, Self::File),
            _ => Self::Absent,
        }
    }

    /// The same for a file that has just been digested.
    pub fn of_file(path: &Utf8Path, digest: &Digest) -> Self {
        match path.metadata() {
            Ok(metadata) if metadata.len() <= LARGEST_DIGESTED && metadata.is_file() => Self::File(digest.clone()),
            _ => Self::of(path, &DigestCache::default()),
        }
    }
}

impl Observed {
    pub fn add(&mut self, path: Utf8PathBuf, state: State) {
        self.paths.insert((path, state));
    }

    pub fn is_empty(&self) -> bool {
        self.paths.is_empty()
    }

    pub fn merge(&mut self, other: Self) {
        self.paths.extend(other.paths);
    }

    pub fn first_change(&self, digests: &DigestCache) -> Option<&Utf8Path> {
        self.paths.iter().find(|(path, state)| State::of(path, digests) != *state).map(|(path, _)| path.as_path())
    }

    pub fn paths(&self) -> impl Iterator<Item = &Utf8Path> {
        self.paths.iter().map(|(path, _)| path.as_path())
    }

    /// Gives each entry the path that `new_path` returns, and drops those that get none.
    pub fn filter_map_paths(self, new_path: impl Fn(&Utf8Path, &State) -> Option<Utf8PathBuf>) -> Self {
        Self {
            paths: self.paths.into_iter().filter_map(|(path, state)| Some((new_path(&path, &state)?, state))).collect(),
        }
    }

    pub fn forget_changed(&mut self, digests: &DigestCache) {
        self.paths.retain(|(path, state)| State::of(path, digests) == *state);
    }

    /// Allows for what the step itself wrote there: files that are gone again, and folders that it added to.
    pub fn settle(&mut self, digests: &DigestCache) {
        let settled = |(path, state): (Utf8PathBuf, State)| {
            let is_gone = state != State::Absent && !path.exists();
            let state = if matches!(state, State::Folder(_)) { State::of(&path, digests) } else { state };
            (!is_gone).then_some((path, state))
        };
        self.paths = std::mem::take(&mut self.paths).into_iter().filter_map(settled).collect();
    }

    /// Saves the list under a name that its contents decide, so that compiles which read the same files share one.
    pub fn save_in(&self, folder: &Utf8Path) -> Result<Utf8PathBuf> {
        let text = serde_json::to_vec(self).map_err(std::io::Error::from)?;
        let path = folder.join(format!("{}.json", Digest::of(text).short()));
        if !path.exists() {
            store::save(&path, self)?;
        }
        Ok(path)
    }
}
