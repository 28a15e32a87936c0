//! Keeps the build tree from going stale, without making upstream redo what is still right.

use std::time::SystemTime;

use camino::Utf8Path;

use crate::error::Result;
use crate::sys::tree::Listing;
use crate::sys::{files, store};

/// Where builds keep CMake's cache, seen from the folder that holds the tree.
const CMAKE_CACHES: &[&str] =
    &["build/CMakeCache.txt", "tree/*/CMakeCache.txt", "tree/*/*/CMakeCache.txt", "tree/*/*/*/CMakeCache.txt"];

/// Brings `tree` in line with `source` by content. What the build made or changed there stays.
pub fn sync(source: &Utf8Path, tree: &Utf8Path) -> Result<()> {
    let record = tree.with_extension("json");
    let new = Listing::read(source)?;
    let Some(old) = store::load::<Listing>(&record)?.filter(|_| tree.is_dir()) else {
        files::remove(&record)?;
        new.copy(source, tree)?;
        return store::save(&record, &new);
    };
    if !old.has_same_paths(&new) {
        // CMake expands a glob of sources only when it configures, which a newer cache makes it do.
        for cache in CMAKE_CACHES.iter().flat_map(|pattern| files::matching(files::parent(tree), pattern)) {
            fs_err::OpenOptions::new().append(true).open(cache)?.file().set_modified(SystemTime::now())?;
        }
    }
    store::save(&record, &old.in_doubt_with(&new))?;
    new.update(source, tree, &old)?;
    store::save(&record, &new)
}

/// setuptools packs whatever an earlier build left in its folders, and sees no change in a header.
pub fn clear_outputs(tree: &Utf8Path) -> Result<()> {
    let mut patterns = vec!["dist/*.whl", "build/lib.*", "build/bdist.*", "build/scripts-*"];
    // In PyTorch this one is CMake's, and holds libraries that take minutes to link.
    if !tree.join("build/CMakeCache.txt").exists() {
        patterns.push("build/lib");
    }
    let outputs = patterns.into_iter().flat_map(|pattern| files::matching(tree, pattern));
    outputs.filter(|path| path.is_dir() || path.extension() == Some("whl")).try_for_each(files::remove)
}
