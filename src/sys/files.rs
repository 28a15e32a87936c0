//! Single files and folders. A reader never sees half of what is written here.

use std::fs::Permissions;
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use camino::{Utf8Component, Utf8Path, Utf8PathBuf};
use tempfile::NamedTempFile;

use crate::error::Result;

/// Starts the name of every file that is still being written.
pub const PARTIAL_PREFIX: &str = ".wheelkiln-partial-";

/// A file that takes its name only once it is whole.
pub struct Partial(NamedTempFile);

impl Partial {
    pub fn new(folder: &Utf8Path, executable: bool) -> Result<Self> {
        fs_err::create_dir_all(folder)?;
        let permissions = Permissions::from_mode(if executable { 0o777 } else { 0o666 });
        Ok(Self(tempfile::Builder::new().prefix(PARTIAL_PREFIX).permissions(permissions).tempfile_in(folder)?))
    }

    pub fn file(&mut self) -> &mut std::fs::File {
        self.0.as_file_mut()
    }

    pub fn commit(self, path: &Utf8Path) -> Result<()> {
        // Closed before the rename: a script that is still open for writing cannot be run.
        let partial = self.0.into_temp_path();
        fs_err::rename(&partial, path)?;
        let _ = partial.keep();
        Ok(())
    }
}

pub fn parent(path: &Utf8Path) -> &Utf8Path {
    path.parent().unwrap_or(path)
}

/// Replaces a file in one move. A file that already holds `bytes` keeps its time.
pub fn write(path: &Utf8Path, bytes: impl AsRef<[u8]>, executable: bool) -> Result<()> {
    if std::fs::read(path).is_ok_and(|old| old == bytes.as_ref()) && !path.is_symlink() {
        return Ok(());
    }
    let mut partial = Partial::new(parent(path), executable)?;
    partial.file().write_all(bytes.as_ref())?;
    partial.commit(path)
}

pub fn read_if_there(path: &Utf8Path) -> Result<Option<Vec<u8>>> {
    match fs_err::read(path) {
        Ok(bytes) => Ok(Some(bytes)),
        Err(error) if is_absent(&error) => Ok(None),
        Err(error) => Err(error.into()),
    }
}

/// Gives a file that is never changed in place a second name, or else a copy.
pub fn share(from: &Utf8Path, to: &Utf8Path) -> Result<()> {
    remove(to)?;
    if fs_err::hard_link(from, to).is_err() {
        fs_err::copy(from, to)?;
    }
    Ok(())
}

/// Makes or replaces a link in one move.
pub fn link(path: &Utf8Path, target: &Utf8Path) -> Result<()> {
    fs_err::create_dir_all(parent(path))?;
    if path.is_dir() && !path.is_symlink() {
        remove(path)?;
    }
    let make = |partial: &Path| fs_err::os::unix::fs::symlink(target, partial);
    let partial = tempfile::Builder::new().prefix(PARTIAL_PREFIX).make_in(parent(path), make)?;
    Ok(partial.into_temp_path().persist(path).map_err(io::Error::from)?)
}

/// Removes a file, a link or a whole folder, if it is there.
pub fn remove(path: impl AsRef<Path>) -> Result<()> {
    let path = path.as_ref();
    match fs_err::symlink_metadata(path) {
        Ok(metadata) if metadata.is_dir() => Ok(fs_err::remove_dir_all(path)?),
        Ok(_) => Ok(fs_err::remove_file(path)?),
        Err(error) if is_absent(&error) => Ok(()),
        Err(error) => Err(error.into()),
    }
}

pub fn empty(folder: &Utf8Path) -> Result<()> {
    remove(folder)?;
    Ok(fs_err::create_dir_all(folder)?)
}

pub fn is_absent(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory)
}

/// Whether this folder can be written to. If it does not exist yet, its nearest existing parent is asked.
pub fn is_writable(folder: &Utf8Path) -> bool {
    let nearest = folder.ancestors().find(|folder| folder.exists());
    nearest.is_some_and(|folder| nix::unistd::access(folder.as_std_path(), nix::unistd::AccessFlags::W_OK).is_ok())
}

pub fn set_time(path: &Utf8Path, time: std::time::SystemTime) -> Result<()> {
    Ok(fs_err::File::open(path)?.file().set_modified(time)?)
}

pub fn url_of(path: &Utf8Path) -> Result<String> {
    let path = resolve(path)?;
    Ok(url::Url::from_file_path(&path).map_or_else(|()| format!("file://{path}"), String::from))
}

pub fn is_script(program: &Utf8Path) -> bool {
    let mut start = [0; 2];
    std::fs::File::open(program).and_then(|mut file| io::Read::read_exact(&mut file, &mut start)).is_ok()
        && start == *b"#!"
}

pub fn is_executable(metadata: &std::fs::Metadata) -> bool {
    metadata.permissions().mode() & 0o100 != 0
}

/// What matches a shell pattern inside `folder`, in order. The folder's own name is no pattern.
pub fn matching(folder: &Utf8Path, pattern: &str) -> Vec<Utf8PathBuf> {
    let pattern = Utf8Path::new(&glob::Pattern::escape(folder.as_str())).join(pattern);
    let found = glob::glob(pattern.as_str()).into_iter().flatten().flatten();
    found
        .filter_map(|path| Utf8PathBuf::from_path_buf(path).ok())
        .filter(|path| path.exists() || path.is_symlink())
        .collect()
}

/// The names in a folder, in order. A folder that cannot be read has none.
pub fn names_in(folder: &Utf8Path) -> Vec<String> {
    let entries = folder.read_dir().into_iter().flatten().flatten();
    let mut names: Vec<_> = entries.filter_map(|entry| entry.file_name().into_string().ok()).collect();
    names.sort_unstable();
    names
}

/// The regular files below `folder`, as far as it can be read. Links are not followed.
pub fn below(folder: &Utf8Path) -> impl Iterator<Item = Utf8PathBuf> + use<> {
    let files = walkdir::WalkDir::new(folder).into_iter().flatten().filter(|entry| entry.file_type().is_file());
    files.filter_map(|entry| entry.into_path().try_into().ok())
}

/// Makes a path absolute and free of links and dots, even if its end does not exist yet.
pub fn resolve(path: &Utf8Path) -> Result<Utf8PathBuf> {
    let full = super::env::current_dir()?.join(path);
    let existing =
        full.ancestors().find_map(|start| Some((start.canonicalize_utf8().ok()?, start.components().count())));
    let (mut resolved, length) = existing.unwrap_or_default();
    for component in full.components().skip(length) {
        if component == Utf8Component::ParentDir {
            resolved.pop();
        } else {
            resolved.push(component);
            resolved = resolved.canonicalize_utf8().unwrap_or(resolved);
        }
    }
    Ok(resolved)
}
