//! Records when a build first opened each file of its source, which is how far a [`rollback`](super::rollback) must go.

use std::collections::BTreeMap;
use std::fs::Metadata;

use camino::{Utf8Path, Utf8PathBuf};
use serde::{Deserialize, Serialize};

use super::layout::ComponentDir;
use crate::error::Result;
use crate::model::digest::Digest;
use crate::sys::opens::{FileTime, FirstOpens, Opens, changed_at, created_at};
use crate::sys::stamp::Stamp;
use crate::sys::tree::Listing;
use crate::sys::{env, files, store};

/// What is known of how a build tree came to be. A tree with no history is never rolled back.
#[derive(Serialize, Deserialize)]
pub struct History {
    /// The source that the tree holds.
    pub source: Listing,
    pub first_opens: FirstOpens,
    /// The [`state_of`] the folders when the build ended.
    pub state: Digest,
}

impl History {
    /// Removes the file, which the build that follows would make untrue if it were killed.
    pub fn take(dir: &ComponentDir) -> Result<Option<Self>> {
        let history = store::load(&dir.history())?;
        files::remove(dir.history()).map(|()| history)
    }
}

/// A file that a build wrote and later removed.
pub struct Removal {
    pub path: Utf8PathBuf,
    pub written: FileTime,
    pub removed: FileTime,
}

/// The history of a build that is running.
pub struct Recording {
    source: Listing,
    earlier: FirstOpens,
    opens: Opens,
    /// The stamps of the source's files in the tree, before the build.
    stamps: BTreeMap<Utf8PathBuf, Option<Stamp>>,
}

impl Recording {
    /// Starts once `source` has been copied into the tree. `earlier` is what was opened before a stop or a rollback.
    pub fn start(dir: &ComponentDir, source: Listing, earlier: FirstOpens) -> Option<Self> {
        // Only a tree that CMake has configured is worth keeping.
        if !source.files().any(|path| path.ends_with("CMakeLists.txt")) || dir.never_roll_back().exists() {
            return None;
        }
        let tree = dir.tree();
        let stamps = source.files().map(|path| (path.to_owned(), Stamp::of(&tree.join(path)))).collect();
        let opens = Opens::watch(&tree, source.files()).ok()?;
        Some(Self { source, earlier, opens, stamps })
    }

    /// Saves the history, unless the build has changed its own source.
    pub fn finish(self, dir: &ComponentDir, mut removals: Vec<Removal>) -> Result<()> {
        let (Self { source, earlier, opens, stamps }, tree) = (self, dir.tree());
        let mut first_opens = opens.finish()?;
        // A rollback cannot bring a file back, though an edit may mean that it is no longer removed. So the rollback must
        // go back to before that file was written.
        removals.retain(|Removal { path, .. }| {
            (path.starts_with(&tree) || path.starts_with(dir.build())) && !is_header_list(path)
        });
        for opened in first_opens.values_mut() {
            let later = removals.iter().filter(|removal| removal.removed >= *opened);
            *opened = later.map(|removal| removal.written).fold(*opened, FileTime::min);
        }
        first_opens.extend(earlier);
        // Some file systems take a watch and then report nothing.
        if first_opens.is_empty() {
            return Ok(());
        }
        for (path, _) in stamps.into_iter().filter(|(path, before)| Stamp::of(&tree.join(path)) != *before) {
            if !source.matches(&tree, &path)? {
                return Ok(());
            }
            // It may have been given a second name, under which it was not watched.
            first_opens.insert(path, FileTime::MIN);
        }
        store::save(&dir.history(), &History { source, first_opens, state: state_of(&items(dir)?) })
    }
}

/// `FindHIP` and `FindCUDA` list each object's headers in a file that is an input of CMake, and that the build replaces.
/// If it were new or gone, ninja would configure again, which a clean build does not. So a rollback keeps these files,
/// and makes them look old.
pub fn is_header_list(path: &Utf8Path) -> bool {
    path.as_str().ends_with(".o.depend")
}

/// A file, link or folder in a component's tree, build folder or prefix.
pub struct Item {
    pub path: Utf8PathBuf,
    pub metadata: Metadata,
}

impl Item {
    /// A folder changes with each file in it, so only its making counts.
    pub fn written_at(&self) -> FileTime {
        if self.metadata.is_dir() {
            created_at(&self.metadata).unwrap_or(FileTime::MIN)
        } else {
            changed_at(&self.metadata)
        }
    }
}

/// Each folder comes before what it holds.
pub fn items(dir: &ComponentDir) -> Result<Vec<Item>> {
    let mut items = Vec::new();
    for folder in [dir.tree(), dir.build(), dir.prefix()].into_iter().filter(|folder| folder.is_dir()) {
        for entry in walkdir::WalkDir::new(folder).min_depth(1).sort_by_file_name() {
            let entry = entry.map_err(std::io::Error::from)?;
            items.push(Item { metadata: fs_err::symlink_metadata(entry.path())?, path: env::utf8(entry.into_path())? });
        }
    }
    Ok(items)
}

/// Changes when any item is added, removed or written.
pub fn state_of(items: &[Item]) -> Digest {
    Digest::of_parts(items.iter().map(|item| format!("{} {}", item.written_at(), item.path)))
}
