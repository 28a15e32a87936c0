//! This process's own surroundings.
#![expect(clippy::disallowed_methods, reason = "this is the one module that may read the environment")]

use std::path::PathBuf;

use camino::{Utf8Path, Utf8PathBuf};

use crate::error::{Error, Result};
use crate::model::env::Variables;

/// A variable that is set and not empty.
pub fn var(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

/// Every variable that is text.
pub fn all() -> Variables {
    std::env::vars_os()
        .filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)))
        .collect()
}

pub fn current_dir() -> Result<Utf8PathBuf> {
    utf8(std::env::current_dir()?)
}

pub fn current_exe() -> Result<Utf8PathBuf> {
    utf8(std::env::current_exe()?)
}

/// `TMPDIR` or the first usual folder that can be written to. From now on this process's temporary files go there.
pub fn temporary_folder() -> Result<Utf8PathBuf> {
    let candidates = var("TMPDIR").into_iter().chain(["/tmp", "/var/tmp", "/dev/shm"].map(str::to_owned));
    let usable =
        candidates.map(Utf8PathBuf::from).find(|folder| folder.is_absolute() && tempfile::tempfile_in(folder).is_ok());
    let folder = usable.ok_or_else(|| {
        Error::host("there is no place for temporary files").help("set TMPDIR to a folder that you can write to")
    })?;
    // It can be set only once, and a second call would choose the same.
    let _ = tempfile::env::override_temp_dir(folder.as_std_path());
    Ok(folder)
}

/// An XDG base folder: `variable`, else `fallback` in the home folder.
pub fn xdg_folder(variable: &str, fallback: &str) -> Option<Utf8PathBuf> {
    let set = var(variable).map(Utf8PathBuf::from).filter(|path| path.is_absolute());
    set.or_else(|| Some(utf8(std::env::home_dir()?).ok()?.join(fallback)))
}

/// Every program of this name on `search_path`, in order.
pub fn programs(name: &str, search_path: &str) -> Vec<Utf8PathBuf> {
    let found = which::which_in_all(name, Some(search_path), Utf8Path::new("/"));
    found.into_iter().flatten().filter_map(|path| utf8(path).ok()).collect()
}

/// The program that the user's shell would run.
pub fn program(name: &str) -> Option<Utf8PathBuf> {
    utf8(std::path::absolute(which::which(name).ok()?).ok()?).ok()
}

pub fn utf8(path: PathBuf) -> Result<Utf8PathBuf> {
    Utf8PathBuf::from_path_buf(path).map_err(|path| {
        Error::input(format!("the path {} is not UTF-8", path.display())).help("rename it, or use another folder")
    })
}
