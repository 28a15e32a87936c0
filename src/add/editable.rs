//! Keeps an editable package working when a build of it fails, since that build replaces its libraries in place.

use std::time::{Duration, SystemTime};

use camino::{Utf8Path, Utf8PathBuf};

use crate::error::Result;
use crate::install::libraries_below;
use crate::sys::files;

pub struct Backup {
    folder: Utf8PathBuf,
    /// Each library with its time. Its copy is named after its position.
    libraries: Vec<(Utf8PathBuf, SystemTime)>,
}

impl Backup {
    /// A linker removes a file before it writes the new one, so a second name keeps the old.
    pub fn take(project: &Utf8Path, folder: Utf8PathBuf) -> Result<Self> {
        files::empty(&folder)?;
        let mut libraries = Vec::new();
        for path in libraries_below(project).into_iter().map(|path| project.join(path)) {
            files::share(&path, &folder.join(libraries.len().to_string()))?;
            libraries.push((path.clone(), fs_err::metadata(path)?.modified()?));
        }
        Ok(Self { folder, libraries })
    }

    /// Each is made to look old, so that the next build makes it again.
    pub fn restore(&self) -> Result<()> {
        for (number, (path, time)) in self.libraries.iter().enumerate() {
            if path.metadata().and_then(|metadata| metadata.modified()).ok() != Some(*time) {
                fs_err::create_dir_all(files::parent(path))?;
                files::share(&self.folder.join(number.to_string()), path)?;
                files::set_time(path, SystemTime::UNIX_EPOCH + Duration::from_secs(1))?;
            }
        }
        Ok(())
    }
}

impl Drop for Backup {
    fn drop(&mut self) {
        let _ = files::remove(&self.folder);
    }
}
