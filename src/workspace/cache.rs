//! Empties the shared cache, though never under a running build, whose git checkouts and compiles read from it.

use camino::Utf8PathBuf;

use super::layout::{
    ADDED, COMPILER_CACHE, FIXES, Folders, HISTORY, PACKAGES, PROBE_RESULTS, PYTHONS, TOOLCHAINS, WHEELS,
};
use crate::error::{Error, Result};
use crate::source::CACHE_FOLDERS;
use crate::sys::claim::Claim;
use crate::sys::{env, files, signal};

/// Holds a claim for each running build.
const USERS: &str = "users-v1";
/// The claim of the process that is emptying the cache.
const CLEANING: &str = "cleaning-v1";

/// The user's own cache, unless `--cache` names another.
pub fn default_folder() -> Option<Utf8PathBuf> {
    env::xdg_folder("XDG_CACHE_HOME", ".cache").map(|folder| folder.join("wheelkiln"))
}

/// Keeps the cache from being emptied, for as long as it lives.
pub struct CacheUse {
    folder: Utf8PathBuf,
    claim: Option<Claim>,
}

impl CacheUse {
    pub fn begin(folders: &Folders) -> Result<Self> {
        let folder = folders.cache.join(USERS).join(format!("{}-{}", env::node_name(), std::process::id()));
        // A read-only cache takes no claim.
        let own = Self { claim: Claim::acquire(&folder, |_| {}).ok(), folder };
        while Claim::is_held(&folders.cache.join(CLEANING)) {
            signal::sleep(std::time::Duration::from_millis(200))?;
        }
        Ok(own)
    }
}

impl Drop for CacheUse {
    fn drop(&mut self) {
        if self.claim.take().is_some() {
            let _ = files::remove(&self.folder);
        }
    }
}

/// The bytes that the downloaded toolchains take.
pub fn toolchains_size(folders: &Folders) -> u64 {
    files::below(&folders.cache.join(TOOLCHAINS)).filter_map(|file| Some(file.metadata().ok()?.len())).sum()
}

pub fn empty(folders: &Folders) -> Result<()> {
    let own = [ADDED, COMPILER_CACHE, FIXES, HISTORY, PACKAGES, PROBE_RESULTS, PYTHONS, TOOLCHAINS, WHEELS];
    remove(folders, &[&CACHE_FOLDERS[..], &own].concat())
}

pub fn remove_toolchains(folders: &Folders) -> Result<()> {
    remove(folders, &[TOOLCHAINS])
}

fn remove(folders: &Folders, names: &[&str]) -> Result<()> {
    if !folders.cache.is_dir() {
        return Ok(());
    }
    // Each side takes its own claim before it looks for the other's, so at least one of them sees the other.
    let _cleaning = Claim::acquire(&folders.cache.join(CLEANING), |_| {})?;
    let users = files::matching(&folders.cache.join(USERS), "*");
    if let Some(user) = users.iter().find(|user| Claim::is_held(user)) {
        let (node, process) = user.file_name().and_then(|name| name.rsplit_once('-')).unwrap_or_default();
        return Err(Error::host(format!("the cache in {} was not emptied, since a build is using it", folders.cache))
            .note(format!("it is the process {process} on {node}"))
            .help("run this again when that build has ended"));
    }
    // A toolchain that a stop leaves half removed must not count as whole.
    files::matching(&folders.cache.join(TOOLCHAINS), "*/wheelkiln/*.json").iter().try_for_each(files::remove)?;
    names.iter().map(|name| folders.cache.join(name)).chain(users).try_for_each(files::remove)
}

/// The cache whose folder `part` is written: the given one, or the user's own if that part is read-only.
pub fn writable(folders: &Folders, part: &str) -> Utf8PathBuf {
    let own = default_folder().filter(|_| !files::is_writable(&folders.cache.join(part)));
    own.unwrap_or_else(|| folders.cache.clone())
}

/// The folder `part` of each cache that is read. Only the first is ever written.
pub fn all(folders: &Folders, part: &str) -> Vec<Utf8PathBuf> {
    let mut caches = [&[writable(folders, part), folders.cache.clone()][..], &folders.shared].concat();
    caches.dedup();
    caches.into_iter().map(|cache| cache.join(part)).collect()
}
