//! Keeps the build tree from going stale, without making upstream redo what is still right.

use std::time::SystemTime;

use camino::{Utf8Path, Utf8PathBuf};

use super::layout::ComponentDir;
use crate::error::{Error, Result};
use crate::model::packages::KNOWN;
use crate::sys::tree::Listing;
use crate::sys::{files, store};

/// Where builds keep CMake's cache, seen from the folder that holds the tree.
const CMAKE_CACHES: &[&str] =
    &["build/CMakeCache.txt", "tree/*/CMakeCache.txt", "tree/*/*/CMakeCache.txt", "tree/*/*/*/CMakeCache.txt"];
/// These files hold defaults and options, which a folder that is already configured would ignore.
const SETTINGS_FILES: &[&str] =
    &["CMakeLists.txt", "meson.build", "meson.options", "meson_options.txt", "pyproject.toml", "setup.py", "setup.cfg"];

/// Brings `tree` in line with `source` by content. What the build added stays, unless a file of settings
/// has changed: then the `reused` folders go.
pub fn sync(source: &Utf8Path, tree: &Utf8Path, reused: &[Utf8PathBuf]) -> Result<()> {
    let (record, new) = (tree.with_extension("json"), Listing::read(source)?);
    let holds_settings = |path: &Utf8Path| {
        path.extension() == Some("cmake") || path.file_name().is_some_and(|name| SETTINGS_FILES.contains(&name))
    };
    match store::load::<Listing>(&record)?.filter(|old| !old.differences(&new).any(holds_settings)) {
        None => reused.iter().try_for_each(files::remove)?,
        Some(old) if !old.has_same_paths(&new) => {
            // CMake expands a glob of sources only when it configures, which a newer cache makes it do.
            let dir = files::parent(tree);
            let caches = CMAKE_CACHES.iter().flat_map(|pattern| files::matching(dir, pattern));
            for cache in caches.filter(|cache| !leads_out(cache, dir)) {
                fs_err::OpenOptions::new().append(true).open(cache)?.file().set_modified(SystemTime::now())?;
            }
            old.remove_all_but(&new, tree)?;
        }
        Some(_) => {}
    }
    // Saved before any file is added, so that a stop leaves none that the record does not know.
    store::save(&record, &new)?;
    new.restore(source, tree)
}

/// The files in the two folders where a component is built.
pub fn all_files(dir: &ComponentDir) -> impl Iterator<Item = Utf8PathBuf> + use<> {
    files::below(&dir.tree()).chain(files::below(&dir.build()))
}

fn leads_out(path: &Utf8Path, root: &Utf8Path) -> bool {
    path.canonicalize_utf8().is_ok_and(|real| !real.starts_with(root))
}

/// setuptools packs whatever an earlier build left in its folders, and sees no change in a header.
/// `source` and `tree` are the project's folders, and `root` is the whole tree.
pub fn clear_outputs(source: &Utf8Path, tree: &Utf8Path, root: &Utf8Path) -> Result<()> {
    if leads_out(tree, root) {
        let error = Error::input(format!("{tree} is a link that leads out of the source"));
        return Err(error.help("correct the component's `subfolder`"));
    }
    // Through a link that leads out of the tree, this function and the build would change somebody's own files.
    let outputs = ["build", "dist"].map(|name| tree.join(name));
    outputs.iter().filter(|path| leads_out(path, root)).try_for_each(files::remove)?;

    let found =
        |pattern| files::matching(tree, pattern).into_iter().filter(|path| !leads_out(files::parent(path), root));
    let is_from_source = |path: &Utf8PathBuf| path.strip_prefix(tree).is_ok_and(|inside| source.join(inside).exists());
    let tracks_headers = |folder: &Utf8PathBuf| {
        ["**/build.ninja", "**/CMakeCache.txt"].iter().any(|mark| !files::matching(folder, mark).is_empty())
    };

    let mut stale: Vec<_> = ["build/lib.*", "build/bdist.*", "build/scripts-*"]
        .into_iter()
        .flat_map(found)
        .filter(|path| path.is_dir())
        .collect();
    let has_run_here = !stale.is_empty();
    // Where `setup.py` drives CMake, this folder may be CMake's, with libraries that take minutes to link.
    let cmake = Some(tree.join(&KNOWN.cmake_folder)).filter(|folder| folder.join("CMakeCache.txt").exists());
    let is_cmakes = |path: &Utf8PathBuf| cmake.as_ref().is_some_and(|folder| path.starts_with(folder));
    stale.extend(found("build/lib").filter(|path| !is_cmakes(path) && (has_run_here || !is_from_source(path))));
    stale.extend(found("build/temp.*").filter(|path| path.is_dir() && !tracks_headers(path)));
    stale.extend(found("*.egg-info").chain(found("*/*.egg-info")).filter(|path| !is_from_source(path)));
    stale.into_iter().chain(found("dist/*.whl")).try_for_each(files::remove)
}
