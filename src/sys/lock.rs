//! Locks between processes, which the kernel drops when their last holder ends, and between threads.

use std::fs::{File, TryLockError};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use camino::Utf8Path;

use super::{files, signal};
use crate::error::{Error, Result};

/// A thread's panic is passed on where it is joined, and need not be repeated by all that share its data.
pub fn hold<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

pub struct Lock(File);

impl Lock {
    /// Takes the lock, calling `on_wait` once if somebody else has it.
    pub fn acquire(path: &Utf8Path, on_wait: impl FnOnce()) -> Result<Self> {
        fs_err::create_dir_all(files::parent(path))?;
        let file = fs_err::OpenOptions::new().create(true).read(true).append(true).open(path)?.into_file();
        let mut on_wait = Some(on_wait);
        loop {
            match file.try_lock() {
                Ok(()) => return Ok(Self(file)),
                Err(TryLockError::Error(error)) => {
                    return Err(Error::host(format!("cannot lock {path}: {error}"))
                        .help("choose a folder on a file system with locks, such as Lustre with flock or localflock"));
                }
                Err(TryLockError::WouldBlock) => {
                    if let Some(on_wait) = on_wait.take() {
                        on_wait();
                    }
                    signal::sleep(Duration::from_millis(50))?;
                }
            }
        }
    }

    pub fn is_held(path: &Utf8Path) -> bool {
        File::open(path).is_ok_and(|file| matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock)))
    }

    /// A second handle, which keeps the lock for as long as it is open.
    pub(super) fn share(&self) -> Result<File> {
        Ok(self.0.try_clone()?)
    }
}
