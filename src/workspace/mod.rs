//! The work folder: its layout, its lock, the journal of its steps, and the build trees in it.
//!
//! This file takes a work folder for one process, and removes what wheelkiln made there.

pub mod cache;
pub mod fingerprint;
pub mod freshness;
pub mod history;
pub mod journal;
pub mod last_build;
pub mod layout;
pub mod reads;
pub mod rollback;
pub mod search_paths;
pub mod tree;
pub mod wheels;

use camino::Utf8PathBuf;
use serde::{Deserialize, Serialize};

use self::layout::Folders;
use crate::error::{Error, Result};
use crate::event::Events;
use crate::sys::claim::Claim;
use crate::sys::files::{self, PARTIAL_PREFIX};
use crate::sys::store;

/// These files keep git and backup programs out of the work folder.
const NOTICES: [(&str, &str); 2] =
    [(".gitignore", "/*\n"), ("CACHEDIR.TAG", "Signature: 8a477f597d28d172789f06886806bc55\n")];

#[derive(Serialize, Deserialize)]
struct Marker {}

pub struct Workspace {
    folders: Folders,
    pub claim: Claim,
}

impl Workspace {
    pub fn exists(folders: &Folders) -> bool {
        folders.marker().is_file()
    }

    /// Fails if the folders cannot be used, and changes nothing.
    pub fn check(folders: &Folders) -> Result<()> {
        let work = &folders.work;
        folders.outer.as_deref().map_or(Ok(()), Self::check)?;
        for (folder, option) in folders.all().into_iter().zip(["--work", "--out", "--cache"]) {
            if let Some(file) = folder.ancestors().find(|path| path.is_file()) {
                return Err(Error::input(format!("{file} is a file, so {folder} cannot be a folder"))
                    .help(format!("choose another with {option} DIR")));
            }
        }
        if work.as_str().contains(':') {
            return Err(Error::input(format!(
                "the work folder {work} has a colon in its path, so it cannot be on PATH"
            ))
            .help("choose another with --work DIR"));
        }
        let is_foreign = |path: &Utf8PathBuf| !path.file_name().is_some_and(|name| name.starts_with(PARTIAL_PREFIX));
        if files::matching(work, "*").iter().any(is_foreign) && !Self::exists(folders) {
            return Err(Error::input(format!("{work} holds files that wheelkiln did not make"))
                .help("give --work a new or empty folder"));
        }
        Ok(())
    }

    /// Makes the folder if need be, and waits for any other wheelkiln in it.
    pub fn open(folders: &Folders, events: &Events) -> Result<Self> {
        Self::check(folders)?;
        for folders in folders.outer.as_deref().into_iter().chain([folders]) {
            if store::load::<Marker>(&folders.marker())?.is_none() {
                store::save(&folders.marker(), &Marker {})?;
            }
            NOTICES.iter().try_for_each(|(name, text)| files::write(&folders.work.join(name), text, false))?;
        }
        let claim = Claim::acquire(&folders.lock(), |node| {
            events.note(format!("waiting for another wheelkiln, on {node}, that works in {}", folders.work));
        })?;
        Ok(Self { folders: folders.clone(), claim })
    }

    /// Removes the folder too, unless somebody has put other files in it.
    pub fn remove(self, events: &Events) -> Result<()> {
        let folders = &self.folders;
        for cell in cells(folders) {
            Self::open(&folders.cell(&cell), events)?.remove(events)?;
        }
        // This fails, as it should, if a cell holds somebody's files.
        let _ = std::fs::remove_dir(folders.cells());
        [folders.components(), folders.for_scripts(), folders.launcher(), folders.digests(), folders.job()]
            .iter()
            .try_for_each(files::remove)?;
        let mut own = NOTICES.map(|(name, _)| folders.work.join(name)).to_vec();
        own.extend([folders.lock(), folders.marker()]);
        if files::matching(&folders.work, "*").iter().all(|path| own.contains(path)) {
            own.iter().try_for_each(files::remove)?;
            // The folder may be a mount point, or the current folder of a shell on NFS.
            let _ = std::fs::remove_dir(&folders.work);
        }
        Ok(())
    }
}

/// A command's one lock on its work folder. It is taken at the first need, so that a refused build leaves no folder behind.
pub struct WorkLock {
    folders: Folders,
    held: Option<Workspace>,
}

impl WorkLock {
    pub fn new(folders: &Folders) -> Self {
        Self { folders: folders.clone(), held: None }
    }

    pub fn take(&mut self, events: &Events) -> Result<&Workspace> {
        let workspace = self.held.take().map_or_else(|| Workspace::open(&self.folders, events), Ok)?;
        Ok(self.held.insert(workspace))
    }

    pub fn remove_folder(self, events: &Events) -> Result<()> {
        self.held.map_or(Ok(()), |workspace| workspace.remove(events))
    }
}

/// The components that have been in this work folder.
pub fn components(folders: &Folders) -> Vec<String> {
    files::names_in(&folders.components())
}

/// The count of files in the folders where components are built, which tells whether a build has moved on.
pub fn built_files(folders: &Folders) -> usize {
    components(folders).iter().flat_map(|name| tree::all_files(&folders.component(name))).count()
}

pub fn cells(folders: &Folders) -> Vec<String> {
    files::names_in(&folders.cells())
}

/// Fails unless a component of this name has been in the work folder.
pub fn require_component(folders: &Folders, name: &str) -> Result<()> {
    let known = components(folders);
    let error = Error::input(format!("{} has no component `{name}`", folders.work));
    match known.iter().any(|other| other == name) {
        true => Ok(()),
        false if known.is_empty() => Err(error.help(format!(
            "name that build's folder with --work; the logs of a cleaned build stay in {}/logs",
            folders.out
        ))),
        false => Err(error.suggest(name, known)),
    }
}
