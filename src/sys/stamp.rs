//! Tells that a file is unchanged without reading it.

use std::os::fd::OwnedFd;
use std::time::Duration;

use camino::Utf8Path;
use nix::fcntl::{self, AtFlags, OFlag};
use nix::sys::stat::{self, FileStat, Mode, SFlag};

use super::env;

/// A file this fresh could change again within one tick of a coarse file system's clock.
const SETTLED: Duration = Duration::from_secs(2);

/// A file's identity and the time of its last change. No program can set that time back, as it can the modification time.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Stamp {
    device: u64,
    inode: u64,
    size: i64,
    changed: (i64, i64),
}

impl Stamp {
    /// Links are followed.
    pub fn of(path: &Utf8Path) -> Option<Self> {
        stat::stat(path.as_std_path()).ok().as_ref().map(Self::new)
    }

    fn new(stat: &FileStat) -> Self {
        Self {
            device: stat.st_dev,
            inode: stat.st_ino,
            size: stat.st_size,
            changed: (stat.st_ctime, stat.st_ctime_nsec),
        }
    }

    pub fn is_settled(self) -> bool {
        is_settled(self.changed.0)
    }
}

/// Whether any further change would show in the stamp of a file that last changed in this second.
pub fn is_settled(changed: i64) -> bool {
    env::now() > Duration::from_secs(changed.unsigned_abs()) + SETTLED
}

/// An open folder, so that the kernel does not walk its whole path again for each file.
pub struct Folder(OwnedFd);

impl Folder {
    pub fn open(path: &Utf8Path) -> Option<Self> {
        fcntl::open(path.as_std_path(), OFlag::O_PATH | OFlag::O_CLOEXEC, Mode::empty()).ok().map(Self)
    }

    /// `None` unless the name leads to a regular file.
    pub fn stamp_of_file(&self, name: &str) -> Option<Stamp> {
        let stat = stat::fstatat(&self.0, name, AtFlags::empty()).ok()?;
        (stat.st_mode & SFlag::S_IFMT.bits() == SFlag::S_IFREG.bits()).then(|| Stamp::new(&stat))
    }
}
