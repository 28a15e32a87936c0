//! Records when a build first opened each file of its source, which is how far a [`rollback`](super::rollback) must go.

use std::collections::BTreeMap;

use camino::{Utf8Path, Utf8PathBuf};
use serde::{Deserialize, Serialize};

use super::layout::ComponentDir;
use crate::error::Result;
use crate::sys::opens::{FileTime, FirstOpens, Opens};
use crate::sys::stamp::Stamp;
use crate::sys::tree::Listing;
use crate::sys::{files, store};

/// What is known of how a build tree came to be. A tree with no history is never rolled back.
#[derive(Serialize, Deserialize)]
pub struct History {
    /// The source that the tree holds.
    pub source: Listing,
    pub first_opens: FirstOpens,
}

impl History {
    /// Removes the file, which the build that follows would make untrue if it were killed.
    pub fn take(dir: &ComponentDir) -> Result<Option<Self>> {
        let history = store::load(&dir.history())?;
        files::remove(dir.history()).map(|()| history)
    }
}

/// The history of a build that is running.
pub struct Recording {
    history: History,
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
        Some(Self { history: History { source, first_opens: earlier }, opens, stamps })
    }

    /// Saves the history, unless the build has changed its own source.
    pub fn finish(self, dir: &ComponentDir) -> Result<()> {
        let (mut history, tree) = (self.history, dir.tree());
        let mut first_opens = self.opens.finish()?;
        first_opens.append(&mut history.first_opens);
        let is_touched = |path: &&Utf8Path| Stamp::of(&tree.join(path)) != self.stamps[*path];
        for path in history.source.files().filter(is_touched) {
            if !history.source.matches(&tree, path)? {
                return Ok(());
            }
            // It may have been given a second name, under which it was not watched.
            first_opens.insert(path.to_owned(), FileTime::MIN);
        }
        // Some file systems take a watch and then report nothing.
        if first_opens.is_empty() {
            return Ok(());
        }
        store::save(&dir.history(), &History { first_opens, ..history })
    }
}
