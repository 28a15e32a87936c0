//! The profiles that travel inside the program, with the files beside them.

use camino::{Utf8Path, Utf8PathBuf};
use include_dir::{Dir, include_dir};

use crate::error::{Error, Result};

static PROFILES: Dir = include_dir!("$CARGO_MANIFEST_DIR/profiles");

pub fn names() -> Vec<&'static str> {
    let mut names: Vec<_> = PROFILES.files().filter_map(|file| file.path().to_str()?.strip_suffix(".toml")).collect();
    names.sort_unstable();
    names
}

/// The text of the profile with this name.
pub fn text(name: &str) -> Option<&'static str> {
    file(Utf8Path::new(&format!("{name}.toml")))
}

pub fn require(name: &str) -> Result<&'static str> {
    text(name).ok_or_else(|| Error::input(format!("there is no built-in profile `{name}`")).suggest(name, names()))
}

pub(super) fn file(path: &Utf8Path) -> Option<&'static str> {
    PROFILES.get_file(path)?.contents_utf8()
}

/// Every text file below a folder, by its path inside that folder.
pub(super) fn folder(path: &Utf8Path) -> Option<Vec<(Utf8PathBuf, String)>> {
    let mut folders = vec![PROFILES.get_dir(path)?];
    let mut files = Vec::new();
    while let Some(folder) = folders.pop() {
        folders.extend(folder.dirs());
        files.extend(folder.files().filter_map(|file| {
            let inside = Utf8Path::from_path(file.path())?.strip_prefix(path).ok()?;
            Some((inside.to_owned(), file.contents_utf8()?.to_owned()))
        }));
    }
    files.sort();
    Some(files)
}
