//! The work and output folders of `add`. They default to the cache, so that nothing is left in the current folder.

use camino::Utf8PathBuf;

use crate::error::{Error, Result};
use crate::model::against::Against;
use crate::model::digest::Digest;
use crate::sys::{files, hashing};
use crate::wheel;
use crate::workspace::cache;
use crate::workspace::layout::{ADDED, Folders};

/// `--work` and `--out`, if they were given.
#[derive(Clone, Default)]
pub struct NamedFolders {
    pub work: Option<Utf8PathBuf>,
    pub out: Option<Utf8PathBuf>,
}

/// The folder in the cache for the package `name` from `place`, in this environment.
pub fn in_cache(folders: &Folders, against: &Against, name: &str, place: &str) -> Result<Utf8PathBuf> {
    let root = cache::writable(folders, ADDED).join(ADDED);
    if !files::is_writable(&root) {
        return Err(Error::host(format!("{} cannot be written to", folders.cache))
            .help("choose a writable cache with --cache DIR"));
    }
    Ok(root.join(format!("{name}-{}", Digest::of_parts([against.root.as_str(), place]).short())))
}

/// Leaves no copy of a wheel in the output folder that `add` has chosen. The path that it has printed stays valid.
pub fn link_to_cache(folders: &Folders, cached: Option<Utf8PathBuf>) -> Result<()> {
    files::remove(folders.out.join("superseded"))?;
    let Some(cached) = cached else { return Ok(()) };
    let copy = folders.out.join(wheel::file_name(&cached));
    if copy.is_file() && hashing::file(&copy)? == hashing::file(&cached)? {
        files::link(&copy, &cached)
    } else {
        Ok(())
    }
}
