//! The state in which a step found the files and folders outside its work folder.

use std::collections::BTreeSet;
use std::fmt;
use std::os::unix::fs::MetadataExt;

use camino::{Utf8Path, Utf8PathBuf};
use serde::{Deserialize, Serialize};

use super::env;
use super::hashing::DigestCache;
use super::search::{self, Search};
use super::store;
use crate::error::Result;
use crate::model::digest::Digest;
use crate::model::env::Variables;

/// A larger file is known by its size and time. A toolkit's libraries would take longer to read than to link.
const LARGEST_DIGESTED: u64 = 16 << 20;

#[derive(Default, Serialize, Deserialize)]
pub struct Observed {
    /// A path that changed while the step ran is listed with each of its states.
    paths: BTreeSet<(Utf8PathBuf, State)>,
    /// What the step wrote is not its input, nor is anything in a folder that it made.
    #[serde(default)]
    pub written: BTreeSet<Utf8PathBuf>,
    #[serde(default)]
    pub unseen: BTreeSet<Unseen>,
}

/// Why the list of paths may lack some of a step's inputs.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Unseen {
    Network,
    /// A program that takes no preloaded library.
    Program(String),
    ListRemoved,
}

impl fmt::Display for Unseen {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Network => f.write_str("it used the network"),
            Self::Program(name) => write!(f, "it ran {name}, whose inputs cannot be seen"),
            Self::ListRemoved => f.write_str("the list of its inputs was removed from the temporary folder"),
        }
    }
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
    /// The step only asked whether it is there.
    Present {
        is_folder: bool,
    },
    /// The step asked about a link, which led here.
    Link(Utf8PathBuf),
    /// It is the result of this search.
    Found(Search),
    /// The CMake packages on `PATH`. The path is that variable's name.
    CmakePackages(Digest),
    /// The path is the name of a variable that the project's code asked for, and did not get.
    Unset,
    /// The same for one that the shell had, with a digest of its value.
    Set(Digest),
    /// It changed after the step had read it, so its contents then are not known.
    Changed,
}

impl State {
    /// What cannot be read counts as absent, as it does for a compiler.
    pub fn of(path: &Utf8Path, digests: &DigestCache) -> Self {
        match path.metadata() {
            Ok(metadata) if metadata.is_dir() => {
                let names = super::files::names_in(path).into_iter();
                Self::Folder(Digest::of_parts(names.filter(|name| name != "__pycache__")))
            }
            Ok(metadata) if metadata.len() > LARGEST_DIGESTED => {
                Self::LargeFile { size: metadata.len(), written: (metadata.mtime(), metadata.mtime_nsec()) }
            }
            Ok(metadata) if metadata.is_file() => {
                digests.digest_small(path, &metadata).map_or(Self::Absent, Self::File)
            }
            _ => Self::Absent,
        }
    }

    /// `None` unless the shell has the variable.
    pub fn of_variable(name: &str) -> Option<Self> {
        env::var(name).map(|value| Self::Set(Digest::of(value)))
    }

    fn holds(&self, path: &Utf8Path, digests: &DigestCache) -> bool {
        match self {
            Self::Present { is_folder } => path.metadata().is_ok_and(|file| file.is_dir() == *is_folder),
            Self::Link(real) => path.canonicalize_utf8().is_ok_and(|now| now == *real),
            Self::Found(search) => search.result() == path,
            Self::CmakePackages(digest) => search::cmake_packages() == *digest,
            Self::Unset => env::var(path.as_str()).is_none(),
            Self::Set(_) => Self::of_variable(path.as_str()).as_ref() == Some(self),
            _ => Self::of(path, digests) == *self,
        }
    }

    /// The same as [`Self::of`], for a file that has just been digested.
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
        self.paths.is_empty() && self.written.is_empty() && self.unseen.is_empty()
    }

    pub fn merge(&mut self, other: Self) {
        self.paths.extend(other.paths);
        self.written.extend(other.written);
        self.unseen.extend(other.unseen);
    }

    pub fn first_change(&self, digests: &DigestCache) -> Option<&Utf8Path> {
        self.inputs().find(|(path, state)| !state.holds(path, digests)).map(|(path, _)| path.as_path())
    }

    /// The paths whose contents were read, or that were looked for in vain.
    pub fn paths(&self) -> impl Iterator<Item = &Utf8Path> {
        let is_read = |state: &State| {
            matches!(state, State::Absent | State::File(_) | State::LargeFile { .. } | State::Folder(_))
        };
        self.inputs().filter(move |(_, state)| is_read(state)).map(|(path, _)| path.as_path())
    }

    /// Those too of which the step only asked whether they are there, or where they are.
    pub fn all_paths(&self) -> impl Iterator<Item = &Utf8Path> {
        self.inputs().map(|(path, _)| path.as_path())
    }

    /// The variables that the step asked for in vain, with the values that they have in the user's shell.
    pub fn withheld_variables(&self) -> Variables {
        let unset = self.inputs().filter(|(_, state)| *state == State::Unset);
        unset.filter_map(|(name, _)| Some((name.to_string(), env::var(name.as_str())?))).collect()
    }

    fn inputs(&self) -> impl Iterator<Item = &(Utf8PathBuf, State)> {
        self.paths.iter().filter(|(path, _)| !path.ancestors().any(|path| self.written.contains(path)))
    }

    /// Gives each entry the path that `new_path` returns, and drops those that get none.
    pub fn filter_map_paths(self, new_path: impl Fn(&Utf8Path, &State) -> Option<Utf8PathBuf>) -> Self {
        let paths = self.paths.into_iter().filter_map(|(path, state)| Some((new_path(&path, &state)?, state)));
        Self { paths: paths.collect(), ..self }
    }

    /// Allows for what the step itself wrote there: files that are gone again, and folders that it added to.
    pub fn settle(&mut self, digests: &DigestCache) {
        let settled = |(path, state): (Utf8PathBuf, State)| {
            let is_gone = state != State::Absent && path.is_absolute() && !path.exists();
            let state = if matches!(state, State::Folder(_)) { State::of(&path, digests) } else { state };
            (!is_gone).then_some((path, state))
        };
        self.paths = self.inputs().cloned().filter_map(settled).collect();
        self.written.clear();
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
